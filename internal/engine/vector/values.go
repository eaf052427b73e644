package vector

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/ir"
)

// NarrowDigits is the greatest precision of a decimal that is held as an int64.
const NarrowDigits = 18

// KindOfType returns the kind that holds values of type t.
func KindOfType(t ir.Type) Kind {
	switch t.Kind {
	case ir.Bool, ir.Unknown:
		return Bools
	case ir.Float32, ir.Float64:
		return Floats
	case ir.Text, ir.JSON, ir.Labels, ir.Summary, ir.Array:
		return Texts
	case ir.Interval:
		return Intervals
	case ir.Numeric:
		return Numbers
	}
	if t.Precision > NarrowDigits {
		return Wides
	}
	return Ints
}

// ArrowType returns the Arrow layout of type t.
func ArrowType(t ir.Type) arrow.DataType {
	switch t.Kind {
	case ir.Bool, ir.Unknown:
		return arrow.FixedWidthTypes.Boolean
	case ir.Float32, ir.Float64:
		return arrow.PrimitiveTypes.Float64
	case ir.Decimal:
		if t.Precision > NarrowDigits {
			return &arrow.Decimal128Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
		}
		return &arrow.Decimal64Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	case ir.Text, ir.JSON, ir.Labels, ir.Numeric, ir.Array:
		return arrow.BinaryTypes.String
	case ir.Summary:
		return arrow.BinaryTypes.Binary
	case ir.Date:
		return arrow.FixedWidthTypes.Date32
	case ir.Timestamp:
		return &arrow.TimestampType{Unit: arrow.Microsecond}
	case ir.TimestampTZ:
		return arrow.FixedWidthTypes.Timestamp_us
	case ir.Interval:
		return arrow.FixedWidthTypes.MonthDayNanoInterval
	}
	return arrow.PrimitiveTypes.Int64
}

// ArrowSchema returns the Arrow layout of a relation.
func ArrowSchema(schema ir.Schema) *arrow.Schema {
	fields := make([]arrow.Field, len(schema))
	for i, c := range schema {
		fields[i] = arrow.Field{Name: c.Name, Type: ArrowType(c.Type), Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

// Value returns row i as a constant of type t.
func (v *Vector) Value(i int, t ir.Type) ir.Value {
	out := ir.Value{Type: t, Null: v.IsNull(i)}
	if out.Null {
		return out
	}
	switch v.Kind() {
	case Bools:
		out.Int = int64(Bit(Values[bool](v)[i]))
	case Ints:
		if out.Int = Values[int64](v)[i]; t.Kind == ir.Decimal {
			out.High = out.Int >> 63
		}
	case Floats:
		out.Float = Values[float64](v)[i]
	case Wides:
		w := Values[Wide](v)[i]
		out.High, out.Int = w.HighBits(), int64(w.LowBits())
	case Texts:
		out.Text = Values[string](v)[i]
	case Intervals:
		span := Values[Interval](v)[i]
		out.Months, out.Days, out.Int = span.Months, span.Days, span.Micros
	case Numbers:
		return ir.NumericValue(Values[Number](v)[i])
	}
	return out
}

// Set writes a constant of v's kind to row i.
func (v *Vector) Set(i int, value ir.Value) {
	if value.Null || v.HasNulls() {
		v.Mask()[i] = value.Null
	}
	switch v.Kind() {
	case Bools:
		Values[bool](v)[i] = value.Int != 0
	case Ints:
		Values[int64](v)[i] = value.Int
	case Floats:
		Values[float64](v)[i] = value.Float
	case Wides:
		Values[Wide](v)[i] = decimal128.New(value.High, uint64(value.Int))
	case Texts:
		Values[string](v)[i] = value.Text
	case Intervals:
		Values[Interval](v)[i] = Interval{Months: value.Months, Days: value.Days, Micros: value.Int}
	case Numbers:
		Values[Number](v)[i] = value.Number()
	}
}

// FromValues returns a vector of constants of type t.
func FromValues(t ir.Type, values ...ir.Value) *Vector {
	v := New(KindOfType(t))
	v.Resize(len(values))
	for i, value := range values {
		v.Set(i, value)
	}
	return v
}

// FromRows returns a batch of constant rows.
func FromRows(schema ir.Schema, rows [][]ir.Value) *Batch {
	b := &Batch{Rows: len(rows)}
	for c, column := range schema {
		v := New(KindOfType(column.Type))
		v.Resize(len(rows))
		for i, row := range rows {
			v.Set(i, row[c])
		}
		b.Columns = append(b.Columns, v)
	}
	return b
}

var zeros = make([]int32, 4*BatchRows)

// Zeros returns n zeros, which the caller only reads.
func Zeros(n int) []int32 {
	if n <= len(zeros) {
		return zeros[:n:n]
	}
	return make([]int32, n)
}

// Spell makes v the texts of a vector of numbers.
func (v *Vector) Spell(numbers *Vector, text func(Number) string) *Vector {
	texts := Reset[string](v, numbers.Len())
	v.AddNulls(numbers)
	for i, x := range Values[Number](numbers) {
		texts[i] = text(x)
	}
	return v
}
