package promtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var roughFleet = synth.Shape{Services: 4, Pods: 4, Routes: 2, Containers: 2, Rough: true, Seed: 7}

const step = 30 * time.Second

// clock is a time that the test moves.
type clock struct{ ms atomic.Int64 }

func newClock(t time.Time) *clock {
	c := &clock{}
	c.ms.Store(t.UnixMilli())
	return c
}

func (c *clock) now() time.Time          { return time.UnixMilli(c.ms.Load()) }
func (c *clock) advance(d time.Duration) { c.ms.Add(d.Milliseconds()) }

// upstream is a Prometheus, and the time that its data reaches.
type upstream struct {
	*clock
	url       *url.URL
	transport http.RoundTripper
	down      atomic.Bool
	// feed is what sidecars in front of it are started with. Most tests are of what is computed here, so they pull.
	feed coverage.Feed

	// Only for one in this process.
	storage *promsim.Storage
	fleet   *synth.Fleet
	scraped time.Time
}

func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	if u.down.Load() {
		return nil, errors.New("connection refused")
	}
	return u.transport.RoundTrip(r)
}

var noon = time.Date(2026, 3, 1, 12, 0, 7, 0, time.UTC)

func emptyUpstream() *upstream {
	u := &upstream{clock: newClock(noon), url: &url.URL{Scheme: "http", Host: "upstream.invalid"}, storage: &promsim.Storage{}, feed: coverage.Pull}
	u.transport = promsim.Transport(promsim.NewServer(u.storage, u.now))
	return u
}

// simulated returns an upstream in this process with some history of a fleet.
func simulated(shape synth.Shape, history time.Duration) *upstream {
	u := emptyUpstream()
	u.fleet, u.scraped = synth.NewFleet(shape), noon.Add(-history).Truncate(synth.Interval)
	u.storage.Add(u.fleet.Series...)
	u.pass(0)
	return u
}

func (u *upstream) fedBy(feed coverage.Feed) *upstream {
	u.feed = feed
	return u
}

func eachFeed(t *testing.T, test func(t *testing.T, feed coverage.Feed)) {
	t.Helper()
	for _, feed := range []coverage.Feed{coverage.Pull, coverage.PushDown} {
		t.Run(string(feed), func(t *testing.T) { test(t, feed) })
	}
}

func (u *upstream) addSeries(name string, pairs ...string) int {
	return u.storage.Add(labels.FromStrings(append(pairs, "__name__", name)...))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// formOf returns the form in a request's body, which it leaves to be read again.
func formOf(r *http.Request) url.Values {
	if r.Body == nil {
		return nil
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	form, _ := url.ParseQuery(string(body))
	return form
}

func withForm(r *http.Request, form url.Values) *http.Request {
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(strings.NewReader(form.Encode()))
	return r
}

// pass lets time pass, with its scrapes.
func (u *upstream) pass(d time.Duration) {
	for u.advance(d); u.fleet != nil && !u.scraped.Add(synth.Interval).After(u.now()); {
		u.scraped = u.scraped.Add(synth.Interval)
		u.fleet.Scrape(u.scraped.UnixMilli(), u.storage.Append)
	}
}

// last returns the request for a query over the last stretch of time, as Grafana aligns it.
func (u *upstream) last(query string, span time.Duration) timeseries.Request {
	end := u.now().Truncate(step)
	return between(query, end.Add(-span), end, step)
}

func between(query string, start, end time.Time, step time.Duration) timeseries.Request {
	return timeseries.Request{Query: query, Grid: series.NewGrid(start.UnixMilli(), end.UnixMilli(), step.Milliseconds()), End: end.UnixMilli()}
}

func at(query string, t time.Time) timeseries.Request {
	return timeseries.Request{Query: query, Grid: series.Instant(t.UnixMilli()), End: t.UnixMilli(), Instant: true}
}

// asked returns a workload that asks each query so often that a state always pays.
func asked(span time.Duration, queries ...string) *workload.Workload {
	w := &workload.Workload{}
	for i, q := range queries {
		w.Queries = append(w.Queries, workload.Query{
			Name: fmt.Sprint("q", i, "-", span), Language: workload.PromQL, Text: q, Every: 100 * time.Millisecond, Range: span, Step: step,
		})
	}
	return w
}

// rig is a sidecar in front of an upstream.
type rig struct {
	*upstream
	t       *testing.T
	sidecar *server.Server
	api     *promapi.Server
}

func newServer(t *testing.T, c server.Config) *server.Server {
	t.Helper()
	s, err := server.New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newRig(t *testing.T, u *upstream, c server.Config) *rig {
	t.Helper()
	c.Upstream, c.Now, c.Feed = prom.NewClient(u.url, u), u.now, u.feed
	r := &rig{upstream: u, t: t, sidecar: newServer(t, c)}
	r.api = promapi.New(promapi.Config{Series: r.sidecar.Series, Identity: access.Anonymous(u.url, u)})
	r.api.HandleInvalidate(nil)
	r.sidecar.Register(r.api.Registry)
	return r
}

// serving returns a rig whose states are backfilled.
func serving(t *testing.T, u *upstream, w *workload.Workload) *rig {
	t.Helper()
	r := newRig(t, u, server.Config{Workload: w})
	r.backfill()
	return r
}

func (r *rig) backfill() {
	r.t.Helper()
	if err := r.sidecar.Backfill(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
}

// run lets time pass with the sidecar at work.
func (r *rig) run(d time.Duration) {
	r.t.Helper()
	const tick = 3 * time.Second
	for ; d > 0; d -= tick {
		r.pass(min(d, tick))
		if err := r.sidecar.CatchUp(r.t.Context()); err != nil {
			r.t.Fatal(err)
		}
	}
}

// reply is an answer of the HTTP API.
type reply struct {
	status          int
	header          http.Header
	took            time.Duration
	Data            json.RawMessage
	Error           string
	Type            string `json:"errorType"`
	Warnings, Infos []string
}

func (r reply) source() string { return r.header.Get("X-Asap-Source") }

func send(t *testing.T, through http.RoundTripper, r *http.Request) (out reply) {
	t.Helper()
	began := time.Now()
	resp, err := through.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	out.status, out.header, out.took = resp.StatusCode, resp.Header, time.Since(began)
	if err := errors.Join(err, json.Unmarshal(body, &out)); err != nil {
		t.Fatalf("%s: %v: %s", r.URL, err, body)
	}
	return out
}

func post(t *testing.T, base *url.URL, r timeseries.Request) *http.Request {
	t.Helper()
	path, form := "/api/v1/query", url.Values{"query": {r.Query}, "time": {prom.Seconds(r.End)}}
	if !r.Instant {
		path, form = "/api/v1/query_range", url.Values{
			"query": {r.Query}, "start": {prom.Seconds(r.Grid.Start)}, "end": {prom.Seconds(r.End)}, "step": {fmt.Sprint(r.Grid.Step, "ms")},
		}
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, base.String()+path, strings.NewReader(form.Encode()))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request
}

func (r *rig) ask(q timeseries.Request) reply {
	r.t.Helper()
	return send(r.t, promsim.Transport(r.api), post(r.t, &url.URL{Scheme: "http", Host: "asapd.invalid"}, q))
}

// errUndecided says that two answers differ, but rounding or a tie may be all that is behind it.
var errUndecided = errors.New("undecided")

// errOrder says that two answers are equal but for the order of their series.
var errOrder = errors.New("the series come in another order")

// difference says how an answer differs from the reference's, or is nil.
func difference(q timeseries.Request, got, want reply, rule func(*equal.Rule)) error {
	if got.status != want.status || got.Type != want.Type || got.Error != want.Error && want.status == http.StatusBadRequest {
		return fmt.Errorf("got %d %s %q, want %d %s %q", got.status, got.Type, got.Error, want.status, want.Type, want.Error)
	}
	if slices.Sort(got.Warnings); !slices.Equal(got.Warnings, slices.Sorted(slices.Values(want.Warnings))) {
		return fmt.Errorf("got the warnings %q, want %q", got.Warnings, want.Warnings)
	}
	if want.status != http.StatusOK || string(got.Data) == string(want.Data) {
		return nil
	}
	var shapes [2]struct{ ResultType string }
	lowered, err := promql.Lower(q.Query, promql.Options{})
	ours, oursErr := prom.ParseData(got.Data, q.Grid)
	theirs, theirsErr := prom.ParseData(want.Data, q.Grid)
	if err := errors.Join(err, oursErr, theirsErr, json.Unmarshal(got.Data, &shapes[0]), json.Unmarshal(want.Data, &shapes[1])); err != nil {
		return err
	}
	if shapes[0] != shapes[1] {
		return fmt.Errorf("got a %s, want a %s", shapes[0].ResultType, shapes[1].ResultType)
	}
	r := equal.For(lowered.Root, ir.Guarantee{})
	if rule != nil {
		rule(&r)
	}
	if _, err = r.Compare(ours, theirs); err != nil && r.Fragile {
		return fmt.Errorf("%w: %w", errUndecided, err)
	}
	if err == nil && !q.Instant && !r.Ties && len(r.Thresholds) == 0 &&
		!slices.EqualFunc(ours.Series, theirs.Series, func(a, b series.Series) bool { return a.Labels == b.Labels }) {
		return errOrder
	}
	return err
}

// Besides the values of X-Asap-Source, these say how a request is answered that the planned states cannot answer.
const (
	// bySamples is computed here, from samples that are held or read.
	bySamples = "samples"
	// missed is that, or forwarded if the cost model finds that quicker.
	missed = "samples or upstream"
	// anywhere has only to be right.
	anywhere = "anywhere"
)

// unplanned returns where the answer to a range comes from if no state covers it.
func (u *upstream) unplanned() string {
	if u.feed == coverage.PushDown {
		return "upstream"
	}
	return bySamples
}

// askFrom asks, and returns the X-Asap-Source that the answer must have to be from a source.
func (r *rig) askFrom(source string, q timeseries.Request) (_ reply, header string) {
	r.t.Helper()
	if source != bySamples && source != missed {
		got := r.ask(q)
		if source == anywhere {
			return got, got.source()
		}
		return got, source
	}
	const counter = "asapd_answers_from_samples_total"
	before := r.metric(counter)
	got := r.ask(q)
	if r.metric(counter) > before || source == missed && got.source() == "upstream" {
		return got, got.source()
	}
	return got, source
}

// expect asks both the sidecar and the upstream, and fails unless they agree and the source is the one named.
func (r *rig) expect(source string, q timeseries.Request) reply {
	r.t.Helper()
	got, source := r.askFrom(source, q)
	if err := difference(q, got, send(r.t, r.transport, post(r.t, r.url, q)), nil); err != nil {
		r.t.Errorf("%s, from %s: %v", q.Query, got.source(), err)
	}
	if got.source() != source || got.header.Get("X-Asap-Guarantee") != "exact" {
		r.t.Errorf("%s came from %s (%s), %s; want from %s, exact", q.Query, got.source(), got.header.Get("X-Asap-Reason"), got.header.Get("X-Asap-Guarantee"), source)
	}
	if (got.header.Get("X-Asap-As-Of") == "") != (source == "upstream") || (got.header.Get("X-Asap-Reason") == "") != (source == "state") {
		r.t.Errorf("%s has the headers %v", q.Query, got.header)
	}
	return got
}

const shared = "../../../../shared"

func readShared(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(shared + "/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("../shared/%s is not there", name)
	} else if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
