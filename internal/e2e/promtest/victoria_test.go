//go:build servers

package promtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

// loadVictoria writes the steady fleet's history up to the present, waits until all of it can be
// searched, and returns the upstream with its clock some time back.
func loadVictoria(t *testing.T, write, read string, back time.Duration, storages ...*realprom.Process) *upstream {
	t.Helper()
	fleet, now := synth.NewFleet(steadyFleet), time.Now()
	loader := realprom.Loader{Fleet: fleet, URLs: []string{write}, Next: now.Add(-history).Truncate(synth.Interval)}
	first := loader.Next
	if err := loader.Until(t.Context(), now); err != nil {
		t.Fatal(err)
	}
	u := &upstream{clock: newClock(now.Add(-back)), transport: http.DefaultTransport}
	u.url, _ = url.Parse(read)
	all := fmt.Sprintf(`"%d"]`, len(fleet.Series)*int(loader.Next.Sub(first)/synth.Interval))
	if _, err := realprom.Until(t.Context(), time.Minute, "the samples to be searchable", func() bool {
		for _, p := range storages {
			_, _ = realprom.Get(t.Context(), p.URL+"/internal/force_flush") // the count tells whether it worked
		}
		body, _ := realprom.Get(t.Context(), read+"/api/v1/query?"+url.Values{
			"query": {`sum(count_over_time({__name__!=""}[1d]) keep_metric_names)`}, "nocache": {"1"}, "time": {prom.Seconds(now.Add(time.Minute).UnixMilli())},
		}.Encode())
		return strings.Contains(string(body), all)
	}); err != nil {
		t.Fatal(err)
	}
	return u
}

func victoria(t *testing.T, back time.Duration, flags ...string) *upstream {
	t.Helper()
	binary, err := realprom.Binary("ASAPD_VICTORIAMETRICS")
	if err != nil {
		t.Fatal(err)
	}
	p, err := realprom.VictoriaMetrics(t.Context(), binary, t.TempDir(), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return loadVictoria(t, p.URL+"/api/v1/write", p.URL+"/prometheus", back, p)
}

// ownMeaning has queries whose values or labels in VictoriaMetrics are not Prometheus's.
var ownMeaning = []string{
	`sum by (route) (increase(http_requests_total[1m]))`, `sum by (service) (rate(http_requests_total[15s]))`,
	`sum by (status) (delta(http_requests_total[2m])) + sum by (status) (changes(http_requests_total[2m]))`,
	`topk(3, max_over_time(container_memory_bytes[5m]))`, `bottomk(2, ceil(container_memory_bytes))`,
	`sum by (service) (container_memory_bytes) / sum(container_memory_bytes)`, `sum(rate(http_requests_total{status="418"}[5m])) or vector(0)`,
	`max_over_time(sum by (service) (rate(http_requests_total[1m]))[10m:1m])`, `avg by (container) (container_memory_bytes offset 7m)`,
	`sum by (team) (rate(http_requests_total[2m]) * on (service) group_left (team) service_info)`,
}

func TestAnswersEqualVictoriaMetrics(t *testing.T) {
	const back = 12 * time.Minute
	u, queries := victoria(t, back), slices.Concat(panels(), ownMeaning)
	w := asked(time.Hour, append(queries, "")...)
	sliced := `sum by (route) (rate(http_requests_total{service="$service"}[3m]))`
	w.Queries[len(queries)].Forms = []workload.Form{{Text: sliced, Every: time.Second / 10, Range: time.Hour, Step: step}}
	queries = append(queries, strings.ReplaceAll(sliced, "$service", "svc-2"))
	r := serving(t, u, w)
	r.expectOnlyPushDown()

	t.Run("from backfill and cycles", func(t *testing.T) {
		r.t = t
		r.run(back / 2)
		for _, q := range queries {
			if got := r.expect("state", u.last(q, time.Hour)); len(got.Data) < 1000 {
				t.Errorf("%s gave only %s", q, got.Data)
			}
			r.expect("state", u.last(q, 5*time.Minute))
			r.expect("mixed", u.last(q, 100*time.Minute))
		}
		r.run(2 * time.Minute)
		if passed := r.metric(`asapd_audits_total{result="equal"}`); passed != float64(len(queries)) {
			t.Errorf("%v of %d audits passed", passed, len(queries))
		}
	})
	t.Run("the rest is forwarded", func(t *testing.T) {
		r.t = t
		end := u.now().Truncate(step).Add(-5 * time.Minute)
		for _, q := range []timeseries.Request{
			between(requestRate, end.Add(-30*time.Minute), end, 2*step), between(requestRate, end, end, step), at(requestRate, end),
			between(requestRate, end.Add(-10*time.Minute+time.Second), end, step),
			u.last(`sum(`+requestRate+`)`, time.Hour), u.last(requestRate+` * 2`, time.Hour),
			u.last(strings.ReplaceAll(sliced, `="$service`, `=~"svc-[12]`), time.Hour),
		} {
			reasonHas(t, r.expect("upstream", q), "MetricsQL")
		}
		if got := r.ask(u.last(requestRate+` default 0`, time.Hour)); got.source() != "upstream" || got.status != http.StatusOK {
			t.Errorf("MetricsQL got %d from %s", got.status, got.source())
		}
	})
	t.Run("where an absent series gets a value", func(t *testing.T) {
		const x, y = `sum by (service) (container_memory_bytes)`, `max by (service) (container_memory_bytes)`
		queries := []string{`sum(sgn(container_memory_bytes))`, `1 ^ ` + x, x + ` != ` + y, x + ` > bool ` + y}
		r := serving(t, u, asked(time.Hour, append(queries, x+` > bool 0`, x+` > `+y)...))
		for _, q := range queries {
			reasonHas(t, r.expect("upstream", u.last(q, time.Hour)), "its own meaning")
		}
		r.expect("state", u.last(x+` > bool 0`, time.Hour))
		r.expect("state", u.last(x+` > `+y, time.Hour))
	})
	t.Run("learned", func(t *testing.T) {
		q := `sum(rate(http_requests_total{service="svc-1",status="500"}[5m])) / sum(rate(http_requests_total{service="svc-1"}[5m]))`
		r := newRig(t, u, server.Config{Learn: true})
		for range 30 {
			r.run(time.Second)
			r.ask(u.last(q, time.Hour))
		}
		r.expect("state", u.last(q, time.Hour))
	})
	t.Run("within its latency offset", func(t *testing.T) {
		// Which points it repeats changes as each instant passes the offset, so none may in between.
		_, _ = realprom.Until(t.Context(), step, "a quiet moment", func() bool {
			into := time.Since(time.Now().Truncate(step))
			return into > time.Second && into < step-8*time.Second
		})
		u.ms.Store(time.Now().UnixMilli())
		r := serving(t, u, asked(10*time.Minute, requestRate))
		if profile, _ := r.sidecar.Series.Profile(); profile.LatencyOffset != 30*time.Second {
			t.Errorf("the latency offset is %v", profile.LatencyOffset)
		}
		r.expect("state", u.last(requestRate, 10*time.Minute))
		u.advance(-back)
	})
	t.Run("random", func(t *testing.T) { checkRandomMetricsQL(t, u) })
}

// checkRandomMetricsQL plans random queries, and compares those that states answer.
func checkRandomMetricsQL(t *testing.T, u *upstream) {
	t.Helper()
	g, queries := generator{rand.New(rand.NewPCG(5, 1))}, make([]string, 400)
	for i := range queries {
		queries[i] = g.vector(1 + g.IntN(2))
	}
	r, served, undecided := serving(t, u, asked(20*time.Minute, queries...)), 0, 0
	for _, text := range queries {
		q := u.last(text, 20*time.Minute)
		got := r.ask(q)
		if got.source() == "upstream" {
			continue
		}
		served++
		err := difference(q, got, send(t, u.transport, post(t, u.url, q)), cancelling(text))
		if errors.Is(err, errUndecided) {
			undecided++
		} else if err != nil && !errors.Is(err, errOrder) { // its order follows the order that it happens to hold labels in
			t.Errorf("%s, from %s: %v", text, got.source(), err)
		}
	}
	t.Logf("%d queries: %d answered here, of which %d may differ by rounding or ties", len(queries), served, undecided)
	if served < len(queries)/3 || undecided > served/25 {
		t.Error("too few were answered here and compared")
	}
}

func TestPiecesKeepWithinVictoriaMetricsLimits(t *testing.T) {
	u := victoria(t, 10*time.Minute, "-search.maxPointsPerTimeseries=25")
	r, end := serving(t, u, asked(2*time.Hour, requestRate)), u.now().Truncate(step)
	for back := time.Duration(0); back < 2*time.Hour; back += 10 * time.Minute {
		r.expect("state", between(requestRate, end.Add(-back-10*time.Minute), end.Add(-back), step))
	}
}
