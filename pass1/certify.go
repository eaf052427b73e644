package pass1

import (
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

// padding widens a margin by more than rounding can take from it.
const padding = 1.001

// Certified rewrites each HAVING and top-k over a quantile or a distinct count in a normalized plan, so
// that its rows stay the true ones if that aggregate is later answered within a relative error. The
// groups that this leaves in doubt are aggregated again from their rows. It reports false if there is
// no such place. The result must not be normalized, which would lose its [ir.Project.Margin].
func Certified(plan ir.Node, accuracy ir.Guarantee) (ir.Node, bool) {
	const widest = 0.25 // beyond it a top-k's margin would reach zero
	if accuracy.Kind != ir.RelativeError || accuracy.Epsilon > widest || onGrid(plan) {
		return nil, false
	}
	out := ir.Transform(plan, func(n ir.Node) ir.Node {
		switch n := n.(type) {
		case *ir.Filter:
			return certifyHaving(n, accuracy)
		case *ir.Limit:
			return certifyTop(n, accuracy)
		}
		return n
	})
	return out, out.ID() != plan.ID()
}

// ranked is an aggregate, and the measure of it that decides which groups stay.
type ranked struct {
	groups *ir.Aggregate
	value  ir.Expr // as a double
	counts bool    // a distinct count, whose estimate is rounded and may miss its bound
	margin float64
}

func rankedBy(n ir.Node, e ir.Expr, accuracy ir.Guarantee) (ranked, bool) {
	a, ok := n.Inputs()[0].(*ir.Aggregate)
	if _, isRef := e.(*ir.Ref); !ok || !isRef || len(a.Keys) == 0 || len(a.Sets) > 0 || e.Columns()[0] < len(a.Keys) ||
		n.Traits().Has(ir.Raises) || n.Traits().Has(ir.Volatile) || !repeatable(a.Input) {
		return ranked{}, false
	}
	m := a.Measures[e.Columns()[0]-len(a.Keys)]
	served := slices.ContainsFunc(ir.Sketches(accuracy), func(s ir.Sketch) bool {
		_, ok := m.Summarized(s)
		return ok
	})
	if !served || !m.Distinct && m.Type.Kind != ir.Float64 { // a threshold is read as a double, or as a count
		return ranked{}, false
	}
	return ranked{a, ir.NewCast(e, ir.Float64.Type()), m.Distinct, accuracy.Epsilon}, true
}

// repeatable reports whether a relation is sure to have the same exact rows when it is read again.
func repeatable(n ir.Node) bool {
	ok := true
	ir.Walk(n, func(n ir.Node) {
		switch n.(type) {
		case *ir.Scan, *ir.Filter, *ir.Project, *ir.Join:
		default:
			ok = false
		}
	})
	return ok
}

func double(f float64) ir.Expr { return ir.NewConst(ir.FloatValue(f)) }

func onDoubles(fn *ir.Function, args ...ir.Expr) ir.Expr {
	return ir.NewCall(fn, ir.Float64.Type(), args...)
}

func (r ranked) rounding() float64 {
	if r.counts {
		return 1
	}
	return 0
}

// judged returns the groups with more columns: the verdicts, and whether the groups are too many for
// all their estimates to be trusted at once.
func (r ranked) judged(verdicts ...ir.Expr) (judged ir.Node, tooMany ir.Expr) {
	judged = ir.Project{Input: r.groups, Exprs: append(r.groups.Schema().Refs(), verdicts...), Margin: r.margin}.Build()
	if !r.counts {
		return judged, ir.False
	}
	total := ir.Aggregate{Input: judged, Measures: []ir.Measure{{Fn: ir.Count, Type: ir.Int64.Type()}}}.Build()
	judged = ir.Join{Left: judged, Right: total}.Build()
	return judged, ir.Predicate(ir.Gt, judged.Schema().Ref(len(judged.Schema())-1), ir.NewConst(ir.IntValue(ir.MaxVerdicts)))
}

// again aggregates the rows of some groups.
func (r ranked) again(some ir.Node) ir.Node {
	a, width := r.groups, len(r.groups.Input.Schema())
	keys := ir.Select(some, some.Schema()[:len(a.Keys)].Refs()...)
	on := make([]ir.Expr, len(a.Keys))
	for i, key := range a.Keys {
		on[i] = ir.Predicate(ir.NotDistinct, key, ir.NewRef(width+i, key.Type()))
	}
	return a.WithInputs(ir.Join{Kind: ir.SemiJoin, Left: a.Input, Right: keys, On: ir.AllOf(on...)}.Build())
}

// certifyHaving relies on this: if a value and its estimate are on different sides of a threshold t, the
// estimate is within ε|t| of it.
func certifyHaving(n *ir.Filter, accuracy ir.Guarantee) ir.Node {
	conjuncts := ir.Conjuncts(n.Predicate)
	for i, test := range conjuncts {
		c, ok := test.(*ir.Call)
		if !ok || !slices.Contains([]*ir.Function{ir.Lt, ir.Le, ir.Gt, ir.Ge}, c.Fn) {
			continue
		}
		r, ok := rankedBy(n, c.Args[0], accuracy)
		v, constant := ir.ConstOf(c.Args[1])
		t := v.Float
		if r.counts {
			t = float64(v.Int)
		}
		if !ok || !constant || v.Null || math.IsNaN(t) || math.IsInf(t, 0) {
			continue
		}
		band, columns := math.Abs(t)*r.margin*padding+r.rounding(), r.groups.Schema().Refs()
		judged, tooMany := r.judged(ir.AllOf(ir.Predicate(ir.Ge, r.value, double(t-band)), ir.Predicate(ir.Le, r.value, double(t+band))), test)
		doubtful, passes := ir.AnyOf(judged.Schema().Ref(len(columns)), tooMany), judged.Schema().Ref(len(columns)+1)
		in := ir.Select(ir.Where(judged, ir.Predicate(ir.Not, doubtful), passes), columns...)
		both := (&ir.SetOp{Kind: ir.Union, All: true}).WithInputs(in, ir.Where(r.again(ir.Where(judged, doubtful)), test))
		return ir.Where(both, slices.Delete(slices.Clone(conjuncts), i, i+1)...)
	}
	return n
}

// certifyTop drops the groups that are clearly behind the last place. The leaders are all computed again,
// since their order is part of the answer. The k-th estimate is within ε of the k-th value, and each
// group's estimate within ε of its own, so the margin counts twice.
func certifyTop(n *ir.Limit, accuracy ir.Guarantee) ir.Node {
	if len(n.Order) == 0 || len(n.Per) > 0 || n.CountFrom != nil || n.Count <= 0 || n.Count+n.Offset < 0 {
		return n
	}
	first := n.Order[0]
	r, ok := rankedBy(n, first.Expr, accuracy)
	if !ok {
		return n
	}
	judged, tooMany := r.judged(onDoubles(ir.Mul, r.value, double(1))) // a call, as a verdict has to be
	first.Expr = judged.Schema().Ref(len(r.groups.Schema()))
	worst, outer, behind, slack := ir.Max, ir.Greatest, ir.Gt, 2*r.rounding()
	if first.Descending {
		worst, outer, behind, slack = ir.Min, ir.Least, ir.Lt, -slack
	}
	leaders := ir.Limit{Input: judged, Count: n.Count + n.Offset, Order: []ir.SortKey{first}}.Build()
	last := ir.Aggregate{Input: leaders, Measures: []ir.Measure{{Fn: worst, Type: ir.Float64.Type(), Args: []ir.Expr{first.Expr}}}}.Build()
	t, w := ir.NewRef(len(judged.Schema()), ir.Float64.Type()), 2*r.margin/(1-r.margin)*padding
	cut := onDoubles(ir.Add, onDoubles(outer, onDoubles(ir.Mul, t, double(1-w)), onDoubles(ir.Mul, t, double(1+w))), double(slack))
	contends := ir.AnyOf(ir.Predicate(ir.Distinct, ir.Predicate(behind, first.Expr, cut), ir.True), tooMany)
	return n.WithInputs(r.again(ir.Where(ir.Join{Left: judged, Right: last}.Build(), contends)))
}
