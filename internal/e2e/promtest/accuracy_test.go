package promtest

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

// expectEstimate compares an answer from states with the upstream's, to within 1%.
func (r *rig) expectEstimate(q timeseries.Request, got reply) {
	r.t.Helper()
	if guarantee := got.header.Get("X-Asap-Guarantee"); got.source() != "state" || !strings.HasPrefix(guarantee, "relative; epsilon=0.01;") {
		r.t.Fatalf("%s came from %s (%s), %s", q.Query, got.source(), got.header.Get("X-Asap-Reason"), guarantee)
	}
	within := func(rule *equal.Rule) { rule.Relative = 0.01 }
	if err := difference(q, got, send(r.t, r.transport, post(r.t, r.url, q)), within); err != nil {
		r.t.Errorf("%s: %v", q.Query, err)
	}
}

func (r *rig) askWith(q timeseries.Request, parameter, header string) reply {
	request := post(r.t, &url.URL{Scheme: "http", Host: "asapd.invalid"}, q)
	request.URL.RawQuery = url.Values{"accuracy": {parameter}}.Encode()
	request.Header.Set("X-Asap-Accuracy", header)
	return send(r.t, promsim.Transport(r.api), request)
}

const p99OfADay = `quantile_over_time(0.99, container_memory_bytes[1d])`

func TestLongQuantilesComeFromPanesOfSketches(t *testing.T) {
	u := simulated(synth.Shape{Services: 2, Pods: 3, Routes: 1, Containers: 2, Seed: 5}, 27*time.Hour)
	w := asked(0, p99OfADay)
	w.Queries = append(w.Queries, asked(10*time.Minute, "max("+p99OfADay+")").Queries...)
	w.Queries[1].Every = 6 * time.Hour // too seldom for a step state of its own
	w.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
	dir, err := datadir.Open(t.TempDir(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	r := newRig(t, u, server.Config{Workload: w, Dir: dir})
	r.backfill()
	for range 4 {
		for _, q := range []timeseries.Request{
			at(p99OfADay, u.now().Add(-123*time.Millisecond)),
			at(`quantile_over_time(0.2, container_memory_bytes{service="svc-1"}[1d])`, u.now()),
			u.last("max("+p99OfADay+")", 10*time.Minute),
		} {
			r.expectEstimate(q, r.ask(q))
		}
		r.run(577 * time.Second)
		r.settle()
	}
	before := r.sidecar.Status().Bytes
	r = newRig(t, u, server.Config{Workload: w, Dir: dir})
	r.backfill()
	r.expectEstimate(at(p99OfADay, u.now()), r.ask(at(p99OfADay, u.now())))
	if after := r.sidecar.Status().Bytes; after > before*11/10 {
		t.Errorf("the states took %d bytes, and %d once they were read back", before, after)
	}
}

func TestAWeekOfTwoHundredSeriesFitsEightMebibytes(t *testing.T) {
	const query = `quantile_over_time(0.99, latency[7d])`
	u := emptyUpstream()
	for pod := range 200 {
		u.storage.Append(u.addSeries("latency", "pod", strings.Repeat("p", pod+1)), u.now().UnixMilli(), 1)
	}
	w := asked(0, query)
	w.Accuracy, w.Memory = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}, new(int64(8<<20))
	r := newRig(t, u, server.Config{Workload: w})
	for r.sidecar.Plan() == nil {
		if _, err := r.sidecar.Step(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if q := r.sidecar.Plan().Queries[0]; q.Source != "state" {
		t.Errorf("it is planned from %s: %s", q.Source, q.Reason)
	}
}

func TestARequestNamesItsOwnAccuracy(t *testing.T) {
	u := simulated(synth.Shape{Services: 1, Pods: 2, Routes: 1, Containers: 1, Seed: 5}, 26*time.Hour)
	w := asked(0, p99OfADay)
	w.Queries[0].Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
	r := serving(t, u, w)
	planned, other := at(p99OfADay, u.now()), at(`quantile_over_time(0.5, container_memory_bytes[1d])`, u.now())
	r.expectEstimate(planned, r.ask(planned))
	r.expectEstimate(other, r.askWith(other, "1%", ""))
	r.expectEstimate(other, r.askWith(other, "", "2%"))
	for _, c := range []struct {
		q                 timeseries.Request
		parameter, header string
	}{{other, "", ""}, {planned, "exact", ""}, {planned, "", "exact"}, {planned, "exact", "1%"}, {planned, "0.1%", ""}} {
		got := r.askWith(c.q, c.parameter, c.header)
		err := difference(c.q, got, send(t, r.transport, post(t, r.url, c.q)), nil)
		if guarantee := got.header.Get("X-Asap-Guarantee"); err != nil || guarantee != "exact" {
			t.Errorf("%+v is %s: %v", c, guarantee, err)
		}
	}
	if got := r.askWith(planned, "roughly", ""); got.status != http.StatusBadRequest || !strings.Contains(got.Error, "accuracy") {
		t.Errorf("a bad accuracy gets %d %q", got.status, got.Error)
	}
}
