package promtest

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/testkit/synth"
)

const history = 3 * time.Hour

func panels() (all []string) {
	for _, p := range synth.Panels {
		all = append(all, p.Query)
	}
	return all
}

// functions has each kind of operator and function once, with what differs between versions of Prometheus.
var functions = []string{
	`sum by (route) (irate(http_requests_total[1m]))`,
	`sum without (pod) (idelta(container_memory_bytes[2m] offset 7m))`,
	`min by (container) (deriv(container_memory_bytes[10m]))`,
	`max(predict_linear(container_memory_bytes[10m], 600))`,
	`sum(changes(container_memory_bytes[5m])) / sum(resets(http_requests_total[30m]))`,
	`stddev by (pod, container) (container_memory_bytes)`,
	`stdvar by (service) (avg_over_time(container_memory_bytes[3m]))`,
	`sum by (service) (sum_over_time(container_memory_bytes[90s]) / count_over_time(container_memory_bytes[90s]))`,
	`max by (pod) (max_over_time(container_memory_bytes[4m]) - min_over_time(container_memory_bytes[4m]))`,
	`avg by (service) (stddev_over_time(container_memory_bytes[10m]))`,
	`bottomk by (service) (2, last_over_time(container_memory_bytes[1m]))`,
	`count_values("n", count by (service) (container_memory_bytes))`,
	`max_over_time(sum by (service) (rate(http_requests_total[1m]))[10m:1m])`,
	`sum by (team) (rate(http_requests_total[2m]) * on (service) group_left (team) service_info)`,
	`sum by (service) (container_memory_bytes) / scalar(sum(container_memory_bytes{container="c0"}))`,
	`absent(sum(container_memory_bytes{pod="svc-0-0"}))`,
	`count by (both) (label_join(container_memory_bytes > bool 2e8, "both", "/", "service", "container"))`,
	`sum by (service) (clamp(container_memory_bytes, 1e8, 3e8)) + ignoring (x) count by (service) (service_info) * hour(vector(time())) ^ 0 > 0 or vector(1)`,
	`sum by (status) (increase(http_requests_total{pod=~"svc-.-[01]"}[10m] offset -2m))`,
	`sort_desc(sum by (service) (rate(http_requests_total[3m])))`,
}

func sharedCases(t *testing.T) (all []string) {
	t.Helper()
	for line := range strings.Lines(readShared(t, "cases/promql.txt")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			all = append(all, line)
		}
	}
	return all
}

// checkTogether plans queries as one workload, and compares each with the upstream in each way of asking.
func checkTogether(t *testing.T, u *upstream, queries []string) {
	t.Helper()
	w := asked(time.Hour, queries...)
	w.Queries = append(w.Queries, asked(0, queries...).Queries...)
	r := serving(t, u, w)
	end := u.now().Truncate(step)
	var ranges, forwarded int
	unplanned := func(q timeseries.Request) {
		t.Helper()
		ranges++
		if r.expect(anywhere, q).source() == "upstream" {
			forwarded++ // the cost model forwards a query over several selectors with few series
		}
	}
	for _, q := range queries {
		onGrid := "state"
		if strings.Contains(q, "@") { // its values depend on the request, so no state holds them
			onGrid = missed
		}
		r.expect(onGrid, u.last(q, time.Hour))
		r.expect(onGrid, between(q, end.Add(-50*time.Minute), end.Add(-7*time.Second), 2*time.Minute))
		unplanned(u.last(q, 100*time.Minute))
		unplanned(between(q, end.Add(-3*time.Hour), end.Add(-150*time.Minute), step))
		if !strings.Contains(q, ":1m]") { // a subquery has its own grid, whatever the request's
			unplanned(between(q, end.Add(-time.Hour+time.Second), end, step))
			r.expect(missed, at(q, end.Add(-100*time.Minute+time.Millisecond)))
		}
		r.expect("state", at(q, u.now().Add(-1234*time.Millisecond)))
	}
	if len(queries) > 1 && forwarded > ranges/10 {
		t.Errorf("%d of %d unplanned ranges were forwarded", forwarded, ranges)
	}
}

func checkUpstream(t *testing.T, u *upstream) {
	t.Helper()
	t.Run("panels and functions", func(t *testing.T) { checkTogether(t, u, slices.Concat(panels(), functions)) })
	t.Run("cases together", func(t *testing.T) { checkTogether(t, u, slices.Concat(panels(), sharedCases(t))) })
	t.Run("cases alone", func(t *testing.T) {
		for _, q := range sharedCases(t) {
			checkTogether(t, u, []string{q})
		}
	})
	t.Run("errors", func(t *testing.T) {
		failing := `sum(container_memory_bytes * on (service) http_requests_total)`
		r := serving(t, u, asked(time.Hour, failing, panels()[0], `sum(quantile(2, container_memory_bytes))`))
		for q, status := range map[string]int{
			`sum(`: http.StatusBadRequest, `rate(container_memory_bytes)`: http.StatusBadRequest, ``: http.StatusBadRequest,
			failing: http.StatusUnprocessableEntity, `sum(quantile(2, container_memory_bytes))`: http.StatusOK,
			`label_replace(` + panels()[0] + `, "service", "x", "", "")`: http.StatusUnprocessableEntity,
		} {
			if got := r.expect("upstream", u.last(q, time.Hour)); got.status != status {
				t.Errorf("%s gave status %d, want %d", q, got.status, status)
			}
		}
		if got := r.expect("upstream", u.last(panels()[0], 11_001*step)); got.status != http.StatusBadRequest {
			t.Errorf("11,002 points gave status %d", got.status)
		}
	})
}

func TestAnswersEqualTheEngines(t *testing.T) { checkUpstream(t, simulated(roughFleet, history)) }
