package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/testkit/grafanasim"
	"github.com/asapd/asapd/internal/testkit/realprom"
)

func TestServeFollowsGrafana(t *testing.T) {
	const token, query, parameters = "glsa_s3cret", "sum(rate(http_requests_total[5m]))", "extra_label=team%3Da&partial_response=true"
	dashboardOf := func(source, expr string) string {
		return fmt.Sprintf(`{"refresh": "1s", "time": {"from": "now-30m"}, "panels": [{"datasource": %q, "targets": [{"expr": %q}]}]}`, source, expr)
	}
	api := grafanasim.NewAPI(token, `[{"uid": "p", "name": "Prometheus", "type": "prometheus",
		"jsonData": {"timeInterval": "30s", "customQueryParameters": "`+parameters+`"}}]`)
	api.SaveDashboard("a", dashboardOf("p", query))
	api.SaveDashboard("other", dashboardOf("q", "up"))
	grafana := httptest.NewServer(api)
	defer grafana.Close()
	var readWithParameter atomic.Bool
	simulated := simulation()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == "asapd" && r.URL.Query().Get("extra_label") == "team=a" {
			readWithParameter.Store(true)
		}
		simulated.ServeHTTP(w, r)
	}))
	defer upstream.Close()
	defer http.DefaultClient.CloseIdleConnections()
	tokenFile, dataDir := filepath.Join(t.TempDir(), "token"), t.TempDir()
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	address, err := realprom.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	flags := []string{"--grafana", grafana.URL, "--grafana-token-file", tokenFile, "--datasource", "Prometheus", "--upstream", upstream.URL}

	var log syncBuffer
	start := func() (stop func()) {
		ctx, interrupt := context.WithCancel(t.Context())
		exited := make(chan int, 1)
		go func() {
			exited <- run(ctx, append([]string{"serve", "--listen", address, "--data-dir", dataDir, "--grafana-poll", "20ms"}, flags...), &log, &log)
		}()
		return func() { interrupt(); <-exited }
	}
	planned := func() (plan planner.Plan) {
		body, _ := realprom.Get(t.Context(), "http://"+address+"/asap/api/plan")
		_ = json.Unmarshal(body, &plan) // until it is there, it has no queries
		return plan
	}
	sourceWith := func(parameters string) string {
		end := time.Now().Truncate(30*time.Second).Unix() - 120
		target := fmt.Sprintf("http://%s/api/v1/query_range?query=%s&start=%d&end=%d&step=30&%s", address, url.QueryEscape(query), end-600, end, parameters)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		return response.Header.Get("X-Asap-Source")
	}

	var out, messages syncBuffer
	status := run(t.Context(), append([]string{"plan", "--format", "json"}, flags...), &out, &messages)
	if status != done || out.count(`not \"Prometheus\"`) != 1 || out.count(query) == 0 {
		t.Fatalf("plan ended with %d: %s%s", status, &messages.Buffer, &out.Buffer)
	}

	stop := start()
	waitFor(t, "an answer from states", func() bool { return len(planned().Queries) == 1 && sourceWith(parameters) == "state" })
	if source := sourceWith("extra_label=team%3Db") + " " + sourceWith(""); source != "upstream upstream" || !readWithParameter.Load() {
		t.Errorf("without the data source's parameters, the sources are %s; read with them: %v", source, readWithParameter.Load())
	}
	api.SaveDashboard("b", dashboardOf("p", "max(container_memory_bytes)"))
	waitFor(t, "the new dashboard", func() bool { return len(planned().Queries) == 2 })
	api.Fail("/api/search", http.StatusServiceUnavailable, 1<<30)
	waitFor(t, "the message", func() bool { return log.count("Grafana cannot be read") == 1 })
	if source := sourceWith(parameters); source != "state" || len(planned().Queries) != 2 {
		t.Errorf("while Grafana is down, the answer is from %s", source)
	}
	shows := func(path, text string) bool {
		body, _ := realprom.Get(t.Context(), "http://"+address+path)
		return strings.Contains(string(body), text)
	}
	waitFor(t, "the trouble", func() bool { return shows("/asap/api/status", "Grafana cannot be read") })
	if shows("/metrics", "\nasapd_reload_failures_total 0\n") {
		t.Error("a failed poll is not counted")
	}
	api.Fail("/api/search", 0, 0)
	waitFor(t, "the end of the trouble", func() bool { return !shows("/asap/api/status", "Grafana cannot be read") })
	api.Fail("/api/search", http.StatusServiceUnavailable, 1<<30)
	stop()

	stop = start()
	defer stop()
	waitFor(t, "the stored dashboards", func() bool { return len(planned().Queries) == 2 })
	api.SaveDashboard("b", "")
	api.Fail("/api/search", 0, 0)
	waitFor(t, "the deletion", func() bool { return len(planned().Queries) == 1 })
	if log.count(token) > 0 || strings.Contains(messages.String(), token) {
		t.Error("the token is in the log")
	}
}
