package sql

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// typeKinds has the names as the parser leaves them: it turns bigint into int8.
var typeKinds = map[string]ir.Kind{
	"bool": ir.Bool, "int2": ir.Int16, "int4": ir.Int32, "int8": ir.Int64, "oid": ir.OID, "float4": ir.Float32, "float8": ir.Float64, "double": ir.Float64,
	"numeric": ir.Decimal, "text": ir.Text, "varchar": ir.Text, "name": ir.Text, "char": ir.Text, "json": ir.JSON, "jsonb": ir.JSON,
	"date": ir.Date, "timestamp": ir.Timestamp, "timestamptz": ir.TimestampTZ, "time": ir.Time, "interval": ir.Interval,
}

func cast(e ir.Expr, to *pg.TypeName) ir.Expr {
	at, name := position(to.Location), builtinName(to.Names)
	kind, known := typeKinds[name]
	switch {
	case name == "bpchar" && fillsChar(e, to):
		return typing.Resolve(e)
	case name == "bpchar":
		at.unsupported("the type char(n), which pads with spaces,")
	case !known:
		at.fail(sqlstate.UndefinedObject, "type %q does not exist or is not supported%s", name, suggestion(name, slices.Sorted(maps.Keys(typeKinds))))
	}
	var modifiers []int
	for _, n := range to.Typmods {
		modifiers = append(modifiers, int(n.GetAConst().GetIval().GetIval()))
	}
	switch {
	case name == "char":
		return at.expr(typing.Call("left", at.expr(typing.Cast(e, kind.Type())), typing.Int(1)))
	case len(modifiers) == 0 && kind == ir.Decimal:
		return at.expr(typing.CastNumeric(e))
	case len(modifiers) == 0:
		return at.expr(typing.Cast(e, kind.Type()))
	case kind == ir.Decimal:
		return numericOf(e, modifiers[0], append(modifiers, 0)[1], at)
	case kind == ir.Interval && len(modifiers) == 1:
		return intervalTo(e, modifiers[0], at)
	case kind.IsTimestamp() || kind == ir.Time:
		return roundedTime(at.expr(typing.Cast(e, kind.Type())), modifiers[0], at)
	case name == "varchar" && modifiers[0] > 0:
		return at.expr(typing.Call("left", at.expr(typing.Cast(e, kind.Type())), typing.Int(int64(modifiers[0]))))
	}
	at.unsupported("this modifier of type " + name)
	return nil
}

// fillsChar reports whether e is a literal that a char(n) neither cuts nor pads, as in 'f'::char.
func fillsChar(e ir.Expr, to *pg.TypeName) bool {
	v, constant := ir.ConstOf(e)
	if !constant || v.Type.Kind != ir.Unknown || len(to.Typmods) != 1 || strings.HasSuffix(v.Text, " ") {
		return false
	}
	return utf8.RuneCountInString(v.Text) == int(to.Typmods[0].GetAConst().GetIval().GetIval())
}

// numericOf lowers a cast to numeric(precision, scale).
func numericOf(e ir.Expr, precision, scale int, at position) ir.Expr {
	const most = 1000
	if precision < 1 || precision > most || scale < -most || scale > most {
		at.fail(sqlstate.InvalidParameterValue, "a numeric's precision must be between 1 and %d, and its scale between %d and %d", most, -most, most)
	}
	if precision <= ir.MaxPrecision && scale >= 0 && scale <= precision {
		return at.expr(typing.Cast(e, ir.DecimalType(precision, scale)))
	}
	t := ir.Numeric.Type()
	return ir.NewCall(ir.FitNumeric, t, at.expr(typing.Cast(e, t)), typing.Int(int64(precision)), typing.Int(int64(scale)))
}

// intervalTo lowers INTERVAL '90' DAY and the like, whose last field is the unit of a bare number and
// the finest that is kept. The parser gives the fields as bits.
func intervalTo(e ir.Expr, fields int, at position) ir.Expr {
	var unit pgtime.Unit
	for _, f := range []struct {
		bit  int
		unit pgtime.Unit
	}{{2, "year"}, {1, "month"}, {3, "day"}, {10, "hour"}, {11, "minute"}, {12, "second"}} {
		if fields>>f.bit&1 != 0 {
			unit = f.unit
		}
	}
	if v, ok := ir.ConstOf(e); ok && !v.Null && v.Type.Kind == ir.Unknown {
		span, err := pgtext.ParseInterval(v.Text, unit)
		if err == nil && unit != "second" {
			span, err = unit.TruncateInterval(span)
		}
		return at.expr(ir.NewConst(ir.IntervalValue(span)), err)
	}
	at.unsupported("a cast to an interval with fields, other than of a literal,")
	return nil
}

// roundedTime rounds a timestamp or a time to that many digits after the second.
func roundedTime(e ir.Expr, digits int, at position) ir.Expr {
	if digits >= 6 {
		return e
	}
	if e.Type().Kind == ir.Time {
		day := at.expr(typing.Cast(typing.Literal("2000-01-01"), ir.Timestamp.Type()))
		rounded := roundedTime(at.expr(typing.Operator("+", day, e)), digits, at)
		nextDay := at.expr(typing.Operator("=", rounded, typing.Literal("2000-01-02")))
		return at.expr(typing.Case([]ir.Expr{nextDay}, []ir.Expr{typing.Literal("24:00"), ir.NewCast(rounded, e.Type())}))
	}
	unit := time.Second / time.Duration(pgtext.PowerOfTen(digits).Int64())
	// A half goes away from the year 2000, from which PostgreSQL counts.
	early := at.expr(typing.Operator("<", e, typing.Literal("2000-01-01")))
	half := at.expr(typing.Case([]ir.Expr{early}, []ir.Expr{ir.NewConst(ir.DurationValue(unit/2 - time.Microsecond)), ir.NewConst(ir.DurationValue(unit / 2))}))
	shifted := at.expr(typing.Operator("+", e, half))
	return at.expr(typing.Call("time_bucket", ir.NewConst(ir.DurationValue(unit)), shifted))
}
