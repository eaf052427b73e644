package planner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

func size(def ir.Node) (nodes int) {
	ir.Walk(def, func(ir.Node) { nodes++ })
	return nodes
}

// connect puts a plan's states in an order in which each can be computed from those before it,
// gives each its feeds, and builds the router.
func (s *Setting) connect(p *Plan) {
	rank := map[coverage.Kind]int{coverage.Head: 0, coverage.Panes: 1, coverage.Steps: 2, coverage.Table: 2}
	sizes := map[string]int{}
	for _, state := range p.States {
		sizes[state.ID] = size(state.Spec.Def)
	}
	slices.SortStableFunc(p.States, func(a, b State) int {
		return cmp.Or(cmp.Compare(rank[a.Kind], rank[b.Kind]), cmp.Compare(sizes[a.ID], sizes[b.ID]), cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.ID, b.ID))
	})
	splitter := coverage.NewSplitter()
	p.router = newRouter(s, p)
	heads := p.router.heads
	for i := range p.States {
		state := &p.States[i]
		state.Reads, state.Feeds = nil, nil
		switch state.Kind {
		case coverage.Steps:
			if state.Feed != coverage.PushDown {
				p.router.findFeeds(splitter, state, i)
			}
		case coverage.Table:
			state.Feeds = s.tableFeeds(state.Spec.Def)
		case coverage.Head, coverage.Panes:
		}
		for _, need := range coverage.Needs(state.Spec, s.Profile.Semantics.Lookback) {
			scan, ok := need.Def.(*ir.Scan)
			if !ok || need.Kind != coverage.Head {
				continue
			}
			if j := slices.IndexFunc(heads[scan.Table.Name], func(h *State) bool {
				return h.Spec.Delay <= need.Delay && h.Spec.Delay+h.Spec.Retention >= need.Delay+need.Retention && coverage.ScanContains(h.Spec.Def, scan)
			}); j >= 0 {
				state.Reads = append(state.Reads, heads[scan.Table.Name][j].ID)
			}
		}
		slices.Sort(state.Reads)
		state.Reads = slices.Compact(state.Reads)
	}
}

// findFeeds finds the plans that compute a step state: over the states before it, and over panes alone.
func (r *Router) findFeeds(splitter *coverage.Splitter, state *State, position int) {
	for _, overSteps := range []bool{true, false} {
		rt := r.newRouting(splitter, state.Spec.Def, ir.Guarantee{}, func(n ir.Node, c coverage.Cover) bool {
			if sample, ok := n.(*ir.Sample); ok && c.State.Kind == coverage.Panes {
				return sample.Range > coverage.LongWindow
			}
			return overSteps && c.State.Kind == coverage.Steps && r.positions[c.State.ID] < position && len(c.State.Observed)+len(state.Observed) == 0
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

// Load reads a plan file. Definitions are lowered again, so it holds for any upstream.
func (s *Setting) Load(data []byte) (*Plan, error) {
	p := &Plan{}
	if err := json.Unmarshal(data, p); err != nil {
		return nil, fmt.Errorf("it is not a plan: %w", err)
	}
	if p.Version == 0 {
		return nil, errors.New(`it is not a plan: it has no "version"; write one with asapd plan -o`)
	}
	if p.Version > FormatVersion {
		return nil, fmt.Errorf("the plan has version %d, and this asapd reads up to %d", p.Version, FormatVersion)
	}
	if err := s.fitFeeds(p); err != nil {
		return nil, err
	}
	stored, renamed := slices.Clone(p.States), map[string]string{}
	if err := s.bindAll(p.States, texts{}); err != nil {
		return nil, err
	}
	for i, was := range stored {
		renamed[was.ID] = p.States[i].ID
	}
	s.connect(p)
	for i := range p.Queries {
		q := &p.Queries[i]
		for j, id := range q.States {
			q.States[j] = cmp.Or(renamed[id], id)
		}
		if q.Accuracy != p.Accuracy {
			if l, err := s.Lower(workload.Query{Language: workload.Language(q.Language)}, cmp.Or(q.Asked, q.Text)); err == nil {
				p.router.require(l.Root, q.Accuracy.Guarantee())
			}
		}
	}
	return p, nil
}
