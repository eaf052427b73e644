package timeseries

import (
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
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
	all.AddTrouble(v.trouble)
	all.Backfilled = all.Backfilled && !v.asOf.IsZero() && len(v.withheld) == 0 && s.assigned.Load() == nil
	if v.plan == nil {
		return
	}
	for i := range v.plan.States {
		state := &v.plan.States[i]
		if state.Kind == coverage.Table {
			continue
		}
		one := status.State{ID: state.ID, Feed: state.Feed, Fault: v.faults[state.ID], Timeline: []status.Stretch{}}
		if h := v.heads[state.ID]; h != nil {
			one.Bytes, one.Series, one.Filled = h.Bytes, len(h.Series), 1
			sealed := min(h.To, v.sealedUpTo())
			one.Timeline = append(one.Timeline, stretchOf(store.Span{From: h.From, To: sealed, Status: store.Sealed}))
			if h.To > sealed {
				one.Timeline = append(one.Timeline, stretchOf(store.Span{From: sealed, To: min(h.To, v.horizon()), Status: store.Provisional}))
			}
		} else if c := v.cells[state.ID]; c != nil {
			have, want := v.filled(state)
			one.Bytes, one.Series = c.Bytes(), c.Series()
			shown := c.Extent() // until the first cycle, it has what was restored, and answers from that
			if !v.asOf.IsZero() {
				one.Filled, shown = float64(have+1)/float64(want+1), c.Grid(v.oldest(state), v.horizon())
			}
			for _, span := range c.Timeline(shown) {
				one.Timeline = extend(one.Timeline, stretchOf(span))
			}
		}
		all.Add(one)
	}
}
