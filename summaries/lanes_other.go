//go:build !amd64 || purego

package summaries

func raiseBytes(own, other []byte) uint64 { return raisePortably(own, other) }

func addSmall(into []uint32, counts []byte) (int, uint64) { return addSmallPortably(into, counts) }
