//go:build !linux

package memory

import "math"

// processLimit returns no limit: only Linux enforces those of ulimit.
func processLimit() uint64 { return math.MaxUint64 }
