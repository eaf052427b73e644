package pass1

import (
	"math"
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// pushLimits stops work on rows that a limit will not ask for.
//
//	Limit(3, Project(in))  =>  Project(Limit(3, in))
//
// It does not cross what can raise, since an offset's rows are computed too, and it never crosses
// what drops rows: the first three of a filter's result are not among the first three of its input.
func pushLimits(o *optimizer, n ir.Node) ir.Node {
	limit, ok := n.(*ir.Limit)
	if !ok || !isSlice(limit) {
		return n
	}
	if why := logic.Fence(limit.Input); why != "" || !o.alone(limit.Input) {
		o.decline("the operator below the limit can fail, is volatile, or has other consumers", nil, n)
		return n
	}
	end, bounded := limit.Offset+limit.Count, limit.Count != ir.NoLimit && limit.Count <= math.MaxInt64-limit.Offset
	capped := func(in ir.Node) ir.Node {
		if !bounded || hasAtMost(in, end) {
			return in
		}
		return pushLimits(o, ir.Limit{Input: in, Count: end}.Build())
	}
	switch in := limit.Input.(type) {
	case *ir.Project:
		return in.WithInputs(pushLimits(o, limit.WithInputs(in.Input)))
	case *ir.Limit:
		if len(in.Per) > 0 || in.Offset > math.MaxInt64-limit.Offset {
			return n
		}
		merged := *in
		if merged.Offset, merged.Count = in.Offset+limit.Offset, limit.Count; in.Count != ir.NoLimit {
			if left := max(0, in.Count-limit.Offset); limit.Count == ir.NoLimit || left < limit.Count {
				merged.Count = left
			}
		}
		if merged.Count == 0 && in.Traits().Has(ir.Raises) {
			return n
		}
		return merged.Build()
	case *ir.SetOp:
		if keepsRows(in) {
			return limit.WithInputs(ir.MapInputs(in, capped))
		}
	case *ir.Join:
		if in.Kind == ir.LeftJoin || in.Kind == ir.MarkJoin {
			return limit.WithInputs(in.WithInputs(capped(in.Left), in.Right))
		}
	}
	return n
}

// isSlice reports whether a limit just counts rows as they come.
func isSlice(n *ir.Limit) bool { return len(n.Order) == 0 && len(n.Per) == 0 && !onGrid(n) }

func hasAtMost(n ir.Node, rows int64) bool {
	switch n := n.(type) {
	case *ir.Limit:
		return len(n.Per) == 0 && n.Count != ir.NoLimit && n.Count <= rows
	case *ir.Project:
		return hasAtMost(n.Input, rows)
	case *ir.Values:
		return int64(len(n.Rows)) <= rows
	}
	return false
}

// stopsEarly reports whether the plan has a limit that may keep an error from being reached. Reading
// the inputs of its joins in another order might then reach it.
func (o *optimizer) stopsEarly() bool {
	return slices.ContainsFunc(o.nodes, func(n ir.Node) bool {
		limit, ok := n.(*ir.Limit)
		return ok && isSlice(limit) && n.Traits().Has(ir.Raises)
	})
}
