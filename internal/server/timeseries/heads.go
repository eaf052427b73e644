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

// contains reports whether a head has all the series of a scan.
func (v *view) contains(head *planfile.State, scan *ir.Scan) bool {
	if wide, ok := head.Spec.Def.(*ir.Scan); ok && wide.Where == nil {
		return true
	}
	const entryBytes = 128
	return v.routes.contained.Get([2]ir.ID{head.Spec.Def.ID(), scan.ID()}, func() (bool, int64) {
		return coverage.ScanContains(head.Spec.Def, scan), entryBytes
	})
}

// eachHead visits the heads that have all the series of a scan.
func (v *view) eachHead(scan *ir.Scan, visit func(id string, h *store.Head)) {
	for _, state := range v.headsOf[scan.Table.Name] {
		if h := v.heads[state.ID]; h != nil && v.contains(state, scan) {
			visit(state.ID, h)
		}
	}
}

// servable returns the times that may be read from a head.
func (v *view) servable(id string, provisional bool) history.Spans {
	held := v.heads[id].Held()
	if span, ok := v.withheld[id]; ok {
		held = held.Without(span)
	}
	if !provisional {
		held = held.Without(history.Span{From: v.sealedUpTo() + 1, To: history.Always.To})
	}
	return held
}

// head returns a head that has a scan's samples over some times, or nil.
func (v *view) head(scan *ir.Scan, from, to int64, provisional bool) (found *store.Head) {
	v.eachHead(scan, func(id string, h *store.Head) {
		if h.Has(history.Span{From: from, To: to}) && (provisional || to <= v.sealedUpTo()) && !v.isWithheld(id, from, to) {
			found = h
		}
	})
	return found
}

// headSpan returns the times that a head is planned to hold. One that trails the present reads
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

// cycleSpan returns the times that a cycle reads into a head, where it lacks them. Older ones are left to the backfill.
func (v *view) cycleSpan(s *planfile.State) history.Span {
	const mostSamples, least = pieceSamples / 8, 15 * time.Minute
	width := max(time.Duration(mostSamples/max(s.RawSeries, 1))*v.profile.ScrapeInterval, least+v.timing.Unsealed())
	span := v.headSpan(s)
	span.From = max(span.From, v.guarded-(s.Spec.Delay+width).Milliseconds())
	return span
}

// advance brings a head up to date, unless taking its digests has failed.
func (f *feeding) advance(ctx context.Context, s *planfile.State, unguarded error) error {
	scan, _ := s.Spec.Def.(*ir.Scan)
	span := f.cycleSpan(s)
	wanted := f.wanted(s)
	h := f.heads[s.ID]
	if h == nil || h.Sealed < max(h.From, wanted[0].From) {
		h = store.NewHead(span.From)
	}
	if h.Sealed >= f.horizon()-s.Spec.Delay.Milliseconds() {
		return nil
	}
	h = h.SkipTo(span.From)
	f.heads[s.ID] = h.Before(h.Sealed + 1) // if this fails, its unsealed samples must not pass for this cycle's
	var fresh []samples.Series
	err := unguarded
	if err == nil {
		h, fresh, err = f.readAfter(ctx, scan, h, span)
	}
	if err == nil {
		h, err = h.Advance(fresh, wanted[0].From, min(f.guarded, span.To), span.To)
	}
	if err != nil {
		f.raw.reads.fail(need{scan, span}, f.raw.began, err)
		return err
	}
	cold := h.Held()
	for _, span := range wanted {
		cold = cold.Without(span.Blocks())
	}
	for _, span := range cold {
		h = h.Without(span)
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
	f.refilled[scan.Table.Name]++
	fresh, err = f.raw.reader.Select(ctx, scan, span.From, span.To)
	return store.NewHead(span.From), fresh, err
}

// gaps returns the sealed times that a head ought to have, and lacks.
func (v *view) gaps(state *planfile.State) history.Spans {
	h := v.heads[state.ID]
	if h == nil {
		return nil
	}
	return v.wanted(state).Within(history.Span{From: history.Always.From, To: h.Sealed}).Without(h.Held()...)
}

// nextGap returns a piece of the newest gap that any head has.
func (s *Maintainer) nextGap(v *view) (state *planfile.State, piece history.Span) {
	for _, candidate := range v.states {
		gaps := v.gaps(candidate)
		if r := s.retries[candidate.ID]; s.Now().Before(r.until) {
			gaps = gaps.Without(history.Span{From: r.before, To: history.Always.To})
		}
		if len(gaps) > 0 && (state == nil || gaps[len(gaps)-1].To > piece.To) {
			state = candidate
			piece = gaps[len(gaps)-1]
		}
	}
	if state != nil {
		count := max(state.RawSeries, int64(len(v.heads[state.ID].Series)), 1)
		width := max(1, pieceSamples/count) >> s.retries[state.ID].shrunk * v.profile.ScrapeInterval.Milliseconds()
		piece.From = max(piece.From, piece.To-max(width, history.SliceWidth))
	}
	return state, piece
}

// fillGap takes some of the digests that a piece of a head lacks or, if it lacks none, reads it.
func (s *Maintainer) fillGap(ctx context.Context, state *planfile.State, span history.Span) error {
	took, err := s.guard(ctx, state, span)
	if took && err == nil {
		return nil
	}
	v := s.view.Load().clone()
	scan, _ := state.Spec.Def.(*ir.Scan)
	part := store.Part{Span: span}
	if err == nil {
		part.Series, err = s.newRaw(v, false).reader.Select(ctx, scan, span.From, span.To)
	}
	switch {
	case prom.IsOutage(s.Upstream.Isolate(ctx, err)):
		return err
	case errors.Is(err, prom.ErrTooLarge) && span.To-span.From > history.SliceWidth:
		r := s.retries[state.ID]
		r.shrunk++
		s.retries[state.ID] = r
	case err != nil:
		s.putOff(v, piece{state, series.Instant(span.From)}, err)
	case v.heads[state.ID] != nil:
		v.heads[state.ID] = v.heads[state.ID].Fill(part)
		v.refilled[scan.Table.Name]++
	}
	s.commit(v)
	return nil
}
