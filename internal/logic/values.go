package logic

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// cut is a place between values: just below or just above one.
type cut struct {
	at    *ir.Const
	above bool
}

func compareConstants(a, b *ir.Const) int { return a.Value.Compare(b.Value) }

func compareCuts(a, b cut) int {
	if c := compareConstants(a.at, b.at); c != 0 || a.above == b.above {
		return c
	}
	if a.above {
		return 1
	}
	return -1
}

// valueSet is a set of the values of one type: membership starts as lowest says, and flips at
// each cut. It is one side of a box.
type valueSet struct {
	lowest bool
	cuts   []cut
	null   bool
}

var everything = valueSet{lowest: true, null: true}

func (s valueSet) isEmpty() bool { return !s.lowest && len(s.cuts) == 0 && !s.null }

func combine(a, b valueSet, in func(a, b bool) bool) valueSet {
	out := valueSet{lowest: in(a.lowest, b.lowest), null: in(a.null, b.null)}
	switch { // a set without cuts leaves all of the other's, or none
	case len(a.cuts) == 0 && in(a.lowest, true) != in(a.lowest, false):
		out.cuts = b.cuts
		return out
	case len(b.cuts) == 0 && in(true, b.lowest) != in(false, b.lowest):
		out.cuts = a.cuts
		return out
	}
	inA, inB, inside := a.lowest, b.lowest, out.lowest
	for x, y := a.cuts, b.cuts; len(x)+len(y) > 0; {
		order := len(y) - len(x) // right if one is used up
		if len(x) > 0 && len(y) > 0 {
			order = compareCuts(x[0], y[0])
		}
		var at cut
		if order <= 0 {
			at, x, inA = x[0], x[1:], !inA
		}
		if order >= 0 {
			at, y, inB = y[0], y[1:], !inB
		}
		if in(inA, inB) != inside {
			out.cuts, inside = append(out.cuts, at), !inside
		}
	}
	return out
}

func (s valueSet) and(t valueSet) valueSet {
	return combine(s, t, func(a, b bool) bool { return a && b })
}
func (s valueSet) or(t valueSet) valueSet {
	return combine(s, t, func(a, b bool) bool { return a || b })
}
func (s valueSet) minus(t valueSet) valueSet {
	return combine(s, t, func(a, b bool) bool { return a && !b })
}

// others returns the values, NULL aside, that are not in the set.
func (s valueSet) others() valueSet { return valueSet{lowest: !s.lowest, cuts: s.cuts} }

func setOf(values []*ir.Const) valueSet {
	slices.SortFunc(values, compareConstants)
	s := valueSet{cuts: make([]cut, 0, 2*len(values))}
	for _, v := range slices.CompactFunc(values, func(a, b *ir.Const) bool { return compareConstants(a, b) == 0 }) {
		s.cuts = append(s.cuts, cut{v, false}, cut{v, true})
	}
	return s
}

// members lists the set's values if it is a list of them, NULL aside.
func (s valueSet) members() (values []*ir.Const, finite bool) {
	if s.lowest || len(s.cuts)%2 != 0 {
		return nil, false
	}
	for i := 0; i < len(s.cuts); i += 2 {
		if compareConstants(s.cuts[i].at, s.cuts[i+1].at) != 0 {
			return nil, false
		}
		values = append(values, s.cuts[i].at)
	}
	return values, true
}

// side is a condition on one expression, its subject: the values for which it is true, and those
// for which it is false. For the rest it is NULL.
type side struct {
	subject ir.Expr
	yes, no valueSet
}

// sideOf reads a condition as one side of a box.
func sideOf(condition ir.Expr) (s side, ok bool) {
	c, ok := condition.(*ir.Call)
	if !ok || len(c.Args) == 0 || c.Traits().Has(ir.Volatile) {
		return s, false
	}
	switch c.Fn {
	case ir.Not:
		s, ok = sideOf(c.Args[0])
		return side{s.subject, s.no, s.yes}, ok
	case ir.And, ir.Or:
		return connectedSides(c)
	case ir.IsNull:
		return side{c.Args[0], valueSet{null: true}, valueSet{lowest: true}}, true
	case ir.IsNotNull:
		return side{c.Args[0], valueSet{lowest: true}, valueSet{null: true}}, true
	}
	fn, args := c.Fn, c.Args
	if _, constant := ir.ConstOf(args[0]); constant && fn.Flipped != nil {
		fn, args = fn.Flipped, []ir.Expr{args[1], args[0]}
	}
	var values []*ir.Const
	for _, a := range args[1:] {
		v, constant := a.(*ir.Const)
		if !constant || v.Value.Null || v.Type().Kind == ir.JSON {
			return s, false
		}
		values = append(values, v)
	}
	switch fn {
	case ir.Eq, ir.In:
		s.yes = setOf(values)
	case ir.Ne:
		s.yes = setOf(values).others()
	case ir.Lt, ir.Le, ir.Gt, ir.Ge:
		s.yes = valueSet{lowest: fn == ir.Lt || fn == ir.Le, cuts: []cut{{values[0], fn == ir.Le || fn == ir.Gt}}}
	default:
		return s, false
	}
	return side{args[0], s.yes, s.yes.others()}, true
}

func connectedSides(c *ir.Call) (all side, ok bool) {
	for i, a := range c.Args {
		s, ok := sideOf(a)
		switch {
		case !ok || i > 0 && s.subject.ID() != all.subject.ID():
			return all, false
		case i == 0:
			all = s
		case c.Fn == ir.And:
			all.yes, all.no = all.yes.and(s.yes), all.no.or(s.no)
		default:
			all.yes, all.no = all.yes.or(s.yes), all.no.and(s.no)
		}
	}
	return all, true
}
