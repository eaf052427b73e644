package typing

import (
	"strconv"
	"time"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Coerce converts e to t where PostgreSQL would do so unasked. The context names e in the error.
func Coerce(context string, e ir.Expr, t ir.Type) (ir.Expr, error) {
	if isUnknown(e) {
		return settle(e, t)
	}
	if _, ok := coercionCost(e.Type(), t.Kind); !ok {
		return nil, sqlstate.DatatypeMismatch.Errorf("argument of %s must be type %s, not type %s", context, Name(t), Name(e.Type()))
	}
	return convert(e, t), nil
}

// Cast converts e to t as CAST does.
func Cast(e ir.Expr, t ir.Type) (ir.Expr, error) {
	from, to := e.Type().Kind, t.Kind
	placeholder, _ := e.(*ir.Param)
	switch {
	case from == ir.Unknown && placeholder != nil && to == ir.Decimal: // only this use of it is rounded
		return Cast(ir.NewParam(placeholder.Name, numeric), t)
	case from == ir.Unknown:
		return settle(e, t)
	case from == ir.Array && to == ir.Array:
		if _, err := Cast(ir.NewRef(0, e.Type().Element.Type()), t.Element.Type()); err != nil {
			return nil, err
		}
		return convert(e, t), nil
	case sameCategory(from, to), to == ir.Text, from == ir.Text,
		to == ir.Time && (from.IsTimestamp() || from == ir.Interval), from == ir.Time && to == ir.Interval,
		from == ir.Bool && to == ir.Int32, from == ir.Int32 && to == ir.Bool:
		return convert(e, t), nil
	case from == ir.Bool && to.IsInteger():
		return convert(convert(e, ir.Int32.Type()), t), nil
	case from.IsInteger() && to == ir.Bool:
		// A file's whole numbers are all bigints, which PostgreSQL would not cast.
		return convert(e, t), nil
	case from == ir.JSON && to == ir.Bool:
		return convert(convert(e, text), t), nil
	case from == ir.JSON && to.IsInteger():
		return convert(convert(convert(e, text), ir.DecimalType(ir.MaxPrecision, 0)), t), nil
	case from == ir.JSON && to.IsNumeric():
		return convert(convert(e, text), t), nil
	}
	return nil, sqlstate.CannotCoerce.Errorf("cannot cast type %s to %s", Name(e.Type()), Name(t))
}

// CastNumeric casts to a numeric without a declared precision.
func CastNumeric(e ir.Expr) (ir.Expr, error) {
	v, constant := ir.ConstOf(e)
	switch from := e.Type().Kind; {
	case isExact(from):
		return asDecimal(e, 0), nil
	case constant && v.Null:
		return ir.NewConst(ir.NullValue(ir.DecimalType(1, 0))), nil
	case constant && (from == ir.Unknown || from == ir.Text):
		return decimalLiteral(v.Text)
	}
	return Cast(e, numeric)
}

// asDecimal converts an integer or decimal to a decimal with at least that scale.
func asDecimal(e ir.Expr, leastScale int) ir.Expr {
	whole, scale := shape(e)
	scale = max(scale, leastScale)
	return convert(e, ir.DecimalType(whole+scale, scale))
}

// convert casts e, whose type is known. A number that t can hold becomes a constant of t.
func convert(e ir.Expr, t ir.Type) ir.Expr {
	if v, ok := ir.ConstOf(e); ok && v.Type != t {
		if v.Type.Kind == ir.Date && t.Kind == ir.TimestampTZ {
			return convert(convert(e, ir.Timestamp.Type()), t)
		}
		if converted, ok := convertConstant(v, t); ok {
			return ir.NewConst(converted)
		}
	}
	return ir.NewCast(e, t)
}

func convertConstant(v ir.Value, t ir.Type) (ir.Value, bool) {
	switch from := v.Type.Kind; {
	case v.Null:
		return ir.NullValue(t), true
	case from.IsFloat() && t.Kind == ir.Float64:
		v.Type = t
		return v, true
	case from == ir.Date && t.Kind == ir.Timestamp:
		return ir.Value{Type: t, Int: v.Int * pgtime.Day}, true
	case from.IsInteger() && t.Kind.IsNumeric():
		converted, err := Parse(strconv.FormatInt(v.Int, 10), t)
		return converted, err == nil
	case (from == ir.Decimal || from == ir.Numeric) && t.Kind.IsNumeric():
		converted, err := Parse(v.Number().String(), t)
		return converted, err == nil
	}
	return v, false
}

// settle gives a type to a literal, NULL or placeholder.
func settle(e ir.Expr, t ir.Type) (ir.Expr, error) {
	if p, ok := e.(*ir.Param); ok {
		return ir.NewParam(p.Name, t), nil
	}
	v, _ := ir.ConstOf(e)
	if v.Null {
		return ir.NewConst(ir.NullValue(t)), nil
	}
	if t.Kind == ir.Array {
		items, _, err := ListedItems(e)
		if err != nil {
			return nil, err
		}
		return castItems(items, t)
	}
	if t.Kind == ir.TimestampTZ && pgtext.IsLocalTime(v.Text) { // [InZone] decides which instant it is
		local, err := Parse(v.Text, ir.Timestamp.Type())
		return ir.NewCast(ir.NewConst(local), t), err
	}
	v, err := Parse(v.Text, t)
	if err != nil {
		return nil, err
	}
	return ir.NewConst(v), nil
}

// Parse reads a value of type t from PostgreSQL's text form, in UTC.
func Parse(s string, t ir.Type) (ir.Value, error) { return ir.ParseValue(s, t, time.UTC) }

// coercionCost ranks the implicit conversions to a kind: lower is better.
func coercionCost(from ir.Type, to ir.Kind) (cost int, ok bool) {
	switch {
	case from.Kind == to, from.Kind == ir.Decimal && to == ir.Numeric, from.Kind == ir.Unknown && to == ir.Text:
		return 0, true
	case from.Kind == ir.Unknown, from.Kind == ir.Labels && to == ir.Text, from.Kind.IsInteger() && to.IsInteger() && width(to.Type()) >= width(from):
		return 1, true
	case !sameCategory(from.Kind, to) || width(from) > width(to.Type()) || to == ir.Labels:
		return 0, false
	case to == ir.Float64 || to == ir.TimestampTZ: // PostgreSQL's preferred types
		return 2, true
	}
	return 3, true
}
