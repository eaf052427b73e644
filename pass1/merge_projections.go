package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// mergeProjections computes a projection's expressions in the one operator that reads them.
//
//	Project([x * 2], Project([a + b], in))  =>  Project([(a + b) * 2], in)
//
// An expression that is read twice stays, to be computed once. So does one that can raise, which a
// CASE above might skip, and a volatile one.
func mergeProjections(o *optimizer, n ir.Node) ir.Node {
	_, projects := n.(*ir.Project)
	if _, aggregates := n.(*ir.Aggregate); !projects && (!aggregates || onGrid(n)) {
		return n
	}
	below, ok := n.Inputs()[0].(*ir.Project)
	if !ok {
		if p, ok := n.(*ir.Project); ok && len(p.Exprs) == len(p.Input.Schema()) {
			return ir.Select(p.Input, p.Exprs...)
		}
		return n
	}
	why := logic.Fence(below)
	switch {
	case !o.alone(below):
		why = hasConsumers
	case why == "" && repeatsWork(ir.ExprsOf(n), below.Exprs):
		why = "a computed column is read more than once"
	}
	if why != "" {
		o.decline(why, nil, n)
		return n
	}
	return n.MapExprs(func(e ir.Expr) ir.Expr { return ir.Substitute(e, below.Exprs) }).WithInputs(below.Input)
}

// repeatsWork reports whether the expressions read a computed column more than once.
func repeatsWork(exprs, columns []ir.Expr) bool {
	computed := func(c int) bool { _, ok := columns[c].(*ir.Call); return ok }
	read := make([]bool, len(columns))
	// Each call of visit ends at a first read or at a repeat, so a DAG is not unfolded.
	var visit func(e ir.Expr) bool
	visit = func(e ir.Expr) bool {
		if !slices.ContainsFunc(e.Columns(), computed) {
			return false
		}
		if c, ok := e.(*ir.Call); ok {
			return slices.ContainsFunc(c.Args, visit)
		}
		again := read[e.Columns()[0]]
		read[e.Columns()[0]] = true
		return again
	}
	return slices.ContainsFunc(exprs, visit)
}
