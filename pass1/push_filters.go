package pass1

import (
	"cmp"
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// pushFilters moves each conjunct as far down as it can go without crossing an aggregate.
//
//	Filter(a = 1, Project([x, y], Scan t))  =>  Project([x, y], Scan t where x = 1)
//
// It visits consumers before their inputs, so a shared node is crossed once, by the conjuncts that all
// its consumers bring. Lists of conjuncts are kept in the order in which they run.
func pushFilters(o *optimizer, root ir.Node) ir.Node {
	brought, crossings := map[ir.ID][]ir.Expr{root.ID(): nil}, make(map[ir.ID]crossing, len(o.nodes))
	for _, n := range slices.Backward(o.nodes) {
		if rereadable(n) {
			continue
		}
		c := o.cross(n, brought[n.ID()])
		crossings[n.ID()] = c
		for i, in := range n.Inputs() {
			conjuncts := c.to(i)
			if before, ok := brought[in.ID()]; ok {
				conjuncts, _ = partition(before, func(e ir.Expr) bool { return o.free(e) && has(conjuncts, e) })
			}
			brought[in.ID()] = conjuncts
		}
	}
	done := make(map[ir.ID]ir.Node, len(o.nodes))
	var build func(n ir.Node, conjuncts []ir.Expr) ir.Node
	build = func(n ir.Node, conjuncts []ir.Expr) ir.Node {
		c, once := crossings[n.ID()]
		if !once {
			return o.cross(n, conjuncts).build(n, build)
		}
		if done[n.ID()] == nil {
			done[n.ID()] = c.build(n, build)
		}
		if len(conjuncts) == len(brought[n.ID()]) {
			return done[n.ID()]
		}
		_, own := partition(conjuncts, func(e ir.Expr) bool { return has(brought[n.ID()], e) })
		for _, e := range own {
			o.decline(hasConsumers, e, n)
		}
		return ir.Where(done[n.ID()], own...)
	}
	return build(root, nil)
}

// crossing is what becomes of the conjuncts that reach a node.
type crossing struct {
	node  ir.Node     // what takes its place, over the same inputs; nil for its input itself
	above []ir.Expr   // those that stay
	below [][]ir.Expr // those for each input
}

func (c crossing) to(input int) []ir.Expr {
	if input >= len(c.below) {
		return nil
	}
	return c.below[input]
}

func (c crossing) build(n ir.Node, input func(ir.Node, []ir.Expr) ir.Node) ir.Node {
	if c.node == nil {
		return ir.Where(input(n.Inputs()[0], c.to(0)), c.above...)
	}
	i := -1
	return ir.Where(ir.MapInputs(c.node, func(in ir.Node) ir.Node { i++; return input(in, c.to(i)) }), c.above...)
}

func (o *optimizer) cross(n ir.Node, conjuncts []ir.Expr) crossing {
	if why := logic.Fence(n); why != "" {
		for _, e := range conjuncts {
			o.decline(why, e, n)
		}
		c := crossing{node: n, above: conjuncts}
		if f, ok := n.(*ir.Filter); ok {
			c.node, c.below = nil, [][]ir.Expr{o.inRunOrder(ir.Conjuncts(f.Predicate))}
		}
		return c
	}
	switch n := n.(type) {
	case *ir.Filter:
		return crossing{below: [][]ir.Expr{o.inRunOrder(ir.Conjuncts(ir.AllOf(n.Predicate, ir.AllOf(conjuncts...))))}}
	case *ir.Join:
		return o.crossJoin(n, conjuncts)
	case *ir.Aggregate: // a candidate's business
		return crossing{node: n, above: conjuncts}
	}
	c := crossing{node: n}
	var moved []ir.Expr
	for _, e := range conjuncts {
		below, why := o.through(n, e)
		switch {
		case why != "":
		case e.Traits().Has(ir.Volatile):
			why = "it is volatile"
		case o.fallible(e) && (len(c.above) > 0 || !keepsRows(n) || !o.fallible(below)):
			why = seesMoreRows
		case onGrid(n) && !onLabels(below):
			why = notOnLabels
		}
		if why == "" {
			moved = append(moved, below)
		} else if c.above = append(c.above, e); len(n.Inputs()) > 0 {
			o.decline(why, e, n)
		}
	}
	switch n := n.(type) {
	case *ir.Scan:
		c.node = o.scanWhere(n, moved)
	case *ir.SetOp:
		c.below = slices.Repeat([][]ir.Expr{moved}, len(n.Branches))
	default:
		c.below = [][]ir.Expr{o.inRunOrder(moved)}
	}
	return c
}

func (o *optimizer) inRunOrder(conjuncts []ir.Expr) []ir.Expr {
	late, early := partition(conjuncts, o.fallible)
	return append(early, late...)
}

// keepsRows reports whether a conjunct meets the same rows below n as above it, at the same time. Below
// a sort it would also meet those that a limit above never asks for.
func keepsRows(n ir.Node) bool {
	switch n := n.(type) {
	case *ir.Project, *ir.Scan:
		return true
	case *ir.SetOp:
		return n.Kind == ir.Union && n.All
	}
	return false
}

// through returns a predicate on n's result as one on its input, or why there is none.
func (o *optimizer) through(n ir.Node, e ir.Expr) (ir.Expr, reason) {
	switch n := n.(type) {
	case *ir.Scan:
		return ir.Remap(e, func(i int) int { return n.Columns[i] }), ""
	case *ir.Project:
		return o.substitute(e, n.Exprs), ""
	case *ir.Sort:
		return e, ""
	case *ir.Limit:
		if n.Count == ir.NoLimit && n.Offset == 0 {
			return e, ""
		}
		return e, logic.OnKeys(e, n.Per, "below a limit it would change which rows are counted")
	case *ir.Window:
		return e, logic.OnKeys(e, n.Partition, "it reads more than the window's partition keys")
	case *ir.SetOp:
		if !keepsRows(n) && logic.TellsApart(e) {
			return nil, logic.TellsEqualKeys
		}
		return e, ""
	case *ir.Sample:
		if !e.Columns().Within(0, 1) {
			return nil, notOnLabels
		}
		return o.substitute(e, []ir.Expr{n.Labels()}), ""
	case *ir.WithGrid:
		if !onLabels(e) {
			return nil, notOnLabels
		}
		return e, ""
	}
	return nil, "no rule knows the operator below"
}

// substitute is ir.Substitute, simplified, so that a predicate has one spelling however it got somewhere.
func (o *optimizer) substitute(e ir.Expr, columns []ir.Expr) ir.Expr {
	return o.simplify(ir.Substitute(e, columns))
}

func (o *optimizer) scanWhere(n *ir.Scan, more []ir.Expr) ir.Node {
	if len(more) == 0 {
		return n
	}
	scan, all := *n, ir.Conjuncts(ir.AllOf(n.Where, ir.AllOf(more...)))
	if n.Table.Metric && o.allFree(all...) { // as a selector with these matchers is lowered
		slices.SortFunc(all, func(a, b ir.Expr) int { return cmp.Compare(a.String(), b.String()) })
	}
	scan.Where = ir.AllOf(all...)
	return scan.Build()
}
