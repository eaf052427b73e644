// Package cores shares out independent pieces of work.
package cores

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls do for each i in [0, n), on all cores, and waits. A piece that panics is done again on the
// caller's goroutine, so that the caller can recover.
func Each(n int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	done := make([]bool, n)
	try := func(i int) {
		defer func() { _ = recover() }()
		do(i)
		done[i] = true
	}
	for range min(runtime.GOMAXPROCS(0), n) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				try(i)
			}
		})
	}
	workers.Wait()
	for i := range n {
		if !done[i] {
			do(i)
		}
	}
}
