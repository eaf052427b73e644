package pass2

import (
	"context"
	"fmt"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// Query is one query of the workload.
type Query struct {
	// Plans are equal plans for it. A PromQL query's first is the lowered one, whose every vector
	// has a PromQL spelling, as a step state's definition must.
	Plans    []ir.Node
	Grid     coverage.Grid
	Accuracy ir.Guarantee
}

// The rules, by which a candidate's Origin names them.
const (
	shareIdentical = "ShareIdenticalExpression"
	widenSelection = "WidenSelection"
	shareRollUp    = "ShareByRollUp"
	shareSummary   = "ShareSummary"
	observeAll     = "ObserveAllValues"
	composePanes   = "ComposeRangeFromPanes"
	shareSamples   = "ShareSamples"
	filterAsKey    = "TurnMeasureFilterIntoKey"
)

type proposer struct {
	splitter *coverage.Splitter
	lookback time.Duration
	states   []*coverage.State
	byKey    map[string]*coverage.State
	visited  map[visit]bool
	liftable map[ir.ID][]matcher
	matchers map[ir.ID][]matcher
	widened  map[widening]ir.Node

	families []*family
	byFamily map[familyKey]*family

	metrics    []string
	rangeReads map[string][]rangeRead // by metric

	relations []*relation
	byBase    map[ir.ID]*relation
}

type visit struct {
	node     ir.ID
	grid     coverage.Grid
	accuracy ir.Guarantee
}

// Propose returns the candidate states of a workload, in an order that depends only on the queries.
// If the context ends, it returns those so far.
func Propose(ctx context.Context, splitter *coverage.Splitter, queries []Query, lookback time.Duration) []*coverage.State {
	p := &proposer{
		splitter: splitter, lookback: lookback, byKey: map[string]*coverage.State{},
		rangeReads: map[string][]rangeRead{}, matchers: map[ir.ID][]matcher{}, widened: map[widening]ir.Node{},
		visited: map[visit]bool{}, liftable: map[ir.ID][]matcher{}, byFamily: map[familyKey]*family{}, byBase: map[ir.ID]*relation{},
	}
	for _, q := range queries {
		if ctx.Err() != nil {
			return p.states
		}
		if root := q.Plans[0]; root.Traits().Has(ir.OnGrid) {
			p.visitVector(root, q.Grid, shareOfAccuracy(root, q.Accuracy))
		} else {
			p.visitTables(root, shareOfAccuracy(root, q.Accuracy))
			if q.Accuracy.Kind != ir.Exact && !CanEstimate(root, q.Accuracy) { // an estimate might leave it without a guarantee
				p.visitTables(root, ir.Guarantee{})
			}
			if certifies(q.Plans[len(q.Plans)-1]) { // all groups share the chance of a miss, with room left for the values shown
				share := q.Accuracy
				share.Delta /= ir.MaxJudged + 10
				p.visitTables(root, share)
			}
		}
	}
	p.shareRelations()
	p.shareSamples()
	for _, f := range p.families {
		p.shareFamily(f)
	}
	return p.states
}

// certifies reports whether a plan lets estimates decide on groups.
func certifies(plan ir.Node) (found bool) {
	ir.Walk(plan, func(n ir.Node) {
		if p, ok := n.(*ir.Project); ok && p.Margin > 0 {
			found = true
		}
	})
	return found
}

// propose adds a candidate, or lengthens the retention of the one that is already there.
func (p *proposer) propose(s *coverage.State) {
	if s == nil || s.Def.Traits().Has(ir.Parametric) {
		return
	}
	key := s.Key()
	if s.Kind == coverage.Head { // a longer head costs bytes that a shorter one's users need not pay
		key += fmt.Sprint(s.Retention, s.ForRanges)
	}
	if known := p.byKey[key]; known != nil {
		known.Retention = max(known.Retention, s.Retention)
		return
	}
	p.byKey[key], p.states = s, append(p.states, s)
}

// shareOfAccuracy returns the accuracy that each estimate in a plan must have for the whole to meet
// the one asked for: a ratio of two needs more than twice as much. It is exact if none would do.
func shareOfAccuracy(root ir.Node, accuracy ir.Guarantee) ir.Guarantee {
	if accuracy.Kind == ir.Exact || accuracy.Kind == ir.NoGuarantee {
		return accuracy
	}
	for _, parts := range []float64{1, 2.1, 3.3, 4.5} {
		share := ir.Guarantee{Kind: accuracy.Kind, Epsilon: accuracy.Epsilon / parts, Delta: accuracy.Delta / parts}
		if ir.GuaranteeOf(ir.Transform(root, func(n ir.Node) ir.Node { return sketched(n, share) })).Meets(accuracy) {
			return share
		}
	}
	return accuracy // one of its estimates alone may still do
}

// CanEstimate reports whether a plan has a measure that a sketch could answer at an accuracy.
func CanEstimate(root ir.Node, accuracy ir.Guarantee) bool {
	share := shareOfAccuracy(root, accuracy)
	g := ir.GuaranteeOf(ir.Transform(root, func(n ir.Node) ir.Node { return sketched(n, share) }))
	return g.Kind != ir.Exact && g.Meets(accuracy)
}

// sketched returns an aggregate with an estimate for each measure that has one at that accuracy.
func sketched(n ir.Node, accuracy ir.Guarantee) ir.Node {
	a, ok := n.(*ir.Aggregate)
	if !ok {
		return n
	}
	c, columns := *a, a.Schema().Refs()
	c.Measures = append([]ir.Measure{}, a.Measures...)
	for i, m := range a.Measures {
		for _, s := range sketches(accuracy) {
			if parts, ok := m.Summarized(s); ok && s.Epsilon > 0 {
				c.Measures[i] = parts.Measures[0]
				columns[len(a.Keys)+i] = parts.Finish([]ir.Expr{ir.NewRef(len(a.Keys)+i, ir.Summary.Type())})
			}
		}
	}
	return ir.Select(c.Build(), columns...)
}
