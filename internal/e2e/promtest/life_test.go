package promtest

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

var (
	steadyFleet = synth.Shape{Services: 4, Pods: 6, Routes: 3, Containers: 3, Seed: 3}
	requestRate = synth.Panels[0].Query
)

func (r *rig) stateIDs() (ids []string) {
	for _, s := range r.sidecar.Plan().States {
		ids = append(ids, s.ID)
	}
	return ids
}

func reasonHas(t *testing.T, got reply, text string) {
	t.Helper()
	if reason := got.header.Get("X-Asap-Reason"); !strings.Contains(reason, text) {
		t.Errorf("the reason is %q, and should mention %q", reason, text)
	}
}

// settle runs the sidecar until a cycle has seen every scrape so far.
func (r *rig) settle() {
	for r.run(time.Second); r.sidecar.Status().AsOf.Before(r.scraped); {
		r.run(time.Second)
	}
}

func TestStatesAreKeptCurrent(t *testing.T) { eachFeed(t, checkStatesAreKeptCurrent) }

func checkStatesAreKeptCurrent(t *testing.T, feed coverage.Feed) {
	t.Helper()
	u := simulated(roughFleet, history).fedBy(feed)
	r := serving(t, u, asked(time.Hour, panels()...))
	for range 12 {
		r.run(100 * time.Second)
		r.settle()
		for _, q := range panels() {
			r.expect("state", u.last(q, time.Hour))
		}
	}
}

func TestOutage(t *testing.T) { eachFeed(t, checkOutage) }

func checkOutage(t *testing.T, feed coverage.Feed) {
	t.Helper()
	u := simulated(roughFleet, history).fedBy(feed)
	r := serving(t, u, asked(time.Hour, requestRate))
	fell := u.now().Truncate(step)
	u.down.Store(true)
	r.run(10 * time.Minute)
	r.expect("state", between(requestRate, fell.Add(-time.Hour), fell.Add(-2*time.Minute), step))
	for _, q := range []timeseries.Request{u.last(requestRate, time.Hour), u.last("up", time.Hour)} {
		if got := r.ask(q); got.status != http.StatusBadGateway || !strings.Contains(got.Error, "cannot reach the upstream") || got.source() != "upstream" {
			t.Errorf("%s: got %d %q from %s", q.Query, got.status, got.Error, got.source())
		}
	}
	u.down.Store(false)
	reasonHas(t, r.expect("mixed", u.last(requestRate, time.Hour)), "stalled")
	r.run(15 * time.Second)
	r.settle()
	r.expect("state", u.last(requestRate, time.Hour))
}

func TestStalenessZeroAsksTheUpstreamForTheNewest(t *testing.T) {
	u, w := simulated(roughFleet, history), asked(time.Hour, requestRate)
	w.Staleness = new(time.Duration(0))
	r := serving(t, u, w)
	u.pass(time.Minute)
	reasonHas(t, r.expect("mixed", u.last(requestRate, time.Hour)), "staleness is 0")
}

func TestSpellingsReachTheSameState(t *testing.T) {
	u, w := simulated(steadyFleet, history), asked(time.Hour, "")
	w.Queries[0].Forms = []workload.Form{{Text: `sum by (route) (rate(http_requests_total{service="$service",status="200"}[1m]))`, Every: time.Second / 10, Range: time.Hour, Step: step}}
	r := serving(t, u, w)
	for _, q := range []string{
		`sum(rate(http_requests_total{status = "200", service = "svc-1"}[60s])) by (route)`,
		`sum by(route)(rate({__name__="http_requests_total",service=~"svc-2",status=~"200",pod=~".*"}[1m0s]))`,
		`sum by (route) (rate(http_requests_total{service=~"(svc-0|svc\\-3)",status="200",route!="/"}[1m]))`,
		`sum(rate(http_requests_total{service=~".+",status="200"}[1m]))`,
		`sum by (route) (rate(http_requests_total{service="none",status="200"}[1m]))`,
	} {
		r.expect("state", u.last(q, time.Hour))
	}
	for _, q := range []string{
		`sum by (route) (rate(http_requests_total{service="svc-1"}[1m]))`,
		`sum by (route) (rate(http_requests_total{status="200",pod="svc-1-1"}[1m]))`,
		`sum by (route) (rate(http_requests_total{status="200"}[61s]))`,
		`max by (route) (rate(http_requests_total{status="200"}[1m]))`,
	} {
		r.expect(bySamples, u.last(q, time.Hour))
	}
}

func TestAllGetsItsOwnStateWhileItIsAll(t *testing.T) {
	u, w := simulated(steadyFleet, history), asked(time.Hour, "")
	w.Queries[0].Forms = []workload.Form{{Text: `sum(container_memory_bytes{pod=~"$__all"})`, Every: time.Second / 10, Range: time.Hour, Step: step}}
	r := serving(t, u, w)
	if i := slices.IndexFunc(r.sidecar.Status().States, func(s status.State) bool { return s.Series == 1 }); i < 0 {
		t.Fatalf("no state has one series: %+v", r.sidecar.Plan().States)
	}
	var pods []string
	for _, l := range u.fleet.Series {
		if l.Get("container") == "c0" {
			pods = append(pods, l.Get("pod"))
		}
	}
	some := func(pods []string) timeseries.Request {
		return u.last(`sum(container_memory_bytes{pod=~"(`+strings.Join(pods, "|")+`)"})`, time.Hour)
	}
	r.expect("state", some(pods))
	r.expect(bySamples, some(pods[1:]))
	u.storage.Append(u.addSeries("container_memory_bytes", "pod", "new"), u.now().UnixMilli(), 5)
	r.run(30 * time.Second)
	r.settle()
	r.expect(bySamples, some(pods))
	r.expect("state", some(append(pods, "new")))
}

func TestLongWindowsComeFromPanes(t *testing.T) {
	u := simulated(synth.Shape{Services: 2, Pods: 3, Routes: 1, Containers: 2, Rough: true, Seed: 5}, 32*time.Hour)
	queries := []string{
		`sum(increase(http_requests_total[1d]))`, `rate(http_requests_total{status="500"}[6h]) / ignoring (status) rate(http_requests_total{status="200"}[6h])`,
		`delta(container_memory_bytes[3h] offset 1h)`, `avg_over_time(container_memory_bytes[1d])`, `resets(http_requests_total[1d])`,
		`changes(container_memory_bytes[5h])`, `max_over_time(container_memory_bytes[1d]) - min_over_time(container_memory_bytes[1d])`,
		`count_over_time(service_info[26h])`,
	}
	w := asked(0, queries...)
	w.Queries = append(w.Queries, asked(time.Hour, queries[0]).Queries...)
	r := serving(t, u, w)
	for _, s := range r.sidecar.Plan().States {
		if s.Kind == "head" && time.Duration(s.Retention) > 2*time.Hour {
			t.Errorf("%s is kept raw for %s", s.Definition, s.Retention)
		}
	}
	for range 8 {
		for _, q := range queries {
			r.expect("state", at(q, u.now().Add(-123*time.Millisecond)))
		}
		r.expect("state", u.last(queries[0], time.Hour))
		r.run(277 * time.Second)
		r.settle()
	}
	reasonHas(t, r.expect("mixed", at(queries[0], u.now().Add(-50*time.Minute-time.Millisecond))), "edges")
}

func TestLearningFromTraffic(t *testing.T) { eachFeed(t, checkLearningFromTraffic) }

func checkLearningFromTraffic(t *testing.T, feed coverage.Feed) {
	t.Helper()
	u := simulated(synth.Shape{Services: 8, Pods: 8, Routes: 3, Containers: 3, Seed: 3}, history).fedBy(feed)
	r := newRig(t, u, server.Config{Learn: true})
	of := func(service string) string {
		return `sum by (route) (rate(http_requests_total{service="` + service + `"}[2m]))`
	}
	for i := range 8 { // a dashboard that refreshes every five seconds
		r.run(5 * time.Second)
		for _, q := range []string{requestRate, synth.Panels[3].Query, of("svc-" + string(rune('0'+i%3)))} {
			if got := r.ask(u.last(q, time.Hour)); i == 0 && got.source() != "upstream" {
				t.Fatalf("%s came from %s before anything was learned", q, got.source())
			}
		}
	}
	r.ask(u.last(`count(service_info)`, time.Hour))
	r.settle()
	for _, q := range []string{requestRate, synth.Panels[3].Query, of("svc-0"), of("svc-7")} {
		r.expect("state", u.last(q, time.Hour))
	}
	for _, s := range r.sidecar.Plan().States {
		if strings.Contains(s.Definition, "service_info") {
			t.Errorf("%s was planned for a query that was asked once", s.Definition)
		}
	}

	before := r.stateIDs()
	r.run(10 * time.Minute)
	if after := r.stateIDs(); !slices.Equal(before, after) {
		t.Errorf("a short pause changed the states from %v to %v", before, after)
	}
	r.run(time.Hour)
	if left := r.stateIDs(); len(left) > 0 {
		t.Errorf("the states %v are kept an hour after their last use", left)
	}
}

func TestReloadKeepsUnchangedStates(t *testing.T) {
	u := simulated(steadyFleet, history)
	r := serving(t, u, asked(time.Hour, requestRate))
	r.sidecar.Reload(context.Background(), asked(time.Hour, requestRate, synth.Panels[3].Query))
	if _, err := r.sidecar.Step(t.Context()); err != nil { // it plans, and has read nothing yet
		t.Fatal(err)
	}
	r.expect("state", u.last(requestRate, time.Hour))
	r.expect(bySamples, u.last(synth.Panels[3].Query, time.Hour))
	r.backfill()
	r.expect("state", u.last(synth.Panels[3].Query, time.Hour))
}

// Sealed instants have one right answer whichever cycle a request happens to see.
func TestConcurrentRequestsWhileFeeding(t *testing.T) {
	u := simulated(roughFleet, history)
	r := serving(t, u, asked(time.Hour, panels()...))
	end := u.now().Truncate(step).Add(-2 * time.Minute)
	var clients sync.WaitGroup
	for _, q := range slices.Concat(panels(), panels()) {
		clients.Go(func() {
			for back := range 8 {
				shift := time.Duration(back%3) * 5 * time.Minute
				r.expect("state", between(q, end.Add(-30*time.Minute-shift), end.Add(-shift), step))
			}
		})
	}
	r.run(3 * time.Minute)
	clients.Wait()
}
