package typing

import (
	"math"
	"strconv"

	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/ir"
)

// dividingLast rewrites arithmetic on a quotient of exact numbers so that only its last step rounds.
// In doubles 7/100.0*100 is above 7 and 0.3/0.1 is below 3, which floor or a comparison would show.
// It returns nil for any other call. The result is a plain double, so it is not rewritten again.
func dividingLast(c *ir.Call) ir.Expr {
	if c.Type() != Inexact || c.Traits().Has(ir.Volatile) {
		return nil
	}
	if c.Fn != ir.Round {
		if f, ok := fractionOf(c); ok {
			return f.value()
		}
		return nil
	}
	// Round reads 15 digits of a double, but a quotient of seconds since 1970 has 16 that count.
	places, constant := ir.ConstOf(c.Args[len(c.Args)-1])
	f, ok := fractionOf(c.Args[0])
	if !ok || !constant || places.Null || places.Int != 0 {
		return nil
	}
	q := f.value()
	half := ir.NewCall(ir.Mul, double, ir.NewCall(ir.FunctionNamed("sign"), double, q), ir.NewConst(ir.FloatValue(0.5)))
	return withoutNegativeZero(ir.NewCall(ir.Trunc, double, ir.NewCall(ir.Add, double, q, half)))
}

func withoutNegativeZero(e ir.Expr) ir.Expr {
	return ir.NewCall(ir.Add, e.Type(), e, ir.NewConst(ir.Value{Type: e.Type()}))
}

// fraction is a quotient that is not yet taken. Its terms are exact, unless they outgrew a decimal.
type fraction struct {
	above, below ir.Expr
	compound     bool // more than one operation went into it
}

// fractionOf reads a quotient of exact numbers, and then any arithmetic with further exact numbers.
func fractionOf(e ir.Expr) (f fraction, ok bool) {
	c, ok := e.(*ir.Call)
	if !ok || c.Type() != Inexact || arithmetic[c.Fn.Infix] != c.Fn {
		return f, false
	}
	l, r := exactIn(c.Args[0]), exactIn(c.Args[1])
	switch {
	case l != nil && r != nil:
		return fraction{above: l, below: r}, c.Fn == ir.Div
	case r != nil:
		f, ok = fractionOf(c.Args[0])
	case l != nil && c.Fn != ir.Div: // turning a divisor over would hide that it divides by zero
		f, ok = fractionOf(c.Args[1])
	default:
		return f, false
	}
	switch f.compound = true; {
	case !ok:
	case c.Fn == ir.Div:
		f.below = combine(ir.Mul, f.below, r)
	case c.Fn == ir.Mul && r != nil:
		f.above = combine(ir.Mul, f.above, r)
	case c.Fn == ir.Mul:
		f.above = combine(ir.Mul, l, f.above)
	case r != nil:
		f.above = combine(c.Fn, f.above, combine(ir.Mul, r, f.below))
	default:
		f.above = combine(c.Fn, combine(ir.Mul, l, f.below), f.above)
	}
	return f, ok
}

// exactIn returns the integer or decimal that e was converted from, or nil.
func exactIn(e ir.Expr) ir.Expr {
	if c := ir.CallOf(e, ir.Cast); c != nil && isExact(c.Args[0].Type().Kind) {
		return c.Args[0]
	}
	if v, ok := ir.ConstOf(e); ok && !v.Null && math.Abs(v.Float) <= 1<<53 {
		if literal, err := decimalLiteral(strconv.FormatFloat(v.Float, 'f', -1, 64)); err == nil && isExact(literal.Type().Kind) {
			return literal
		}
	}
	return nil
}

// combine computes in decimals where there is room for any likely result, and otherwise in doubles.
func combine(fn *ir.Function, l, r ir.Expr) ir.Expr {
	const mostPlaces = 8
	if isExact(l.Type().Kind) && isExact(r.Type().Kind) {
		e, _ := numberArithmetic(fn, asDecimal(l, 0), asDecimal(r, 0)) // any two decimals are operands
		if t := e.Type(); t.Kind == ir.Decimal && (t.Precision < ir.MaxPrecision || t.Scale > 0 && t.Scale <= mostPlaces) {
			return e
		}
	}
	return ir.NewCall(fn, double, convert(l, double), convert(r, double))
}

// value divides whole numbers, which doubles hold exactly. One division by a whole number stays as it
// is written: it is exact where the result is whole, and it is how a time bucket is recognized.
func (f fraction) value() ir.Expr {
	places := max(f.above.Type().Scale, f.below.Type().Scale)
	if places > 0 && (f.compound || f.below.Type().Scale > 0) {
		unit, _ := decimalLiteral(pgtext.PowerOfTen(int(places)).String())
		f.above, f.below = combine(ir.Mul, f.above, unit), combine(ir.Mul, f.below, unit)
	}
	return ir.NewCall(ir.Div, double, convert(f.above, double), convert(f.below, double))
}
