package files

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// dialect is how one CSV file is written.
type dialect struct {
	path      string
	separator byte
	names     []string
	skip      int  // the bytes before the first row of data
	padded    bool // a space follows each separator
	quotesAll bool // so "" is the only way to write NULL
}

// whole steps from quote to quote, since only a quoted cell can hide the end of a line.
func (d *dialect) whole(text string) int {
	end := 0
	for at := 0; ; {
		quote := strings.IndexByte(text[at:], '"')
		if quote < 0 {
			quote = len(text) - at
		}
		if n := wholeLines(text[at : at+quote]); n > 0 {
			end = at + n
		}
		if at += quote; at == len(text) {
			return end
		}
		before := strings.TrimRight(text[:at], " ")
		if n := len(before); n > 0 && before[n-1] != d.separator && before[n-1] != '\n' && before[n-1] != '\r' {
			at++
			continue
		}
		closing, _ := closingQuote(text, at)
		if closing < 0 {
			return end
		}
		at = closing + 1
	}
}

// closingQuote finds the end of the quoted cell that opens at text[open], or -1.
func closingQuote(text string, open int) (closing int, doubled bool) {
	for at := open + 1; ; at += 2 {
		i := strings.IndexByte(text[at:], '"')
		if i < 0 {
			return -1, false
		}
		if at += i; at+1 == len(text) || text[at+1] != '"' {
			return at, doubled
		}
		doubled = true
	}
}

// csvRows reads the rows of one chunk. Unlike encoding/csv, it tells "" from nothing and copies no cell.
type csvRows struct {
	*dialect
	text  string
	at    int
	line  int
	cells []cell
	empty int // skipped rows that could have been meant as NULLs
}

func (d *dialect) rows(c *chunk) rowReader {
	r := &csvRows{dialect: d, text: c.text, line: c.line}
	if c.first {
		r.at = min(d.skip, len(c.text))
		r.line += strings.Count(c.text[:r.at], "\n")
	}
	return r
}

func (d *dialect) columnNames() []string { return d.names }

func (r *csvRows) next() ([]cell, int, error) {
	for r.at < len(r.text) {
		line := r.line
		if err := r.split(); err != nil {
			return nil, 0, err
		}
		width := len(r.names)
		if blank(r.cells) && (width > 1 || r.cells[0].form == bare) {
			if len(r.cells) == width {
				r.empty++
			}
			continue
		}
		if len(r.cells) < width || !blank(r.cells[width:]) {
			return nil, 0, r.fault(line, min(len(r.cells), width),
				fmt.Errorf("the row has %d cells, but the header has %d", len(r.cells), width))
		}
		return r.cells[:width], line, nil
	}
	return nil, 0, nil
}

func blank(cells []cell) bool {
	for _, c := range cells {
		if trim(c.text) != "" {
			return false
		}
	}
	return true
}

func (r *csvRows) fault(line, column int, err error) error {
	name := strconv.Itoa(column + 1)
	if column < len(r.names) {
		name = strconv.Quote(r.names[column])
	}
	return &Error{Path: r.path, Line: line, Column: name, Err: err}
}

// split reads one record into r.cells.
func (r *csvRows) split() error {
	text, at, separator := r.text, r.at, r.separator
	r.cells = r.cells[:0]
	for {
		start := at
		for at < len(text) && text[at] == ' ' {
			at++
		}
		if at < len(text) && text[at] == '"' {
			var err error
			if at, err = r.quoted(at); err != nil {
				return err
			}
		} else {
			if r.padded {
				start = at
			}
			for at < len(text) && text[at] != separator && text[at] != '\n' && text[at] != '\r' {
				at++
			}
			r.cells = append(r.cells, cell{text: text[start:at]})
		}
		if at == len(text) || text[at] != separator {
			break
		}
		at++
	}
	for at < len(text) && text[at] == '\r' {
		at++
	}
	if at < len(text) && text[at] == '\n' {
		at++
		r.line++
	}
	r.at = at
	return nil
}

func (r *csvRows) quoted(open int) (end int, err error) {
	closing, doubled := closingQuote(r.text, open)
	if closing < 0 {
		return 0, r.fault(r.line, len(r.cells), errors.New("the quote is never closed: is the file truncated?"))
	}
	c := cell{text: r.text[open+1 : closing], form: quoted}
	for end = closing + 1; end < len(r.text) && r.text[end] == ' '; {
		end++
	}
	if end < len(r.text) && r.text[end] != r.separator && r.text[end] != '\n' && r.text[end] != '\r' {
		return 0, r.fault(r.line, len(r.cells), errors.New(`text follows the closing quote: write a quote inside a cell as ""`))
	}
	r.line += strings.Count(c.text, "\n")
	if doubled {
		c.text = strings.ReplaceAll(c.text, `""`, `"`)
	}
	if r.quotesAll {
		c.form = bare
	}
	r.cells = append(r.cells, c)
	return end, nil
}
