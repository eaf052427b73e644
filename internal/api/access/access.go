// Package access decides who a caller is to the upstream, and whether states may answer them.
//
// States hold what the upstream showed to one identity. With web authentication on, every caller
// has passed it and acts as that identity. With it off, states answer only callers who present the
// same credentials, and everyone else is forwarded with their own, never with ours.
package access

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/common/config"
)

// TenantHeader names the tenant in Mimir, Cortex and Loki.
const TenantHeader = "X-Scope-Orgid"

// otherTenantHeaders name the tenant in Thanos, and in a VictoriaMetrics cluster unless the path does.
var otherTenantHeaders = []string{"THANOS-TENANT", "AccountID", "ProjectID"}

// labelPolicyHeader restricts the series that Mimir shows. Grafana adds it for a team's rules.
const labelPolicyHeader = "X-Prom-Label-Policy"

// Identity is how asapd presents itself to the upstream.
type Identity struct {
	URL    *url.URL // without credentials
	Tenant string
	// Own sends requests as this identity. Bare has the same TLS roots and proxy, and no credentials.
	Own, Bare http.RoundTripper
	// WebAuth says that callers have already been authenticated.
	WebAuth bool
	// Headers names further headers that change what the upstream lets a caller see.
	Headers []string
	// Parameters are those that Grafana's data source adds to each request.
	Parameters url.Values

	config   config.HTTPClientConfig
	replicas *replicas // nil if there are none
}

// Anonymous returns the identity without credentials that uses a given transport.
func Anonymous(upstream *url.URL, transport http.RoundTripper) *Identity {
	return &Identity{URL: upstream, Own: transport, Bare: transport}
}

// New returns the identity that an upstream's URL, a file in Prometheus's HTTP client format (if
// any) and a tenant (if any) describe together.
func New(upstream *url.URL, configFile, tenant string) (*Identity, error) {
	id := &Identity{URL: new(*upstream), Tenant: tenant, config: config.DefaultHTTPClientConfig}
	if configFile != "" {
		loaded, _, err := config.LoadHTTPConfigFile(configFile)
		if err != nil {
			return nil, fmt.Errorf("%s: %s", configFile, withoutValues(err))
		}
		id.config = *loaded
	}
	if user := upstream.User; user != nil {
		password, _ := user.Password()
		id.URL.User, id.config.BasicAuth = nil, &config.BasicAuth{Username: user.Username(), Password: config.Secret(password)}
	}
	if err := id.config.Validate(); err != nil {
		return nil, fmt.Errorf("the upstream's credentials: %w", err)
	}
	if id.config.HTTPHeaders != nil {
		for name, h := range id.config.HTTPHeaders.Headers {
			if http.CanonicalHeaderKey(name) == TenantHeader {
				id.Tenant = cmp.Or(tenant, strings.Join(values(h), "|"))
				delete(id.config.HTTPHeaders.Headers, name)
			}
		}
	}
	own, err := config.NewRoundTripperFromConfig(id.config, "asapd")
	if err != nil {
		return nil, fmt.Errorf("the upstream's client configuration: %w", err)
	}
	tls := id.config.TLSConfig
	tls.Cert, tls.CertFile, tls.Key, tls.KeyFile = "", "", "", ""
	id.Own = withTenant{own, id.Tenant}
	id.Bare, err = config.NewRoundTripperFromConfig(config.HTTPClientConfig{TLSConfig: tls, ProxyConfig: id.config.ProxyConfig, EnableHTTP2: id.config.EnableHTTP2}, "asapd")
	return id, err
}

// withoutValues drops what a YAML error quotes from the file, which may be a secret.
func withoutValues(err error) string {
	parts := strings.Split(err.Error(), "`")
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "…"
	}
	return strings.Join(parts, "")
}

type withTenant struct {
	next   http.RoundTripper
	tenant string
}

func (t withTenant) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.tenant != "" && len(r.Header[TenantHeader]) == 0 {
		r = r.Clone(r.Context())
		r.Header.Set(TenantHeader, t.tenant)
	}
	return t.next.RoundTrip(r)
}

// secret returns a value that is given in place or in a file. Files are read each time, as the
// client does, so that both follow a rotation. One that cannot be read matches nothing.
func secret(inline, file string) string {
	if file == "" {
		return inline
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "\x00unreadable"
	}
	return strings.TrimSpace(string(content))
}

func values(h config.Header) []string {
	all := slices.Clone(h.Values)
	for _, s := range h.Secrets {
		all = append(all, string(s))
	}
	for _, file := range h.Files {
		all = append(all, secret("", file))
	}
	return all
}

// header returns what the configuration sends under a name.
func (id *Identity) header(name string) []string {
	if id.config.HTTPHeaders != nil {
		for configured, h := range id.config.HTTPHeaders.Headers {
			if strings.EqualFold(configured, name) {
				return values(h)
			}
		}
	}
	return nil
}

func (id *Identity) authorization() []string {
	switch basic, token := id.config.BasicAuth, id.config.Authorization; {
	case basic != nil:
		pair := secret(basic.Username, basic.UsernameFile) + ":" + secret(string(basic.Password), basic.PasswordFile)
		return []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(pair))}
	case token != nil:
		return []string{token.Type + " " + secret(string(token.Credentials), token.CredentialsFile)}
	}
	return nil
}

// Digest returns a text that changes with the credentials, and is slow to guess them from.
func (id *Identity) Digest() (string, error) {
	parts := append(id.authorization(), secret(id.config.TLSConfig.Cert, id.config.TLSConfig.CertFile))
	if o := id.config.OAuth2; o != nil {
		parts = append(parts, o.TokenURL, o.ClientID)
	}
	if h := id.config.HTTPHeaders; h != nil {
		for _, name := range slices.Sorted(maps.Keys(h.Headers)) {
			parts = append(parts, values(h.Headers[name])...)
		}
	}
	if selecting := id.selecting(); len(selecting) > 0 {
		parts = append(parts, selecting.Encode())
	}
	all := strings.Join(parts, "\n")
	if all == "" {
		return "", nil
	}
	const rounds = 200_000
	digest, err := pbkdf2.Key(sha256.New, all, []byte("asapd "+id.URL.Host), rounds, 16)
	return hex.EncodeToString(digest), err
}

func same(a, b []string) bool {
	return subtle.ConstantTimeCompare([]byte(strings.Join(a, "\n")), []byte(strings.Join(b, "\n"))) == 1
}

// HasSecret reports whether the upstream is read with credentials.
func (id *Identity) HasSecret() bool {
	if id.config.HTTPHeaders != nil {
		for _, h := range id.config.HTTPHeaders.Headers {
			if len(h.Secrets)+len(h.Files) > 0 {
				return true
			}
		}
	}
	return len(id.authorization()) > 0 || id.hasCertificateOrOAuth()
}

func (id *Identity) hasCertificateOrOAuth() bool {
	return id.config.OAuth2 != nil || id.config.TLSConfig.Cert != "" || id.config.TLSConfig.CertFile != ""
}

// differs reports whether a request has a header, with another value than the states were built with.
func (id *Identity) differs(r *http.Request, name string) bool {
	sent := r.Header.Values(name)
	return len(sent) > 0 && !same(sent, id.header(name))
}

// ViewRefusal says why the upstream may show a request's caller other series than the states hold,
// or is empty. The upstream's flags may name a header of its own for the tenant.
func (id *Identity) ViewRefusal(r *http.Request, tenantHeader string) string {
	const otherTenant = "the states belong to another tenant"
	if tenants := r.Header[TenantHeader]; len(tenants) > 0 && !same(tenants, []string{id.Tenant}) {
		return otherTenant
	}
	differs := func(name string) bool { return !strings.EqualFold(name, TenantHeader) && id.differs(r, name) }
	if differs(tenantHeader) || slices.ContainsFunc(otherTenantHeaders, differs) {
		return otherTenant
	}
	for _, name := range append([]string{labelPolicyHeader}, id.Headers...) {
		if differs(name) {
			return "the header " + name + " may change what the caller sees"
		}
	}
	return ""
}

// DataRefusal adds to [Identity.ViewRefusal] what the page cannot ask of a browser, which names no
// tenant and sends the cookies of everything else on the same host.
func (id *Identity) DataRefusal(r *http.Request) string {
	if id.Tenant != "" && len(r.Header[TenantHeader]) == 0 && !id.WebAuth {
		return "the states belong to a tenant, and the request names none"
	}
	if id.differs(r, "Cookie") {
		return "a cookie may change what the caller sees"
	}
	return ""
}

// CredentialRefusal says why a request lacks the credentials that the states were built with, or is empty.
func (id *Identity) CredentialRefusal(r *http.Request) string {
	if id.WebAuth {
		return ""
	}
	if id.hasCertificateOrOAuth() {
		return "the states were built with credentials that a caller cannot present; turn web authentication on"
	}
	presented := same(r.Header["Authorization"], id.authorization())
	if id.config.HTTPHeaders != nil {
		for name, h := range id.config.HTTPHeaders.Headers {
			presented = same(r.Header.Values(name), values(h)) && presented
		}
	}
	if !presented {
		return "the states were built with other credentials"
	}
	return ""
}

// RoundTrip sends a caller's request on to the upstream.
func (id *Identity) RoundTrip(r *http.Request) (*http.Response, error) {
	if !id.WebAuth {
		return id.Bare.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	r.Header.Del("Authorization") // it was meant for us
	return id.Own.RoundTrip(r)
}
