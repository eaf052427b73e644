//go:build servers

package promtest

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// realUpstream starts the Prometheus that a variable names, with some history of the rough fleet.
func realUpstream(t *testing.T, variable, config string, relabel func(labels.Labels) labels.Labels, flags ...string) *upstream {
	t.Helper()
	p := startPrometheus(t, variable, config, flags...)
	u := &upstream{clock: newClock(time.Now().Truncate(step).Add(-23 * time.Second)), transport: http.DefaultTransport, feed: coverage.Pull}
	u.url, _ = url.Parse(p.URL)
	loader := realprom.Loader{Fleet: synth.NewFleet(roughFleet), URLs: []string{p.URL + "/api/v1/write"}, Next: u.now().Add(-history).Truncate(synth.Interval), Relabel: relabel}
	if err := loader.Until(t.Context(), u.now()); err != nil {
		t.Fatal(err)
	}
	return u
}

func eachPrometheus(t *testing.T, test func(t *testing.T, variable string)) {
	t.Helper()
	for _, variable := range []string{"ASAPD_PROMETHEUS3", "ASAPD_PROMETHEUS2"} {
		t.Run(variable, func(t *testing.T) { test(t, variable) })
	}
}

func TestAnswersEqualRealPrometheus(t *testing.T) {
	eachPrometheus(t, func(t *testing.T, variable string) {
		u := realUpstream(t, variable, "", nil)
		checkUpstream(t, u)
		t.Run("random", func(t *testing.T) { checkRandomWorkloads(t, u, 10) })
		t.Run("nested", func(t *testing.T) { checkNestedWorkloads(t, u, 3) })
		t.Run("pushed down", func(t *testing.T) {
			checkPushDown(t, u.fedBy(coverage.PushDown))
			checkRandomWorkloads(t, u, 2)
		})
	})
}

func TestProbesTellTheVersionsApart(t *testing.T) {
	eachPrometheus(t, func(t *testing.T, variable string) {
		config := "scrape_configs: [{job_name: slow, scrape_interval: 2m, scrape_timeout: 80s}]"
		u := realUpstream(t, variable, config, nil, "--query.lookback-delta=90s")
		p, err := prom.NewClient(u.url, u).Probe(t.Context())
		old := variable == "ASAPD_PROMETHEUS2"
		want := series.Semantics{Lookback: 90 * time.Second, ClosedWindows: old, ZeroBeforeCap: old, LoneValueIsFlat: old, AlwaysBlends: old, TinyBucketsCount: old}
		if err != nil || p.Semantics != want || p.Foreign != "" || !p.RemoteRead || p.Lateness != 320*time.Second ||
			p.Syntax.ClassicSyntax != old || p.Syntax.DotSkipsNewline != old || p.Syntax.RangesDoNotMerge != old || p.WarnsOfSort == old {
			t.Fatalf("got %+v, %v", p, err)
		}
		q := `count by (service) (container_memory_bytes)`
		r := serving(t, u, asked(time.Hour, q))
		r.expect("state", u.last(q, time.Hour))
		for _, newer := range []string{q + ` * 1m`, `count by ("service") (container_memory_bytes)`} {
			r.expect(map[bool]string{false: "state", true: "upstream"}[old], u.last(newer, time.Hour))
		}
	})
}

func TestTheFaultsOfOlderVersionsAreFollowed(t *testing.T) {
	const memory = `sum by (service) (container_memory_bytes)`
	eachPrometheus(t, func(t *testing.T, variable string) {
		u := realUpstream(t, variable, "", nil)
		for _, q := range []string{
			`max by (__name__) (container_memory_bytes) atan2 1e8`,
			`max by (__name__) (container_memory_bytes) atan2 count by (__name__) (service_info)`,
			`sum by (__name__) (container_memory_bytes atan2 on (service) group_left service_info)`,
			`predict_linear(` + memory + `[10m:30s] @ end(), 60)`,
			`quantile_over_time(time() % 2 + 1, ` + memory + `[10m:30s] @ end())`,
		} {
			source := map[string]string{"ASAPD_PROMETHEUS3": "state", "ASAPD_PROMETHEUS2": "upstream"}[variable]
			serving(t, u, asked(time.Hour, q, memory)).expect(source, u.last(q, 10*time.Minute))
		}
	})
}

func TestExternalLabelsAreToldFromASeriesOwn(t *testing.T) {
	eachPrometheus(t, func(t *testing.T, variable string) {
		own := map[string]string{"svc-0": "eu", "svc-1": "us"} // the first is the external label's value too
		u := realUpstream(t, variable, "global: {external_labels: {region: eu, replica: a}}", func(l labels.Labels) labels.Labels {
			return labels.NewBuilder(l).Set("region", own[l.Get("service")]).Labels()
		})
		for _, q := range []string{
			`count by (region, replica) (container_memory_bytes)`, `sum without (pod) (container_memory_bytes{region="eu"})`,
			`count by (service) (container_memory_bytes{region=""})`, `count(container_memory_bytes{replica="a"}) or count(service_info)`,
		} {
			serving(t, u, asked(time.Hour, q)).expect("state", u.last(q, time.Hour))
		}
	})
}

func TestWhatCannotBeMatchedIsForwarded(t *testing.T) {
	t.Run("a flag", func(t *testing.T) {
		u := realUpstream(t, "ASAPD_PROMETHEUS3", "", nil, "--enable-feature=promql-delayed-name-removal")
		got := serving(t, u, asked(time.Hour, panels()[0])).expect("upstream", u.last(panels()[0], time.Hour))
		if reason := got.header.Get("X-Asap-Reason"); !strings.Contains(reason, "promql-delayed-name-removal") {
			t.Errorf("the reason is %q", reason)
		}
	})
}

func TestPushDownKeepsWithinRealLimits(t *testing.T) {
	u := realUpstream(t, "ASAPD_PROMETHEUS3", "", nil, "--query.max-samples=2000").fedBy(coverage.PushDown)
	r, end := serving(t, u, asked(2*time.Hour, requestRate)), u.now().Truncate(step)
	whole := u.last(requestRate, 2*time.Hour)
	if theirs, ours := send(t, u.transport, post(t, u.url, whole)), r.ask(whole); !strings.Contains(theirs.Error, "too many samples") || ours.source() != "state" {
		t.Fatalf("Prometheus said %q, and ours came from %s: %s", theirs.Error, ours.source(), ours.header.Get("X-Asap-Reason"))
	}
	for back := time.Duration(0); back < 2*time.Hour; back += 3 * time.Minute {
		r.expect("state", between(requestRate, end.Add(-back-3*time.Minute), end.Add(-back), step))
	}
}
