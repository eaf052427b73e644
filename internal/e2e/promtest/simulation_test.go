package promtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

// sample is one that was scraped, and has yet to arrive.
type sample struct {
	series     int
	t, arrives int64
	v          float64
}

// world is an upstream on which everything goes wrong that may, under a fake clock.
type world struct {
	*rig
	*rand.Rand
	config  server.Config
	queries []string
	pending []sample
	past    map[int64]*promsim.Storage // what the upstream held at each time
	honest  http.RoundTripper
	mu      sync.Mutex // a cycle asks for several states at once
	faulty  bool
	// shift is how much later the replica that answers has scraped than the first.
	shift int64
	// unnoticed is for how much longer a change that came without a word may go unnoticed.
	unnoticed time.Duration
	// failedOver is when the replica last changed. States from before that may be joined to its answers, point by point.
	failedOver time.Time
	mishaps    map[string]int
	bySource   map[string]int
}

func (w *world) misbehave(r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	resp, err := w.honest.RoundTrip(r)
	if err != nil || !w.faulty || w.IntN(25) > 0 {
		return resp, err
	}
	body, _ := io.ReadAll(resp.Body)
	half := bytes.NewReader(body[:len(body)/2])
	w.mishaps["bad answer"]++
	switch w.IntN(5) {
	case 3:
		resp.StatusCode, resp.Body = http.StatusInternalServerError, io.NopCloser(strings.NewReader("too many unhealthy instances in the ring"))
	case 4:
		if strings.HasSuffix(r.URL.Path, "/read") {
			body = withoutLastFrames(body, 1+w.IntN(4))
		}
		resp.Body = io.NopCloser(bytes.NewReader(body))
	case 0:
		resp.StatusCode, resp.Body = http.StatusServiceUnavailable, io.NopCloser(strings.NewReader("busy"))
	case 1:
		resp.Body = io.NopCloser(io.MultiReader(half, iotest.ErrReader(io.ErrUnexpectedEOF)))
	default:
		resp.Body = io.NopCloser(io.MultiReader(half, strings.NewReader("an error after the 200\n")))
	}
	return resp, nil
}

// tick moves the clock, and lets the samples arrive that are due: most at once, some almost a minute late.
func (w *world) tick() {
	elapsed := time.Duration(500+w.IntN(4000)) * time.Millisecond
	standing := w.sidecar.Series.Standing()
	failing := standing.Tried && !standing.Ready
	if w.unnoticed > 0 && (w.down.Load() || failing) {
		w.unnoticed = withinLimit
	}
	w.unnoticed -= elapsed
	for w.advance(elapsed); !w.scraped.Add(synth.Interval).After(w.now()); {
		w.scraped = w.scraped.Add(synth.Interval)
		w.fleet.Scrape(w.scraped.UnixMilli(), func(series int, t int64, v float64) {
			late := int64(0)
			if w.IntN(10) == 0 {
				late = w.Int64N(55_000)
			}
			w.pending = append(w.pending, sample{series, t - w.shift, t + late, v})
		})
	}
	w.pending = slices.DeleteFunc(w.pending, func(s sample) bool {
		if s.arrives <= w.now().UnixMilli() {
			w.storage.Append(s.series, s.t, s.v)
		}
		return s.arrives <= w.now().UnixMilli()
	})
	w.past[w.now().UnixMilli()] = w.storage.Snapshot()
	asOf := w.sidecar.Status().AsOf.UnixMilli()
	maps.DeleteFunc(w.past, func(t int64, _ *promsim.Storage) bool { return t != asOf && t != w.now().UnixMilli() })
}

func (w *world) workload(memory int64) *workload.Workload {
	some := slices.DeleteFunc(slices.Clone(w.queries), func(string) bool { return w.IntN(10) == 0 })
	load := asked(20*time.Minute, some...)
	load.Queries, load.Memory = append(load.Queries, asked(0, some...).Queries...), &memory
	return load
}

func (w *world) upset() {
	switch roll := w.IntN(1000); {
	case w.down.Load() && roll < 100:
		w.down.Store(false)
	case roll < 5:
		w.mishaps["outage"]++
		w.down.Store(true)
	case roll < 13: // without a word, as by kill -9
		w.mishaps["restart"]++
		w.mishaps["eviction"] += int(w.metric("asapd_state_evictions_total"))
		w.rig = newRig(w.t, w.upstream, w.config)
	case roll < 21:
		w.mishaps["replan"]++
		w.config.Workload = w.workload([]int64{150 << 10, 1 << 20, 1 << 20}[w.IntN(3)])
		w.sidecar.Reload(context.Background(), w.config.Workload)
	case roll < 24:
		w.burst(1500)
	case roll < 27:
		w.mishaps["changed history"]++
		w.addLateSeries(time.Duration(12+w.IntN(10)) * time.Minute)
		w.unnoticed = withinLimit
	case roll < 31:
		w.mishaps["invalidation"]++
		w.rewrite(15*time.Minute, 10*time.Minute, deleted)
		for _, storage := range w.past {
			(&upstream{clock: w.clock, storage: storage}).rewrite(15*time.Minute, 10*time.Minute, deleted)
		}
		w.call(http.MethodPost, "/asap/api/invalidate?match[]="+requests, nil)
	case roll < 33:
		w.mishaps["failover"]++
		w.failOver()
	}
}

// failOver puts a replica in the upstream's place, which has scraped everything a little earlier.
func (w *world) failOver() {
	const earlier = 700
	w.shift += earlier
	w.failedOver = w.now()
	w.storage.Rewrite(func(_ labels.Labels, p samples.Points) samples.Points {
		times := slices.Clone(p.T)
		for i := range times {
			times[i] -= earlier
		}
		return samples.Points{T: times, V: slices.Clone(p.V)}
	})
	for i := range w.pending {
		w.pending[i].t -= earlier
	}
}

// burst adds short-lived series.
func (w *world) burst(n int) {
	for i := range n {
		series := w.addSeries("container_memory_bytes", "service", "svc-0", "pod", fmt.Sprint("burst-", w.now().Unix(), "-", i))
		w.pending = append(w.pending, sample{series, w.now().UnixMilli(), w.now().UnixMilli() + 1, float64(i)})
	}
}

func (w *world) check() {
	text := w.queries[w.IntN(len(w.queries))]
	q := w.last(text, time.Duration(1+w.IntN(22))*time.Minute)
	if w.IntN(4) == 0 {
		q = at(text, w.now().Add(-time.Duration(w.IntN(3000))*time.Millisecond))
	}
	got := w.ask(q)
	if got.source() == "upstream" || w.unnoticed > 0 {
		return
	}
	asOf, err := time.Parse(time.RFC3339, got.header.Get("X-Asap-As-Of"))
	if err != nil {
		w.t.Fatal(err)
	}
	if got.source() == "mixed" && asOf.Before(w.failedOver.Add(time.Millisecond)) {
		return
	}
	w.bySource[got.source()]++
	// What a mixed answer has from the upstream is as of now.
	var differences []error
	for _, storage := range []*promsim.Storage{w.past[asOf.UnixMilli()], w.storage} {
		if storage != nil && (len(differences) == 0 || got.source() == "mixed") {
			reference := promsim.Transport(promsim.NewServer(storage, w.now))
			differences = append(differences, difference(q, got, send(w.t, reference, post(w.t, w.url, q)), nil))
		}
	}
	if !slices.Contains(differences, nil) {
		w.t.Fatalf("at %s, as of %s, from %s (%s): %s: %v", w.now().UTC(), asOf, got.source(), got.header.Get("X-Asap-Reason"), text, errors.Join(differences...))
	}
}

func TestSimulation(t *testing.T) {
	for i, feed := range []coverage.Feed{coverage.Pull, coverage.Pull, ""} {
		t.Run(fmt.Sprint("seed ", i), func(t *testing.T) {
			t.Parallel()
			seed := uint64(i)
			u := simulated(synth.Shape{Services: 3, Pods: 2, Routes: 1, Containers: 2, Rough: true, Seed: seed}, 2*time.Hour)
			w := &world{
				Rand: rand.New(rand.NewPCG(seed, 9)), queries: append(panels(), functions[1], functions[12], functions[18]),
				past: map[int64]*promsim.Storage{}, honest: u.transport, mishaps: map[string]int{}, bySource: map[string]int{},
			}
			u.transport, u.feed = roundTripper(w.misbehave), feed
			w.config = server.Config{Workload: w.workload(1 << 20), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler)), Seed: seed}
			w.rig = newRig(t, u, w.config)
			steps := map[bool]int{true: 2000, false: 800}[feed == coverage.Pull] // the upstream's engine is the slower
			for step := range steps {
				if step > 40 || feed != coverage.Pull {
					w.upset()
				} else if step == 20 { // whatever the dice say, the first heads meet one that the budget cannot hold
					w.burst(4000)
				}
				w.tick()
				w.faulty = w.IntN(4) == 0
				for range 1 + w.IntN(6) {
					if _, err := w.sidecar.Step(t.Context()); err != nil {
						t.Fatal(err)
					}
				}
				if w.faulty = false; w.sidecar.Plan() != nil || !w.down.Load() {
					w.check()
				}
				if step%16 == 0 && w.metric(`asapd_audits_total{result="different"}`) > 0 {
					t.Fatal("the audit withdrew a state that was right")
				}
			}
			w.mishaps["eviction"] += int(w.metric("asapd_state_evictions_total"))
			t.Logf("answers: %v; mishaps: %v", w.bySource, w.mishaps)
			// A burst of raw series does not reach a state that is pushed down.
			if 2*w.bySource["state"] < steps || len(w.mishaps) < 7 || w.mishaps["eviction"] == 0 && feed == coverage.Pull {
				t.Error("too little was served from states, or too little went wrong")
			}
		})
	}
}
