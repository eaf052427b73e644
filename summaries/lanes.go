package summaries

import "encoding/binary"

// The loops that merging spends its time in. On amd64 each has a twin that uses AVX2.

// raisePortably sets each byte of own to the greater of it and other's, for bytes below 128. It
// returns the OR of other's bytes, in some byte each. The length is a multiple of 8.
func raisePortably(own, other []byte) (all uint64) {
	for ; len(own) >= 8 && len(other) >= 8; own, other = own[8:], other[8:] {
		a, b := binary.LittleEndian.Uint64(own), binary.LittleEndian.Uint64(other)
		keep := ((a | 0x80*everyByte) - b) >> 7 & everyByte * 0xff
		binary.LittleEndian.PutUint64(own, a&keep|b&^keep)
		all |= b
	}
	return all
}

// addSmallPortably adds counts to buckets until one has more than one byte. It returns how many
// it added, and their sum.
func addSmallPortably(into []uint32, counts []byte) (n int, sum uint64) {
	for n < len(into) && n < len(counts) && counts[n] < 0x80 {
		into[n] += uint32(counts[n])
		n, sum = n+1, sum+uint64(counts[n])
	}
	return n, sum
}
