package kernel

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// InRunOrder returns a filter's conjuncts in the order in which they run: first those that cannot
// fail, then the others as written.
func InRunOrder(conjuncts []ir.Expr) []ir.Expr {
	mayFail := func(e ir.Expr) int { return vector.Bit(e.Traits().Has(ir.Raises | ir.Overflows)) }
	return slices.SortedStableFunc(slices.Values(conjuncts), func(a, b ir.Expr) int { return mayFail(a) - mayFail(b) })
}

// Filter finds the rows for which every conjunct is true. Each goroutine needs its own.
type Filter struct {
	conjuncts []*Program
	rows      []int32
}

// NewFilter compiles conjuncts that are in run order. Each sees only the rows that the others left.
func NewFilter(conjuncts ...ir.Expr) *Filter {
	f := &Filter{}
	for _, e := range conjuncts {
		f.conjuncts = append(f.conjuncts, Compile(e))
	}
	return f
}

// Select returns the rows of b that pass, valid until the next call.
func (f *Filter) Select(b *vector.Batch) ([]int32, error) {
	rows := vector.All(b.Rows)
	f.rows = vector.Sized(f.rows, b.Rows)
	for _, conjunct := range f.conjuncts {
		if len(rows) == 0 {
			break
		}
		results, err := conjunct.RunRows(b, rows)
		if err != nil {
			return nil, err
		}
		rows = keepTrue(f.rows, rows, results[0])
	}
	return rows, nil
}

// keepTrue writes the rows whose flag is true to out, which may be rows itself.
func keepTrue(out, rows []int32, v *vector.Vector) []int32 {
	kept, flags := 0, vector.Values[bool](v)[:len(rows)]
	if v.HasNulls() {
		for i, row := range rows {
			out[kept] = row
			kept += vector.Bit(flags[i]) &^ vector.Bit(v.Nulls[i])
		}
		return out[:kept]
	}
	for i, row := range rows {
		out[kept] = row
		kept += vector.Bit(flags[i])
	}
	return out[:kept]
}
