package planner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/pass2"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// loweredForm is one form of one query, lowered.
type loweredForm struct {
	query    int // in the plan
	lowered  ir.Node
	whyExact string // should it get an exact plan, though it allows an error
	stage3.Query
}

// job is one planning of a workload.
type job struct {
	*Planner
	workload *workload.Workload
	plan     *Plan
	forms    []loweredForm
	splitter *coverage.Splitter
	sizes    *sizes
	model    *stage3.Model
	records  map[ir.ID]planfile.State // by definition; without its text if it has none
	texts    texts
	// interrupted says that the search ended early, so a query may lack a state for no reason of its own.
	interrupted bool
	asked       map[ir.ID]bool // see askedMatches; nil until it is needed
}

// Plan chooses the states for a workload. A query that is not valid is listed as skipped. If the
// context ends once the queries are lowered and counted, it returns the best plan so far with the error.
func (s *Planner) Plan(ctx context.Context, w *workload.Workload) (*Plan, error) {
	j, err := s.start(ctx, w)
	if err != nil {
		return nil, err
	}
	choice := j.choose(ctx, j.queries())
	if ctx.Err() != nil {
		j.plan.Notes = append(j.plan.Notes, "Planning was interrupted, and this is the best plan that it had found.")
		j.interrupted = true
		choice.LowerBound = 0 // not all candidates were looked at
	}
	if err := j.record(choice); err != nil {
		return nil, err
	}
	j.markForwarded()
	if gain := j.atOnePercent(ctx); ctx.Err() == nil {
		j.plan.AtOnePercent = gain
	}
	return j.plan, ctx.Err()
}

// candidates returns the states that Pass 2 proposes for a workload.
func (s *Planner) candidates(ctx context.Context, w *workload.Workload) ([]planfile.State, error) {
	j, err := s.start(ctx, w)
	if err != nil {
		return nil, err
	}
	all, proposed := []planfile.State{}, j.propose(ctx, j.queries())
	j.withdraw(proposed)
	for _, spec := range slices.DeleteFunc(proposed, j.unwritable) {
		all = append(all, j.sized(spec))
	}
	return all, j.bindAll(all, j.texts)
}

// Curve returns the workload's total cost at each of several budgets.
func (s *Planner) Curve(ctx context.Context, w *workload.Workload, budgets []int64) ([]float64, error) {
	j, err := s.start(ctx, w)
	if err != nil {
		return nil, err
	}
	return stage3.Curve(ctx, j.splitter, j.model, j.queries(), j.propose(ctx, j.queries()), budgets), ctx.Err()
}

func (s *Planner) start(ctx context.Context, w *workload.Workload) (*job, error) {
	j := &job{Planner: s, workload: w, splitter: coverage.NewSplitter(), records: map[ir.ID]planfile.State{}, texts: texts{}, plan: &Plan{workload: w, Plan: planfile.Plan{
		Version: planfile.FormatVersion, Budget: Memory(w), Queries: []planfile.Query{}, States: []planfile.State{}, Skipped: []planfile.Skip{},
		Accuracy:  planfile.BoundOf(Accuracy(orDefault(w.Accuracy, workload.Accuracy{}), w.Confidence)),
		Staleness: (*model.Duration)(w.Staleness), Lateness: (*model.Duration)(w.Lateness),
	}}}
	for _, skipped := range w.Skipped {
		j.plan.Skipped = append(j.plan.Skipped, planfile.Skip(skipped))
	}
	if s.Fixed != nil {
		tables := *w
		tables.Queries = slices.DeleteFunc(slices.Clone(w.Queries), func(q workload.Query) bool { return q.Language == workload.PromQL })
		w = &tables
	}
	lowered := s.lowerAll(ctx, w)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, q := range w.Queries {
		if err := j.admit(ctx, q, lowered); err != nil {
			if q.File != "" && q.Line > 0 {
				err = fmt.Errorf("line %d: %w", q.Line, err)
			}
			j.plan.Skipped = append(j.plan.Skipped, planfile.Skip(q.Skip(err.Error())))
		}
	}
	// Series that churn make a state over a long range wider, but its sparse blocks hardly larger.
	past, roots := 5*time.Minute, make([]ir.Node, len(j.forms))
	for i, a := range j.forms {
		past, roots[i] = max(past, min(a.Grid.Range, 6*time.Hour)), a.Plan()
	}
	var err error
	j.sizes, err = s.newSizes(ctx, roots, past)
	if err != nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	j.model = s.modelOver(j.sizes)
	if s.Statistics == nil && slices.ContainsFunc(roots, isPromQL) {
		j.plan.Notes = append(j.plan.Notes, fmt.Sprintf(
			"There is no upstream to ask, so each metric is taken to have %d series and each label %d values.", ir.DefaultSeries, ir.DefaultLabelValues))
	}
	timing := TimingOf(w, s.Upstream)
	j.model.Cycle, j.model.Unsealed = timing.Cycle(), timing.Unsealed()
	return j, nil
}

// Model returns the cost model for some plans, with their series counted over the recent past. The
// caller sets how states are fed.
func (s *Planner) Model(ctx context.Context, roots []ir.Node, past time.Duration) (*stage3.Model, error) {
	sizes, err := s.newSizes(ctx, roots, past)
	if err != nil {
		return nil, err
	}
	return s.modelOver(sizes), nil
}

func (s *Planner) modelOver(sizes *sizes) *stage3.Model {
	return &stage3.Model{
		Costs: cmp.Or(s.Costs, stage3.DefaultCosts), Rows: sizes.rows, ScrapeInterval: s.Upstream.ScrapeInterval, Lookback: s.Upstream.Semantics.Lookback,
		Only: s.only(), Verbatim: s.Upstream.Syntax.MetricsQL, Histograms: sizes.histograms,
	}
}

func isPromQL(root ir.Node) bool { return root.Traits().Has(ir.OnGrid) }

// admit takes in each form of a query. Only its usual form has to be valid.
func (j *job) admit(ctx context.Context, q workload.Query, lowered map[source]*lowering) error {
	declared := Accuracy(j.workload.AccuracyOf(q), j.workload.Confidence)
	first := len(j.forms)
	for i, form := range formsOf(q) {
		l := lowered[sourceOf(j.workload, q, form)]
		if l.forwarded != "" && i == 0 {
			j.plan.Queries = append(j.plan.Queries, forwardedEntry(q, form, l.forwarded))
			return nil
		}
		if l.err != nil && i == 0 {
			return l.err
		} else if l.err != nil || l.forwarded != "" {
			continue
		}
		root := l.candidates[0].Plan
		allowed := ir.AccuracyAsked(l.root, declared)
		accuracy, cause := usableAccuracy(ctx, root, allowed)
		grid := gridOf(form)
		if !isPromQL(root) {
			grid = coverage.Grid{}
		} else if j.workload.Retention != nil && !grid.Instant {
			grid.Range = min(grid.Range, *j.workload.Retention)
		}
		if i == 0 {
			j.plan.Queries = append(j.plan.Queries, entry(q, form, grid, allowed, root))
		}
		every := cmp.Or(form.Every, workload.DefaultEvery)
		if j.Batch && !isPromQL(root) {
			every = stage3.TableHorizon
		}
		j.forms = append(j.forms, loweredForm{len(j.plan.Queries) - 1, l.root, cause, stage3.Query{
			Candidates: l.candidates, Reported: i == 0, Grid: grid, Accuracy: accuracy, Frequency: 1 / every.Seconds(),
		}})
	}
	if q.IsPanel() && q.Language == workload.PromQL && j.only() != coverage.PushDown && !j.ForExport {
		j.addUnforeseen(j.forms[first])
	}
	return nil
}

// addUnforeseen adds the ways in which a panel is asked that no plan can list: on another screen,
// with other values, or for another time of the day. Only samples can answer those.
func (j *job) addUnforeseen(usual loweredForm) {
	const rarity = 4
	for _, span := range []time.Duration{max(usual.Grid.Range, time.Hour), 24 * time.Hour} {
		if j.workload.Retention != nil {
			span = min(span, *j.workload.Retention)
		}
		other := usual
		other.Reported = false
		other.Candidates = slices.DeleteFunc(slices.Clone(usual.Candidates), pass1.NeedsStates)
		other.Frequency /= rarity
		other.Grid = coverage.Unforeseen(span)
		j.forms = append(j.forms, other)
		if usual.Grid.Instant { // it is asked for a day only where someone zooms out
			return
		}
	}
}

func entry(q workload.Query, form workload.Form, grid coverage.Grid, accuracy ir.Guarantee, root ir.Node) planfile.Query {
	e := planfile.Query{
		Name: q.Name, Language: string(q.Language), Text: q.Text, File: q.File, Line: q.Line, Group: q.Group, Panel: q.Panel, States: []string{},
		Every: model.Duration(form.Every), Range: model.Duration(form.Range), Step: model.Duration(grid.Step), Accuracy: planfile.BoundOf(accuracy),
	}
	if form.Text != q.Text {
		e.Asked = form.Text
	}
	ir.Walk(root, func(n ir.Node) {
		if o, ok := n.(*ir.Opaque); ok {
			e.Opaque = append(e.Opaque, o.Reason)
		}
	})
	return e
}

func (j *job) queries() []stage3.Query {
	all := make([]stage3.Query, len(j.forms))
	for i, a := range j.forms {
		all[i] = a.Query
	}
	return all
}

// propose runs Pass 2, and keeps the candidates whose definitions can be written down.
func (j *job) propose(ctx context.Context, queries []stage3.Query) []*coverage.State {
	shared := make([]pass2.Query, len(queries))
	for i, q := range queries {
		shared[i] = pass2.Query{Candidates: q.Candidates, Grid: q.Grid, Accuracy: q.Accuracy}
	}
	all := pass2.Propose(ctx, j.splitter, shared, pass2.Options{Lookback: j.model.Lookback, Disabled: j.Disabled, ForExport: j.ForExport})
	all = slices.DeleteFunc(all, func(s *coverage.State) bool {
		return j.pinsTime(s) || !j.canFeed(s) || j.widenedIntoFailure(s) || lacksLeaders(s)
	})
	all = j.withoutNeedlessJoins(all)
	all = slices.DeleteFunc(all, func(s *coverage.State) bool { return !j.model.CanHold(s) })
	for _, s := range all {
		j.narrow(s)
	}
	j.describeAll(ctx, all)
	if ctx.Err() != nil {
		return nil
	}
	all = slices.DeleteFunc(all, j.unwritable)
	for _, s := range all {
		if s.Kind == coverage.Steps {
			s.Feed = j.only()
		}
		if s.Kind == coverage.Steps && j.workload.Retention != nil {
			s.Retention = max(s.Retention, *j.workload.Retention)
		}
	}
	return all
}

func (j *job) choose(ctx context.Context, queries []stage3.Query) stage3.Choice {
	candidates := j.propose(ctx, queries)
	for {
		choice := stage3.Choose(ctx, j.splitter, j.model, queries, candidates, j.plan.Budget-j.fixedBytes())
		if !j.withdraw(choice.States) {
			return choice
		}
		j.withdraw(candidates) // others are likely to fail alike
		candidates = slices.DeleteFunc(candidates, j.unwritable)
	}
}

func (j *job) fixedBytes() int64 {
	if j.Fixed == nil {
		return 0
	}
	return j.Fixed.Bytes
}

func (j *job) unwritable(s *coverage.State) bool {
	return j.described(s).Definition == ""
}

// described returns a state's record. Spelling a definition is checked by lowering it again, so
// that is done once for all the states that have it.
func (j *job) described(spec *coverage.State) planfile.State {
	state, ok := j.records[spec.Def.ID()]
	if !ok {
		var err error
		if state, err = j.describe(spec); err != nil {
			state.Definition = ""
		}
		j.records[spec.Def.ID()] = state
	}
	state.Kind, state.Family, state.Observed, state.Rule = spec.Kind, familyOf(spec), spec.Observed, spec.Origin
	state.Rules = rulesBehind(spec)
	if spec.Sketch.Family != "" {
		state.Sketch = new(planfile.Sketch(spec.Sketch))
	}
	if spec.Kind != coverage.Table {
		state.Feed = cmp.Or(spec.Feed, coverage.Pull)
	}
	state.Step, state.Phase = model.Duration(spec.Step), model.Duration(spec.Phase)
	state.Retention, state.Delay = model.Duration(spec.Retention), model.Duration(spec.Delay)
	return state
}

func (j *job) sized(spec *coverage.State) planfile.State {
	state := j.described(spec)
	state.Bytes, state.Rows, state.Upkeep = int64(j.model.Bytes(spec)), int64(math.Ceil(j.model.Rows(spec.Def))), j.model.Upkeep(spec)
	if state.RawSeries = int64(j.model.RawSeries(spec.Def)); spec.Kind == coverage.Head && !spec.ForRanges {
		state.Upkeep += j.model.Feed(spec)
	} else if spec.Kind == coverage.Table {
		state.ReadSeconds, state.EdgeSeconds = j.model.TableRead(spec)
	}
	return state
}

// atOnePercent plans the exact queries that have an estimate both ways.
func (j *job) atOnePercent(ctx context.Context) *planfile.Gain {
	loose := Accuracy(workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}, j.workload.Confidence)
	var exact, approximate []stage3.Query
	gain := &planfile.Gain{}
	for _, a := range j.forms {
		if a.Accuracy.Kind == ir.Exact && pass2.CanEstimate(a.Plan(), loose) {
			if a.Reported {
				gain.Queries++
			}
			a.Reported = false
			exact = append(exact, a.Query)
			a.Accuracy = loose
			approximate = append(approximate, a.Query)
		}
	}
	if len(exact) == 0 || ctx.Err() != nil {
		return nil
	}
	measure := func(queries []stage3.Query) (cost float64, bytes int64) {
		choice := j.choose(ctx, queries)
		for _, s := range choice.States {
			bytes += int64(j.model.Bytes(s))
		}
		return choice.Total, bytes
	}
	gain.ExactCost, gain.ExactBytes = measure(exact)
	gain.Cost, gain.Bytes = measure(approximate)
	return gain
}
