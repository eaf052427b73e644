package promtest

import (
	"context"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/synth"
)

func TestAStepLongerThanItsPanesIsBackfilled(t *testing.T) {
	const query, day = "sum by (service) (increase(http_requests_total[1d]))", 24 * time.Hour
	u := simulated(synth.Shape{Services: 2, Pods: 4, Routes: 2, Containers: 1, Seed: 7}, 3*time.Hour).fedBy(coverage.Pull)
	w := asked(day, query)
	w.Queries[0].Step = day
	r := newRig(t, u, server.Config{Workload: w})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // an instant that no pane reaches would never be filled
	defer cancel()
	if err := r.sidecar.Backfill(ctx); err != nil {
		t.Fatalf("%v: %+v", err, r.sidecar.Status())
	}
	midnight := u.now().Truncate(day)
	r.expect("state", between(query, midnight.Add(-day), midnight, day))
}
