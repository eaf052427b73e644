package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

const (
	// manyGroups is from how many groups on a state of them all is slower than a summary of the heaviest.
	manyGroups = 10_000
	// mostLeaders leaves a summary far more keys than are asked of it.
	mostLeaders = 50
)

// summarizeTop offers to read the heaviest groups from a summary, which is small however many there are.
//
//	Limit(10 by n desc, Aggregate(by k, n: count(*)))  =>  Limit(10 by place, the leaders of Aggregate(summarize(k, 1)))
//
// The summary has bounds on each weight, and gives up unless they prove which groups lead and in what order.
func summarizeTop(o *optimizer, n ir.Node) []ir.Node {
	top, ok := n.(*ir.Limit)
	if !ok || onGrid(n) || len(top.Order) == 0 || len(top.Per) > 0 || top.CountFrom != nil {
		return nil
	}
	a, ok := top.Input.(*ir.Aggregate)
	if !ok || len(a.Keys) == 0 || len(a.Sets) > 0 || len(a.Measures) != 1 || ir.NewEstimator().Rows(a) < manyGroups {
		return nil
	}
	first, weight := top.Order[0], weightOf(a.Measures[0], top.Order[0].NullsFirst)
	var why reason
	switch {
	case weight == nil || !first.Descending || first.Expr.ID() != a.Schema().Ref(len(a.Keys)).ID():
		why = "it does not rank by a count or a sum, from the greatest down"
	case top.Count <= 0 || top.Count > mostLeaders || top.Offset > mostLeaders-top.Count:
		why = "it asks for more groups than a summary is sure of"
	case n.Traits().Has(ir.Raises | ir.Volatile):
		why = "something in it is volatile or can fail"
	case slices.ContainsFunc(a.Keys, func(k ir.Expr) bool { return logic.HasEqualValues(k.Type()) || k.Type().Kind == ir.Numeric }):
		why = "a key has equal values that are written differently"
	}
	if why != "" {
		o.decline(why, nil, n)
		return nil
	}
	sketch := ir.Sketch{Family: ir.SpaceSaving}
	if o.accuracy.Kind == ir.RelativeError {
		sketch.Epsilon = o.accuracy.Epsilon
	}
	ranked := *top
	ranked.Input = leadersOf(a, weight, sketch, top.Count+top.Offset)
	ranked.Order = slices.Concat([]ir.SortKey{{Expr: ranked.Input.Schema().Ref(len(a.Schema()))}}, top.Order[1:])
	return []ir.Node{ir.Select(ranked.Build(), a.Schema().Refs()...)}
}

// weightOf returns what a row adds to a count or a sum, as a double that is never NULL, or nil for another measure.
func weightOf(m ir.Measure, nullsFirst bool) ir.Expr {
	switch {
	case m.Distinct:
	case m.Fn == ir.Count:
		counted := []ir.Expr{m.Filter}
		for _, arg := range m.Args {
			counted = append(counted, ir.Predicate(ir.IsNotNull, arg))
		}
		return onDoubles(ir.Case, ir.AllOf(counted...), double(1), double(0))
	case m.Fn == ir.Sum && m.Filter == nil && (m.Args[0].Type().Kind.IsInteger() || m.Type.Kind == ir.Float64):
		ofNull := double(0)
		if nullsFirst { // a group of NULLs would lead, so the summary has to give up, as it does on a negative weight
			ofNull = double(-1)
		}
		return onDoubles(ir.Coalesce, ir.NewCast(m.Args[0], ir.Float64.Type()), ofNull)
	}
	return nil
}

// leadersOf returns the k heaviest groups of an aggregate and those tied with them, each followed by its place.
func leadersOf(a *ir.Aggregate, weight ir.Expr, sketch ir.Sketch, k int64) ir.Node {
	const roomForTies = 32
	summary, bigint := ir.Summary.Type(), ir.Int64.Type()
	number := func(n int64) ir.Expr { return ir.NewConst(ir.IntValue(n)) }
	heaviest := ir.Aggregate{Input: a.Input, Measures: []ir.Measure{
		{Fn: ir.Summarize, Type: summary, Args: append(slices.Clip(a.Keys), weight), Sketch: sketch},
	}}.Build()
	certain := ir.NewCall(ir.Leaders, summary, heaviest.Schema().Ref(0), number(k), number(k+roomForTies), double(sketch.Epsilon))
	positions := ir.Values{Types: []ir.Type{bigint}}
	for i := range k + roomForTies {
		positions.Rows = append(positions.Rows, []ir.Value{ir.IntValue(i)})
	}
	each := ir.Join{Left: ir.Select(heaviest, certain), Right: positions.Build()}.Build()
	leaders, position := each.Schema().Ref(0), each.Schema().Ref(1)
	var columns []ir.Expr
	for i, key := range a.Keys {
		columns = append(columns, ir.NewCall(ir.LeaderKey, key.Type(), leaders, position, number(int64(i))))
	}
	place := ir.NewCall(ir.LeaderPlace, bigint, leaders, position)
	columns = append(columns, ir.NewCall(ir.LeaderWeight, a.Measures[0].Type, leaders, position), place)
	return ir.Select(ir.Where(each, ir.Predicate(ir.IsNotNull, place)), columns...)
}
