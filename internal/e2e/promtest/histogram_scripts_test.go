package promtest

import (
	"context"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	reference "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/promqltest"
	"github.com/prometheus/prometheus/storage"

	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/workload"
)

// sidecarScripts lets Prometheus's engine check a script's expectations. Each instant query is then asked of a
// sidecar that has planned for it, in front of the script's samples, and must get that engine's answer from states.
type sidecarScripts struct {
	*reference.Engine
	t         *testing.T
	fromState int
	forwarded map[string]int // by reason
}

// mayBeForwarded are the reasons that docs/promql.md gives, besides a warning and a failure.
var mayBeForwarded = []string{"with the same counts are compared", "is left to the upstream"}

func (s *sidecarScripts) NewInstantQuery(ctx context.Context, store storage.Queryable, opts reference.QueryOpts, text string, t time.Time) (reference.Query, error) {
	// A script also asks each query with @ added, which the engine's own test covers.
	if !strings.Contains(text, "@") {
		s.check(copyOf(s.t, store), text, t.Add(time.Duration(scriptStart)*time.Millisecond))
	}
	return s.Engine.NewInstantQuery(ctx, store, opts, text, t)
}

// scriptStart is where a script's time 0 is moved to, in milliseconds.
var scriptStart = noon.Truncate(time.Hour).UnixMilli()

// copyOf returns an upstream that has a script's samples.
func copyOf(t *testing.T, store storage.Queryable) *upstream {
	t.Helper()
	u := emptyUpstream()
	querier, err := store.Querier(math.MinInt64, math.MaxInt64)
	if err != nil {
		t.Fatal(err)
	}
	defer querier.Close()
	for set := querier.Select(t.Context(), true, nil, labels.MustNewMatcher(labels.MatchRegexp, "__name__", ".+")); set.Next(); {
		id, all := u.storage.Add(set.At().Labels()), samplesOf(set.At())
		for i, ms := range all.T {
			if h := all.Histogram(i); h != nil {
				u.storage.AppendHistogram(id, scriptStart+ms, h)
			} else {
				u.storage.Append(id, scriptStart+ms, all.V[i])
			}
		}
	}
	return u
}

func (s *sidecarScripts) check(u *upstream, query string, t time.Time) {
	u.ms.Store(t.Add(5 * time.Minute).UnixMilli())
	form := workload.Form{Text: query, Every: time.Millisecond, Range: 6 * time.Minute, Step: step, Phase: time.Duration(t.UnixNano()) % step}
	w := &workload.Workload{Queries: []workload.Query{{Name: "q", Language: workload.PromQL, Text: query, Forms: []workload.Form{form}}}}
	r := serving(s.t, u, w)
	for _, request := range []timeseries.Request{between(query, t, t, step), at(query, t)} {
		got, want := r.ask(request), send(s.t, u.transport, post(s.t, u.url, request))
		if got.source() != "state" { // it has left a wish for its samples
			r.run(time.Minute)
			got = r.ask(request)
		}
		if err := difference(request, got, want, nil); err != nil {
			s.t.Errorf("%s at %v, from %s: %v", query, t.Unix(), got.source(), err)
		}
		reason := got.header.Get("X-Asap-Reason")
		switch excuse := slices.IndexFunc(mayBeForwarded, func(why string) bool { return strings.Contains(reason, why) }); {
		case got.source() == "state":
			s.fromState++
		case len(want.Warnings) > 0 || want.Error != "":
			s.forwarded["Prometheus warns or fails"]++
		case got.source() == "mixed" && len(send(s.t, u.transport, post(s.t, u.url, u.last(query, 10*time.Minute))).Warnings) > 0:
			s.forwarded["Prometheus warns at another instant of the state"]++
		case excuse >= 0:
			s.forwarded[mayBeForwarded[excuse]]++
		default:
			s.t.Errorf("%s at %v came from %s: %s", query, t.Unix(), got.source(), reason)
		}
	}
}

func TestHistogramScriptsPassFromStates(t *testing.T) {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/prometheus/prometheus").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"native_histograms.test", "histograms.test"} {
		t.Run(name, func(t *testing.T) {
			script, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "promql", "promqltest", "testdata", name))
			if err != nil {
				t.Fatal(err)
			}
			engine := promqltest.NewTestEngine(t, false, 0, promqltest.DefaultMaxSamplesPerQuery)
			s := &sidecarScripts{Engine: engine, t: t, forwarded: map[string]int{}}
			promqltest.RunTest(t, string(script), s)
			t.Logf("%d requests came from states, and these did not: %v", s.fromState, s.forwarded)
			if s.fromState < 200 {
				t.Error("too few came from states")
			}
		})
	}
}
