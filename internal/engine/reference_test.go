package engine

import (
	"math"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/ir"
)

type row = []ir.Value

// eval is the plainest evaluator of the expressions that the generator writes.
func eval(e ir.Expr, r row) ir.Value {
	switch e := e.(type) {
	case *ir.Ref:
		return r[e.Index]
	case *ir.Const:
		return e.Value
	}
	c := e.(*ir.Call)
	a := eval(c.Args[0], r)
	if c.Fn == ir.IsNull {
		return ir.BoolValue(a.Null)
	}
	b := eval(c.Args[1], r)
	switch {
	case c.Fn == ir.NotDistinct:
		return ir.BoolValue(compareValues(a, b, ir.SortKey{}) == 0)
	case c.Fn == ir.And && (!a.Null && a.Int == 0 || !b.Null && b.Int == 0):
		return ir.BoolValue(false)
	case a.Null || b.Null:
		return ir.NullValue(e.Type())
	case c.Fn == ir.And:
		return ir.BoolValue(true)
	case c.Fn == ir.Eq:
		return ir.BoolValue(a.Compare(b) == 0)
	case c.Fn == ir.Lt:
		return ir.BoolValue(a.Compare(b) < 0)
	}
	v, _ := kernel.Evaluate(c.WithArgs(ir.NewConst(a), ir.NewConst(b)))
	return v
}

func holds(e ir.Expr, r row) bool {
	return !slices.ContainsFunc(ir.Conjuncts(e), func(e ir.Expr) bool { v := eval(e, r); return v.Null || v.Int == 0 })
}

func compareValues(a, b ir.Value, k ir.SortKey) int {
	switch {
	case a.Null && b.Null:
		return 0
	case a.Null || b.Null:
		if a.Null == k.NullsFirst {
			return -1
		}
		return 1
	case k.Descending:
		return b.Compare(a)
	}
	return a.Compare(b)
}

func compareRows(keys []ir.SortKey) func(a, b row) int {
	return func(a, b row) int {
		for _, k := range keys {
			if c := compareValues(eval(k.Expr, a), eval(k.Expr, b), k); c != 0 {
				return c
			}
		}
		return 0
	}
}

func groupsOf(rows []row, by []ir.Expr, order []ir.SortKey) (groups [][]row) {
	keys, _ := sortKeys(by, order)
	for _, r := range slices.SortedStableFunc(slices.Values(rows), compareRows(keys)) {
		if last := len(groups) - 1; last >= 0 && compareRows(keys[:len(by)])(groups[last][0], r) == 0 {
			groups[last] = append(groups[last], r)
		} else {
			groups = append(groups, []row{r})
		}
	}
	return groups
}

func nulls(schema ir.Schema) (r row) {
	for _, c := range schema {
		r = append(r, ir.NullValue(c.Type))
	}
	return r
}

// reference runs a plan a row at a time. It reports false where the plan must fail.
func reference(n ir.Node, tables map[string][]row) (out []row, ok bool) {
	var in [][]row
	for _, input := range n.Inputs() {
		rows, ok := reference(input, tables)
		if !ok {
			return nil, false
		}
		in = append(in, rows)
	}
	switch n := n.(type) {
	case *ir.Scan:
		out = tables[n.Table.Name]
	case *ir.Filter:
		out = slices.DeleteFunc(slices.Clone(in[0]), func(r row) bool { return !holds(n.Predicate, r) })
	case *ir.Project:
		for _, r := range in[0] {
			var projected row
			for _, e := range n.Exprs {
				projected = append(projected, eval(e, r))
			}
			out = append(out, projected)
		}
	case *ir.Sort:
		out = slices.Concat(groupsOf(in[0], nil, n.Keys)...)
	case *ir.Limit:
		for _, g := range groupsOf(in[0], n.Per, n.Order) {
			out = append(out, g[min(int(n.Offset), len(g)):min(int(n.Offset+n.Count), len(g))]...)
		}
	case *ir.Join:
		return referenceJoin(n, in[0], in[1])
	case *ir.SetOp:
		out = referenceSetOp(n, in[0], in[1])
	case *ir.Aggregate:
		out = referenceAggregate(n, in[0])
	case *ir.Window:
		for _, partition := range groupsOf(in[0], n.Partition, n.Order) {
			for i, r := range partition {
				out = append(out, append(slices.Clip(r), measure(n.Calls[0].Measure, frameOf(n, partition, i))))
			}
		}
	}
	return out, true
}

func referenceJoin(n *ir.Join, left, right []row) (out []row, ok bool) {
	used := make([]bool, len(right))
	for _, l := range left {
		var pairs []row
		mark := ir.BoolValue(false)
		for i, r := range right {
			if pair := slices.Concat(l, r); holds(n.On, pair) {
				pairs, used[i] = append(pairs, pair), true
				if holds(n.Test, pair) {
					mark = ir.BoolValue(true)
				} else if mark.Int == 0 && eval(n.Test, pair).Null {
					mark.Null = true
				}
			}
		}
		switch {
		case n.Kind == ir.SingleJoin && len(pairs) > 1:
			return nil, false
		case n.Kind == ir.MarkJoin:
			out = append(out, append(slices.Clip(l), mark))
		case !n.Kind.GivesRight():
			if len(pairs) > 0 == (n.Kind == ir.SemiJoin) {
				out = append(out, l)
			}
		case len(pairs) == 0 && n.Kind != ir.InnerJoin:
			out = append(out, slices.Concat(l, nulls(n.Right.Schema())))
		default:
			out = append(out, pairs...)
		}
	}
	for i, r := range right {
		if n.Kind == ir.FullJoin && !used[i] {
			out = append(out, slices.Concat(nulls(n.Left.Schema()), r))
		}
	}
	return out, true
}

func referenceSetOp(n *ir.SetOp, left, right []row) (out []row) {
	keys, all := sortKeys(n.Schema().Refs(), nil)
	if n.Kind == ir.Union {
		left, right = slices.Concat(left, right), nil
	}
	for _, g := range groupsOf(left, all, nil) {
		if !n.All {
			g = g[:1]
		}
		others := slices.DeleteFunc(slices.Clone(right), func(r row) bool { return compareRows(keys)(r, g[0]) != 0 })
		if both := min(len(g), len(others)); n.Kind == ir.Intersect {
			out = append(out, g[:both]...)
		} else {
			out = append(out, g[both:]...)
		}
	}
	return out
}

func referenceAggregate(n *ir.Aggregate, rows []row) (out []row) {
	sets := n.Sets
	if sets == nil {
		sets = [][]int{[]int{0, 1, 2}[:len(n.Keys)]}
	}
	for _, set := range sets {
		var by []ir.Expr
		for _, k := range set {
			by = append(by, n.Keys[k])
		}
		groups := groupsOf(rows, by, nil)
		if len(set) == 0 {
			groups = [][]row{rows}
		}
		for _, g := range groups {
			r, leftOut := nulls(n.Schema()[:len(n.Keys)]), int64(1)<<len(n.Keys)-1
			for _, k := range set {
				r[k], leftOut = eval(n.Keys[k], g[0]), leftOut&^(1<<k)
			}
			for _, m := range n.Measures {
				r = append(r, measure(m, g))
			}
			out = append(out, append(r, ir.IntValue(leftOut))[:len(n.Schema())])
		}
	}
	return out
}

func measure(m ir.Measure, rows []row) ir.Value {
	var values []ir.Value
	for _, r := range rows {
		if v := eval(m.Args[0], r); holds(m.Filter, r) && !v.Null {
			values = append(values, v)
		}
	}
	if slices.SortFunc(values, ir.Value.Compare); m.Distinct {
		values = slices.CompactFunc(values, func(a, b ir.Value) bool { return a.Compare(b) == 0 })
	}
	var sum int64
	var texts []string
	for _, v := range values {
		sum, texts = sum+v.Int, append(texts, v.Text)
	}
	switch n := len(values); {
	case m.Fn == ir.Count:
		return ir.IntValue(int64(n))
	case n == 0:
		return ir.NullValue(m.Type)
	case m.Fn == ir.Sum:
		return ir.IntValue(sum)
	case m.Fn == ir.Avg:
		mean, _ := pgnumeric.FromScaled(sum, 0).Div(pgnumeric.FromScaled(int64(n), 0)) // n is not 0
		return ir.NumericValue(mean)
	case m.Fn == ir.Min:
		return values[0]
	case m.Fn == ir.Max:
		return values[n-1]
	case m.Fn == ir.StringAgg:
		return ir.TextValue(strings.Join(texts, ","))
	default:
		return values[int(math.Ceil(fraction*float64(n)))-1]
	}
}

// frameOf tests each row of a partition against the definition of row i's frame.
func frameOf(n *ir.Window, partition []row, i int) (rows []row) {
	f, key := n.Calls[0].Frame, n.Order[0]
	group := make([]float64, len(partition))
	for j := 1; j < len(group); j++ {
		if group[j] = group[j-1]; compareRows(n.Order)(partition[j-1], partition[j]) != 0 {
			group[j]++
		}
	}
	edge := func(b ir.Bound, otherwise float64) float64 {
		if f.Unit == ir.Range && eval(key.Expr, partition[i]).Null {
			b.Offset.Int = 0 // Any distance from NULL is NULL.
		}
		return []float64{otherwise, -float64(b.Offset.Int), 0, float64(b.Offset.Int), math.Inf(1)}[b.Kind]
	}
	for j, r := range partition {
		distance, peer := group[j]-group[i], group[j] == group[i]
		switch a, b := eval(key.Expr, partition[i]), eval(key.Expr, r); {
		case f.Unit == ir.Rows:
			distance = float64(j - i)
		case f.Unit == ir.Range && (a.Null || b.Null):
			distance *= 1e30
		case f.Unit == ir.Range:
			distance = math.Copysign(float64(a.Int-b.Int), distance)
		}
		excluded := []bool{false, j == i, peer, peer && j != i}[f.Exclude]
		if distance >= edge(f.Start, math.Inf(-1)) && distance <= edge(f.End, 0) && !excluded {
			rows = append(rows, r)
		}
	}
	return rows
}
