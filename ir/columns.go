package ir

import "slices"

// Columns is a set of column positions, in ascending order. It is shared, so never change one.
type Columns []int

// Has reports whether the set holds position i.
func (c Columns) Has(i int) bool {
	_, found := slices.BinarySearch(c, i)
	return found
}

// Within reports whether every position is in [from, to).
func (c Columns) Within(from, to int) bool {
	return len(c) == 0 || c[0] >= from && c[len(c)-1] < to
}

// Union returns the positions of both sets.
func (c Columns) Union(other Columns) Columns {
	if len(c) < len(other) {
		c, other = other, c
	}
	if !slices.ContainsFunc(other, func(i int) bool { return !c.Has(i) }) {
		return c
	}
	all := slices.Concat(c, other)
	slices.Sort(all)
	return slices.Compact(all)
}

// ColumnsOf returns the positions that any of the expressions reads. It skips nil ones.
func ColumnsOf(exprs ...Expr) Columns {
	var all Columns
	for _, e := range exprs {
		if e != nil {
			all = all.Union(e.Columns())
		}
	}
	return all
}
