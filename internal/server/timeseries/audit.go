package timeseries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/audit"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

const (
	// auditInstants is how many of a request's instants one audit compares, spread over its range.
	auditInstants = 12
	// auditShare bounds the time that audits take, upstream and here, to a fiftieth.
	auditShare = 50
	// auditEvery is the least time between audits.
	auditEvery = 5 * time.Second
	// maxWaiting bounds the requests that wait for an audit.
	maxWaiting = 256
	// distrustFor is how long a query is forwarded after it differed again from rebuilt states.
	distrustFor = time.Hour
)

// audits is the requests that were served and wait to be compared. It is safe for concurrent use.
type audits struct {
	mu      sync.Mutex
	order   []string
	waiting map[string]Request

	differed map[string]time.Time // by query: when it last did; only Step touches it
}

func (a *audits) offer(r Request) {
	if !a.mu.TryLock() { // there will be other requests; none waits for this
		return
	}
	defer a.mu.Unlock()
	if a.waiting == nil {
		a.waiting = map[string]Request{}
	}
	if _, known := a.waiting[r.Query]; known {
		a.waiting[r.Query] = r
	} else if len(a.order) < maxWaiting {
		a.waiting[r.Query], a.order = r, append(a.order, r.Query)
	}
}

func (a *audits) take() (r Request, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.order) == 0 {
		return r, false
	}
	r, a.order = a.waiting[a.order[0]], a.order[1:]
	delete(a.waiting, r.Query)
	return r, true
}

// audit compares some sealed instants of a served request with the upstream's answer.
func (s *Maintainer) audit(ctx context.Context) error {
	began := s.Now()
	defer func() { s.next.audit = s.Now().Add(max(auditEvery, auditShare*s.Now().Sub(began))) }()
	r, ok := s.audits.take()
	v := s.view.Load()
	if !ok {
		return nil
	}
	if r.Instant && r.End > v.guarded {
		r.Grid = series.Instant(v.guarded)
		r.End = v.guarded
	}
	c := v.compile(v.keyOf(r, began))
	request := series.Request{Start: r.Grid.Start, End: r.End}
	var i, j int
	if c.Plan != nil {
		i, j = longestRun(v.statuses(c.Plan, r.Grid, request, false), store.Sealed)
	}
	if i == j && c.overSamples != nil {
		c = v.withHeads(c.overSamples)
		i, j = longestRun(v.statuses(c.Plan, r.Grid, request, false), store.Sealed)
	}
	if i == j {
		return nil
	}
	stride := (j - i + auditInstants - 1) / auditInstants
	grid := series.NewGrid(r.Grid.At(i+s.random.IntN(stride)), r.Grid.At(j-1), int64(stride)*r.Grid.Step)
	if v.profile.AlignsRanges && !r.Instant {
		grid = series.Multiples(r.Grid.At(i), r.Grid.At(j-1), int64(min(stride+s.random.IntN(stride), j-i))*r.Grid.Step)
	}
	if v.profile.Syntax.MetricsQL { // its values depend on the step
		if r.Grid.Len == 1 {
			return nil
		}
		i += s.random.IntN(max(1, j-i-auditInstants+1))
		grid = r.Grid.Slice(i, min(j, i+auditInstants))
	}
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	found := status.Audit{Query: r.Query, Language: "promql", At: began}
	result, difference := s.compare(ctx, v, c, &found, request, grid)
	if result == audit.Different && s.explainedByHistory(ctx, v, c, grid, difference) {
		result = audit.Undecided
	}
	found.Result = result
	if difference != nil {
		found.Detail = difference.Error()
	}
	s.Audits.Record(found, c.Guarantee)
	if result == audit.Different {
		s.withdraw(r.Query, c.States, difference)
	}
	return nil
}

// withHeads returns a query over samples with the states that it may read now.
func (v *view) withHeads(c *compiled) *compiled {
	route := *c.Route
	for _, metric := range c.metrics {
		route.States = append(route.States, v.headsOf[metric]...)
	}
	return &compiled{Lowered: c.Lowered, Route: &route}
}

// explainedByHistory reports whether the samples behind a difference have changed, or may have.
// Then only their blocks are dropped, and the query is not to blame.
func (s *Maintainer) explainedByHistory(ctx context.Context, v *view, c *compiled, grid series.Grid, difference error) bool {
	instants := history.Span{From: grid.Start, To: grid.End()}
	var found *equal.Difference
	if errors.As(difference, &found) {
		instants = history.Span{From: found.At, To: found.At}
	}
	var earlier time.Duration // the query's windows over the states' own instants
	coverage.EachSample(c.Root, func(n *ir.Sample, _, oldest time.Duration) {
		earlier = max(earlier, oldest+n.Offset+max(n.Range, v.profile.Semantics.Lookback))
	})
	explained := s.view.Load().routes != v.routes // something was dropped meanwhile
	for _, state := range c.States {
		for _, in := range v.inputs[state.ID] {
			span := in.samplesOf(instants)
			span.From = min(span.From, instants.From-earlier.Milliseconds())
			changes, err := s.ledger.Compare(ctx, s.digestSource(), in.scan, span)
			s.drop(changes)
			explained = explained || len(changes) > 0 || err != nil
		}
	}
	return explained
}

// compare notes the error that it sees in the audit's record.
func (s *Maintainer) compare(ctx context.Context, v *view, c *compiled, record *status.Audit, request series.Request, grid series.Grid) (result string, difference error) {
	query, err := promql.Pin(record.Query, time.UnixMilli(request.Start), time.UnixMilli(request.End))
	if err != nil {
		return audit.Undecided, nil
	}
	evaluator := v.evaluator(s.newRaw(v, false), request, nil)
	ours, err := evaluator.Vector(ctx, c.Plan, grid)
	if err != nil {
		return audit.Undecided, nil
	}
	piece := prom.Piece{Query: query, Grid: grid, From: request.Start, To: request.End}
	theirs, err := s.Upstream.Piece(ctx, v.profile, piece)
	if prom.HasNoAnswer(err) { // once may be a fault of the moment
		theirs, err = s.Upstream.Piece(ctx, v.profile, piece)
	}
	// Clusters give a fault in their storage the status of a query that fails.
	if prom.HasNoAnswer(err) && !v.profile.Cluster {
		return audit.Different, err
	}
	if err != nil || theirs.Partial {
		return audit.Undecided, nil
	}
	rule := equal.For(c.Root, c.Guarantee)
	rule.Fragile = rule.Fragile || evaluator.TookNativeQuantile()
	var found *equal.Difference
	seen, difference := rule.Compare(ours, theirs.Vector)
	if !errors.As(difference, &found) {
		record.ErrorSeen = &seen
		return audit.Equal, nil
	}
	if slices.ContainsFunc(theirs.Warnings, func(w string) bool { return !slices.Contains(c.Warnings.Range, w) }) {
		return audit.Undecided, nil // that is how Thanos says that a store did not answer
	}
	if v.profile.PicksReplicas && slices.ContainsFunc(c.States, func(state *planfile.State) bool {
		return state.Feed == coverage.PushDown && s.dependsOnStart(ctx, v, state, found.At)
	}) {
		return audit.Undecided, nil
	}
	if !rule.Fragile && !rule.Cancels {
		return audit.Different, difference
	}
	// The answer proves nothing. The states still can: the same samples give the same cells.
	for _, state := range c.States {
		again := s.recompute
		if state.Feed == coverage.PushDown {
			again = s.askAgain
		}
		if difference := again(ctx, v, state, series.Instant(found.At)); difference != nil {
			return audit.Different, difference
		}
	}
	return audit.Undecided, nil
}

// dependsOnStart reports whether an upstream that picks replicas by where a range starts gives
// other values at an instant when it starts earlier. The states may then hold those.
func (s *Maintainer) dependsOnStart(ctx context.Context, v *view, state *planfile.State, at int64) bool {
	rule := equal.For(state.Spec.Def, ir.Guarantee{})
	step := state.Spec.Step.Milliseconds()
	at = v.cells[state.ID].Grid(at-step+1, at).Start
	var first series.Vector
	for i, back := range []int64{0, 1, 2, 3, 5, 8, 21, 64, (at - v.oldest(state)) / step} {
		grid := series.NewGrid(at-min(max(back, 0), mostInstants-1)*step, at, step)
		whole, err := s.push(ctx, v, state, grid, v.sealedUpTo())
		if err != nil {
			return true // nothing is proved
		}
		last := prom.Crop(whole, grid.Slice(grid.Len-1, grid.Len))
		if i == 0 {
			first = last
		} else if _, err := rule.Compare(first, last); err != nil {
			return true
		}
	}
	return false
}

// recompute evaluates a step state at one instant from samples that are read anew, and says how it differs.
func (s *Maintainer) recompute(ctx context.Context, v *view, state *planfile.State, at series.Grid) error {
	if state.Kind != coverage.Steps || state.Sketch != nil {
		return nil
	}
	stored, storedErr := v.Cells(state.ID, at, func(labelset.Set) bool { return true })
	evaluator := v.evaluator(s.newRaw(v, false).reader, series.Request{}, nil)
	fresh, freshErr := evaluator.Vector(ctx, state.Spec.Def, at)
	rule := equal.For(state.Spec.Def, ir.Guarantee{})
	rule.Fragile = rule.Fragile || evaluator.TookNativeQuantile()
	if storedErr != nil || freshErr != nil || len(state.Feeds) > 1 && (rule.Fragile || rule.Cancels) { // it may have been added up in another order
		return nil
	}
	if _, err := rule.Compare(stored, fresh); err != nil {
		return fmt.Errorf("state %s: %w", state.ID, err)
	}
	return nil
}

// askAgain is recompute for a push-down state. An upstream may add up in any order and break ties
// at random, so only one that agrees with itself shows that the state differs.
func (s *Maintainer) askAgain(ctx context.Context, v *view, state *planfile.State, at series.Grid) error {
	if at = v.cells[state.ID].Grid(at.Start, at.Start); at.Len == 0 {
		return nil
	}
	stored, storedErr := v.Cells(state.ID, at, func(labelset.Set) bool { return true })
	first, firstErr := s.push(ctx, v, state, at, v.sealedUpTo())
	second, secondErr := s.push(ctx, v, state, at, v.sealedUpTo())
	if errors.Join(storedErr, firstErr, secondErr) != nil {
		return nil //nolint:nilerr // it proves nothing
	}
	rule := equal.For(state.Spec.Def, ir.Guarantee{})
	_, unsteady := rule.Compare(first, second)
	if _, err := rule.Compare(stored, first); err != nil && unsteady == nil {
		return fmt.Errorf("state %s: %w", state.ID, err)
	}
	return nil
}

// withdraw empties some states, and all others over the same metrics, since what changed under one
// has changed under them too. If the query differs again once they are rebuilt, the fault may be
// ours, and it is forwarded.
func (s *Maintainer) withdraw(query string, states []*planfile.State, why error) {
	var metrics, ids []string
	for _, state := range states {
		metrics = append(metrics, metricsOf(state)...)
	}
	now := s.Now()
	again := now.Sub(s.audits.differed[query]) < distrustFor
	if len(s.audits.differed) == 0 || len(s.audits.differed) > maxWaiting {
		s.audits.differed = map[string]time.Time{}
	}
	s.audits.differed[query] = now
	s.publish(func(v *view) {
		for _, state := range v.states {
			if !slices.ContainsFunc(metricsOf(state), func(m string) bool { return m == "" || slices.Contains(metrics, m) || slices.Contains(metrics, "") }) {
				continue
			}
			if delete(v.heads, state.ID); v.cells[state.ID] != nil {
				v.cells[state.ID], ids = emptyCells(state), append(ids, state.ID)
			}
		}
		v.forgetAnswers()
		if again {
			v.distrusted[query] = now.Add(distrustFor)
		}
	})
	s.counters.withdrawals.Add(float64(len(ids)))
	s.Log.Error("an answer differs from the upstream's; its states are withdrawn and rebuilt", "query", query, "difference", why, "states", ids, "now_forwarded", again)
	s.next.cycle, s.next.backfill = time.Time{}, time.Time{}
	s.save() // or a restart would bring them back
}
