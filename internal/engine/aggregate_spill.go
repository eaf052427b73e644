package engine

import (
	"context"
	"slices"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/ir"
)

// overflowOf says whether spillAggregate has a way to make n smaller. It has none for a single group
// whose result holds all its rows, nor for expressions that would give other values a second time.
func overflowOf(n *ir.Aggregate, divisible bool) overflow {
	switch {
	case n.OwnTraits().Has(ir.Volatile):
		return refuses
	case divisible, len(n.Sets) > 0:
		return spills
	}
	return overflow(slices.ContainsFunc(n.Measures, isPlainDistinct) || slices.ContainsFunc(n.Measures, isOrderedSet))
}

// isPlainDistinct reports whether m needs only the set of its arguments, and not their order.
func isPlainDistinct(m ir.Measure) bool { return m.Distinct && !aggregate.Ordered(m) }

// spillAggregate starts an aggregate again that did not fit, as several smaller ones. It spills rows
// and not states, so it serves every aggregate function.
func (r *run) spillAggregate(ctx context.Context, n *ir.Aggregate, divisible bool, d demand, s sink) error {
	below := demandOfAggregate(n, d)
	hasDistinct := slices.ContainsFunc(n.Measures, isPlainDistinct)
	if divisible && len(n.Sets) == 0 && !hasDistinct {
		return r.eachPartition(ctx, n.Input, below, n.Keys, func(in ir.Node, divisible bool) error {
			return r.aggregateOrSpill(ctx, ir.Aggregate{Input: in, Keys: n.Keys, Measures: n.Measures}.Build(), divisible, d, s)
		})
	}
	return r.withBuffered(ctx, n.Input, below, aggregatePurpose, func(in ir.Node) error {
		switch {
		case len(n.Sets) > 0:
			return r.operate(ctx, unionOfSets(n, in), d, s)
		case hasDistinct:
			return r.operate(ctx, groupDistinctArguments(n, in), d, s)
		}
		return r.aggregateOneGroup(ctx, n, in, d, s)
	})
}

func nullLike(e ir.Expr) ir.Expr { return ir.NewConst(ir.NullValue(e.Type())) }

func unionAll(branches []ir.Node) ir.Node {
	if len(branches) == 1 {
		return branches[0]
	}
	return ir.SetOp{Kind: ir.Union, All: true, Branches: branches}.Build()
}

// unionOfSets computes each grouping set of n on its own.
//
//	GROUP BY ROLLUP (a)  =>  GROUP BY a  UNION ALL  GROUP BY ()
func unionOfSets(n *ir.Aggregate, in ir.Node) ir.Node {
	var branches []ir.Node
	for _, set := range n.Sets {
		var keys []ir.Expr
		for _, k := range set {
			keys = append(keys, n.Keys[k])
		}
		grouped := ir.Aggregate{Input: in, Keys: keys, Measures: n.Measures}.Build()
		results := grouped.Schema().Refs()
		var columns []ir.Expr
		var leftOut int64
		for k, key := range n.Keys {
			if at := slices.Index(set, k); at >= 0 {
				columns = append(columns, results[at])
				continue
			}
			columns = append(columns, nullLike(key))
			leftOut |= 1 << k
		}
		columns = append(columns, results[len(set):]...)
		columns = append(columns, ir.NewConst(ir.IntValue(leftOut)))
		branches = append(branches, ir.Project{Input: grouped, Exprs: columns}.Build())
	}
	return unionAll(branches)
}

// groupDistinctArguments removes the duplicates of each DISTINCT measure by grouping, which can be
// partitioned even where n has a single group. A tag says which measures a row of the union is for.
//
//	SELECT k, sum(y), count(DISTINCT x) FROM t GROUP BY k  =>
//	SELECT k, sum(y) FILTER (WHERE tag = 0), count(x) FILTER (WHERE tag = 1) FROM (
//		SELECT y, k, 0 AS tag, NULL AS x FROM t  UNION ALL  SELECT NULL, k, 1, x FROM t GROUP BY k, x
//	) GROUP BY k
func groupDistinctArguments(n *ir.Aggregate, in ir.Node) ir.Node {
	tagged := func(tag int) ir.Expr { return ir.NewConst(ir.IntValue(int64(tag))) }
	// The union has the input's columns, the keys, the tag, and each DISTINCT measure's arguments.
	keysAt := len(in.Schema())
	tagAt := keysAt + len(n.Keys)
	plain := slices.Concat(in.Schema().Refs(), n.Keys, []ir.Expr{tagged(0)})
	argumentsAt := make([]int, len(n.Measures))
	for i, m := range n.Measures {
		argumentsAt[i] = len(plain)
		if isPlainDistinct(m) {
			for _, argument := range aggregate.Inputs(m) {
				plain = append(plain, nullLike(argument))
			}
		}
	}
	branches := []ir.Node{ir.Project{Input: in, Exprs: plain}.Build()}
	union := branches[0].Schema().Refs()
	measures := slices.Clone(n.Measures)
	for i, m := range n.Measures {
		if !isPlainDistinct(m) {
			measures[i].Filter = ir.AllOf(append([]ir.Expr{ir.Predicate(ir.Eq, union[tagAt], tagged(0))}, ir.Conjuncts(m.Filter)...)...)
			continue
		}
		arguments := aggregate.Inputs(m)
		grouped := ir.Aggregate{Input: ir.Where(in, ir.Conjuncts(m.Filter)...), Keys: slices.Concat(n.Keys, arguments)}.Build()
		results := grouped.Schema().Refs()
		columns := make([]ir.Expr, len(plain))
		for c, e := range plain {
			columns[c] = nullLike(e)
		}
		tag := tagged(len(branches))
		copy(columns[keysAt:], results[:len(n.Keys)])
		columns[tagAt] = tag
		copy(columns[argumentsAt[i]:], results[len(n.Keys):])
		branches = append(branches, ir.Project{Input: grouped, Exprs: columns}.Build())

		measures[i].Distinct = false
		measures[i].Filter = ir.Predicate(ir.Eq, union[tagAt], tag)
		measures[i].Args = slices.Concat(union[argumentsAt[i]:][:len(arguments)], m.Args[len(arguments):])
	}
	all := unionAll(branches)
	return ir.Aggregate{Input: all, Keys: all.Schema().Refs()[keysAt:tagAt], Measures: measures}.Build()
}
