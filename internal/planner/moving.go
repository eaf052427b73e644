package planner

import (
	"regexp"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// A dashboard writes its time range into each request, so a SQL query never comes twice the same.

var moment = regexp.MustCompile(`'\d{4}-\d\d-\d\d[^']*'|\b1\d{9}(\d{3})?\b`)

// Timeless returns a text without its timestamps, and its seconds or milliseconds since 1970.
func Timeless(text string) string { return moment.ReplaceAllString(text, "?") }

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

// accuracyOf names a query in a way that is the same for all its refreshes.
type accuracyOf struct {
	promQL ir.ID
	sql    string
}

func accuracyKey(root ir.Node) accuracyOf {
	if isPromQL(root) {
		return accuracyOf{promQL: root.ID()}
	}
	return accuracyOf{sql: Timeless(ir.Format(root))}
}
