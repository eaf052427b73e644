package memory

import (
	"math"

	"golang.org/x/sys/unix"
)

// processLimit returns the memory that ulimit -v and -d leave. They count addresses, of which Go
// reserves many more than it uses, so only half is taken.
func processLimit() uint64 {
	least := uint64(math.MaxUint64)
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err == nil {
			least = min(least, limit.Cur/2)
		}
	}
	return least
}
