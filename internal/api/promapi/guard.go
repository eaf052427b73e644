package promapi

import (
	"cmp"
	"net/http"
)

// Handle adds one of asapd's own routes that show the plan. They are for the callers whom states answer.
func (s *Server) Handle(pattern string, h http.Handler) { s.guard(pattern, h, s.planRefusal) }

// HandleData adds a route that gives or takes data. As for PromQL, its caller must also name the tenant.
func (s *Server) HandleData(pattern string, h http.Handler) { s.guard(pattern, h, s.dataRefusal) }

func (s *Server) guard(pattern string, h http.Handler, refusal func(*http.Request) string) {
	s.mux.Handle(pattern, s.limited(func(w http.ResponseWriter, r *http.Request) {
		if why := refusal(r); why != "" {
			s.metrics.refused.WithLabelValues("access").Inc()
			w.Header().Set("WWW-Authenticate", `Basic realm="asapd"`)
			Fail(w, http.StatusUnauthorized, "unauthorized", why)
			return
		}
		h.ServeHTTP(w, r)
	}))
}

// stateRefusal says why states may not answer a query, or is empty if they may.
func (s *Server) stateRefusal(r *http.Request) string {
	return cmp.Or(s.viewRefusal(r), s.Identity.DataRefusal(r), s.Identity.CredentialRefusal(r))
}

func (s *Server) viewRefusal(r *http.Request) string {
	profile, _ := s.Series.Profile()
	return s.Identity.ViewRefusal(r, profile.TenantHeader)
}

// statusRefusal is for a route that shows nothing of the data.
func (s *Server) statusRefusal(r *http.Request) string {
	switch {
	case s.Identity == nil:
		return ""
	case s.Gate.HasPassword(r): // it takes the place of the upstream's credentials, as on the PostgreSQL port
		return s.viewRefusal(r)
	}
	return cmp.Or(s.viewRefusal(r), s.Identity.CredentialRefusal(r))
}

func (s *Server) planRefusal(r *http.Request) string {
	if s.Gate.NeedsPassword(r) {
		return "the password of --pg-password-file guards this route too; send it by basic authentication, with any user name"
	}
	return s.statusRefusal(r)
}

func (s *Server) dataRefusal(r *http.Request) string {
	if why := s.planRefusal(r); why != "" {
		return why
	}
	authenticates := s.Gate.WebAuth || s.Gate.Password != "" || s.Identity != nil && s.Identity.HasSecret()
	if s.Gate.Exposed() && !authenticates {
		return "other machines can reach this port, so this route needs authentication; start asapd with --web-config or --pg-password-file"
	}
	if s.Identity == nil {
		return ""
	}
	return s.Identity.DataRefusal(r)
}

// admitBrowser refuses what another site's page may have sent. It reports whether the request may go on.
func (s *Server) admitBrowser(w http.ResponseWriter, r *http.Request) bool {
	if r.URL.Path == "/-/healthy" || r.URL.Path == "/-/ready" {
		return true
	}
	showsPlan := r.Method == http.MethodGet && isOwnRoute(r)
	why := s.Gate.BrowserRefusal(r, showsPlan || reads(r))
	if why != "" {
		s.metrics.refused.WithLabelValues("access").Inc()
		Fail(w, http.StatusForbidden, "forbidden", why)
	}
	return why == ""
}

func isOwnRoute(r *http.Request) bool {
	return matchesAny([]string{"/asap", "/asap/", "/metrics"}, r.URL.Path)
}
