package promapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"path"
	"slices"
	"strings"
	"sync"
)

// postsThatRead are the routes under /api/v1/ that take a POST and change nothing.
var postsThatRead = []string{
	"query", "query_range", "query_exemplars", "query_cost", "query_range_cost", "series", "labels", "values",
	"format_query", "parse_query", "read", "export",
}

// actsOnGet are path segments of routes that change something even on a GET, in some upstream.
var actsOnGet = []string{"admin", "write", "push", "import", "otlp", "reload", "quit", "snapshot", "internal", "debug", "flush", "shutdown"}

// reads reports whether a request leaves the upstream as it is.
func reads(r *http.Request) bool {
	clean := strings.ToLower(path.Clean(r.URL.Path))
	if matched, _ := path.Match("/api/v1/label/*/values", clean); !matched { // a label may have any name
		if slices.ContainsFunc(strings.Split(clean, "/"), func(segment string) bool { return slices.Contains(actsOnGet, segment) }) {
			return false
		}
	}
	if r.Method == http.MethodPost {
		return strings.HasPrefix(clean, "/api/v1/") && slices.Contains(postsThatRead, path.Base(clean))
	}
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
}

// pass proxies any route that is not asapd's own.
func (s *Server) pass(w http.ResponseWriter, r *http.Request) {
	if !s.AllowWrites && !reads(r) {
		s.metrics.refused.WithLabelValues("write").Inc()
		Fail(w, http.StatusForbidden, "forbidden", "asapd proxies only the routes that read; start it with --allow-writes to proxy this one")
		return
	}
	s.proxy.ServeHTTP(w, r)
}

// Upstream returns a handler that proxies what reads, past the states. It is nil without an upstream.
func (s *Server) Upstream() http.Handler {
	if s.proxy == nil {
		return nil
	}
	return http.HandlerFunc(s.pass)
}

func (s *Server) newProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery // as it came, so that a malformed one gets the upstream's error
			r.SetURL(s.Identity.URL)
			r.SetXForwarded()
		},
		ModifyResponse: func(r *http.Response) error {
			for name := range r.Header {
				if strings.HasPrefix(name, "X-Asap-") {
					delete(r.Header, name)
				}
			}
			return nil
		},
		Transport:  s.Identity,
		BufferPool: &buffers{},
		ErrorLog:   slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			const callerLeft = 499
			if errors.Is(err, context.Canceled) {
				Fail(w, callerLeft, "canceled", "the request was canceled")
				return
			}
			Fail(w, http.StatusBadGateway, "unavailable", fmt.Sprintf("asapd cannot reach the upstream %s: %v", s.Sidecar.Upstream.Address(), err))
		},
	}
}

// buffers implements [httputil.BufferPool].
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
