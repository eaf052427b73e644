package timeseries

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/state/store"
)

// Status is how the sidecar is doing.
type Status struct {
	Backfilled bool          `json:"backfilled"` // every state that can be fed has all of its past
	Bytes      int64         `json:"bytes"`
	States     []StateStatus `json:"states"`

	Budget   int64     `json:"budget"`
	Upstream string    `json:"upstream"`
	AsOf     time.Time `json:"as_of,omitzero"`
	Trouble  string    `json:"trouble,omitempty"`
	// Lateness is how late a sample may arrive before it changes what was sealed.
	Lateness model.Duration `json:"lateness,omitempty"`
}

// WithoutMessages returns the status without the texts of errors, which may quote data.
func (s Status) WithoutMessages() Status {
	const hidden = "sign in to see why"
	if s.Trouble != "" {
		s.Trouble = hidden
	}
	s.States = slices.Clone(s.States)
	for i := range s.States {
		if s.States[i].Fault != "" {
			s.States[i].Fault = hidden
		}
	}
	return s
}

// StateStatus is what one state holds.
type StateStatus struct {
	ID       string        `json:"id"`
	Feed     coverage.Feed `json:"feed,omitempty"` // of a PromQL state
	Bytes    int64         `json:"bytes"`
	Series   int           `json:"series"`
	Filled   float64       `json:"filled"` // the share of its past that it has
	Fault    string        `json:"fault,omitempty"`
	Timeline []Stretch     `json:"timeline"`
}

// Stretch is a time over which a state is sealed, provisional or missing.
type Stretch struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Status string    `json:"status"`
}

func stretchOf(s store.Span) Stretch {
	name := [...]string{store.Missing: "missing", store.Provisional: "provisional", store.Unguarded: "sealed", store.Sealed: "sealed"}[s.Status]
	return Stretch{time.UnixMilli(s.From).UTC(), time.UnixMilli(s.To).UTC(), name}
}

func extend(timeline []Stretch, next Stretch) []Stretch {
	if last := len(timeline) - 1; last >= 0 && timeline[last].Status == next.Status {
		timeline[last].To = next.To
		return timeline
	}
	return append(timeline, next)
}

// Plan returns the plan in force, or nil before there is one.
func (s *Sidecar) Plan() *planner.Plan { return s.view.Load().plan }

// Status returns the status as of the last piece of work.
func (s *Sidecar) Status() Status {
	v := s.view.Load()
	status := Status{Upstream: s.Upstream.Address(), AsOf: v.asOf.UTC(), Trouble: v.trouble, Lateness: model.Duration(v.timing.Lateness), States: []StateStatus{}}
	if v.plan == nil {
		return status
	}
	status.Backfilled, status.Budget = !v.asOf.IsZero() && len(v.withheld) == 0, v.plan.Budget
	for i := range v.plan.States {
		state := &v.plan.States[i]
		if state.Kind == coverage.Table {
			continue
		}
		one := StateStatus{ID: state.ID, Feed: state.Feed, Fault: v.faults[state.ID], Timeline: []Stretch{}}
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
		status.Backfilled = status.Backfilled && (one.Filled == 1 || one.Fault != "")
		status.States, status.Bytes = append(status.States, one), status.Bytes+one.Bytes
	}
	return status
}
