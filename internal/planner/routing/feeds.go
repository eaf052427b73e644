package routing

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
)

// FindFeeds finds the plans that compute a step state: over the states before it, and over panes alone.
func (r *Router) FindFeeds(splitter *coverage.Splitter, state *planfile.State) {
	for _, overSteps := range []bool{true, false} {
		rt := r.newSearch(splitter, state.Spec.Def, ir.Guarantee{}, func(n ir.Node, c coverage.Cover) bool {
			if sample, ok := n.(*ir.Sample); ok && c.State.Kind == coverage.Panes {
				return sample.Range > coverage.LongWindow
			}
			return overSteps && c.State.Kind == coverage.Steps && r.positions[c.State.ID] < r.positions[state.ID] && len(c.State.Observed)+len(state.Observed) == 0
		})
		rt.readsRaw = true
		feed := rt.route(state.Spec.Def, coverage.Grid{Step: state.Spec.Step, Phase: state.Spec.Phase, Range: state.Spec.Retention, Instant: true})
		if len(state.Feeds) == 0 || state.Feeds[0].ID() != feed.plan.ID() {
			state.Feeds = append(state.Feeds, feed.plan)
		}
		for _, read := range feed.covers {
			state.Reads = append(state.Reads, read.State.ID)
		}
	}
}

// FindHeads adds the heads that a state is fed from to what it reads.
func (r *Router) FindHeads(state *planfile.State) {
	for _, need := range coverage.Needs(state.Spec, r.Lookback) {
		scan, ok := need.Def.(*ir.Scan)
		if !ok || need.Kind != coverage.Head {
			continue
		}
		if j := slices.IndexFunc(r.heads[scan.Table.Name], func(h *planfile.State) bool {
			return h.Spec.Delay <= need.Delay && h.Spec.Delay+h.Spec.Retention >= need.Delay+need.Retention && coverage.ScanContains(h.Spec.Def, scan)
		}); j >= 0 {
			state.Reads = append(state.Reads, r.heads[scan.Table.Name][j].ID)
		}
	}
}
