// Package routing rewrites a query to read the states of a plan.
package routing

import (
	"cmp"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/stage3"
)

// Router rewrites queries to read a plan's states. It needs no statistics and is safe for concurrent use.
type Router struct {
	Options
	plan       *planfile.Plan
	index      *coverage.Index
	positions  map[string]int
	heads      map[string][]*planfile.State // by metric
	accuracies accuracies
	winners    map[queryKey]winner
	retentions []time.Duration // the step states', sorted
	grids      []coverage.Grid // the step states' steps and phases
	known      func() known
}

// Options are what a router needs besides a plan.
type Options struct {
	Syntax   promql.Options
	Lookback time.Duration
	// LowerPromQL lowers a query, which may have variables.
	LowerPromQL func(text string) (ir.Node, error)
	// NoStates says why no PromQL state can be fed, if so.
	NoStates string
	// Rewrites returns the candidates of a query that may be matched with states, first the one with an id, unless that is empty.
	Rewrites func(root ir.Node, accuracy ir.Guarantee, first string) iter.Seq[ir.Candidate]
}

// New returns the router of a plan whose states are compiled, and in the order in which they are fed.
func New(p *planfile.Plan, opts Options) *Router {
	r := &Router{Options: opts, plan: p, positions: map[string]int{}, heads: map[string][]*planfile.State{}, accuracies: newAccuracies(), winners: map[queryKey]winner{}}
	r.known = sync.OnceValue(r.indexQueries)
	specs := make([]*coverage.State, len(p.States))
	for i, state := range p.States {
		if scan, ok := state.Spec.Def.(*ir.Scan); ok && state.Kind == coverage.Head {
			r.heads[scan.Table.Name] = append(r.heads[scan.Table.Name], &p.States[i])
		}
		if specs[i], r.positions[state.ID] = state.Spec, i; state.Kind == coverage.Steps {
			r.retentions = append(r.retentions, state.Spec.Retention)
			if g := (coverage.Grid{Step: state.Spec.Step, Phase: state.Spec.Phase}); !slices.Contains(r.grids, g) {
				r.grids = append(r.grids, g)
			}
		}
	}
	slices.Sort(r.retentions)
	r.retentions, r.index = slices.Compact(r.retentions), coverage.NewIndex(specs, opts.Lookback)
	return r
}

// State returns the plan's state with an id, or nil.
func (r *Router) State(id string) *planfile.State {
	if i, ok := r.positions[id]; ok {
		return &r.plan.States[i]
	}
	return nil
}

// Heads returns the plan's heads of a metric.
func (r *Router) Heads(metric string) []*planfile.State { return r.heads[metric] }

// winner is the candidate that Stage 3 chose for a query.
type winner struct {
	candidate string
	scans     bool // it was chosen to be run over the tables
}

// Follow has a query routed by the candidate that the plan records for it.
func (r *Router) Follow(root ir.Node, q *planfile.Query) {
	r.winners[keyOf(root)] = winner{candidate: q.Candidate, scans: q.Source == planfile.FromScan}
}

// Grid describes a request's instants so that requests that are routed alike are described alike.
// A step of 0 is an instant query; age is how long ago the first instant is.
func (r *Router) Grid(start time.Time, step, age time.Duration) coverage.Grid {
	since := time.Duration(start.UnixMilli()) * time.Millisecond
	if step > 0 {
		g := coverage.Grid{Step: step, Phase: (since%step + step) % step}
		if i, _ := slices.BinarySearch(r.retentions, age-step-time.Minute); i < len(r.retentions) {
			g.Range = r.retentions[i]
		}
		return g
	}
	if slices.ContainsFunc(r.grids, func(g coverage.Grid) bool { return since >= 0 && (since-g.Phase)%g.Step == 0 }) {
		return coverage.Grid{Instant: true, Phase: since}
	}
	return coverage.Grid{Instant: true, Phase: -1}
}

// NotVerbatim is why a state does not answer a query in front of VictoriaMetrics.
const NotVerbatim = "the upstream evaluates MetricsQL, so only a state that holds the whole query, on the same grid, can answer it"

// Route is how a query is answered.
type Route struct {
	Source    string
	Plan      ir.Node // nil if the source is the upstream
	States    []*planfile.State
	Guarantee ir.Guarantee
	Reason    string // why not wholly from states
	Candidate string // the id of the rewrite that Plan was made from
	// Planned says of a scan that Plan is the one that Stage 3 chose for it.
	Planned bool
	// Uncovered says that Reason is only that states are lacking, of which [Router.Explain] can say more.
	Uncovered bool
}

// Usable tells the router whether a state may answer now, given what a cover assumes of it.
type Usable func(state *planfile.State, assumes []coverage.Assumption) bool

// Route finds the states that answer a lowered query. With exact, no estimate is used whatever the
// query's accuracy.
func (r *Router) Route(root ir.Node, g coverage.Grid, exact bool, usable Usable) *Route {
	if exact {
		return r.RouteWithin(root, g, ir.Guarantee{}, usable)
	}
	return r.RouteWithin(root, g, r.AccuracyOf(root), usable)
}

// RouteWithin is [Router.Route] for a request that names its own accuracy.
func (r *Router) RouteWithin(root ir.Node, g coverage.Grid, accuracy ir.Guarantee, usable Usable) *Route {
	if coverage.IsTooLarge(root) {
		return &Route{Source: planfile.FromUpstream, Reason: coverage.TooLarge}
	}
	splitter := coverage.NewSplitter()
	won := r.winners[keyOf(root)]
	plans := r.Rewrites(root, accuracy, won.candidate)
	route := r.route(splitter, plans, g, accuracy, usable)
	route.Planned = won.scans && route.Source == planfile.FromScan && route.Candidate == won.candidate
	if route.Source != planfile.FromState && g.Range > 0 { // a shorter state still answers the newer part
		g.Range = 0
		if shorter := r.route(splitter, plans, g, accuracy, usable); len(shorter.States) > len(route.States) || shorter.Source == planfile.FromState {
			return shorter
		}
	}
	return route
}

// RoutePlans is [Router.Route] for a query whose rewrites and accuracy are known, with every state usable.
func (r *Router) RoutePlans(splitter *coverage.Splitter, plans iter.Seq[ir.Candidate], g coverage.Grid, accuracy ir.Guarantee) *Route {
	return r.route(splitter, plans, g, accuracy, nil)
}

// route takes the first candidate that cells answer, or else the first of those that states do most for.
func (r *Router) route(splitter *coverage.Splitter, plans iter.Seq[ir.Candidate], g coverage.Grid, accuracy ir.Guarantee, usable Usable) (best *Route) {
	for c := range plans {
		route := r.routePlan(splitter, c.Plan, g, accuracy, usable)
		if !route.Guarantee.Meets(accuracy) { // each estimate would do alone, but not all together
			route = r.routePlan(splitter, c.Plan, g, ir.Guarantee{}, usable)
		}
		if pass1.NeedsStates(c) && (route.Source != planfile.FromState || !route.Guarantee.Meets(accuracy)) {
			continue
		}
		route.Candidate = c.ID
		if best == nil || route.served() > best.served() {
			best = route
		}
		if best.served() == fromCells {
			break
		}
	}
	return best
}

func (r *Router) routePlan(splitter *coverage.Splitter, root ir.Node, g coverage.Grid, accuracy ir.Guarantee, usable Usable) *Route {
	rt := r.newSearch(splitter, root, accuracy, func(n ir.Node, c coverage.Cover) bool {
		if r.Syntax.MetricsQL && c.State.Kind != coverage.Table && !coverage.Verbatim(root, n, c, g) {
			return false
		}
		return usable == nil || usable(r.State(c.State.ID), c.Assumes)
	})
	found := rt.route(root, g)
	if found.plan != nil {
		found.plan = ir.WithChecks(found.plan, accuracy)
	}
	return r.finish(root, found)
}

// How much states do for a query, the least first.
const (
	notAtAll = iota
	inPart
	fromSamples
	fromCells
)

func (r *Route) served() int {
	switch {
	case len(r.States) == 0:
		return notAtAll
	case r.Source != planfile.FromState:
		return inPart
	case slices.ContainsFunc(r.States, func(s *planfile.State) bool { return s.Kind == coverage.Head }):
		return fromSamples
	}
	return fromCells
}

func (r *Router) finish(root ir.Node, found routed) *Route {
	route := &Route{Source: planfile.FromState, Plan: found.plan}
	switch {
	case len(found.covers) == 0 && !root.Traits().Has(ir.OnGrid):
		return &Route{Source: planfile.FromScan, Plan: root, Reason: "no state covers it"}
	case len(found.covers) == 0 || found.plan == nil:
		reason := r.NoStates
		if o, ok := root.(*ir.Opaque); ok {
			reason = o.Reason
		} else if r.Syntax.MetricsQL && r.NoStates == "" {
			reason = NotVerbatim
		}
		return &Route{Source: planfile.FromUpstream, Reason: cmp.Or(reason, "no state covers it"), Uncovered: reason == ""}
	case found.outside > 0:
		route.Source, route.Reason = planfile.FromBoth, "no state covers a part of it"
		route.Uncovered = true
	}
	for _, c := range found.covers {
		if s := r.State(c.State.ID); !slices.Contains(route.States, s) {
			route.States = append(route.States, s)
		}
	}
	route.Guarantee = ir.GuaranteeOf(found.plan)
	return route
}

// routed is a subplan rewritten to read states.
type routed struct {
	plan    ir.Node // nil if it needs raw samples that no state has
	covers  []coverage.Cover
	outside int // parts that are asked of the upstream, or scanned
}

type place struct {
	node ir.ID
	grid coverage.Grid
}

// search is the routing of one plan.
type search struct {
	*Router
	splitter *coverage.Splitter
	root     ir.Node
	accuracy ir.Guarantee
	accept   func(ir.Node, coverage.Cover) bool
	readsRaw bool // raw samples are at hand, as they are when a state is fed
	done     map[place]routed
}

func (r *Router) newSearch(splitter *coverage.Splitter, root ir.Node, accuracy ir.Guarantee, accept func(ir.Node, coverage.Cover) bool) *search {
	return &search{Router: r, splitter: splitter, root: root, accuracy: accuracy, accept: accept, done: map[place]routed{}}
}

// route covers a subplan as high up as it can, since that leaves the least to compute.
func (rt *search) route(n ir.Node, g coverage.Grid) routed {
	out, ok := rt.done[place{n.ID(), g}]
	if ok {
		return out
	}
	defer func() { rt.done[place{n.ID(), g}] = out }()
	covers := slices.DeleteFunc(rt.index.Covers(rt.splitter, n, g), func(c coverage.Cover) bool {
		return !rt.accept(n, c) || !stage3.Acceptable(rt.root, n, c, rt.accuracy)
	})
	if len(covers) > 0 {
		best := slices.MinFunc(covers, rt.compare)
		out = routed{plan: best.Plan, covers: []coverage.Cover{best}}
		return out
	}
	if other := coverage.Alternative(n); other != nil {
		if parts := rt.compute(other, g); parts.plan != nil && parts.outside == 0 && len(parts.covers) == 2 && !sameCovers(parts, rt.route(n.Inputs()[0], g)) {
			out = parts
			return out
		}
	}
	if out = rt.compute(n, g); !rt.readsRaw && n.ID() != rt.root.ID() && stage3.Forwardable(n) && (out.plan == nil || len(out.covers) == 0 && out.outside > 0) {
		if text, err := promql.Spell(n, rt.Syntax); err == nil {
			out = routed{plan: ir.Opaque{Text: text, Reason: "no state covers it"}.Build(), outside: 1}
		}
	}
	return out
}

func sameCovers(a, b routed) bool {
	return slices.EqualFunc(a.covers, b.covers, func(x, y coverage.Cover) bool { return x.State == y.State })
}

// compute routes a node's inputs, and runs the node itself here.
func (rt *search) compute(n ir.Node, g coverage.Grid) routed {
	switch n := n.(type) {
	case *ir.Scan:
		if n.Table.Metric && !rt.readsRaw && rt.root.Traits().Has(ir.OnGrid) {
			return routed{}
		}
		return routed{plan: n, outside: 1}
	case *ir.Opaque:
		return routed{plan: n, outside: 1}
	}
	var out routed
	inputs := make([]ir.Node, len(n.Inputs()))
	for i, in := range n.Inputs() {
		part := rt.route(in, g.Below(n, i))
		if part.plan == nil {
			return routed{}
		}
		if rt.looksUp(n, i, g) {
			part.outside = 0
		}
		inputs[i], out.outside = part.plan, min(1, out.outside+part.outside)
		for _, c := range part.covers {
			if !slices.ContainsFunc(out.covers, func(known coverage.Cover) bool { return known.State == c.State }) {
				out.covers = append(out.covers, c)
			}
		}
	}
	out.plan = n.WithInputs(inputs...)
	return out
}

// looksUp reports whether an input of n is a small table that a state's groups are joined with. Like the
// rows at the ends of a time range, it is read as part of answering from the state.
func (rt *search) looksUp(n ir.Node, input int, g coverage.Grid) bool {
	_, joins := n.(*ir.Join)
	if !joins || !ir.IsLookup(n.Inputs()[input]) {
		return false
	}
	other := n.Inputs()[1-input]
	return !ir.IsLookup(other) && len(rt.route(other, g).covers) > 0
}

// compare puts the cover that has the least to read first.
func (rt *search) compare(a, b coverage.Cover) int {
	rank := map[coverage.Kind]int{coverage.Panes: 1, coverage.Head: 2}
	x, y := rt.State(a.State.ID), rt.State(b.State.ID)
	if x.Kind == coverage.Table {
		seconds := func(s *planfile.State, c coverage.Cover) float64 {
			if c.ReadsEdges() {
				return s.ReadSeconds + s.EdgeSeconds
			}
			return s.ReadSeconds
		}
		return cmp.Or(cmp.Compare(seconds(x, a), seconds(y, b)), cmp.Compare(x.ID, y.ID))
	}
	perInstant := func(s *planfile.State) float64 {
		return float64(s.Bytes) / float64(2+s.Spec.Retention/max(s.Spec.Step, time.Second))
	}
	if x.Kind == coverage.Panes && y.Kind == coverage.Panes && x.Step != y.Step {
		return cmp.Compare(x.Step, y.Step) // narrower panes have shorter edges, which any head for wider ones holds too
	}
	return cmp.Or(cmp.Compare(rank[x.Kind], rank[y.Kind]), cmp.Compare(x.Rows, y.Rows), cmp.Compare(perInstant(x), perInstant(y)), cmp.Compare(x.ID, y.ID))
}
