package promtest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/workload"
)

func TestOneQuerysFailureCostsOnlyThatQuery(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable} {
		eachFeed(t, func(t *testing.T, feed coverage.Feed) {
			u := simulated(smallFleet, history).fedBy(feed)
			honest := u.transport
			u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				asks := fmt.Sprint(formOf(r)["match[]"], exchangeOf(r, noon).query)
				if strings.Contains(asks, "[{}]") {
					t.Errorf("an empty selector was sent: %s", asks)
				}
				resp, err := honest.RoundTrip(r)
				if r.UserAgent() == "asapd" && strings.Contains(asks, "container_memory_bytes") {
					resp.StatusCode = status
				}
				return resp, err
			})
			w := asked(time.Hour, requestRate, memoryUsed, "")
			w.Queries[2].Forms = []workload.Form{{Text: `count({service="$service"})`, Every: time.Second, Range: time.Hour, Step: step}}
			r := serving(t, u, w)
			r.runAndSettle(2 * time.Minute)
			r.expect("state", u.last(requestRate, time.Hour))
			r.expect(missed, u.last(memoryUsed, time.Hour))
			r.expectRight(u.last(`count({service="svc-0"})`, time.Hour))
		})
	}
}

func TestASelectorWithoutANameIsFedAndWatched(t *testing.T) {
	const query = `count({service="svc-0"})`
	eachFeed(t, func(t *testing.T, feed coverage.Feed) {
		u := simulated(smallFleet, history).fedBy(feed)
		r := serving(t, u, asked(time.Hour, query))
		u.addLateSeries(40 * time.Minute)
		r.runAndSettle(withinLimit)
		r.expect("state", u.last(query, time.Hour))
	})
}

// Each request of a probe fails in turn: once, and then however often it is tried.
func TestAFailedProbeKeepsTheStates(t *testing.T) {
	u := simulated(smallFleet, history).fedBy("")
	p := tapInto(u)
	config := server.Config{Workload: asked(time.Hour, requestRate), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))}
	r := newRig(t, u, config)
	if _, err := r.sidecar.Step(t.Context()); err != nil {
		t.Fatal(err)
	}
	probes := p.seen
	r.backfill()
	sealed := between(requestRate, noon.Truncate(step).Add(-30*time.Minute), noon.Truncate(step).Add(-5*time.Minute), step)
	for _, probe := range probes {
		for _, failures := range []int{1, 100} {
			p.instead = func(e exchange, _ string) (int, string) {
				if failures == 0 || e.path != probe.path || e.query != probe.query {
					return 0, ""
				}
				failures--
				return refusal(http.StatusInternalServerError, "internal", "a passing fault")
			}
			restarted := newRig(t, u, config)
			for _, one := range []*rig{r, restarted} {
				one.pass(20 * time.Second)
				if _, err := one.sidecar.Step(t.Context()); err != nil {
					t.Fatal(err)
				}
				if !one.sealedAt(time.UnixMilli(sealed.Grid.Start), time.UnixMilli(sealed.End)) {
					t.Fatalf("a 500 for %s %s dropped the states", probe.path, probe.query)
				}
			}
		}
	}
	if len(probes) < 15 {
		t.Errorf("only %d probes were tried", len(probes))
	}
}

func TestWhatDoesNotChangeAnswersDoesNotStopFeeding(t *testing.T) {
	broken := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
	for name, prepare := range map[string]func(u *upstream){
		"a 502 for the rules":   func(u *upstream) { u.serve("/api/v1/rules", broken) },
		"a 502 for the targets": func(u *upstream) { u.serve("/api/v1/targets", broken) },
		"a 502 for the flags":   func(u *upstream) { u.serve("/api/v1/status/flags", broken) },
		"unquoted names": func(u *upstream) {
			u.serveData("/api/v1/status/flags", `{"query.lookback-delta":"5m","enable-feature":"promql-unquoted-utf8-names"}`)
		},
		"infos among the warnings": func(u *upstream) {
			u.feed = coverage.PushDown
			tapInto(u).instead = func(e exchange, honest string) (int, string) {
				if !strings.Contains(e.query, "rate(http") {
					return 0, ""
				}
				return http.StatusOK, `{"warnings":["PromQL info: metric might not be a counter"],` + honest[1:]
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := simulated(smallFleet, history).fedBy("")
			prepare(u)
			r := serving(t, u, asked(time.Hour, requestRate))
			r.runAndSettle(2 * time.Minute)
			r.expect("state", u.last(requestRate, time.Hour))
		})
	}
}

func TestANewRemoteReadIsNoticed(t *testing.T) {
	u := simulated(smallFleet, history).fedBy("")
	s, config := giveSigns(u), "global: {evaluation_interval: 1m}"
	u.serve("/api/v1/status/config", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"status":"success","data":{"yaml":%q}}`, config)
	})
	r := serving(t, u, asked(2*time.Hour, requestRate))
	config += "\nremote_read: [{url: other}]"
	s.reload++
	u.addLateSeries(100 * time.Minute)
	r.runAndSettle(withinLimit)
	r.expect("state", u.last(requestRate, 2*time.Hour))
	u.addLateSeries(80 * time.Minute) // on the other server, which gives no sign
	r.runAndSettle(withinLimit)
	r.expect("state", u.last(requestRate, 2*time.Hour))
}

func TestAnUpstreamThatNeverAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := simulated(smallFleet, time.Hour)
		r := serving(t, u, asked(30*time.Minute, requestRate))
		u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, context.Cause(r.Context())
		})
		began := time.Now()
		r.run(9 * time.Second)
		if took := time.Since(began); r.metric("asapd_upstream_up") != 0 || took > 10*time.Second {
			t.Errorf("after %v, asapd_upstream_up is %v", took, r.metric("asapd_upstream_up"))
		}
		for route, limit := range map[string]time.Duration{
			"/api/v1/query?query=up&timeout=5s": 6 * time.Second,
			"/api/v1/query?query=up":            121 * time.Second,
			"/api/v1/labels":                    121 * time.Second,
			fmt.Sprintf("/api/v1/query_range?timeout=5s&step=30&start=%d&end=%d&query=sum(rate(http_requests_total[5m]))", noon.Unix()-7207, noon.Unix()): 6 * time.Second,
		} {
			began = time.Now()
			if status := r.call(http.MethodGet, route, nil); status != http.StatusServiceUnavailable || time.Since(began) != limit {
				t.Errorf("%s: status %d after %v", route, status, time.Since(began))
			}
		}
	})
}
