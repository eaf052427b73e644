package pass2

import (
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/cores"
	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// shareRelations proposes the shared states of each relation. Relations have nothing in common, so all
// cores work on them.
func (p *proposer) shareRelations() {
	cores.Each(len(p.relations), func(i int) { p.relations[i].share() })
	for _, r := range p.relations {
		for _, s := range r.proposed {
			p.propose(s, s.Rules)
		}
	}
}

// share proposes states for each set of consumers that the search finds.
func (r *relation) share() {
	r.proposed = nil
	searchSets(r.consumers, r.alike, r.shareTable)
}

// alike offers the consumers that summarize the same at the same bounds, those that summarize the
// same, those with and without distinct counts, and all.
func (r *relation) alike(consumers []*consumer, offer func([]*consumer)) {
	type group struct {
		first *consumer
		size  int
	}
	seen := map[group]bool{}
	for _, likeness := range []func(*consumer) string{
		func(c *consumer) string {
			var bounds []ir.Sketch
			for _, m := range c.Measures {
				if m.Fn == ir.Summarize && !slices.Contains(bounds, m.Sketch) {
					bounds = append(bounds, m.Sketch)
				}
			}
			return fmt.Sprint(c.summaries, bounds)
		},
		func(c *consumer) string { return fmt.Sprint(c.summaries) },
		func(c *consumer) string { // a distinct count's summary is far larger than the others, so it wants fewer keys
			return fmt.Sprint(slices.ContainsFunc(c.Measures, func(m ir.Measure) bool { return m.Sketch.Family.CountsDistinct() }))
		},
		func(*consumer) string { return "" },
	} {
		// A measure that fails takes its state with it, so only those who ask for it run that risk.
		for _, alike := range groupsBy(consumers, func(c *consumer) string { return likeness(c) + fmt.Sprint(c.raising) }) {
			key := group{alike[0], len(alike)}
			if !seen[key] && len(alike) > 1 {
				seen[key] = true
				r.alikeInKeys(alike, offer)
			}
		}
	}
}

// alikeInKeys offers the consumers that select the same, and those that can be rolled up from each
// set of keys that one of them needs, or two of them.
func (r *relation) alikeInKeys(consumers []*consumer, offer func([]*consumer)) {
	const fewEnoughForPairs, mostShapes = 10, 64
	offer(consumers)
	for _, alike := range groupsBy(consumers, func(c *consumer) ir.ID { return ir.AllOf(r.untimed(c.Input.Where)...).ID() }) {
		offer(alike)
	}
	needs := map[*consumer][]ir.ID{}
	for _, c := range consumers {
		needs[c] = r.shapeOf(c)
	}
	var shapes [][]ir.ID
	for _, alike := range groupsBy(consumers, func(c *consumer) string { return fmt.Sprint(needs[c]) }) {
		offer(alike)
		shapes = append(shapes, needs[alike[0]])
	}
	for _, pair := range pairsOf(shapes, fewEnoughForPairs) {
		shapes = append(shapes, slices.Concat(pair[1], pair[0]))
	}
	for _, shape := range shapes[:min(len(shapes), mostShapes)] {
		offer(slices.DeleteFunc(slices.Clone(consumers), func(c *consumer) bool {
			return slices.ContainsFunc(needs[c], func(key ir.ID) bool { return !slices.Contains(shape, key) })
		}))
	}
}

// untimed returns a selection without its time range.
func (r *relation) untimed(s logic.Selection) logic.Selection {
	return slices.DeleteFunc(slices.Clone(s), func(c ir.Expr) bool { return r.timed && r.timeline.Bounds(c) })
}

// shapeOf identifies the keys that a consumer needs of a state that selects nothing. All that is
// about time counts as one key.
func (r *relation) shapeOf(c *consumer) (shape []ir.ID) {
	keys, untimed := slices.Clone(c.Keys), r.untimed(c.Input.Where)
	for _, condition := range untimed {
		keys = append(keys, r.keysFor(condition)...)
	}
	for _, k := range keys {
		if r.timed && r.timeline.Grain(k) > 0 {
			shape = append(shape, ir.ID{})
		} else {
			shape = append(shape, k.ID())
		}
	}
	if len(untimed) < len(c.Input.Where) {
		shape = append(shape, ir.ID{})
	}
	slices.SortFunc(shape, ir.ID.Compare)
	return slices.Compact(shape)
}

// keysFor returns keys on which a condition can be tested: its columns if they have few values, since
// those serve other conditions too, and otherwise the condition's own result.
func (r *relation) keysFor(condition ir.Expr) (keys []ir.Expr) {
	const fewValues = 2000
	for _, i := range condition.Columns() {
		keys = append(keys, r.base.Schema().Ref(i))
	}
	inexact := slices.ContainsFunc(keys, func(k ir.Expr) bool { return logic.HasEqualValues(k.Type()) })
	if condition.Traits().Has(ir.Parametric) || !inexact && r.stats.Groups(keys) <= fewValues {
		return keys
	}
	if c := ir.CallOf(condition, ir.Eq); c != nil && len(c.Args[1].Columns()) == 0 && r.stats.Groups(c.Args[:1]) <= fewValues {
		return c.Args[:1]
	}
	return []ir.Expr{condition}
}

// paneWidths are tried for a time range without buckets, and where they compose its buckets.
var paneWidths = []time.Duration{5 * time.Minute, time.Hour, 24 * time.Hour}

// widths returns the panes that are worth trying for some consumers. 0 stands for none.
func (r *relation) widths(consumers []*consumer) []time.Duration {
	widths := []time.Duration{0}
	if !r.timed {
		return widths
	}
	var grain time.Duration
	ranged := false
	for _, c := range consumers {
		ranged = ranged || slices.ContainsFunc(c.Input.Where, r.timeline.Bounds)
		for _, e := range slices.Concat(c.Keys, c.Input.Where) {
			grain = coverage.CommonGrain(grain, r.timeline.Grain(e))
		}
	}
	for _, width := range paneWidths {
		if ranged && grain%width == 0 && grain != width {
			widths = append(widths, width)
		}
	}
	if grain > 0 {
		widths = append(widths, grain)
	}
	return widths
}

// shareTable proposes the coarsest states from which each of some consumers can be rolled up.
func (r *relation) shareTable(consumers []*consumer) {
	for _, width := range r.widths(consumers) {
		selections := make([]logic.Selection, len(consumers))
		filtered := false
		for i, c := range consumers {
			if selections[i] = c.Input.Where; width > 0 {
				selections[i] = r.untimed(selections[i])
			}
			filtered = filtered || slices.ContainsFunc(c.Measures, func(m ir.Measure) bool { return m.Filter != nil })
		}
		// Only what every consumer applies goes below the aggregate.
		union := slices.DeleteFunc(logic.Union(selections...), func(c ir.Expr) bool {
			const mostArms = 3 // a longer disjunction costs more to test than it saves
			return c.Traits().Has(ir.Parametric) || len(ir.Disjuncts(c)) > mostArms && !slices.Contains(selections[0], c)
		})
		choices := []logic.Selection{union}
		if n := len(union); n > 0 { // without the last, which is the disjunction if there is one, other values are served too
			choices = append(choices, union[:n-1])
		}
		for _, where := range choices {
			for _, filtersAsKeys := range slices.Compact([]bool{false, filtered}) {
				if s := r.shared(consumers, selections, where, width, filtersAsKeys); s != nil {
					r.proposed = append(r.proposed, s)
				}
			}
		}
	}
}

// shared returns the state over a selection that serves the consumers, or nil if there is none.
func (r *relation) shared(consumers []*consumer, selections []logic.Selection, where logic.Selection, width time.Duration, filtersAsKeys bool) *coverage.State {
	const mostKeys, mostMeasures = 8, 64
	g, origin := &coverage.Grouping{Input: coverage.Form{Base: r.base, Where: where}}, shareRollUp
	var pane []ir.Expr
	if width > 0 {
		pane = []ir.Expr{r.timeline.Pane(width)}
	}
	provided := func(e ir.Expr) bool {
		if width > 0 {
			e = r.timeline.OverPanes(e, width)
		}
		_, ok := ir.InTermsOf(e, slices.Concat(pane, g.Keys))
		return ok
	}
	var conditions []ir.Expr
	rules := rulesOf(consumers)
	for i, c := range consumers {
		for _, k := range c.Keys {
			if !provided(k) {
				g.Keys = append(g.Keys, k)
			}
		}
		residue := selections[i].Residue(where)
		conditions = append(conditions, residue...)
		if len(residue) > 0 && c.liftsAny(residue) {
			rules = withRule(rules, pass1.LiftFilterAboveAggregate)
		}
		for _, m := range c.Measures {
			if filtersAsKeys && m.Filter != nil {
				conditions, m.Filter = append(conditions, m.Filter), nil
			}
			g.Measures = withMeasure(g.Measures, m)
		}
		if len(g.Keys) > mostKeys || len(g.Measures) > mostMeasures {
			return nil
		}
	}
	for _, c := range conditions {
		if origin = widenSelection; c.Traits().Has(ir.Raises) || len(g.Keys) > mostKeys {
			return nil
		}
		if !provided(c) {
			g.Keys = append(g.Keys, r.keysFor(c)...)
		}
	}
	slices.SortFunc(g.Keys, func(a, b ir.Expr) int { return a.ID().Compare(b.ID()) })
	g.Keys = append(pane, slices.CompactFunc(g.Keys, func(a, b ir.Expr) bool { return a.ID() == b.ID() })...)
	slices.SortFunc(g.Measures, func(a, b ir.Measure) int { return a.ID().Compare(b.ID()) })
	summarizes := slices.ContainsFunc(g.Measures, func(m ir.Measure) bool { return m.Fn == ir.Summarize })
	switch {
	case width > 0:
		origin = composePanes
	case summarizes:
		origin = shareSummary
	}
	if filtersAsKeys {
		rules = withRule(rules, pass1.TurnMeasureFilterIntoKey)
	}
	if summarizes {
		rules = withRule(rules, pass1.SummarizeMeasures)
	}
	s := tableState(g, origin)
	s.Rules = rules
	return s
}

// liftsAny reports whether applying some conditions to a state lifts one above the consumer's
// aggregate. One that was pushed below it only stays where its query has it.
func (c *consumer) liftsAny(conditions []ir.Expr) bool {
	return !slices.Contains(c.rules, pass1.PushFilterBelowAggregate) || slices.ContainsFunc(conditions, func(e ir.Expr) bool {
		_, onKeys := ir.InTermsOf(e, c.Keys)
		return !onKeys
	})
}

// withMeasure adds a measure. Of two summaries of the same values, one is kept, for the stricter consumer.
func withMeasure(all []ir.Measure, m ir.Measure) []ir.Measure {
	id := subject(m)
	for i, known := range all {
		if known.Fn == m.Fn && subject(known) == id && ir.AllOf(known.Filter).ID() == ir.AllOf(m.Filter).ID() {
			if m.Fn == ir.Summarize {
				all[i].Sketch = strictest(known.Sketch, m.Sketch)
			}
			return all
		}
	}
	return append(all, m)
}
