package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// The positions of a join's inputs.
const (
	left  = 0
	right = 1
)

// crossJoin sends conjuncts from above a join, and those of its condition, to its sides.
//
// A predicate on a side that is padded with NULLs stays above: the rows that it dropped below would
// come back padded. So does one that can fail, since a side has rows that find no partner.
func (o *optimizer) crossJoin(n *ir.Join, conjuncts []ir.Expr) crossing {
	j := *n
	j.Kind = o.strengthened(n, conjuncts)
	width := len(n.Left.Schema())
	end := width + len(n.Right.Schema())
	c := crossing{below: make([][]ir.Expr, 2)}
	// send gives e to the side that has its columns, if that side is open.
	send := func(e ir.Expr, leftOpen, rightOpen bool) bool {
		switch {
		case !o.free(e) || onGrid(n) && !onLabels(e):
			return false
		case leftOpen && e.Columns().Within(0, width):
			c.below[left] = append(c.below[left], e)
		case rightOpen && e.Columns().Within(width, end):
			c.below[right] = append(c.below[right], ir.Shift(e, -width))
		default:
			return false
		}
		return true
	}
	inner, filtersLeft := j.Kind == ir.InnerJoin, j.Kind == ir.InnerJoin || j.Kind == ir.SemiJoin
	var on []ir.Expr
	for _, e := range ir.Conjuncts(n.On) {
		if !send(e, filtersLeft, j.Kind != ir.FullJoin) {
			on = append(on, e)
		}
	}
	for _, e := range conjuncts {
		switch {
		case send(e, j.Kind != ir.FullJoin, inner):
		case inner && o.free(e) && !onGrid(n):
			on = append(on, e)
		default:
			c.above = append(c.above, e)
			o.decline(o.whyAboveJoin(&j, e), e, n)
		}
	}
	for _, e := range on {
		o.sendArms(e, width, end, func(e ir.Expr) { send(e, filtersLeft, j.Kind != ir.FullJoin) })
	}
	for _, e := range c.above {
		o.sendArms(e, width, width, func(e ir.Expr) { send(e, j.Kind != ir.FullJoin, false) })
	}
	c.node = n
	if j.On = ir.AllOf(on...); j.Kind != n.Kind || j.On.ID() != ir.AllOf(n.On).ID() {
		c.node = j.Build()
	}
	if o.enabled(InferPredicates) {
		toLeft, toRight := o.across(&j, right, c.below[right]), o.across(&j, left, c.below[left])
		c.below = [][]ir.Expr{append(c.below[left], toLeft...), append(c.below[right], toRight...)}
	}
	return c
}

func (o *optimizer) whyAboveJoin(j *ir.Join, e ir.Expr) reason {
	switch {
	case e.Traits().Has(ir.Volatile):
		return "it is volatile"
	case o.fallible(e):
		return seesMoreRows
	case onGrid(j.Left):
		return notOnLabels
	case j.Kind == ir.MarkJoin:
		return "it reads the result of the subquery"
	}
	return "it reads the side of an outer join that is padded with NULLs"
}

// sendArms sends each side what an OR over both implies for it.
//
//	l = 1 AND r = 2 OR l = 3 AND r = 4  =>  l IN (1, 3), and r IN (2, 4)
func (o *optimizer) sendArms(e ir.Expr, width, end int, send func(ir.Expr)) {
	if ir.CallOf(e, ir.Or) == nil || !o.free(e) {
		return
	}
	for _, side := range [][2]int{{0, width}, {width, end}} {
		arms := ir.Disjuncts(e)
		for i, arm := range arms {
			own, _ := partition(ir.Conjuncts(arm), func(e ir.Expr) bool { return e.Columns().Within(side[0], side[1]) })
			arms[i] = ir.AllOf(own...)
		}
		if !has(arms, ir.True) {
			for _, conjunct := range ir.Conjuncts(o.simplify(o.factor(ir.AnyOf(arms...)))) {
				if !isLargeList(conjunct) {
					send(conjunct)
				}
			}
		}
	}
}

// strengthened returns the kind of join that is left once the conjuncts have dropped its padded rows.
func (o *optimizer) strengthened(n *ir.Join, conjuncts []ir.Expr) ir.JoinKind {
	if n.Kind != ir.LeftJoin && n.Kind != ir.FullJoin {
		return n.Kind
	}
	if ir.TraitsOf(conjuncts...).Has(ir.Raises) { // it would have met the padded rows, unless these ran first
		conjuncts, _ = partition(conjuncts, o.free)
	}
	rejects := func(from, to int) bool {
		return slices.ContainsFunc(conjuncts, func(e ir.Expr) bool { return rejectsNulls(e, from, to) })
	}
	width, kind := len(n.Left.Schema()), n.Kind
	if kind == ir.FullJoin && rejects(0, width) {
		kind = ir.LeftJoin
	}
	if kind == ir.LeftJoin && rejects(width, len(n.Schema())) {
		kind = ir.InnerJoin
	}
	return kind
}

// rejectsNulls reports whether a predicate is never true where the columns in [from, to) are all NULL.
func rejectsNulls(e ir.Expr, from, to int) bool {
	null, rejecting := map[ir.ID]bool{}, map[ir.ID]bool{}
	isNull := func(e ir.Expr) bool {
		r, ok := e.(*ir.Ref)
		return ok && r.Index >= from && r.Index < to || null[e.ID()]
	}
	rejects := func(e ir.Expr) bool { return isNull(e) || rejecting[e.ID()] }
	bottomUp(e, func(c *ir.Call) ir.Expr {
		null[c.ID()] = c.Fn.Strict() && slices.ContainsFunc(c.Args, isNull) || c.Fn == ir.In && isNull(c.Args[0])
		rejecting[c.ID()] = c.Fn == ir.IsNotNull && isNull(c.Args[0]) || c.Fn == ir.And && slices.ContainsFunc(c.Args, rejects) ||
			c.Fn == ir.Or && !slices.ContainsFunc(c.Args, func(a ir.Expr) bool { return !rejects(a) })
		return nil
	})
	return rejects(e)
}
