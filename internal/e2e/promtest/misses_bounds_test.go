package promtest

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
)

func TestARequestOverYearsLeavesLittleWork(t *testing.T) {
	const day = 24 * time.Hour
	for _, feed := range []coverage.Feed{coverage.Pull, coverage.PushDown} {
		u := simulated(smallFleet, history).fedBy(feed)
		sent := tallyRequests(u, "")
		r := serving(t, u, asked(time.Hour, memoryUsed))
		sent.Store(0)
		r.run(time.Minute)
		usual := sent.Swap(0)
		r.expectRight(between(`sum(not_exported)`, noon.Add(-5*365*day), noon, day))
		r.run(time.Minute)
		if sent.Load() > usual+20 || len(r.askedStates()) > 0 {
			t.Errorf("%v: a minute took %d requests, and %d before; %d states were added", feed, sent.Load(), usual, len(r.askedStates()))
		}
	}
}

func TestAVeryFineStepIsNotFilledForWholeBlocks(t *testing.T) {
	u := simulated(smallFleet, history).fedBy(coverage.PushDown)
	r := serving(t, u, asked(time.Hour, memoryUsed))
	from := noon.Add(-90 * time.Minute)
	q := between(requestRate, from, from.Add(time.Second), 10*time.Millisecond)
	r.expect("upstream", q)
	r.expectHeld(q)
	r.run(20 * time.Second)
	if added := r.askedStates(); len(added) > 0 {
		t.Errorf("101 instants have left %+v", added)
	}
}

func TestAtMostEightReadsRunAtOnce(t *testing.T) {
	u := simulated(smallFleet, history)
	var mu sync.Mutex
	var running, most int
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		running += change
		most = max(most, running)
	}
	honest := u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/read") {
			count(1)
			defer count(-1)
			time.Sleep(30 * time.Millisecond)
		}
		return honest.RoundTrip(r)
	})
	r := serving(t, u, asked(time.Hour, memoryUsed))
	var parts []string
	for i := range 20 {
		parts = append(parts, fmt.Sprintf(`rate(http_requests_total{service="svc-%d"}[5m])`, i))
	}
	r.expect("mixed", between(strings.Join(parts, " or "), noon.Add(-110*time.Minute), noon.Add(-time.Hour), step))
	if most > 8 {
		t.Errorf("%d reads ran at once", most)
	}
}
