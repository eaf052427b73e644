package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// joinDistinctAsInner frees a semi join to be ordered like any other.
//
//	Join semi(l.k = r.k, l, Aggregate(by k, r))  =>  Project(l's columns, Join inner(...))
//
// A second partner would repeat the left row, so the right side must be distinct on the keys.
func joinDistinctAsInner(o *optimizer, n ir.Node) ir.Node {
	j, ok := n.(*ir.Join)
	if !ok || j.Kind != ir.SemiJoin || onGrid(n) || logic.Fence(n) != "" {
		return n
	}
	keys, _ := j.Keys()
	var exprs []ir.Expr
	for _, k := range keys {
		exprs = append(exprs, k.Right)
	}
	if !isDistinct(j.Right, exprs) {
		o.decline("the right side of the semi join may repeat a key", nil, n)
		return n
	}
	inner := *j
	inner.Kind = ir.InnerJoin
	return ir.Select(inner.Build(), n.Schema().Refs()...)
}

// isDistinct reports whether no two rows of n can agree on all the expressions.
func isDistinct(n ir.Node, exprs []ir.Expr) bool {
	covers := func(keys []ir.Expr) bool {
		return !slices.ContainsFunc(keys, func(k ir.Expr) bool { return !has(exprs, k) })
	}
	switch n := n.(type) {
	case *ir.Aggregate:
		return len(n.Sets) == 0 && covers(n.Schema()[:len(n.Keys)].Refs())
	case *ir.SetOp:
		return !n.All && covers(n.Schema().Refs())
	case *ir.Project:
		return isDistinct(n.Input, ir.SubstituteAll(exprs, n.Exprs))
	case *ir.Limit:
		return n.Count == 1 && !n.OwnTraits().Has(ir.Volatile) && covers(n.Per) || isDistinct(n.Input, exprs)
	case *ir.Filter, *ir.Sort:
		return isDistinct(n.Inputs()[0], exprs)
	}
	return false
}
