package pass2

import (
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// matcher is one condition of one scan.
type matcher struct {
	scan      ir.ID
	label     string
	condition ir.Expr
}

func (m matcher) isVariable() bool { return m.condition.Traits().Has(ir.Parametric) }

func (m matcher) isAll() bool {
	return m.isVariable() && ir.Contains(m.condition, func(e ir.Expr) bool { p, ok := e.(*ir.Param); return ok && p.Name == ir.AllValues })
}

type widening struct {
	node     ir.ID
	matchers string
}

// without returns a subplan without some of its matchers. A subplan recurs under many others, so the
// results are kept.
func (p *proposer) without(n ir.Node, matchers []matcher) ir.Node {
	var dropped []matcher
	own := p.matchersOf(n)
	mask := make([]byte, len(own))
	for i, m := range own {
		if slices.ContainsFunc(matchers, m.is) {
			dropped, mask[i] = append(dropped, m), 1
		}
	}
	if len(dropped) == 0 {
		return n
	}
	key := widening{n.ID(), string(mask)}
	wider := p.widened[key]
	if wider != nil {
		return wider
	}
	if len(n.Inputs()) > 0 {
		wider = ir.MapInputs(n, func(in ir.Node) ir.Node { return p.without(in, dropped) })
	} else {
		wider = coverage.WithoutMatchers(n, func(_ *ir.Scan, label string, c ir.Expr) bool {
			return slices.ContainsFunc(dropped, matcher{n.ID(), label, c}.is)
		})
	}
	p.widened[key] = wider
	return wider
}

func (m matcher) is(other matcher) bool {
	return m.scan == other.scan && m.condition.ID() == other.condition.ID()
}

// matchersOf returns a subplan's matchers, which must not be changed.
func (p *proposer) matchersOf(n ir.Node) []matcher {
	all, ok := p.matchers[n.ID()]
	if ok {
		return all
	}
	for _, in := range n.Inputs() {
		if more := p.matchersOf(in); all == nil {
			all = more
		} else {
			all = slices.Concat(all, choose(more, func(m matcher) bool { return !slices.ContainsFunc(all, m.is) }))
		}
	}
	if len(n.Inputs()) == 0 {
		coverage.WithoutMatchers(n, func(_ *ir.Scan, label string, c ir.Expr) bool {
			all = append(all, matcher{n.ID(), label, c})
			return false
		})
	}
	p.matchers[n.ID()] = all
	return all
}

func labelsOf(matchers []matcher) []string {
	var labels []string
	for _, m := range matchers {
		labels = append(labels, m.label)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

func choose(matchers []matcher, keep func(matcher) bool) []matcher {
	var kept []matcher
	for _, m := range matchers {
		if keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

// lifted returns the matchers that could as well be applied to a subplan's result.
func (p *proposer) lifted(n ir.Node) []matcher {
	all, ok := p.liftable[n.ID()]
	if !ok {
		base := p.splitter.Split(n).Base.ID()
		all = choose(p.matchersOf(n), func(m matcher) bool {
			stuck := slices.ContainsFunc(n.Inputs(), func(in ir.Node) bool {
				return slices.ContainsFunc(p.matchersOf(in), m.is) && !slices.ContainsFunc(p.lifted(in), m.is)
			})
			return !stuck && p.splitter.Split(p.without(n, []matcher{m})).Base.ID() == base
		})
		p.liftable[n.ID()] = all
	}
	return all
}

// visitVector proposes states for a PromQL subplan and those below it.
func (p *proposer) visitVector(n ir.Node, g coverage.Grid, accuracy ir.Guarantee) {
	here := visit{n.ID(), g, accuracy}
	before, seen := p.visited[here]
	if seen && before == before.with(p.from.roles) {
		return
	}
	p.visited[here] = before.with(p.from.roles)
	if sample, ok := n.(*ir.Sample); ok && sample.Step == 0 && sample.Anchor != ir.AtTime {
		p.proposeQuantilePanes(sample, g, accuracy)
		if g.Instant {
			p.proposeRaw(sample, g)
		} else if g.Phase < 0 {
			p.noteRangeRead(sample, g)
		}
	}
	if g.Step > 0 && g.Phase >= 0 && p.splitter.Fits(n, coverage.MaxDefinition) {
		if a, ok := n.(*ir.Aggregate); ok {
			p.enlist(a, g, accuracy)
		}
		if ir.SameTypes(n.Schema(), ir.VectorSchema) && !p.from.widened && p.isSpelled(n) && coverage.Reduces(n) {
			p.proposeVector(n, g)
		}
		if join, ok := n.(*ir.Join); ok && !p.from.widened {
			p.proposeOperands(join, g)
		}
	}
	for i, in := range n.Inputs() {
		for isProject(n) && isProject(in) && isProject(in.Inputs()[0]) { // a state in the middle of a chain of arithmetic saves next to nothing
			in = in.Inputs()[0]
		}
		p.visitVector(in, g.Below(n, i), accuracy)
	}
}

// isSpelled reports whether a part of a candidate may have a PromQL spelling. PromQL tests labels
// only in selectors, so a filter that is on its way up or down has none.
func (p *proposer) isSpelled(n ir.Node) bool {
	spelled, known := p.spelled[n.ID()]
	if known {
		return spelled
	}
	spelled = !slices.ContainsFunc(n.Inputs(), func(in ir.Node) bool { return !p.isSpelled(in) })
	if filter, ok := n.(*ir.Filter); ok && ir.Contains(filter.Predicate, func(e ir.Expr) bool { return e.Type().Kind == ir.Text }) {
		spelled = false
	}
	p.spelled[n.ID()] = spelled
	return spelled
}

// proposeOperands proposes the plain selectors of a join that has variables. Where no state of the
// whole join serves every value, its sides are held apart, and joined for each request.
func (p *proposer) proposeOperands(join *ir.Join, g coverage.Grid) {
	if !join.Traits().Has(ir.Parametric) {
		return
	}
	for _, side := range join.Inputs() {
		if ir.SameTypes(side.Schema(), ir.VectorSchema) && p.isSpelled(side) && !coverage.Reduces(side) {
			p.proposeVector(side, g)
		}
	}
}

func aggregates(root ir.Node) (found bool) {
	ir.Walk(root, func(n ir.Node) {
		if _, ok := n.(*ir.Aggregate); ok {
			found = true
		}
	})
	return found
}

func isProject(n ir.Node) bool {
	_, ok := n.(*ir.Project)
	return ok
}

// proposeRaw proposes what answers a Sample at any instant: its raw samples, or panes and edges.
func (p *proposer) proposeRaw(n *ir.Sample, g coverage.Grid) {
	wide, ok := p.without(n, choose(p.matchersOf(n), matcher.isVariable)).(*ir.Sample)
	if ok {
		p.propose(coverage.HeadFor(wide, 0, g.Range, p.Lookback), p.from.rules)
		p.propose(coverage.PanesFor(wide, g.Range), p.from.rules)
	}
}

// proposeQuantilePanes proposes panes from which a quantile over a long window is estimated.
func (p *proposer) proposeQuantilePanes(n *ir.Sample, g coverage.Grid, accuracy ir.Guarantee) {
	if !n.IsQuantile() || p.ForExport {
		return
	}
	sketch, ok := quantileSketch(accuracy)
	if wide, isSample := p.without(n, choose(p.matchersOf(n), matcher.isVariable)).(*ir.Sample); ok && isSample {
		p.propose(coverage.QuantilePanesFor(wide, g.Range, sketch), withRule(p.from.rules, pass1.SummarizeMeasures))
	}
}

// quantileSketch returns the sketch that estimates quantiles at an accuracy, if there is one.
func quantileSketch(accuracy ir.Guarantee) (ir.Sketch, bool) {
	for _, s := range sketches(accuracy) {
		if s.Family.HoldsQuantiles() && s.Epsilon > 0 {
			return s, true
		}
	}
	return ir.Sketch{}, false
}

func (p *proposer) proposeSteps(def ir.Node, g coverage.Grid, observed []string, origin string, rules []string) {
	long := false // what is computed from panes does not meet its raw series, so cannot observe them
	coverage.EachSample(def, func(n *ir.Sample, _, _ time.Duration) { long = long || n.Range > coverage.LongWindow })
	if coverage.Storable(def) && (observed == nil || !long) {
		p.propose(&coverage.State{Kind: coverage.Steps, Def: def, Step: g.Step, Phase: g.Phase, Retention: g.Range, Observed: observed, Origin: origin}, rules)
	}
}

// proposeVector proposes a finished vector: as it is, and without the matchers that can be
// applied to it afterwards, so that it is sliced for their other values.
func (p *proposer) proposeVector(n ir.Node, g coverage.Grid) {
	sliced := p.lifted(n)
	observed := labelsOf(choose(p.matchersOf(n), func(m matcher) bool {
		return m.isAll() && !slices.ContainsFunc(sliced, func(s matcher) bool { return s.label == m.label })
	}))
	all := choose(p.matchersOf(n), func(m matcher) bool { return slices.Contains(observed, m.label) })
	origins := []string{shareIdentical, widenSelection}
	if observed != nil {
		origins = []string{observeAll, observeAll}
	}
	for i, lifted := range [][]matcher{choose(sliced, matcher.isVariable), sliced} {
		rules := p.from.rules
		if len(lifted) > 0 && aggregates(n) {
			rules = withRule(rules, pass1.LiftFilterAboveAggregate)
		}
		p.proposeSteps(p.without(n, slices.Concat(all, lifted)), g, observed, origins[i], rules)
	}
}
