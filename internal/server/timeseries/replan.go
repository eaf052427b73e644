package timeseries

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/store"
)

// replanEvery bounds how long the series counts behind a plan go unrevised.
const replanEvery = time.Hour

func (s *Sidecar) settingFor(profile prom.Profile) *planner.Setting {
	setting := &planner.Setting{Upstream: s.Upstream.Address(), Tenant: s.Tenant, Profile: profile, Feed: s.Feed, Catalog: s.Catalog, Costs: s.Costs}
	setting.CountWith(s.Upstream, s.Now)
	return setting
}

// planned is the end of one planning.
type planned struct {
	setting *planner.Setting
	plan    *planner.Plan
	inputs  string
	took    time.Duration
	err     error
}

func (s *Sidecar) replan(ctx context.Context) error {
	v, w, began := s.view.Load(), *s.Workload, s.Now()
	w.Queries = slices.Concat(w.Queries, s.learned)
	result := planned{setting: v.setting, inputs: s.inputs()}
	work := func(ctx context.Context) planned {
		result.err = recovering(func() (err error) {
			if s.PlanFile == nil {
				result.plan, err = v.setting.Plan(ctx, &w)
			} else if result.plan, err = v.setting.Load(s.PlanFile); err != nil {
				err = configError{fmt.Errorf("loading the plan: %w", err)}
			} else if w.Memory != nil {
				result.plan.Budget = *w.Memory
			}
			return err
		})
		result.took = s.Now().Sub(began)
		return result
	}
	s.next.plan = began.Add(replanEvery)
	if s.background == nil || v.plan == nil {
		return s.conclude(work(ctx))
	}
	done := make(chan planned, 1)
	s.planning = done
	go func() {
		done <- work(s.background)
		s.nudge()
	}()
	return nil
}

func (s *Sidecar) conclude(p planned) error {
	if p.err != nil || p.setting != s.view.Load().setting {
		s.next.plan = time.Time{}
		return p.err
	}
	s.rested.plan = s.Now().Add(5 * p.took)
	s.adopt(p.plan, p.inputs)
	return nil
}

// adopt puts a plan in force. The states that it shares with the last one keep their contents.
func (s *Sidecar) adopt(plan *planner.Plan, inputs string) {
	kept := 0
	s.publish(func(v *view) {
		v.plan = plan
		v.routes = &routes{}
		v.timing = s.timingOf(v)
		s.follow(v)
		gone := func(id string) bool { return plan.Router().State(id) == nil }
		maps.DeleteFunc(v.cells, func(id string, _ *store.Cells) bool { return gone(id) })
		maps.DeleteFunc(v.heads, func(id string, _ *store.Head) bool { return gone(id) })
		maps.DeleteFunc(v.faults, func(id, _ string) bool { return gone(id) })
		maps.DeleteFunc(s.retries, func(id string, _ retry) bool { return gone(id) })
		maps.DeleteFunc(s.portions, func(id string, _ *portion) bool { return gone(id) })
		maps.DeleteFunc(v.evicted, func(id string, _ bool) bool { return gone(id) || !s.Now().Before(s.retries[id].until) })
		kept = len(v.cells) + len(v.heads)
		for i := range plan.States {
			state := &plan.States[i]
			if (state.Kind == coverage.Steps || state.Kind == coverage.Panes) && v.cells[state.ID] == nil && !v.evicted[state.ID] {
				v.cells[state.ID] = s.load(state)
			}
		}
	})
	s.disk.inputs, s.disk.planSaved = inputs, false
	s.disk.guarded = nil // what is on disk from now on may be older than the ledger
	s.next.cycle, s.next.backfill, s.next.save = time.Time{}, time.Time{}, time.Time{}
	served := 0
	for _, q := range plan.Queries {
		if q.Source == planner.FromState {
			served++
		}
	}
	s.Log.Info("planned", "queries", len(plan.Queries), "from_states", served, "skipped", len(plan.Skipped),
		"states", len(plan.States), "kept", kept, "bytes", plan.Bytes)
	for _, note := range plan.Notes {
		s.Log.Warn(note)
	}
}

func emptyCells(s *planner.State) *store.Cells {
	return store.NewCells(s.Spec.Step.Milliseconds(), s.Spec.Phase.Milliseconds())
}
