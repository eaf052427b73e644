package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/promjson"
	"github.com/asapd/asapd/internal/store"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
	"github.com/asapd/asapd/workload"
)

// Request is a PromQL query.
type Request struct {
	Query   string
	Grid    series.Grid
	End     int64 // as asked, which may lie past the grid's last instant
	Instant bool
}

// Answer is what became of a request. If its source is the upstream, it has only a reason, and the
// request is to be forwarded as it came.
type Answer struct {
	Source    string
	Reason    string
	Guarantee ir.Guarantee
	AsOf      time.Time

	Vector          series.Vector
	Scalar          bool
	Warnings, Infos []string
}

// AppendJSON appends the answer to a request as Prometheus's API has it.
func (a *Answer) AppendJSON(out []byte, r Request) []byte {
	return promjson.Append(out, promjson.ShapeOf(r.Instant, a.Scalar), a.Vector, a.Warnings, a.Infos)
}

// Forwarded tells the sidecar how long the upstream took over a request.
func (s *Sidecar) Forwarded(Request, time.Duration) {}

func forward(reason string) Answer { return Answer{Source: planner.FromUpstream, Reason: reason} }

// compiled is a query that was lowered and routed.
type compiled struct {
	planner.Lowered
	*planner.Route
}

type routeKey struct {
	text  string
	grid  coverage.Grid
	exact bool
}

// routes keeps compiled queries for as long as they would be routed the same.
type routes struct {
	known sync.Map // routeKey to *compiled
	bytes atomic.Int64
}

func (v *view) compile(key routeKey) *compiled {
	if known, ok := v.routes.known.Load(key); ok {
		c, _ := known.(*compiled)
		return c
	}
	lowered, err := v.setting.Lower(workload.Query{Language: workload.PromQL}, key.text)
	c := &compiled{lowered, &planner.Route{Source: planner.FromUpstream, Reason: "it is not valid PromQL"}}
	if err == nil {
		c.Route = v.plan.Router().Route(lowered.Root, key.grid, key.exact, v.usable)
	}
	const overhead, perByte, most = 4096, 32, 24 << 20
	if v.routes.bytes.Add(int64(overhead+perByte*len(key.text))) > most {
		v.routes.known.Clear()
		v.routes.bytes.Store(0)
	}
	v.routes.known.Store(key, c)
	return c
}

// Answer answers a request from states as far as it can prove that right. It never fails: whatever
// goes wrong here, the upstream is the one to answer.
func (s *Sidecar) Answer(ctx context.Context, r Request) (a Answer) {
	defer func() {
		if p := recover(); p != nil {
			s.Log.Error("a query is forwarded after an internal error", "query", r.Query, "error", p)
			a = forward("an internal error")
		}
	}()
	v, now := s.view.Load(), s.Now()
	if v.plan == nil {
		return forward(cmp.Or(v.trouble, "the states are not planned yet"))
	}
	start, step := time.UnixMilli(r.Grid.Start), time.Duration(r.Grid.Step)*time.Millisecond
	if r.Instant {
		step = 0
	}
	key := routeKey{text: r.Query, grid: v.plan.Router().Grid(start, step, now.Sub(start))}
	a, err := s.answer(ctx, v, v.compile(key), r, v.fresh(now))
	if key.exact = true; errors.Is(err, summaries.ErrAssumption) {
		a, err = s.answer(ctx, v, v.compile(key), r, v.fresh(now))
	}
	if err != nil {
		return forward(err.Error())
	}
	return a
}

func (s *Sidecar) answer(ctx context.Context, v *view, c *compiled, r Request, fresh bool) (Answer, error) {
	if c.Plan == nil {
		return forward(c.Reason), nil
	}
	request, least := series.Request{Start: r.Grid.Start, End: r.End}, store.Sealed
	if fresh {
		least = store.Provisional
	}
	statuses := v.statuses(c.Plan, r.Grid, request, false)
	i, j := longestRun(statuses, least)
	if i == j {
		return forward(v.whyLacking(c, r.Grid, statuses, least)), nil
	}
	a := Answer{Source: c.Source, Reason: c.Reason, Guarantee: c.Guarantee, AsOf: v.asOf, Scalar: c.Scalar}
	if v.setting.Profile.WarnsOfSort {
		if a.Warnings = c.Warnings.Range; r.Grid.Start == r.End {
			a.Warnings = c.Warnings.Instant
		}
	}
	upstream := func(ctx context.Context, query string, grid series.Grid) (series.Vector, error) {
		query, err := promql.Pin(query, time.UnixMilli(request.Start), time.UnixMilli(request.End))
		if err != nil {
			return series.Vector{}, err
		}
		result, err := s.Upstream.Query(ctx, query, grid)
		if result.Partial || slices.ContainsFunc(result.Warnings, func(w string) bool { return !slices.Contains(a.Warnings, w) }) {
			return series.Vector{}, series.ErrWarning
		}
		return result.Vector, err
	}
	raw := s.newRaw(v, fresh)
	const mostCells = 50_000_000 // Prometheus's own default limit on samples
	evaluator := series.NewEvaluator(series.Env{
		Semantics: v.setting.Profile.Semantics, Request: request, Raw: raw, States: v, Upstream: upstream,
		MaxCells: min(mostCells, max(v.plan.Budget/32, 4<<20)),
	})
	var err error
	if a.Vector, err = evaluator.Vector(ctx, c.Plan, r.Grid.Slice(i, j)); err != nil {
		return a, err
	}
	if raw.asked {
		a.Source, a.Reason = planner.FromBoth, "the edges of its windows were read from the upstream"
	}
	if j-i < r.Grid.Len {
		a.Source, a.Reason = planner.FromBoth, v.whyLacking(c, r.Grid, statuses, least)
		if a.Vector, err = stitch(ctx, r, a.Vector, i, j, upstream); err != nil {
			return a, err
		}
	}
	if !r.Instant {
		a.Vector.SortByLabels()
	}
	if a.Guarantee.Kind != ir.Exact {
		a.Infos = append(a.Infos, "asapd: this answer is approximate ("+a.Guarantee.String()+")")
	}
	return a, nil
}

// stitch adds the upstream's answers for the instants before and after positions [i, j).
func stitch(ctx context.Context, r Request, middle series.Vector, i, j int, upstream func(context.Context, string, series.Grid) (series.Vector, error)) (series.Vector, error) {
	var pieces []series.Series
	for _, part := range [][2]int{{0, i}, {i, j}, {j, r.Grid.Len}} {
		v := middle
		if part[0] == part[1] {
			continue
		}
		if part[0] != i {
			var err error
			if v, err = upstream(ctx, r.Query, r.Grid.Slice(part[0], part[1])); err != nil {
				return v, err
			}
		}
		for _, s := range v.Series {
			s.From += part[0]
			pieces = append(pieces, s)
		}
	}
	return series.Vector{Grid: r.Grid, Series: series.Merge(pieces)}, nil
}

// whyLacking says why the states cannot answer for some instants.
func (v *view) whyLacking(c *compiled, grid series.Grid, statuses []store.Status, least store.Status) string {
	first := slices.IndexFunc(statuses, func(s store.Status) bool { return s < least })
	t := grid.At(first)
	for _, s := range c.States {
		if fault := v.faults[s.ID]; fault != "" && t >= v.oldest(s) {
			return fmt.Sprintf("state %s cannot be fed: %s", s.ID, fault)
		}
	}
	switch {
	case t > v.sealedUpTo() && v.timing.Staleness == 0:
		return "staleness is 0, so the newest instants are asked of the upstream"
	case t > v.sealedUpTo() && least == store.Sealed:
		return "the feed has stalled" + map[bool]string{true: ": " + v.trouble}[v.trouble != ""]
	case t > v.sealedUpTo():
		return "it reaches past the states' newest instant"
	case slices.ContainsFunc(c.States, func(s *planner.State) bool { return t < v.oldest(s) || s.Kind == coverage.Head }):
		return "it reaches back before the states begin"
	}
	return "the states are still being backfilled for some of its instants"
}
