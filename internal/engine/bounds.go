package engine

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// rulesOut reports whether a morsel's bounds prove that none of its rows passes the stage.
func (s stage) rulesOut(m table.Morsel) bool {
	if s.runtimeFilter == nil {
		return slices.ContainsFunc(s.conjuncts, func(e ir.Expr) bool { return neverTrue(e, m) })
	}
	bounds := m.Bounds(s.runtimeFilter.column)
	if bounds == nil {
		return false
	}
	ends := vector.Values[int64](bounds)
	return ends[1] < s.runtimeFilter.least || ends[0] > s.runtimeFilter.greatest
}

func neverTrue(e ir.Expr, m table.Morsel) bool {
	c, ok := e.(*ir.Call)
	if !ok {
		return ir.IsFalse(e)
	}
	switch c.Fn {
	case ir.And:
		return slices.ContainsFunc(c.Args, func(e ir.Expr) bool { return neverTrue(e, m) })
	case ir.Or:
		return !slices.ContainsFunc(c.Args, func(e ir.Expr) bool { return !neverTrue(e, m) })
	case ir.In:
		return outside(ir.Eq, c.Args[0], c.Args[1:], m)
	case ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Gt, ir.Ge:
		return outside(c.Fn, c.Args[0], c.Args[1:], m) || outside(c.Fn.Flipped, c.Args[1], c.Args[:1], m)
	}
	return false
}

// outside reports whether no x of the morsel compares so with any of the others.
func outside(fn *ir.Function, x ir.Expr, others []ir.Expr, m table.Morsel) bool {
	least, greatest, ok := boundsOf(x, m)
	return ok && !slices.ContainsFunc(others, func(e ir.Expr) bool {
		v, constant := ir.ConstOf(e)
		if !constant || v.Null {
			return !constant
		}
		low, high := least.Compare(v), greatest.Compare(v)
		switch fn {
		case ir.Eq:
			return low <= 0 && high >= 0
		case ir.Ne:
			return low != 0 || high != 0
		case ir.Lt, ir.Le:
			return low < vector.Bit(fn == ir.Le)
		}
		return high >= vector.Bit(fn == ir.Gt)
	})
}

// boundsOf sees through the casts that keep the order of values.
func boundsOf(e ir.Expr, m table.Morsel) (least, greatest ir.Value, ok bool) {
	if ref, isRef := e.(*ir.Ref); isRef {
		if bounds := m.Bounds(ref.Index); bounds != nil {
			return bounds.Value(0, e.Type()), bounds.Value(1, e.Type()), true
		}
	}
	cast := ir.CallOf(e, ir.Cast)
	if cast == nil {
		return least, greatest, false
	}
	temporal := func(k ir.Kind) bool { return k == ir.Date || k.IsTimestamp() }
	if from, to := cast.Args[0].Type().Kind, e.Type().Kind; from.IsNumeric() && to.IsNumeric() || temporal(from) && temporal(to) {
		least, greatest, ok = boundsOf(cast.Args[0], m)
	}
	for _, v := range []*ir.Value{&least, &greatest} {
		if ok {
			var err error
			*v, err = kernel.Evaluate(ir.NewCast(ir.NewConst(*v), e.Type()))
			ok = err == nil
		}
	}
	return least, greatest, ok
}
