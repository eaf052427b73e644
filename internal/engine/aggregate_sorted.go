package engine

import (
	"context"
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// isOrderedSet reports whether m picks its result from its sorted values.
func isOrderedSet(m ir.Measure) bool {
	return !m.Distinct && (m.Fn == ir.PercentileCont || m.Fn == ir.PercentileDisc || m.Fn == ir.Mode)
}

// aggregateOneGroup is for a single group whose ordered-set measures do not fit. It counts the values
// of each, beside the other measures, and then finds the result with a sort, which can spill.
func (r *run) aggregateOneGroup(ctx context.Context, n *ir.Aggregate, in ir.Node, d demand, s sink) error {
	counting := ir.Aggregate{Input: in, Keys: n.Keys, Measures: slices.Clone(n.Measures)}
	for i, m := range n.Measures {
		if isOrderedSet(m) {
			counting.Measures[i] = ir.Measure{Fn: ir.Count, Type: ir.Int64.Type(), Args: m.Args[:1], Filter: m.Filter}
		}
	}
	groups, err := r.resultOf(ctx, counting.Build())
	if err != nil || groups.Rows == 0 {
		return err
	}
	if groups.Rows > 1 { // Their keys have the same hash.
		return outOfMemory.Errorf("out of memory: the query needs more than its limit for groups that cannot be divided; raise --memory")
	}
	for i, m := range n.Measures {
		if !isOrderedSet(m) {
			continue
		}
		column := len(n.Keys) + i
		count := vector.Values[int64](groups.Columns[column])[0]
		result, err := r.resultOf(ctx, overDecidingValues(m, in, count))
		if err != nil {
			return err
		}
		groups.Columns[column] = result.Columns[0]
	}
	return r.emit(ctx, len(n.Schema()), d, s, groups)
}

// resultOf returns the few rows of an aggregate. It is refused if it does not fit.
func (r *run) resultOf(ctx context.Context, n *ir.Aggregate) (*vector.Batch, error) {
	held := r.account(aggregatePurpose+" that cannot be divided", refuses)
	defer held.close()
	results, err := r.group(ctx, n, demandOfAggregate(n, everything(n)), held)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// overDecidingValues returns a plan that computes m from the one or two of its count values that decide it.
//
//	percentile_cont(0.5) of 10 values  =>  percentile_cont(0.5) of (ORDER BY x OFFSET 4 LIMIT 2)
func overDecidingValues(m ir.Measure, in ir.Node, count int64) *ir.Aggregate {
	projected := ir.Select(ir.Where(in, ir.Conjuncts(m.Filter)...), m.Args[0])
	value := projected.Schema().Ref(0)
	values := ir.Where(projected, ir.Predicate(ir.Not, ir.Predicate(ir.IsNull, value)))
	key := ir.SortKey{Expr: value, Descending: len(m.Order) > 0 && m.Order[0].Descending}
	deciding := ir.Limit{Input: values, Order: []ir.SortKey{key}, Count: 1}
	last := ir.Measure{Fn: m.Fn, Type: m.Type, Args: slices.Concat([]ir.Expr{value}, m.Args[1:]), Order: deciding.Order}
	if m.Fn == ir.Mode {
		counted := ir.Aggregate{Input: values, Keys: []ir.Expr{value}, Measures: []ir.Measure{{Fn: ir.Count, Type: ir.Int64.Type()}}}.Build()
		deciding.Input = counted
		deciding.Order = []ir.SortKey{{Expr: counted.Schema().Ref(1), Descending: true}, key}
	} else if fraction, ok := validFraction(m); ok && count > 0 { // Otherwise any value gives the NULL, or the error.
		whole, share := math.Modf(aggregate.PercentilePosition(m, fraction, count))
		deciding.Offset = int64(whole)
		deciding.Count += int64(vector.Bit(share > 0))
		last.Args[1] = ir.NewConst(ir.FloatValue(share))
	}
	return ir.Aggregate{Input: deciding.Build(), Measures: []ir.Measure{last}}.Build()
}

func validFraction(m ir.Measure) (float64, bool) {
	fraction, constant := ir.ConstOf(m.Args[1])
	return fraction.Float, constant && !fraction.Null && fraction.Float >= 0 && fraction.Float <= 1
}
