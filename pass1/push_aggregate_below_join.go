package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// pushAggregateBelowJoin offers to group a large table's rows before they meet those of small tables.
//
//	Aggregate(by h(t) g, count(*), Join(k, t, d))  =>  Aggregate(by h g, sum(n), Join(k, Aggregate(by h(t) k, n: count(*), t), d))
//
// The new keys are all that the joins and the old keys read of t, so all rows of a group have the same partners.
// A group with two partners counts twice, as its rows would. A measure that reads d is computed above the join,
// where a group stands for n rows: sum(d.w) is sum(d.w * n). A median of d.w has no such form, and stays.
// In d LEFT JOIN t, a row of d without a partner has no n, and stands for one row.
func pushAggregateBelowJoin(o *optimizer, n ir.Node) []ir.Node {
	a, ok := n.(*ir.Aggregate)
	if !ok || !readsJoin(a) {
		return nil
	}
	return o.regroup(a)
}

// regroup returns an aggregate over the groups of its large table, once for each choice of sketches.
func (o *optimizer) regroup(a *ir.Aggregate) (out []ir.Node) {
	if onGrid(a) {
		return nil
	}
	chain, why := chainOf(a.Input)
	if why == noLargeTable {
		return nil
	}
	if why == "" && (logic.AggregateFence(a) != "" || a.Traits().Has(ir.Volatile)) {
		why = mayFail
	}
	if why != "" {
		o.decline(why, nil, a)
		return nil
	}
	a = a.MapExprs(func(e ir.Expr) ir.Expr { return ir.Substitute(e, chain.columns) }).(*ir.Aggregate)
	tighter := o.accuracy // for an estimate that is rounded or divided afterwards
	tighter.Epsilon /= ir.Headroom
	for _, accuracy := range []ir.Guarantee{o.accuracy, tighter, {}} {
		plan, why := chain.regrouped(a, o.sketchesFor(accuracy))
		if why != "" {
			o.decline(why, nil, a)
		} else if !slices.ContainsFunc(out, func(known ir.Node) bool { return known.ID() == plan.ID() }) {
			out = append(out, plan)
		}
	}
	return out
}

// readsJoin reports whether only filters and projections stand between a node and a join.
func readsJoin(n ir.Node) bool {
	switch input := n.Inputs()[0].(type) {
	case *ir.Join:
		return true
	case *ir.Filter, *ir.Project:
		return readsJoin(input)
	}
	return false
}

// sketchesFor returns the sketches that meet an accuracy at a size that can be held.
func (o *optimizer) sketchesFor(accuracy ir.Guarantee) []ir.Sketch {
	return slices.DeleteFunc(ir.Sketches(accuracy), func(s ir.Sketch) bool { return o.CheckSketch != nil && o.CheckSketch(s) != nil })
}

// regrouped returns a, whose expressions read the chain's own columns, with the scan's groups in place of its rows.
func (c joinChain) regrouped(a *ir.Aggregate, sketches []ir.Sketch) (ir.Node, reason) {
	above := slices.Clone(a.Keys) // what is still computed after the grouping
	for _, l := range c.links {
		above = append(above, l.on)
	}
	var splits []splitMeasure
	fine := ir.Aggregate{Input: c.scan}
	for _, m := range a.Measures {
		split, why := c.split(m, sketches)
		if why != "" {
			return nil, why
		}
		splits = append(splits, split)
		above = append(above, split.above...)
		for _, needed := range split.below {
			if placeOf(fine.Measures, needed) < 0 {
				fine.Measures = append(fine.Measures, needed)
			}
		}
	}
	fine.Keys = c.keysIn(above)
	if len(fine.Keys) == 0 {
		return nil, "nothing but the measures reads the large table"
	}
	groups := fine.Build()
	if slices.ContainsFunc(above, func(e ir.Expr) bool { return logic.TellsApart(c.overGroups(e, groups)) }) {
		return nil, logic.TellsEqualKeys
	}
	r := &regrouping{chain: c, groups: groups, coarse: ir.Aggregate{Input: c.over(groups), Sets: a.Sets}}
	for _, k := range a.Keys {
		r.coarse.Keys = append(r.coarse.Keys, r.moved(k))
	}
	columns := a.Schema()[:len(a.Keys)].Refs()
	for _, split := range splits {
		columns = append(columns, split.finish(r))
	}
	coarse := r.coarse.Build()
	if len(a.Sets) > 0 { // the last column says which set a row is of
		columns = append(columns, coarse.Schema().Ref(len(coarse.Schema())-1))
	}
	return ir.Select(coarse, columns...), ""
}

// TableRegrouped returns the large table that an aggregate's joins need not see the rows of, or "" if there is none.
// It leaves out a measure of both sides, which may need about as many groups as there are rows.
func TableRegrouped(n ir.Node) string {
	if len(pushAggregateBelowJoin(newOptimizer(Options{}), n)) == 0 {
		return ""
	}
	a := n.(*ir.Aggregate)
	chain, _ := chainOf(a.Input)
	for _, m := range a.Measures {
		args := ir.SubstituteAll(m.Args, chain.columns)
		if !chain.ofScanAlone(args...) && len(chain.keysIn(args)) > 0 {
			return ""
		}
	}
	return chain.scan.Table.Name
}

// WhyNotRegrouped returns why a large table cannot be grouped below an aggregate's joins or grouping sets, or "".
func WhyNotRegrouped(a *ir.Aggregate) string {
	o := newOptimizer(Options{Explain: true})
	offered := slices.Concat(pushAggregateBelowJoin(o, a), rollUpGroupingSets(o, a))
	if len(offered) > 0 || len(o.declined) == 0 {
		return ""
	}
	return o.declined[0].Reason
}
