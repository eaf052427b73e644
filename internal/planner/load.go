package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
)

// What a plan records for people who decide whether to deploy it.

// missingMetrics returns the metrics of a query that have no series, and whether those are all that it reads.
func (j *job) missingMetrics(root ir.Node) (missing []string, all bool) {
	present := false
	ir.Walk(root, func(n ir.Node) {
		scan, isScan := n.(*ir.Scan)
		_, isOpaque := n.(*ir.Opaque)
		switch {
		case isScan && scan.Table.Metric && scan.Table.Name != "" && j.sizes.rows(ir.ScanAll(scan.Table)) == 0:
			missing = append(missing, scan.Table.Name)
		case isScan || isOpaque:
			present = true
		}
	})
	slices.Sort(missing)
	return slices.Compact(missing), len(missing) > 0 && !present
}

// recordMissing names a query's metrics that do not exist. One that has no others gains nothing.
func (j *job) recordMissing(q *planfile.Query, a loweredForm) {
	q.Missing, q.Empty = j.missingMetrics(a.lowered)
	if q.Empty {
		q.Seconds = q.BaselineSeconds
		q.SpeedUp = 1
	}
}

// addLoad adds the work of answering one form of a query from a source.
func (j *job) addLoad(a loweredForm, source string, outcome stage3.Outcome) {
	if _, empty := j.missingMetrics(a.lowered); empty {
		return
	}
	load := &j.plan.Load
	elsewhere := isPromQL(a.lowered)
	ir.Walk(a.lowered, func(n ir.Node) {
		scan, isScan := n.(*ir.Scan)
		elsewhere = elsewhere || isScan && scan.Table.Fetched
	})
	if elsewhere {
		load.UpstreamBefore += a.Frequency * outcome.Baseline
	}
	switch {
	case source == planfile.FromState || !elsewhere:
		load.Here += a.Frequency * outcome.Cost
	case source == planfile.FromBoth:
		load.Upstream += a.Frequency * outcome.Cost
	default:
		load.Upstream += a.Frequency * outcome.Baseline
	}
}

// addUpkeep adds the work of keeping a state. Reading samples counts as the upstream's, though both sides share it.
func addUpkeep(load *planfile.Load, s planfile.State, spec *coverage.State) {
	if s.Feed == coverage.PushDown || s.Kind == coverage.Head && !spec.ForRanges {
		load.Upstream += s.Upkeep
	} else {
		load.Here += s.Upkeep
	}
}

// settings returns what the plan is made under, whether it was given or is a default.
func (j *job) settings() map[string]string {
	w := j.workload
	all := map[string]string{
		"memory":   stage3.FormatBytes(float64(Memory(w))),
		"accuracy": j.plan.Accuracy.Guarantee().String(),
		"sizes":    "counted",
	}
	if !slices.ContainsFunc(j.forms, func(a loweredForm) bool { return isPromQL(a.lowered) }) {
		return all
	}
	timing := TimingOf(w, j.Upstream)
	all["staleness"] = model.Duration(timing.Staleness).String()
	all["lateness"] = model.Duration(timing.Lateness).String()
	all["scrape-interval"] = model.Duration(orDefault(w.ScrapeInterval, j.Upstream.ScrapeInterval)).String()
	all["feed"] = fmt.Sprint(cmp.Or(j.only(), "either"))
	all["retention"] = "as needed"
	if w.Retention != nil {
		all["retention"] = model.Duration(*w.Retention).String()
	}
	if j.Statistics == nil {
		all["sizes"] = planfile.Guessed
	}
	return all
}
