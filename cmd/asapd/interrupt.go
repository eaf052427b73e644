package main

import (
	"context"

	"github.com/asapd/asapd/internal/planner"
)

// untilInterrupted waits for a planning, or for Ctrl-C. The passes cannot be stopped midway, and have
// nothing to clean up, so they are left to end with the process.
func untilInterrupted[T *planner.Plan | *planner.Explanation](ctx context.Context, plan func() (T, error)) (T, error) {
	var (
		record T
		err    error
		done   = make(chan struct{})
	)
	go func() {
		record, err = plan()
		close(done)
	}()
	select {
	case <-done:
		return record, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
