package promapi

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/api/access"
)

const dataRoute = "/asap/api/sql"

func (f *fixture) withData() *fixture {
	f.HandleData("POST "+dataRoute, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return f
}

func TestACallerWithAnotherViewIsForwarded(t *testing.T) {
	for _, webAuth := range []bool{false, true} {
		f := newFixture(t, nil, "", "", webAuth).withData()
		f.Identity.Headers = []string{"x-team"}
		for _, name := range []string{"X-Prom-Label-Policy", "Cookie", "X-Team"} {
			w, sent := f.do(t, http.MethodGet, panel, nil, name, "a=b")
			if w.Header().Get("X-Asap-Source") != "upstream" || sent.Header.Get(name) != "a=b" {
				t.Errorf("with %s, it came from %s", name, w.Header().Get("X-Asap-Source"))
			}
			if w, _ := f.do(t, http.MethodPost, dataRoute, nil, name, "a=b"); w.Code != http.StatusUnauthorized {
				t.Errorf("with %s, SQL got %d", name, w.Code)
			}
		}
		if w, _ := f.do(t, http.MethodGet, "/asap/api/plan", nil, "Cookie", "a=b"); w.Code != http.StatusOK {
			t.Errorf("a browser with a cookie got %d for the plan", w.Code)
		}
	}
	f := newFixture(t, nil, "http_headers: {X-Prom-Label-Policy: {values: [a]}}", "", false)
	if w, _ := f.do(t, http.MethodGet, panel, nil, "X-Prom-Label-Policy", "a"); w.Header().Get("X-Asap-Source") != "state" {
		t.Errorf("with the states' own policy, it came from %s", w.Header().Get("X-Asap-Source"))
	}
}

func TestDataNeedsTheSecretThatIsSet(t *testing.T) {
	const right, wrong = "Basic dTpzM2NyZXQ=", "Basic dTpvdGhlcg==" // u:s3cret and u:other
	everywhere := &net.TCPAddr{IP: net.IPv4zero}
	for name, c := range map[string]struct {
		gate       access.Gate
		user       *url.Userinfo
		sends      string
		data, plan bool
	}{
		"a password, not sent":            {gate: access.Gate{Password: "s3cret"}},
		"a wrong password":                {gate: access.Gate{Password: "s3cret"}, sends: wrong},
		"the password":                    {gate: access.Gate{Password: "s3cret"}, sends: right, data: true, plan: true},
		"the password as a token":         {gate: access.Gate{Password: "s3cret", Address: everywhere}, sends: "Bearer s3cret", data: true, plan: true},
		"web authentication in its place": {gate: access.Gate{Password: "s3cret", WebAuth: true, Address: everywhere}, data: true, plan: true},
		"off loopback, no secret":         {gate: access.Gate{Address: everywhere}, plan: true},
		"off loopback, the upstream's":    {gate: access.Gate{Address: everywhere}, user: url.UserPassword("u", "s3cret"), sends: right, data: true, plan: true},
	} {
		f := newFixture(t, c.user, "", "", c.gate.WebAuth).withData()
		f.Gate = c.gate
		data, _ := f.do(t, http.MethodPost, dataRoute, nil, "Authorization", c.sends)
		plan, _ := f.do(t, http.MethodGet, "/asap/api/plan", nil, "Authorization", c.sends)
		if (data.Code == http.StatusOK) != c.data || (plan.Code == http.StatusOK) != c.plan {
			t.Errorf("%s: SQL got %d, and the plan %d", name, data.Code, plan.Code)
		}
	}
}

func TestAnotherPageCannotReachLoopback(t *testing.T) {
	f := newFixture(t, nil, "", "", false).withData()
	f.Gate = access.Gate{Address: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, Hosts: []string{"grafana.invalid"}}
	for _, c := range []struct {
		host    string
		headers []string
		allowed bool
	}{
		{"127.0.0.1:9095", nil, true},
		{"[::1]:9095", nil, true},
		{"localhost:9095", []string{"Origin", "http://localhost:9095"}, true},
		{"localhost:9095", []string{"Origin", "https://grafana.invalid"}, true},
		{"grafana.invalid", nil, true},
		{"rebound.invalid:9095", nil, false},
		{"rebound.invalid:9095", []string{"Origin", "http://rebound.invalid:9095"}, false},
		{"localhost:9095", []string{"Origin", "https://other.invalid"}, false},
		{"localhost:9095", []string{"Origin", "http://localhost:8000"}, false},
		{"localhost:9095", []string{"Origin", "null"}, false},
		{"localhost:9095", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image"}, false},
	} {
		for _, route := range []string{"GET " + panel, "GET /asap/api/plan", "POST " + dataRoute} {
			method, path, _ := strings.Cut(route, " ")
			if w, _ := f.do(t, method, "http://"+c.host+path, nil, c.headers...); (w.Code == http.StatusOK) != c.allowed {
				t.Errorf("%.30s at %s with %v: status %d", route, c.host, c.headers, w.Code)
			}
		}
	}
	if w, _ := f.do(t, http.MethodGet, "http://localhost/asap/api/plan", nil, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"); w.Code != http.StatusOK {
		t.Errorf("following a link: status %d", w.Code)
	}
}
