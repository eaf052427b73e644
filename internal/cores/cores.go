// Package cores shares out independent pieces of work.
package cores

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls do for each i in [0, n), on all cores, and waits. No caller can recover from a panic in do.
func Each(n int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), n) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	workers.Wait()
}
