package timeseries

import (
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/workload"
)

// Standing is what the controller needs to know to plan for series.
type Standing struct {
	Tried bool // a probe has ended, well or not
	Ready bool // the upstream answers
	// Dialect counts the dialects that the upstream has had. A plan holds only for the one that it was made for.
	Dialect int
	Profile prom.Profile
	Plan    *planner.Plan // nil if none is in force
	// SettledAt is when a plan that was restored from the disk has had time to catch up.
	SettledAt time.Time
	// ReplanAt is when an evicted state may be tried again.
	ReplanAt time.Time
}

// Standing returns the standing as of the last piece of work.
func (s *Maintainer) Standing() Standing {
	v := s.view.Load()
	standing := Standing{
		Tried: v.dialect > 0 || v.trouble != "", Ready: v.dialect > 0 && v.trouble == "", Dialect: v.dialect,
		Profile: v.profile, Plan: v.plan, SettledAt: v.settledAt, ReplanAt: v.replanAt,
	}
	if v.dialect == 0 {
		standing.Profile = prom.DefaultProfile()
	}
	return standing
}

// Assignment is a plan to put in force.
type Assignment struct {
	Plan     *planner.Plan
	Workload *workload.Workload // whose settings override the plan's
	// Inputs is a digest of what the plan was made from. After a restart with the same, it is taken up again.
	Inputs  string
	Dialect int
}

// Adopt has the next piece of work put a plan in force.
func (s *Maintainer) Adopt(a Assignment) {
	s.assigned.Store(&a)
	s.nudge()
}

// adopt puts a plan in force. The states that it shares with the last one keep their contents.
func (s *Maintainer) adopt(a Assignment) {
	if a.Dialect != s.view.Load().dialect {
		return
	}
	s.Workload = a.Workload
	before := s.view.Load()
	grew := before.plan == nil || slices.ContainsFunc(a.Plan.States, func(state planfile.State) bool { return before.state(state.ID) == nil })
	s.publish(func(v *view) {
		v.plan = a.Plan
		v.routes = &routes{}
		v.timing = s.timingOf(v)
		v.added = slices.DeleteFunc(slices.Clone(v.added), func(state *planfile.State) bool { return a.Plan.Router().State(state.ID) != nil })
		s.follow(v)
		gone := func(id string) bool { return v.state(id) == nil }
		maps.DeleteFunc(v.wishes, func(id string, _ []wish) bool { return gone(id) })
		maps.DeleteFunc(v.cells, func(id string, _ *store.Cells) bool { return gone(id) })
		maps.DeleteFunc(v.heads, func(id string, _ *store.Head) bool { return gone(id) })
		maps.DeleteFunc(v.faults, func(id, _ string) bool { return gone(id) })
		maps.DeleteFunc(s.retries, func(id string, _ retry) bool { return gone(id) })
		maps.DeleteFunc(s.pieceSizes, func(id string, _ *pieceSize) bool { return gone(id) })
		maps.DeleteFunc(v.evicted, func(id string, _ bool) bool { return gone(id) || !s.Now().Before(s.retries[id].until) })
		v.replanAt = time.Time{}
		for id := range v.evicted {
			v.replanBy(s.retries[id].until)
		}
		for i := range a.Plan.States {
			state := &a.Plan.States[i]
			if (state.Kind == coverage.Steps || state.Kind == coverage.Panes) && v.cells[state.ID] == nil && !v.evicted[state.ID] {
				v.cells[state.ID] = s.load(state)
			}
		}
	})
	s.Inputs = a.Inputs
	s.progress.ended = s.progress.ended && !grew
	s.disk.planSaved = false
	s.disk.guarded = nil // what is on disk from now on may be older than the ledger
	s.next.cycle = time.Time{}
	s.next.backfill = time.Time{}
	s.next.save = time.Time{}
}

func (v *view) replanBy(t time.Time) {
	if v.replanAt.IsZero() || t.Before(v.replanAt) {
		v.replanAt = t
	}
}

func emptyCells(s *planfile.State) *store.Cells {
	return store.NewCells(s.Spec.Step.Milliseconds(), s.Spec.Phase.Milliseconds())
}
