package pages

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// plain decodes len(out) values from the start of data, and returns the rest of it.
type plain[T vector.Element] func(out []T, data []byte) ([]byte, error)

func fixed[T vector.Element](size int, decode func(out []T, data []byte) error) plain[T] {
	return func(out []T, data []byte) ([]byte, error) {
		if len(data) < size*len(out) {
			return nil, errShort
		}
		return data[size*len(out):], decode(out, data)
	}
}

func int32s(out []int64, data []byte) error {
	for i := range out {
		out[i] = int64(int32(binary.LittleEndian.Uint32(data[4*i : 4*i+4])))
	}
	return nil
}

func int64s(out []int64, data []byte) error {
	for i := range out {
		out[i] = int64(binary.LittleEndian.Uint64(data[8*i : 8*i+8]))
	}
	return nil
}

func fromMillis(out []int64, data []byte) error {
	err := int64s(out, data)
	for i, ms := range out {
		if out[i] *= 1000; out[i]/1000 != ms {
			return errors.New("a timestamp is out of range")
		}
	}
	return err
}

func fromNanos(out []int64, data []byte) error {
	err := int64s(out, data)
	for i, ns := range out {
		out[i] = pgtime.FloorDiv(ns, 1000)
	}
	return err
}

func float32s(out []float64, data []byte) error {
	for i := range out {
		out[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i : 4*i+4])))
	}
	return nil
}

func float64s(out []float64, data []byte) error {
	for i := range out {
		out[i] = math.Float64frombits(binary.LittleEndian.Uint64(data[8*i : 8*i+8]))
	}
	return nil
}

func intervals(out []vector.Interval, data []byte) error {
	for i := range out {
		part := func(k int) uint32 { return binary.LittleEndian.Uint32(data[12*i+4*k:]) }
		out[i] = vector.Interval{Months: int32(part(0)), Days: int32(part(1)), Micros: 1000 * int64(part(2))}
	}
	return nil
}

func bigEndian(data []byte) vector.Wide {
	high := int64(int8(data[0])) >> 7
	low := uint64(high)
	for _, b := range data {
		high, low = high<<8|int64(low>>56), low<<8|uint64(b)
	}
	return decimal128.New(high, low)
}

func decimals[T int64 | vector.Wide](size int, convert func(vector.Wide) T) plain[T] {
	return fixed(size, func(out []T, data []byte) error {
		for i := range out {
			out[i] = convert(bigEndian(data[size*i : size*i+size]))
		}
		return nil
	})
}

// texts copies the values' bytes in one piece, since the page's buffer will be reused.
func texts(out []string, data []byte) ([]byte, error) {
	end := 0
	for range out {
		if end+4 > len(data) {
			return nil, errShort
		}
		end += 4 + int(binary.LittleEndian.Uint32(data[end:]))
	}
	if end > len(data) {
		return nil, errShort
	}
	all, at := string(data[:end]), 0
	for i := range out {
		next := at + 4 + int(binary.LittleEndian.Uint32(data[at:]))
		out[i], at = all[at+4:next], next
	}
	return data[end:], nil
}

// codec makes the decoders of one column.
type codec interface {
	all(data []byte, n int) (*vector.Vector, error)
	reader(p pageSource) Reader
}

func (decode plain[T]) all(data []byte, n int) (*vector.Vector, error) {
	if n > len(data) {
		return nil, errShort
	}
	values := make([]T, n)
	_, err := decode(values, data)
	return vector.Of(values...), err
}

// codecFor returns nil unless the column is flat, and stores values of type t in a way known here.
func codecFor(column *schema.Column, t ir.Type) codec {
	if column.MaxRepetitionLevel() > 0 || column.MaxDefinitionLevel() > 1 {
		return nil
	}
	switch physical := column.PhysicalType(); {
	case physical == parquet.Types.Int32 || physical == parquet.Types.Int64:
		return intCodec(column, t)
	case physical == parquet.Types.Float:
		return fixed(4, float32s)
	case physical == parquet.Types.Double:
		return fixed(8, float64s)
	case physical == parquet.Types.ByteArray && t.Kind == ir.Text && column.ConvertedType() == schema.ConvertedTypes.UTF8:
		return plain[string](texts)
	case physical != parquet.Types.FixedLenByteArray:
	case t.Kind == ir.Interval && column.TypeLength() == 12:
		return fixed(12, intervals)
	case t.Kind == ir.Decimal && vector.KindOfType(t) == vector.Wides:
		return decimals(column.TypeLength(), func(w vector.Wide) vector.Wide { return w })
	case t.Kind == ir.Decimal:
		return decimals(column.TypeLength(), func(w vector.Wide) int64 { return int64(w.LowBits()) })
	}
	return nil
}

func intCodec(column *schema.Column, t ir.Type) codec {
	if vector.KindOfType(t) != vector.Ints {
		return nil
	}
	switch logical := column.LogicalType().(type) {
	case schema.TimestampLogicalType:
		if !t.Kind.IsTimestamp() {
			return nil
		}
		switch logical.TimeUnit() {
		case schema.TimeUnitMillis:
			return fixed(8, fromMillis)
		case schema.TimeUnitNanos:
			return fixed(8, fromNanos)
		}
	case schema.IntLogicalType:
		if !logical.IsSigned() && logical.BitWidth() >= 32 {
			return nil
		}
	case schema.NoLogicalType, nil:
		if t.Kind != ir.Int64 {
			return nil // Only the Arrow schema says what these are.
		}
	}
	if column.PhysicalType() == parquet.Types.Int32 {
		return fixed(4, int32s)
	}
	return fixed(8, int64s)
}

// Supports reports whether this package can decode a column as type t.
func Supports(column *schema.Column, t ir.Type) bool { return codecFor(column, t) != nil }

// Plain decodes n values of a supported column from the plain encoding.
func Plain(column *schema.Column, t ir.Type, data []byte, n int) (*vector.Vector, error) {
	return codecFor(column, t).all(data, n)
}
