package keys

import (
	"math"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/internal/engine/vector"
)

// Hash fills hashes with one for each row. Rows that a [Table] calls equal get the same, and hashes
// under different salts are unrelated.
func Hash(hashes []uint64, columns []*vector.Vector, salt uint64) {
	const null = 0x6a09e667f3bcc908
	for i := range hashes {
		hashes[i] = mix(salt + 1)
	}
	for _, v := range columns {
		word := wordOf(v, salt)
		for i := range hashes {
			if v.IsNull(i) {
				hashes[i] = mix(hashes[i] ^ null)
			} else {
				hashes[i] = mix(hashes[i] ^ word(i))
			}
		}
	}
}

// wordOf returns a function that gives equal values of v the same word.
func wordOf(v *vector.Vector, salt uint64) func(row int) uint64 {
	switch v.Kind() {
	case vector.Bools:
		values := vector.Values[bool](v)
		return func(row int) uint64 { return uint64(vector.Bit(values[row])) }
	case vector.Ints:
		values := vector.Values[int64](v)
		return func(row int) uint64 { return uint64(values[row]) }
	case vector.Floats:
		values := vector.Values[float64](v)
		return func(row int) uint64 { return floatWord(values[row]) }
	case vector.Wides:
		values := vector.Values[vector.Wide](v)
		return func(row int) uint64 { return mix(uint64(values[row].HighBits())^salt) ^ values[row].LowBits() }
	case vector.Intervals:
		values := vector.Values[vector.Interval](v)
		return func(row int) uint64 {
			days, micros := vector.Span(values[row])
			return mix(uint64(days)^salt) ^ uint64(micros)
		}
	case vector.Numbers:
		values := vector.Values[vector.Number](v)
		return func(row int) uint64 { return xxh3.HashStringSeed(values[row].Key(), salt) }
	default:
		values := vector.Values[string](v)
		return func(row int) uint64 { return xxh3.HashStringSeed(values[row], salt) }
	}
}

// floatWord gives both zeros one word, and every NaN another.
func floatWord(x float64) uint64 {
	switch {
	case x == 0:
		return 0
	case math.IsNaN(x):
		return math.MaxUint64
	}
	return math.Float64bits(x)
}
