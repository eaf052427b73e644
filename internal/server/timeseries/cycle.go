package timeseries

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
)

// newest returns the instants that a cycle gives a state: those that were not guarded in the last.
// After a stall, those in between are left to the backfill.
func (v *view) newest(s *planfile.State, guardedBefore int64) series.Grid {
	from := guardedBefore
	if v.guarded-guardedBefore > v.timing.Cycle().Milliseconds()+2*history.SliceWidth {
		from = v.guarded
	}
	to := min(v.horizon(), v.profile.Horizon(v.asOf.Add(-v.lag).UnixMilli(), s.Spec.Step.Milliseconds()))
	switch {
	case s.Kind == coverage.Panes:
		to = v.guardedFor(s)
	case v.timing.Staleness == 0:
		to = v.sealedFor(s)
	}
	to = min(to, v.wanted(s).Hull().To)
	return v.cells[s.ID].Grid(from-v.lookahead(s).Milliseconds()+1, to)
}

// dropCold drops the cells between and after the times that an added state is wished for.
func (v *view) dropCold(s *planfile.State) {
	if len(v.wishes[s.ID]) == 0 {
		return
	}
	for _, span := range (history.Spans{history.Always}).Without(v.wanted(s)...) {
		v.cells[s.ID] = v.cells[s.ID].Without(span.From, span.To)
	}
}

// isFed reports whether the present cycle feeds a state.
func (v *view) isFed(s *planfile.State) bool {
	return !v.evicted[s.ID] && v.resting[s.ID] == 0
}

// prepare does what has to come before a cycle reads: it makes sure of the server, and takes the
// digests of what is to be sealed. It returns the heads for which that has failed.
func (s *Maintainer) prepare(ctx context.Context, asOf time.Time) (unguarded map[string]error, _ error) {
	if err := s.followStores(ctx); err != nil {
		return nil, err
	}
	if err := s.grantWishes(ctx); err != nil {
		return nil, err
	}
	if err := s.measureLateness(ctx); err != nil {
		return nil, err
	}
	s.rest(s.chooseResting(s.view.Load(), asOf))
	v := s.view.Load().clone()
	v.asOf = asOf
	if err := s.renewWitness(ctx, v.sealedUpTo()); prom.IsOutage(err) {
		return nil, err
	}
	if err := s.guardNewest(ctx, v.sealedUpTo()); err != nil {
		return nil, err
	}
	v.guarded = s.ledger.UpTo()
	unguarded = map[string]error{}
	for _, state := range v.states {
		for took := state.Kind == coverage.Head && v.isFed(state); took && unguarded[state.ID] == nil; {
			took, unguarded[state.ID] = s.guard(ctx, state, v.cycleSpan(state))
		}
		if prom.IsOutage(unguarded[state.ID]) {
			return nil, unguarded[state.ID]
		}
	}
	return unguarded, nil
}

// cycle reads what is new upstream, and computes every instant that is not yet guarded.
func (s *Maintainer) cycle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	asOf := s.Now()
	s.called.Store(false)
	unguarded, err := s.prepare(ctx, asOf)
	if err != nil {
		return err
	}
	f := s.newFeeding()
	guardedBefore := f.guarded
	f.asOf = asOf
	f.guarded = s.ledger.UpTo()
	pushed := s.pushNewest(ctx, f.view, guardedBefore)
	for _, state := range f.states {
		var err error
		switch {
		case !f.isFed(state):
			continue
		case state.Kind == coverage.Head:
			err = f.advance(ctx, state, unguarded[state.ID])
		case f.cells[state.ID] != nil:
			f.cells[state.ID] = f.cells[state.ID].WithoutProvisional().Since(f.oldest(state))
			f.dropCold(state)
			grid := f.newest(state, guardedBefore)
			if grid.Len == 0 {
				continue
			}
			if state.Feed == coverage.PushDown {
				err = f.keep(state, *pushed[state.ID])
			} else {
				err = f.fill(ctx, state, grid)
			}
			s.progress.waited = s.progress.waited || errors.Is(err, errWaiting)
		}
		if prom.IsOutage(s.Upstream.Isolate(ctx, err)) {
			return err
		}
		if err != nil && slices.Contains(f.added, state) {
			s.refuse(f.view, state)
		} else if errors.Is(err, series.ErrTooLarge) || errors.Is(err, prom.ErrTooLarge) {
			s.evict(f.view, state, "keeping it current takes more memory than the budget allows")
		} else {
			s.note(f.view, state, err)
		}
		if h := f.heads[state.ID]; h != nil && h.Bytes > 2*state.Bytes+f.plan.Budget/16 { // an explosion: make room before reading on
			s.enforceBudget(f.view)
		}
	}
	if err := s.renewListings(ctx, f.view); err != nil {
		return err
	}
	if s.failures > 0 {
		s.Log.Info("the upstream answers again")
	}
	f.trouble = ""
	f.reads.dropExpired(s.Now(), f.timing)
	s.wishForVariables(f.view, asOf)
	s.commit(f.view)
	s.failures = 0
	s.next.cycle = later(f.asOf.Add(f.timing.Cycle()), s.Now().Add(s.Now().Sub(f.asOf)))
	s.soonestCycle = s.Now().Add(s.Now().Sub(f.asOf))
	s.next.backfill = later(s.rested, f.asOf)
	s.next.check = earlier(s.next.check, later(s.ledger.Due(), f.asOf))
	return nil
}
