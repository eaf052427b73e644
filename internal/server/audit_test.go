package server

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/asapd/asapd/workload"
)

const median = "SELECT k, percentile_cont(0.5) WITHIN GROUP (ORDER BY n * 1.37 + extract(second FROM ts)::float8) FROM e WHERE ts > '2026-03-01 00:00:01' GROUP BY 1"

func estimating(t *testing.T) Config {
	w := events(t, rand.New(rand.NewPCG(1, 1)), median)
	w.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
	return Config{Workload: w}
}

func TestASQLRequestAsksForItsOwnAccuracy(t *testing.T) {
	r := start(t, estimating(t))
	r.step()
	for _, c := range []struct{ path, header, want string }{
		{"sql", "", "relative"}, {"sql", "exact", "exact"}, {"sql?accuracy=exact", "", "exact"}, {"sql?accuracy=5%25", "exact", "relative"},
	} {
		w := r.post(c.path, median, "X-Asap-Accuracy", c.header)
		if got := w.Header().Get("X-Asap-Guarantee"); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s with the header %q: got the guarantee %q", c.path, c.header, got)
		}
	}
	if w := r.post("sql?accuracy=roughly", median); w.Code != http.StatusBadRequest {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestTheAuditOfSQLReportsTheErrorBesideItsBound(t *testing.T) {
	for _, shadow := range []bool{false, true} {
		config := estimating(t)
		config.Shadow = shadow
		r := start(t, config)
		registry := prometheus.NewRegistry()
		r.Register(registry)
		r.step()
		r.ask(median, map[bool]string{false: "state", true: "scan"}[shadow])
		r.Tables.Audit(t.Context())
		audits := r.Status().Audits
		if len(audits) != 1 || audits[0].Result != "equal" || *audits[0].ErrorSeen == 0 || *audits[0].ErrorSeen > 0.01 || !strings.Contains(audits[0].Promised, "epsilon=0.01") {
			t.Errorf("got the audits %+v", audits)
		}
		if verdict := r.Status().Shadow; shadow != (verdict != nil) || shadow && (verdict.Requests != 1 || verdict.Served != 1) {
			t.Errorf("got the verdict %+v", verdict)
		}
		if n, err := testutil.GatherAndCount(registry, "asapd_sql_answer_duration_seconds"); n != 1 {
			t.Errorf("answers are counted under %d sources (%v)", n, err)
		}
	}
}
