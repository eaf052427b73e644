package typing

import (
	"math/big"

	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/internal/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Inexact is a numeric that a double holds, such as a quotient or an average. It differs from a double
// in how it rounds: avg(x)::int takes 2.5 to 3, where a double goes to 2.
var Inexact = ir.Type{Kind: ir.Float64, Scale: 1}

var (
	boolean = ir.Bool.Type()
	bigint  = ir.Int64.Type()
	double  = ir.Float64.Type()
	text    = ir.Text.Type()
)

// Null is a NULL of no type yet.
var Null ir.Expr = ir.NewConst(ir.NullValue(ir.Unknown.Type()))

// Literal returns a quoted literal of no type yet.
func Literal(s string) ir.Expr { return ir.NewConst(ir.Value{Text: s}) }

// Int returns a bigint constant.
func Int(n int64) ir.Expr { return ir.NewConst(ir.IntValue(n)) }

func int32Const(n int64) ir.Expr { return ir.NewConst(ir.Value{Type: ir.Int32.Type(), Int: n}) }

// Text returns a text constant.
func Text(s string) ir.Expr { return ir.NewConst(ir.TextValue(s)) }

// Number returns a numeric literal: an integer, a bigint or a decimal, whichever first holds it.
func Number(s string) (ir.Expr, error) {
	if n, err := pgtext.ParseInt(s, 64); err == nil {
		if n == int64(int32(n)) {
			return int32Const(n), nil
		}
		return Int(n), nil
	}
	return decimalLiteral(s)
}

func decimalLiteral(s string) (ir.Expr, error) {
	unscaled, scale, err := pgtext.ParseDecimal(s)
	if err != nil {
		return nil, err
	}
	if precision := max(digits(unscaled), scale); precision <= ir.MaxPrecision {
		return ir.NewConst(ir.DecimalValue(ir.DecimalType(precision, scale), unscaled)), nil
	}
	f, err := pgtext.ParseFloat(s, 64)
	return ir.NewConst(ir.Value{Type: Inexact, Float: f}), err
}

func digits(n *big.Int) int { return len(new(big.Int).Abs(n).String()) }

// Name returns a type as PostgreSQL's messages spell it.
func Name(t ir.Type) string {
	switch {
	case t == Inexact:
		return "numeric"
	case t.Kind == ir.TimestampTZ:
		return "timestamp with time zone"
	case t.Kind == ir.Timestamp:
		return "timestamp without time zone"
	}
	return t.Kind.String()
}

func isUnknown(e ir.Expr) bool { return e.Type().Kind == ir.Unknown }
func isNumeric(t ir.Type) bool { return t.Kind == ir.Decimal || t == Inexact }
func isMoment(k ir.Kind) bool  { return k == ir.Date || k.IsTimestamp() }
func isExact(k ir.Kind) bool   { return k == ir.Decimal || k.IsInteger() }

// width orders the types of one category so that each converts implicitly to those after it.
func width(t ir.Type) int {
	switch {
	case t == Inexact:
		return int(ir.Int64) + 2
	case t.Kind == ir.Decimal:
		return int(ir.Int64) + 1
	case t.Kind.IsFloat():
		return int(t.Kind) + 2
	}
	return int(t.Kind)
}

func sameCategory(a, b ir.Kind) bool {
	isText := func(k ir.Kind) bool { return k == ir.Text || k == ir.Labels }
	return a == b || a.IsNumeric() && b.IsNumeric() || isMoment(a) && isMoment(b) || isText(a) && isText(b)
}

// shape returns how many digits an integer or decimal may have before the point, and how many after.
func shape(e ir.Expr) (whole, scale int) {
	t := e.Type()
	if t.Kind == ir.Decimal {
		return int(t.Precision) - int(t.Scale), int(t.Scale)
	}
	if v, ok := ir.ConstOf(e); ok {
		return digits(big.NewInt(v.Int)), 0
	}
	return map[ir.Kind]int{ir.Int16: 5, ir.Int32: 10, ir.Int64: 19}[t.Kind], 0
}

// Resolve makes an expression of no type yet a text.
func Resolve(e ir.Expr) ir.Expr {
	if isUnknown(e) {
		e, _ = settle(e, text) // any literal is a text
	}
	return e
}

// Common converts the expressions to one type, as the arms of a CASE or UNION are.
func Common(context string, exprs ...ir.Expr) ([]ir.Expr, error) { return unify(context, false, exprs) }

// Comparable converts the operands of a comparison to one type.
func Comparable(context string, exprs ...ir.Expr) ([]ir.Expr, error) {
	return unify(context, true, exprs)
}

// unify widens a real that meets another kind of number to a double if the two are operands.
func unify(context string, operands bool, exprs []ir.Expr) ([]ir.Expr, error) {
	var widest ir.Type
	for _, e := range exprs {
		switch t := e.Type(); {
		case t.Kind == ir.Unknown || t == widest:
		case widest.Kind == ir.Unknown:
			widest = t
		case !sameCategory(t.Kind, widest.Kind):
			return nil, sqlstate.DatatypeMismatch.Errorf("%s types %s and %s cannot be matched", context, Name(widest), Name(t))
		case operands && (t.Kind == ir.Float32 || widest.Kind == ir.Float32):
			widest = double
		case t.Kind == ir.Labels || widest.Kind == ir.Labels:
			widest = text
		case width(t) > width(widest):
			widest = t
		}
	}
	out := make([]ir.Expr, len(exprs))
	for i, e := range exprs {
		var err error
		switch {
		case !isUnknown(e):
			out[i] = e
		case widest.Kind == ir.Unknown || widest.Kind == ir.Labels:
			out[i], widest = Resolve(e), text
		case widest.Kind == ir.Decimal:
			out[i], err = CastNumeric(e)
		default:
			out[i], err = settle(e, widest)
		}
		if err != nil {
			return nil, err
		}
	}
	if widest.Kind == ir.Decimal {
		widest = commonDecimal(out)
	}
	for i, e := range out {
		out[i] = convert(e, widest)
	}
	return out, nil
}

func commonDecimal(exprs []ir.Expr) ir.Type {
	whole, scale := 0, 0
	for _, e := range exprs {
		if e.Type() == Inexact {
			return Inexact
		}
		w, s := shape(e)
		whole, scale = max(whole, w), max(scale, s)
	}
	return decimalOrInexact(whole, scale)
}

// decimalOrInexact gives up exactness where the digits after the point would crowd out those before it.
func decimalOrInexact(whole, scale int) ir.Type {
	const leastWhole = 18
	if whole+scale > ir.MaxPrecision && scale > ir.MaxPrecision-leastWhole {
		return Inexact
	}
	return ir.DecimalType(max(whole+scale, 1), scale)
}

// Erased returns the type that a plan holds for t.
func Erased(t ir.Type) ir.Type {
	switch {
	case t == Inexact:
		return double
	case t.Kind == ir.Unknown:
		return text
	}
	return t
}

// Erase returns e with the types that a plan holds, and each column i moved to position(i).
func Erase(e ir.Expr, position func(int) int) ir.Expr {
	done := map[ir.ID]ir.Expr{}
	var erase func(ir.Expr) ir.Expr
	erase = func(e ir.Expr) ir.Expr {
		t := Erased(e.Type())
		switch e := e.(type) {
		case *ir.Ref:
			return ir.NewRef(position(e.Index), t)
		case *ir.Param:
			return ir.NewParam(e.Name, t)
		case *ir.Const:
			if v := e.Value; v.Type != t {
				v.Type = t
				return ir.NewConst(v)
			}
		case *ir.Call:
			if done[e.ID()] != nil {
				return done[e.ID()]
			}
			// Only now, since GROUP BY finds its keys in the expressions as they are written.
			if better := dividingLast(e); better != nil {
				done[e.ID()] = erase(better)
			} else {
				args := make([]ir.Expr, len(e.Args))
				for i, a := range e.Args {
					if e.Fn == ir.Round && len(args) == 2 && i == 0 {
						a = beforeRounding(a)
					}
					args[i] = erase(a)
				}
				if e.Fn == ir.Cast {
					done[e.ID()] = ir.NewCast(args[0], t)
				} else {
					done[e.ID()] = ir.NewCallAt(e.Site, e.Fn, t, args...)
				}
			}
			return done[e.ID()]
		}
		return e
	}
	if e == nil {
		return nil
	}
	return erase(e)
}
