package timeseries

import (
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner/planfile"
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

// enforceBudget reports a view's states to the pool, and evicts those that it names.
func (s *Maintainer) enforceBudget(v *view) {
	for {
		v.used = v.bytes()
		id, evict := s.keeper.Report(v.keptStates())
		if !evict {
			return
		}
		s.evict(v, v.plan.Router().State(id), "the states outgrew the memory budget")
	}
}

// keptStates returns the states that take memory. Each is also worth what those save that cannot do without it.
func (v *view) keptStates() (all []memory.State) {
	saves := map[string]float64{}
	for _, state := range slices.Backward(v.plan.States) {
		saves[state.ID] += state.Saves
		if v.evicted[state.ID] {
			continue
		}
		for _, id := range state.Reads {
			saves[id] += saves[state.ID]
		}
	}
	for _, state := range v.plan.States {
		if bytes := v.bytesOf(state.ID); bytes > 0 {
			all = append(all, memory.State{ID: state.ID, Bytes: bytes, Saves: saves[state.ID]})
		}
	}
	return all
}

// evict drops a state, those that cannot be fed without it, and the heads that only they read.
// They stay out until a later plan, made with new counts of series, has them again.
func (s *Maintainer) evict(v *view, state *planfile.State, why string) {
	if v.evicted[state.ID] {
		return
	}
	const first, longest = time.Minute, 2 * time.Hour
	s.Log.Warn("a state was evicted; its queries go upstream", "state", state.ID, "definition", state.Definition, "bytes", v.bytesOf(state.ID), "reason", why)
	s.counters.evictions.Inc()
	r := s.retries[state.ID]
	r.until = s.Now().Add(min(first<<min(r.rounds, 10), longest))
	r.rounds++
	s.retries[state.ID] = r
	v.replanBy(r.until)
	v.evicted[state.ID] = true
	v.faults[state.ID] = "it was evicted: " + why
	v.routes = &routes{}
	delete(v.cells, state.ID)
	delete(v.heads, state.ID)
	for i := range v.plan.States {
		other := &v.plan.States[i]
		needs := state.Kind != coverage.Steps && slices.Contains(other.Reads, state.ID)
		orphaned := other.Kind == coverage.Head && slices.Contains(state.Reads, other.ID) && len(other.Consumers) == 0 &&
			!slices.ContainsFunc(v.plan.States, func(s planfile.State) bool { return !v.evicted[s.ID] && slices.Contains(s.Reads, other.ID) })
		if needs || orphaned {
			s.evict(v, other, why)
		}
	}
}
