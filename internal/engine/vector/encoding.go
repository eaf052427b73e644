package vector

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
)

// Values are encoded for summaries and stored states, so neither encoding may change.

// AppendValue appends row i of v: one more than the length of its bytes, or 0 for NULL, and then the bytes.
func AppendValue(b []byte, v *Vector, i int) []byte {
	words := func(all ...uint64) []byte {
		b = append(b, byte(1+8*len(all)))
		for _, w := range all {
			b = binary.LittleEndian.AppendUint64(b, w)
		}
		return b
	}
	text := func(s string) []byte { return append(binary.AppendUvarint(b, uint64(1+len(s))), s...) }
	if v.IsNull(i) {
		return append(b, 0)
	}
	switch v.Kind() {
	case Bools:
		return words(uint64(Bit(Values[bool](v)[i])))
	case Ints:
		return words(uint64(Values[int64](v)[i]))
	case Floats:
		return words(math.Float64bits(Values[float64](v)[i]))
	case Wides:
		w := Values[Wide](v)[i]
		return words(w.LowBits(), uint64(w.HighBits()))
	case Intervals:
		span := Values[Interval](v)[i]
		return words(uint64(span.Micros), uint64(uint32(span.Months))<<32|uint64(uint32(span.Days)))
	case Numbers:
		return text(Values[Number](v)[i].String())
	default:
		return text(Values[string](v)[i])
	}
}

var errEncoding = errors.New("a value's bytes are corrupt")

// CutValue parts the first value that [AppendValue] wrote from the rest.
func CutValue(data string) (value string, null bool, rest string, err error) {
	length, size := binary.Uvarint([]byte(data[:min(len(data), binary.MaxVarintLen64)]))
	if size <= 0 || length > uint64(len(data)-size+1) {
		return "", false, "", errEncoding
	}
	if length == 0 {
		return "", true, data[size:], nil
	}
	end := size + int(length) - 1
	return data[size:end], false, data[end:], nil
}

var encodedBytes = map[Kind]int{Bools: 8, Ints: 8, Floats: 8, Wides: 16, Intervals: 16}

// SetEncoded writes the first value that [AppendValue] wrote to row i, and returns the rest. A text refers to data.
func (v *Vector) SetEncoded(i int, data string) (rest string, err error) {
	value, null, rest, err := CutValue(data)
	if err != nil {
		return "", err
	}
	if null || v.HasNulls() {
		v.Mask()[i] = null
	}
	if null {
		return rest, nil
	}
	if size, fixed := encodedBytes[v.Kind()]; fixed && len(value) != size {
		return "", errEncoding
	}
	word := func(n int) uint64 { return binary.LittleEndian.Uint64([]byte(value[8*n : 8*n+8])) }
	switch v.Kind() {
	case Bools:
		Values[bool](v)[i] = word(0) != 0
	case Ints:
		Values[int64](v)[i] = int64(word(0))
	case Floats:
		Values[float64](v)[i] = math.Float64frombits(word(0))
	case Wides:
		Values[Wide](v)[i] = decimal128.New(int64(word(1)), word(0))
	case Intervals:
		Values[Interval](v)[i] = Interval{Micros: int64(word(0)), Months: int32(word(1) >> 32), Days: int32(word(1))}
	case Numbers:
		Values[Number](v)[i], err = pgnumeric.Parse(value)
	case Texts:
		Values[string](v)[i] = value
	}
	return rest, err
}

// AppendKey appends bytes for row i of v that are the same for equal values, and start no other value's. They
// sort as the values do, with NULL last, except that those of numerics have no order.
func AppendKey(b []byte, v *Vector, i int) []byte {
	const sign = 1 << 63
	if v.IsNull(i) {
		return append(b, 2)
	}
	b = append(b, 1)
	word := binary.BigEndian.AppendUint64
	text := func(s string) []byte { return append(append(b, strings.ReplaceAll(s, "\x00", "\x00\xff")...), 0, 0) }
	switch v.Kind() {
	case Bools:
		return append(b, byte(Bit(Values[bool](v)[i])))
	case Ints:
		return word(b, uint64(Values[int64](v)[i])^sign)
	case Floats:
		return word(b, FloatKey(Values[float64](v)[i]))
	case Wides:
		w := Values[Wide](v)[i]
		return word(word(b, uint64(w.HighBits())^sign), w.LowBits())
	case Intervals:
		days, micros := Span(Values[Interval](v)[i])
		return word(word(b, uint64(days)^sign), uint64(micros)^sign)
	case Numbers:
		return text(Values[Number](v)[i].Key())
	default:
		return text(Values[string](v)[i])
	}
}

// FloatKey returns a word that sorts as x does: -0 with +0, and NaN last.
func FloatKey(x float64) uint64 {
	switch {
	case math.IsNaN(x):
		return math.MaxUint64
	case x < 0:
		return ^math.Float64bits(x)
	}
	return math.Float64bits(x) | 1<<63
}
