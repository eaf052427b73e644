//go:build servers

package promtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/testkit/realprom"
)

// exporter serves counters that reset, and series that come and go.
func exporter() http.Handler {
	var scrapes atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := scrapes.Add(1)
		for pod := range int64(60) {
			if (n/7+pod)%9 != 0 {
				fmt.Fprintf(w, "requests_total{service=\"svc-%d\",pod=\"%d\"} %d\n", pod%4, pod, (n+5*pod)%50*(pod+1))
			}
		}
	})
}

func TestKillNineGivesNoWrongAnswer(t *testing.T) {
	const kills, lateness, span = 100, 3 * time.Second, 2 * time.Minute
	queries := []string{`sum by (service) (rate(requests_total[5s]))`, `count(requests_total)`, `max by (pod) (increase(requests_total{service="svc-1"}[20s]))`}
	dir, target := t.TempDir(), httptest.NewServer(exporter())
	defer target.Close()
	binary, err := realprom.Binary("ASAPD_PROMETHEUS3")
	if err != nil {
		t.Fatal(err)
	}
	prometheus, err := realprom.Prometheus(t.Context(), binary, dir,
		fmt.Sprintf("scrape_configs: [{job_name: j, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", target.Listener.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	defer prometheus.Kill()
	if _, err := realprom.Until(t.Context(), time.Minute, "the first scrape", func() bool {
		body, _ := realprom.Get(t.Context(), prometheus.URL+"/api/v1/series?match[]=requests_total")
		return len(body) > 1000
	}); err != nil {
		t.Fatal(err)
	}
	workload := fmt.Sprintf("upstream: %s\nlateness: %s\nstaleness: 1s\nqueries:\n", prometheus.URL, lateness)
	for _, q := range queries {
		workload += fmt.Sprintf("- {promql: %q, every: 10ms, range: %s, step: 1s}\n", q, span)
	}
	file := filepath.Join(dir, "workload.yaml")
	if binary, err = realprom.Build(t.Context(), dir); err == nil {
		err = os.WriteFile(file, []byte(workload), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	asapd, err := realprom.Serve(t.Context(), binary, dir, file, "--data-dir", filepath.Join(dir, "data"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { asapd.Kill() }()
	ours, _ := url.Parse(asapd.URL)
	theirs, _ := url.Parse(prometheus.URL)

	load, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for ; load.Err() == nil; time.Sleep(5 * time.Millisecond) { // these are the ones that a kill cuts off
			_, _ = realprom.Get(load, asapd.URL+"/api/v1/query?query="+url.QueryEscape(queries[0]))
		}
	}()
	random, bySource := rand.New(rand.NewPCG(1, 1)), map[string]int{}
	for range kills {
		for until := time.Now().Add(time.Duration(random.IntN(400)) * time.Millisecond); time.Now().Before(until); {
			// Only sealed instants have one right answer, however the two requests fall among the scrapes.
			end := time.Now().Add(-lateness - time.Second).Truncate(time.Second)
			q := between(queries[random.IntN(len(queries))], end.Add(-span+2*lateness), end, time.Second)
			got := send(t, http.DefaultTransport, post(t, ours, q))
			if err := difference(q, got, send(t, http.DefaultTransport, post(t, theirs, q)), nil); err != nil {
				t.Fatalf("%s, from %s: %v", q.Query, got.source(), err)
			}
			bySource[got.source()]++
		}
		asapd.Kill()
		http.DefaultClient.CloseIdleConnections()
		if err := asapd.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	t.Log("answers:", bySource)
	if _, err := os.Stat(filepath.Join(dir, "data", "aside")); err == nil || bySource["state"] < kills {
		t.Error("a file was torn, or too few answers came from states")
	}
}
