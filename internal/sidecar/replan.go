package sidecar

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/store"
)

const (
	// probeEvery bounds how long a reloaded configuration goes unnoticed.
	probeEvery = time.Minute
	// replanEvery bounds how long the series counts behind a plan go unrevised.
	replanEvery = time.Hour
)

// probe learns the upstream's dialect. If that has changed, so has the meaning of every state.
func (s *Sidecar) probe(ctx context.Context) error {
	asked := s.Now()
	profile, err := s.Upstream.Probe(ctx)
	if err != nil {
		if s.view.Load().setting == nil {
			s.restore(nil) // what was sealed can be answered without the upstream
		}
		return err
	}
	if s.failures > 0 && s.view.Load().plan == nil {
		s.failures = 0
	}
	s.next.probe = s.Now().Add(probeEvery)
	before := s.view.Load().setting
	profile.Stores = s.view.Load().profile.Stores
	if before == nil || !sameDialect(before.Profile, profile) {
		if before != nil {
			s.Log.Warn("the upstream's semantics or settings have changed; all states are rebuilt")
		}
		s.view.Store(&view{setting: s.settingFor(profile), routes: &routes{}})
		s.next.plan = time.Time{}
		s.restore(&profile)
	}
	s.publish(func(v *view) {
		v.profile, v.timing = profile, v.plan.Timing(*s.Workload, profile)
		if v.lag = 0; !profile.Clock.IsZero() {
			v.lag = max(0, asked.Sub(profile.Clock))
		}
		if v.plan == nil {
			v.trouble = ""
		}
	})
	return nil
}

func sameDialect(a, b prom.Profile) bool {
	return reflect.DeepEqual(a.Dialect, b.Dialect) && a.RemoteRead == b.RemoteRead
}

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
	work := func() planned {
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
	if !s.background || v.plan == nil {
		return s.conclude(work())
	}
	done := make(chan planned, 1)
	s.planning = done
	go func() {
		done <- work()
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
		v.plan, v.routes, v.timing = plan, &routes{}, plan.Timing(*s.Workload, v.profile)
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
