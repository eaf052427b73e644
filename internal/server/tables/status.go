package tables

import (
	"maps"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/state/tablestate"
)

// Describe adds the tables and their states to a status.
func (s *Maintainer) Describe(all *status.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u, v := s.setup.Load(), s.versions()
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if err := v[name].Err; isMissing(err) && u.isFound(name) { // a query that names it is forwarded
			continue
		} else if err != nil {
			all.AddTrouble(err.Error())
		} else if r := u.remotes[name]; r != nil && r.last.Load().err != nil {
			all.AddTrouble(r.last.Load().err.Error())
		}
		for _, path := range v[name].Unfinished {
			all.AddTrouble("table " + name + ": the last line of " + path + " is not finished, so it is not read yet")
		}
	}
	if err := s.unreachable.Load(); err != nil && *err != nil && s.postgres.Identity().Role == "" {
		all.AddTrouble((*err).Error())
	}
	if s.plan == nil {
		all.Settled = false
		return
	}
	for _, state := range s.plan.States {
		if state.Kind != coverage.Table {
			continue
		}
		h := s.states[state.ID]
		one := status.State{ID: state.ID, Bytes: h.Bytes, Series: h.Groups(), Timeline: []status.Stretch{}}
		switch {
		case h.Err != nil:
			one.Fault = h.Err.Error()
		case !v.fits(state.Spec.Def, false):
			one.Fault = "it reads a metric, or a table that has changed or cannot be read"
		case h.at(v):
			one.Filled = 1
			if from, to, timed := tablestate.Span(&state, h.Contents); timed {
				one.Timeline = append(one.Timeline, status.Stretch{From: from, To: to, Status: "held"})
			}
		default:
			one.Fault = u.unfollowed(&state)
		}
		all.Add(one)
	}
}
