package promapi

import (
	"net/http"
	"slices"
	"testing"
)

func TestAnswersFromStatesAllowTheOriginsThatTheUpstreamDoes(t *testing.T) {
	f := newFixture(t, nil, "", "", false)
	for _, origin := range []string{allowedOrigin, "https://other.invalid"} {
		forwarded, _ := f.do(t, http.MethodGet, panel+"&stats=all", nil, "Origin", origin)
		want := forwarded.Header().Values("Access-Control-Allow-Origin")
		if (len(want) == 1) != (origin == allowedOrigin) {
			t.Fatalf("%s: a forwarded answer allows %v", origin, want)
		}
		for round := range 2 {
			w, sent := f.do(t, http.MethodGet, panel, nil, "Origin", origin)
			h := w.Header()
			if h.Get("X-Asap-Source") != "state" || !slices.Equal(h.Values("Access-Control-Allow-Origin"), want) || !slices.Contains(h.Values("Vary"), "Origin") {
				t.Errorf("%s: got the headers %v, want it to allow %v", origin, h, want)
			}
			if (sent != nil) != (round == 0) {
				t.Errorf("%s, round %d: the upstream was sent %v", origin, round, sent)
			}
		}
	}
}
