package planner

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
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

// Planner plans workloads. It reads no source itself: it is told about the upstream, and handed statistics.
type Planner struct {
	Upstream Upstream
	// Statistics may be nil. Sizes are then assumed.
	Statistics Statistics
	Catalog    ir.Catalog // may be nil if no query is SQL

	// Feed is the one feed that PromQL states may have. If it is empty, each has the cheaper.
	Feed  coverage.Feed
	Costs stage3.Costs
	// Batch says that each SQL query is answered once, so that its states must pay for themselves at once.
	Batch bool
	// ForExport says that another engine is to run the plan, which holds no samples for what nobody foresaw.
	ForExport bool
	// Fixed, unless it is nil, is the PromQL part of the plan. It stays as it is while the upstream
	// cannot be asked for statistics, and only the states of tables are chosen.
	Fixed *planfile.Plan
	// Explored, unless it is nil, keeps what Pass 1 makes of each SQL query.
	Explored *Explored

	// Disabled names the rules of Pass 1 that are switched off. [CheckRules] checks them.
	Disabled []string
}

// Upstream is what planning needs to know of the server that answers PromQL.
type Upstream struct {
	Address, Tenant string // part of each state's id
	Syntax          promql.Options

	Semantics      series.Semantics
	ScrapeInterval time.Duration
	// Lateness is how late its samples may arrive. A workload may set another, down to LeastLateness.
	Lateness, LeastLateness time.Duration

	// NoPull says why nothing can be computed from its samples, and NoStates why it can feed no state at all.
	NoPull, NoStates string
}

// DefaultUpstream is a current Prometheus with its default settings.
func DefaultUpstream() Upstream {
	return Upstream{Semantics: series.Semantics{Lookback: 5 * time.Minute}, ScrapeInterval: 15 * time.Second, Lateness: time.Minute}
}

// Statistics tells how many series there are. An error fails the planning, unless it is [ErrNotCounted].
type Statistics interface {
	// Series lists a selector's series over the recent past.
	Series(ctx context.Context, selector string, past time.Duration) ([]labelset.Set, error)
	// Evaluate answers PromQL at the present. Where all states are pushed down, series are counted
	// with it instead of being listed.
	Evaluate(ctx context.Context, query string) (series.Vector, error)
}

// ErrNotCounted says that one selector's series cannot be counted. Their number is assumed.
var ErrNotCounted = errors.New("its series cannot be counted")

// Plan is a record of decisions that is ready to be served.
type Plan struct {
	planfile.Plan

	planner  *Planner
	router   *routing.Router
	workload *workload.Workload // nil for a plan that was loaded
}

// Planner returns what made or loaded the plan.
func (p *Plan) Planner() *Planner { return p.planner }

// Router returns what routes requests through the plan.
func (p *Plan) Router() *routing.Router { return p.router }

// Guarantee returns the weakest guarantee that meets an accuracy, at the confidence of the plan's workload.
func (p *Plan) Guarantee(a workload.Accuracy) ir.Guarantee {
	if p.workload != nil {
		return Accuracy(a, p.workload.Confidence)
	}
	return Accuracy(a, new(1-cmp.Or(p.Accuracy.Delta, 1-DefaultConfidence)))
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
