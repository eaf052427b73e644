package typing

import "github.com/asapd/asapd/ir"

// Erased returns the type that a plan holds for t.
func Erased(t ir.Type) ir.Type {
	if t.Kind == ir.Unknown {
		return text
	}
	return t
}

// Erase returns e as a plan holds it: with a type for everything, and each column i moved to position(i).
func Erase(e ir.Expr, position func(int) int) ir.Expr {
	done := map[ir.ID]ir.Expr{}
	var erase func(ir.Expr) ir.Expr
	erase = func(e ir.Expr) ir.Expr {
		t := Erased(e.Type())
		switch e := e.(type) {
		case *ir.Ref:
			return ir.NewRef(position(e.Index), t)
		case *ir.Call:
			if done[e.ID()] == nil {
				args := make([]ir.Expr, len(e.Args))
				for i, a := range e.Args {
					args[i] = erase(a)
				}
				done[e.ID()] = shortened(ir.NewCallAt(e.Site, e.Fn, t, args...))
			}
			return done[e.ID()]
		}
		return Resolve(e)
	}
	if e == nil {
		return nil
	}
	return erase(e)
}

// shortened leaves out needless steps through a numeric. That has to wait until GROUP BY has found its
// keys in the expressions as they are written.
func shortened(c *ir.Call) ir.Expr {
	if c.Fn != ir.Cast {
		return c
	}
	e := c.Args[0]
	if inner := ir.CallOf(e, ir.Cast); inner != nil && c.Type() == numeric && inner.Args[0].Type().Kind.IsInteger() &&
		e.Type().Kind == ir.Decimal && e.Type().Scale == 0 && inner.OwnTraits() == 0 {
		e = inner.Args[0]
	}
	if floor := ir.CallOf(e, ir.Floor); floor != nil && c.Type() == periodCount {
		if p, ok := periodsOf(floor.Args[0]); ok {
			return p.whole()
		}
	}
	return ir.NewCast(e, c.Type())
}
