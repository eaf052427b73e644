package promapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"
)

// pass proxies any route that is not asapd's own.
func (s *Server) pass(w http.ResponseWriter, r *http.Request) {
	switch {
	case reads(r):
		if _, err := keepBody(r); errors.Is(err, errTooLarge) {
			s.refuseBody(w)
			return
		}
		limit := s.timeLimit(r.URL.Query().Get("timeout"))
		s.forward(w, r, time.Now().Add(limit), limit, func(*http.Response) {})
	case s.AllowWrites:
		s.write(w, r)
	default:
		s.metrics.refused.WithLabelValues("write").Inc()
		Fail(w, http.StatusForbidden, "forbidden", "asapd proxies only the routes that it knows to read; start it with --allow-writes to proxy this one")
	}
}

func (s *Server) refuseBody(w http.ResponseWriter) {
	s.metrics.refused.WithLabelValues("body").Inc()
	Fail(w, http.StatusRequestEntityTooLarge, "bad_data", "the request's body is over asapd's limit of 10 MiB")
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
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			const callerLeft = 499
			if errors.Is(context.Cause(r.Context()), errNoAnswer) {
				Fail(w, http.StatusServiceUnavailable, "timeout", fmt.Sprintf("the upstream %s did not answer within the query's time limit", s.Series.Upstream.Address()))
				return
			}
			if errors.Is(err, context.Canceled) {
				Fail(w, callerLeft, "canceled", "the request was canceled")
				return
			}
			Fail(w, http.StatusBadGateway, "unavailable", fmt.Sprintf("asapd cannot reach the upstream %s: %v", s.Series.Upstream.Address(), err))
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
