//go:build !purego

package summaries

import "golang.org/x/sys/cpu"

func raiseBytes(own, other []byte) (all uint64) {
	n := min(len(own), len(other)) &^ 31
	if !cpu.X86.HasAVX2 || n == 0 {
		return raisePortably(own, other)
	}
	return raiseAVX2(&own[0], &other[0], n) | raisePortably(own[n:], other[n:])
}

func addSmall(into []uint32, counts []byte) (n int, sum uint64) {
	if whole := min(len(into), len(counts)) &^ 15; cpu.X86.HasAVX2 && whole > 0 {
		n, sum = addSmallAVX2(&into[0], &counts[0], whole)
	}
	more, rest := addSmallPortably(into[n:], counts[n:])
	return n + more, sum + rest
}

// raiseAVX2 is for a positive multiple of 32 bytes.
//
//go:noescape
func raiseAVX2(own, other *byte, n int) (all uint64)

// addSmallAVX2 is for a positive multiple of 16 counts. It stops before the 16 that hold a large one.
//
//go:noescape
func addSmallAVX2(into *uint32, counts *byte, n int) (done int, sum uint64)
