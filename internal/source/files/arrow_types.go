package files

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

func columnsOf(schema *arrow.Schema) ir.Schema {
	names := make([]string, schema.NumFields())
	for i := range names {
		names[i] = schema.Field(i).Name
	}
	var columns ir.Schema
	for i, name := range distinctNames(names, func(_, _ string) {}) {
		columns = append(columns, ir.Column{Name: name, Type: typeOf(schema.Field(i).Type)})
	}
	return columns
}

// typeOf gives every Arrow type a SQL type: lists, structs and maps are JSON, and the rest text.
func typeOf(t arrow.DataType) ir.Type {
	switch t := t.(type) {
	case *arrow.NullType:
		return ir.Unknown.Type()
	case *arrow.BooleanType:
		return ir.Bool.Type()
	case *arrow.Uint64Type:
		return ir.DecimalType(20, 0)
	case *arrow.Date32Type, *arrow.Date64Type:
		return ir.Date.Type()
	case *arrow.TimestampType:
		return timestampType(t.TimeZone != "")
	case *arrow.DurationType, *arrow.MonthIntervalType, *arrow.DayTimeIntervalType, *arrow.MonthDayNanoIntervalType:
		return ir.Interval.Type()
	case *arrow.DictionaryType:
		return typeOf(t.ValueType)
	case *arrow.RunEndEncodedType:
		return typeOf(t.Encoded())
	case arrow.ExtensionType:
		if t.ExtensionName() == "arrow.json" {
			return ir.JSON.Type()
		}
	case arrow.DecimalType:
		if t.GetPrecision() <= ir.MaxPrecision && t.GetScale() >= 0 && t.GetScale() <= t.GetPrecision() {
			return ir.DecimalType(int(t.GetPrecision()), int(t.GetScale()))
		}
		return ir.Numeric.Type()
	case arrow.NestedType:
		return ir.JSON.Type()
	}
	switch {
	case arrow.IsInteger(t.ID()):
		return ir.Int64.Type()
	case arrow.IsFloating(t.ID()):
		return ir.Float64.Type()
	}
	return ir.Text.Type()
}

// fromArrow converts an array to the vector of its typeOf.
func fromArrow(a arrow.Array) (*vector.Vector, error) {
	switch a := a.(type) {
	case *array.Dictionary:
		return decoded(a, a.Dictionary(), a.GetValueIndex)
	case *array.RunEndEncoded:
		return decoded(a, a.Values(), a.GetPhysicalIndex)
	}
	switch t := typeOf(a.DataType()); t.Kind {
	case ir.Int64, ir.Date:
		return integers(a)
	case ir.Float64:
		return floats(a)
	case ir.Decimal:
		return decimals(a, t)
	case ir.Numeric:
		return numerics(a)
	case ir.Timestamp, ir.TimestampTZ:
		times, unit := a.(*array.Timestamp), a.DataType().(*arrow.TimestampType).Unit
		return each(a, func(i int) (int64, error) { return micros(int64(times.Value(i)), unit) })
	case ir.Interval:
		return intervals(a)
	case ir.JSON:
		return asJSON(a, nil)
	case ir.Text:
		return each(a, func(i int) (string, error) { return plainText(a, i), nil })
	}
	return vector.FromArrow(a)
}

func each[T vector.Element](a arrow.Array, value func(i int) (T, error)) (_ *vector.Vector, err error) {
	out := &vector.Vector{}
	values := vector.Reset[T](out, a.Len())
	for i := 0; i < len(values) && err == nil; i++ {
		if a.IsNull(i) {
			out.SetNull(i)
		} else {
			values[i], err = value(i)
		}
	}
	return out, err
}

// decoded converts only the entries that the rows use, where there are more entries than rows.
func decoded(a, entries arrow.Array, index func(int) int) (*vector.Vector, error) {
	out, rows := vector.New(vector.KindOfType(typeOf(entries.DataType()))), make([]int32, a.Len())
	few := entries.Len() <= a.Len()
	used := vector.New(out.Kind())
	for i := range rows {
		switch {
		case a.IsNull(i):
			rows[i] = -1
		case few:
			rows[i] = int32(index(i))
		default:
			entry, err := fromArrow(array.NewSlice(entries, int64(index(i)), int64(index(i)+1)))
			if err != nil {
				return nil, err
			}
			rows[i] = int32(used.Len())
			used.Append(entry)
		}
	}
	if few {
		var err error
		if used, err = fromArrow(entries); err != nil {
			return nil, err
		}
	}
	out.GatherOrNull(used, rows)
	return out, nil
}

func widen[T int8 | int16 | int32 | uint8 | uint16 | uint32](a arrow.Array) (*vector.Vector, error) {
	values := arrow.GetValues[T](a.Data(), 1)
	return each(a, func(i int) (int64, error) { return int64(values[i]), nil })
}

func integers(a arrow.Array) (*vector.Vector, error) {
	switch a := a.(type) {
	case *array.Int8:
		return widen[int8](a)
	case *array.Int16:
		return widen[int16](a)
	case *array.Int32:
		return widen[int32](a)
	case *array.Uint8:
		return widen[uint8](a)
	case *array.Uint16:
		return widen[uint16](a)
	case *array.Uint32:
		return widen[uint32](a)
	case *array.Date64:
		return each(a, func(i int) (int64, error) { return pgtime.FloorDiv(int64(a.Value(i)), microsPerDay/1000), nil })
	}
	return vector.FromArrow(a)
}

func floats(a arrow.Array) (*vector.Vector, error) {
	switch a := a.(type) {
	case *array.Float16:
		return each(a, func(i int) (float64, error) { return float64(a.Value(i).Float32()), nil })
	case *array.Float32:
		return each(a, func(i int) (float64, error) { return float64(a.Value(i)), nil })
	}
	return vector.FromArrow(a)
}

func decimals(a arrow.Array, t ir.Type) (*vector.Vector, error) {
	var value func(i int) vector.Wide
	switch a := a.(type) {
	case *array.Uint64:
		value = func(i int) vector.Wide { return decimal128.FromU64(a.Value(i)) }
	case *array.Decimal32:
		return widen[int32](a)
	case *array.Decimal128:
		value = a.Value
	case *array.Decimal256:
		value = func(i int) vector.Wide { return decimal128.New(int64(a.Value(i).Array()[1]), a.Value(i).Array()[0]) }
	default:
		return vector.FromArrow(a)
	}
	if vector.KindOfType(t) == vector.Wides {
		return each(a, func(i int) (vector.Wide, error) { return value(i), nil })
	}
	return each(a, func(i int) (int64, error) { return int64(value(i).LowBits()), nil })
}

// numerics converts decimals that have too many digits, or too odd a scale, for a type of fixed size.
func numerics(a arrow.Array) (*vector.Vector, error) {
	scale := a.DataType().(arrow.DecimalType).GetScale()
	out := vector.New(vector.KindOfType(ir.Numeric.Type()))
	out.Resize(a.Len())
	for i := range a.Len() {
		if a.IsNull(i) {
			out.SetNull(i)
			continue
		}
		v, err := ir.ParseValue(fmt.Sprintf("%de%d", unscaled(a, i), -scale), ir.Numeric.Type(), time.UTC)
		if err != nil {
			return nil, err
		}
		out.Set(i, v)
	}
	return out, nil
}

func unscaled(decimals arrow.Array, i int) *big.Int {
	switch a := decimals.(type) {
	case *array.Decimal32:
		return big.NewInt(int64(a.Value(i)))
	case *array.Decimal64:
		return big.NewInt(int64(a.Value(i)))
	case *array.Decimal128:
		return a.Value(i).BigInt()
	}
	return decimals.(*array.Decimal256).Value(i).BigInt()
}

func micros(count int64, unit arrow.TimeUnit) (int64, error) {
	if unit == arrow.Nanosecond {
		return pgtime.FloorDiv(count, 1000), nil
	}
	factor := int64(unit.Multiplier()) / 1000
	if count > math.MaxInt64/factor || count < math.MinInt64/factor {
		return 0, fmt.Errorf("the time %d%s is out of range", count, unit)
	}
	return count * factor, nil
}

func intervals(a arrow.Array) (*vector.Vector, error) {
	switch a := a.(type) {
	case *array.Duration:
		return each(a, func(i int) (span vector.Interval, err error) {
			span.Micros, err = micros(int64(a.Value(i)), a.DataType().(*arrow.DurationType).Unit)
			return span, err
		})
	case *array.MonthInterval:
		return each(a, func(i int) (vector.Interval, error) { return vector.Interval{Months: int32(a.Value(i))}, nil })
	case *array.DayTimeInterval:
		return each(a, func(i int) (vector.Interval, error) {
			return vector.Interval{Days: a.Value(i).Days, Micros: 1000 * int64(a.Value(i).Milliseconds)}, nil
		})
	}
	return vector.FromArrow(a)
}

// plainText takes bytes for text if they are UTF-8, since many writers do not say which they mean.
func plainText(a arrow.Array, i int) string {
	binary, ok := a.(interface{ Value(int) []byte })
	switch {
	case !ok:
		return a.ValueStr(i)
	case utf8.Valid(binary.Value(i)):
		return string(binary.Value(i))
	}
	return `\x` + hex.EncodeToString(binary.Value(i))
}
