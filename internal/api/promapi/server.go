// Package promapi is Prometheus's HTTP API: queries are answered from states where they can be,
// and every other route that reads is proxied.
package promapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
)

// Config is what the API serves.
type Config struct {
	Series   *timeseries.Maintainer // nil if there is no upstream
	Identity *access.Identity       // likewise
	Gate     access.Gate
	// AllowWrites also proxies the upstream's write and admin routes.
	AllowWrites bool
	Log         *slog.Logger
	// Registry gets the API's metrics, and is what /metrics shows.
	Registry *prometheus.Registry
}

// Server is the API's handler.
type Server struct {
	Config
	mux     *http.ServeMux
	proxy   *httputil.ReverseProxy
	metrics *metrics
	origins origins
	slots   chan struct{} // one for each request in flight
}

// New returns the API.
func New(c Config) *Server {
	c.Log, c.Registry = cmp.Or(c.Log, slog.New(slog.DiscardHandler)), cmp.Or(c.Registry, prometheus.NewRegistry())
	s := &Server{Config: c, mux: http.NewServeMux(), metrics: newMetrics(c.Registry), slots: make(chan struct{}, MaxInFlight)}
	for path, text := range map[string]string{"/-/healthy": "asapd is Healthy.\n", "/-/ready": "asapd is Ready.\n"} {
		s.mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(text)) })
	}
	s.mux.Handle("/metrics", promhttp.HandlerFor(c.Registry, promhttp.HandlerOpts{}))
	s.mux.Handle("/asap/api/", http.NotFoundHandler())
	if c.Series == nil {
		s.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
			Fail(w, http.StatusServiceUnavailable, "unavailable", "asapd was started without --upstream")
		})
		return s
	}
	s.proxy = s.newProxy()
	s.mux.Handle("/", s.limited(s.pass))
	s.mux.Handle("/api/v1/query", s.limited(func(w http.ResponseWriter, r *http.Request) { s.query(w, r, true) }))
	s.mux.Handle("/api/v1/query_range", s.limited(func(w http.ResponseWriter, r *http.Request) { s.query(w, r, false) }))
	for path, of := range map[string]prom.Listed{"/api/v1/series": prom.ListedSeries, "/api/v1/labels": prom.ListedNames, "/api/v1/label/{name}/values": prom.ListedValues} {
		s.mux.Handle(path, s.limited(func(w http.ResponseWriter, r *http.Request) { s.list(w, r, of) }))
	}
	return s
}

// HandleStatus adds the routes that show the status and the plan in force.
func (s *Server) HandleStatus(current func() status.Status, plan func() *planner.Plan) {
	s.guard("GET /asap/api/status", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shown := current()
		if s.Gate.NeedsPassword(r) {
			shown = shown.WithoutMessages()
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(shown) // the caller has gone
	}), s.statusRefusal)
	s.Handle("GET /asap/api/plan", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p := plan()
		if p == nil {
			Fail(w, http.StatusServiceUnavailable, "unavailable", "there is no plan yet: "+cmp.Or(current().Trouble, "planning is under way"))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p) // likewise
	}))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.admitBrowser(w, r) {
		s.mux.ServeHTTP(w, r)
	}
}

// Fail answers with an error in Prometheus's shape.
func Fail(w http.ResponseWriter, status int, kind, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"status": "error", "errorType": kind, "error": message}) // the caller has gone
}

// The limits of the API. They are far above what dashboards send.
const (
	MaxQueryLength = 1 << 20  // bytes
	MaxBody        = 10 << 20 // bytes of a query's form, as in Prometheus
	MaxInFlight    = 1024     // requests
)

func (s *Server) limited(h http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
			h(w, r)
		default:
			s.metrics.refused.WithLabelValues("concurrency").Inc()
			w.Header().Set("Retry-After", "1")
			Fail(w, http.StatusServiceUnavailable, "unavailable", "asapd already has 1024 requests in flight, which is its limit")
		}
	})
}

var errTooLarge = errors.New("too large")

type metrics struct {
	answers   *prometheus.HistogramVec
	refused   *prometheus.CounterVec
	forwarded *prometheus.CounterVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	m := &metrics{
		answers: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "asapd_answer_duration_seconds", Help: "Time to answer a PromQL query, by where the answer came from.",
			Buckets: prometheus.ExponentialBuckets(time.Millisecond.Seconds()/4, 4, 10),
		}, []string{"source"}),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "asapd_refused_requests_total", Help: "Requests that asapd itself refused, by the limit or rule that they met.",
		}, []string{"reason"}),
		forwarded: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "asapd_forwarded_requests_total", Help: "PromQL queries that the upstream answered, wholly or in part, by the kind of reason.",
		}, []string{"source", "reason"}),
	}
	for _, source := range []string{planfile.FromState, planfile.FromBoth, planfile.FromUpstream} {
		m.answers.WithLabelValues(source)
	}
	for _, reason := range []string{"access", "body", "concurrency", "nesting", "query", "write"} {
		m.refused.WithLabelValues(reason)
	}
	m.forwarded.WithLabelValues(planfile.FromUpstream, string(routing.UnknownQuery))
	r.MustRegister(m.answers, m.refused, m.forwarded)
	return m
}
