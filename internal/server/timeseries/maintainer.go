package timeseries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/server/audit"
	"github.com/asapd/asapd/internal/server/learn"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/workload"
)

// Config is what a maintainer is started with.
type Config struct {
	Upstream *prom.Client
	Tenant   string
	// Credentials is a digest of what the upstream is read with. What was stored under others is dropped.
	Credentials string
	// NextServer, unless it is nil, is called when the upstream has fallen silent, to turn to a replica.
	NextServer func()

	// Feed, Workload and Inputs are as in an [Assignment], for the plan that is restored from the disk.
	Feed     coverage.Feed
	Workload *workload.Workload
	Inputs   string

	Shadow bool // forward everything, and only compare
	// Probed, unless it is nil, is called after each probe, which may have changed the [Standing].
	Probed func()

	Pool     *memory.Pool
	Audits   *audit.Log
	Requests *measure.Log
	Learner  *learn.Learner // nil to learn nothing
	Dir      *datadir.Dir   // nil to keep nothing
	Log      *slog.Logger
	Now      func() time.Time
	Seed     uint64 // of what the audit picks
}

// Maintainer stands in front of one upstream.
type Maintainer struct {
	Config
	view      atomic.Pointer[view]
	wake      chan struct{}
	assigned  atomic.Pointer[Assignment]
	crowded   atomic.Bool // the pool wants one of its states
	keeper    *memory.Keeper
	forwarded atomic.Int64
	audits    audits
	counters  counters
	reported  reported
	use       use
	inbox     inbox
	listings  wantedListings
	called    atomic.Bool // a request wants the next cycle soon

	// Only Step touches the rest.
	next   struct{ probe, cycle, signs, check, backfill, audit, save, witness time.Time }
	rested time.Time // when the backfill may go on at the earliest
	// soonestCycle is the earliest that a request may call the next cycle for.
	soonestCycle time.Time
	lastTurn     time.Time // when all metrics were last fed
	// failures counts the attempts to reach the upstream since the last that worked.
	failures   int
	retries    map[string]retry
	pieceSizes map[string]*pieceSize // by push-down state
	progress   progress
	ledger     *history.Ledger
	// ruleLateness is by the metric that a rule writes.
	ruleLateness map[string]measured
	// pickedByQuery is when the witness's server lately answered every query but one.
	pickedByQuery []time.Time
	random        *rand.Rand
	disk          disk
}

// New returns a maintainer that forwards everything until it has been stepped.
func New(c Config) *Maintainer {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Audits = cmp.Or(c.Audits, audit.NewLog())
	c.Requests = cmp.Or(c.Requests, measure.NewLog())
	if c.Now == nil {
		c.Now = time.Now
	}
	s := &Maintainer{Config: c, wake: make(chan struct{}, 1), retries: map[string]retry{}, random: rand.New(rand.NewPCG(c.Seed, 0))}
	s.pieceSizes = map[string]*pieceSize{}
	s.counters = newCounters()
	s.keeper = c.Pool.NewKeeper(func() {
		s.crowded.Store(true)
		s.nudge()
	})
	c.Pool.AddSpare(sharedReads{s})
	c.Pool.AddSpare(renderedAnswers{s})
	s.ledger = &history.Ledger{}
	s.ruleLateness = map[string]measured{}
	memo := &series.Memo{}
	c.Pool.AddSpare(memo)
	s.view.Store(newView(0, prom.Profile{}, memo))
	return s
}

func (s *Maintainer) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run steps the maintainer until the context ends.
func (s *Maintainer) Run(ctx context.Context) {
	defer s.save()
	for ctx.Err() == nil {
		timer := time.NewTimer(s.Step(ctx))
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-timer.C:
		}
		timer.Stop()
	}
}

// CatchUp steps the maintainer until nothing is due.
func (s *Maintainer) CatchUp(ctx context.Context) error {
	for ctx.Err() == nil {
		if s.Step(ctx) > 0 {
			return nil
		}
	}
	return ctx.Err()
}

// Backfill steps the maintainer, without resting, until the states of the plan that it has been given have their past.
func (s *Maintainer) Backfill(ctx context.Context) error {
	for {
		if err := s.CatchUp(ctx); err != nil {
			return err
		}
		now := status.Status{Settled: true}
		s.Describe(&now)
		if now.Trouble != "" {
			return errors.New(now.Trouble)
		}
		s.next.backfill = time.Time{}
		s.rested = time.Time{}
		if s.called.Load() {
			s.next.cycle = time.Time{}
		}
		s.next.check = earlier(s.next.check, s.ledger.Due())
		if now.Settled || s.view.Load().plan == nil {
			return s.CatchUp(ctx)
		}
	}
}

// chore is one kind of work, and when it is due.
type chore struct {
	due *time.Time
	do  func(context.Context) error
}

// chores returns what can be done in the present state of things, the most urgent first.
func (s *Maintainer) chores() []chore {
	v := s.view.Load()
	all := []chore{{&s.next.probe, s.probe}}
	if len(v.inputs) > 0 && s.failures == 0 {
		all = append(all, chore{&s.next.signs, s.readSigns})
	}
	if v.plan != nil {
		all = append(all, chore{&s.next.cycle, s.cycle}, chore{&s.next.save, func(context.Context) error { s.save(); return nil }})
	}
	if v.plan != nil && s.failures == 0 && !v.asOf.IsZero() {
		all = append(all, chore{&s.next.check, s.check}, chore{&s.next.audit, s.audit}, chore{&s.next.backfill, s.backfill})
	}
	return all
}

// Step does the most urgent piece of work, and returns how long there is none.
func (s *Maintainer) Step(ctx context.Context) (idle time.Duration) {
	s.takeReported()
	if a := s.assigned.Load(); a != nil {
		s.adopt(*a)
		s.assigned.CompareAndSwap(a, nil)
		return 0
	}
	if s.crowded.Swap(false) {
		s.publish(func(*view) {})
	}
	now := s.Now()
	if s.called.Load() && s.failures == 0 {
		const restOfDashboard = 300 * time.Millisecond
		s.next.cycle = earlier(s.next.cycle, later(s.soonestCycle, now.Add(restOfDashboard)))
	}
	idle = time.Hour
	for _, c := range s.chores() {
		if !now.Before(*c.due) {
			s.attempt(ctx, c.do)
			return 0
		}
		idle = min(idle, c.due.Sub(now))
	}
	return idle
}

// attempt does a piece of work. Its failure, even a panic, leaves the last view in force.
func (s *Maintainer) attempt(ctx context.Context, do func(context.Context) error) {
	work, end := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { s.watchSilence(work, end) })
	err := recovering(func() error { return do(work) })
	if errors.Is(err, prom.ErrOtherServer) || errors.Is(err, prom.ErrServerByQuery) {
		err = s.followServer(work, err)
	}
	end(nil)
	watching.Wait()
	if err != nil && errors.Is(context.Cause(work), errSilent) {
		err = errSilent
		if s.NextServer != nil {
			s.NextServer()
		}
	}
	if err != nil && ctx.Err() == nil {
		s.backOff(err)
	}
}

func recovering(do func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	return do()
}

// backOff leaves an upstream that is failing alone for a while. Whatever comes back may have been
// restarted with other settings, so it is probed before anything is read from it.
func (s *Maintainer) backOff(err error) {
	const first, longest = 500 * time.Millisecond, 8 * time.Second
	if s.failures == 0 {
		s.Log.Warn("cannot feed from the upstream; sealed ranges are still answered", "error", err)
	}
	again := s.Now().Add(min(first<<min(s.failures, 10), longest))
	s.failures++
	s.next.probe = again
	for _, due := range []*time.Time{&s.next.cycle, &s.next.check, &s.next.backfill, &s.next.audit, &s.next.save} {
		*due = later(*due, again)
	}
	s.publish(func(v *view) { v.trouble = err.Error() })
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// publish makes a changed copy of the view the current one.
func (s *Maintainer) publish(change func(v *view)) {
	v := s.view.Load().clone()
	change(v)
	s.commit(v)
}

// commit makes a view the current one, within the budget, and without what has changed meanwhile.
func (s *Maintainer) commit(v *view) {
	if v.plan != nil {
		s.enforceBudget(v)
		s.withhold(v)
	}
	s.reported.mu.Lock()
	defer s.reported.mu.Unlock()
	for _, c := range s.reported.changes {
		v.apply(c)
	}
	s.view.Store(v)
}
