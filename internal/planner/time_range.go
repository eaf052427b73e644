package planner

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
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
				timeline, timed := coverage.TimelineOf(g.Input.Base)
				pins = timed && slices.ContainsFunc(slices.Concat(g.Input.Where, g.Keys), timeline.Bounds)
			}
		}
	})
	return pins
}
