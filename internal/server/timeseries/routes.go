package timeseries

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// compiled is a query that was lowered and routed.
type compiled struct {
	planner.Lowered
	*planner.Route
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
	known                    sync.Map // routeKey to *compiled
	planBytes, renderedBytes atomic.Int64
	room                     atomic.Int64 // for rendered answers
}

// The most that compiled plans and rendered answers take, however large the budget.
const maxPlanBytes, maxRenderedBytes = 24 << 20, 128 << 20

func (r *routes) clear() {
	r.known.Clear()
	r.planBytes.Store(0)
	r.renderedBytes.Store(0)
}

// trim leaves rendered answers no more than some room.
func (r *routes) trim(room int64) {
	r.room.Store(min(room, maxRenderedBytes))
	r.grow(0)
}

func (r *routes) grow(renderedBytes int64) {
	if r.renderedBytes.Add(renderedBytes) > r.room.Load() {
		r.clear()
	}
}

func (v *view) keyOf(r Request, now time.Time) routeKey {
	start, step := time.UnixMilli(r.Grid.Start), time.Duration(r.Grid.Step)*time.Millisecond
	if r.Instant {
		step = 0
	}
	return routeKey{text: r.Query, grid: v.plan.Router().Grid(start, step, now.Sub(start))}
}

func (v *view) compile(key routeKey) *compiled {
	if known, ok := v.routes.known.Load(key); ok {
		c, _ := known.(*compiled)
		return c
	}
	lowered, err := v.setting.Lower(workload.Query{Language: workload.PromQL}, key.text)
	c := &compiled{Lowered: lowered, Route: &planner.Route{Source: planner.FromUpstream, Reason: "it is not valid PromQL"}}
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
	if c.Source == planner.FromState && !key.grid.Instant && !isPinned(c.Plan) {
		c.rendered = &rendered{}
	}
	const overhead, perByte = 4096, 32
	if v.routes.planBytes.Add(int64(overhead+perByte*len(key.text))) > maxPlanBytes {
		v.routes.clear()
	}
	v.routes.known.Store(key, c)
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
