package promapi

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"
)

// origins remembers the CORS headers that the upstream gives to each origin. A browser discards an
// answer without them, and only the upstream knows whom it allows.
type origins struct {
	mu    sync.Mutex
	known map[string]grant
}

// grant is the upstream's CORS headers for one origin. There are none if it refuses the origin.
type grant struct {
	header http.Header
	asked  time.Time
}

const (
	grantLife     = time.Minute
	grantTimeout  = 2 * time.Second
	maxOrigins    = 256
	longestOrigin = 512
)

// allowOrigin gives an answer from states the CORS headers that the upstream's would have.
func (s *Server) allowOrigin(h http.Header, r *http.Request) {
	origin := r.Header.Get("Origin")
	if origin == "" || len(origin) > longestOrigin {
		return
	}
	o, now := &s.origins, s.Series.Now()
	o.mu.Lock()
	g := o.known[origin]
	o.mu.Unlock()
	if now.Sub(g.asked) > grantLife {
		if header, ok := s.askGrant(r); ok { // through an outage, the last grant stands
			g.header = header
		} else if g.header == nil {
			return
		}
		g.asked = now
		o.mu.Lock()
		if o.known == nil || len(o.known) >= maxOrigins {
			o.known = map[string]grant{}
		}
		o.known[origin] = g
		o.mu.Unlock()
	}
	for name, values := range g.header {
		h[name] = values
	}
	h.Add("Vary", "Origin")
}

// askGrant sends the upstream a query that costs nothing, with a caller's headers.
func (s *Server) askGrant(r *http.Request) (granted http.Header, ok bool) {
	ctx, cancel := context.WithTimeout(r.Context(), grantTimeout)
	defer cancel()
	address := s.Identity.URL.JoinPath("/api/v1/query")
	address.RawQuery = "query=1"
	ask, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return nil, false
	}
	ask.Header = r.Header.Clone()
	resp, err := s.Identity.RoundTrip(ask)
	if err != nil {
		return nil, false
	}
	defer resp.Body.Close()
	granted = http.Header{}
	for name, values := range resp.Header {
		if strings.HasPrefix(name, "Access-Control-") {
			granted[name] = values
		}
	}
	return granted, resp.StatusCode == http.StatusOK
}
