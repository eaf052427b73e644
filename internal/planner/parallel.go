package planner

import (
	"context"
	"fmt"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/cores"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// The parts of planning that are done for each query or state alone, on all cores.

// source is all that the lowering of a form depends on.
type source struct {
	language   workload.Language
	variables  bool
	text, plan string
	accuracy   ir.Guarantee
}

func sourceOf(w *workload.Workload, q workload.Query, form workload.Form) source {
	return source{q.Language, len(q.Forms) > 0, form.Text, string(q.Plan), Accuracy(w.AccuracyOf(q), w.Confidence)}
}

// lowering is a form in the IR, with the plans to choose among.
type lowering struct {
	root       ir.Node
	candidates []ir.Candidate
	err        error
	forwarded  string // why no state may answer it, if another server does
}

// lowerAll lowers each different form of a workload's queries.
func (s *Planner) lowerAll(ctx context.Context, w *workload.Workload) map[source]*lowering {
	all := map[source]*lowering{}
	usual := map[source]bool{}
	var tasks []func()
	for _, q := range w.Queries {
		usual[sourceOf(w, q, formsOf(q)[0])] = true
		for _, form := range formsOf(q) {
			key := sourceOf(w, q, form)
			if all[key] != nil {
				continue
			}
			l := &lowering{}
			all[key] = l
			tasks = append(tasks, func() { *l = s.lowerForm(q, key, usual[key]) })
		}
	}
	runAll(ctx, tasks)
	return all
}

// lowerForm lowers one form of a query, and runs Pass 1 on it. The other forms of a panel differ from its
// usual one in their windows and values, so only that one gets the candidates that no search weighs.
func (s *Planner) lowerForm(q workload.Query, form source, usual bool) (l lowering) {
	defer func() { // one query must not fail the others
		if p := recover(); p != nil {
			l.err = fmt.Errorf("internal error in planning it, please report it: %v", p)
		}
	}()
	lowered, err := s.Lower(q, form.text)
	if why := s.WhyForwarded(q.Language, form.text, lowered.Root, err); why != "" {
		return lowering{forwarded: why}
	}
	if err != nil {
		return lowering{err: err}
	}
	l.root = plannable(lowered.Root, form.text)
	accuracy := ir.AccuracyAsked(l.root, form.accuracy)
	if usual {
		l.candidates = s.candidatesOf(l.root, accuracy)
	} else {
		l.candidates = s.candidatesOf(l.root, accuracy, rulesThatNeedStates...)
	}
	return l
}

// plannable returns a lowered query, or one that is left to the upstream if it is too large to plan.
func plannable(root ir.Node, text string) ir.Node {
	if coverage.IsTooLarge(root) {
		return ir.Opaque{Text: text, Reason: coverage.TooLarge}.Build()
	}
	return root
}

// runAll runs tasks on all cores, until the context ends.
func runAll(ctx context.Context, tasks []func()) {
	cores.Each(len(tasks), func(i int) {
		if ctx.Err() == nil {
			tasks[i]()
		}
	})
}

// describeAll does beforehand what [job.described] would, for the states whose definitions can be written.
func (j *job) describeAll(ctx context.Context, specs []*coverage.State) {
	records := map[ir.ID]*planfile.State{}
	var tasks []func()
	for _, spec := range specs {
		id := spec.Def.ID()
		if _, known := j.records[id]; known || records[id] != nil {
			continue
		}
		record := &planfile.State{}
		records[id], tasks = record, append(tasks, func() {
			if state, err := j.describe(spec); err == nil {
				*record = state
			}
		})
	}
	runAll(ctx, tasks)
	for id, record := range records {
		if record.Definition != "" {
			j.records[id] = *record
		}
	}
}

// routeAll routes each form, by the candidate that Stage 3 chose for it.
func (j *job) routeAll(outcomes []stage3.Outcome) []*routing.Route {
	routes := make([]*routing.Route, len(j.forms))
	coverage.EachWithSplitter(len(routes), func(s *coverage.Splitter, i int) {
		form := &j.forms[i]
		winner := form.Candidates[outcomes[i].Winner].ID
		routes[i] = j.plan.router.RoutePlans(s, winnerFirst(form.Candidates, winner), form.Grid, form.Accuracy)
	})
	return routes
}

// texts holds the lowered texts of states.
type texts map[source]*lowering

func textOf(state *planfile.State) source {
	return source{language: workload.Language(state.Language), text: state.Definition}
}

func (t texts) of(state *planfile.State) *lowering { return t[textOf(state)] }

func (s *Planner) lowerText(text source) *lowering {
	lowered, err := s.lowerDefinition(text.language, text.text)
	return &lowering{root: lowered.Root, err: err}
}

// lowerTexts adds the texts that are not known yet.
func (s *Planner) lowerTexts(states []planfile.State, known texts) {
	var tasks []func()
	for i := range states {
		if key := textOf(&states[i]); known[key] == nil {
			l := &lowering{}
			known[key], tasks = l, append(tasks, func() { *l = *s.lowerText(key) })
		}
	}
	cores.Each(len(tasks), func(i int) { tasks[i]() })
}
