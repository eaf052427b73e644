package files

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/asapd/asapd/ir"
)

// kindAt returns the kind of a row's cell, which is unknown for one without a value.
func (row sampleRow) kindAt(column int) ir.Kind {
	if column >= len(row.cells) {
		return ir.Unknown
	}
	text := trim(row.cells[column].text)
	if row.cells[column].standsForNull(text) {
		return ir.Unknown
	}
	return kindOf(text)
}

// usualKind returns the kind of most of a column's values, Text if there is none such, and Unknown if it has no values.
func usualKind(rows []sampleRow, column int) ir.Kind {
	counts := map[ir.Kind]int{}
	for _, row := range rows {
		counts[row.kindAt(column)]++
	}
	values := len(rows) - counts[ir.Unknown]
	if values == 0 {
		return ir.Unknown
	}
	for _, kind := range []ir.Kind{ir.Float64, ir.Timestamp, ir.Bool} {
		if 2*counts[kind] > values {
			return kind
		}
	}
	return ir.Text
}

func isValueKind(kind ir.Kind) bool { return kind == ir.Float64 || kind == ir.Timestamp }

// isData reports whether the first row is like the others, and so holds no names.
func isData(rows []sampleRow) bool {
	first, below := rows[0], rows[1:]
	if names, values := filled(first.cells); names == values {
		return true
	}
	if len(below) == 0 {
		below = rows
	}
	alike := 0
	for column := range first.cells {
		kind, usual := first.kindAt(column), usualKind(below, column)
		switch {
		case usual == ir.Unknown && isValueKind(kind):
			alike++
		case usual == ir.Unknown || usual == ir.Text || kind == ir.Unknown:
		case kind != usual:
			return false
		case kind != ir.Bool || len(rows) > 1 && len(first.cells[column].text) > 1: // t and f are also names
			alike++
		}
	}
	if alike > 0 {
		return !countsYears(first)
	}
	return slices.ContainsFunc(first.cells, isNoName) || repeatsBelow(first, rows[1:]) || numberedAlike(first, rows[1:])
}

// isAllText reports whether there are rows below the first, and no column of theirs has a type that would tell a header.
func isAllText(rows []sampleRow) bool {
	for column := range rows[0].cells {
		kind := usualKind(rows[1:], column)
		if kind != ir.Text && kind != ir.Unknown {
			return false
		}
	}
	return len(rows) > 1
}

// countsYears tells the header of a table with a column for each year: region,2024,2025.
func countsYears(row sampleRow) bool {
	var years []int
	for _, c := range row.cells {
		if !looksLikeValue(trim(c.text)) {
			continue
		}
		year, err := strconv.Atoi(trim(c.text))
		if err != nil || year < 1900 || year > 2100 || slices.Contains(years, year) {
			return false
		}
		years = append(years, year)
	}
	return len(years) > 1
}

// noName matches a URL, a path, an e-mail address, a UUID or a hash.
var noName = regexp.MustCompile(`://|^/\w|^[\w.+-]+@[\w-]+\.\w|^(?i:[\da-f-]{32,})$`)

func isNoName(c cell) bool {
	_, notAddress := netip.ParseAddr(trim(c.text))
	return notAddress == nil || noName.MatchString(trim(c.text))
}

var digitRun = regexp.MustCompile(`\d+`)

// numberedAlike reports whether one of a row's cells differs from most of its column only in its digits, as web-1 and 13:05:09 may.
func numberedAlike(first sampleRow, below []sampleRow) bool {
	for column, c := range first.cells {
		if !digitRun.MatchString(c.text) {
			continue
		}
		shape, alike := digitRun.ReplaceAllString(c.text, "0"), 0
		for _, row := range below {
			if column < len(row.cells) && digitRun.ReplaceAllString(row.cells[column].text, "0") == shape {
				alike++
			}
		}
		if 2*alike > len(below) {
			return true
		}
	}
	return false
}

// repeatsBelow reports whether most of a row's cells come again in their columns, other than in a copy of the whole row.
func repeatsBelow(first sampleRow, below []sampleRow) bool {
	repeats := 0
	for column, c := range first.cells {
		repeated := slices.ContainsFunc(below, func(row sampleRow) bool {
			return column < len(row.cells) && row.cells[column] == c && !slices.Equal(row.cells, first.cells)
		})
		if repeated && trim(c.text) != "" {
			repeats++
		}
	}
	return 2*repeats > len(first.cells)
}
