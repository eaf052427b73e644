package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// extractCommonExpressions computes once what is repeated.
//
//	Project([(a + b) * 2, (a + b) * 3], in)  =>  Project([x * 2, x * 3], Project([a + b], in))
//
// It takes only what every row computes anyway: in CASE WHEN b <> 0 THEN a/b END, the division must
// stay behind its guard. An aggregate only loses repeated measures, so that a state's definition
// stays one operator; the engine computes their common arguments once by itself.
func extractCommonExpressions(o *optimizer, n ir.Node) ir.Node {
	if onGrid(n) {
		return n
	}
	switch n := n.(type) {
	case *ir.Aggregate:
		return withoutRepeatedMeasures(n)
	case *ir.Project:
		common := repeated(n.Exprs)
		if len(common) == 0 {
			return n
		}
		columns := append(n.Input.Schema().Refs(), common...)
		below := ir.Project{Input: n.Input, Exprs: columns}.Build()
		return n.MapExprs(func(e ir.Expr) ir.Expr {
			return ir.Replace(e, func(e ir.Expr) ir.Expr {
				if at := slices.IndexFunc(common, func(c ir.Expr) bool { return c.ID() == e.ID() }); at >= 0 {
					return below.Schema().Ref(len(n.Input.Schema()) + at)
				}
				return nil
			})
		}).WithInputs(extractCommonExpressions(o, below))
	}
	return n
}

// repeated returns the calls that the expressions evaluate more than once for every row.
func repeated(exprs []ir.Expr) (common []ir.Expr) {
	uses := map[ir.ID]int{}
	var visit func(e ir.Expr)
	visit = func(e ir.Expr) {
		c, ok := e.(*ir.Call)
		if !ok || len(e.Columns()) == 0 {
			return
		}
		if uses[e.ID()]++; uses[e.ID()] > 1 {
			// A cast or a guard is cheap, and tells whether the call around it can fail.
			if uses[e.ID()] == 2 && c.Fn != ir.Cast && c.Fn != ir.NullIf && !e.Traits().Has(ir.Volatile|ir.Raises) {
				common = append(common, e)
			}
			return
		}
		for i, a := range c.Args {
			if i == 0 || !c.Fn.Lazy {
				visit(a)
			}
		}
	}
	for _, e := range exprs {
		visit(e)
	}
	return common
}

func withoutRepeatedMeasures(n *ir.Aggregate) ir.Node {
	a, seen := *n, map[ir.ID]int{}
	a.Measures = nil
	columns := n.Schema().Refs()
	for i, m := range n.Measures {
		at, ok := seen[m.ID()]
		if !ok {
			at, a.Measures = len(a.Measures), append(a.Measures, m)
			seen[m.ID()] = at
		}
		columns[len(n.Keys)+i] = ir.NewRef(len(n.Keys)+at, m.Type)
	}
	if len(a.Measures) == len(n.Measures) {
		return n
	}
	if len(n.Sets) > 0 {
		columns[len(columns)-1] = ir.NewRef(len(n.Keys)+len(a.Measures), ir.Int64.Type())
	}
	return ir.Select(a.Build(), columns...)
}
