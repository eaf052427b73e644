package pass2

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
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
		if p.from.widened && ok && isMerge(a) {
			return
		}
		if !ok || !overFiles[n.ID()] || slices.ContainsFunc(a.Measures, func(m ir.Measure) bool { return m.Fn.Positional || m.Type.Kind == ir.Summary }) {
			return
		}
		g, ok := p.splitter.Grouping(a)
		if !ok || len(g.Input.After) > 0 || g.Input.Base.Traits().Has(ir.Parametric) {
			return
		}
		p.propose(tableState(&g, shareIdentical), p.from.rules)
		if !p.from.widened {
			p.relationOf(g.Input.Base).enlist(g, p.from, accuracy)
		}
	})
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
		parts := partsOf(m, accuracy)
		if parts == nil {
			return
		}
		c.Measures = append(c.Measures, parts...)
		for _, e := range m.Exprs() {
			if e.Traits().Has(ir.Raises) {
				c.raising = append(c.raising, e.ID())
			}
		}
		if parts[0].Fn == ir.Summarize {
			c.summaries = append(c.summaries, subject(parts[0]))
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

// partsOf returns measures that roll up, from which m follows. A summary is the smallest that will do.
func partsOf(m ir.Measure, accuracy ir.Guarantee) []ir.Measure {
	if m.Fn.RollUp != nil && !m.Distinct && (m.Fn != ir.Sum || m.Type.Kind != ir.Float32) { // a real's sum rounds at each step
		return []ir.Measure{m}
	}
	if parts, ok := m.SumAndCount(); ok {
		return parts.Measures
	}
	for _, s := range slices.Backward(sketches(accuracy)) {
		if parts, ok := m.Summarized(s); ok {
			return parts.Measures
		}
	}
	return nil
}

// sketches returns the sketches that meet an accuracy at a size that can be held, the exact ones first.
func sketches(accuracy ir.Guarantee) []ir.Sketch {
	return slices.DeleteFunc(ir.Sketches(accuracy), func(s ir.Sketch) bool { return summaries.Check(s) != nil })
}

// exactFamily returns the family that answers what another does, exactly.
func exactFamily(f ir.Family) ir.Family {
	if f == ir.HyperLogLog || f == ir.DistinctSet {
		return ir.DistinctSet
	}
	return ir.SortedValues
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
