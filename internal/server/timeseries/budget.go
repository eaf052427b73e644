package timeseries

import (
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/state/history"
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
		if head, wished := strings.CutSuffix(id, wishedSuffix); wished {
			s.refuse(v, v.state(head))
		} else {
			s.evict(v, v.state(id), "the states outgrew the memory budget")
		}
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
	for _, state := range v.states {
		bytes := v.bytesOf(state.ID)
		if wished := v.wishedBytes(state); wished > 0 {
			const savedByByte = 40e-9 // of the upstream's time, about once while a wish lasts
			all = append(all, memory.State{ID: state.ID + wishedSuffix, Bytes: wished, Saves: float64(wished) * savedByByte / wishLasts.Seconds()})
			bytes -= wished
		}
		if bytes > 0 {
			all = append(all, memory.State{ID: state.ID, Bytes: bytes, Saves: saves[state.ID]})
		}
	}
	return all
}

// wishedSuffix marks, for the pool, the part of a state that was not planned.
const wishedSuffix = "+"

// wishedBytes returns about how much of a state is held only for wishes.
func (v *view) wishedBytes(state *planfile.State) int64 {
	if len(v.wishes[state.ID]) > 0 && slices.Contains(v.added, state) {
		return v.bytesOf(state.ID)
	}
	h := v.heads[state.ID]
	if h == nil || len(v.wishes[state.ID]) == 0 {
		return 0
	}
	held := h.Held().Within(history.Span{From: h.From, To: h.Sealed})
	return int64(float64(h.Bytes) * float64(held.Without(v.headSpan(state)).Width()) / float64(held.Width()+1))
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
	delete(v.wishes, state.ID)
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
