package sqltest

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/asapd/asapd/ir"
)

// Answer is rows in PostgreSQL's text forms, with booleans spelled out.
type Answer [][]string

// Null is the cell of a NULL.
const Null = `\N`

// Differ describes the first difference between two answers, or returns nil. The schema tells which
// columns are numbers: floats agree to 1e-9, as do quotients and averages, which other engines hold
// as floats. Other numbers agree exactly, however they are spelled.
func Differ(want, got Answer, schema ir.Schema, ordered bool) error {
	if len(want) != len(got) {
		return fmt.Errorf("want %d rows, got %d\nwant %.600s\ngot  %.600s", len(want), len(got), fmt.Sprint(want), fmt.Sprint(got))
	}
	same := func(a, b []string) bool {
		for i := range a {
			if len(a) != len(b) || !sameCell(a[i], b[i], schema[i].Type.Kind) {
				return false
			}
		}
		return len(a) == len(b)
	}
	left := slices.Clone(got)
	if !ordered {
		// Sorting first makes the search below short; it cannot replace it, since floats only nearly agree.
		want = slices.SortedFunc(slices.Values(want), slices.Compare)
		slices.SortFunc(left, slices.Compare)
	}
	for i, row := range want {
		j := slices.IndexFunc(left, func(other []string) bool { return same(row, other) })
		if j < 0 || ordered && j > 0 {
			return fmt.Errorf("row %d: want %q, got %q", i+1, row, left[0])
		}
		left[j] = left[0]
		left = left[1:]
	}
	return nil
}

func sameCell(a, b string, kind ir.Kind) bool {
	if a == b || !kind.IsNumeric() {
		return a == b
	}
	if kind.IsFloat() || kind == ir.Numeric {
		x, errX := strconv.ParseFloat(a, 64)
		y, errY := strconv.ParseFloat(b, 64)
		return cmp.Or(errX, errY) == nil && (x == y || !math.IsInf(x-y, 0) && math.Abs(x-y) <= 1e-9*max(1e-3, math.Abs(x)))
	}
	x, okX := new(big.Rat).SetString(strings.TrimSpace(a))
	y, okY := new(big.Rat).SetString(strings.TrimSpace(b))
	return okX && okY && x.Cmp(y) == 0
}
