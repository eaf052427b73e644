package planner

import (
	"cmp"
	"slices"

	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// whyNotRegrouped returns what keeps a large table from being grouped below a join or grouping sets, or "" if nothing does.
func whyNotRegrouped(candidates []ir.Candidate) string {
	if slices.ContainsFunc(candidates, pass1.Regroups) {
		return ""
	}
	cause := firstCause(candidates[0].Plan, pass1.WhyNotRegrouped)
	if cause == "" {
		return ""
	}
	return "its table cannot be grouped ahead of the rest of the query: " + cause
}

// whyNoTableState says why no state at all was weighed for a SQL query.
func whyNoTableState(root ir.Node) string {
	return cmp.Or(firstCause(root, whyNotHeld), "it has no aggregate that a state could hold")
}

// firstCause asks of each aggregate over a table, the innermost first, and returns the first answer that is not empty.
func firstCause(root ir.Node, why func(*ir.Aggregate) string) (cause string) {
	ir.Walk(root, func(n ir.Node) {
		if a, ok := n.(*ir.Aggregate); ok && cause == "" {
			cause = why(a)
		}
	})
	return cause
}

// whyNotHeld names what in an aggregate keeps it from being merged from panes, if it finds anything.
func whyNotHeld(a *ir.Aggregate) string {
	if a.Traits().Has(ir.Volatile) {
		return "it calls a volatile function, such as random()"
	}
	for _, m := range a.Measures {
		if _, merges := m.Mergeable(ir.Sketches(ir.Guarantee{})); !merges && !m.Distinct {
			return m.Fn.Name + " of " + m.Args[0].Type().String() + " cannot be merged from parts"
		}
	}
	cause := ""
	ir.Walk(a.Input, func(n ir.Node) {
		switch n.(type) {
		case *ir.Window:
			cause = "it aggregates the results of a window function, which depend on the other rows of its range"
		case *ir.Limit:
			cause = "it aggregates the rows that a LIMIT or DISTINCT ON picks from its range"
		}
	})
	return cause
}
