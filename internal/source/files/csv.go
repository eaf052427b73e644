package files

import (
	"errors"
	"fmt"
	"slices"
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
	directed  bool // it has a #Fields line, so any line that starts with # is no row
}

// whole steps from quote to quote, since only a quoted cell can hide the end of a line.
func (d *dialect) whole(text string) int {
	if d.separator == ' ' || d.separator == wholeLine || d.directed {
		return wholeLines(text)
	}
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
		switch {
		case d.isBareQuote(text, at, closing):
			at++
		case closing < 0:
			return end
		default:
			at = closing + 1
		}
	}
}

// isBareQuote reports whether a quote at the start of a cell is just a character. Between tabs, PostgreSQL
// and most logs never quote, while spreadsheets do. So it opens a quoted cell only if one can be read that
// ends where the cell does, and does not take in other rows.
func (d *dialect) isBareQuote(text string, open, closing int) bool {
	if d.separator != '\t' {
		return false
	}
	if closing < 0 {
		closing = len(text)
	}
	inside := text[open:closing]
	after := strings.TrimLeft(text[min(closing+1, len(text)):], " ")
	return strings.Contains(inside, "\t") && strings.Contains(inside, "\n") || after != "" && !strings.ContainsRune("\t\r\n", rune(after[0]))
}

// opensQuote reports whether a quoted cell starts at an offset of a chunk.
func (r *csvRows) opensQuote(at int) bool {
	if at == len(r.text) || r.text[at] != '"' || r.directed {
		return false
	}
	if r.separator != '\t' {
		return true
	}
	closing, _ := closingQuote(r.text, at)
	return closing >= 0 && !r.isBareQuote(r.text, at, closing)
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

func (d *dialect) rows(c *chunk, _ []string) rowReader {
	r := &csvRows{dialect: d, text: c.text}
	r.at = int(min(max(int64(d.skip)-c.offset, 0), int64(len(c.text))))
	r.line = c.after(c.text[:r.at]).line
	return r
}

func (d *dialect) columnNames() []string { return d.names }

func (r *csvRows) next() ([]cell, int, error) {
	for r.at < len(r.text) {
		line := r.line
		if r.directed && r.text[r.at] == '#' {
			if err := r.skipDirective(); err != nil {
				return nil, 0, err
			}
			continue
		}
		if err := r.split(); err != nil {
			return nil, 0, err
		}
		width := len(r.names)
		if blank(r.cells) && !slices.ContainsFunc(r.cells, func(c cell) bool { return c.form == quoted }) {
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
	if separator == ' ' || separator == wholeLine {
		r.splitLogLine()
		return nil
	}
	for {
		start := at
		for at < len(text) && text[at] == ' ' {
			at++
		}
		if r.opensQuote(at) {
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
			r.cells = append(r.cells, r.bareCell(text[start:at]))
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

// bareCell reads a cell without quotes.
func (d *dialect) bareCell(text string) cell {
	switch {
	case len(text) > len(`\N`):
	case text == `\N`: // NULL from PostgreSQL, MySQL and ClickHouse, and nobody's text
		return cell{}
	case text == "-" && (d.directed || d.separator == ' '):
		return cell{text: text, form: dash}
	}
	return cell{text: text}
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
