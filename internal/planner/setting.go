package planner

import (
	"cmp"
	"context"
	"runtime/debug"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// What holds where neither a flag nor the workload says.
const (
	DefaultMemory     = 1 << 30
	DefaultStaleness  = 15 * time.Second
	DefaultConfidence = 0.99
)

// Setting is what a workload is planned for.
type Setting struct {
	Upstream, Tenant string // part of each state's id
	Profile          prom.Profile
	// Series lists a selector's series over the recent past. Without it, sizes are assumed.
	Series func(ctx context.Context, selector string, past time.Duration) ([]labelset.Set, error)
	// Ask evaluates PromQL upstream, at the present. Where all states are pushed down, series are
	// counted with it instead of being listed.
	Ask func(ctx context.Context, query string) (series.Vector, error)
	// Feed is the one feed that PromQL states may have. If it is empty, each has the cheaper.
	Feed    coverage.Feed
	Catalog ir.Catalog // may be nil if no query is SQL
	Costs   stage3.Costs
	// Batch says that each SQL query is answered once, so that its states must pay for themselves at once.
	Batch bool

	disabled []string // rules of Pass 1
}

// CollectSeldom is for a process that only plans. Planning makes many small nodes and keeps most,
// so at Go's usual pace a quarter of its time goes to looking at them. It returns the pace before.
func CollectSeldom() (gcPercent int) {
	const seldom = 400
	return debug.SetGCPercent(seldom)
}

func orDefault[T int64 | float64 | time.Duration | workload.Accuracy](given *T, byDefault T) T {
	if given == nil {
		return byDefault
	}
	return *given
}

// Memory returns a workload's budget.
func Memory(w *workload.Workload) int64 { return orDefault(w.Memory, DefaultMemory) }

// Timing is how states follow the upstream.
type Timing struct {
	Staleness time.Duration // how old the newest points may be
	Lateness  time.Duration // how late a sample may arrive
}

// TimingOf returns a workload's timing in front of an upstream.
func TimingOf(w *workload.Workload, p prom.Profile) Timing {
	return Timing{orDefault(w.Staleness, DefaultStaleness), max(orDefault(w.Lateness, p.Lateness), p.LatencyOffset)}
}

// Timing returns the timing that a plan is served with: the workload's, or else what the plan, which
// may be nil, was made with.
func (p *Plan) Timing(w workload.Workload, profile prom.Profile) Timing {
	if p != nil {
		w.Staleness, w.Lateness = cmp.Or(w.Staleness, (*time.Duration)(p.Staleness)), cmp.Or(w.Lateness, (*time.Duration)(p.Lateness))
	}
	return TimingOf(&w, profile)
}

// Cycle returns how often states are fed. What is left of the staleness is for the feeding itself.
func (t Timing) Cycle() time.Duration {
	return min(max(cmp.Or(t.Staleness, DefaultStaleness)*3/5, 250*time.Millisecond), time.Minute)
}

// Unsealed returns the stretch of time that each cycle reads and computes.
func (t Timing) Unsealed() time.Duration { return t.Cycle() + t.Lateness + t.Staleness }

// Accuracy returns an accuracy as the weakest guarantee that meets it.
func Accuracy(a workload.Accuracy, confidence *float64) ir.Guarantee {
	delta := 1 - orDefault(confidence, DefaultConfidence)
	switch a.Kind {
	case workload.Relative:
		return ir.Guarantee{Kind: ir.RelativeError, Epsilon: a.Epsilon, Delta: delta}
	case workload.Rank:
		return ir.Guarantee{Kind: ir.RankError, Epsilon: a.Epsilon, Delta: delta}
	case workload.BestEffort:
		return ir.Guarantee{Kind: ir.NoGuarantee}
	case workload.Exact:
	}
	return ir.Guarantee{}
}
