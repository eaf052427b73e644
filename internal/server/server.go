// Package server is the one controller of a running asapd. It makes one plan for both languages
// within one budget, learns from all traffic, and reports one status. Below it, a maintainer for
// series and one for tables keep that plan's states current, each on a goroutine of its own.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/audit"
	"github.com/asapd/asapd/internal/server/learn"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// Config is what a server is started with.
type Config struct {
	Upstream *prom.Client // nil if there is none
	Tenant   string
	// Credentials is a digest of what the upstream is read with. What was stored under others is dropped.
	Credentials string
	// NextServer, unless it is nil, is called when the upstream has fallen silent, to turn to a replica.
	NextServer func()

	Workload *workload.Workload
	PlanFile []byte // a plan to load instead of planning the workload
	Costs    stage3.Costs
	Feed     coverage.Feed // if it is empty, each state has the cheaper
	// DisabledRules names rules of Pass 1 to plan without.
	DisabledRules []string

	Learn  bool // plan for the traffic too
	Shadow bool // answer nothing from states, and only compare

	Dir  *datadir.Dir // nil to keep nothing
	Log  *slog.Logger
	Now  func() time.Time
	Seed uint64 // of what the audit picks
}

// Server is safe for concurrent use, but only one goroutine may run or step it.
type Server struct {
	Config   Config
	Series   *timeseries.Maintainer // nil without an upstream
	Tables   *tables.Service
	Pool     *memory.Pool
	Requests *measure.Log

	audits   *audit.Log
	learner  *learn.Learner // nil unless it learns
	workload atomic.Pointer[workload.Workload]
	plan     atomic.Pointer[planner.Plan]
	fault    atomic.Pointer[string] // why the last planning failed
	wake     chan struct{}
	planning planning

	reloadFault    atomic.Pointer[string] // why the last reload failed
	reloadFailures atomic.Int64
}

// New opens a workload's tables. Until the server has been stepped, it forwards and scans.
func New(ctx context.Context, c Config) (_ *Server, err error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Workload = cmp.Or(c.Workload, &workload.Workload{})
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.PlanFile != nil {
		if _, err := planfile.Parse(c.PlanFile); err != nil {
			return nil, fmt.Errorf("loading the plan: %w", err)
		}
	}
	s := &Server{Config: c, Pool: memory.NewPool(planner.Memory(c.Workload)), wake: make(chan struct{}, 1), audits: audit.NewLog()}
	s.Requests = measure.NewLog()
	s.workload.Store(c.Workload)
	if c.Learn {
		s.learner = learn.New()
	}
	if c.Learn && c.Dir != nil {
		s.learner.Load(c.Dir)
	}
	if c.Upstream != nil {
		s.Series = timeseries.New(timeseries.Config{
			Upstream: c.Upstream, Tenant: c.Tenant, Credentials: c.Credentials, NextServer: c.NextServer, Feed: c.Feed,
			Workload: c.Workload, Inputs: s.inputs(c.Workload), Shadow: c.Shadow, Probed: s.nudge, Audits: s.audits, Requests: s.Requests,
			Pool: s.Pool, Learner: s.learner, Dir: c.Dir, Log: c.Log, Now: c.Now, Seed: c.Seed,
		})
	}
	var database *postgres.Server
	if c.Workload.Postgres != "" {
		database, err = postgres.Open(ctx, c.Workload.Postgres)
		if err != nil {
			return nil, err
		}
	}
	s.Tables, err = tables.New(ctx, tables.Config{
		Workload: c.Workload, Costs: c.Costs, DisabledRules: c.DisabledRules, Series: s.Series, Pool: s.Pool, Learner: s.learner, Dir: c.Dir, Log: c.Log,
		Postgres: database, Shadow: c.Shadow, Audits: s.audits, Requests: s.Requests,
	})
	return s, err
}

func (s *Server) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run plans and feeds until the context ends, or until it meets a fault in its configuration.
func (s *Server) Run(ctx context.Context) error {
	const pollEvery = 250 * time.Millisecond
	group, ctx := errgroup.WithContext(ctx)
	if s.Series != nil {
		group.Go(func() error { s.Series.Run(ctx); return nil })
	}
	group.Go(func() error { s.Tables.Run(ctx); return nil })
	group.Go(func() error { s.Tables.RunAudits(ctx); return nil })
	group.Go(func() error {
		defer s.saveLearned()
		for ctx.Err() == nil {
			if _, err := s.control(ctx); err != nil {
				return err
			}
			select {
			case <-ctx.Done():
			case <-s.wake:
			case <-time.After(pollEvery):
			}
		}
		return nil
	})
	return group.Wait()
}

// Step does what [Server.Run] would do next, on the caller's goroutine. It reports whether that was
// planning or feeding series, after which more may be due.
func (s *Server) Step(ctx context.Context) (busy bool, _ error) {
	if s.Series != nil && !s.Series.Standing().Tried {
		return s.Series.Step(ctx) == 0, nil
	}
	s.Tables.Refresh(ctx)
	planned, err := s.control(ctx)
	if planned || err != nil {
		return planned, err
	}
	if s.Series != nil && s.Series.Step(ctx) == 0 {
		return true, nil
	}
	s.Tables.Step(ctx)
	return false, nil
}

// CatchUp steps the server until nothing is due.
func (s *Server) CatchUp(ctx context.Context) error {
	for ctx.Err() == nil {
		if busy, err := s.Step(ctx); !busy || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Backfill steps the server, without resting, until its states have their past.
func (s *Server) Backfill(ctx context.Context) error {
	if err := s.CatchUp(ctx); err != nil {
		return err
	}
	if fault := s.fault.Load(); fault != nil {
		return errors.New(*fault)
	}
	if s.Series == nil {
		return nil
	}
	return s.Series.Backfill(ctx)
}

// Plan returns the plan in force, or nil before there is one for both languages.
func (s *Server) Plan() *planner.Plan {
	if s.Series != nil && s.Series.Standing().Plan == nil {
		return nil
	}
	return s.plan.Load()
}

// Status describes the states of both maintainers.
func (s *Server) Status() status.Status {
	all := status.Status{Settled: true, Budget: s.Pool.Limit(), States: []status.State{}}
	if s.Series != nil {
		s.Series.Describe(&all)
	}
	s.Tables.Describe(&all)
	s.audits.Describe(&all)
	all.Backfilled = all.Settled && all.Faulty == 0
	s.describeAge(&all)
	for _, fault := range []*string{s.fault.Load(), s.reloadFault.Load()} {
		if fault != nil {
			all.AddTrouble(*fault)
		}
	}
	if s.Config.Shadow {
		all.Shadow = new(s.Requests.Shadow())
	}
	return all
}

// describeAge goes by the clock, since a maintainer that waits for a silent upstream reports nothing.
func (s *Server) describeAge(all *status.Status) {
	if all.AsOf.IsZero() {
		return
	}
	age := s.Config.Now().Sub(all.AsOf)
	all.Age = age.Seconds()
	limit := cmp.Or(time.Duration(all.Staleness), planner.DefaultStaleness)
	if age > limit {
		all.AddTrouble(fmt.Sprintf("the states have not been fed for more than %s, so the newest points are asked of the upstream", limit))
	}
}

// Register adds the server's metrics to a registry.
func (s *Server) Register(r prometheus.Registerer) {
	if s.Series != nil {
		s.Series.Register(r)
	}
	s.Tables.Register(r)
	s.audits.Register(r)
	s.Requests.Register(r)
	gauge := func(name, help string, of func() float64) {
		r.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, of))
	}
	gauge("asapd_work_bytes", "Memory that running queries and uploads hold.", func() float64 { return float64(s.Pool.Leased()) })
	gauge("asapd_skipped_queries", "Queries and files of the workload that the plan skips.", func() float64 {
		if plan := s.plan.Load(); plan != nil {
			return float64(len(plan.Skipped))
		}
		return 0
	})
	failures := prometheus.CounterOpts{Name: "asapd_reload_failures_total", Help: "Times that the workload, or a change to it, could not be read."}
	r.MustRegister(prometheus.NewCounterFunc(failures, func() float64 { return float64(s.reloadFailures.Load()) }))
}
