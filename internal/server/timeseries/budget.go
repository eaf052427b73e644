package timeseries

import (
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
)

func (v *view) bytesOf(id string) int64 {
	if h := v.heads[id]; h != nil {
		return h.Bytes
	}
	if c := v.cells[id]; c != nil {
		return c.Bytes()
	}
	return 0
}

// enforceBudget evicts the states that save least for each byte until the rest fit. What is left
// of the budget is for rendered answers.
func (s *Sidecar) enforceBudget(v *view) {
	for v.used = v.bytes(); v.used > v.plan.Budget; v.used = v.bytes() {
		// A state is also worth what those save that cannot do without it.
		worth := map[string]float64{}
		for _, state := range slices.Backward(v.plan.States) {
			if worth[state.ID] += state.Saves; !v.evicted[state.ID] {
				for _, id := range state.Reads {
					worth[id] += worth[state.ID]
				}
			}
		}
		var least *planner.State
		perByte := func(s *planner.State) float64 { return worth[s.ID] / float64(v.bytesOf(s.ID)) }
		for i := range v.plan.States {
			if state := &v.plan.States[i]; v.bytesOf(state.ID) > 0 && (least == nil || perByte(state) < perByte(least)) {
				least = state
			}
		}
		s.evict(v, least, "the states outgrew the memory budget")
	}
	v.routes.trim(v.plan.Budget - v.used)
}

// evict drops a state, those that cannot be fed without it, and the heads that only they read.
// They stay out until a later plan, made with new counts of series, has them again.
func (s *Sidecar) evict(v *view, state *planner.State, why string) {
	if v.evicted[state.ID] {
		return
	}
	const first, longest = time.Minute, 2 * time.Hour
	s.Log.Warn("a state was evicted; its queries go upstream", "state", state.ID, "definition", state.Definition, "bytes", v.bytesOf(state.ID), "reason", why)
	s.counters.evictions.Inc()
	r := s.retries[state.ID]
	r.until, r.rounds = s.Now().Add(min(first<<min(r.rounds, 10), longest)), r.rounds+1
	s.retries[state.ID], s.next.plan = r, earlier(s.next.plan, r.until)
	v.evicted[state.ID], v.faults[state.ID], v.routes = true, "it was evicted: "+why, &routes{}
	delete(v.cells, state.ID)
	delete(v.heads, state.ID)
	for i := range v.plan.States {
		other := &v.plan.States[i]
		needs := state.Kind != coverage.Steps && slices.Contains(other.Reads, state.ID)
		orphaned := other.Kind == coverage.Head && slices.Contains(state.Reads, other.ID) && len(other.Consumers) == 0 &&
			!slices.ContainsFunc(v.plan.States, func(s planner.State) bool { return !v.evicted[s.ID] && slices.Contains(s.Reads, other.ID) })
		if needs || orphaned {
			s.evict(v, other, why)
		}
	}
}
