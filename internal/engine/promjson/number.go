package promjson

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// AppendValue appends the shortest text that reads back as a value, with an exponent only if it
// is tiny or huge.
func AppendValue(out []byte, v float64) []byte {
	const exactInts = 1 << 53
	switch size := math.Abs(v); {
	case size >= 1e-6 && size < exactInts:
		if whole := int64(v); float64(whole) == v {
			return strconv.AppendInt(out, whole, 10)
		}
		if v < 0 {
			out = append(out, '-')
		}
		return appendFraction(out, size)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(out, v, 'e', -1, 64)
	}
	return strconv.AppendFloat(out, v, 'f', -1, 64)
}

var powersOfFive = func() (powers [32]uint64) {
	for i, p := 0, uint64(1); i <= 22; i, p = i+1, 5*p {
		powers[i] = p
	}
	return powers
}()

// shortest returns the decimal digits / 10^places that is nearest to v of those with the fewest
// digits that read back as v. There are 16 or 17 digits, and the last ones may be zeros.
//
// It is for v from 1e-6 to 2^52, where one 128-bit product holds v × 10^places exactly. The places
// are chosen so that the gap to the next float becomes at least 1 and less than 10. What reads back
// as v then includes the nearest integer, and at most one multiple of ten.
func shortest(v float64) (digits uint64, places int) {
	const log10Of2 = 1262611 // times 2^22
	b := math.Float64bits(v)
	exponent := int(b>>52) - 1075
	places = -(exponent * log10Of2 >> 22)
	gap, shift := powersOfFive[places&31], uint(-exponent-places)&63 // in units of 2^-shift
	high, low := bits.Mul64(b&(1<<52-1)|1<<52, gap)
	whole, part := high<<1<<(63-shift)|low>>shift, low&(1<<shift-1)
	tens := whole / 10 * 10
	pastTens := (whole-tens)<<shift | part

	digits = whole + (2*part+whole&1+1<<shift-1)>>shift>>1 // a half rounds to even
	if 2*pastTens < gap {
		digits = tens
	}
	if 2*(10<<shift-pastTens) < gap {
		digits = tens + 10
	}
	return digits, places
}

// eightDigits returns the digits of n < 10^8, the first in the lowest byte. It halves all the
// groups at once, dividing by multiplication.
func eightDigits(n uint64) uint64 {
	upper := n / 10_000
	n = upper | (n-10_000*upper)<<32
	upper = n * 10486 >> 20 & 0x7f_0000_007f
	n = upper | (n-100*upper)<<16
	upper = n * 103 >> 10 & 0x000f_000f_000f_000f
	return upper | (n-10*upper)<<8
}

// appendFraction appends a number that is no integer, and in the range of [shortest]. Such numbers are
// most of the work of an answer. The tests hold it to strconv, which takes three times as long.
func appendFraction(out []byte, v float64) []byte {
	const (
		zeros = '0' * 0x0101010101010101
		width = 24
	)
	digits, places := shortest(v)
	upper := digits / 1e8
	first, middle, last := upper/1e8, eightDigits(upper%1e8), eightDigits(digits-upper*1e8)
	var text [2 * width]byte // the digits after leading zeros, then room for copies of a fixed size
	binary.LittleEndian.PutUint64(text[0:], zeros|first<<56)
	binary.LittleEndian.PutUint64(text[8:], zeros|middle)
	binary.LittleEndian.PutUint64(text[16:], zeros|last)

	point, start, end := width-places, 7, width-bits.LeadingZeros64(last)/8
	if first == 0 {
		start = 8
	}
	if last == 0 {
		end -= bits.LeadingZeros64(middle) / 8
	}
	start = min(start, point-1)

	at := len(out)
	out = slices.Grow(out, len(text))
	room := out[at : at+len(text)]
	*(*[16]byte)(room) = [16]byte(text[start:])
	room[point-start] = '.'
	*(*[width]byte)(room[point-start+1:]) = [width]byte(text[point:])
	return out[:at+end-start+1]
}
