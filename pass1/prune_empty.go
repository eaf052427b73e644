package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// pruneEmpty removes true filters, and replaces what can have no rows by an empty list.
//
//	Join(Filter(false, a), b)  =>  Values none
//
// An input that can raise is not removed, and a total keeps its row: SELECT count(*) FROM t WHERE false
// is 0. On a grid nothing becomes a list, which would have no instants.
func pruneEmpty(o *optimizer, n ir.Node) ir.Node {
	if f, ok := n.(*ir.Filter); ok && ir.IsTrue(f.Predicate) {
		return f.Input
	}
	if limit, ok := n.(*ir.Limit); ok && limit.Count == 0 && !onGrid(n) {
		return ir.Empty(n.Schema()) // its input is never read
	}
	if onGrid(n) {
		return n
	}
	out := withoutEmpty(n)
	if out == nil {
		return n
	}
	// The engine evaluates a join's keys even where the other side has no rows.
	_, joins := n.(*ir.Join)
	if joins && n.OwnTraits().Has(ir.Raises) || slices.ContainsFunc(n.Inputs(), func(in ir.Node) bool {
		return in.Traits().Has(ir.Raises) && (isEmpty(out) || joins && in == n.Inputs()[right])
	}) {
		o.decline("a part without rows stays, because what is below it can fail", nil, n)
		return n
	}
	return out
}

func isEmpty(n ir.Node) bool {
	v, ok := n.(*ir.Values)
	return ok && len(v.Rows) == 0
}

// withoutEmpty returns a simpler node with the same rows, or nil.
func withoutEmpty(n ir.Node) ir.Node {
	empty := false
	switch n := n.(type) {
	case *ir.Scan:
		empty = ir.IsFalse(n.Where) && !n.Table.Metric
	case *ir.Filter:
		empty = ir.IsFalse(n.Predicate) || isEmpty(n.Input)
	case *ir.Project, *ir.Sort, *ir.Limit, *ir.Window, *ir.Unique:
		empty = isEmpty(n.Inputs()[0])
	case *ir.Aggregate:
		empty = isEmpty(n.Input) && !hasTotal(n)
	case *ir.Join:
		return joinWithoutEmpty(n)
	case *ir.SetOp:
		if !slices.ContainsFunc(n.Branches, isEmpty) {
			return nil
		}
		rest := slices.DeleteFunc(slices.Clone(n.Branches), isEmpty)
		switch empty = len(rest) == 0 || n.Kind == ir.Intersect || n.Kind == ir.Except && isEmpty(n.Branches[0]); {
		case empty:
		case len(rest) > 1:
			return n.WithInputs(rest...)
		case n.All:
			return rest[0]
		}
	}
	if empty {
		return ir.Empty(n.Schema())
	}
	return nil
}

// hasTotal reports whether an aggregate has a row even over no input.
func hasTotal(n *ir.Aggregate) bool {
	return len(n.Keys) == 0 || slices.ContainsFunc(n.Sets, func(set []int) bool { return len(set) == 0 })
}

func joinWithoutEmpty(n *ir.Join) ir.Node {
	unmatched := isEmpty(n.Right) || ir.IsFalse(n.On)
	switch {
	case n.Kind == ir.FullJoin && (!isEmpty(n.Left) || !isEmpty(n.Right)):
		return nil
	case isEmpty(n.Left), unmatched && (n.Kind == ir.InnerJoin || n.Kind == ir.SemiJoin):
		return ir.Empty(n.Schema())
	case !unmatched:
		return nil
	}
	columns := n.Left.Schema().Refs()
	for _, c := range n.Schema()[len(columns):] {
		if n.Kind == ir.MarkJoin {
			columns = append(columns, ir.False)
		} else {
			columns = append(columns, ir.NewConst(ir.NullValue(c.Type)))
		}
	}
	return ir.Select(n.Left, columns...)
}
