package pass2

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/summaries"
)

// consumer is a SQL aggregate, with its measures taken apart into those that roll up.
type consumer struct {
	coverage.Grouping
	source
	summaries []ir.ID // what it summarizes, whatever the bound, sorted
	raising   []ir.ID // the arguments of its measures that can fail on a value, likewise
}

// relation is the SQL aggregates over one base.
type relation struct {
	base      ir.Node
	stats     ir.Stats
	timeline  coverage.Timeline
	timed     bool
	consumers []*consumer
	known     map[ir.ID]*consumer
	proposed  []*coverage.State
}

// visitTables proposes a state for each of a SQL plan's aggregates alone, and enlists it for sharing.
func (p *proposer) visitTables(root ir.Node, accuracy ir.Guarantee) {
	overFiles := map[ir.ID]bool{}
	ir.Walk(root, func(n ir.Node) {
		scan, isScan := n.(*ir.Scan)
		overFiles[n.ID()] = isScan && !scan.Table.Metric ||
			len(n.Inputs()) > 0 && !slices.ContainsFunc(n.Inputs(), func(in ir.Node) bool { return !overFiles[in.ID()] })
		a, ok := n.(*ir.Aggregate)
		if ok && (p.from.widened && isMerge(a) || slices.Contains(p.from.rules, pass1.PushAggregateBelowJoin) && hasJoin(a)) {
			return
		}
		if !ok || !overFiles[n.ID()] || slices.ContainsFunc(a.Measures, p.cannotHold) {
			return
		}
		g, ok := p.splitter.Grouping(a)
		if !ok || len(g.Input.After) > 0 || g.Input.Base.Traits().Has(ir.Parametric) {
			return
		}
		if !slices.ContainsFunc(g.Measures, func(m ir.Measure) bool { return m.Fn.Positional }) {
			p.propose(tableState(&g, shareIdentical), p.from.rules)
		}
		if !p.from.widened && (!p.ForExport || exportable(g.Measures, accuracy)) {
			p.relationOf(g.Input.Base).enlist(g, p.from, accuracy)
		}
	})
}

// cannotHold reports whether a measure rules out any state for its aggregate.
func (p *proposer) cannotHold(m ir.Measure) bool {
	inArrivalOrder := m.Fn.Positional && len(m.Order) == 0
	return inArrivalOrder || m.Fn == ir.MergeSummaries || m.Fn == ir.Summarize && p.ForExport
}

// exportable reports whether another engine could merge and finish the parts of some measures.
func exportable(measures []ir.Measure, accuracy ir.Guarantee) bool {
	return !slices.ContainsFunc(measures, func(m ir.Measure) bool {
		parts, ok := m.Mergeable(sketches(accuracy))
		return !ok || slices.Contains(ir.Statistics, m.Fn) || parts.Measures[0].Fn == ir.Summarize && !parts.Measures[0].IsPlainSummary()
	})
}

func hasJoin(root ir.Node) (has bool) {
	ir.Walk(root, func(n ir.Node) {
		_, join := n.(*ir.Join)
		has = has || join
	})
	return has
}

// isMerge reports whether an aggregate reads the groups of another, as one that a wider state is rolled up by does.
func isMerge(a *ir.Aggregate) bool {
	input := a.Input
	if filter, ok := input.(*ir.Filter); ok {
		input = filter.Input
	}
	_, grouped := input.(*ir.Aggregate)
	return grouped
}

func tableState(g *coverage.Grouping, origin string) *coverage.State {
	width, _ := g.PaneWidth()
	return &coverage.State{Kind: coverage.Table, Def: g.Node(), Step: width, Origin: origin}
}

func (p *proposer) relationOf(base ir.Node) *relation {
	r := p.byBase[base.ID()]
	if r == nil {
		r = &relation{base: base, stats: ir.NewEstimator().Stats(base), known: map[ir.ID]*consumer{}}
		r.timeline, r.timed = coverage.TimelineOf(base)
		p.byBase[base.ID()], p.relations = r, append(p.relations, r)
	}
	return r
}

// enlist adds an aggregate as a consumer, unless one of its measures does not roll up.
func (r *relation) enlist(g coverage.Grouping, from source, accuracy ir.Guarantee) {
	c := &consumer{Grouping: g, source: from}
	c.Measures = nil
	for _, m := range g.Measures {
		parts, ok := m.Mergeable(sketches(accuracy))
		if !ok && !m.Distinct {
			return
		}
		if !ok { // it needs only the different values, which are the keys of finer groups
			c.Keys = slices.Concat(c.Keys, m.Exprs())
		}
		c.Measures = append(c.Measures, parts.Measures...)
		for _, e := range m.Exprs() {
			if e.Traits().Has(ir.Raises) {
				c.raising = append(c.raising, e.ID())
			}
		}
		if ok && parts.Measures[0].Fn == ir.Summarize {
			c.summaries = append(c.summaries, subject(parts.Measures[0]))
		}
	}
	slices.SortFunc(c.summaries, ir.ID.Compare)
	slices.SortFunc(c.raising, ir.ID.Compare)
	c.summaries, c.raising = slices.Compact(c.summaries), slices.Compact(c.raising)
	id := c.Node().ID()
	if known := r.known[id]; known != nil {
		known.merge(from)
		return
	}
	r.known[id] = c
	r.consumers = append(r.consumers, c)
}

// sketches returns the sketches that meet an accuracy at a size that can be held, the exact ones first.
func sketches(accuracy ir.Guarantee) []ir.Sketch {
	return slices.DeleteFunc(ir.Sketches(accuracy), func(s ir.Sketch) bool { return summaries.Check(s) != nil })
}

// exactFamily returns the family that answers what another does, exactly.
func exactFamily(f ir.Family) ir.Family {
	switch {
	case f.CountsDistinct():
		return ir.DistinctSet
	case f.HoldsQuantiles():
		return ir.SortedValues
	}
	return f
}

// subject identifies what a measure holds, whatever its sketch's bound and its filter.
func subject(m ir.Measure) ir.ID {
	if m.Filter = nil; m.Fn == ir.Summarize {
		m.Sketch = ir.Sketch{Family: exactFamily(m.Sketch.Family)}
	}
	return m.ID()
}

// strictest returns a sketch that serves the consumers of both.
func strictest(a, b ir.Sketch) ir.Sketch {
	both := ir.Sketch{Family: a.Family, Epsilon: min(a.Epsilon, b.Epsilon), Delta: min(a.Delta, b.Delta)}
	if a.Family != b.Family || summaries.Check(both) != nil {
		return ir.Sketch{Family: exactFamily(a.Family)}
	}
	return both
}
