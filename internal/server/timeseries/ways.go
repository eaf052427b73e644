package timeseries

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/promjson"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

var errPartlyUnsealed = errors.New("the heads hold only some of the newest samples that it reads")

const whyRead = "some of its samples were read from the upstream for it"

// answering is one request under one view.
type answering struct {
	*Maintainer
	Request
	view    *view
	request series.Request
	now     time.Time
	fresh   bool
}

// answer takes the first way that applies to each stretch of a request's range: the planned states,
// the samples that are held, reading those that are not, and forwarding.
func (s *Maintainer) answer(ctx context.Context, v *view, c *compiled, r Request, now time.Time) (Answer, error) {
	a := &answering{Maintainer: s, Request: r, view: v, request: series.Request{Start: r.Grid.Start, End: r.End}, now: now, fresh: v.fresh(now)}
	planned := a.stretchOf(c)
	a.leaveWishes(c)
	if planned.isWhole() && c.Source == planfile.FromState {
		return a.fromStates(ctx, c, planned)
	}
	if r.rehearsal {
		return a.fromWhatIsHeld(ctx, c, planned)
	}
	if state := a.wholeQuery(c); state != nil {
		return a.fromKept(ctx, c, planned, state)
	}
	if c.overSamples == nil {
		return a.fromStates(ctx, c, planned)
	}
	if held := a.stretchOf(c.overSamples); held.isWhole() {
		return a.fromStates(ctx, c.overSamples, held)
	}
	if planned.i < planned.j && c.Source == planfile.FromState {
		return a.fromStates(ctx, c, planned)
	}
	answer, err := a.byReading(ctx, c.overSamples, a.whyNotPlanned(c, planned))
	if errors.Is(err, errNotWorthReading) {
		return a.fromStates(ctx, c, planned)
	}
	return answer, err
}

// leaveWishes asks for the samples that would answer the request, unless the plan's states are to.
func (a *answering) leaveWishes(c *compiled) {
	if c.overSamples == nil {
		return
	}
	plan := c.Plan
	beginsLater := func(s *planfile.State) bool { return s.Kind == coverage.Steps && a.Grid.Start < a.view.oldest(s) }
	// A state that is wider than the query may draw a warning from series that the query leaves out.
	drawsWarning := func(s *planfile.State) bool { return strings.HasPrefix(a.view.faults[s.ID], series.ErrWarning.Error()) }
	if c.Source != planfile.FromState || slices.ContainsFunc(c.States, beginsLater) || slices.ContainsFunc(c.States, drawsWarning) {
		plan = c.Root
	} else if !c.readsSamples() {
		return
	}
	a.wishFor(a.view, a.view.needs(plan, a.Grid, a.request), a.now)
}

// stretch is the longest run [i, j) of a request's instants that one plan can answer.
type stretch struct {
	statuses []store.Status
	least    store.Status // that will do
	i, j     int
}

func (s stretch) isWhole() bool { return s.i < s.j && s.j-s.i == len(s.statuses) }

func (a *answering) stretchOf(c *compiled) (s stretch) {
	if c.Plan == nil {
		return s
	}
	s.statuses = a.view.statuses(c.Plan, a.Grid, a.request, false)
	s.least = store.Unguarded
	// A part that the upstream computes now may only meet cells that it would still agree with.
	// MetricsQL's newest points depend on where the range ends.
	cutShort := a.view.profile.Syntax.MetricsQL && s.statuses[a.Grid.Len-1] == store.Missing
	if a.fresh && c.Source == planfile.FromState && !cutShort {
		s.least = store.Provisional
	}
	s.i, s.j = longestRun(s.statuses, s.least)
	return s
}

// begin returns an answer that lacks only its series.
func (a *answering) begin(c *compiled) Answer {
	answer := Answer{Source: c.Source, Reason: c.Reason, Cause: c.cause, Guarantee: c.Guarantee, AsOf: a.view.asOf, Scalar: c.Scalar}
	answer.fromSamples = c.readsSamples()
	if a.view.profile.WarnsOfSort {
		answer.Warnings = c.Warnings.Range
		if a.Grid.Start == a.End {
			answer.Warnings = c.Warnings.Instant
		}
	}
	if answer.Guarantee.Kind != ir.Exact {
		answer.Infos = []string{"asapd: this answer is approximate (" + answer.Guarantee.String() + ")"}
	}
	return answer
}

func (a *answering) newFromSamples(c *compiled) *fromSamples {
	return &fromSamples{Maintainer: a.Maintainer, view: a.view, root: c.Root, request: a.request, fresh: a.fresh}
}

// byReading computes all instants from samples, of which some are to be read.
func (a *answering) byReading(ctx context.Context, c *compiled, why routing.Why) (answer Answer, err error) {
	answer = a.begin(c)
	samples := a.newFromSamples(c)
	answer.Vector, err = samples.vector(ctx, a.Grid)
	if samples.asked {
		answer.markMixed(because(why.Cause, whyRead+": "+why.Reason))
	}
	answer.AsOf = cmp.Or(samples.asOf, answer.AsOf, a.now)
	if !a.Instant {
		answer.Vector.SortByLabels()
	}
	return answer, err
}

// fromStates answers a stretch by a plan, and the instants around it in the other ways.
func (a *answering) fromStates(ctx context.Context, c *compiled, s stretch) (Answer, error) {
	v := a.view
	switch {
	case c.Plan == nil:
		return forward(c.why()), nil
	case v.profile.Syntax.MetricsQL && (a.Grid.Len == 1 || s.statuses[0] == store.Provisional):
		return forward(because(routing.Unsupported, "the upstream evaluates MetricsQL, which has its own meaning for so short a range")), nil
	case s.i == s.j:
		return forward(v.whyLacking(c, a.Grid, s.statuses, s.least, a.fresh)), nil
	}
	answer := a.begin(c)
	answer.AsOf = cmp.Or(answer.AsOf, time.UnixMilli(a.Grid.At(s.j-1)))
	raw := a.newRaw(v, a.fresh)
	evaluator := v.evaluator(raw, a.request, a.askFor(v.profile, a.request, answer.Warnings))
	compute := func(grid series.Grid) (series.Vector, error) {
		release, err := a.reserve(v, v.needs(c.Plan, grid, a.request), grid)
		if err != nil {
			return series.Vector{}, err
		}
		defer release()
		return evaluator.Vector(ctx, c.Plan, grid)
	}
	var err error
	if c.rendered != nil && a.JSON != nil && s.isWhole() {
		answer.JSON, err = a.render(c, s, compute)
		answer.JSON = promjson.Close(answer.JSON, answer.Warnings, answer.Infos)
		return answer, err
	}
	answer.Vector, err = compute(a.Grid.Slice(s.i, s.j))
	if err != nil {
		return answer, err
	}
	if raw.askedUnsealed && raw.gaveUnsealed {
		return answer, errPartlyUnsealed
	}
	if raw.asked {
		answer.markMixed(because(routing.Edges, "the edges of its windows were read from the upstream"))
	}
	if !s.isWhole() {
		err = a.complete(ctx, c, s, &answer)
	}
	if !a.Instant {
		answer.Vector.SortByLabels()
	}
	return answer, err
}

// render returns the start of the body, with all of the series, from the query's rendering.
func (a *answering) render(c *compiled, s stretch, compute func(series.Grid) (series.Vector, error)) ([]byte, error) {
	sealed := slices.IndexFunc(append(s.statuses, store.Missing), func(s store.Status) bool { return s != store.Sealed })
	c.rendered.usedAt.Store(a.now.UnixNano())
	body, grown, err := c.rendered.appendSeries(promjson.Open(a.JSON, promjson.Matrix), a.Grid, sealed, edition{a.view.asOf, a.view.refills(c)}, compute)
	if grown != 0 {
		a.view.routes.grow(c.rendered, grown)
		a.Pool.Grew()
	}
	return body, err
}

// complete adds the instants around a stretch to its answer: from samples, or else from the upstream.
func (a *answering) complete(ctx context.Context, c *compiled, s stretch, answer *Answer) (err error) {
	anyServer := a.view.profile // it gives whole points, which need not be from the states' replica
	anyServer.Witness = nil
	upstream := a.askFor(anyServer, a.request, answer.Warnings)
	samples := a.newFromSamples(c)
	asked := false
	rest := func(ctx context.Context, query string, grid series.Grid) (series.Vector, error) {
		if c.overSamples != nil {
			if vector, err := samples.vector(ctx, grid); err == nil {
				answer.fromSamples = true
				return vector, nil
			}
		}
		asked = true
		return upstream(ctx, query, grid)
	}
	answer.Vector, err = stitch(ctx, a.Request, answer.Vector, s.i, s.j, rest)
	if asked || samples.asked || !samples.asOf.IsZero() { // then its newest points are from a later moment than the rest
		answer.markMixed(a.view.whyLacking(c, a.Grid, s.statuses, s.least, a.fresh))
	}
	return err
}

// whyNotPlanned says why a query's planned states do not answer all of a request.
func (a *answering) whyNotPlanned(c *compiled, planned stretch) routing.Why {
	if c.Source != planfile.FromState {
		return c.why()
	}
	return a.view.whyLacking(c, a.Grid, planned.statuses, planned.least, a.fresh)
}
