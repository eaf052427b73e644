package timeseries

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// feedTimeout bounds one piece of work, so that a stalled upstream is an outage.
const feedTimeout = 2 * time.Minute

// feeding is one piece of work on a view that is not yet published.
type feeding struct {
	*view
	raw       *raw
	evaluator *series.Evaluator
	// isGuarded reports whether the samples of some instants had digests when the work began.
	isGuarded func(*planfile.State, history.Span) bool
}

func (s *Maintainer) newFeeding() *feeding {
	v := s.view.Load().clone()
	f := &feeding{view: v, raw: s.newRaw(v, true)}
	f.isGuarded = func(state *planfile.State, instants history.Span) bool { return s.isGuarded(v, state, instants) }
	f.forget()
	return f
}

// put stores some instants of a step state.
func (f *feeding) put(s *planfile.State, vector series.Vector) {
	f.cells[s.ID] = f.cells[s.ID].Put(vector, f.sealedFor(s))
	f.markUnguarded(s, vector.Grid)
}

func (f *feeding) markUnguarded(s *planfile.State, grid series.Grid) {
	from := grid.Start
	if _, j := grid.Between(grid.Start, f.guardedFor(s)); j > 0 && f.isGuarded(s, history.Span{From: grid.Start, To: grid.At(j - 1)}) {
		from = grid.At(j)
	}
	f.cells[s.ID] = f.cells[s.ID].Demote(from, grid.End(), store.Sealed, store.Unguarded)
}

// forget frees the intermediate results so far.
func (f *feeding) forget() {
	const leastCells = 6 << 20
	f.evaluator = series.NewEvaluator(series.Env{
		Semantics: f.profile.Semantics, Raw: f.raw, States: f.view, MaxCells: max(f.plan.Budget/64, leastCells),
	})
}

// lookahead returns how far past an instant the newest sample that it reads may lie.
func (v *view) lookahead(s *planfile.State) (ahead time.Duration) {
	coverage.EachSample(s.Spec.Def, func(n *ir.Sample, newest, _ time.Duration) {
		ahead = max(ahead, -newest-v.profile.Semantics.Lag(n))
	})
	return ahead
}

// sealedFor returns a state's newest instant that is final.
func (v *view) sealedFor(s *planfile.State) int64 {
	return v.sealedUpTo() - v.lookahead(s).Milliseconds()
}

// errWaiting says that a state is computed from another, which does not have those times yet.
var errWaiting = errors.New("it waits for the panes that it is computed from")

// fill computes a pulled state for some of its instants.
func (f *feeding) fill(ctx context.Context, s *planfile.State, grid series.Grid) (err error) {
	err = recovering(func() error { return f.compute(ctx, s, grid) })
	if errors.Is(err, series.ErrTooLarge) { // the others' results may have used the room up
		f.forget()
		err = recovering(func() error { return f.compute(ctx, s, grid) })
	}
	if err != nil {
		f.forget()
	}
	return err
}

func (f *feeding) compute(ctx context.Context, s *planfile.State, grid series.Grid) error {
	if scan, ok := s.Spec.Def.(*ir.Scan); ok {
		panes, err := f.evaluator.Summarize(ctx, scan, s.Spec.Sketch, grid)
		if err == nil {
			f.cells[s.ID] = f.cells[s.ID].PutPanes(panes)
			f.markUnguarded(s, grid)
		}
		return err
	}
	_, guarded := grid.Between(grid.Start, f.guardedFor(s))
	i := slices.IndexFunc(s.Feeds, func(feed ir.Node) bool {
		statuses := f.statuses(feed, grid, series.Request{}, true)
		return !slices.Contains(statuses, store.Missing) && !slices.Contains(statuses[:guarded], store.Unguarded)
	})
	if i < 0 {
		return errWaiting
	}
	vector, err := f.evaluator.Vector(ctx, s.Feeds[i], grid)
	if err != nil && i < len(s.Feeds)-1 && !prom.IsOutage(err) { // the definition itself may still work
		vector, err = f.evaluator.Vector(ctx, s.Feeds[len(s.Feeds)-1], grid)
	}
	if err == nil && len(s.Observed) > 0 {
		err = f.observe(ctx, s, grid)
	}
	if err == nil {
		f.put(s, vector)
	}
	return err
}

// eachRead visits the raw samples that some instants of a step state are computed from.
func (v *view) eachRead(s *planfile.State, grid series.Grid, visit func(n *ir.Sample, scan *ir.Scan, from, to int64)) {
	coverage.EachSample(s.Spec.Def, func(n *ir.Sample, newest, oldest time.Duration) {
		if scan, ok := n.Input.(*ir.Scan); ok {
			semantics := v.profile.Semantics
			lag := semantics.Lag(n)
			visit(n, scan, grid.Start-(oldest+lag).Milliseconds()-semantics.Reach(n), grid.End()-(newest+lag).Milliseconds())
		}
	})
}

// observe records the values that the state's observed labels have among the series that it read.
func (f *feeding) observe(ctx context.Context, s *planfile.State, grid series.Grid) (err error) {
	seen := map[store.Observation]bool{}
	var values []store.Observation
	f.eachRead(s, grid, func(_ *ir.Sample, scan *ir.Scan, from, to int64) {
		if err != nil {
			return
		}
		var all []labelset.Set
		all, err = f.seriesRead(ctx, scan, from, to)
		for _, labels := range all {
			for _, label := range s.Observed {
				if o := (store.Observation{Metric: scan.Table.Name, Label: label, Value: labels.Get(label)}); !seen[o] {
					seen[o], values = true, append(values, o)
				}
			}
		}
	})
	if err == nil {
		before := f.cells[s.ID]
		if f.cells[s.ID] = before.Observe(values, grid.End(), f.oldest(s)); f.cells[s.ID].ObservedVersion() != before.ObservedVersion() {
			f.routes = &routes{} // a matcher that accepted every value may no longer
		}
	}
	return err
}

// seriesRead returns the labels of at least the series that a scan has over some times.
func (f *feeding) seriesRead(ctx context.Context, scan *ir.Scan, from, to int64) (all []labelset.Set, err error) {
	keep, err := series.Keeper(scan.Where)
	if err != nil {
		return nil, err
	}
	raw, err := f.raw.Select(ctx, scan, from, to)
	for i := range raw {
		if keep(raw[i].Labels) {
			all = append(all, raw[i].Labels)
		}
	}
	return all, err
}

// note records how feeding a state went, and logs a change.
func (s *Maintainer) note(v *view, state *planfile.State, err error) {
	switch {
	case err == nil && !s.Now().Before(s.retries[state.ID].until):
		delete(v.faults, state.ID)
	case err == nil || errors.Is(err, errWaiting):
	case v.faults[state.ID] == "":
		s.Log.Warn("a state cannot be fed; its queries go upstream", "state", state.ID, "definition", state.Definition, "error", err)
		fallthrough
	default:
		v.faults[state.ID] = err.Error()
	}
}
