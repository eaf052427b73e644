//go:build servers

package main

import (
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

	"github.com/chromedp/chromedp"

	"github.com/asapd/asapd/internal/testkit/realprom"
)

const requestRate = `sum by (service) (rate(http_requests_total[5m]))`

const fleetDashboard = `{"title": "Fleet", "refresh": "1s", "time": {"from": "now-30m"}, "panels": [
	{"title": "Requests", "targets": [{"expr": "` + requestRate + `", "interval": "30s"}]},
	{"title": "Pods", "targets": [{"expr": "count(service_info)", "instant": true}]},
	{"title": "Typo", "targets": [{"expr": "sum(rate(http_requests_total[5m])"}]},
	{"title": "Slow traces", "datasource": {"type": "tempo"}, "targets": [{"query": "{duration > 1s}"}]}]}`

// fault answers a request in the upstream's place, or reports that it has not.
type fault func(http.ResponseWriter, *http.Request) bool

// serveFleet serves a dashboard in front of an upstream that can be given a fault.
func serveFleet(t *testing.T, first fault, flags ...string) (running, *atomic.Pointer[fault]) {
	t.Helper()
	var current atomic.Pointer[fault]
	current.Store(&first)
	simulated := simulation()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := *current.Load(); f == nil || !f(w, r) {
			simulated.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(upstream.Close)
	file := filepath.Join(t.TempDir(), "fleet.json")
	if err := os.WriteFile(file, []byte(fleetDashboard), 0o600); err != nil {
		t.Fatal(err)
	}
	return startListening(t, append([]string{"serve", file, "--upstream", upstream.URL}, flags...)...), &current
}

// refresh asks for the panel of requests as Grafana would.
func (r running) refresh(t *testing.T) {
	t.Helper()
	end := time.Now().Truncate(30 * time.Second).Unix()
	address := fmt.Sprintf("%s/api/v1/query_range?start=%d&end=%d&step=30&query=%s", r.url, end-1800, end, url.QueryEscape(requestRate))
	if _, err := realprom.Get(t.Context(), address); err != nil {
		t.Fatal(err)
	}
}

func TestPageOfFaultyStates(t *testing.T) {
	refusesRanges := func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/api/v1/query_range" || !strings.Contains(r.FormValue("query"), "http_requests_total") {
			return false
		}
		http.Error(w, `{"status": "error", "errorType": "execution", "error": "no ranges today"}`, http.StatusUnprocessableEntity)
		return true
	}
	asapd, _ := serveFleet(t, refusesRanges, "--feed", "pushdown")
	b := newBrowser(t)
	b.do(chromedp.Navigate(asapd.url + "/asap/#/query/" + url.PathEscape("Fleet / Requests")))
	b.has("health", "faulty")
	b.shows("faulty-query", "Sourceupstream its state is faulty", "no ranges today")
	b.click(`nav a[href="#/"]`)
	b.shows("faulty-overview", "0 of 2", "Faulty states hold back 1", "no ranges today")
	status, err := realprom.Get(t.Context(), asapd.url+"/asap/api/status")
	if err != nil || !strings.Contains(string(status), `"backfilled":false`) {
		t.Errorf("the status is %s, %v", status, err)
	}
	asapd.stop()
	b.has("health", "asapd does not answer")
}

func TestPageOfAnUpstreamThatIsCutOrHangs(t *testing.T) {
	asapd, upstreamFault := serveFleet(t, nil, "--staleness", "2s")
	b := newBrowser(t)
	b.do(chromedp.Navigate(asapd.url + "/asap/#/workload"))
	b.has("health", "all states are filled")
	upstreamFault.Store(new(fault(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })))
	b.holds(`document.querySelector('#condition.bad')`)
	upstreamFault.Store(new(fault(nil)))
	b.has("health", "all states are filled")
	upstreamFault.Store(new(fault(func(http.ResponseWriter, *http.Request) bool {
		<-t.Context().Done()
		return true
	})))
	b.has("health", "have not been fed for more than 2s")
	b.holds(`/the newest data is ([3-9]|\d\d) s old/.test(document.getElementById('health').textContent)`)
	b.try("up", "limit=1s")
	b.shows("hung-try", "no answer within 1 s")
}

func TestPageInShadowMode(t *testing.T) {
	asapd, _ := serveFleet(t, nil, "--shadow", "--lateness", "1m")
	b := newBrowser(t)
	b.do(chromedp.Navigate(asapd.url + "/asap/"))
	b.has("health", "Shadow mode")
	b.has("view", "No verdict yet")
	b.has("health", "all states are filled")
	asapd.refresh(t)
	b.shows("shadow", "Would be answered from states100%", "1 of 1 equal", "Fleet")
}

func TestPageTriesAQuery(t *testing.T) {
	asapd, upstreamFault := serveFleet(t, nil)
	b := newBrowser(t)
	b.do(chromedp.Navigate(asapd.url + "/asap/"))
	b.has("health", "all states are filled")
	asapd.refresh(t)
	b.has("view", "not known yet")
	b.click("button.time")
	b.holds(`/Waiting saved-?\d/.test(document.body.textContent)`)

	b.try(requestRate, "range=1.5h&step=0.5m")
	b.has("result", "over 90m at a step of 30s")
	b.try(requestRate, "range=-1h")
	b.has("result", `The range "-1h" is not a positive duration`)
	b.run(`location.hash = '#/query/Fleet%20%2F%20Pods'`)
	b.click(`main a[href^="#/try"]`)
	b.holds(`document.getElementById('kind').value === 'instant'`)
	b.click("#ask")
	b.has("result", "none beyond rounding, in 1 value")

	old := time.Now().Add(-5 * time.Minute).Truncate(30 * time.Second)
	for i, value := range []string{"NaN", "+Inf", "1.001"} {
		var asked atomic.Int32
		upstreamFault.Store(new(fault(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasPrefix(r.FormValue("query"), "vector(") {
				return false
			}
			answer := value
			if asked.Add(1) == 1 { // the one that asapd forwards, and shows as its own
				answer = "1"
			}
			fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "matrix", "result": [{"metric": {"job": "api"},
				"values": [[%d, "NaN"], [%d, %q]]}]}}`, old.Unix()-30, old.Unix(), answer)
			return true
		})))
		b.try(fmt.Sprintf("vector(%d)", i), "range=10m")
		b.shows("try-differs", "1 of 2 values differs", `{job="api"}`+old.UTC().Format("2006-01-02T15:04:05.000Z")+"sealed1"+value)
	}
}

// fitsAPhone checks that no row is tall, and that nothing but the graph has to be scrolled sideways.
func (b browser) fitsAPhone() {
	b.t.Helper()
	b.holds(`document.documentElement.scrollWidth <= innerWidth && document.querySelector('tbody tr')`)
	b.holds(`[...document.querySelectorAll('tbody tr')].every(row => row.offsetHeight < 220)`)
	b.holds(`[...document.querySelectorAll('td')].every(cell => cell.getBoundingClientRect().right <= innerWidth)`)
}

func TestPageLeadsToEachPanelOnAPhone(t *testing.T) {
	file := filepath.Join(t.TempDir(), "fleet.json")
	if err := os.WriteFile(file, []byte(fleetDashboard), 0o600); err != nil {
		t.Fatal(err)
	}
	b, _ := writtenPage(t, file)
	b.do(chromedp.EmulateViewport(375, 500), chromedp.Reload())
	b.click("details:last-of-type summary")
	b.shows("phone-overview", "Skipped, since they are not valid", "Skipped, since they are for other data sources")
	b.fitsAPhone()
	b.click(`details[open] a`)
	b.has("view", "What to do")
	b.run(`history.back()`)
	b.holds(`scrollY > 0 && document.activeElement.matches('details[open] a')`)

	b.click(`main a[href="#/workload?dashboard=Fleet"]`)
	b.shows("phone-workload", "1 to 4 of 4 (2 skipped)", "Slow traces")
	b.fitsAPhone()
	b.holds(`[...document.querySelectorAll('a, button, input, select')].indexOf(document.querySelector('tbody a')) < 12`)
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "typo"))
	b.click("#theme")
	b.do(chromedp.Reload())
	b.holds(`document.documentElement.className === 'dark' && document.getElementById('search').value === 'typo'`)
	b.has("view", "1 to 1 of 1")
	b.click(`tbody a`)
	b.shows("phone-skipped", "Fleet / Typo", "Correct the query")
	b.run(`location.hash = '#/state/gone'`)
	b.has("view", "No such state")
}
