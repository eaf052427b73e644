package server

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

const (
	// replanEvery bounds how long the series counts behind a plan go unrevised.
	replanEvery = time.Hour
	// learnEvery is how often the traffic is compared with the plan.
	learnEvery = 10 * time.Second
	// saveEvery bounds how much of what was learned a crash loses.
	saveEvery = 30 * time.Second
)

// planning is what the controller keeps between plans.
type planning struct {
	basis    basis // of the plan in force
	at       time.Time
	learned  []workload.Query
	failures int
	next     struct{ learn, save, attempt time.Time }
	rested   time.Time // before then, what was learned makes no new plan
}

// basis is what a plan is made from.
type basis struct {
	workload *workload.Workload
	learned  []workload.Query
	tables   map[string]*ir.Table
	dialect  int
	// fixed says that the series' states stay as they are, in seriesPlan, which may be nil.
	fixed      bool
	seriesPlan *planner.Plan
}

func sameQueries(a, b []workload.Query) bool {
	return slices.EqualFunc(a, b, func(a, b workload.Query) bool {
		return a.Text == b.Text && a.Every == b.Every && a.Range == b.Range && a.Step == b.Step
	})
}

// sameTables reports whether planning again for some tables would be much the same.
func sameTables(before, now map[string]*ir.Table) bool {
	const fewRows = 1000
	return maps.EqualFunc(before, now, func(was, is *ir.Table) bool {
		return slices.Equal(was.Columns, is.Columns) && is.Stats.Rows < 2*was.Stats.Rows+fewRows && was.Stats.Rows < 2*is.Stats.Rows+fewRows
	})
}

// inputs returns a digest of what the user gave to plan PromQL with.
func (s *Server) inputs(w *workload.Workload) string {
	part := *w
	part.Tables = nil
	part.Queries = slices.DeleteFunc(slices.Clone(w.Queries), func(q workload.Query) bool { return q.Language != workload.PromQL })
	text, _ := json.Marshal(part) // it holds only texts and numbers
	return fmt.Sprintf("%016x%016x%s%s", xxh3.Hash(text), xxh3.Hash(s.Config.PlanFile), s.Config.Feed, strings.Join(s.Config.DisabledRules, ","))
}

// control learns, and plans if that is due. It reports whether it made a plan.
func (s *Server) control(ctx context.Context) (planned bool, _ error) {
	p, began := &s.planning, s.Config.Now()
	s.learn(began)
	standing := timeseries.Standing{Ready: true, Profile: prom.DefaultProfile()}
	if s.Series != nil {
		standing = s.Series.Standing()
	}
	now := basis{workload: s.workload.Load(), learned: p.learned, tables: s.Tables.Schemas(), dialect: standing.Dialect}
	settling := began.Before(standing.SettledAt) && now.workload == s.Config.Workload // restored states first catch up
	if !standing.Ready || settling {
		now.fixed = true
		now.seriesPlan = standing.Plan
	}
	if began.Before(p.next.attempt) || !s.isDue(now, standing, began) {
		return false, nil
	}
	plan, err := s.makePlan(ctx, now, standing.Profile)
	switch {
	case ctx.Err() != nil:
		return false, nil
	case err != nil && s.Config.PlanFile != nil:
		return false, fmt.Errorf("loading the plan: %w", err)
	case err != nil:
		s.planFailed(err)
		return false, nil
	}
	p.basis = now
	p.at = s.Config.Now()
	p.rested = p.at.Add(5 * p.at.Sub(began))
	p.failures = 0
	s.fault.Store(nil)
	s.adopt(plan, now)
	return true, nil
}

func (s *Server) isDue(now basis, standing timeseries.Standing, at time.Time) bool {
	p := &s.planning
	switch before := p.basis; {
	case now.workload != before.workload || now.dialect != before.dialect || !sameTables(before.tables, now.tables):
		return true
	case !sameQueries(now.learned, before.learned) && !at.Before(p.rested):
		return true
	case now.fixed:
		return before.fixed && now.seriesPlan != before.seriesPlan
	case before.fixed:
		return true
	}
	evictedMayReturn := standing.ReplanAt.After(p.at) && !at.Before(standing.ReplanAt)
	return s.Series != nil && (at.Sub(p.at) >= replanEvery || evictedMayReturn)
}

func (s *Server) makePlan(ctx context.Context, b basis, profile prom.Profile) (plan *planner.Plan, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	p := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: s.Tables.Catalog(ctx), Costs: s.Config.Costs, Feed: s.Config.Feed}
	p.Disabled = s.Config.DisabledRules
	if s.Series != nil {
		p.Upstream = profile.ForPlanner(s.Config.Upstream.Address(), s.Config.Tenant)
		p.Statistics = prom.Statistics{Client: s.Config.Upstream, Now: s.Config.Now}
	}
	if b.fixed {
		p.Fixed = &planfile.Plan{}
	}
	if b.seriesPlan != nil {
		p.Fixed = new(b.seriesPlan.PromQL())
	}
	if s.Config.PlanFile != nil {
		plan, err = p.Load(s.Config.PlanFile)
		if err == nil && b.workload.Memory != nil {
			plan.Budget = *b.workload.Memory
		}
		return plan, err
	}
	w := *b.workload.AtScrapeInterval(profile.ScrapeInterval)
	w.Queries = slices.Concat(w.Queries, b.learned)
	w.Memory = new(max(planner.Memory(b.workload)-s.Tables.AppendedBytes(), 1))
	plan, err = p.Plan(ctx, &w)
	if err == nil {
		plan.Budget = planner.Memory(b.workload)
	}
	return plan, err
}

func (s *Server) planFailed(err error) {
	const first, longest = 500 * time.Millisecond, 8 * time.Second
	p := &s.planning
	if p.failures == 0 {
		s.Config.Log.Warn("cannot plan; the last plan stays", "error", err)
	}
	s.fault.Store(new("cannot plan: " + err.Error()))
	p.next.attempt = s.Config.Now().Add(min(first<<min(p.failures, 10), longest))
	p.failures++
}

// adopt puts a plan in force. The states that it shares with the last one keep their contents.
func (s *Server) adopt(plan *planner.Plan, b basis) {
	s.Pool.SetLimit(plan.Budget)
	before := s.plan.Swap(plan)
	if reloaded := b.workload != s.Config.Workload; reloaded && before != nil {
		s.warnOfSkipped(before, plan)
	}
	s.Tables.Adopt(plan)
	if s.Series != nil && !b.fixed {
		s.Series.Adopt(timeseries.Assignment{Plan: plan, Workload: b.workload, Inputs: s.inputs(b.workload), Dialect: b.dialect})
	}
	if b.fixed && len(b.tables) == 0 {
		return
	}
	served := 0
	for _, q := range plan.Queries {
		if q.Source == planfile.FromState {
			served++
		}
	}
	s.Config.Log.Info("planned", "queries", len(plan.Queries), "from_states", served, "skipped", len(plan.Skipped), "states", len(plan.States), "bytes", plan.Bytes)
	for _, note := range plan.Notes {
		s.Config.Log.Warn(note)
	}
}

// learn takes up what the traffic has taught, if that is due.
func (s *Server) learn(now time.Time) {
	p := &s.planning
	if s.learner == nil || now.Before(p.next.learn) && !s.learner.HasNews() {
		return
	}
	p.next.learn = now.Add(learnEvery)
	var planned []planfile.Query
	if plan := s.plan.Load(); plan != nil {
		planned = plan.Queries
	}
	before := p.learned
	p.learned = s.learner.Queries(now, planned)
	if !now.Before(p.next.save) || !sameQueries(before, p.learned) {
		p.next.save = now.Add(saveEvery)
		s.saveLearned()
	}
}

func (s *Server) saveLearned() {
	if s.learner == nil || s.Config.Dir == nil {
		return
	}
	if err := s.learner.Save(s.Config.Dir); err != nil {
		s.Config.Log.Warn("what was learned is not saved", "error", err)
	}
}
