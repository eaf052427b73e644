package timeseries

import (
	"context"
	"errors"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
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
	return v.cells[s.ID].Grid(from-v.lookahead(s).Milliseconds()+1, to)
}

// prepare does what has to come before a cycle reads: it makes sure of the server, and takes the
// digests of what is to be sealed. It returns the heads for which that has failed.
func (s *Maintainer) prepare(ctx context.Context, asOf time.Time) (unguarded map[string]error, _ error) {
	if err := s.followStores(ctx); err != nil {
		return nil, err
	}
	if err := s.measureLateness(ctx); err != nil {
		return nil, err
	}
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
	for i := range v.plan.States {
		state := &v.plan.States[i]
		for took := state.Kind == coverage.Head && !v.evicted[state.ID]; took && unguarded[state.ID] == nil; {
			took, unguarded[state.ID] = s.guard(ctx, state, v.headSpan(state))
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
	unguarded, err := s.prepare(ctx, asOf)
	if err != nil {
		return err
	}
	f := s.newFeeding()
	guardedBefore := f.guarded
	f.asOf = asOf
	f.guarded = s.ledger.UpTo()
	pushed := s.pushNewest(ctx, f.view, guardedBefore)
	for i := range f.plan.States {
		state := &f.plan.States[i]
		var err error
		switch {
		case f.evicted[state.ID]:
			continue
		case state.Kind == coverage.Head:
			err = f.advance(ctx, state, unguarded[state.ID])
		case f.cells[state.ID] != nil:
			f.cells[state.ID] = f.cells[state.ID].WithoutProvisional().Since(f.oldest(state))
			grid := f.newest(state, guardedBefore)
			if grid.Len == 0 {
				continue
			}
			if state.Feed == coverage.PushDown {
				err = f.keep(state, pushed[i])
			} else {
				err = f.fill(ctx, state, grid)
			}
			s.progress.waited = s.progress.waited || errors.Is(err, errWaiting)
		}
		if prom.IsOutage(s.Upstream.Isolate(ctx, err)) {
			return err
		}
		if errors.Is(err, series.ErrTooLarge) || errors.Is(err, prom.ErrTooLarge) {
			s.evict(f.view, state, "keeping it current takes more memory than the budget allows")
		} else {
			s.note(f.view, state, err)
		}
		if h := f.heads[state.ID]; h != nil && h.Bytes > 2*state.Bytes+f.plan.Budget/16 { // an explosion: make room before reading on
			s.enforceBudget(f.view)
		}
	}
	if s.failures > 0 {
		s.Log.Info("the upstream answers again")
	}
	f.trouble = ""
	s.commit(f.view)
	s.failures = 0
	s.next.cycle = later(f.asOf.Add(f.timing.Cycle()), s.Now().Add(s.Now().Sub(f.asOf)))
	s.next.backfill = later(s.rested, f.asOf)
	s.next.check = earlier(s.next.check, later(s.ledger.Due(), f.asOf))
	return nil
}

// headSpan returns the times that a cycle reads into a head. One that trails the present reads
// ahead, to read less often. One that does not reads what little lies in the future, for negative offsets.
func (v *view) headSpan(s *planfile.State) history.Span {
	const readAhead, future = 5 * time.Minute, time.Hour
	delay := s.Spec.Delay.Milliseconds()
	unsealed := max(v.timing.Unsealed().Milliseconds(), v.timing.Cycle().Milliseconds()+history.SliceWidth)
	span := history.Span{From: v.guarded - delay - s.Spec.Retention.Milliseconds() - unsealed, To: v.horizon() - delay}
	if delay > 0 {
		span.To += readAhead.Milliseconds()
	} else {
		span.To += future.Milliseconds()
	}
	return span
}

// advance brings a head up to date, unless taking its digests has failed.
func (f *feeding) advance(ctx context.Context, s *planfile.State, unguarded error) error {
	scan, _ := s.Spec.Def.(*ir.Scan)
	span := f.headSpan(s)
	h := f.heads[s.ID]
	if h == nil || h.Sealed < span.From || h.From > span.From+f.timing.Unsealed().Milliseconds() {
		h = store.NewHead(span.From)
	}
	if h.Sealed >= f.horizon()-s.Spec.Delay.Milliseconds() {
		return nil
	}
	delete(f.heads, s.ID) // if this fails, its unsealed samples must not pass for this cycle's
	var fresh []samples.Series
	err := unguarded
	if err == nil {
		h, fresh, err = f.readAfter(ctx, scan, h, span)
	}
	if err == nil {
		h, err = h.Advance(fresh, span.From, min(f.guarded, span.To), span.To)
	}
	if err != nil {
		f.raw.reads = append(f.raw.reads, &read{scan: scan, from: span.From, to: span.To, done: true, err: err})
		return err
	}
	f.heads[s.ID] = h
	return nil
}

// readAfter reads what follows a head's sealed samples, and the last of those again. If they differ,
// it is not the same series, whatever the witness says, and it returns an empty head with all of the span.
func (f *feeding) readAfter(ctx context.Context, scan *ir.Scan, h *store.Head, span history.Span) (*store.Head, []samples.Series, error) {
	overlap := max(h.From, h.Sealed-2*f.profile.ScrapeInterval.Milliseconds())
	fresh, err := f.raw.reader.Select(ctx, scan, overlap, span.To)
	if err != nil || h.Agrees(fresh, overlap) {
		return h, fresh, err
	}
	fresh, err = f.raw.reader.Select(ctx, scan, span.From, span.To)
	return store.NewHead(span.From), fresh, err
}
