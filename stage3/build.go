package stage3

import (
	"fmt"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// builder turns queries and candidates into a problem.
type builder struct {
	problem
	prefetcher
	model    *Model
	splitter *coverage.Splitter
	index    *coverage.Index
	byKey    map[string]int
	byState  map[*coverage.State]int
	goals    map[goalKey]*goal
	asked    map[goalKey]int
	// forRanges are the candidates that hold samples for ranges, by metric.
	forRanges map[string][]*coverage.State
}

type goalKey struct {
	node ir.ID
	grid coverage.Grid
	// An estimate is good enough only in some surroundings, so an inexact query shares no goals.
	root     ir.ID
	accuracy ir.Guarantee
}

func newBuilder(splitter *coverage.Splitter, model *Model, candidates []*coverage.State, budget float64) *builder {
	b := &builder{
		model: model, splitter: splitter, problem: problem{budget: budget},
		byKey: map[string]int{}, byState: map[*coverage.State]int{}, goals: map[goalKey]*goal{}, asked: map[goalKey]int{},
	}
	b.forRanges = map[string][]*coverage.State{}
	for _, s := range candidates {
		if scan, ok := s.Def.(*ir.Scan); ok && s.ForRanges {
			b.forRanges[scan.Table.Name] = append(b.forRanges[scan.Table.Name], s)
		}
	}
	for _, s := range candidates {
		b.facilityOf(s)
	}
	var states []*coverage.State
	for i, f := range b.facilities {
		if f.state != nil {
			states = append(states, f.state)
			b.offerPushDown(i)
		}
	}
	b.index = coverage.NewIndex(states, model.Lookback)
	return b
}

// offerPushDown lets a state be opened without its heads, at the upstream's price. The two share
// their covers, so only the first is in the index.
func (b *builder) offerPushDown(i int) {
	if f := b.facilities[i]; b.model.Only == "" && f.state.Pushable() && b.model.buckets(f.state.Def) == 0 {
		pushed := *f.state
		pushed.Feed = coverage.PushDown
		twin := b.open(facility{state: &pushed, upkeep: b.model.Upkeep(&pushed), bytes: f.bytes, twin: true}, nil)
		b.facilities[i].pushed = twin
	}
}

func (b *builder) facilityOf(s *coverage.State) int {
	if i, ok := b.byState[s]; ok {
		return i
	}
	key := fmt.Sprint(s.Key(), s.Retention, s.ForRanges)
	if i, ok := b.byKey[key]; ok {
		return i
	}
	var needs []int
	for _, need := range coverage.Needs(s, b.model.Lookback) {
		needs = append(needs, b.facilities[b.facilityOf(need)].closure...)
	}
	if s.Kind == coverage.Head && !b.isReadAnyway(s.Def) {
		if _, ok := b.byKey[s.Key()]; !ok {
			b.byKey[s.Key()] = b.open(facility{upkeep: b.model.Feed(s)}, nil)
		}
		needs = append(needs, b.byKey[s.Key()])
	}
	if a, ok := s.Def.(*ir.Aggregate); ok && s.Kind == coverage.Table {
		needs = b.columnFeeds(a)
	}
	own := *s
	own.ID = fmt.Sprint("c", len(b.facilities))
	f := facility{state: &own, upkeep: b.model.Upkeep(s), bytes: b.model.Bytes(s)}
	if s.Kind == coverage.Steps && b.isReadAnyway(s.Def) {
		f.upkeep = b.model.upkeepBesideSamples(s, f.upkeep, f.bytes)
	}
	i := b.open(f, needs)
	b.byKey[key], b.byState[&own] = i, i
	return i
}

// isReadAnyway reports whether all samples of a plan are among those that dashboards want held.
func (b *builder) isReadAnyway(root ir.Node) bool {
	all := true
	ir.Walk(root, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			holds := func(held *coverage.State) bool { return coverage.ScanContains(held.Def, scan) }
			all = all && slices.ContainsFunc(b.forRanges[scan.Table.Name], holds)
		}
	})
	return all
}

func (b *builder) open(f facility, needs []int) int {
	i := len(b.facilities)
	f.closure = append(needs, i)
	slices.Sort(f.closure)
	f.closure = slices.Compact(f.closure)
	b.facilities = append(b.facilities, f)
	return i
}

// demandOf adds a query, and returns its demand. Equal queries are one demand.
func (b *builder) demandOf(q Query) int {
	key := goalKey{node: q.Plan().ID(), grid: q.Grid, accuracy: q.Accuracy}
	if i, ok := b.asked[key]; ok {
		b.demands[i].frequency += q.Frequency
		return i
	}
	root := &goal{alternatives: []alternative{{cost: never}}}
	answer := b.model.answer(q.Plan(), q.Grid)
	for i, c := range searched(q) {
		if i == 0 || !c.Plan.Traits().Has(ir.OnGrid) && !ir.Estimates(c.Plan) && !pass1.NeedsStates(c) {
			root.alternatives[0].cost = min(root.alternatives[0].cost, b.model.withoutStates(q, c.Plan))
		}
		root.alternatives = append(root.alternatives, alternative{cost: answer, parts: []*goal{b.goalOf(c.Plan, c.Plan, b.contextOf(q, c.Plan))}})
	}
	i := len(b.demands)
	b.asked[key], b.demands = i, append(b.demands, demand{root, q.Frequency, q.Grid.Instant})
	b.enrol(root, i, map[*goal]bool{})
	return i
}

// contextOf returns what the goals of one of a query's plans have in common.
func (b *builder) contextOf(q Query, plan ir.Node) goalKey {
	if q.Accuracy.Kind != ir.Exact || b.model.Verbatim {
		return goalKey{grid: q.Grid, root: plan.ID(), accuracy: q.Accuracy}
	}
	return goalKey{grid: q.Grid}
}

func (b *builder) enrol(g *goal, demand int, seen map[*goal]bool) {
	if seen[g] {
		return
	}
	seen[g] = true
	for _, w := range g.alternatives {
		for _, i := range w.facilities {
			if f := &b.facilities[i]; len(f.users) == 0 || f.users[len(f.users)-1] != demand {
				f.users = append(f.users, demand)
			}
		}
		for _, i := range w.reads {
			if f := &b.facilities[i]; len(f.readers) == 0 || f.readers[len(f.readers)-1] != demand {
				f.readers = append(f.readers, demand)
			}
		}
		for _, part := range w.parts {
			b.enrol(part, demand, seen)
		}
	}
}

func (b *builder) goalOf(root, n ir.Node, key goalKey) *goal {
	key.node = n.ID()
	if g := b.goals[key]; g != nil {
		return g
	}
	g := &goal{}
	b.goals[key] = g
	for _, cover := range b.coversOf(root, n, key) {
		w := b.throughCover(n, cover, key.grid)
		g.alternatives = append(g.alternatives, w)
		if twin := b.facilities[b.byState[cover.State]].pushed; twin > 0 {
			g.alternatives = append(g.alternatives, alternative{cost: w.cost, facilities: b.facilities[twin].closure, reads: b.facilities[twin].closure})
		}
	}
	if other := coverage.Alternative(n); other != nil {
		g.alternatives = append(g.alternatives, alternative{parts: []*goal{b.goalOf(root, other, key)}})
	}
	if n.ID() != root.ID() && Forwardable(n) {
		g.alternatives = append(g.alternatives, alternative{cost: b.model.Fetch(n, key.grid)})
	}
	if scan, ok := n.(*ir.Scan); (!ok || !scan.Table.Metric) && !isOpaque(n) {
		here := alternative{cost: b.model.operator(n, key.grid)}
		for i, in := range n.Inputs() {
			below := key
			below.grid = key.grid.Below(n, i)
			here.parts = append(here.parts, b.goalOf(root, in, below))
		}
		g.alternatives = append(g.alternatives, here)
	}
	return g
}

func (b *builder) throughCover(n ir.Node, cover coverage.Cover, g coverage.Grid) alternative {
	own := b.byState[cover.State]
	all, reads := b.facilities[own].closure, []int{own}
	if sample, ok := n.(*ir.Sample); ok && cover.State.Kind == coverage.Panes {
		for _, edge := range coverage.Edges(sample, cover.State, 0, g.Range) {
			i := b.facilityOf(edge)
			all, reads = union(all, b.facilities[i].closure), append(reads, i)
		}
	}
	return alternative{cost: b.model.cover(n, cover, g), facilities: all, reads: reads}
}

func isOpaque(n ir.Node) bool {
	_, ok := n.(*ir.Opaque)
	return ok
}

// Forwardable reports whether a part of a query may be asked of the upstream on its own: it is a
// vector that is opaque or aggregated, so that little comes back.
func Forwardable(n ir.Node) (small bool) {
	if !ir.SameTypes(n.Schema(), ir.VectorSchema) || !n.Traits().Has(ir.OnGrid) {
		return false
	}
	if p, ok := n.(*ir.Project); ok {
		n = p.Input
	}
	_, aggregated := n.(*ir.Aggregate)
	return aggregated || isOpaque(n)
}

// Acceptable reports whether a query keeps its accuracy when a part of it is answered by a cover.
func Acceptable(root, part ir.Node, cover coverage.Cover, accuracy ir.Guarantee) bool {
	if !ir.Estimates(cover.Plan) {
		return true
	}
	plan := ir.Transform(root, func(n ir.Node) ir.Node {
		if n.ID() == part.ID() {
			return cover.Plan
		}
		return n
	})
	return ir.GuaranteeOf(ir.WithChecks(plan, accuracy)).Meets(accuracy)
}
