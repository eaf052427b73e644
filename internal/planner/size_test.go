package planner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

func terms(n int, format, operator string) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strings.ReplaceAll(format, "N", fmt.Sprint(i))
	}
	return strings.Join(all, operator)
}

// largeQueries grow in each way that a query can.
var largeQueries = map[string]func(n int) string{
	"a sum of aggregates":              func(n int) string { return terms(n, `sum(rate(m{a="N"}[5m]))`, " + ") },
	"a sum of metrics":                 func(n int) string { return terms(n, `sum by (k) (mN)`, " + ") },
	"a sum of selectors":               func(n int) string { return terms(n, `m{a="N"}`, " + ") },
	"one term over again":              func(n int) string { return terms(n, `sum(m)`, " + ") },
	"a union":                          func(n int) string { return terms(n, `rate(mN[5m])`, " or ") },
	"constants":                        func(n int) string { return "sum(m) + " + terms(n, `N`, " * ") + " + " + terms(n/2, "N", " - ") },
	"nested aggregates":                func(n int) string { return strings.Repeat("sum(", n) + "m" + strings.Repeat(")", n) },
	"nested groupings":                 func(n int) string { return terms(n, "max by (k, lN) (", "") + `m{k="a"}` + strings.Repeat(")", n) },
	"nested functions":                 func(n int) string { return strings.Repeat("abs(", n) + "sum(m)" + strings.Repeat(")", n) },
	"nested subqueries":                func(n int) string { return strings.Repeat("max_over_time(", n) + "m" + strings.Repeat("[1m:1m])", n) },
	"a sum of selectors and constants": func(n int) string { return terms(n, `m{a="N"} * N`, " + ") },
	"keys": func(n int) string {
		return "sum by (" + terms(n, "lN", ",") + ") (m) / sum without (" + terms(n, "lN", ",") + ") (m)"
	},
	"values": func(n int) string {
		return `sum(m{a=~"` + terms(n, "vN", "|") + `"}) / sum(m{a!~"` + terms(n, "wN", "|") + `"})`
	},
	"matchers": func(n int) string { return "sum(m{" + terms(n, `lN="x"`, ",") + "})" },
}

// allocations plans, routes and explains a query, and returns how many allocations that took. They
// follow the work, and do not depend on the machine.
func allocations(t *testing.T, query string) float64 {
	t.Helper()
	return testing.AllocsPerRun(1, func() {
		s, w := &Planner{Upstream: DefaultUpstream()}, panel(query)
		x, err := s.Explain(t.Context(), w, "")
		if err != nil || len(x.Skipped) > 0 {
			t.Fatalf("%v, %v", err, x.Skipped)
		}
		x.Plan.Router().Route(x.Queries[0].Lowered.Root, gridOf(formsOf(w.Queries[0])[0]), false, nil)
	})
}

func panel(query string) *workload.Workload {
	return &workload.Workload{Queries: []workload.Query{{Name: "q", Language: workload.PromQL, Text: query, Every: time.Second, Range: time.Hour, Step: time.Minute}}}
}

func TestWorkGrowsNoFasterThanTheQuery(t *testing.T) {
	const small = 60
	for name, query := range largeQueries {
		base := allocations(t, query(small))
		for _, times := range []int{3, 8} {
			if growth := allocations(t, query(times*small)) / base; growth > 2*float64(times) {
				t.Errorf("%s: %d times the size took %.0f times the work", name, times, growth)
			}
		}
	}
}

func TestAQueryOverTheLimitIsForwardedWithTheReason(t *testing.T) {
	plan, err := (&Planner{Upstream: DefaultUpstream()}).Plan(t.Context(), panel(largeQueries["a sum of aggregates"](900)))
	if err != nil || plan.Queries[0].Source != planfile.FromUpstream || !strings.Contains(plan.Queries[0].Reason, "1,024 operators") {
		t.Errorf("got %+v, %v", plan, err)
	}
}

type cancelling struct {
	Statistics
	cancel func()
}

func (c cancelling) Series(context.Context, string, time.Duration) ([]labelset.Set, error) {
	c.cancel()
	return nil, nil
}

func (cancelling) Evaluate(context.Context, string) (series.Vector, error) {
	return series.Vector{}, nil
}

func TestPlanningEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &Planner{Upstream: DefaultUpstream()}
	s.Statistics = cancelling{cancel: cancel}
	if plan, err := s.Plan(ctx, panel(`sum(m)`)); plan != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, %v", plan, err)
	}
}
