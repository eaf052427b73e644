package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// factorDisjunctions takes out of an OR what all its arms ask, which can then move or be a join's key.
//
//	a AND b OR a AND c  =>  a AND (b OR c)
//
// What can fail stays in its arm, behind its guard: x <> 0 AND 1/x = 1 OR y AND 1/x = 1.
func factorDisjunctions(o *optimizer, n ir.Node) ir.Node {
	return mapConditions(n, func(condition ir.Expr) ir.Expr {
		conjuncts, changed := ir.Conjuncts(condition), false
		for i, c := range conjuncts {
			if ir.CallOf(c, ir.Or) != nil && !c.Traits().Has(ir.Raises|ir.Volatile) {
				conjuncts[i] = o.factor(c)
				changed = changed || conjuncts[i].ID() != c.ID()
			}
		}
		if !changed {
			return condition
		}
		return ir.AllOf(conjuncts...)
	})
}

func (o *optimizer) factor(or ir.Expr) ir.Expr {
	arms := ir.Disjuncts(or)
	if len(arms) == 0 {
		return or
	}
	common, _ := partition(ir.Conjuncts(arms[0]), o.free)
	for _, arm := range arms[1:] {
		conjuncts := ir.Conjuncts(arm)
		if common = slices.DeleteFunc(common, func(e ir.Expr) bool { return !has(conjuncts, e) }); len(common) == 0 {
			return or
		}
	}
	for i, arm := range arms {
		_, rest := partition(ir.Conjuncts(arm), func(e ir.Expr) bool { return has(common, e) })
		if len(rest) == 0 {
			return ir.AllOf(common...)
		}
		arms[i] = ir.AllOf(rest...)
	}
	return ir.AllOf(append(common, ir.AnyOf(arms...))...)
}
