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
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/internal/state/history"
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
	Feed     coverage.Feed // if it is empty, each state has the cheaper

	Learn  bool // plan for the traffic too
	Shadow bool // forward everything, and only compare

	Dir *datadir.Dir // nil to keep nothing
	// Credentials is a digest of what the upstream is read with. What was stored under others is dropped.
	Credentials string

	// NextServer, unless it is nil, is called when the upstream has fallen silent, to turn to a replica.
	NextServer func()

	Log  *slog.Logger
	Now  func() time.Time
	Seed uint64 // of what the audit picks
}

// Sidecar stands in front of one upstream.
type Sidecar struct {
	Config
	view      atomic.Pointer[view]
	wake      chan struct{}
	reloaded  atomic.Pointer[workload.Workload]
	forwarded atomic.Int64
	traffic   traffic
	audits    audits
	counters  counters
	reported  reported

	// Only Step touches the rest.
	next   struct{ probe, learn, plan, cycle, signs, check, backfill, audit, save, witness time.Time }
	rested struct{ plan, backfill time.Time } // when each may be done again at the earliest
	// failures counts the attempts to reach the upstream since the last that worked.
	failures int
	retries  map[string]retry
	portions map[string]*portion // by push-down state
	progress progress
	ledger   *history.Ledger
	// ruleLateness is by the metric that a rule writes.
	ruleLateness map[string]measured
	// pickedByQuery is when the witness's server lately answered every query but one.
	pickedByQuery []time.Time
	learned       []workload.Query
	random        *rand.Rand
	disk          disk
	// planning is not nil while a plan is being made. That happens beside the steps only under Run.
	planning   chan planned
	background context.Context //nolint:containedctx // it is Run's, and outlasts a step's
}

// New returns a sidecar that forwards everything until it has been stepped.
func New(c Config) *Sidecar {
	c.Log, c.Workload = cmp.Or(c.Log, slog.New(slog.DiscardHandler)), cmp.Or(c.Workload, &workload.Workload{})
	if c.Now == nil {
		c.Now = time.Now
	}
	s := &Sidecar{Config: c, wake: make(chan struct{}, 1), retries: map[string]retry{}, random: rand.New(rand.NewPCG(c.Seed, 0))}
	s.traffic.habits, s.portions, s.counters = map[way]*habit{}, map[string]*portion{}, newCounters()
	s.ledger = &history.Ledger{}
	s.ruleLateness = map[string]measured{}
	s.view.Store(newView(nil, prom.Profile{}))
	return s
}

// Reload replaces the workload. States that the new plan has too are kept.
func (s *Sidecar) Reload(w *workload.Workload) {
	s.reloaded.Store(w)
	s.nudge()
}

func (s *Sidecar) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run steps the sidecar until the context ends, or until it meets a fault in its configuration.
func (s *Sidecar) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	s.background = ctx
	defer func() {
		cancel()
		if s.planning != nil {
			<-s.planning
		}
		s.save()
	}()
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
		s.next.backfill = time.Time{}
		s.rested.backfill = time.Time{}
		s.next.check = earlier(s.next.check, s.ledger.Due())
		if status.Backfilled {
			return s.CatchUp(ctx)
		}
	}
}

// configError is a fault that trying again cannot mend.
type configError struct{ error }

// chore is one kind of work, and when it is due.
type chore struct {
	due *time.Time
	do  func(context.Context) error
}

// chores returns what can be done in the present state of things, the most urgent first.
func (s *Sidecar) chores() []chore {
	v, all := s.view.Load(), []chore{{&s.next.probe, s.probe}}
	if v.setting != nil && s.Learn {
		all = append(all, chore{&s.next.learn, func(context.Context) error { s.learn(); return nil }})
	}
	if v.setting != nil && s.planning == nil && s.failures == 0 || v.setting != nil && v.plan == nil {
		all = append(all, chore{&s.next.plan, s.replan})
	}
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
func (s *Sidecar) Step(ctx context.Context) (idle time.Duration, err error) {
	if w := s.reloaded.Swap(nil); w != nil {
		s.Workload, s.next.plan = w, time.Time{}
	}
	s.takeReported()
	select {
	case result := <-s.planning:
		s.planning = nil
		return 0, s.attempt(ctx, func(context.Context) error { return s.conclude(result) })
	default:
	}
	now := s.Now()
	idle = time.Hour
	for _, c := range s.chores() {
		if !now.Before(*c.due) {
			return 0, s.attempt(ctx, c.do)
		}
		idle = min(idle, c.due.Sub(now))
	}
	return idle, nil
}

// attempt does a piece of work. Its failure, even a panic, leaves the last view in force.
func (s *Sidecar) attempt(ctx context.Context, do func(context.Context) error) error {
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
	if fault := (configError{}); errors.As(err, &fault) {
		return fault.error
	}
	if err != nil && ctx.Err() == nil {
		s.backOff(err)
	}
	return nil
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
func (s *Sidecar) backOff(err error) {
	const first, longest = 500 * time.Millisecond, 8 * time.Second
	if s.failures == 0 {
		s.Log.Warn("cannot feed from the upstream; sealed ranges are still answered", "error", err)
	}
	again := s.Now().Add(min(first<<min(s.failures, 10), longest))
	s.failures++
	s.next.probe = again
	for _, due := range []*time.Time{&s.next.learn, &s.next.plan, &s.next.cycle, &s.next.check, &s.next.backfill, &s.next.audit, &s.next.save} {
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
func (s *Sidecar) publish(change func(v *view)) {
	v := s.view.Load().clone()
	change(v)
	s.commit(v)
}

// commit makes a view the current one, within the budget, and without what has changed meanwhile.
func (s *Sidecar) commit(v *view) {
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
