package chsql

import (
	"math"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// lastDay is a day after the year 9999, which no version of ClickHouse goes beyond.
const lastDay = 2_932_897

var integerBits = map[string]float64{"Int8": 7, "Int16": 15, "Int32": 31, "Int64": 63, "UInt8": 8, "UInt16": 16, "UInt32": 32}

// Column returns the term that reads a column of a ClickHouse type. What has no like in PostgreSQL is
// read as text. It reports false for a column that holds no values, but an aggregate's states.
func Column(name, columnType string) (t Term, ok bool) {
	base, rest, _ := strings.Cut(columnType, "(")
	rest, name = strings.TrimSuffix(rest, ")"), Name(name)
	for base == "Nullable" || base == "LowCardinality" || base == "SimpleAggregateFunction" {
		if base == "SimpleAggregateFunction" {
			_, rest, _ = strings.Cut(rest, ", ")
		}
		base, rest, _ = strings.Cut(rest, "(")
		rest = strings.TrimSuffix(rest, ")")
	}
	first, second, _ := strings.Cut(rest, ",")
	digits, _ := strconv.Atoi(first) // only some types have numbers here
	scale, _ := strconv.Atoi(strings.TrimSpace(second))
	switch {
	case base == "AggregateFunction", base == "Nothing":
		return t, false
	case base == "Bool":
		return Term{SQL: infix(name, "!=", "0"), Type: ir.Bool.Type()}, true
	case integerBits[base] > 0:
		return Term{SQL: call("toInt64", name), Type: ir.Int64.Type(), most: math.Exp2(integerBits[base])}, true
	case base == "UInt64":
		return Term{SQL: call("toInt128", name), Type: ir.DecimalType(20, 0), most: math.MaxUint64}, true
	case base == "Float32":
		return Term{SQL: call("toFloat64", name), Type: ir.Float64.Type(), most: math.MaxFloat32}, true
	case base == "Float64":
		return Term{SQL: name, Type: ir.Float64.Type(), most: math.MaxFloat64}, true
	case base == "Decimal" && digits <= ir.MaxPrecision:
		t = Term{Type: ir.DecimalType(digits, scale), most: math.Pow10(digits)}
		t.SQL = call("reinterpretAs"+Held(t.Type), call("toDecimal"+strings.TrimPrefix(Held(t.Type), "Int"), name, strconv.Itoa(scale)))
		return t, true
	case base == "Decimal", base == "Int128", base == "UInt128", base == "Int256", base == "UInt256":
		return Term{SQL: call("toString", name), Type: ir.Numeric.Type(), digits: true}, true
	case base == "Date", base == "Date32":
		return Term{SQL: call("toInt64", name), Type: ir.Date.Type(), most: lastDay}, true
	case base == "DateTime", base == "DateTime64":
		return timestampColumn(name, digits), true
	case base == "String":
		return Term{SQL: name, Type: ir.Text.Type()}, true
	case base == "Array", base == "Map", base == "Tuple", base == "JSON":
		return Term{SQL: call("toJSONString", name), Type: ir.Text.Type()}, true
	case base == "Variant", base == "Dynamic":
		return Term{SQL: call("if", call("isNull", name), "NULL", call("toString", name)), Type: ir.Text.Type()}, true
	}
	return Term{SQL: call("toString", name), Type: ir.Text.Type()}, true
}

// timestampColumn rounds nanoseconds down.
func timestampColumn(name string, digits int) Term {
	t := Term{Type: ir.TimestampTZ.Type(), most: float64(lastDay * pgtime.Day), column: name, tick: int64(math.Pow10(max(6-digits, 0)))}
	if t.SQL = call("toUnixTimestamp64Micro", call("toDateTime64", name, "6")); digits > 6 {
		t.SQL = floorDiv(call("toUnixTimestamp64Nano", name), 1000)
	}
	return t
}
