package routing

import (
	"testing"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
)

func TestADashboardsAccuracyHoldsForItsVariables(t *testing.T) {
	const template = `quantile_over_time(0.9, latency{job="api", pod=~"$pod"}[1d])`
	lower := func(text string) ir.Node {
		lowered, err := promql.Lower(text, promql.Options{Variables: true})
		if err != nil {
			t.Fatal(err)
		}
		return lowered.Root
	}
	exact, loose := ir.Guarantee{}, ir.Guarantee{Kind: ir.RelativeError, Epsilon: 0.01, Delta: 0.01}
	for _, c := range []struct {
		workload, dashboard ir.Guarantee
		asked               string
		want                ir.Guarantee
	}{
		{exact, loose, `quantile_over_time(0.9, latency{job="api", pod=~"a|b"}[1d])`, loose},
		{exact, loose, `quantile_over_time(0.9, latency{job="db", pod=~"a|b"}[1d])`, exact},
		{loose, exact, `quantile_over_time(0.9, latency{job="api", pod="a"}[3d])`, exact},
		{loose, exact, `quantile_over_time(0.9, other{job="api", pod="a"}[1d])`, loose},
	} {
		r := New(&planfile.Plan{Accuracy: planfile.BoundOf(c.workload)}, Options{})
		r.Require(lower(template), c.dashboard)
		if got := r.AccuracyOf(lower(c.asked)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
