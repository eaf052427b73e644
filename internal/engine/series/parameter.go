package series

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Prometheus judges the parameter of topk or a quantile even at instants that have no series. Here a
// parameter comes with the rows, so these functions look after the instants that have none.

// checkComputed leaves it to the upstream to judge a computed parameter where it cannot be seen.
func (e *Evaluator) checkComputed(in *Relation) {
	if slices.Contains(in.liveCounts(), 0) {
		e.warn("a computed parameter may be out of range at an instant without series")
	}
}

// checkFraction warns of a measure's quantile, whether or not there are rows.
func (e *Evaluator) checkFraction(m ir.Measure, in *Relation) {
	if m.Fn != ir.PromQuantile && m.Fn != ir.HistogramQuantile {
		return
	}
	if q, constant := ir.ConstOf(m.Args[1]); constant {
		e.outOfRange(q.Float)
	} else {
		e.checkComputed(in)
	}
}

// liveCounts returns how many rows are live at each instant.
func (r *Relation) liveCounts() []int32 {
	all := group{to: r.Grid.Len}
	for i := range r.Rows {
		all.rows = append(all.rows, &r.Rows[i])
	}
	return all.liveCounts()
}
