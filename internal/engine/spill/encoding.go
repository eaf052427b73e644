package spill

import (
	"encoding/binary"
	"unsafe"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
)

// A batch is written column after column: the kind, whether it has NULLs, their flags, and the values.
// Values of a fixed size are written as they lie in memory, and each text follows its length.

// absent stands for the kind of a column that nobody reads.
const absent = 0xff

func bytesOf[T bool | int64 | float64 | vector.Wide | vector.Interval](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// fixedBytes returns the memory of a vector whose values hold no pointers.
func fixedBytes(v *vector.Vector) []byte {
	switch v.Kind() {
	case vector.Bools:
		return bytesOf(vector.Values[bool](v))
	case vector.Ints:
		return bytesOf(vector.Values[int64](v))
	case vector.Floats:
		return bytesOf(vector.Values[float64](v))
	case vector.Wides:
		return bytesOf(vector.Values[vector.Wide](v))
	default:
		return bytesOf(vector.Values[vector.Interval](v))
	}
}

func appendBatch(out []byte, b *vector.Batch) []byte {
	for _, v := range b.Columns {
		if v == nil {
			out = append(out, absent)
			continue
		}
		out = append(out, byte(v.Kind()), byte(vector.Bit(v.HasNulls())))
		if v.HasNulls() {
			out = append(out, bytesOf(v.Nulls[:b.Rows])...)
		}
		switch v.Kind() {
		case vector.Texts:
			out = appendTexts(out, v)
		case vector.Numbers:
			out = appendTexts(out, new(vector.Vector).Spell(v, vector.Number.String))
		default:
			out = append(out, fixedBytes(v)...)
		}
	}
	return out
}

func appendTexts(out []byte, v *vector.Vector) []byte {
	for i, text := range vector.Values[string](v) {
		if !v.IsNull(i) {
			out = binary.AppendUvarint(out, uint64(len(text)))
			out = append(out, text...)
		}
	}
	return out
}

// decodeBatch returns a batch whose texts point into encoded, which must not change.
func decodeBatch(encoded []byte, rows int) (*vector.Batch, error) {
	b := &vector.Batch{Rows: rows}
	d := decoder{rest: encoded}
	for len(d.rest) > 0 {
		v, err := d.column(rows)
		if err != nil {
			return nil, err
		}
		b.Columns = append(b.Columns, v)
	}
	return b, nil
}

type decoder struct{ rest []byte }

func (d *decoder) take(n int) []byte {
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) text() string {
	length, size := binary.Uvarint(d.rest)
	d.take(size)
	if length == 0 {
		return ""
	}
	return unsafe.String(&d.take(int(length))[0], length)
}

func (d *decoder) column(rows int) (*vector.Vector, error) {
	kind := d.take(1)[0]
	if kind == absent {
		return nil, nil
	}
	v := vector.New(vector.Kind(kind))
	v.Resize(rows)
	if d.take(1)[0] != 0 {
		copy(bytesOf(v.Mask()), d.take(rows))
	}
	switch v.Kind() {
	case vector.Texts:
		texts := vector.Values[string](v)
		for i := range texts {
			if !v.IsNull(i) {
				texts[i] = d.text()
			}
		}
	case vector.Numbers:
		return v, d.numbers(v)
	default:
		values := fixedBytes(v)
		copy(values, d.take(len(values)))
	}
	return v, nil
}

func (d *decoder) numbers(v *vector.Vector) error {
	numbers := vector.Values[vector.Number](v)
	for i := range numbers {
		if v.IsNull(i) {
			continue
		}
		number, err := pgnumeric.Parse(d.text())
		if err != nil {
			return err
		}
		numbers[i] = number
	}
	return nil
}
