package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// shareReducedScan offers to read a table once where a join reads it twice on one key, and a filtered
// table leaves few values of that key. That is the shape of a correlated aggregate.
//
//	Join(k, Join(k, t, d), Aggregate(by k, t))  =>  Join(k, Join(k, r, d), Aggregate(by k, r)), with r = Join semi(k, t, d)
//
// Every row of the result has its key in d, so the rows of t with other keys never matter. Through an
// outer join they would, and so they do for whatever can fail on them.
func shareReducedScan(o *optimizer, n ir.Node) (out []ir.Node) {
	j, ok := n.(*ir.Join)
	if !ok || j.Kind != ir.InnerJoin || onGrid(n) {
		return nil
	}
	keys, _ := j.Keys()
	for _, k := range keys {
		column, ok := k.Left.(*ir.Ref)
		if !ok {
			continue
		}
		var all []origin
		o.mapOrigins(j, column.Index, func(from origin) ir.Node { all = append(all, from); return from.scan })
		if twins, few, ok := o.reducible(all); ok {
			out = append(out, o.mapOrigins(j, column.Index, reduced(twins, few)))
		}
	}
	return out
}

// origin is a column of a scan, by its position in the table.
type origin struct {
	scan   *ir.Scan
	column int
}

func (a origin) twinOf(b origin) bool {
	return a.scan.Table.Name == b.scan.Table.Name && a.column == b.column && ir.AllOf(a.scan.Where).ID() == ir.AllOf(b.scan.Where).ID()
}

// only returns the scan of other columns of the same rows.
func (a origin) only(columns ...int) ir.Node {
	return ir.Scan{Table: a.scan.Table, Columns: columns, Where: a.scan.Where}.Build()
}

// mapOrigins replaces the scans whose column equals a column of n in each row that they contribute to.
func (o *optimizer) mapOrigins(n ir.Node, column int, f func(origin) ir.Node) ir.Node {
	if logic.Fence(n) != "" || isMetric(n) {
		return n
	}
	below := make([]ir.Expr, len(n.Inputs())) // the column in each input
	switch n := n.(type) {
	case *ir.Scan:
		return f(origin{n, n.Columns[column]})
	case *ir.Filter:
		below[0] = n.Schema().Ref(column)
	case *ir.Project:
		below[0] = n.Exprs[column]
	case *ir.Aggregate:
		if column < len(n.Keys) && len(n.Sets) == 0 && logic.AggregateFence(n) == "" {
			below[0] = n.Keys[column]
		}
	case *ir.Join:
		if n.Kind == ir.InnerJoin {
			below = equalColumns(n, column)
		}
	}
	i := -1
	return ir.MapInputs(n, func(in ir.Node) ir.Node {
		i++
		if r, ok := below[i].(*ir.Ref); ok && o.alone(in) {
			return o.mapOrigins(in, r.Index, f)
		}
		return in
	})
}

// equalColumns returns a column of an inner join in its own side, and what it equals in the other, or nil.
func equalColumns(j *ir.Join, column int) []ir.Expr {
	sides, own := make([]ir.Expr, 2), left
	if width := len(j.Left.Schema()); column >= width {
		own, column = right, column-width
	}
	sides[own] = j.Inputs()[own].Schema().Ref(column)
	keys, _ := j.Keys()
	for _, k := range keys {
		if pair := []ir.Expr{k.Left, k.Right}; !k.NullsEqual && pair[own].ID() == sides[own].ID() {
			return pair
		}
	}
	return sides
}

// reducible finds the same rows read more than once, and a scan that has few of their keys.
func (o *optimizer) reducible(all []origin) (twins []origin, few origin, ok bool) {
	const worthKeeping = 0.02 // of the rows
	for _, a := range all {
		twins = slices.DeleteFunc(slices.Clone(all), func(b origin) bool { return !a.twinOf(b) })
		for _, few := range all {
			if len(twins) > 1 && few.scan.Where != nil && o.sizes.Rows(few.scan) < worthKeeping*o.sizes.Stats(a.only(a.column)).Columns[0].Distinct {
				return twins, few, true
			}
		}
	}
	return nil, few, false
}

func reduced(twins []origin, few origin) func(origin) ir.Node {
	var columns ir.Columns
	for _, t := range twins {
		columns = columns.Union(slices.Sorted(slices.Values(t.scan.Columns)))
	}
	rows := twins[0].only(columns...)
	key := rows.Schema().Ref(slices.Index(columns, twins[0].column))
	shared := ir.Join{Kind: ir.SemiJoin, Left: rows, Right: few.only(few.column), On: ir.Predicate(ir.Eq, key, ir.NewRef(len(columns), key.Type()))}.Build()
	return func(from origin) ir.Node {
		if !from.twinOf(twins[0]) {
			return from.scan
		}
		var exprs []ir.Expr
		for _, c := range from.scan.Columns {
			exprs = append(exprs, rows.Schema().Ref(slices.Index(columns, c)))
		}
		return ir.Select(shared, exprs...)
	}
}
