package promtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
)

func TestAForwardedRequestSaysHowItDiffersFromThePlan(t *testing.T) {
	const planned = `sum(rate(http_requests_total{status="200"}[2m15s]))`
	u := simulated(steadyFleet, time.Hour).fedBy(coverage.PushDown)
	r := newRig(t, u, server.Config{Workload: asked(30*time.Minute, planned)})
	r.backfill()
	end := u.now().Truncate(time.Minute)
	for _, c := range []struct {
		request       timeseries.Request
		cause, reason string
	}{
		{u.last(`max(container_memory_bytes)`, 10*time.Minute), "unknown_query", "not a query of the workload"},
		{u.last(`sum(rate(http_requests_total{status="200"}[2m30s]))`, 10*time.Minute), "other_window", "planned [2m15s], asked [2m30s]"},
		{u.last(`sum(rate(http_requests_total{status="500"}[2m15s]))`, 10*time.Minute), "other_matchers", "other series"},
		{between(planned, end.Add(-10*time.Minute), end, 20*time.Second), "other_step", "planned at a step of 30s, asked at a step of 20s"},
	} {
		reasonHas(t, r.expect("upstream", c.request), c.reason)
		if n := r.metric(fmt.Sprintf(`asapd_forwarded_requests_total{reason=%q,source="upstream"}`, c.cause)); n != 1 {
			t.Errorf("%s is counted %v times", c.cause, n)
		}
	}
}
