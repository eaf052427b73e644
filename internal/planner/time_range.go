package planner

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// pinsTime reports whether a state holds only one time range, and so would answer only one refresh.
func (j *job) pinsTime(s *coverage.State) (pins bool) {
	if s.Kind != coverage.Table || j.Batch {
		return false
	}
	ir.Walk(s.Def, func(n ir.Node) { // the range may be deep inside, under a window or another aggregate
		switch n.(type) {
		case *ir.Scan, *ir.Filter:
			n = ir.Aggregate{Input: n}.Build()
		}
		if a, ok := n.(*ir.Aggregate); ok && !pins {
			if g, ok := j.splitter.Grouping(a); ok {
				pins = slices.ContainsFunc(slices.Concat(g.Input.Where, g.Keys), func(e ir.Expr) bool { return boundsTime(g.Input.Base, e) })
			}
		}
	})
	return pins
}

// boundsTime reports whether a condition is one end of a time range of a table, or of a large table in a join.
func boundsTime(base ir.Node, condition ir.Expr) bool {
	join, ok := base.(*ir.Join)
	if !ok {
		timeline, timed := coverage.TimelineOf(base)
		return timed && timeline.Bounds(condition)
	}
	side, width := join.Left, len(join.Left.Schema())
	if condition.Columns().Within(width, len(join.Schema())) {
		side, condition = join.Right, ir.Shift(condition, -width)
	}
	return !ir.IsLookup(side) && boundsTime(side, condition)
}

// withoutNeedlessJoins drops the states over joins with small tables, if the large one can have states of its own.
// Those take in appended rows, while a state over a join is built again for each.
func (j *job) withoutNeedlessJoins(states []*coverage.State) []*coverage.State {
	const shareOfBudget = 4
	regrouped := map[string]bool{}
	for _, s := range states {
		if j.Batch || !slices.Contains(s.Rules, pass1.PushAggregateBelowJoin) {
			continue
		}
		if scan, ok := s.Def.Inputs()[0].(*ir.Scan); ok && j.model.Bytes(s) < float64(j.plan.Budget/shareOfBudget) {
			regrouped[scan.Table.Name] = true
		}
	}
	return slices.DeleteFunc(states, func(s *coverage.State) bool {
		return s.Kind == coverage.Table && len(regrouped) > 0 && regrouped[pass1.TableRegrouped(s.Def)]
	})
}
