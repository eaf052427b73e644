package pass1

import "github.com/asapd/asapd/ir"

// unwrapCasts compares a column in its own type, which is the one that its statistics have.
//
//	a::numeric(12,1) > 2.0  =>  a > 2
//
// The cast must keep different values apart and in order, and the constant must survive the way there
// and back: a > 2.5 is not a > 3.
func unwrapCasts(o *optimizer, n ir.Node) ir.Node {
	if onGrid(n) {
		return n
	}
	return mapChecked(n, func(e ir.Expr) ir.Expr { return bottomUp(e, o.unwrapCast) })
}

func (o *optimizer) unwrapCast(c *ir.Call) ir.Expr {
	if c.Fn.Flipped == nil && c.Fn != ir.In {
		return nil
	}
	cast := ir.CallOf(c.Args[0], ir.Cast)
	if cast == nil || !lossless(cast) {
		return nil
	}
	args := []ir.Expr{cast.Args[0]}
	for _, a := range c.Args[1:] {
		wide, constant := ir.ConstOf(a)
		if !constant || wide.Null {
			return nil
		}
		narrow, ok := o.fold(ir.NewCast(a, args[0].Type()))
		if !ok {
			return nil
		}
		if back, ok := o.fold(ir.NewCast(ir.NewConst(narrow), a.Type())); !ok || back.Compare(wide) != 0 {
			return nil
		}
		args = append(args, ir.NewConst(narrow))
	}
	return c.WithArgs(args...)
}

func lossless(cast *ir.Call) bool {
	from, to := cast.Args[0].Type(), cast.Type()
	switch {
	case cast.OwnTraits().Has(ir.Raises):
		return false
	case from.Kind.IsInteger():
		return to.Kind.IsInteger() || to.Kind == ir.Decimal || to.Kind == ir.Float64 && from.Kind != ir.Int64
	case from.Kind == ir.Decimal:
		return to.Kind == ir.Decimal && to.Scale >= from.Scale
	}
	return (from.Kind == ir.Date || from.Kind.IsTimestamp()) && to.Kind.IsTimestamp()
}
