package coverage

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Verbatim reports whether a cover of a part of a PromQL query answers all of the query with values
// just as the state holds them, by choosing series and dropping labels. Only that is sure to be
// right in front of an upstream whose operators differ from the IR's, and whose values depend on the step.
func Verbatim(root, part ir.Node, cover Cover, g Grid) bool {
	state := cover.State
	if state.Kind != Steps || g.Instant || g.Step != state.Step || g.Phase != 0 || state.Phase != 0 {
		return false
	}
	asked, held := AggregateOf(root), AggregateOf(state.Def)
	if part.ID() != root.ID() && (asked == nil || part.ID() != asked.ID()) {
		return false
	}
	if root.ID() == state.Def.ID() {
		return true
	}
	// MetricsQL pairs a lone series without labels with every series of the other side, so there a
	// slice of a binary operation is not the operation on slices.
	binary := false
	ir.Walk(root, func(n ir.Node) { binary = binary || len(n.Inputs()) > 1 })
	regrouped := asked != nil && held != nil && asked.Measures[0].ID() == held.Measures[0].ID() && bare(asked.Input) == bare(held.Input)
	if binary || !regrouped && bare(root) != bare(state.Def) {
		return false
	}
	return copiesValues(cover.Plan) || regrouped && root.Traits().Has(ir.Parametric) && oneRowEach(asked, held)
}

// bare identifies a plan whatever its matchers.
func bare(n ir.Node) ir.ID {
	return WithoutMatchers(n, func(*ir.Scan, string, ir.Expr) bool { return true }).ID()
}

// AggregateOf returns the aggregate of a vector that is a PromQL aggregation and nothing more, or nil.
func AggregateOf(n ir.Node) *ir.Aggregate {
	top := n
	if p, ok := n.(*ir.Project); ok {
		top = p.Input
	}
	a, ok := top.(*ir.Aggregate)
	if !ok || len(a.Measures) != 1 || ir.VectorAggregate(a.Input, a.Keys, a.Measures[0]).ID() != n.ID() {
		return nil
	}
	return a
}

// copiesValues reports whether a plan reads a state without looking at its values.
func copiesValues(n ir.Node) bool {
	readsValue := func(e ir.Expr) bool {
		return ir.Contains(e, func(e ir.Expr) bool { return e.Type().Kind == ir.Float64 })
	}
	switch n := n.(type) {
	case *ir.ReadState:
		return true
	case *ir.Filter:
		return !readsValue(n.Predicate) && copiesValues(n.Input)
	case *ir.Project:
		computes := func(e ir.Expr) bool { _, plain := e.(*ir.Ref); return !plain && readsValue(e) }
		return !slices.ContainsFunc(n.Exprs, computes) && copiesValues(n.Input)
	}
	return false
}

// oneRowEach reports whether each of a query's groups is one row of a state, once each of the
// query's variables has a single value.
func oneRowEach(asked, held *ir.Aggregate) bool {
	var fixed []string
	WithoutMatchers(asked.Input, func(_ *ir.Scan, label string, c ir.Expr) bool {
		variable := ir.Contains(c, func(e ir.Expr) bool { p, ok := e.(*ir.Param); return ok && p.Name != ir.AllValues })
		if ir.CallOf(c, ir.Eq) != nil || variable && ir.CallOf(c, ir.Matches) != nil {
			fixed = append(fixed, label)
		}
		return false
	})
	return !slices.ContainsFunc(held.Keys, func(key ir.Expr) bool {
		label := ir.CallOf(key, ir.LabelOf)
		return !slices.ContainsFunc(asked.Keys, func(k ir.Expr) bool { return k.ID() == key.ID() }) &&
			(label == nil || !slices.Contains(fixed, ir.LabelNames(label)[0]))
	})
}
