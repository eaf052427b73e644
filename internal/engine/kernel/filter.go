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
	tests []test
	rows  []int32
}

// test is a conjunct's program, or else a stretch that stands for one or more.
type test struct {
	program *Program
	stretch stretch
}

// NewFilter compiles conjuncts that are in run order. Each sees only the rows that the others left.
func NewFilter(conjuncts ...ir.Expr) *Filter {
	f := &Filter{}
	for _, e := range conjuncts {
		s, ok := stretchOf(e)
		if !ok {
			f.tests = append(f.tests, test{program: Compile(e)})
			continue
		}
		if last := len(f.tests) - 1; last >= 0 && f.tests[last].program == nil {
			if both, ok := f.tests[last].stretch.and(s); ok {
				f.tests, s = f.tests[:last], both
			}
		}
		f.tests = append(f.tests, test{stretch: s})
	}
	return f
}

// Select returns the rows of b that pass, valid until the next call.
func (f *Filter) Select(b *vector.Batch) ([]int32, error) {
	rows := vector.All(b.Rows)
	f.rows = vector.Sized(f.rows, b.Rows)
	for _, t := range f.tests {
		if len(rows) == 0 {
			break
		}
		if t.program == nil {
			rows = t.stretch.keep(f.rows, rows, b)
			continue
		}
		results, err := t.program.RunRows(b, rows)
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
