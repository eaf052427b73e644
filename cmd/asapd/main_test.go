package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/goleak"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"asapd": func() {
		status := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)
		if status != done {
			fmt.Fprintln(os.Stderr, "exit status", status)
		}
		os.Exit(status)
	}})
}

// simulation returns an upstream whose last hour is filled. It also has the series "ramp", which
// counts the seconds of the first ten minutes of 1970.
func simulation() *promsim.Server {
	storage, fleet := &promsim.Storage{}, synth.NewFleet(synth.Shape{Services: 3, Pods: 4, Routes: 3, Containers: 3})
	storage.Add(fleet.Series...)
	for at := time.Now().Add(-time.Hour).Truncate(synth.Interval); at.Before(time.Now()); at = at.Add(synth.Interval) {
		fleet.Scrape(at.UnixMilli(), storage.Append)
	}
	for i, job := range []string{"api", `d"b`} {
		series := storage.Add(labels.FromStrings("__name__", "ramp", "job", job))
		for t := int64(0); t <= 600; t += 15 {
			storage.Append(series, t*1000, float64(t*int64(i+1)))
		}
	}
	return promsim.NewServer(storage, time.Now)
}

func TestScripts(t *testing.T) {
	upstream := httptest.NewServer(simulation())
	t.Cleanup(upstream.Close)
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("UPSTREAM", upstream.URL)
		return nil
	}})
}

// syncBuffer is a log that one goroutine writes while another reads.
type syncBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

func (b *syncBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.String(), text)
}

func waitFor(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if _, err := realprom.Until(t.Context(), time.Minute, what, holds); err != nil {
		t.Fatal(err)
	}
}

func TestServeReloadsDrainsAndLeavesNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	simulated, arrived, release := simulation(), make(chan struct{}), make(chan struct{})
	simulated.HandleFunc("/api/v1/status/slow", func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		_, _ = w.Write([]byte("done"))
	})
	upstream := httptest.NewServer(simulated)
	defer upstream.Close()
	defer http.DefaultClient.CloseIdleConnections()

	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("a.yaml", "queries: [{promql: 'sum(rate(http_requests_total[5m]))', every: 1s, range: 30m}]")
	write("b.json", `{"refresh": "1s", "time": {"from": "now-30m"}, "panels": [{"targets": [{"expr": "max(container_memory_bytes)"}]}]}`)
	address, err := realprom.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	var log syncBuffer
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	exited := make(chan int)
	go func() {
		exited <- run(ctx, []string{"serve", dir, "--listen", address, "--upstream", strings.Replace(upstream.URL, "//", "//me:s3cret@", 1), "--data-dir", t.TempDir()}, &log, &log)
	}()
	planned := func() int {
		var plan planner.Plan
		body, _ := realprom.Get(t.Context(), "http://me:s3cret@"+address+"/asap/api/plan")
		_ = json.Unmarshal(body, &plan) // until it is there, it has no queries
		return len(plan.Queries)
	}
	waitFor(t, "the plan", func() bool { return planned() == 2 })
	write("c.promql", "count(service_info)\n")
	waitFor(t, "the new file", func() bool { return planned() == 3 })
	write("b.json", `{"title": "Fleet", "panels": [{"title": "Peak", "targets": [{"expr": "max(container_memory_bytes"}]}, {"targets": [{"expr": "up"}]}]}`)
	waitFor(t, "the broken panel", func() bool { return log.count(`a query is now skipped" name="Fleet / Peak"`) == 1 })
	write("b.json", `{"panels": [{"targets": [`)
	waitFor(t, "the broken dashboard", func() bool { return log.count("its old queries stay") == 1 })
	write("a.yaml", "queries: [{promql: up, evry: 1s}]")
	waitFor(t, "the broken workload file", func() bool { return log.count("the old plan stays") == 1 })
	if planned() != 3 {
		t.Errorf("a broken edit left %d queries", planned())
	}
	waitFor(t, "both failures, the panel and the file to be counted", func() bool {
		metrics, _ := realprom.Get(t.Context(), "http://"+address+"/metrics")
		return bytes.Contains(metrics, []byte("\nasapd_reload_failures_total 2\n")) && bytes.Contains(metrics, []byte("\nasapd_skipped_queries 2\n"))
	})

	answered := make(chan string)
	go func() {
		body, err := realprom.Get(t.Context(), "http://"+address+"/api/v1/status/slow")
		answered <- fmt.Sprint(string(body), " ", err)
	}()
	<-arrived
	interrupt()
	waitFor(t, "the listener to close", func() bool { _, err := realprom.Get(t.Context(), "http://"+address+"/-/ready"); return err != nil })
	close(release)
	if got, status := <-answered, <-exited; got != "done <nil>" || status != done || log.count("s3cret") > 0 {
		t.Errorf("the request in flight got %q, and the exit status is %d:\n%s", got, status, &log.Buffer)
	}
}
