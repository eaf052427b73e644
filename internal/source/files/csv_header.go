package files

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// sampleRow is one of a file's first records that are not blank.
type sampleRow struct {
	cells      []cell
	line       int
	start, end int
	afterGap   bool
}

const sampleRows = 200

func sample(head string, from int, separator byte) []sampleRow {
	r := &csvRows{dialect: &dialect{separator: separator}, text: head, at: from, line: 1 + strings.Count(head[:from], "\n")}
	var rows []sampleRow
	for gap := false; r.at < len(head) && len(rows) < sampleRows; {
		row := sampleRow{line: r.line, start: r.at, afterGap: gap}
		if r.split() != nil {
			break
		}
		if gap = blank(r.cells); !gap {
			row.cells, row.end = slices.Clone(r.cells), r.at
			rows = append(rows, row)
		}
	}
	return rows
}

// usualWidth returns the commonest number of cells in a row, the greater of a tie, and how many have it.
func usualWidth(rows []sampleRow) (width, count int) {
	counts := map[int]int{}
	for _, row := range rows {
		w := len(row.cells)
		if counts[w]++; counts[w] > count || counts[w] == count && w > width {
			width, count = w, counts[w]
		}
	}
	return width, count
}

// findSeparator picks the one that splits the most rows alike. The comma loses a tie, since it also
// stands in numbers and sentences.
func findSeparator(head string) (separator byte, from int) {
	first, _, _ := strings.Cut(head, "\n")
	if declared := strings.Trim(first, "\"\r"); len(declared) == 5 && strings.EqualFold(declared[:4], "sep=") {
		return declared[4], min(len(first)+1, len(head))
	}
	separator = ','
	best := 0
	for _, candidate := range []byte("\t;,|") {
		rows := sample(head, 0, candidate)
		width, count := usualWidth(rows)
		if len(rows) > 0 && len(rows[0].cells) > 1 {
			count++
		}
		if width > 1 && count > best {
			separator, best = candidate, count
		}
	}
	return separator, 0
}

func filled(cells []cell) (all, values int) {
	for _, c := range cells {
		if text := trim(c.text); text != "" {
			all++
			if looksLikeValue(text) {
				values++
			}
		}
	}
	return all, values
}

// findHeader returns the first row that reads as the names of the usual number of columns, if all
// above it read as a title; otherwise the first row, so that a ragged file fails and loses nothing.
func findHeader(rows []sampleRow) int {
	const maxTitleRows = 30
	width, _ := usualWidth(rows)
	titles, pairs := true, true
	for i, row := range rows[:min(len(rows), maxTitleRows)] {
		names, values := filled(row.cells)
		first := trim(row.cells[0].text)
		comment := strings.HasPrefix(first, "#") && len(row.cells) != width
		full := 2*names > width || first == "" && 2*names == width
		if len(row.cells) >= width-1 && len(row.cells) > 1 && full && !comment && (len(row.cells) == width || i == 0 && names > 2) {
			typed := false
			if i+1 < len(rows) {
				_, below := filled(rows[i+1].cells)
				typed = below > 0
			}
			if values == 0 && (titles || row.afterGap || pairs && typed) {
				return i
			}
			return 0
		}
		titles = titles && (names == 1 || comment)
		pairs = pairs && (names <= 2 || comment)
	}
	return 0
}

// sniffCSV works out a file's dialect from its first lines.
func sniffCSV(path, head string, notes *notes) (*dialect, error) {
	if d := sniffDirected(path, head); d != nil {
		return d, nil
	}
	separator, from := findSeparator(head)
	if from == 0 {
		separator = logSeparator(path, head, separator)
	}
	if separator == wholeLine {
		notes.add(path, 0, "", "the lines have no columns in common, so each is read as one text, called line")
		return &dialect{path: path, separator: separator, names: []string{"line"}}, nil
	}
	d := &dialect{path: path, separator: separator}
	rows := sample(head, from, separator)
	if len(rows) == 0 {
		for r := (&csvRows{dialect: d, text: head, at: from, line: 1}); r.at < len(head); {
			if err := r.split(); err != nil {
				return nil, err
			}
		}
		return d, nil
	}
	if at := findHeader(rows); at > 0 {
		rows = rows[at:]
		notes.add(path, rows[0].line, "", "this line is taken as the header, and what is above it as a title")
	}
	header := rows[0].cells
	d.skip = rows[0].end
	if isData(rows) {
		notes.add(path, rows[0].line, "", "this line holds values and no names, so the columns are called column1, column2, …")
		header = make([]cell, len(header))
		d.skip = rows[0].start
	} else if _, values := filled(header); values > 0 {
		notes.add(path, rows[0].line, "", "this line is taken as the header, though some of its names look like values")
	} else if isAllText(rows) {
		notes.add(path, rows[0].line, "", "this line is taken as the header, though it is text like the rest; if it is data, put a line of names above it")
	}
	d.padded = len(header) > 1 && !strings.HasPrefix(header[0].text, " ") &&
		!slices.ContainsFunc(header[1:], func(c cell) bool { return !strings.HasPrefix(c.text, " ") })
	d.quotesAll = !slices.ContainsFunc(rows, func(row sampleRow) bool {
		return slices.ContainsFunc(row.cells, func(c cell) bool { return c.form == bare })
	})
	// A separator at the end of each line makes no column.
	for last := len(header) - 1; last > 0 && !slices.ContainsFunc(rows, func(row sampleRow) bool {
		return last < len(row.cells) && !blank(row.cells[last:last+1])
	}); last-- {
		header = header[:last]
	}
	for _, c := range header {
		d.names = append(d.names, strings.Clone(trim(c.text)))
	}
	d.names = distinctNames(d.names, func(name, renamed string) {
		notes.add(path, rows[0].line, name, fmt.Sprintf("the name is used twice, so the later column is called %q", renamed))
	})
	return d, nil
}

// distinctNames numbers the columns that have no name or a repeated one.
func distinctNames(names []string, renamed func(from, to string)) []string {
	given, used := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		given[name] = true
	}
	out := make([]string, len(names))
	for i, name := range names {
		base := name
		if name == "" {
			base = "column" + strconv.Itoa(i+1)
		}
		out[i] = base
		for n := 2; used[out[i]] || out[i] != name && given[out[i]]; n++ {
			out[i] = base + "_" + strconv.Itoa(n)
		}
		if used[out[i]] = true; name != "" && out[i] != name {
			renamed(name, out[i])
		}
	}
	return out
}
