package timeseries

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/state/store"
)

func stretchOf(s store.Span) status.Stretch {
	name := [...]string{store.Missing: "missing", store.Provisional: "provisional", store.Unguarded: "sealed", store.Sealed: "sealed"}[s.Status]
	return status.Stretch{From: time.UnixMilli(s.From).UTC(), To: time.UnixMilli(s.To).UTC(), Status: name}
}

func extend(timeline []status.Stretch, next status.Stretch) []status.Stretch {
	if last := len(timeline) - 1; last >= 0 && timeline[last].Status == next.Status {
		timeline[last].To = next.To
		return timeline
	}
	return append(timeline, next)
}

// Describe adds the series' states to a status, as of the last piece of work.
func (s *Maintainer) Describe(all *status.Status) {
	v := s.view.Load()
	all.Upstream = s.Upstream.Address()
	all.AsOf = v.asOf.UTC()
	all.Lateness = model.Duration(v.timing.Lateness)
	all.Staleness = model.Duration(v.timing.Staleness)
	all.AddTrouble(v.trouble)
	all.Settled = all.Settled && !v.asOf.IsZero() && !v.waitsForDigests() && s.assigned.Load() == nil && !s.called.Load()
	if v.plan == nil {
		return
	}
	for _, state := range slices.Concat(v.states[len(v.added):], v.added) {
		one := status.State{ID: state.ID, Feed: state.Feed, Fault: v.faults[state.ID], Timeline: []status.Stretch{}}
		one.Resting = v.resting[state.ID] != 0
		if slices.Contains(v.added, state) {
			one.Asked = state.Definition
		}
		have, want := v.filled(state)
		if h := v.heads[state.ID]; h != nil {
			one.Bytes = h.Bytes
			one.Series = len(h.Series)
			one.Filled = float64(max(have, 0)+1) / float64(want+1)
			sealed := min(h.To, v.sealedUpTo())
			from := h.From
			for _, gap := range h.Gaps {
				if from < gap.From {
					one.Timeline = append(one.Timeline, stretchOf(store.Span{From: from, To: gap.From - 1, Status: store.Sealed}))
				}
				one.Timeline = append(one.Timeline, stretchOf(store.Span{From: gap.From, To: gap.To, Status: store.Missing}))
				from = gap.To + 1
			}
			one.Timeline = append(one.Timeline, stretchOf(store.Span{From: from, To: sealed, Status: store.Sealed}))
			if h.To > sealed {
				one.Timeline = append(one.Timeline, stretchOf(store.Span{From: sealed, To: min(h.To, v.horizon()), Status: store.Provisional}))
			}
		} else if c := v.cells[state.ID]; c != nil {
			one.Bytes, one.Series = c.Bytes(), c.Series()
			shown := c.Extent() // until the first cycle, it has what was restored, and answers from that
			if !v.asOf.IsZero() {
				one.Filled, shown = float64(have+1)/float64(want+1), c.Grid(v.oldest(state), v.wanted(state).Hull().To)
			}
			for _, span := range c.Timeline(shown) {
				one.Timeline = extend(one.Timeline, stretchOf(span))
			}
		}
		all.Add(one)
	}
}
