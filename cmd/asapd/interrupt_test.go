package main

import (
	"context"
	"errors"
	"testing"

	"github.com/asapd/asapd/internal/planner"
)

func TestCtrlCDoesNotWaitForPlanning(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	plan, err := untilInterrupted(ctx, func() (*planner.Plan, error) {
		interrupt()
		<-t.Context().Done()
		return &planner.Plan{}, nil
	})
	if plan != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v and %v", plan, err)
	}
}
