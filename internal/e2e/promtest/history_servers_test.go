//go:build servers

package promtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

func startPrometheus(t *testing.T, variable, config string, flags ...string) *realprom.Process {
	t.Helper()
	binary, err := realprom.Binary(variable)
	if err != nil {
		t.Fatal(err)
	}
	p, err := realprom.Prometheus(t.Context(), binary, t.TempDir(), config, flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

// writeCounter writes a series that rises by 1 a second.
func writeCounter(t *testing.T, base string, from, to time.Time, pairs ...string) {
	t.Helper()
	var series prompb.TimeSeries
	for i := 0; i < len(pairs); i += 2 {
		series.Labels = append(series.Labels, prompb.Label{Name: pairs[i], Value: pairs[i+1]})
	}
	for at := from; at.Before(to); at = at.Add(synth.Interval) {
		series.Samples = append(series.Samples, prompb.Sample{Timestamp: at.UnixMilli(), Value: float64(at.Unix() % 1_000_000)})
	}
	if err := realprom.Write(t.Context(), base+"/api/v1/write", []prompb.TimeSeries{series}); err != nil {
		t.Fatal(err)
	}
}

func TestARealPairBehindOneAddress(t *testing.T) {
	eachPrometheus(t, func(t *testing.T, variable string) {
		now := time.Now().Truncate(step)
		var replicas [2]http.RoundTripper
		for i := range replicas {
			server := startPrometheus(t, variable, fmt.Sprintf(`global: {external_labels: {replica: "%d"}}`, i))
			for pod := range 10 {
				writeCounter(t, server.URL, now.Add(-55*time.Minute+time.Duration(7*i)*time.Second), now, "__name__", "req_total", "pod", fmt.Sprint(pod))
			}
			address, _ := url.Parse(server.URL)
			replicas[i] = roundTripper(func(r *http.Request) (*http.Response, error) {
				r = r.Clone(r.Context())
				r.URL.Host = address.Host
				return http.DefaultTransport.RoundTrip(r)
			})
		}
		eachFeed(t, func(t *testing.T, feed coverage.Feed) {
			p := &pair{replicas: replicas, upstream: &upstream{clock: newClock(now.Add(-10 * time.Minute)), url: &url.URL{Scheme: "http", Host: "pair.invalid"}, feed: feed}}
			p.transport = roundTripper(func(r *http.Request) (*http.Response, error) { return replicas[rand.IntN(2)].RoundTrip(r) })
			r := serving(t, p.upstream, asked(20*time.Minute, pairQueries[:3]...))
			for range 8 {
				r.run(30 * time.Second)
				for _, q := range pairQueries[:3] {
					if source := p.expectFromOneReplica(r, p.last(q, 20*time.Minute)); source != "state" {
						t.Errorf("%s came from %s", q, source)
					}
				}
			}
			if n := r.metric("asapd_history_changes_total") + r.metric("asapd_server_changes_total"); n > 0 {
				t.Errorf("states were dropped %v times", n)
			}
		})
	})
}

func TestChangesToARealPrometheusAreNoticed(t *testing.T) {
	eachPrometheus(t, func(t *testing.T, variable string) {
		u := realUpstream(t, variable, "storage: {tsdb: {out_of_order_time_window: 3h}}", nil, "--web.enable-admin-api")
		u.advance(-10 * time.Minute)
		if variable == "ASAPD_PROMETHEUS2" {
			reasonHas(t, serving(t, u, asked(time.Hour, requestRate)).expect("upstream", u.last(requestRate, time.Hour)), "out of order")
			u.feed = ""
		}
		r := serving(t, u, asked(150*time.Minute, requestRate, memoryUsed))
		r.run(time.Minute)
		ago := func(minutes int) time.Time { return u.now().Add(-time.Duration(minutes) * time.Minute) }
		for name, change := range map[string]func(){
			"a late series": func() {
				writeCounter(t, u.url.String(), ago(40), ago(30), "__name__", requests, "pod", "late", "service", "svc-1")
			},
			"out of order": func() {
				writeCounter(t, u.url.String(), ago(100), ago(95), "__name__", requests, "pod", "old", "service", "svc-1")
			},
			"a deletion": func() {
				form := url.Values{"match[]": {requests + `{service="svc-0"}`}, "start": {fmt.Sprint(ago(130).Unix())}, "end": {fmt.Sprint(ago(120).Unix())}}
				resp, err := http.PostForm(u.url.String()+"/api/v1/admin/tsdb/delete_series", form) //nolint:noctx // it is on loopback
				if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusNoContent {
					t.Fatal(resp, err)
				}
			},
		} {
			before := r.metric("asapd_history_changes_total")
			change()
			if r.run(withinLimit); r.metric("asapd_history_changes_total") == before {
				t.Errorf("%s went unnoticed", name)
			}
			r.expect("state", u.last(requestRate, 150*time.Minute))
		}
		if n := r.metric("asapd_history_changes_total"); n > 8 {
			t.Errorf("%v blocks were read again", n)
		}
	})
}

func TestLatenessOfARealPrometheus(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"jobs.yml":  fmt.Sprintf("scrape_configs: [{job_name: slow, scrape_interval: 2m, scrape_timeout: 80s, static_configs: [{targets: [%q]}]}]", freeAddress(t)),
		"rules.yml": "groups: [{name: late, interval: 1s, query_offset: 10m, rules: [{record: late, expr: vector(1)}]}]",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := startPrometheus(t, "ASAPD_PROMETHEUS3", fmt.Sprintf("scrape_config_files: [%s/jobs.yml]\nrule_files: [%[1]s/rules.yml]", dir))
	address, _ := url.Parse(server.URL)
	client := prom.NewClient(address, http.DefaultTransport)
	var profile prom.Profile
	await(t, "the job's interval", func() bool {
		profile, _ = client.Probe(t.Context()) // a failure has no lateness
		return profile.Lateness == 320*time.Second
	})
	await(t, "the group's offset", func() bool {
		lateness, _, _ := client.RuleLateness(t.Context(), profile, "late", time.Now()) // likewise
		return lateness >= 10*time.Minute && lateness < 12*time.Minute
	})
}
