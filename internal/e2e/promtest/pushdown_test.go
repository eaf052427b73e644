package promtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// exchange is a request that the sidecar made, and how many bytes came back.
type exchange struct {
	path  string
	query string
	grid  series.Grid
	bytes int
}

// exchangeOf describes a request. Its query is without the part that asks which server answers.
func exchangeOf(r *http.Request, now time.Time) exchange {
	form, e := formOf(r), exchange{path: r.URL.Path}
	times := map[string][]string{"time": form["time"], "start": form["start"], "end": form["end"], "step": form["step"]}
	if asked, err := promapi.ParseRequest(times, !form.Has("step"), now); err == nil {
		e.query, _, _ = strings.Cut(form.Get("query"), "\nor label_replace(absent(")
		e.grid = asked.Grid
	}
	return e
}

// watches reports whether a query is for a digest or a witness, and feeds no state.
func (e exchange) watches() bool {
	return slices.ContainsFunc([]string{"sum(count_over_time(", "sum(floor(asinh(", "topk(2, "}, func(start string) bool { return strings.HasPrefix(e.query, start) })
}

// tap stands between a sidecar and its upstream.
type tap struct {
	mu   sync.Mutex
	seen []exchange
	// instead, unless it is nil or returns a status of 0, replaces the upstream's answer.
	instead func(e exchange, honest string) (status int, body string)
}

func tapInto(u *upstream) *tap {
	p, honest := &tap{}, u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		e := exchangeOf(r, u.now())
		resp, err := honest.RoundTrip(r)
		if err != nil || r.UserAgent() != "asapd" {
			return resp, err
		}
		body, _ := io.ReadAll(resp.Body)
		p.mu.Lock()
		defer p.mu.Unlock()
		e.bytes = len(body)
		if p.seen = append(p.seen, e); p.instead != nil {
			if status, other := p.instead(e, string(body)); status != 0 {
				resp.StatusCode, body = status, []byte(other)
			}
		}
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, nil
	})
	return p
}

// take returns the exchanges about a metric since it was last called. It fails if any read raw series.
func (p *tap) take(t *testing.T, metric string) []exchange {
	t.Helper()
	all := p.seen
	p.seen = nil
	if i := slices.IndexFunc(all, func(e exchange) bool {
		return strings.HasSuffix(e.path, "/series") || strings.HasSuffix(e.path, "/read") && e.bytes > 0
	}); i >= 0 {
		t.Errorf("raw series were read: %+v", all[i])
	}
	return slices.DeleteFunc(all, func(e exchange) bool { return !strings.Contains(e.query, metric) || e.watches() })
}

func refusal(status int, kind, message string) (int, string) {
	return status, fmt.Sprintf(`{"status":"error","errorType":%q,"error":%q}`, kind, message)
}

func (r *rig) feeds() map[coverage.Feed]int {
	all := map[coverage.Feed]int{}
	for i, s := range r.sidecar.Status().States {
		if all[s.Feed]++; s.Feed != r.sidecar.Plan().States[i].Feed {
			r.t.Errorf("the status and the plan differ on the feed of %s", s.ID)
		}
	}
	return all
}

func (r *rig) expectOnlyPushDown() {
	r.t.Helper()
	if feeds := r.feeds(); len(feeds) != 1 || feeds[coverage.PushDown] == 0 {
		r.t.Errorf("the states have the feeds %v", feeds)
	}
}

// checkPushDown compares pushed-down queries with a Prometheus, in each way of asking.
func checkPushDown(t *testing.T, u *upstream) {
	t.Helper()
	queries := slices.Concat(panels(), functions)
	r := serving(t, u, asked(time.Hour, queries...))
	r.expectOnlyPushDown()
	end := u.now().Truncate(step)
	for _, q := range queries {
		r.expect("state", u.last(q, time.Hour))
		r.expect("state", between(q, end.Add(-50*time.Minute), end.Add(-7*time.Second), 2*time.Minute))
		if !strings.HasPrefix(q, "topk") && !strings.HasPrefix(q, "bottomk") { // at one instant these have an order, which no state holds
			r.expect("state", at(q, end.Add(-10*time.Minute)))
		}
		r.expect("mixed", u.last(q, 100*time.Minute))
	}
	r.expect("upstream", at(requestRate, u.now().Add(-1234*time.Millisecond)))
}

func TestPushDownEqualsTheEngine(t *testing.T) {
	u := simulated(roughFleet, history).fedBy(coverage.PushDown)
	checkPushDown(t, u)
	checkRandomWorkloads(t, u, 6)
}

func TestPushDownAsksForEachGuardedInstantOnce(t *testing.T) {
	u := simulated(steadyFleet, history).fedBy(coverage.PushDown)
	p := tapInto(u)
	r := serving(t, u, asked(time.Hour, requestRate))
	definition, times := r.sidecar.Plan().States[0].Definition, map[int64]int{}
	for _, e := range p.take(t, definition) {
		for i := range e.grid.Len {
			if times[e.grid.At(i)]++; times[e.grid.At(i)] > 1 {
				t.Errorf("the backfill asked for %d twice", e.grid.At(i))
			}
		}
	}
	if len(times) < 120 || len(times) > 130 {
		t.Errorf("%d instants were asked for an hour", len(times))
	}
	cycles := 0
	for range 100 {
		const slice = 45_000 // sealed instants are guarded a slice at a time
		sealed := r.sidecar.Status().AsOf.Add(-time.Minute).UnixMilli() / slice * slice
		r.run(3 * time.Second)
		for _, e := range p.take(t, "http_requests_total") {
			if cycles++; e.query != definition || e.grid.Start <= sealed || e.grid.Len > 5 {
				t.Fatalf("with instants sealed up to %d, it asked for %+v", sealed, e)
			}
		}
	}
	if cycles != 33 {
		t.Errorf("five minutes took %d requests, want one every 9 s", cycles)
	}
	r.settle()
	r.expect("state", u.last(requestRate, time.Hour))
}

func TestPiecesShrinkWhenRefused(t *testing.T) {
	for name, c := range map[string]struct {
		most, status  int
		kind, message string
	}{
		"points":    {40, http.StatusBadRequest, "bad_data", "exceeded maximum resolution of 40 points per timeseries"},
		"samples":   {2, http.StatusUnprocessableEntity, "execution", "query processing would load too many samples into memory in query execution"},
		"time-out":  {1, http.StatusServiceUnavailable, "timeout", "query timed out in expression evaluation"},
		"a gateway": {17, http.StatusGatewayTimeout, "", "the server did not reply"},
	} {
		t.Run(name, func(t *testing.T) {
			u, refused := simulated(steadyFleet, history).fedBy(coverage.PushDown), 0
			tapInto(u).instead = func(e exchange, _ string) (int, string) {
				if e.grid.Len <= c.most || !strings.Contains(e.query, "http_requests_total") {
					return 0, ""
				}
				if !e.watches() {
					refused++
				}
				return refusal(c.status, c.kind, c.message)
			}
			r := serving(t, u, asked(2*time.Hour, requestRate))
			r.run(2 * time.Minute)
			r.settle()
			if refused == 0 || refused > 8 {
				t.Errorf("%d pieces were refused", refused)
			}
			r.expect("state", u.last(requestRate, 2*time.Hour))
		})
	}
}

func TestNoPieceHasMorePointsThanPrometheusGives(t *testing.T) {
	u, q := simulated(synth.Shape{Services: 1, Pods: 2, Containers: 1}, 7*time.Hour).fedBy(coverage.PushDown), `sum(container_memory_bytes)`
	p, w := tapInto(u), asked(6*time.Hour, q)
	w.Queries[0].Step = time.Second
	r := serving(t, u, w)
	if pieces := p.take(t, "sum"); len(pieces) > 5 || slices.ContainsFunc(pieces, func(e exchange) bool { return e.grid.Len == 0 || e.grid.Len > 11_000 }) {
		t.Errorf("the pieces were %+v", pieces)
	}
	r.expect("state", between(q, noon.Add(-6*time.Hour), noon.Add(-3*time.Hour), time.Second))
}

func TestATooHeavyStateLeavesTheOthersAlone(t *testing.T) {
	u, memory := simulated(steadyFleet, history).fedBy(coverage.PushDown), synth.Panels[3].Query
	p := tapInto(u)
	p.instead = func(e exchange, _ string) (int, string) {
		if !strings.Contains(e.query, "rate(http") {
			return 0, ""
		}
		return refusal(http.StatusServiceUnavailable, "timeout", "query timed out in expression evaluation")
	}
	r := serving(t, u, asked(2*time.Hour, requestRate, memory))
	r.run(time.Minute)
	r.settle()
	if n := len(p.take(t, "rate(http")); n > 25 {
		t.Errorf("it was asked for %d times in a minute", n)
	}
	reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), "even one instant")
	r.expect("state", u.last(memory, 2*time.Hour))
	p.instead = nil
	r.run(3 * time.Minute)
	r.settle()
	r.expect("state", u.last(requestRate, 2*time.Hour))
}

// sealedAt reports whether any state has sealed an instant in [from, to].
func (r *rig) sealedAt(from, to time.Time) bool {
	return slices.ContainsFunc(r.sidecar.Status().States, func(s status.State) bool {
		return slices.ContainsFunc(s.Timeline, func(part status.Stretch) bool {
			return part.Status == "sealed" && !part.To.Before(from) && !part.From.After(to)
		})
	})
}

func TestWhatIsPartialOrWarnsIsNeverSealed(t *testing.T) {
	for mark, reason := range map[string]string{`"isPartial":true`: "did not answer", `"warnings":["store-1 is unhealthy"]`: "store-1"} {
		t.Run(reason, func(t *testing.T) {
			u := simulated(steadyFleet, history).fedBy(coverage.PushDown)
			p := tapInto(u)
			degraded := func(e exchange, honest string) (int, string) {
				if !strings.Contains(e.query, "rate(http") {
					return 0, ""
				}
				return http.StatusOK, "{" + mark + "," + strings.ReplaceAll(honest[1:], "svc-0", "half-of-svc-0")
			}
			config := server.Config{Workload: asked(time.Hour, requestRate), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))}
			p.instead = degraded
			r := newRig(t, u, config)
			if r.backfill(); r.sealedAt(time.Time{}, u.now()) {
				t.Errorf("the backfill sealed something: %+v", r.sidecar.Status())
			}
			reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), reason)

			p.instead = nil
			r.run(time.Minute)
			r.settle()
			before, fell := u.last(requestRate, 30*time.Minute), u.now()
			r.expect("state", before)
			p.instead = degraded
			if r.run(5 * time.Minute); r.sealedAt(fell.Add(-time.Minute), u.now()) {
				t.Errorf("a cycle sealed something: %+v", r.sidecar.Status())
			}
			r.expect("upstream", u.last(requestRate, time.Hour)) // nor is such an answer joined to what is sealed
			old := between(requestRate, time.UnixMilli(before.Grid.Start), fell.Add(-2*time.Minute), step)
			r.expect("state", old)
			if r.run(12 * time.Second); r.metric("asapd_state_withdrawals_total") > 0 {
				t.Error("the audit believed it")
			}

			p.instead = nil
			r = newRig(t, u, config)
			r.backfill()
			r.expect("state", u.last(requestRate, time.Hour))
		})
	}
}

func TestThanosLeavesOutAStoreInSilence(t *testing.T) {
	const healthy, failing = `{"name":"b:1","lastError":null,"labelSets":[{"shard":"b"}]}`, `{"name":"b:1","lastError":"refused","labelSets":[{"shard":"b"}]}`
	u, second := simulated(steadyFleet, history).fedBy(""), ","+healthy
	tapInto(u).instead = func(e exchange, honest string) (int, string) {
		switch {
		case strings.HasSuffix(e.path, "/stores"):
			return http.StatusOK, `{"status":"success","data":{"sidecar":[{"name":"a:1","lastError":null,"labelSets":[{"shard":"a"}]}` + second + `]}}`
		case strings.Contains(e.path, "/status/"):
			return http.StatusNotFound, "404 page not found"
		case second != ","+healthy:
			return http.StatusOK, strings.ReplaceAll(honest, "svc-0", "half-of-svc-0")
		}
		return 0, ""
	}
	config := server.Config{Workload: asked(time.Hour, requestRate), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))}
	r := newRig(t, u, config)
	r.backfill()
	fell, old := u.now(), between(requestRate, u.now().Truncate(step).Add(-30*time.Minute), u.now().Truncate(step).Add(-5*time.Minute), step)
	r.expect("state", old)

	second = "," + failing
	if r.run(4 * time.Minute); r.sealedAt(fell.Add(-2*time.Minute), u.now()) {
		t.Errorf("a cycle sealed something: %+v", r.sidecar.Status())
	}
	reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), "b:1 is down")
	r = newRig(t, u, config) // the same stores, so what is on disk stands
	r.run(time.Second)
	r.expect("state", old)

	for _, restart := range []bool{false, true} {
		r = newRig(t, u, server.Config{Workload: config.Workload, Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))})
		second = "" // it is forgotten
		r.backfill()
		r.run(time.Minute)
		if second = "," + healthy; restart {
			r = newRig(t, u, r.sidecar.Config)
		}
		r.run(12 * time.Second)
		r.backfill()
		r.settle()
		r.expect("state", u.last(requestRate, time.Hour))
	}
}

// asCluster makes an upstream like Mimir: under a prefix, for one tenant, without its settings or
// remote read, and with nothing to say about times before its retention.
func asCluster(t *testing.T, u *upstream, prefix, tenant string) *access.Identity {
	t.Helper()
	engine := promsim.NewServer(u.storage, u.now)
	server := httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		end, err := promapi.ParseTime(cmp.Or(r.FormValue("end"), r.FormValue("time")))
		switch {
		case r.Header.Get("X-Scope-OrgID") == "":
			http.Error(w, "no org id", http.StatusUnauthorized)
		case !strings.HasPrefix(r.URL.Path, "/api/v1/query"):
			http.NotFound(w, r)
		case r.Header.Get("X-Scope-OrgID") != tenant || err == nil && end.Before(u.now().AddDate(0, -1, 0)):
			fmt.Fprint(w, `{"status":"success","data":{"resultType":"matrix","result":[]}}`)
		default:
			engine.ServeHTTP(w, r)
		}
	})))
	t.Cleanup(server.Close)
	address, err := prom.ParseURL(server.URL + prefix + "/")
	if err != nil {
		t.Fatal(err)
	}
	id, err := access.New(address, "", tenant)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestATenantOfAClusterGetsPushDown(t *testing.T) {
	for _, prefix := range []string{"/prometheus", "/select/0/prometheus"} {
		u, subquery := simulated(steadyFleet, history), `max_over_time(sum(container_memory_bytes)[10m:])`
		id := asCluster(t, u, prefix, "team-a")
		r := &rig{upstream: u, t: t, sidecar: newServer(t, server.Config{
			Upstream: prom.NewClient(id.URL, id.Own), Tenant: id.Tenant, Now: u.now, Workload: asked(time.Hour, append(panels()[:4], subquery)...),
		})}
		r.api = promapi.New(promapi.Config{Series: r.sidecar.Series, Identity: id})
		r.backfill()
		r.run(3 * time.Minute)
		r.settle()
		r.expectOnlyPushDown()
		as := func(tenant string, q timeseries.Request) reply {
			request := post(t, u.url, q)
			request.Header.Set("X-Scope-OrgID", tenant)
			return send(t, promsim.Transport(r.api), request)
		}
		for _, text := range append(panels()[:4], subquery) {
			for source, q := range map[string]timeseries.Request{"state": u.last(text, time.Hour), "mixed": u.last(text, 2*time.Hour)} {
				got := as("team-a", q)
				if err := difference(q, got, send(t, u.transport, post(t, u.url, q)), nil); err != nil || got.source() != source {
					t.Errorf("%s under %s, from %s (%s): %v", text, prefix, got.source(), got.header.Get("X-Asap-Reason"), err)
				}
			}
		}
		if got := as("team-b", u.last(requestRate, time.Hour)); got.source() != "upstream" || got.status != http.StatusOK || strings.Contains(string(got.Data), "svc") {
			t.Errorf("another tenant got %d from %s: %.100s", got.status, got.source(), got.Data)
		}
		for _, header := range []string{"AccountID", "THANOS-TENANT"} {
			request := post(t, u.url, u.last(requestRate, time.Hour))
			request.Header.Set("X-Scope-OrgID", "team-a")
			request.Header.Set(header, "7")
			reasonHas(t, send(t, promsim.Transport(r.api), request), "another tenant")
		}
	}
}

func TestWithoutRemoteReadStatesArePushedDown(t *testing.T) {
	u := simulated(steadyFleet, history).fedBy("")
	tapInto(u).instead = func(e exchange, _ string) (int, string) {
		if strings.HasSuffix(e.path, "/read") {
			return http.StatusNotFound, "404 page not found"
		}
		return 0, ""
	}
	r := serving(t, u, asked(time.Hour, panels()...))
	r.expectOnlyPushDown()
	for _, q := range panels() {
		r.expect("state", u.last(q, time.Hour))
	}
	r = serving(t, u.fedBy(coverage.Pull), asked(time.Hour, requestRate))
	reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), "--feed pull")
}

func TestEachStateGetsTheCheaperFeed(t *testing.T) {
	u := simulated(synth.Shape{Services: 8, Pods: 12, Routes: 3, Containers: 3, Seed: 3}, history).fedBy("")
	queries := []string{`max by (service) (container_memory_bytes)`} // alone on its metric, where the others share one read
	for _, f := range []string{"rate", "irate", "increase", "changes", "resets", "deriv"} {
		queries = append(queries, `sum by (service) (`+f+`(http_requests_total[5m]))`)
	}
	r := serving(t, u, asked(time.Hour, queries...))
	for _, s := range r.sidecar.Plan().States {
		if (s.Feed == coverage.PushDown) != strings.Contains(s.Definition, "container_memory_bytes") {
			t.Errorf("%s has the feed %s", s.Definition, s.Feed)
		}
	}
	r.run(2 * time.Minute)
	r.settle()
	for _, q := range queries {
		r.expect("state", u.last(q, time.Hour))
	}
}

func TestNothingGrowsWithTheRawSeries(t *testing.T) {
	queries := []string{requestRate, synth.Panels[3].Query, synth.Panels[2].Query, `count without (pod) (container_memory_bytes)`}
	var received, held, raw [2]int64
	for i, pods := range []int{3, 30} {
		u := simulated(synth.Shape{Services: 3, Pods: pods, Routes: 2, Containers: 2, Seed: 3}, 90*time.Minute).fedBy(coverage.PushDown)
		p := tapInto(u)
		r := serving(t, u, asked(time.Hour, queries...))
		for _, q := range queries {
			r.expect("state", u.last(q, time.Hour))
		}
		r.run(time.Minute) // with audits
		for _, e := range p.take(t, "") {
			received[i] += int64(e.bytes)
		}
		held[i] = r.sidecar.Status().Bytes
		for j, s := range r.sidecar.Plan().States {
			if raw[i] = max(raw[i], s.RawSeries); int(s.Rows) != r.sidecar.Status().States[j].Series {
				t.Errorf("%s was expected to have %d series, and has %d", s.Definition, s.Rows, r.sidecar.Status().States[j].Series)
			}
		}
	}
	// How far cells and answers compress depends a little on their values.
	if raw[1] != 10*raw[0] || held[1] > held[0]*21/20 || received[1] > received[0]*11/10 {
		t.Errorf("raw series %v, bytes held %v, bytes received %v", raw, held, received)
	}
}

func TestTheCensusListsABoundedNumberOfGroups(t *testing.T) {
	const pods = 12_000
	u := emptyUpstream().fedBy(coverage.PushDown)
	for i := range pods {
		u.storage.Append(u.addSeries("m", "pod", fmt.Sprintf("%05d", i)), u.now().UnixMilli(), 1)
	}
	p, stages := tapInto(u), &planner.Planner{Upstream: planner.DefaultUpstream(), Feed: coverage.PushDown}
	stages.Statistics = prom.Statistics{Client: prom.NewClient(u.url, u), Now: u.now}
	p.instead = func(e exchange, honest string) (int, string) {
		if groups := strings.Count(honest, `"metric"`); groups > 10_000 {
			t.Errorf("%s gave %d groups", e.query, groups)
		}
		return 0, ""
	}
	w := asked(time.Hour, `max by (pod) (m)`)
	if plan, err := stages.Plan(t.Context(), w); err != nil || len(plan.States) != 1 || plan.States[0].Rows != pods || plan.States[0].RawSeries != pods {
		t.Fatalf("got %+v, %v", plan, err)
	}
	p.instead = func(exchange, string) (int, string) {
		return refusal(http.StatusUnprocessableEntity, "execution", "the query exceeded the maximum number of series")
	}
	if plan, err := stages.Plan(t.Context(), w); err != nil || len(plan.States) != 1 {
		t.Errorf("with the count refused, got %+v, %v", plan, err)
	}
}

func TestAPlanFileIsServedWithTheFeedThatIsAskedFor(t *testing.T) {
	u := simulated(steadyFleet, 8*time.Hour).fedBy(coverage.PushDown)
	pulled, err := os.ReadFile("testdata/v1/plan.json")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, u, server.Config{PlanFile: pulled})
	r.backfill()
	r.expectOnlyPushDown()
	r.expect("state", u.last(requestRate, 20*time.Minute))

	pushed, err := json.Marshal(r.sidecar.Plan())
	if err != nil {
		t.Fatal(err)
	}
	r = newRig(t, u.fedBy(""), server.Config{PlanFile: pushed})
	r.backfill()
	r.expectOnlyPushDown()
	if _, err := (&planner.Planner{Upstream: planner.DefaultUpstream(), Feed: coverage.Pull}).Load(pushed); err == nil || !strings.Contains(err.Error(), "plan again") {
		t.Errorf("pulling it: %v", err)
	}
	if _, err := (&planner.Planner{Upstream: planner.DefaultUpstream()}).Load(bytes.ReplaceAll(pushed, []byte(`"pushdown"`), []byte(`"shove"`))); err == nil {
		t.Error("an unknown feed was loaded")
	}
}
