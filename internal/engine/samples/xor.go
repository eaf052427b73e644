package samples

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

var errDamaged = errors.New("it is damaged")

// peek returns at least 57 bits from a position on, in the top of the result, with zeros past the end.
func peek(data []byte, position uint) uint64 {
	if at := position >> 3; at+8 <= uint(len(data)) {
		return binary.BigEndian.Uint64(data[at:]) << (position & 7)
	}
	return peekEnd(data, position)
}

func peekEnd(data []byte, position uint) (word uint64) {
	for i, b := range data[min(position>>3, uint(len(data))):] {
		word |= uint64(b) << (56 - 8*i)
	}
	return word << (position & 7)
}

// read returns the n bits at a position, where n is from 1 to 64.
func read(data []byte, position, n uint) uint64 {
	const half = 32
	return (peek(data, position)>>half<<half | peek(data, position+half)>>half) >> (64 - n)
}

// gapBits is the width of the change in the gap between two times, by how many ones announce it.
var gapBits = [...]uint{1: 14, 2: 17, 3: 20, 4: 64}

// appendXOR decodes a whole chunk in Prometheus's XOR encoding. Decoding is most of the engine's
// work on raw samples, and one loop spares the calls for each sample of chunkenc's iterator,
// which is this function's oracle in the tests.
func appendXOR(p *Points, data []byte) error {
	count := int(binary.BigEndian.Uint16(data))
	if count == 0 {
		return nil
	}
	t, n := binary.Varint(data[2:])
	if n <= 0 || len(data) < 2+n+8 {
		return errDamaged
	}
	value, data := binary.BigEndian.Uint64(data[2+n:]), data[2+n+8:]
	var gap uint64
	if count > 1 {
		if gap, n = binary.Uvarint(data); n <= 0 {
			return errDamaged
		}
		data = data[n:]
	}
	have := len(p.T)
	p.T, p.V = slices.Grow(p.T, count)[:have+count], slices.Grow(p.V, count)[:have+count]
	times, values := p.T[have:], p.V[have:][:count]
	times[0], values[0] = t, math.Float64frombits(value)
	var position, width, shift uint = 0, 64, 0 // of the bits in which a value differs from the last
	for i := 1; i < len(times); i++ {
		word := peek(data, position)
		switch {
		case i == 1:
		case word>>63 == 0:
			word, position = word<<1, position+1
		default:
			ones := min(uint(bits.LeadingZeros64(^word)), 4)
			size := gapBits[ones]
			position += min(ones+1, 4)
			change := read(data, position, size)
			if size < 64 && change > 1<<(size-1) {
				change -= 1 << size
			}
			gap, position = gap+change, position+size
			word = peek(data, position)
		}
		switch t += int64(gap); word >> 62 {
		case 0, 1:
			position++
		case 3:
			leading := uint(word >> 57 & 31)
			if width = uint(word>>51-1)&63 + 1; leading+width > 64 {
				return errDamaged
			}
			shift, word, position = 64-leading-width, word<<11, position+11
			fallthrough
		default:
			const surelyPeeked = 57 - 1 - 13
			if width <= surelyPeeked {
				value ^= word << 2 >> ((64 - width) & 63) << (shift & 63)
			} else {
				value ^= read(data, position+2, width) << (shift & 63)
			}
			position += 2 + width
		}
		times[i], values[i] = t, math.Float64frombits(value)
	}
	if position > 8*uint(len(data)) {
		return errDamaged
	}
	return nil
}
