package sidecar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// Config is what a sidecar is started with.
type Config struct {
	Upstream *prom.Client
	Tenant   string
	Workload *workload.Workload
	PlanFile []byte // a plan to load instead of planning the workload
	Catalog  ir.Catalog
	Costs    stage3.Costs
	Log      *slog.Logger
	Now      func() time.Time
}

// Sidecar stands in front of one upstream.
type Sidecar struct {
	Config
	view atomic.Pointer[view]
	wake chan struct{}

	// Only Step touches the rest.
	next struct{ probe, plan, cycle, backfill time.Time }
	// failures counts the attempts to reach the upstream since the last that worked.
	failures int
	retries  map[string]retry
	progress progress
}

// New returns a sidecar that forwards everything until it has been stepped.
func New(c Config) *Sidecar {
	c.Log, c.Workload = cmp.Or(c.Log, slog.New(slog.DiscardHandler)), cmp.Or(c.Workload, &workload.Workload{})
	if c.Now == nil {
		c.Now = time.Now
	}
	s := &Sidecar{Config: c, wake: make(chan struct{}, 1), retries: map[string]retry{}}
	s.view.Store(&view{routes: &routes{}})
	return s
}

// Run steps the sidecar until the context ends, or until it meets a fault in its configuration.
func (s *Sidecar) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		wait, err := s.Step(ctx)
		if err != nil {
			return err
		}
		timer := time.NewTimer(wait)
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-timer.C:
		}
		timer.Stop()
	}
	return nil
}

// CatchUp steps the sidecar until nothing is due.
func (s *Sidecar) CatchUp(ctx context.Context) error {
	for ctx.Err() == nil {
		if idle, err := s.Step(ctx); idle > 0 || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Backfill steps the sidecar, without resting, until its states have their past.
func (s *Sidecar) Backfill(ctx context.Context) error {
	for {
		if err := s.CatchUp(ctx); err != nil {
			return err
		}
		status := s.Status()
		if status.Trouble != "" {
			return errors.New(status.Trouble)
		}
		if s.next.backfill, s.progress.rested = (time.Time{}), (time.Time{}); status.Backfilled {
			return s.CatchUp(ctx)
		}
	}
}

// errConfig marks a fault that trying again cannot mend.
type errConfig struct{ error }

// Step does the most urgent piece of work, and returns how long there is none.
func (s *Sidecar) Step(ctx context.Context) (idle time.Duration, err error) {
	now, v := s.Now(), s.view.Load()
	due := func(t time.Time) bool { return !now.Before(t) }
	switch {
	case due(s.next.probe):
		err = s.probe(ctx)
	case v.setting == nil:
		return s.next.probe.Sub(now), nil
	case due(s.next.plan):
		err = s.replan(ctx)
	case v.plan == nil:
		return s.next.plan.Sub(now), nil
	case due(s.next.cycle):
		err = s.cycle(ctx)
	case due(s.next.backfill):
		err = s.backfill(ctx)
	default:
		return min(s.next.probe.Sub(now), s.next.plan.Sub(now), s.next.cycle.Sub(now), s.next.backfill.Sub(now)), nil
	}
	if fault := (errConfig{}); errors.As(err, &fault) {
		return 0, fault.error
	}
	if err != nil && ctx.Err() == nil {
		s.backOff(err)
	}
	return 0, nil
}

// backOff leaves an upstream that is failing alone for a while. Whatever comes back may have been
// restarted with other settings, so it is probed before anything is read from it.
func (s *Sidecar) backOff(err error) {
	const first, longest = 500 * time.Millisecond, 8 * time.Second
	if s.failures == 0 {
		s.Log.Warn("cannot feed from the upstream; sealed ranges are still answered", "error", err)
	}
	again := s.Now().Add(min(first<<min(s.failures, 10), longest))
	s.failures++
	s.next.probe, s.next.plan = again, later(s.next.plan, again)
	s.next.cycle, s.next.backfill = later(s.next.cycle, again), again
	s.publish(func(v *view) { v.trouble = err.Error() })
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// publish makes a changed copy of the view the current one.
func (s *Sidecar) publish(change func(v *view)) {
	v := s.view.Load().clone()
	change(v)
	s.view.Store(v)
}
