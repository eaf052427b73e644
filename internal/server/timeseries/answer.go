package timeseries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/promjson"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/store"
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
	// Accuracy, if set, is asked for in place of the query's own.
	Accuracy *workload.Accuracy
	// JSON, if it is not nil, asks for the answer as the API's body, appended to this buffer.
	JSON []byte

	rehearsal bool // see [Maintainer.Rehearse]
}

// Answer is what became of a request. If its source is the upstream, it has only a reason, and the
// request is to be forwarded as it came.
type Answer struct {
	Source    string
	Reason    string
	Cause     routing.Cause // the kind of reason, for PromQL
	Guarantee ir.Guarantee
	AsOf      time.Time

	JSON            []byte // if it was asked for; otherwise the rest
	Vector          series.Vector
	Scalar          bool
	Warnings, Infos []string

	keeping     *keeping
	fromSamples bool // wholly or in part
}

func because(cause routing.Cause, reason string) routing.Why {
	return routing.Why{Cause: cause, Reason: reason}
}

func forward(why routing.Why) Answer {
	return Answer{Source: planfile.FromUpstream, Reason: why.Reason, Cause: why.Cause}
}

// markMixed says that the upstream had a part in the answer.
func (a *Answer) markMixed(why routing.Why) {
	a.Source = planfile.FromBoth
	a.Cause, a.Reason = why.Cause, why.Reason
}

// Answer answers a request from states as far as it can prove that right. It never fails: whatever
// goes wrong here, the upstream is the one to answer.
func (s *Maintainer) Answer(ctx context.Context, r Request) (a Answer) {
	defer func() {
		if p := recover(); p != nil {
			s.Log.Error("a query is forwarded after an internal error", "query", r.Query, "error", p)
			a = forward(because(routing.Failed, "an internal error"))
		}
	}()
	v, now := s.view.Load(), s.Now()
	if v.plan == nil {
		return forward(because(routing.NoPlan, cmp.Or(v.trouble, "the states are not planned yet")))
	}
	if now.Before(v.distrusted[r.Query]) {
		return forward(because(routing.Audit, "audits found that its answers differ from the upstream's"))
	}
	if v.profile.AlignsRanges && !r.Instant && r.Grid.Start%r.Grid.Step != 0 {
		return forward(because(routing.OtherStep, "the upstream moves a range's start to a multiple of its step"))
	}
	key, seen := v.keyOf(r, now), r
	seen.JSON = nil
	c := v.compile(key)
	s.noteUse(v, c.metrics, now)
	if s.Shadow && !r.rehearsal {
		return s.inShadow(seen, c)
	}
	if r.JSON != nil { // then no cell outlives this call
		v = v.withScratch()
		defer v.scratch.Release()
	}
	if repeated, ok := v.reads.repeat(r, now); ok && r.JSON != nil {
		s.learn(seen, 0)
		return repeated
	}
	a, err := s.answer(ctx, v, c, r, now)
	if errors.Is(err, summaries.ErrAssumption) {
		key.accuracy = askedAccuracy{given: true}
		a, err = s.answer(ctx, v, v.compile(key), r, now)
	}
	if err != nil {
		return forward(because(routing.Failed, err.Error()))
	}
	if a.Source == planfile.FromUpstream {
		return a
	}
	s.audits.offer(seen)
	var unplanned time.Duration
	if a.fromSamples {
		s.counters.fromSamples.Inc()
		unplanned = s.Now().Sub(now)
	}
	s.learn(seen, unplanned)
	if r.JSON != nil && a.JSON == nil {
		a.JSON, a.Vector = promjson.Append(r.JSON, promjson.ShapeOf(r.Instant, a.Scalar), a.Vector, a.Warnings, a.Infos), series.Vector{}
		if v.isRepeatable(c, r, a) {
			v.reads.keepBody(r, a, now)
		}
	}
	return a
}

// Reply is what the upstream made of a request that was passed on.
type Reply struct {
	Took time.Duration
	// Body is nil unless the answer keeps it, and it came whole with status 200. Encoding is its Content-Encoding.
	Body     []byte
	Encoding string
}

// Forwarded tells the maintainer of the reply to a request that it had no answer for.
func (s *Maintainer) Forwarded(r Request, a Answer, reply Reply) {
	s.forwarded.Add(1)
	s.learn(r, reply.Took)
	if a.Keeps() && reply.Body != nil {
		s.keep(a.keeping, r.Grid, reply.Body, reply.Encoding)
	}
}

func (s *Maintainer) learn(r Request, forwarding time.Duration) {
	if r.rehearsal { // the request itself is counted when it has been forwarded
		return
	}
	if r.Instant {
		r.Grid.Step = 0
	}
	s.Learner.SawPromQL(r.Query, r.Grid, r.End, s.Now(), forwarding)
}

// evaluator returns an evaluator for one request.
func (v *view) evaluator(raw samples.Source, request series.Request, upstream askUpstream) *series.Evaluator {
	const leastCells, mostCells = 4 << 20, 50_000_000 // the most is Prometheus's own default limit on samples
	return series.NewEvaluator(series.Env{
		Semantics: v.profile.Semantics, Request: request, Raw: raw, States: v, Upstream: upstream, Memo: v.memo,
		MaxCells: min(mostCells, max(v.plan.Budget/64, leastCells)),
	})
}

type askUpstream = func(ctx context.Context, query string, grid series.Grid) (series.Vector, error)

// askFor returns what asks the upstream for a part of a request. An answer with another warning than those expected fails.
func (s *Maintainer) askFor(profile prom.Profile, request series.Request, expected []string) askUpstream {
	return func(ctx context.Context, query string, grid series.Grid) (series.Vector, error) {
		query, err := promql.Pin(query, time.UnixMilli(request.Start), time.UnixMilli(request.End))
		if err != nil {
			return series.Vector{}, err
		}
		result, err := s.Upstream.Piece(ctx, profile, prom.Piece{Query: query, Grid: grid, From: request.Start, To: request.End, Cached: true})
		if result.Partial || slices.ContainsFunc(result.Warnings, func(w string) bool { return !slices.Contains(expected, w) }) {
			return series.Vector{}, series.ErrWarning
		}
		return result.Vector, err
	}
}

// stitch adds the upstream's answers for the instants before and after positions [i, j).
func stitch(ctx context.Context, r Request, middle series.Vector, i, j int, upstream askUpstream) (series.Vector, error) {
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
func (v *view) whyLacking(c *compiled, grid series.Grid, statuses []store.Status, least store.Status, fresh bool) routing.Why {
	first := slices.IndexFunc(statuses, func(s store.Status) bool { return s < least })
	t := grid.At(first)
	for _, s := range c.States {
		if fault := v.faults[s.ID]; fault != "" && t >= v.oldest(s) {
			return because(routing.FaultyState, fmt.Sprintf("state %s cannot be fed: %s", s.ID, fault))
		}
		if v.isWithheld(s.ID, t, t) {
			return because(routing.History, "the upstream's history may have changed, and is being compared with the states'")
		}
	}
	trouble := ""
	if v.trouble != "" {
		trouble = ": " + v.trouble
	}
	switch {
	case t > v.sealedUpTo() && v.timing.Staleness == 0:
		return because(routing.Stale, "staleness is 0, so the newest instants are asked of the upstream")
	case t > v.sealedUpTo() && c.Source != planfile.FromState:
		return c.why()
	case v.asOf.IsZero():
		return because(routing.Backfilling, "the states have not been fed since the start"+trouble)
	case t > v.sealedUpTo() && !fresh:
		return because(routing.Stale, "the feed has stalled"+trouble)
	case t > v.sealedUpTo():
		return because(routing.OutOfRange, "it reaches past the states' newest instant")
	case slices.ContainsFunc(c.States, func(s *planfile.State) bool { return t < v.oldest(s) || s.Kind == coverage.Head }):
		return because(routing.OutOfRange, "it reaches back before the states begin")
	}
	return because(routing.Backfilling, "the states are still being backfilled for some of its instants")
}
