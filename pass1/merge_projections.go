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
// CASE above might skip, and a volatile one. An aggregate does take one that can raise if it is a whole
// key or argument for every row, so that avg(v) of (SELECT x::int AS v FROM t) is an aggregate of t itself.
func mergeProjections(o *optimizer, n ir.Node) ir.Node {
	_, projects := n.(*ir.Project)
	a, aggregates := n.(*ir.Aggregate)
	if !projects && (!aggregates || onGrid(n)) {
		return n
	}
	below, ok := n.Inputs()[0].(*ir.Project)
	if !ok {
		if p, ok := n.(*ir.Project); ok && len(p.Exprs) == len(p.Input.Schema()) {
			return ir.Select(p.Input, p.Exprs...)
		}
		return n
	}
	why, exprs := logic.Fence(below), ir.ExprsOf(n)
	if aggregates {
		exprs = withoutRepeats(exprs) // the engine computes an argument of several measures once
		if raisesAlike(a, below) {
			why = ""
		}
	}
	switch {
	case !o.alone(below):
		why = hasConsumers
	case why == "" && repeatsWork(exprs, below.Exprs):
		why = "a computed column is read more than once"
	}
	if why != "" {
		o.decline(why, nil, n)
		return n
	}
	return n.MapExprs(func(e ir.Expr) ir.Expr { return ir.Substitute(e, below.Exprs) }).WithInputs(below.Input)
}

// raisesAlike reports whether an aggregate would compute, for every row, each column of a projection that can fail.
func raisesAlike(a *ir.Aggregate, below *ir.Project) bool {
	if below.OwnTraits().Has(ir.Volatile) || len(a.Sets) > 0 {
		return false
	}
	always := slices.Clone(a.Keys)
	for _, m := range a.Measures {
		if m.Filter == nil {
			always = append(always, m.Args...)
		}
	}
	for i, column := range below.Exprs {
		if column.Traits().Has(ir.Raises) && !has(always, below.Schema().Ref(i)) {
			return false
		}
	}
	return true
}

func withoutRepeats(exprs []ir.Expr) (once []ir.Expr) {
	for _, e := range exprs {
		if !has(once, e) {
			once = append(once, e)
		}
	}
	return once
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
