package vector

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// KindFor returns the kind that holds one of the engine's Arrow layouts.
func KindFor(t arrow.DataType) Kind {
	switch t.ID() {
	case arrow.BOOL, arrow.NULL:
		return Bools
	case arrow.FLOAT64:
		return Floats
	case arrow.DECIMAL128:
		return Wides
	case arrow.STRING, arrow.BINARY:
		return Texts
	case arrow.INTERVAL_MONTH_DAY_NANO:
		return Intervals
	default:
		return Ints
	}
}

// FromArrow returns a view of an array in one of the engine's layouts. The array's memory must be
// Go's, and must not be reused.
func FromArrow(a arrow.Array) (*Vector, error) {
	n := a.Len()
	v := New(KindFor(a.DataType()))
	if n == 0 {
		return v, nil
	}
	switch a := a.(type) {
	case *array.Null:
		v.SetAllNull(Bools, n)
		return v, nil
	case *array.Boolean:
		fill(v, n, a.Value)
	case *array.Int64, *array.Timestamp, *array.Decimal64:
		v = Of(arrow.GetValues[int64](a.Data(), 1)...)
	case *array.Date32:
		fill(v, n, func(i int) int64 { return int64(a.Value(i)) })
	case *array.Float64:
		v = Of(a.Float64Values()...)
	case *array.Decimal128:
		v = Of(a.Values()...)
	case *array.String:
		fill(v, n, a.Value)
	case *array.Binary:
		fill(v, n, a.ValueString)
	case *array.MonthDayNanoInterval:
		fill(v, n, func(i int) Interval {
			span := a.Value(i)
			return Interval{Months: span.Months, Days: span.Days, Micros: span.Nanoseconds / 1000}
		})
	default:
		return nil, fmt.Errorf("the Arrow type %s is not one of the engine's layouts", a.DataType())
	}
	if a.NullN() > 0 {
		for i := range v.Mask() {
			v.Nulls[i] = a.IsNull(i)
		}
	}
	return v, nil
}

func fill[T Element](v *Vector, n int, value func(int) T) {
	out := Reset[T](v, n)
	for i := range out {
		out[i] = value(i)
	}
}

// ToArrow copies v into an array of type t, which the garbage collector owns.
func (v *Vector) ToArrow(t arrow.DataType) (arrow.Array, error) {
	n := v.Len()
	if t.ID() == arrow.NULL {
		return array.NewNull(n), nil
	}
	if v.Kind() == Numbers {
		v = new(Vector).Spell(v, Number.String)
	}
	buffers, nulls := []*memory.Buffer{nil}, 0
	if v.HasNulls() {
		buffers[0] = memory.NewBufferBytes(packBits(v.Nulls, false))
		for _, null := range v.Nulls {
			nulls += Bit(null)
		}
	}
	var values []byte
	switch v.Kind() {
	case Bools:
		values = packBits(Values[bool](v), true)
	case Ints:
		values = intBytes(Values[int64](v), t)
	case Floats:
		values = arrow.GetBytes(slices.Clone(Values[float64](v)))
	case Wides:
		values = arrow.GetBytes(slices.Clone(Values[Wide](v)))
	case Intervals:
		spans := make([]arrow.MonthDayNanoInterval, n)
		for i, span := range Values[Interval](v) {
			spans[i] = arrow.MonthDayNanoInterval{Months: span.Months, Days: span.Days, Nanoseconds: span.Micros * 1000}
			if spans[i].Nanoseconds/1000 != span.Micros && !v.IsNull(i) {
				return nil, sqlstate.DatetimeFieldOverflow.Errorf("interval out of range: a result holds at most 292 years as hours")
			}
		}
		values = arrow.GetBytes(spans)
	case Texts:
		offsets := make([]int32, n+1)
		for i, s := range Values[string](v) {
			if !v.IsNull(i) {
				values = append(values, s...)
			}
			if len(values) > math.MaxInt32 {
				return nil, fmt.Errorf("%d rows hold more than 2 GiB of text in one column", n)
			}
			offsets[i+1] = int32(len(values))
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
	}
	buffers = append(buffers, memory.NewBufferBytes(values))
	return array.MakeFromData(array.NewData(t, n, buffers, nil, nulls, 0)), nil
}

func intBytes(values []int64, t arrow.DataType) []byte {
	if t.ID() != arrow.DATE32 {
		return arrow.GetBytes(slices.Clone(values))
	}
	days := make([]int32, len(values))
	for i, d := range values {
		days[i] = int32(d)
	}
	return arrow.GetBytes(days)
}

func packBits(flags []bool, set bool) []byte {
	bits := make([]byte, bitutil.BytesForBits(int64(len(flags))))
	for i, f := range flags {
		bits[i/8] |= byte(Bit(f == set)) << (i % 8)
	}
	return bits
}

// FromRecord is FromArrow for each column of a record batch.
func FromRecord(r arrow.RecordBatch) (*Batch, error) {
	b := &Batch{Rows: int(r.NumRows()), Columns: make([]*Vector, r.NumCols())}
	for i, a := range r.Columns() {
		var err error
		if b.Columns[i], err = FromArrow(a); err != nil {
			return nil, fmt.Errorf("column %q: %w", r.ColumnName(i), err)
		}
	}
	return b, nil
}

// ToRecord is ToArrow for each column of a batch.
func (b *Batch) ToRecord(schema *arrow.Schema) (arrow.RecordBatch, error) {
	arrays := make([]arrow.Array, len(b.Columns))
	for i, c := range b.Columns {
		var err error
		if arrays[i], err = c.ToArrow(schema.Field(i).Type); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(schema, arrays, int64(b.Rows)), nil
}
