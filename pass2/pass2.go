package pass2

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// Query is one query of the workload.
type Query struct {
	// Candidates are Pass 1's. A PromQL query's first has a PromQL spelling for each of its vectors.
	Candidates []ir.Candidate
	Grid       coverage.Grid
	Accuracy   ir.Guarantee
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
)

// Options are what Pass 2 needs besides the queries.
type Options struct {
	Lookback time.Duration
	// Disabled names rules of Pass 1. No state is proposed that one of them would be behind.
	Disabled []string
	// ForExport says that another engine is to hold the states.
	ForExport bool
}

type proposer struct {
	Options
	from     source // the candidate that is being visited
	spelled  map[ir.ID]bool
	splitter *coverage.Splitter
	states   []*coverage.State
	byKey    map[string]*coverage.State
	visited  map[visit]roles
	liftable map[ir.ID][]matcher
	matchers map[ir.ID][]matcher
	widened  map[widening]ir.Node

	families []*family
	byFamily map[familyKey]*family

	metrics    []string
	rangeReads map[string][]*rangeRead // by metric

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
func Propose(ctx context.Context, splitter *coverage.Splitter, queries []Query, opts Options) []*coverage.State {
	p := &proposer{
		Options: opts, splitter: splitter, spelled: map[ir.ID]bool{}, byKey: map[string]*coverage.State{},
		rangeReads: map[string][]*rangeRead{}, matchers: map[ir.ID][]matcher{}, widened: map[widening]ir.Node{},
		visited: map[visit]roles{}, liftable: map[ir.ID][]matcher{}, byFamily: map[familyKey]*family{}, byBase: map[ir.ID]*relation{},
	}
	for _, q := range queries {
		if ctx.Err() != nil {
			return p.states
		}
		p.visitQuery(q)
	}
	p.shareRelations()
	p.shareSamples()
	for _, f := range p.families {
		p.shareFamily(f)
	}
	return p.states
}

// visitQuery proposes states for each of a query's candidates, and enlists their aggregates for sharing.
func (p *proposer) visitQuery(q Query) {
	first := q.Candidates[0].Plan
	accuracies := accuraciesOf(q)
	narrowest := pass1.Narrowest(q.Candidates)
	for i, c := range q.Candidates {
		if pass1.Summarizes(c) { // a summary is sized for all of its consumers, from the measure that it stands for
			continue
		}
		p.from = source{rules: c.Rules, widened: pass1.Widens(c), roles: roles{written: i == 0, narrowest: i == narrowest}}
		for _, accuracy := range accuracies {
			if first.Traits().Has(ir.OnGrid) {
				p.visitVector(c.Plan, q.Grid, accuracy)
			} else if !certifies(c.Plan) {
				p.visitTables(c.Plan, accuracy)
			}
		}
	}
}

// accuraciesOf returns the accuracies at which a query's measures are worth holding.
func accuraciesOf(q Query) []ir.Guarantee {
	root := q.Candidates[0].Plan
	accuracies := []ir.Guarantee{shareOfAccuracy(root, q.Accuracy)}
	if root.Traits().Has(ir.OnGrid) {
		return accuracies
	}
	if q.Accuracy.Kind != ir.Exact && !CanEstimate(root, q.Accuracy) { // an estimate might leave it without a guarantee
		accuracies = append(accuracies, ir.Guarantee{})
	}
	if certifies(q.Candidates[len(q.Candidates)-1].Plan) { // all groups share the chance of a miss, with room left for the values shown
		share := q.Accuracy
		share.Delta /= ir.MaxVerdicts + 10
		accuracies = append(accuracies, share)
	}
	return accuracies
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

// propose adds a state that some rules of Pass 1 led to. If it is already there, it gets the longer
// retention and the fewer rules, since it would be there without the others.
func (p *proposer) propose(s *coverage.State, rules []string) {
	if s == nil || s.Def.Traits().Has(ir.Parametric) {
		return
	}
	if slices.ContainsFunc(rules, func(rule string) bool { return slices.Contains(p.Disabled, rule) }) {
		return
	}
	s.Rules = rules
	key := keyOf(s)
	known := p.byKey[key]
	if known == nil {
		p.byKey[key] = s
		p.states = append(p.states, s)
		return
	}
	known.Retention = max(known.Retention, s.Retention)
	if len(rules) < len(known.Rules) {
		known.Rules = rules
		known.Origin = s.Origin
	}
}

// keyOf is the same for the states of which one is enough.
func keyOf(s *coverage.State) string {
	if s.Kind == coverage.Head { // a longer head costs bytes that a shorter one's users need not pay
		return fmt.Sprint(s.Key(), s.Retention, s.ForRanges)
	}
	if s.Kind != coverage.Table {
		return s.Key()
	}
	sorted := *s.Def.(*ir.Aggregate)
	sorted.Keys = slices.SortedFunc(slices.Values(sorted.Keys), func(a, b ir.Expr) int { return a.ID().Compare(b.ID()) })
	sorted.Measures = slices.SortedFunc(slices.Values(sorted.Measures), func(a, b ir.Measure) int { return a.ID().Compare(b.ID()) })
	return sorted.Build().ID().String()
}

// shareOfAccuracy returns the accuracy that each estimate in a plan must have for the whole to meet
// the one asked for: a ratio of two needs more than twice as much. It is exact if none would do.
func shareOfAccuracy(root ir.Node, accuracy ir.Guarantee) ir.Guarantee {
	if accuracy.Kind == ir.Exact || accuracy.Kind == ir.NoGuarantee {
		return accuracy
	}
	for _, parts := range []float64{1, 2.1, 3.3, 4.5} {
		share := ir.Guarantee{Kind: accuracy.Kind, Epsilon: accuracy.Epsilon / parts, Delta: accuracy.Delta / parts}
		if ir.GuaranteeOf(withSketches(root, share, accuracy)).Meets(accuracy) {
			return share
		}
	}
	return accuracy // one of its estimates alone may still do
}

// CanEstimate reports whether a plan has a measure that a sketch could answer at an accuracy.
func CanEstimate(root ir.Node, accuracy ir.Guarantee) bool {
	g := ir.GuaranteeOf(Estimated(root, accuracy))
	return g.Kind != ir.Exact && g.Meets(accuracy)
}

// Estimated returns a plan with each measure estimated that can be, as closely as an accuracy needs.
func Estimated(root ir.Node, accuracy ir.Guarantee) ir.Node {
	return withSketches(root, shareOfAccuracy(root, accuracy), accuracy)
}

func withSketches(root ir.Node, each, whole ir.Guarantee) ir.Node {
	return ir.WithChecks(ir.Transform(root, func(n ir.Node) ir.Node { return sketched(n, each) }), whole)
}

// sketched returns an aggregate with an estimate for each measure that has one at that accuracy.
func sketched(n ir.Node, accuracy ir.Guarantee) ir.Node {
	if sample, ok := n.(*ir.Sample); ok && coverage.QuantilePanesFor(sample, 0, ir.Sketch{}) != nil {
		sketch, _ := quantileSketch(accuracy)
		return sample.WithSketch(sketch)
	}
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
