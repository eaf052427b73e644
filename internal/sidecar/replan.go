package sidecar

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/labelset"
	"github.com/asapd/asapd/internal/planner"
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
		return err
	}
	if s.failures > 0 {
		s.Log.Info("the upstream answers again")
	}
	s.next.probe = s.Now().Add(probeEvery)
	s.publish(func(v *view) {
		v.trouble, v.timing = "", planner.TimingOf(s.Workload, profile)
		if v.lag = 0; !profile.Clock.IsZero() {
			v.lag = max(0, asked.Sub(profile.Clock))
		}
		if v.setting != nil && reflect.DeepEqual(v.setting.Profile.Dialect, profile.Dialect) && v.setting.Profile.RemoteRead == profile.RemoteRead {
			return
		}
		if v.setting != nil {
			s.Log.Warn("the upstream's semantics or settings have changed; all states are rebuilt")
		}
		v.plan, v.routes, v.cells, v.heads, v.faults, s.next.plan = nil, &routes{}, nil, nil, nil, time.Time{}
		v.setting = &planner.Setting{
			Upstream: s.Upstream.Address(), Tenant: s.Tenant, Profile: profile, Catalog: s.Catalog, Costs: s.Costs,
			Series: func(ctx context.Context, selector string, past time.Duration) ([]labelset.Set, error) {
				return s.Upstream.Series(ctx, selector, s.Now().Add(-past).UnixMilli(), s.Now().UnixMilli())
			},
		}
	})
	return nil
}

func (s *Sidecar) replan(ctx context.Context) (err error) {
	setting := s.view.Load().setting
	var plan *planner.Plan
	if s.PlanFile != nil {
		if plan, err = setting.Load(s.PlanFile); err != nil {
			return errConfig{fmt.Errorf("loading the plan: %w", err)}
		}
	} else if plan, err = setting.Plan(ctx, s.Workload); err != nil {
		return err
	}
	s.adopt(plan)
	return nil
}

// adopt puts a plan in force. The states that it shares with the last one keep their contents.
func (s *Sidecar) adopt(plan *planner.Plan) {
	kept := 0
	s.publish(func(v *view) {
		v.plan, v.routes = plan, &routes{}
		gone := func(id string) bool { return plan.Router().State(id) == nil }
		maps.DeleteFunc(v.cells, func(id string, _ *store.Cells) bool { return gone(id) })
		maps.DeleteFunc(v.heads, func(id string, _ *store.Head) bool { return gone(id) })
		maps.DeleteFunc(v.faults, func(id, _ string) bool { return gone(id) })
		maps.DeleteFunc(s.retries, func(id string, _ retry) bool { return gone(id) })
		kept = len(v.cells) + len(v.heads)
		for _, state := range plan.States {
			if (state.Kind == coverage.Steps || state.Kind == coverage.Panes) && v.cells[state.ID] == nil {
				v.cells[state.ID] = store.NewCells(state.Spec.Step.Milliseconds(), state.Spec.Phase.Milliseconds())
			}
		}
	})
	s.next.plan, s.next.cycle, s.next.backfill = s.Now().Add(replanEvery), time.Time{}, time.Time{}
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
