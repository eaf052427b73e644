package rules

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// definitionIndex finds the definitions that cover a subplan, on any grid.
type definitionIndex struct {
	index       *coverage.Index
	definitions map[*coverage.State]*definition
}

func (x *exporter) indexDefinitions(definitions []*definition) definitionIndex {
	s := definitionIndex{definitions: map[*coverage.State]*definition{}}
	var states []*coverage.State
	for _, d := range definitions {
		state := &coverage.State{ID: d.node.ID().String(), Kind: coverage.Steps, Def: d.node, Step: time.Millisecond, Retention: math.MaxInt64}
		s.definitions[state] = d
		states = append(states, state)
	}
	s.index = coverage.NewIndex(states, x.Upstream.Semantics.Lookback)
	return s
}

// reading is how an expression follows from a recorded definition.
type reading struct {
	*definition
	matchers []*labels.Matcher
	rollUp   parser.ItemType // over the expression's own grouping; 0 if each series is read as it is
}

// rollUps gives the aggregation that merges the results of another.
var rollUps = map[*ir.AggregateFunction]parser.ItemType{
	ir.PromSum: parser.SUM, ir.PromCount: parser.SUM, ir.PromMin: parser.MIN, ir.PromMax: parser.MAX, ir.PromGroup: parser.GROUP,
}

// find returns the reading of an expression that has the least to do, or nil.
func (w *rewriting) find(s definitionIndex, e parser.Expr) *reading {
	n := w.lower(e)
	if n == nil || w.slow && !hasLongWindow(n) {
		return nil
	}
	var found []*reading
	add := func(c coverage.Cover, rollUp parser.ItemType) {
		if matchers, ok := w.matchersOf(c.Plan, e); ok {
			found = append(found, &reading{s.definitions[c.State], matchers, rollUp})
		}
	}
	for _, c := range s.index.Covers(w.splitter, n, w.grid) {
		if onlyFilters(c.Plan) {
			add(c, 0)
		}
	}
	written, aggregates := e.(*parser.AggregateExpr)
	aggregates = aggregates && !slices.Contains(written.Grouping, ir.MetricName) // which would be the rule's
	if a := coverage.AggregateOf(n); aggregates && a != nil && len(found) == 0 {
		for _, c := range s.index.Covers(w.splitter, a, w.grid) {
			if stored := coverage.AggregateOf(c.State.Def); stored != nil && stored.Measures[0].ID() == a.Measures[0].ID() && merelyGroups(c.Plan, a) {
				// What does not roll up is covered only where a group is one series, whose maximum is itself.
				add(c, cmp.Or(rollUps[a.Measures[0].Fn], parser.MAX))
			}
		}
	}
	if len(found) == 0 {
		return nil
	}
	return slices.MinFunc(found, func(a, b *reading) int { return cmp.Compare(a.rows, b.rows) })
}

func onlyFilters(plan ir.Node) bool {
	switch n := plan.(type) {
	case *ir.Filter:
		return onlyFilters(n.Input)
	case *ir.Project:
		return slices.EqualFunc(n.Exprs, n.Input.Schema().Refs(), func(a, b ir.Expr) bool { return a.ID() == b.ID() }) && onlyFilters(n.Input)
	}
	_, reads := plan.(*ir.ReadState)
	return reads
}

// merelyGroups reports whether a cover of an aggregate groups the stored series by their own labels,
// as the aggregate does its input's, and takes the measure as it is stored or merges it.
func merelyGroups(plan ir.Node, a *ir.Aggregate) bool {
	columns, below := plan.Schema().Refs(), plan
	for p, ok := below.(*ir.Project); ok; p, ok = below.(*ir.Project) {
		columns, below = ir.SubstituteAll(columns, p.Exprs), p.Input
	}
	if rolled, ok := below.(*ir.Aggregate); ok {
		m, own := rolled.Measures[0], a.Measures[0].Fn
		if len(rolled.Measures) > 1 || rollUps[own] == 0 || m.Fn != own.RollUp || m.Filter != nil {
			return false
		}
		columns, below = ir.SubstituteAll(columns, append(slices.Clone(rolled.Keys), m.Args[0])), rolled.Input
	}
	return onlyFilters(below) && slices.EqualFunc(columns, append(slices.Clone(a.Keys), ir.ValueColumn), func(got, want ir.Expr) bool {
		if ir.CallOf(want, ir.LabelsDrop) != nil { // the state has dropped some of them already
			if drop := ir.CallOf(got, ir.LabelsDrop); drop != nil {
				got = drop.Args[0]
			}
			want = ir.LabelsColumn
		}
		return got.ID() == want.ID()
	})
}

// matchersOf returns the expression's own matchers for the conditions that a cover puts on its state.
func (w *rewriting) matchersOf(plan ir.Node, e parser.Expr) (matchers []*labels.Matcher, ok bool) {
	written := map[ir.ID]*labels.Matcher{}
	eachSelector(e, func(s *parser.VectorSelector) {
		for _, m := range s.LabelMatchers {
			if sample, ok := w.lower(selector("m", m)).(*ir.Sample); ok && m.Name != ir.MetricName {
				if scan, ok := sample.Input.(*ir.Scan); ok && scan.Where != nil {
					written[scan.Where.ID()] = m
				}
			}
		}
	})
	ok = true
	ir.Walk(plan, func(n ir.Node) {
		if f, filters := n.(*ir.Filter); filters {
			for _, c := range ir.Conjuncts(f.Predicate) {
				m := written[c.ID()]
				if ok = ok && m != nil && onlyFilters(f); !slices.Contains(matchers, m) {
					matchers = append(matchers, m)
				}
			}
		}
	})
	return matchers, ok
}

// own returns the reading of an expression from a rule of its own, without its variables, or nil.
// It stands in for the states that PromQL cannot hold.
func (w *rewriting) own(e parser.Expr) *reading {
	wide, err := syntax.ParseExpr(e.String())
	if err != nil {
		return nil
	}
	eachSelector(wide, func(s *parser.VectorSelector) { s.LabelMatchers = slices.DeleteFunc(s.LabelMatchers, w.isVariable) })
	n := w.lower(wide)
	if n == nil || !coverage.Storable(n) || whyUnrecordable(wide.String(), n) != "" {
		return nil
	}
	if a := coverage.AggregateOf(n); !w.slow && (a == nil || a.Measures[0].Fn != ir.PromQuantile) {
		return nil
	}
	return w.find(w.indexDefinitions([]*definition{{text: wide.String(), node: n}}), e)
}
