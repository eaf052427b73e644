package logical

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// JoinAll joins the items of a FROM list, and returns the conditions that it did not use for that.
//
// Items come in written order, except that one tied to those before it by an equality goes ahead of one
// that is not, so that no product is formed that a later item would have avoided.
func (b *Builder) JoinAll(items []*Plan, conditions []ir.Expr) (*Plan, []ir.Expr) {
	if len(items) == 0 {
		return Unit(), conditions
	}
	var all ir.Columns
	for _, item := range items {
		all = all.Union(item.Provides())
	}
	var ties []ir.Expr
	for _, c := range conditions {
		ties = append(ties, impliedEqualities(c)...)
	}
	joined, waiting := items[0], slices.Clone(items[1:])
	used := map[ir.ID]bool{}
	for len(waiting) > 0 {
		have := joined.Provides()
		next, on := 0, []ir.Expr(nil)
		for i, item := range waiting {
			if slices.ContainsFunc(item.free, func(c int) bool { return all.Has(c) && !have.Has(c) }) {
				continue // a lateral item waits for those that it reads
			}
			if on = tying(ties, have, item.Provides()); len(on) > 0 {
				next = i
				break
			}
		}
		for _, e := range on {
			used[e.ID()] = true
		}
		joined = b.Apply(Join{On: on}, joined, waiting[next], nil)
		waiting = slices.Delete(waiting, next, next+1)
	}
	return joined, slices.DeleteFunc(slices.Clone(conditions), func(e ir.Expr) bool { return used[e.ID()] })
}

// impliedEqualities returns e if it is an equality that cannot fail, or those that all arms of an OR have.
func impliedEqualities(e ir.Expr) []ir.Expr {
	var common []ir.Expr
	for i, arm := range ir.Disjuncts(e) {
		conjuncts := ir.Conjuncts(arm)
		if i == 0 {
			common = conjuncts
		}
		common = slices.DeleteFunc(slices.Clone(common), func(e ir.Expr) bool {
			c, ok := e.(*ir.Call)
			if !ok || c.Fn != ir.Eq && c.Fn != ir.NotDistinct || c.Traits().Has(ir.Raises|ir.Volatile) {
				return true
			}
			flipped := ir.Predicate(c.Fn, c.Args[1], c.Args[0])
			return !slices.ContainsFunc(conjuncts, func(other ir.Expr) bool { return other.ID() == e.ID() || other.ID() == flipped.ID() })
		})
	}
	return common
}

func tying(equalities []ir.Expr, left, right ir.Columns) []ir.Expr {
	return slices.DeleteFunc(slices.Clone(equalities), func(e ir.Expr) bool {
		args := e.(*ir.Call).Args
		x, y := args[0].Columns(), args[1].Columns()
		return len(x) == 0 || len(y) == 0 || (!subset(x, left) || !subset(y, right)) && (!subset(x, right) || !subset(y, left))
	})
}
