package chsql

import (
	"fmt"
	"math"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// slack covers the rounding of the bounds themselves.
const slack = 1 + 1e-9

// wideEnough returns the narrowest type in which integers up to a size do not wrap around.
func wideEnough(most float64) string {
	for _, bits := range []int{64, 128, 256} {
		if most*slack < math.Ldexp(1, bits-1) {
			return fmt.Sprint("Int", bits)
		}
	}
	refuse("a product has more digits than ClickHouse holds")
	return ""
}

func (t Term) as(wide string) string {
	if Held(t.Type) == wide {
		return t.SQL
	}
	return call("to"+wide, t.SQL)
}

// fitted returns an integer of the type wide as the exact type t, which it is checked against unless its bound fits.
func (d Dialect) fitted(number, wide string, most float64, t ir.Type) Term {
	least, greatest := limits(t)
	out := Term{SQL: number, Type: t, most: min(most, size(least))}
	if wide != Held(t) {
		out.SQL = call("to"+Held(t), number)
	}
	if most*slack > size(greatest) {
		outside := infix(infix(number, "<", bigInteger(least, Held(t))), "OR", infix(number, ">", bigInteger(greatest, Held(t))))
		out.SQL = d.checked(out.SQL, outside, t.String()+" out of range")
	}
	return out
}

func arithmetic(d Dialect, c *ir.Call, row []Term) Term {
	a, b := d.expr(c.Args[0], row), d.expr(c.Args[1], row)
	_, fixed := ir.ConstOf(c.Args[1])
	most := a.most + b.most
	switch {
	case c.Fn == ir.Mul:
		most = a.most * b.most
	case c.Fn != ir.Div && c.Fn != ir.Mod:
	case fixed && b.most > 0:
		if most = a.most / b.most; c.Fn == ir.Mod {
			most = b.most
		}
	case c.Type().Kind.IsFloat():
		most = math.Inf(1)
	default:
		most = a.most
	}
	if c.OwnTraits().Has(ir.Raises) {
		a.SQL = d.checked(a.SQL, infix(infix(b.SQL, "=", "0"), "AND", infix(a.SQL, "=", a.SQL)), "division by zero")
	}
	if c.Type().Kind.IsFloat() {
		if c.Fn == ir.Mod {
			unlike(c)
		}
		return d.finite(infix(a.SQL, c.Fn.Infix, b.SQL), most, infix(call("isFinite", a.SQL), "AND", call("isFinite", b.SQL)))
	}
	wide := wideEnough(max(most, a.most, b.most))
	x, y := a.as(wide), b.as(wide)
	if c.Fn != ir.Div && c.Fn != ir.Mod {
		return d.fitted(infix(x, c.Fn.Infix, y), wide, most, c.Type())
	}
	if !fixed || b.most == 0 { // ClickHouse would fail on a zero even where the result is not used
		y = call("if", infix(y, "=", "0"), "NULL", y)
	}
	return d.fitted(call(map[*ir.Function]string{ir.Div: "intDiv", ir.Mod: "modulo"}[c.Fn], x, y), wide, most, c.Type())
}

// finite returns a float that does not overflow unnoticed. It may be infinite unless fromFinite holds.
func (d Dialect) finite(number string, most float64, fromFinite string) Term {
	if most > math.MaxFloat64 && !d.Near {
		number = d.checked(number, infix(call("not", call("isFinite", number)), "AND", fromFinite), "value out of range: overflow")
	}
	return Term{SQL: number, most: min(most, math.MaxFloat64)}
}

func signed(name string) function {
	return func(d Dialect, c *ir.Call, row []Term) Term {
		a := d.expr(c.Args[0], row)
		if a.Type.Kind.IsFloat() {
			return Term{SQL: call(name, a.SQL), most: a.most}
		}
		wide := wideEnough(a.most)
		return d.fitted(call("to"+wide, call(name, a.as(wide))), wide, a.most, c.Type())
	}
}

func whole(d Dialect, c *ir.Call, row []Term) Term {
	a := d.expr(c.Args[0], row)
	if a.Type.Kind == ir.Float64 {
		return Term{SQL: call(c.Fn.Name, a.SQL), most: a.most + 1}
	}
	if c.Fn != ir.Floor || Held(a.Type) != "Int64" || c.Type().Scale != 0 {
		unlike(c)
	}
	unit := pgtext.PowerOfTen(int(a.Type.Scale)).Int64()
	return d.fitted(floorDiv(a.SQL, unit), "Int64", a.most/float64(unit)+1, c.Type())
}

func cast(d Dialect, c *ir.Call, row []Term) Term {
	a := d.expr(c.Args[0], row)
	from, to := a.Type, c.Type()
	exact := func(t ir.Type) bool { return t.Kind.IsInteger() || t.Kind == ir.Decimal }
	switch {
	case from.Kind.IsTimestamp() && to.Kind.IsTimestamp():
		return a
	case from.Kind == ir.Bool && to.Kind.IsInteger():
		return Term{SQL: call("toInt64", a.SQL), most: 1}
	case from.Kind.IsInteger() && to.Kind == ir.Text:
		return Term{SQL: call("toString", a.SQL)}
	case from.Kind.IsInteger() && to.Kind == ir.Float64:
		return Term{SQL: call("toFloat64", a.SQL), most: a.most, number: true}
	case from.Kind == ir.Decimal && to.Kind == ir.Float64:
		return d.decimalAsFloat(a)
	case exact(from) && exact(to) && to.Scale >= from.Scale:
		unit := pgtext.PowerOfTen(int(to.Scale - from.Scale))
		most := a.most * size(unit)
		if c.OwnTraits() == 0 { // the types say that it fits
			_, greatest := limits(to)
			if a.SQL, a.most = a.as(Held(to)), min(most, size(greatest)); to.Scale > from.Scale {
				a.SQL = infix(a.SQL, "*", bigInteger(unit, Held(to)))
			}
			return a
		}
		wide := wideEnough(max(most, size(unit)))
		return d.fitted(infix(a.as(wide), "*", bigInteger(unit, wide)), wide, most, to)
	}
	return castTime(a, c)
}

// decimalAsFloat divides two floats, which rounds once as long as both are exact.
func (d Dialect) decimalAsFloat(a Term) Term {
	const exactDigits, exactPowers = 1 << 53, 22
	unit, number := math.Pow10(int(a.Type.Scale)), call("toFloat64", a.SQL)
	if a.Type.Scale > exactPowers && !d.Near {
		refuse("ClickHouse may round a %s to another double", a.Type)
	}
	if a.most > exactDigits && !d.Near {
		number = d.checked(number, infix(call("abs", number), ">=", float(exactDigits)), "a double would round these digits")
	}
	if unit > 1 {
		number = infix(number, "/", float(unit))
	}
	return Term{SQL: number, most: a.most / unit, number: true}
}

// floorMod is the remainder that is never negative. ClickHouse's own takes a negative number for an
// unsigned one if the divisor is large.
func floorMod(x string, by int64) string {
	return infix(infix(infix(x, "%", integer(by)), "+", integer(by)), "%", integer(by))
}

func floorDiv(x string, by int64) string {
	return call("intDiv", infix(x, "-", floorMod(x, by)), integer(by))
}
