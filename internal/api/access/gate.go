package access

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Gate is what guards the HTTP port itself, whatever the upstream lets callers see.
type Gate struct {
	// Address is where the port listens. It is nil for a handler that is called within the process.
	Address net.Addr
	// WebAuth says that callers have already been authenticated.
	WebAuth bool
	// Password is that of the PostgreSQL port, which guards the tables here too.
	Password string
	// Hosts are names under which asapd may be reached, and whose web pages may call it.
	Hosts []string
}

func (g *Gate) onLoopback() bool {
	tcp, ok := g.Address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// Exposed reports whether other machines can reach the port.
func (g *Gate) Exposed() bool { return g.Address != nil && !g.onLoopback() }

// HasPassword reports whether a request presents the password, under any user name or as a bearer token.
func (g *Gate) HasPassword(r *http.Request) bool {
	_, given, ok := r.BasicAuth()
	if !ok {
		given, ok = strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	}
	return ok && g.Password != "" && same([]string{given}, []string{g.Password})
}

// NeedsPassword reports whether a request must present the password to see the tables, and does not.
func (g *Gate) NeedsPassword(r *http.Request) bool {
	return g.Password != "" && !g.WebAuth && !g.HasPassword(r)
}

func (g *Gate) allows(host string) bool {
	return slices.ContainsFunc(g.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}

// BrowserRefusal says why a request may have been sent by another site's page, through the user's
// browser, or is empty. A port that other machines can reach leaves reading to the upstream's CORS rules.
func (g *Gate) BrowserRefusal(r *http.Request, onlyReads bool) string {
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if g.onLoopback() && !isLocalName(host) && !g.allows(host) {
		return "asapd listens on loopback, and is not known as " + host + "; if it should be, start it with --allow-host " + host
	}
	if !g.onLoopback() && onlyReads {
		return ""
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		page, err := url.Parse(origin)
		own := r.Header.Get("Sec-Fetch-Site") == "same-origin" || err == nil && page.Host != "" && strings.EqualFold(page.Host, r.Host)
		if own || err == nil && g.allows(page.Hostname()) {
			return ""
		}
		return "a page of " + origin + " may not call asapd; if it should, name its host with --allow-host"
	}
	followsLink := r.Header.Get("Sec-Fetch-Dest") == "document" && r.Method == http.MethodGet && onlyReads
	if site := r.Header.Get("Sec-Fetch-Site"); (site == "cross-site" || site == "same-site") && !followsLink {
		return "a page of another site may not call asapd"
	}
	return ""
}

// isLocalName reports whether nobody else's DNS can point a name at this machine.
func isLocalName(host string) bool {
	host = strings.TrimSuffix(host, ".")
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		host == "host.docker.internal" || host == "host.containers.internal"
}
