package promtest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
)

const (
	requests    = "http_requests_total"
	memoryUsed  = `sum by (service) (container_memory_bytes)`
	longWindow  = `sum(increase(http_requests_total[150m]))`
	withinLimit = time.Minute // by which every panel must be right after a change
)

// signs is the upstream's own /metrics.
type signs struct {
	mu                                 sync.Mutex
	started, deletions, blocks, reload int
}

func giveSigns(u *upstream) *signs {
	s := &signs{started: 1}
	u.serve("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		fmt.Fprintf(w, `# TYPE process_start_time_seconds gauge
process_start_time_seconds %d
# TYPE prometheus_http_requests_total counter
prometheus_http_requests_total{code="204",handler="/api/v1/admin/tsdb/delete_series"} %d
# TYPE prometheus_tsdb_blocks_loaded gauge
prometheus_tsdb_blocks_loaded %d
# TYPE prometheus_config_last_reload_success_timestamp_seconds gauge
prometheus_config_last_reload_success_timestamp_seconds %d
`, s.started, s.deletions, s.blocks, s.reload)
	})
	return s
}

// serve puts a handler in the place of one of the upstream's routes.
func (u *upstream) serve(path string, handler http.HandlerFunc) {
	others := u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if "/"+strings.TrimPrefix(r.URL.Path, "/") == path {
			return promsim.Transport(handler).RoundTrip(r)
		}
		return others.RoundTrip(r)
	})
}

func (u *upstream) serveData(path, data string) {
	u.serve(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"status":"success","data":%s}`, data) })
}

// rewrite changes the samples that svc-0 has of the requests' metric, from and to some time ago.
func (u *upstream) rewrite(from, to time.Duration, change func(v float64) (_ float64, keep bool)) {
	u.storage.Rewrite(func(set labels.Labels, p samples.Points) (out samples.Points) {
		for i, t := range p.T {
			v, keep := p.V[i], true
			if age := u.now().Sub(time.UnixMilli(t)); set.Get("__name__") == requests && set.Get("service") == "svc-0" && to <= age && age <= from {
				v, keep = change(v)
			}
			if keep {
				out.Add(t, v)
			}
		}
		return out
	})
}

func deleted(float64) (float64, bool) { return 0, false }

// addLateSeries gives the upstream a new series that has ten minutes of samples, from some time ago.
func (u *upstream) addLateSeries(ago time.Duration) {
	s := u.addSeries(requests, "service", "svc-0", "pod", fmt.Sprint("late-", u.now().Unix(), ago))
	for i := range 40 {
		u.storage.Append(s, u.now().Add(-ago+time.Duration(i)*synth.Interval).UnixMilli(), float64(10_000*i))
	}
}

// reread records the oldest and newest time of each metric that states are fed with.
type reread struct {
	mu    sync.Mutex
	spans map[string][][2]time.Time
}

func readRequestOf(r *http.Request) (request prompb.ReadRequest) {
	packed, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(packed))
	body, _ := snappy.Decode(nil, packed)
	_ = request.Unmarshal(body) // one that is no request has no queries
	return request
}

func recordFeeding(u *upstream) *reread {
	record, honest := &reread{spans: map[string][][2]time.Time{}}, u.transport
	note := func(text string, from, to time.Time) {
		record.mu.Lock()
		defer record.mu.Unlock()
		for _, metric := range []string{requests, "container_memory_bytes"} {
			if strings.Contains(text, metric) {
				record.spans[metric] = append(record.spans[metric], [2]time.Time{from, to})
			}
		}
	}
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/read") {
			for _, q := range readRequestOf(r).Queries {
				if q.StartTimestampMs < q.EndTimestampMs {
					note(q.String(), time.UnixMilli(q.StartTimestampMs), time.UnixMilli(q.EndTimestampMs))
				}
			}
		} else if e := exchangeOf(r, u.now()); r.UserAgent() == "asapd" && e.grid.Len > 0 && !e.watches() {
			note(e.query, time.UnixMilli(e.grid.Start), time.UnixMilli(e.grid.End()))
		}
		return honest.RoundTrip(r)
	})
	return record
}

// touched reports whether a metric was fed for some time in [from, to].
func (r *reread) touched(metric string, from, to time.Time) bool {
	return slices.ContainsFunc(r.spans[metric], func(span [2]time.Time) bool { return !span[0].After(to) && !span[1].Before(from) })
}

// runAndSettle lets just under some time pass, and ends when the states have every scrape.
func (r *rig) runAndSettle(d time.Duration) {
	r.run(d - 10*time.Second)
	r.settle()
}

func TestChangedHistoryIsRightWithinAMinute(t *testing.T) {
	for name, change := range map[string]func(u *upstream, s *signs){
		"a late series": func(u *upstream, _ *signs) { u.addLateSeries(50 * time.Minute) },
		"a backlog":     func(u *upstream, _ *signs) { u.addLateSeries(13 * time.Minute) },
		"a backfill":    func(u *upstream, s *signs) { u.addLateSeries(100 * time.Minute); s.blocks++ },
		"a deletion":    func(u *upstream, s *signs) { u.rewrite(100*time.Minute, 90*time.Minute, deleted); s.deletions++ },
		"other values at the same times": func(u *upstream, s *signs) {
			u.rewrite(100*time.Minute, 90*time.Minute, func(v float64) (float64, bool) { return 3 * v, true })
			s.started++
		},
	} {
		for _, withSigns := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " signs ", withSigns), func(t *testing.T) {
				t.Parallel()
				eachFeed(t, func(t *testing.T, feed coverage.Feed) {
					u, s := simulated(smallFleet, history).fedBy(feed), &signs{}
					if withSigns {
						s = giveSigns(u)
					}
					fed := recordFeeding(u)
					r := serving(t, u, asked(160*time.Minute, requestRate, memoryUsed))
					r.run(time.Minute)
					clear(fed.spans)
					changedAt, q := u.now(), u.last(requestRate, 150*time.Minute)
					before := send(t, u.transport, post(t, u.url, q))
					change(u, s)
					if difference(q, send(t, u.transport, post(t, u.url, q)), before, nil) == nil {
						t.Fatal("the change does not show in the query")
					}
					r.runAndSettle(withinLimit) // with no request, so no audit helps
					if fed.touched("container_memory_bytes", time.Time{}, changedAt.Add(-5*time.Minute)) || fed.touched(requests, time.Time{}, changedAt.Add(-130*time.Minute)) {
						t.Errorf("more than the changed blocks was read again: %v", fed.spans)
					}
					r.expect("state", u.last(requestRate, 150*time.Minute))
					r.expect("state", u.last(memoryUsed, 150*time.Minute))
				})
			})
		}
	}
}

var smallFleet = synth.Shape{Services: 2, Pods: 3, Routes: 2, Containers: 2, Seed: 3}

func TestChangedHistoryReachesPanesAndHeads(t *testing.T) {
	u := simulated(smallFleet, 4*time.Hour)
	r := serving(t, u, asked(0, longWindow, requestRate))
	for _, ago := range []time.Duration{100 * time.Minute, 155 * time.Minute, 12 * time.Minute} {
		u.addLateSeries(ago)
		r.runAndSettle(withinLimit)
		r.expect("state", at(longWindow, u.now()))
		r.expect("state", at(requestRate, u.now()))
	}
}

func TestAWipedUpstream(t *testing.T) {
	eachFeed(t, func(t *testing.T, feed coverage.Feed) {
		u := simulated(smallFleet, history).fedBy(feed)
		r := serving(t, u, asked(time.Hour, requestRate))
		u.storage.DropBefore(u.now().UnixMilli())
		r.runAndSettle(30 * time.Second)
		r.expect("state", u.last(requestRate, time.Hour))
	})
}

func (r *rig) call(method, target string, body []byte) int {
	w := httptest.NewRecorder()
	r.api.ServeHTTP(w, httptest.NewRequestWithContext(r.t.Context(), method, target, bytes.NewReader(body)))
	return w.Code
}

// expectRight is expect for an answer that may come from anywhere.
func (r *rig) expectRight(q timeseries.Request) {
	r.t.Helper()
	r.expect(anywhere, q)
}

func TestAWriteTakesEffectBeforeItReturns(t *testing.T) {
	from, to := noon.Add(-40*time.Minute), noon.Add(-30*time.Minute)
	extent := url.Values{"match[]": {requests + `{service="svc-0"}`}, "start": {fmt.Sprint(from.Unix() - 1)}, "end": {fmt.Sprint(to.Unix() + 1)}}.Encode()
	written, _ := (&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{{
		Labels:  []prompb.Label{{Name: "__name__", Value: requests}},
		Samples: []prompb.Sample{{Timestamp: from.UnixMilli()}, {Timestamp: to.UnixMilli()}},
	}}}).Marshal()
	for route, c := range map[string]struct {
		query  string
		body   []byte
		others string // where the other metric's panel then comes from, if its state is kept
	}{
		"/api/v1/admin/tsdb/delete_series": {query: extent, others: "state"},
		"/api/v1/write":                    {body: snappy.Encode(nil, written), others: "state"},
		"/api/v1/import":                   {},
		"/asap/api/invalidate":             {query: extent, others: "state"},
	} {
		t.Run(route, func(t *testing.T) {
			eachFeed(t, func(t *testing.T, feed coverage.Feed) {
				u := simulated(smallFleet, history).fedBy(feed)
				u.serve(route, func(http.ResponseWriter, *http.Request) {})
				r := serving(t, u, asked(time.Hour, requestRate, memoryUsed))
				r.api.AllowWrites = true
				for range 3 { // so that its text is kept too
					r.expect("state", u.last(requestRate, time.Hour))
				}
				u.rewrite(40*time.Minute, 30*time.Minute, deleted)
				if status := r.call(http.MethodPost, route+"?"+c.query, c.body); status != http.StatusOK {
					t.Fatalf("status %d", status)
				}
				r.expectRight(u.last(requestRate, time.Hour))
				r.expect(cmp.Or(c.others, u.unplanned()), u.last(memoryUsed, time.Hour))
				r.run(4 * time.Second)
				r.settle()
				r.expect("state", u.last(requestRate, time.Hour))
				r.expect("state", u.last(memoryUsed, time.Hour))
			})
		})
	}
}

func TestInvalidateRefusesWhatItCannotRead(t *testing.T) {
	r := serving(t, simulated(smallFleet, time.Hour), asked(0))
	for _, query := range []string{"", "match[]=sum(x)", "match[]=x&start=yesterday", "match[]=x&start=2&end=1", "match=x"} {
		if status := r.call(http.MethodPost, "/asap/api/invalidate?"+query, nil); status != http.StatusBadRequest {
			t.Errorf("%q: status %d", query, status)
		}
	}
}

func TestADropBeatsAFillInFlight(t *testing.T) {
	u := simulated(smallFleet, history)
	var r *rig
	honest, deletes := u.transport, true
	u.transport = roundTripper(func(request *http.Request) (*http.Response, error) {
		old := func(q *prompb.Query) bool {
			return q.StartTimestampMs < noon.Add(-40*time.Minute).UnixMilli() && q.EndTimestampMs > noon.Add(-30*time.Minute).UnixMilli()
		}
		readsOld := strings.HasSuffix(request.URL.Path, "/read") && slices.ContainsFunc(readRequestOf(request).Queries, old)
		resp, err := honest.RoundTrip(request)
		if readsOld && deletes { // the answer is on its way, and has the samples
			deletes = false
			u.rewrite(40*time.Minute, 30*time.Minute, deleted)
			r.call(http.MethodPost, "/asap/api/invalidate?match[]="+requests, nil)
		}
		return resp, err
	})
	r = newRig(t, u, server.Config{Workload: asked(time.Hour, requestRate)})
	for i := 0; deletes && i < 100; i++ {
		if _, err := r.sidecar.Step(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if deletes {
		t.Fatal("the past was never read")
	}
	r.expectRight(u.last(requestRate, time.Hour))
}

func TestStoredStatesAreCheckedAfterARestart(t *testing.T) {
	for _, withSigns := range []bool{true, false} {
		eachFeed(t, func(t *testing.T, feed coverage.Feed) {
			u, s := simulated(smallFleet, history).fedBy(feed), &signs{}
			if withSigns {
				s = giveSigns(u)
			}
			fed := recordFeeding(u)
			config := server.Config{Workload: asked(2*time.Hour, requestRate, memoryUsed), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))}
			newRig(t, u, config).backfill()
			u.rewrite(100*time.Minute, 90*time.Minute, deleted)
			s.deletions++
			clear(fed.spans)
			r := newRig(t, u, config)
			for busy := true; busy; busy, _ = r.sidecar.Step(t.Context()) {
				r.expectRight(u.last(requestRate, 2*time.Hour))
			}
			r.expect("state", u.last(requestRate, 2*time.Hour))
			r.expect("state", u.last(memoryUsed, 2*time.Hour))
		})
	}
}

func TestARestartReadsNothingAgainThatHasNotChanged(t *testing.T) {
	u := simulated(smallFleet, history)
	fed := recordFeeding(u)
	config := server.Config{Workload: asked(2*time.Hour, requestRate), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))}
	newRig(t, u, config).backfill()
	clear(fed.spans)
	r := newRig(t, u, config)
	if r.backfill(); fed.touched(requests, time.Time{}, noon.Add(-15*time.Minute)) {
		t.Errorf("it read %v", fed.spans)
	}
	r.expect("state", u.last(requestRate, 2*time.Hour))
}

// lateWriter adds the samples of one series some time after they were taken.
type lateWriter struct {
	series int
	delay  time.Duration
	next   time.Time
}

func (u *upstream) writeLate(name string, delay time.Duration) *lateWriter {
	w := &lateWriter{series: u.addSeries(name, "job", "late"), delay: delay, next: noon.Add(-time.Hour)}
	w.catchUp(u)
	return w
}

func (w *lateWriter) catchUp(u *upstream) {
	for ; !w.next.Add(w.delay).After(u.now()); w.next = w.next.Add(synth.Interval) {
		u.storage.Append(w.series, w.next.UnixMilli(), float64(w.next.Unix()%1000))
	}
}

// expectAlwaysRight compares a panel with the upstream after each of some samples that come late.
func (r *rig) expectAlwaysRight(w *lateWriter, query string, samples int) {
	r.t.Helper()
	for range samples {
		r.pass(synth.Interval)
		w.catchUp(r.upstream)
		r.run(10 * time.Second) // a cycle
		r.expect("state", r.last(query, 30*time.Minute))
	}
}

func TestLatenessKnowsEveryJobAndRuleGroup(t *testing.T) {
	const query = `sum(slow)`
	for name, c := range map[string]struct {
		delay       time.Duration
		route, data string
	}{
		"a job of scrape_config_files": {170 * time.Second, "/api/v1/targets", `{"activeTargets":[{"scrapePool":"slow","scrapeInterval":"3m","scrapeTimeout":"3m"}]}`},
		"a group's query_offset":       {3 * time.Minute, "/api/v1/rules", `{"groups":[{"interval":15,"rules":[{"type":"recording","name":"slow"}]}]}`},
		"an offset past the lookback":  {8 * time.Minute, "/api/v1/rules", `{"groups":[{"interval":15,"rules":[{"type":"recording","name":"slow"}]}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			u := emptyUpstream().fedBy(coverage.PushDown)
			u.serveData(c.route, c.data)
			w := u.writeLate("slow", c.delay)
			r := serving(t, u, asked(30*time.Minute, query))
			r.expectAlwaysRight(w, query, 30)
			if n := r.metric("asapd_history_changes_total"); n > 0 {
				t.Errorf("%v blocks changed after they were sealed", n)
			}
		})
	}
}

func TestSamplesThatAreAlwaysLateRaiseTheLateness(t *testing.T) {
	const query = `sum(slow)`
	u := emptyUpstream().fedBy(coverage.PushDown)
	w := u.writeLate("slow", 4*time.Minute)
	r := serving(t, u, asked(30*time.Minute, query))
	for range 20 {
		r.run(synth.Interval)
		w.catchUp(u)
	}
	r.expectAlwaysRight(w, query, 30)
}

func TestRaisingTheLatenessReopensInstants(t *testing.T) {
	eachFeed(t, func(t *testing.T, feed coverage.Feed) {
		u, w := simulated(smallFleet, history).fedBy(feed), asked(time.Hour, requestRate)
		r := serving(t, u, w)
		patient := *w
		patient.Lateness = new(20 * time.Minute)
		r.sidecar.Reload(context.Background(), &patient)
		if r.run(time.Second); r.sealedAt(u.now().Add(-19*time.Minute), u.now()) {
			t.Errorf("it is still sealed: %+v", r.sidecar.Status())
		}
		u.addLateSeries(18 * time.Minute)
		r.run(10 * time.Second)
		r.settle()
		r.expect("state", u.last(requestRate, time.Hour))
	})
}
