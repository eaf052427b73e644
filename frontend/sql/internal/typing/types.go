package typing

import (
	"math/big"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var (
	boolean = ir.Bool.Type()
	bigint  = ir.Int64.Type()
	double  = ir.Float64.Type()
	numeric = ir.Numeric.Type()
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
	x, err := pgnumeric.Parse(s)
	if err != nil {
		return nil, err
	}
	if precision := max(digits(x.Unscaled()), x.Scale()); x.IsFinite() && precision <= ir.MaxPrecision {
		return ir.NewConst(ir.DecimalValue(ir.DecimalType(precision, x.Scale()), x.Unscaled())), nil
	}
	return ir.NewConst(ir.NumericValue(x)), nil
}

func digits(n *big.Int) int { return len(new(big.Int).Abs(n).String()) }

// Name returns a type as PostgreSQL's messages spell it.
func Name(t ir.Type) string {
	switch t.Kind {
	case ir.Array:
		return Name(t.Element.Type()) + "[]"
	case ir.Time:
		return "time without time zone"
	case ir.TimestampTZ:
		return "timestamp with time zone"
	case ir.Timestamp:
		return "timestamp without time zone"
	}
	return t.Kind.String()
}

func isUnknown(e ir.Expr) bool { return e.Type().Kind == ir.Unknown }
func isMoment(k ir.Kind) bool  { return k == ir.Date || k.IsTimestamp() }
func isExact(k ir.Kind) bool   { return k == ir.Decimal || k.IsInteger() }

// width orders the types of one category so that each converts implicitly to those after it.
func width(t ir.Type) int {
	switch {
	case t.Kind == ir.Array:
		return width(t.Element.Type())
	case t.Kind == ir.OID:
		return int(ir.Int64)
	case t == numeric:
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
	return map[ir.Kind]int{ir.Int16: 5, ir.Int32: 10, ir.OID: 10, ir.Int64: 19}[t.Kind], 0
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
		case !sameCategory(t.Kind, widest.Kind) || !sameCategory(t.Element, widest.Element):
			return nil, sqlstate.DatatypeMismatch.Errorf("%s types %s and %s cannot be matched", context, Name(widest), Name(t))
		case operands && (t.Kind == ir.Float32 || widest.Kind == ir.Float32):
			widest = double
		case t.Kind == ir.Labels || widest.Kind == ir.Labels:
			widest = text
		case t.Kind.IsInteger() && widest.Kind.IsInteger() && (t.Kind == ir.OID || widest.Kind == ir.OID):
			widest = bigint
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
		if e.Type() == numeric {
			return numeric
		}
		w, s := shape(e)
		whole, scale = max(whole, w), max(scale, s)
	}
	return decimalOrNumeric(whole, scale)
}

// decimalOrNumeric gives up a fixed scale where the digits after the point would crowd out those before it.
func decimalOrNumeric(whole, scale int) ir.Type {
	const leastWhole = 18
	if whole+scale > ir.MaxPrecision && scale > ir.MaxPrecision-leastWhole {
		return numeric
	}
	return ir.DecimalType(max(whole+scale, 1), scale)
}
