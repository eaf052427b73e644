package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// bound is a comparison of an expression with a constant.
type bound struct {
	subject ir.Expr
	fn      *ir.Function
	value   ir.Value
}

func boundOf(e ir.Expr) (bound, bool) {
	c, ok := e.(*ir.Call)
	if !ok || c.Fn.Flipped == nil || !c.Fn.Strict() {
		return bound{}, false
	}
	v, ok := ir.ConstOf(c.Args[1])
	return bound{c.Args[0], c.Fn, v}, ok && !v.Null && v.Type.Kind != ir.JSON
}

// admits reports whether the bound holds below its value (-1), at it (0) or above it (1).
func (b bound) admits(side int) bool {
	switch b.fn {
	case ir.Eq:
		return side == 0
	case ir.Ne:
		return side != 0
	case ir.Lt, ir.Le:
		return side < 0 || side == 0 && b.fn == ir.Le
	}
	return side > 0 || side == 0 && b.fn == ir.Ge
}

// implies reports whether other holds wherever b does. The two values cut the line into five parts.
func (b bound) implies(other bound) bool {
	if b.subject.ID() != other.subject.ID() {
		return false
	}
	order := b.value.Compare(other.value)
	for _, sides := range [][2]int{{-1, -1}, {0, order}, {-order, order}, {-order, 0}, {1, 1}} {
		if b.admits(sides[0]) && !other.admits(sides[1]) {
			return false
		}
	}
	return true
}

// implied reports whether one of the facts proves a condition.
func implied(condition ir.Expr, facts []ir.Expr) bool {
	wanted, isBound := boundOf(condition)
	return slices.ContainsFunc(facts, func(fact ir.Expr) bool {
		known, ok := boundOf(fact)
		return fact.ID() == condition.ID() || isBound && ok && known.implies(wanted)
	})
}

// withoutImplied drops the conjuncts that others imply, and adds false if two exclude each other.
func (o *optimizer) withoutImplied(conjuncts []ir.Expr) []ir.Expr {
	const most = 64 // each is compared with every other
	if len(conjuncts) < 2 || len(conjuncts) > most {
		return conjuncts
	}
	for i := len(conjuncts) - 1; i >= 0; i-- {
		b, ok := boundOf(conjuncts[i])
		if !ok || !o.free(conjuncts[i]) {
			continue
		}
		others := slices.Delete(slices.Clone(conjuncts), i, i+1)
		if implied(ir.Predicate(b.fn.Negated, b.subject, ir.NewConst(b.value)), others) {
			return append(conjuncts, ir.False)
		}
		if implied(conjuncts[i], others) {
			conjuncts = others
		}
	}
	return conjuncts
}
