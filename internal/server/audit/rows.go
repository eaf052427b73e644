package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/asapd/asapd/ir"
)

// CompareRows returns the largest relative difference between the numbers of two SQL answers, whose rows may
// be in any order. It is an error, which quotes no data, if they differ in anything else.
func CompareRows(got, want [][]ir.Value) (largest float64, err error) {
	if len(got) != len(want) {
		return 0, fmt.Errorf("it has %d rows, and the reference has %d", len(got), len(want))
	}
	if len(got) == 0 {
		return 0, nil
	}
	if len(got[0]) != len(want[0]) {
		return 0, fmt.Errorf("it has %d columns, and the reference has %d", len(got[0]), len(want[0]))
	}
	ours, theirs := cellsOf(got), cellsOf(want)
	order := pairingOrder(ours, theirs)
	sortRows(ours, order)
	sortRows(theirs, order)
	for c := range ours[0] {
		size := 0.0
		for _, row := range theirs {
			size = max(size, row[c].finiteSize())
		}
		for i := range ours {
			difference, comparable := ours[i][c].differenceFrom(theirs[i][c], size)
			if !comparable {
				return largest, fmt.Errorf("column %d has a value that the reference has not", c+1)
			}
			largest = max(largest, difference)
		}
	}
	return largest, nil
}

// cell is a value in a form that does not depend on which of several like types it came in.
type cell struct {
	text   string // empty for a number
	number float64
}

func compareCells(a, b cell) int {
	return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(a.number, b.number))
}

func (c cell) finiteSize() float64 {
	if math.IsInf(c.number, 0) || math.IsNaN(c.number) {
		return 0
	}
	return math.Abs(c.number)
}

// differenceFrom takes the size of a column's largest value, since a far smaller one may be what rounding left of a difference.
func (c cell) differenceFrom(reference cell, size float64) (relative float64, comparable bool) {
	const noise = 1e-12
	if compareCells(c, reference) == 0 {
		return 0, true
	}
	difference := math.Abs(c.number - reference.number)
	if c.text != "" || reference.text != "" || math.IsNaN(difference) || math.IsInf(difference, 0) {
		return 0, false
	}
	if difference <= noise*size {
		return 0, true
	}
	return difference / cmp.Or(reference.finiteSize(), difference), true
}

func cellsOf(rows [][]ir.Value) [][]cell {
	all := make([][]cell, len(rows))
	for i, row := range rows {
		for _, v := range row {
			all[i] = append(all[i], cellOf(v))
		}
	}
	return all
}

func cellOf(v ir.Value) cell {
	switch {
	case v.Null:
		return cell{text: "NULL"}
	case v.Type.Kind == ir.Interval:
		const month, day = 30 * 86400e6, 86400e6
		return cell{number: float64(v.Months)*month + float64(v.Days)*day + float64(v.Int)}
	case v.Type.Kind.IsNumeric():
		number, _ := strconv.ParseFloat(v.Output(time.UTC), 64) // one that is too large becomes infinite
		return cell{number: number}
	}
	return cell{text: "'" + v.Output(time.UTC) + "'"}
}

// pairingOrder returns the columns to sort both answers by, so that like rows meet. Those that have the
// same values in both come first: they are the keys, or as good as keys.
func pairingOrder(a, b [][]cell) []int {
	var same, others []int
	for c := range a[0] {
		if slices.CompareFunc(sortedColumn(a, c), sortedColumn(b, c), compareCells) == 0 {
			same = append(same, c)
		} else {
			others = append(others, c)
		}
	}
	return append(same, others...)
}

func sortedColumn(rows [][]cell, c int) []cell {
	column := make([]cell, len(rows))
	for i, row := range rows {
		column[i] = row[c]
	}
	slices.SortFunc(column, compareCells)
	return column
}

func sortRows(rows [][]cell, order []int) {
	slices.SortFunc(rows, func(a, b []cell) int {
		for _, c := range order {
			if by := compareCells(a[c], b[c]); by != 0 {
				return by
			}
		}
		return 0
	})
}
