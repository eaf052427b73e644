package typing

import "github.com/asapd/asapd/ir"

// rounding lowers floor, ceil, round and trunc of a numeric, and the last two with a number of places.
func rounding(fn *ir.Function) func([]ir.Expr) (ir.Expr, error) {
	return func(args []ir.Expr) (_ ir.Expr, err error) {
		e, places := args[0], Int(0)
		if len(args) == 1 && e.Type().Kind != ir.Decimal && e.Type() != numeric {
			return nil, nil
		}
		if len(args) == 2 {
			places, err = Coerce(fn.Name, args[1], bigint)
		}
		if err != nil || !isUnknown(e) && !e.Type().Kind.IsNumeric() {
			return nil, noSuchFunction(fn.Name, args)
		}
		n, fixed := ir.ConstOf(places)
		fixed = fixed && !n.Null && n.Int <= ir.MaxPrecision/2
		switch kind := e.Type().Kind; {
		case isExact(kind) && fixed:
			return roundDecimal(fn, e, n.Int), nil
		case kind.IsFloat() && fixed:
			return convert(ir.NewCall(fn, double, convert(e, double), places), ir.DecimalType(ir.MaxPrecision, int(max(n.Int, 0)))), nil
		case kind.IsFloat():
			return convert(ir.NewCall(fn, double, convert(e, double), places), numeric), nil
		}
		e, err = Cast(e, numeric)
		if err != nil {
			return nil, err
		}
		rounded := ir.NewCall(fn, numeric, roundingOperands(fn, e, places)...)
		if _, ok := periodsOf(e); ok && fn == ir.Floor {
			return ir.NewCast(rounded, periodCount), nil
		}
		return rounded, nil
	}
}

func roundDecimal(fn *ir.Function, e ir.Expr, places int64) ir.Expr {
	whole, _ := shape(e)
	scale := int(max(places, 0))
	return ir.NewCall(fn, ir.DecimalType(whole+1+scale, scale), roundingOperands(fn, asDecimal(e, 0), Int(places))...)
}

func roundingOperands(fn *ir.Function, e, places ir.Expr) []ir.Expr {
	if fn == ir.Round || fn == ir.Trunc {
		return []ir.Expr{e, places}
	}
	return []ir.Expr{e}
}
