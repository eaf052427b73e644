package kernel

import (
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// stretch is a condition that an integer column lies between two constants, such as a time range.
// It is tested in one pass, where a [Program] makes two for each comparison.
type stretch struct {
	column    int
	low, high int64 // both included; if low is the greater, the values between them fail instead
}

func (s stretch) isPlain() bool { return s.low <= s.high }

// negated is for a stretch that does not hold all integers.
func (s stretch) negated() stretch { return stretch{s.column, s.high + 1, s.low - 1} }

// and returns the values in both, unless there are none or they are no plain stretch.
func (s stretch) and(other stretch) (both stretch, ok bool) {
	both = stretch{s.column, max(s.low, other.low), min(s.high, other.high)}
	return both, s.column == other.column && s.isPlain() && other.isPlain() && both.isPlain()
}

// stretchOf reads a comparison with a constant, or a choice between two of them.
func stretchOf(e ir.Expr) (stretch, bool) {
	c := ir.CallOf(e, ir.Or)
	if c == nil || len(c.Args) != 2 {
		return comparedStretch(e)
	}
	a, isA := comparedStretch(c.Args[0])
	b, isB := comparedStretch(c.Args[1])
	neither, ok := a.negated().and(b.negated())
	return neither.negated(), isA && isB && ok
}

func comparedStretch(e ir.Expr) (s stretch, ok bool) {
	c, ok := e.(*ir.Call)
	if !ok || len(c.Args) != 2 {
		return s, false
	}
	x := c.Args[0]
	if cast := ir.CallOf(x, ir.Cast); cast != nil && sameRepresentation(cast.Args[0].Type(), x.Type()) {
		x = cast.Args[0]
	}
	ref, isRef := x.(*ir.Ref)
	v, constant := ir.ConstOf(c.Args[1])
	if !isRef || !constant || v.Null || vector.KindOfType(v.Type) != vector.Ints {
		return s, false
	}
	limit := vector.Values[int64](vector.FromValues(v.Type, v))[0]
	s, ok = map[*ir.Function]stretch{
		ir.Eq: {ref.Index, limit, limit},
		ir.Lt: {ref.Index, math.MinInt64, limit - 1}, ir.Le: {ref.Index, math.MinInt64, limit},
		ir.Gt: {ref.Index, limit + 1, math.MaxInt64}, ir.Ge: {ref.Index, limit, math.MaxInt64},
	}[c.Fn]
	return s, ok && limit != math.MinInt64 && limit != math.MaxInt64
}

// keep writes the rows that are in the stretch to out, which may be rows itself.
func (s stretch) keep(out, rows []int32, b *vector.Batch) []int32 {
	v := b.Columns[s.column]
	kept, values, width := 0, vector.Values[int64](v), uint64(s.high-s.low)
	if v.HasNulls() {
		for _, row := range rows {
			out[kept] = row
			kept += vector.Bit(uint64(values[row]-s.low) <= width) &^ vector.Bit(v.Nulls[row])
		}
		return out[:kept]
	}
	for _, row := range rows {
		out[kept] = row
		kept += vector.Bit(uint64(values[row]-s.low) <= width)
	}
	return out[:kept]
}
