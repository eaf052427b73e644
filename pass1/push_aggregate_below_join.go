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
// A group with two partners counts twice, as its rows would. sum(t.x * d.y) stays, since it needs each pair.
func pushAggregateBelowJoin(o *optimizer, n ir.Node) (out []ir.Node) {
	a, ok := n.(*ir.Aggregate)
	if !ok || onGrid(n) || len(a.Sets) > 0 {
		return nil
	}
	chain, ok := chainOf(a.Input)
	if !ok || !chain.joins() {
		return nil
	}
	if why := logic.AggregateFence(a); why != "" || a.Traits().Has(ir.Raises|ir.Volatile) {
		o.decline("something in it is volatile, can fail, or depends on the order of rows", nil, n)
		return nil
	}
	a = a.MapExprs(func(e ir.Expr) ir.Expr { return ir.Substitute(e, chain.columns) }).(*ir.Aggregate)
	tighter := o.accuracy // for an estimate that is rounded or divided afterwards
	tighter.Epsilon /= ir.Headroom
	for _, accuracy := range []ir.Guarantee{o.accuracy, tighter, {}} {
		plan, why := chain.regrouped(a, o.sketchesFor(accuracy))
		if why != "" {
			o.decline(why, nil, n)
		} else if !slices.ContainsFunc(out, func(known ir.Node) bool { return known.ID() == plan.ID() }) {
			out = append(out, plan)
		}
	}
	return out
}

// sketchesFor returns the sketches that meet an accuracy at a size that can be held.
func (o *optimizer) sketchesFor(accuracy ir.Guarantee) []ir.Sketch {
	return slices.DeleteFunc(ir.Sketches(accuracy), func(s ir.Sketch) bool { return o.CheckSketch != nil && o.CheckSketch(s) != nil })
}

// joinChain is a large table's scan, and what happens to its rows afterwards.
type joinChain struct {
	scan    *ir.Scan
	links   []link
	width   int       // the scan's columns, and those that the links add
	columns []ir.Expr // the original's, over those
}

// link is a join with a small relation, or without one a filter.
type link struct {
	kind  ir.JoinKind
	small ir.Node
	on    ir.Expr
}

func chainOf(n ir.Node) (c joinChain, ok bool) {
	switch n := n.(type) {
	case *ir.Scan:
		return joinChain{scan: n, width: len(n.Columns), columns: n.Schema().Refs()}, !n.Table.Metric && !ir.IsLookup(n)
	case *ir.Project:
		c, ok = chainOf(n.Input)
		if ok {
			c.columns = ir.SubstituteAll(n.Exprs, c.columns)
		}
	case *ir.Filter:
		c, ok = chainOf(n.Input)
		if ok {
			c.links = append(c.links, link{on: ir.Substitute(n.Predicate, c.columns)})
		}
	case *ir.Join:
		return chainThrough(n)
	}
	return c, ok
}

func chainThrough(n *ir.Join) (joinChain, bool) {
	large, small := n.Left, n.Right
	swapped := n.Kind == ir.InnerJoin && ir.IsLookup(large)
	if swapped {
		large, small = small, large
	}
	if !slices.Contains([]ir.JoinKind{ir.InnerJoin, ir.LeftJoin, ir.SemiJoin, ir.AntiJoin}, n.Kind) || !ir.IsLookup(small) {
		return joinChain{}, false
	}
	c, ok := chainOf(large)
	if !ok {
		return c, false
	}
	var added []ir.Expr
	for i, column := range small.Schema() {
		added = append(added, ir.NewRef(c.width+i, column.Type))
	}
	both := slices.Concat(c.columns, added)
	if swapped {
		both = slices.Concat(added, c.columns)
	}
	c.links = append(c.links, link{n.Kind, small, ir.Substitute(ir.AllOf(n.On), both)})
	if n.Kind.GivesRight() {
		c.columns = both
		c.width += len(added)
	}
	return c, true
}

func (c joinChain) joins() bool {
	return slices.ContainsFunc(c.links, func(l link) bool { return l.small != nil })
}

func (c joinChain) ofScanAlone(exprs ...ir.Expr) bool {
	return ir.ColumnsOf(exprs...).Within(0, len(c.scan.Columns))
}

// keysIn returns the largest parts of some expressions that read only the scan, each once.
func (c joinChain) keysIn(exprs []ir.Expr) (keys []ir.Expr) {
	for _, e := range exprs {
		ir.Replace(e, func(e ir.Expr) ir.Expr {
			if !c.ofScanAlone(e) {
				return nil
			}
			if len(e.Columns()) > 0 && !slices.ContainsFunc(keys, func(k ir.Expr) bool { return k.ID() == e.ID() }) {
				keys = append(keys, e)
			}
			return e
		})
	}
	return keys
}

// regrouped returns a, whose expressions read the chain's own columns, with the scan's groups in place of its rows.
func (c joinChain) regrouped(a *ir.Aggregate, sketches []ir.Sketch) (ir.Node, reason) {
	above := slices.Clone(a.Keys) // what is still computed after the grouping
	for _, l := range c.links {
		above = append(above, l.on)
	}
	var all []ir.Parts
	filters, fine := map[int]ir.Expr{}, ir.Aggregate{Input: c.scan}
	for i, m := range a.Measures {
		if !c.ofScanAlone(m.Filter) {
			filters[i], above = m.Filter, append(above, m.Filter)
			m.Filter = nil
		}
		parts, ok := m.Mergeable(sketches)
		if !ok || !c.ofScanAlone(m.Exprs()...) {
			return nil, reason(m.Fn.Name + " cannot be rolled up from the large table's groups")
		}
		all, fine.Measures = append(all, parts), append(fine.Measures, parts.Measures...)
	}
	fine.Keys = c.keysIn(above)
	if len(fine.Keys) == 0 {
		return nil, "nothing but the measures reads the large table"
	}
	groups := fine.Build()
	moved := func(e ir.Expr) ir.Expr { return c.overGroups(e, groups) }
	if slices.ContainsFunc(above, func(e ir.Expr) bool { return logic.TellsApart(moved(e)) }) {
		return nil, logic.TellsEqualKeys
	}
	coarse := ir.Aggregate{Input: c.over(groups)}
	for _, k := range a.Keys {
		coarse.Keys = append(coarse.Keys, moved(k))
	}
	columns := a.Schema()[:len(a.Keys)].Refs()
	for i, parts := range all {
		var results []ir.Expr
		for _, m := range parts.Measures {
			results = append(results, addRollUp(&coarse, m, len(fine.Keys)+len(coarse.Measures), moved(filters[i])))
		}
		columns = append(columns, parts.Finish(results))
	}
	return ir.Select(coarse.Build(), columns...), ""
}

// overGroups rewrites an expression to read the groups' keys in place of the scan's columns.
func (c joinChain) overGroups(e ir.Expr, groups *ir.Aggregate) ir.Expr {
	return ir.Replace(e, func(e ir.Expr) ir.Expr {
		if i := slices.IndexFunc(groups.Keys, func(k ir.Expr) bool { return k.ID() == e.ID() }); i >= 0 {
			return groups.Schema().Ref(i)
		}
		if _, ofSmall := e.(*ir.Ref); ofSmall {
			return ir.Shift(e, len(groups.Schema())-len(c.scan.Columns))
		}
		return nil
	})
}

// over returns the chain with the groups in place of the scan.
func (c joinChain) over(groups *ir.Aggregate) ir.Node {
	var n ir.Node = groups
	for _, l := range c.links {
		if on := c.overGroups(l.on, groups); l.small == nil {
			n = ir.Where(n, on)
		} else {
			n = ir.Join{Kind: l.kind, Left: n, Right: l.small, On: on}.Build()
		}
	}
	return n
}

// TableRegrouped returns the large table that an aggregate's joins need not see the rows of, or "" if there is none.
func TableRegrouped(n ir.Node) string {
	a, ok := n.(*ir.Aggregate)
	if !ok {
		return ""
	}
	chain, ok := chainOf(a.Input)
	if !ok || !chain.joins() || len(pushAggregateBelowJoin(newOptimizer(Options{}), a)) == 0 {
		return ""
	}
	return chain.scan.Table.Name
}
