package promtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

// tallyRequests counts what is sent to the upstream's routes that end in a text.
func tallyRequests(u *upstream, suffix string) *atomic.Int64 {
	count, honest := &atomic.Int64{}, u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.UserAgent() == "asapd" && strings.HasSuffix(r.URL.Path, suffix) {
			count.Add(1)
		}
		return honest.RoundTrip(r)
	})
	return count
}

// expectHeld fails unless a request is answered with the upstream out of reach.
func (r *rig) expectHeld(q timeseries.Request) {
	r.t.Helper()
	r.down.Store(true)
	defer r.down.Store(false)
	r.expect("state", q)
}

func (r *rig) askedStates() []status.State {
	return slices.DeleteFunc(r.sidecar.Status().States, func(s status.State) bool { return s.Asked == "" })
}

func TestAMissLeavesSamplesForAnyQuery(t *testing.T) {
	u := simulated(roughFleet, 6*time.Hour)
	r := serving(t, u, asked(time.Hour, memoryUsed))
	from, to := noon.Add(-5*time.Hour), noon.Add(-4*time.Hour)
	reasonHas(t, r.expect("mixed", between(`rate(http_requests_total{service="svc-1"}[5m])`, from, to, 7*time.Second)), "read")
	r.runAndSettle(time.Minute)
	r.expectHeld(between(`max by (pod) (irate(http_requests_total{service="svc-2"}[3m]))`, from, to, 11*time.Second))
	r.expectHeld(at(`http_requests_total`, to))
	r.expect("mixed", between(requestRate, noon.Add(-3*time.Hour), noon.Add(-2*time.Hour), step)) // a gap is no "no data"

	r.expect("upstream", at(`service_info`, noon.Add(-5*time.Hour))) // which is quicker than reading, and is filled behind
	r.runAndSettle(time.Minute)
	r.expectHeld(at(`count(service_info)`, noon.Add(-5*time.Hour)))

	r.run(2*time.Hour + time.Minute)
	if left := r.askedStates(); len(left) > 0 {
		t.Errorf("%+v are held two hours after their last use", left)
	}
}

func TestWhatAMissLeftFollowsThePresent(t *testing.T) {
	u := simulated(roughFleet, history)
	r := serving(t, u, asked(time.Hour, memoryUsed))
	r.expect("mixed", u.last(requestRate, time.Hour))
	for range 20 {
		r.runAndSettle(70 * time.Second)
		r.expectHeld(u.last(requestRate, time.Hour))
		r.expectHeld(at(requestRate, u.now()))
	}
}

func TestWhatAMissLeftFollowsChangedHistory(t *testing.T) {
	for _, announced := range []bool{true, false} {
		u := simulated(smallFleet, history)
		r := serving(t, u, asked(time.Hour, memoryUsed))
		q := between(requestRate, noon.Add(-2*time.Hour), noon.Add(-10*time.Minute), step)
		r.expect("mixed", q)
		u.rewrite(50*time.Minute, 45*time.Minute, deleted)
		r.call(http.MethodPost, "/asap/api/invalidate?match[]="+requests, nil)
		r.expect("mixed", q) // and not from the read that it has just made
		r.runAndSettle(time.Minute)
		r.expectHeld(q)
		u.rewrite(40*time.Minute, 30*time.Minute, deleted)
		if announced {
			r.call(http.MethodPost, "/asap/api/invalidate?match[]="+requests, nil)
			r.expectRight(q)
		}
		r.runAndSettle(withinLimit)
		r.expectHeld(q)
	}
}

func TestPanelsThatArriveTogetherShareOneRead(t *testing.T) {
	u := simulated(roughFleet, history)
	reads := tallyRequests(u, "/read")
	r := serving(t, u, asked(time.Hour, memoryUsed))
	reads.Store(0)
	var panels sync.WaitGroup
	for _, window := range []string{"1m", "2m", "3m", "4m", "5m"} {
		panels.Go(func() {
			r.expectRight(between(`sum(rate(http_requests_total[`+window+`]))`, noon.Add(-110*time.Minute), noon.Add(-time.Hour), step))
		})
	}
	panels.Wait()
	if reads.Load() != 1 || r.metric("asapd_answers_from_samples_total") != 5 {
		t.Errorf("%d reads gave %v answers", reads.Load(), r.metric("asapd_answers_from_samples_total"))
	}
}

func TestWishesStayWithinTheBudget(t *testing.T) {
	u, w := simulated(roughFleet, 12*time.Hour), asked(time.Hour, memoryUsed)
	w.Memory = new(int64(400 << 10))
	r := serving(t, u, w)
	for hours := range 11 {
		r.expectRight(u.last(requestRate, time.Duration(hours+1)*time.Hour))
		r.runAndSettle(20 * time.Second)
		if used := r.sidecar.Status().Bytes; used > *w.Memory {
			t.Fatalf("the states take %d bytes", used)
		}
	}
	if len(r.askedStates()) == 0 || r.metric("asapd_state_evictions_total") > 0 {
		t.Errorf("no wish was granted, or a planned state was evicted for one: %+v", r.sidecar.Status().States)
	}
}

const onePanel = `{"title": "d", "time": {"from": "now-1h"}, "templating": {"list": [
  {"name": "service", "type": "query", "query": "label_values(service_info, service)"}]},
  "panels": [{"type": "timeseries", "title": "p", "targets": [{"expr": "sum by (pod) (rate(http_requests_total{service=\"$service\"}[$__rate_interval]))"}]}]}`

func dashboardWorkload(t *testing.T, text string) *workload.Workload {
	t.Helper()
	w, err := workload.Load(fstest.MapFS{"d.json": {Data: []byte(text)}}, "d.json")
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestADashboardsSamplesAreHeldAheadOfItsFirstRequest(t *testing.T) {
	u := simulated(roughFleet, 25*time.Hour)
	r := serving(t, u, dashboardWorkload(t, onePanel))
	const unforeseen = `sum by (pod) (rate(http_requests_total{service="svc-3"}[97s]))`
	r.expectHeld(between(unforeseen, noon.Add(-24*time.Hour), noon, 83*time.Second))
	r.expectHeld(between(unforeseen, noon.Add(-20*time.Hour), noon.Add(-19*time.Hour), time.Second))
}

func TestUpkeepFollowsUse(t *testing.T) {
	u := simulated(synth.Shape{Services: 8, Pods: 24, Routes: 3, Containers: 1, Seed: 3}, 90*time.Minute)
	all := tallyRequests(u, "")
	reads := tallyRequests(u, "/read")
	r := serving(t, u, dashboardWorkload(t, onePanel))
	panel := func() timeseries.Request {
		return u.last(`sum by (pod) (rate(http_requests_total{service="svc-0"}[1m]))`, time.Hour)
	}
	r.run(2 * time.Minute)
	reads.Store(0)
	all.Store(0)
	r.run(4 * time.Minute)
	if r.metric("asapd_resting_states") == 0 || reads.Load() > 40 {
		t.Errorf("%v states rest, and four minutes took %d reads and %d requests", r.metric("asapd_resting_states"), reads.Load(), all.Load())
	}
	u.addLateSeries(20 * time.Minute) // which no round looks for while it rests
	r.run(withinLimit)
	r.expect("mixed", panel())
	r.runAndSettle(4 * time.Second)
	r.expectHeld(panel())
}

// expectListing fails unless a listing is the upstream's, and comes from the source that is named.
func (r *rig) expectListing(source, path, selector string, from, to time.Time) {
	r.t.Helper()
	form := url.Values{"match[]": {selector}, "start": {fmt.Sprint(from.Unix())}, "end": {fmt.Sprint(to.Unix())}}
	get := func(through http.RoundTripper, base string) (reply, []json.RawMessage) {
		request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, base+"/api/v1/"+path+"?"+form.Encode(), nil)
		if err != nil {
			r.t.Fatal(err)
		}
		got := send(r.t, through, request)
		var items []json.RawMessage
		if err := json.Unmarshal(got.Data, &items); err != nil {
			r.t.Fatal(err)
		}
		if path == "series" { // their order is not defined
			slices.SortFunc(items, func(a, b json.RawMessage) int { return bytes.Compare(a, b) })
		}
		return got, items
	}
	got, ours := get(promsim.Transport(r.api), "http://asapd.invalid")
	_, theirs := get(r.transport, r.url.String())
	if cmp.Or(got.source(), "upstream") != source || fmt.Sprintf("%s", ours) != fmt.Sprintf("%s", theirs) {
		r.t.Errorf("%s of %s from %q is %s; want %s from %s", path, selector, got.source(), ours, theirs, source)
	}
}

func TestListingsAreAnsweredWhereThatIsProved(t *testing.T) {
	u := simulated(steadyFleet, history)
	u.storage.Append(u.addSeries(requests, "service", "svc-0", "pod", "gone"), noon.Add(-150*time.Minute).UnixMilli(), 1)
	r := serving(t, u, dashboardWorkload(t, onePanel))
	lastHour := func(source, path, selector string) {
		t.Helper()
		r.expectListing(source, path, selector, u.now().Add(-time.Hour), u.now())
	}
	lastHour("state", "label/service/values", "service_info") // the dashboard's variable
	for _, source := range []string{"upstream", "state"} {
		lastHour(source, "label/service/values", `service_info{team="core"}`)
		lastHour(source, "label/absent/values", requests)
		lastHour(source, "labels", requests+`{status="200"}`)
		lastHour(source, "series", `container_memory_bytes{service="svc-1"}`)
		lastHour("upstream", "label/pod/values", requests) // whether it lists the pod that has gone depends on its blocks
		lastHour("upstream", "label/pod/values", `{service="svc-1"}`)
		r.runAndSettle(20 * time.Second)
	}
	r.expectListing("state", "label/pod/values", requests, noon.Add(-history), u.now())
	u.storage.Append(u.addSeries("service_info", "service", "new"), u.now().UnixMilli(), 1)
	r.runAndSettle(20 * time.Second)
	lastHour("state", "label/service/values", "service_info")
	r.expectListing("upstream", "label/service/values", "service_info", noon.Add(-time.Hour), noon.Add(-time.Minute))
}

func TestAForwardedAnswerIsKeptWhereSamplesCannotBeRead(t *testing.T) {
	u := simulated(roughFleet, history).fedBy(coverage.PushDown)
	r := serving(t, u, asked(time.Hour, memoryUsed))
	past := between(`rate(http_requests_total{service="svc-1"}[5m])`, noon.Add(-2*time.Hour), noon.Add(-time.Hour), 7*time.Second)
	instant := at(requestRate, noon.Add(-90*time.Minute))
	for _, q := range []timeseries.Request{past, instant} {
		r.expect("upstream", q)
		r.expectHeld(q)
	}
	r.expect("upstream", u.last(requestRate, time.Hour))
	r.expect("mixed", u.last(requestRate, time.Hour)) // its newest instants were not final
	r.runAndSettle(3 * time.Minute)
	for _, q := range []timeseries.Request{past, instant, u.last(requestRate, time.Hour)} {
		r.expectHeld(q)
	}
	u.rewrite(40*time.Minute, 30*time.Minute, deleted)
	r.runAndSettle(withinLimit)
	r.expectHeld(u.last(requestRate, time.Hour))

	r.run(2*time.Hour + time.Minute)
	if left := r.askedStates(); len(left) > 0 {
		t.Errorf("%+v are held two hours after their last use", left)
	}
}

func TestSomeForwardedAnswersAreNotKept(t *testing.T) {
	u := simulated(smallFleet, history).fedBy(coverage.PushDown)
	r := serving(t, u, asked(time.Hour, memoryUsed))
	yesterday := func(query string) timeseries.Request {
		return between(query, noon.Add(-2*time.Hour), noon.Add(-time.Hour), step)
	}
	for _, q := range []timeseries.Request{
		yesterday(`quantile(2, container_memory_bytes)`), // it warns
		yesterday(`container_memory_bytes @ end()`),
		at(`sort_desc(container_memory_bytes)`, noon.Add(-time.Hour)),
		at(`container_memory_bytes[5m]`, noon.Add(-time.Hour)),
	} {
		for range 2 {
			r.expect("upstream", q)
			r.runAndSettle(20 * time.Second)
		}
	}
	r.expect("upstream", yesterday(requestRate))
	u.rewrite(100*time.Minute, 90*time.Minute, deleted)
	r.call(http.MethodPost, "/asap/api/invalidate?match[]="+requests, nil)
	r.expect("upstream", yesterday(requestRate))
}
