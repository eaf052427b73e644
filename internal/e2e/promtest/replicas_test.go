package promtest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// pair is two Prometheus that scrape the same counters, 7 s apart.
type pair struct {
	*upstream
	replicas [2]http.RoundTripper
}

var pairQueries = []string{
	`sum(rate(req_total[1m]))`, `sum(increase(req_total[5m]))`, `sum(req_total)`, `sum(rate(err_total[1m])) / sum(rate(req_total[1m]))`,
	`sum(err_total) / sum(req_total)`, `sum(increase(err_total[150m]))`,
}

// newPair returns a pair of which pick chooses one for each request. They have an hour's samples in advance.
func newPair(feed coverage.Feed, pick func(r *http.Request) int) *pair {
	p := &pair{upstream: emptyUpstream().fedBy(feed)}
	for replica := range p.replicas {
		storage := &promsim.Storage{}
		for i := range 10 {
			req := storage.Add(labels.FromStrings("__name__", "req_total", "pod", fmt.Sprint(i)), labels.FromStrings("__name__", "err_total", "pod", fmt.Sprint(i)))
			for t := noon.Add(-4*time.Hour + time.Duration(7*replica)*time.Second); t.Before(noon.Add(time.Hour)); t = t.Add(synth.Interval) {
				seconds := t.Sub(noon.Add(-5 * time.Hour)).Seconds()
				storage.Append(req, t.UnixMilli(), seconds)
				storage.Append(req+1, t.UnixMilli(), seconds*seconds/1e5)
			}
		}
		p.replicas[replica] = promsim.Transport(promsim.NewServer(storage, p.now))
	}
	p.transport = roundTripper(func(r *http.Request) (*http.Response, error) { return p.replicas[pick(r)].RoundTrip(r) })
	return p
}

// expectFromOneReplica fails unless each point of an answer is one that a replica gives, and returns its source.
func (p *pair) expectFromOneReplica(r *rig, q timeseries.Request) string {
	r.t.Helper()
	values := func(of reply) []float64 {
		v, err := prom.ParseData(of.Data, q.Grid)
		if err != nil || len(v.Series) != 1 || len(v.Series[0].Values) != q.Grid.Len {
			r.t.Fatalf("%s: got %s, %v", q.Query, of.Data, err)
		}
		return v.Series[0].Values
	}
	got := r.ask(q)
	first, second := values(send(r.t, p.replicas[0], post(r.t, p.url, q))), values(send(r.t, p.replicas[1], post(r.t, p.url, q)))
	for i, value := range values(got) {
		near := func(want float64) bool { return (value-want)*(value-want) <= 1e-18*want*want }
		if !near(first[i]) && !near(second[i]) {
			r.t.Fatalf("%s from %s is %v at position %d; the replicas say %v and %v", q.Query, got.source(), value, i, first[i], second[i])
		}
	}
	return got.source()
}

func (p *pair) expectAllFromStates(r *rig) {
	r.t.Helper()
	for _, q := range pairQueries {
		if source := p.expectFromOneReplica(r, p.last(q, 30*time.Minute)); source != "state" {
			r.t.Errorf("%s came from %s", q, source)
		}
	}
}

func TestAPairBehindOneAddress(t *testing.T) {
	var mu sync.Mutex
	random, turn := rand.New(rand.NewPCG(1, 2)), 0
	for name, pick := range map[string]func() int{"at random": func() int { return random.IntN(2) }, "in turn": func() int { turn++; return turn % 2 }} {
		t.Run(name, func(t *testing.T) {
			eachFeed(t, func(t *testing.T, feed coverage.Feed) {
				p := newPair(feed, func(*http.Request) int {
					mu.Lock()
					defer mu.Unlock()
					return pick()
				})
				r := serving(t, p.upstream, asked(30*time.Minute, pairQueries...))
				for range 12 {
					r.run(30 * time.Second)
					p.expectAllFromStates(r)
				}
				for _, counter := range []string{"asapd_server_changes_total", "asapd_history_changes_total", "asapd_state_withdrawals_total"} {
					if r.metric(counter) > 0 {
						t.Errorf("%s is %v", counter, r.metric(counter))
					}
				}
			})
		})
	}
}

func TestAFailoverSplicesNothing(t *testing.T) {
	eachFeed(t, func(t *testing.T, feed coverage.Feed) {
		var current atomic.Int64
		p := newPair(feed, func(*http.Request) int { return int(current.Load()) })
		r := serving(t, p.upstream, asked(30*time.Minute, pairQueries...))
		for failover := range 2 {
			r.run(time.Minute)
			current.Store(1 - current.Load())
			for range 8 {
				r.run(3 * time.Second)
				for _, q := range pairQueries {
					p.expectFromOneReplica(r, p.last(q, 30*time.Minute))
				}
			}
			p.expectAllFromStates(r)
			if n := r.metric("asapd_server_changes_total"); int(n) != failover+1 {
				t.Errorf("%v changes of server were counted", n)
			}
		}
	})
}

func TestANamedReplicaTakesOver(t *testing.T) {
	var firstIsDown atomic.Bool
	p := newPair(coverage.Pull, nil)
	id := access.Anonymous(p.url, roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.Host == "replica.invalid" {
			r.URL.Path = strings.TrimPrefix(r.URL.Path, "/second")
			return p.replicas[1].RoundTrip(r)
		}
		if firstIsDown.Load() {
			return nil, errors.New("connection refused")
		}
		return p.replicas[0].RoundTrip(r)
	}))
	if err := id.AddReplicas([]*url.URL{{Scheme: "http", Host: "replica.invalid", Path: "/second"}}); err != nil {
		t.Fatal(err)
	}
	r := &rig{upstream: p.upstream, t: t, sidecar: newServer(t, server.Config{
		Upstream: prom.NewClient(id.URL, id.Own), Now: p.now, Feed: coverage.Pull, Workload: asked(30*time.Minute, pairQueries...),
	})}
	r.api = promapi.New(promapi.Config{Series: r.sidecar.Series, Identity: id, AllowWrites: true})
	r.backfill()
	firstIsDown.Store(true)
	if source := p.expectFromOneReplica(r, p.last(`max(req_total)`, time.Hour)); source != "upstream" {
		t.Errorf("what is not planned came from %s", source)
	}
	r.run(20 * time.Second)
	p.expectAllFromStates(r)
	if status := r.call(http.MethodPost, "/api/v1/admin/tsdb/delete_series?match[]=x", nil); status != http.StatusBadGateway {
		t.Errorf("a write for the upstream got %d", status)
	}
}

// withoutLastFrames cuts a stream of remote read between two frames.
func withoutLastFrames(stream []byte, n int) []byte {
	ends, in := []int{0}, bufio.NewReader(bytes.NewReader(stream))
	for {
		size, err := binary.ReadUvarint(in)
		if err != nil {
			return stream[:ends[max(0, len(ends)-1-n)]]
		}
		_, _ = in.Discard(int(size) + 4) // the stream is whole
		ends = append(ends, ends[len(ends)-1]+len(binary.AppendUvarint(nil, size))+int(size)+4)
	}
}

func TestAReadThatEndsBetweenFramesIsNotBelieved(t *testing.T) {
	for _, lost := range []int{1, 2, 5, 1000} {
		u := simulated(smallFleet, history)
		honest, cutting := u.transport, true
		u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			resp, err := honest.RoundTrip(r)
			if cutting && strings.HasSuffix(r.URL.Path, "/read") {
				whole, _ := io.ReadAll(resp.Body)
				resp.Body = io.NopCloser(bytes.NewReader(withoutLastFrames(whole, lost)))
			}
			return resp, err
		})
		r := serving(t, u, asked(time.Hour, requestRate))
		reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), "ended early")
		cutting = false
		r.runAndSettle(time.Minute)
		r.expect("state", u.last(requestRate, time.Hour))
	}
}

// asThanos hides an upstream's configuration and remote read, and gives it Thanos Query's flags.
func asThanos(u *upstream) {
	u.serve("/api/v1/status/config", http.NotFound)
	u.serve("/api/v1/read", http.NotFound)
	u.serveData("/api/v1/status/flags", `{"query.lookback-delta":"5m","query.auto-downsampling":"false","query.replica-label":"[replica]","query.tenant-header":"X-Team"}`)
}

// Thanos merges replicas by starting on the one that has the first sample in the range that it reads.
func TestThanosPicksAReplicaByWhereTheRangeStarts(t *testing.T) {
	p := newPair("", func(r *http.Request) int {
		if r.UserAgent() != "asapd" {
			return 0
		}
		return int(exchangeOf(r, noon).grid.Start / step.Milliseconds() % 2)
	})
	asThanos(p.upstream)
	const query = `sum(rate(err_total[1m]))`
	r := serving(t, p.upstream, asked(30*time.Minute, query))
	for range 60 {
		r.run(6 * time.Second)
		if source := p.expectFromOneReplica(r, p.last(query, 30*time.Minute)); source != "state" {
			t.Fatalf("it came from %s", source)
		}
	}
	if r.metric("asapd_state_withdrawals_total")+r.metric("asapd_history_changes_total") > 0 || r.metric(`asapd_audits_total{result="undecided"}`) == 0 {
		t.Errorf("states were rebuilt, or no audit met the other replica:\n%s", r.metricsPage())
	}
}

// Thanos's Query Frontend floors a range's start and end to the step.
func TestAQueryFrontendAlignsRanges(t *testing.T) {
	u := simulated(smallFleet, history).fedBy("")
	asThanos(u)
	honest := u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if grid, form := exchangeOf(r, noon).grid, formOf(r); form.Has("step") {
			form.Set("start", prom.Seconds(series.FloorDiv(grid.Start, grid.Step)*grid.Step))
			form.Set("end", prom.Seconds(series.FloorDiv(grid.End(), grid.Step)*grid.Step))
			r = withForm(r, form)
		}
		return honest.RoundTrip(r)
	})
	r := serving(t, u, asked(time.Hour, requestRate))
	for range 30 {
		r.ask(u.last(requestRate, time.Hour))
		r.run(6 * time.Second)
	}
	if equal := r.metric(`asapd_audits_total{result="equal"}`); equal != 30 {
		t.Errorf("%v of 30 audits found the answer equal", equal)
	}
	end := u.now().Truncate(2 * time.Minute).Add(-step)
	reasonHas(t, r.expect("upstream", between(requestRate, end.Add(-20*time.Minute), end, 2*time.Minute)), "multiple of its step")

	request := post(t, u.url, u.last(requestRate, time.Hour))
	request.Header.Set("X-Team", "b")
	reasonHas(t, send(t, promsim.Transport(r.api), request), "another tenant")
}

func TestAWitnessInAStoreThatIsDownIsNoChangeOfServer(t *testing.T) {
	u := simulated(smallFleet, history).fedBy(coverage.PushDown)
	r := serving(t, u, asked(time.Hour, requestRate))
	sealed := between(requestRate, noon.Truncate(step).Add(-50*time.Minute), noon.Truncate(step).Add(-5*time.Minute), step)
	whole := r.expect("state", sealed)
	withoutStore := emptyUpstream().transport
	u.transport = roundTripper(func(request *http.Request) (*http.Response, error) {
		resp, err := withoutStore.RoundTrip(request)
		if err == nil && strings.HasPrefix(request.URL.Path, "/api/v1/query") {
			body, _ := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), "{", `{"warnings":["a store is down"],`, 1)))
		}
		return resp, err
	})
	r.run(30 * time.Second)
	got := r.ask(sealed)
	if err := difference(sealed, got, whole, nil); err != nil || got.source() != "state" || r.metric("asapd_server_changes_total") > 0 {
		t.Errorf("what was sealed before came from %s: %v", got.source(), err)
	}
}
