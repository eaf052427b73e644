package promapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"go.uber.org/goleak"

	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	now   = time.Unix(1_772_366_400, 0)
	panel = "/api/v1/query_range?" + url.Values{"query": {synth.Panels[0].Query}, "start": {"1772364600"}, "end": {"1772366400"}, "step": {"30"}}.Encode()
)

const allowedOrigin = "https://dashboards.invalid"

// fixture is the API in front of an upstream that records what it is sent.
type fixture struct {
	*Server
	mu   sync.Mutex
	last *http.Request
	hang chan struct{} // closed when a request that hangs has been cancelled
}

func newFixture(t *testing.T, userinfo *url.Userinfo, clientConfig, tenant string, webAuth bool) *fixture {
	t.Helper()
	storage, fleet := &promsim.Storage{}, synth.NewFleet(synth.Shape{Services: 3, Pods: 3, Routes: 2})
	storage.Add(fleet.Series...)
	for at := now.Add(-time.Hour); !at.After(now); at = at.Add(synth.Interval) {
		fleet.Scrape(at.UnixMilli(), storage.Append)
	}
	clock := func() time.Time { return now }
	f, prometheus := &fixture{hang: make(chan struct{})}, promsim.NewServer(storage, clock)
	prometheus.HandleFunc("/api/v1/status/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done(); close(f.hang) })
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.last = r.Clone(context.Background())
		f.mu.Unlock()
		w.Header().Set("X-Asap-Source", "forged")
		if r.Header.Get("Origin") == allowedOrigin {
			w.Header().Set("Access-Control-Allow-Origin", allowedOrigin)
		}
		http.StripPrefix("/prefix", prometheus).ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	address, _ := url.Parse(upstream.URL + "/prefix")
	address.User = userinfo
	if clientConfig != "" {
		file := filepath.Join(t.TempDir(), "client.yaml")
		if err := os.WriteFile(file, []byte(clientConfig), 0o600); err != nil {
			t.Fatal(err)
		}
		clientConfig = file
	}
	id, err := access.New(address, clientConfig, tenant)
	if err != nil {
		t.Fatal(err)
	}
	id.WebAuth = webAuth
	s, err := server.New(t.Context(), server.Config{Upstream: prom.NewClient(id.URL, id.Own), Tenant: id.Tenant, Now: clock, Workload: &workload.Workload{Queries: []workload.Query{
		{Name: "q", Language: workload.PromQL, Text: synth.Panels[0].Query, Every: time.Second, Range: 30 * time.Minute, Step: 30 * time.Second},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Backfill(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.Server = New(Config{Series: s.Series, Identity: id})
	f.HandleStatus(s.Status, s.Plan)
	return f
}

// do returns the answer, and the request that reached the upstream, if one did.
func (f *fixture) do(t *testing.T, method, target string, body io.Reader, headers ...string) (*httptest.ResponseRecorder, *http.Request) {
	t.Helper()
	r, w := httptest.NewRequestWithContext(t.Context(), method, target, body), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		if headers[i+1] != "" {
			r.Header.Set(headers[i], headers[i+1])
		}
	}
	f.mu.Lock()
	f.last = nil
	f.mu.Unlock()
	f.ServeHTTP(w, r)
	f.mu.Lock()
	defer f.mu.Unlock()
	return w, f.last
}

func TestWhoIsAnsweredFromStates(t *testing.T) {
	const ours, theirs, token = "Basic YWRtaW46czNjcmV0", "Basic Z3Vlc3Q6eA==", "authorization: {credentials: s3cret}"
	admin := url.UserPassword("admin", "s3cret")
	for name, c := range map[string]struct {
		user           *url.Userinfo
		config, tenant string
		webAuth        bool
		sends, names   string // the caller's credentials and tenant
		source         string
		forwardedWith  string
	}{
		"no credentials anywhere":          {source: "state"},
		"a caller with their own":          {sends: theirs, source: "upstream", forwardedWith: theirs},
		"the same password":                {user: admin, sends: ours, source: "state"},
		"another password":                 {user: admin, sends: theirs, source: "upstream", forwardedWith: theirs},
		"a stranger":                       {user: admin, source: "upstream"},
		"the same token":                   {config: token, sends: "Bearer s3cret", source: "state"},
		"a stranger, with a token":         {config: token, source: "upstream"},
		"a secret header is missing":       {config: "http_headers: {X-Key: {secrets: [s3cret]}}", source: "upstream"},
		"web authentication":               {user: admin, webAuth: true, sends: theirs, source: "state"},
		"the same tenant":                  {tenant: "a", names: "a", source: "state"},
		"no tenant named":                  {tenant: "a", source: "upstream"},
		"another tenant":                   {tenant: "a", names: "b", source: "upstream"},
		"a tenant where we have none":      {names: "b", source: "upstream"},
		"a tenant in the client's headers": {config: "http_headers: {x-scope-orgid: {values: [a]}}", names: "b", source: "upstream"},
		"another tenant, authenticated":    {user: admin, tenant: "a", webAuth: true, sends: theirs, names: "b", source: "upstream", forwardedWith: ours},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.user, c.config, c.tenant, c.webAuth)
			w, sent := f.do(t, http.MethodGet, panel, nil, "Authorization", c.sends, "X-Scope-OrgID", c.names)
			if got := w.Header().Values("X-Asap-Source"); w.Code != http.StatusOK || len(got) != 1 || got[0] != c.source || (sent == nil) != (c.source == "state") {
				t.Fatalf("got %d from %v", w.Code, got)
			}
			if sent != nil && (sent.Header.Get("Authorization") != c.forwardedWith || sent.Header.Get("X-Scope-OrgID") != c.names || sent.Header.Get("X-Key") != "") {
				t.Errorf("forwarded with %v", sent.Header)
			}
			f.HandleData("GET /asap/data", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			if w, _ := f.do(t, http.MethodGet, "/asap/data", nil, "Authorization", c.sends, "X-Scope-OrgID", c.names); (w.Code == http.StatusOK) != (c.source == "state") {
				t.Errorf("a route with data gave %d", w.Code)
			}
			for _, route := range []string{"/asap/api/status", "/asap/api/plan"} {
				w, _ := f.do(t, http.MethodGet, route, nil, "Authorization", c.sends, "X-Scope-OrgID", c.names)
				if open := c.source == "state" || name == "no tenant named"; (w.Code == http.StatusOK) != open || strings.Contains(w.Body.String(), "s3cret") {
					t.Errorf("%s gave %d: %.200s", route, w.Code, w.Body)
				}
			}
		})
	}
}

func TestOnlyRoutesThatReadAreProxied(t *testing.T) {
	f := newFixture(t, nil, "", "", false)
	for route, proxied := range map[string]bool{
		"GET /api/v1/status/buildinfo": true, "POST /api/v1/series": true, "POST /api/v1/labels": true, "GET /api/v1/label/admin/values": true,
		"GET /federate": true, "GET /graph": true, "OPTIONS /api/v1/query": true,
		"POST /api/v1/search/label_values": true, "POST /api/v1/cardinality/label_names": true, "GET /vmui/index.html": true,
		"GET /tags/delSeries?path=a": false, "GET /tags/tagSeries?path=a": false, "GET /prometheus/tags/delSeries": false, "GET /unheard/of": false,
		"GET /api/v1/notifications/../admin/tsdb/delete_series": false, "GET /static/%2e%2e/tags/delSeries": false, "GET /api/v1/status/../admin": false,
		"POST /api/v1/write": false, "POST /api/v1/otlp/v1/metrics": false, "POST /-/reload": false, "PUT /-/quit": false, "GET /-/quit": false,
		"POST /api/v1/admin/tsdb/delete_series": false, "GET /api/v1/admin/tsdb/delete_series": false, "GET /api/v1/%61dmin/tsdb/snapshot": false,
		"DELETE /api/v1/series": false, "DELETE /api/v1/query": false, "GET /debug/pprof/heap": false, "GET /-/healthy": false, "GET /metrics": false,
	} {
		method, path, _ := strings.Cut(route, " ")
		if w, sent := f.do(t, method, path, nil); (sent != nil) != proxied || !proxied && w.Code != http.StatusForbidden && w.Code >= http.StatusBadRequest {
			t.Errorf("%s: status %d, proxied %v", route, w.Code, sent != nil)
		}
	}
	f.AllowWrites = true
	if _, sent := f.do(t, http.MethodPost, "/api/v1/write", nil); sent == nil || sent.URL.Path != "/prefix/api/v1/write" {
		t.Errorf("with writes allowed, the upstream got %v", sent)
	}
}

func TestWhatMayChangeAnAnswerIsForwarded(t *testing.T) {
	f := newFixture(t, nil, "", "", false)
	for suffix, source := range map[string]string{
		"": "state", "&timeout=5s": "state", "&limit=0": "state", "&stats=": "state",
		"&limit=1": "upstream", "&stats=all": "upstream", "&lookback_delta=1m": "upstream", "&timeout=soon": "upstream", "&a%0d%0ab=1": "upstream", "&%zz": "upstream",
	} {
		w, _ := f.do(t, http.MethodGet, panel+suffix, nil)
		if reason := w.Header().Get("X-Asap-Reason"); w.Header().Get("X-Asap-Source") != source || strings.ContainsAny(reason, "\r\n") {
			t.Errorf("%q came from %s: %q", suffix, w.Header().Get("X-Asap-Source"), reason)
		}
	}
	if w, _ := f.do(t, http.MethodGet, panel, nil, "X-Prometheus-Use-Start-Timestamps", "true"); w.Header().Get("X-Asap-Source") != "upstream" {
		t.Error("a header of Prometheus's was ignored")
	}
}

func TestLimits(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	f := newFixture(t, nil, "", "", false)
	var bomb bytes.Buffer
	z := gzip.NewWriter(&bomb)
	if _, err := z.Write(make([]byte, 2*MaxBody)); errors.Join(err, z.Close()) != nil {
		t.Fatal(err)
	}
	nested := func(n int) string { return "query=" + strings.Repeat("(", n) + "1" + strings.Repeat(")", n) }
	for name, c := range map[string]struct {
		body, encoding string
		status         int
		says           string
	}{
		"a long query":  {body: "query=" + strings.Repeat("1", MaxQueryLength+1), status: http.StatusBadRequest, says: "1 MiB"},
		"a deep query":  {body: nested(100_000), status: http.StatusBadRequest, says: "nested"},
		"a large body":  {body: strings.Repeat("x", MaxBody+1), status: http.StatusRequestEntityTooLarge, says: "10 MiB"},
		"a packed body": {body: bomb.String(), encoding: "gzip", status: http.StatusRequestEntityTooLarge, says: "10 MiB"},
	} {
		w, sent := f.do(t, http.MethodPost, "/api/v1/query", strings.NewReader(c.body), "Content-Type", form, "Content-Encoding", c.encoding)
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.says) || sent != nil {
			t.Errorf("%s: got %d %.200s", name, w.Code, w.Body)
		}
	}
	if w, _ := f.do(t, http.MethodPost, "/api/v1/query", strings.NewReader(nested(200)), "Content-Type", form); w.Code != http.StatusOK {
		t.Errorf("200 parentheses: got %d %s", w.Code, w.Body)
	}
	for range MaxInFlight {
		f.slots <- struct{}{}
	}
	if w, _ := f.do(t, http.MethodGet, panel, nil); w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), "in flight") {
		t.Errorf("with no slot free: got %d %s", w.Code, w.Body)
	}
	if w, _ := f.do(t, http.MethodGet, "/-/healthy", nil); w.Code != http.StatusOK {
		t.Errorf("the health check needs no slot, and got %d", w.Code)
	}
}

func TestCancellationReachesTheUpstream(t *testing.T) {
	f := newFixture(t, nil, "", "", false)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for reached := false; !reached; time.Sleep(time.Millisecond) {
			f.mu.Lock()
			reached = strings.HasSuffix(f.last.URL.Path, "/api/v1/status/hang")
			f.mu.Unlock()
		}
		cancel()
	}()
	f.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/v1/status/hang", nil))
	select {
	case <-f.hang:
	case <-time.After(10 * time.Second):
		t.Error("the upstream's request went on after the caller had gone")
	}
}

func TestAnswersAreCompressedOffLoopback(t *testing.T) {
	f := newFixture(t, nil, "", "", false)
	plain, _ := f.do(t, http.MethodGet, panel, nil, "Accept-Encoding", "gzip;q=0")
	packed, _ := f.do(t, http.MethodGet, panel, nil, "Accept-Encoding", "br, gzip")
	z, err := gzip.NewReader(packed.Body)
	if err != nil {
		t.Fatal(err)
	}
	if body, err := io.ReadAll(z); err != nil || !bytes.Equal(body, plain.Body.Bytes()) {
		t.Errorf("the compressed answer differs: %v", err)
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add("query=up&start=1&end=2026-03-01T00:00:00Z&step=1y", false)
	f.Add("time=-1.0005", true)
	f.Fuzz(func(t *testing.T, query string, instant bool) {
		form, _ := url.ParseQuery(query)
		r, err := ParseRequest(form, instant, now)
		if err == nil && (r.Grid.Len < 1 || r.Grid.Len > MaxSteps+2 || r.Grid.Step < 1 || r.Grid.End() > r.End) {
			t.Errorf("%q gave %+v", query, r)
		}
	})
}
