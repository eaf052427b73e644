package timeseries

import (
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
}

type routeKey struct {
	text  string
	grid  coverage.Grid
	exact bool
}

// routes keeps compiled queries, and their rendered answers. It is replaced whenever a query might
// be routed otherwise or a sealed cell is dropped early, so nothing in it outlives its cells.
type routes struct {
	known         routing.Cache[routeKey, *compiled]
	renderedBytes atomic.Int64
}

func (r *routes) clear() {
	r.known.Clear()
	r.renderedBytes.Store(0)
}

func (r *routes) grow(renderedBytes int64) {
	const most = 128 << 20 // however large the budget
	if r.renderedBytes.Add(renderedBytes) > most {
		r.clear()
	}
}

// renderedAnswers implements [memory.Spare].
type renderedAnswers struct{ of *Maintainer }

func (r renderedAnswers) Bytes() int64 { return r.of.view.Load().routes.renderedBytes.Load() }
func (r renderedAnswers) Shrink(int64) { r.of.view.Load().routes.clear() }

func (v *view) keyOf(r Request, now time.Time) routeKey {
	start, step := time.UnixMilli(r.Grid.Start), time.Duration(r.Grid.Step)*time.Millisecond
	if r.Instant {
		step = 0
	}
	return routeKey{text: r.Query, grid: v.plan.Router().Grid(start, step, now.Sub(start))}
}

func (v *view) compile(key routeKey) *compiled {
	const overhead, perByte = 4096, 32
	return v.routes.known.Get(key, func() (*compiled, int64) { return v.route(key), int64(overhead + perByte*len(key.text)) })
}

func (v *view) route(key routeKey) *compiled {
	lowered, err := v.plan.Planner().Lower(workload.Query{Language: workload.PromQL}, key.text)
	c := &compiled{Lowered: lowered, Route: &routing.Route{Source: planfile.FromUpstream, Reason: "it is not valid PromQL"}}
	if err == nil {
		c.Route = v.plan.Router().Route(lowered.Root, key.grid, key.exact, v.usable)
	}
	if c.Plan == nil && err == nil && len(v.evicted) > 0 {
		for _, s := range v.plan.Router().Route(lowered.Root, key.grid, key.exact, nil).States {
			if v.evicted[s.ID] {
				c.Reason = "state " + s.ID + " cannot answer: " + v.faults[s.ID]
			}
		}
	}
	if c.Source == planfile.FromState && !key.grid.Instant && !isPinned(c.Plan) {
		c.rendered = &rendered{}
	}
	return c
}

func isPinned(plan ir.Node) (pinned bool) {
	ir.Walk(plan, func(n ir.Node) {
		if s, ok := n.(*ir.Sample); ok && s.Anchor != ir.Unanchored {
			pinned = true
		}
	})
	return pinned
}
