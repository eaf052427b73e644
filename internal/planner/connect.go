package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

func size(def ir.Node) (nodes int) {
	ir.Walk(def, func(ir.Node) { nodes++ })
	return nodes
}

// connect puts a plan's states in an order in which each can be computed from those before it,
// gives each its feeds, and builds the router.
func (s *Planner) connect(plan *Plan) {
	p := &plan.Plan
	rank := map[coverage.Kind]int{coverage.Head: 0, coverage.Panes: 1, coverage.Steps: 2, coverage.Table: 2}
	sizes := map[string]int{}
	for _, state := range p.States {
		sizes[state.ID] = size(state.Spec.Def)
	}
	slices.SortStableFunc(p.States, func(a, b planfile.State) int {
		return cmp.Or(cmp.Compare(rank[a.Kind], rank[b.Kind]), cmp.Compare(sizes[a.ID], sizes[b.ID]), cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.ID, b.ID))
	})
	splitter := coverage.NewSplitter()
	serving := *s
	serving.Explored = &Explored{}
	s = &serving
	plan.planner = s
	plan.router = routing.New(p, routing.Options{
		Syntax: s.Upstream.Syntax, Lookback: s.Upstream.Semantics.Lookback, NoStates: s.whyNoPromQLStates(),
		Rewrites: s.rewritesToRoute, LowerPromQL: s.lowerPromQL,
	})
	for i := range p.States {
		state := &p.States[i]
		state.Reads, state.Feeds = nil, nil
		switch state.Kind {
		case coverage.Steps:
			if state.Feed != coverage.PushDown {
				plan.router.FindFeeds(splitter, state)
			}
		case coverage.Table:
			state.Feeds = s.tableFeeds(state.Spec.Def)
		case coverage.Head, coverage.Panes:
		}
		plan.router.FindHeads(state)
		slices.Sort(state.Reads)
		state.Reads = slices.Compact(state.Reads)
	}
}

func (s *Planner) lowerPromQL(text string) (ir.Node, error) {
	form := workload.Form{Text: text} // as a form, it may have variables
	lowered, err := s.Lower(workload.Query{Language: workload.PromQL, Forms: []workload.Form{form}}, text)
	return lowered.Root, err
}

// Load reads a plan file. Definitions are lowered again, so it holds for any upstream.
func (s *Planner) Load(data []byte) (*Plan, error) {
	record, err := planfile.Parse(data)
	if err != nil {
		return nil, err
	}
	p := &Plan{Plan: *record}
	if s.Fixed != nil {
		p.Plan = record.Tables()
		p.Add(*s.Fixed)
	} else if err := s.fitFeeds(p); err != nil {
		return nil, err
	}
	s.dropUnboundTables(p)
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
		s.teachRouter(p, q)
	}
	return p, nil
}

// teachRouter tells a loaded plan's router what it would not assume of a query: its accuracy, and its winner.
func (s *Planner) teachRouter(p *Plan, q *planfile.Query) {
	ownAccuracy := q.Accuracy != p.Accuracy
	ownWinner := q.Candidate != "" && (q.Candidate != ir.OriginalCandidate || q.Source == planfile.FromScan)
	if !ownAccuracy && !ownWinner {
		return
	}
	form := workload.Form{Text: cmp.Or(q.Asked, q.Text)} // as a form, it may have variables
	lowered, err := s.Lower(workload.Query{Language: workload.Language(q.Language), Forms: []workload.Form{form}}, form.Text)
	if err != nil {
		return
	}
	if ownAccuracy {
		p.router.Require(lowered.Root, q.Accuracy.Guarantee())
	}
	p.router.Follow(lowered.Root, q)
}

// dropUnboundTables drops the states whose tables are not there, or have other columns. Tables come
// and go, so that is no fault of the plan.
func (s *Planner) dropUnboundTables(p *Plan) {
	p.States = slices.DeleteFunc(p.States, func(state planfile.State) bool {
		if state.Kind != coverage.Table {
			return false
		}
		err := s.lowerText(textOf(&state)).err
		if err != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("The state %q is not built: %v.", state.Definition, err))
		}
		return err != nil
	})
}
