package timeseries

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// compiled is a query that was lowered and routed.
type compiled struct {
	planner.Lowered
	*routing.Route
	// rendered is nil if the plan's value at a sealed instant may depend on the request.
	rendered *rendered
	metrics  []string // that it reads
	// understood says that it reads some metric, and has no part that only the upstream can evaluate.
	understood bool
	// overSamples is the same query computed from raw samples alone, or nil if it cannot be.
	overSamples *compiled
	cause       routing.Cause // of Reason
}

// why says why the plan's states do not answer it wholly.
func (c *compiled) why() routing.Why { return routing.Why{Cause: c.cause, Reason: c.Reason} }

func (c *compiled) readsSamples() bool {
	return len(c.States) == 0 || slices.ContainsFunc(c.States, func(s *planfile.State) bool { return s.Kind == coverage.Head })
}

type routeKey struct {
	text     string
	grid     coverage.Grid
	accuracy askedAccuracy
}

// askedAccuracy is the accuracy that a request names, if it does.
type askedAccuracy struct {
	workload.Accuracy
	given bool
}

func (r Request) askedAccuracy() askedAccuracy {
	if r.Accuracy == nil {
		return askedAccuracy{}
	}
	return askedAccuracy{*r.Accuracy, true}
}

// routes keeps compiled queries, and their rendered answers. It is replaced whenever a query might
// be routed otherwise or a sealed cell is dropped early, so nothing in it outlives its cells.
type routes struct {
	known         routing.Cache[routeKey, *compiled]
	contained     routing.Cache[[2]ir.ID, bool] // whether the first scan has the series of the second
	selectors     routing.Cache[string, *ir.Scan]
	wholeQueries  routing.Cache[string, *planfile.State]
	renderedBytes atomic.Int64

	mu         sync.Mutex
	renderings map[*rendered]bool // those that have any bytes
}

// grow records that a rendering has grown.
func (r *routes) grow(one *rendered, bytes int64) {
	const most = 96 << 20 // however large the budget
	r.mu.Lock()
	if r.renderings == nil {
		r.renderings = map[*rendered]bool{}
	}
	r.renderings[one] = true
	r.mu.Unlock()
	if r.renderedBytes.Add(bytes) > most {
		r.shrink(most * 3 / 4)
	}
}

// shrink empties the renderings that were used longest ago, until some bytes are left.
func (r *routes) shrink(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	usedAt := map[*rendered]int64{}
	for one := range r.renderings {
		usedAt[one] = one.usedAt.Load()
	}
	for _, one := range slices.SortedFunc(maps.Keys(usedAt), func(a, b *rendered) int { return cmp.Compare(usedAt[a], usedAt[b]) }) {
		if r.renderedBytes.Load() <= bytes {
			return
		}
		if freed, ok := one.tryEmpty(); ok {
			r.renderedBytes.Add(-freed)
			delete(r.renderings, one)
		}
	}
}

// renderedAnswers implements [memory.Spare].
type renderedAnswers struct{ of *Maintainer }

func (r renderedAnswers) Bytes() int64       { return r.of.view.Load().routes.renderedBytes.Load() }
func (r renderedAnswers) Shrink(bytes int64) { r.of.view.Load().routes.shrink(bytes) }

func (v *view) keyOf(r Request, now time.Time) routeKey {
	start, step := time.UnixMilli(r.Grid.Start), time.Duration(r.Grid.Step)*time.Millisecond
	if r.Instant {
		step = 0
	}
	return routeKey{text: r.Query, grid: v.plan.Router().Grid(start, step, now.Sub(start)), accuracy: r.askedAccuracy()}
}

func (v *view) compile(key routeKey) *compiled {
	const overhead, perByte = 4096, 32
	return v.routes.known.Get(key, func() (*compiled, int64) { return v.route(key), int64(overhead + perByte*len(key.text)) })
}

func (v *view) route(key routeKey) *compiled {
	lowered, err := v.plan.Planner().Lower(workload.Query{Language: workload.PromQL}, key.text)
	c := &compiled{Lowered: lowered, Route: &routing.Route{Source: planfile.FromUpstream, Reason: "it is not valid PromQL"}}
	accuracy := v.plan.Guarantee(key.accuracy.Accuracy)
	if err == nil && !key.accuracy.given {
		accuracy = v.plan.Router().AccuracyOf(lowered.Root)
	}
	if err == nil {
		c.Route = v.plan.Router().RouteWithin(lowered.Root, key.grid, accuracy, v.usable)
	}
	if c.Source != planfile.FromState {
		c.cause = routing.Unsupported
	}
	if c.Uncovered && !hasNode(lowered.Root, isOpaque) {
		why := v.plan.Router().Explain(lowered.Root, key.grid)
		c.cause, c.Reason = why.Cause, why.Reason
	}
	if c.Plan == nil && err == nil && len(v.evicted) > 0 {
		for _, s := range v.plan.Router().RouteWithin(lowered.Root, key.grid, accuracy, nil).States {
			if v.evicted[s.ID] {
				c.Reason = "state " + s.ID + " cannot answer: " + v.faults[s.ID]
				c.cause = routing.FaultyState
			}
		}
	}
	if err != nil || coverage.IsTooLarge(lowered.Root) {
		return c
	}
	c.metrics = metricsIn(lowered.Root)
	c.understood = len(c.metrics) > 0 && !hasNode(lowered.Root, isOpaque)
	if v.plan.Planner().Pulls() && c.understood {
		c.overSamples = &compiled{Lowered: lowered, Route: &routing.Route{Source: planfile.FromState, Plan: lowered.Root}, metrics: c.metrics}
	}
	for _, one := range []*compiled{c, c.overSamples} {
		if one != nil && one.Source == planfile.FromState && !key.grid.Instant && !hasNode(one.Plan, isPinned) {
			one.rendered = &rendered{}
		}
	}
	return c
}

// refills returns a number that changes when sealed samples of a query's metrics have been read anew.
func (v *view) refills(c *compiled) (sum int64) {
	for _, metric := range c.metrics {
		sum += v.refilled[metric]
	}
	return sum
}

// hasNode reports whether any node of a plan passes a test.
func hasNode(plan ir.Node, test func(ir.Node) bool) (found bool) {
	ir.Walk(plan, func(n ir.Node) { found = found || test(n) })
	return found
}

func isOpaque(n ir.Node) bool {
	_, opaque := n.(*ir.Opaque)
	return opaque
}

func isPinned(n ir.Node) bool {
	sample, ok := n.(*ir.Sample)
	return ok && sample.Anchor != ir.Unanchored
}

// ordersSeries reports whether a node may give the order of an instant query's series a meaning.
func ordersSeries(n ir.Node) bool {
	switch n.(type) {
	case *ir.Sort, *ir.Limit:
		return true
	}
	return false
}
