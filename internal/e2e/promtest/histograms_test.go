package promtest

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

// latencySample is a histogram or, if that is nil, a float.
type latencySample struct {
	time      int64
	value     float64
	histogram *histogram.FloatHistogram
}

type latencySeries struct {
	labels  labels.Labels
	samples []latencySample
}

// roughLatencies returns native histograms with restarts, gaps, stale markers and a change of schema. The metric
// latency has exponential buckets, and latency_custom custom ones. Of mixed, some series are floats, and one changes sides.
func roughLatencies(from, to time.Time) (all []latencySeries) {
	for pod := range 6 {
		l := synth.NewLatencies(uint64(pod), int32(2+pod%2))
		var exponential, custom, mixed []latencySample
		for i, t := 0, from.Add(time.Duration(pod)*1234*time.Millisecond); t.Before(to); i, t = i+1, t.Add(synth.Interval) {
			ms := t.UnixMilli()
			switch age := (i + 37*pod) % 150; {
			case age == 0:
				l.Reset()
				l.Schema = int32(2 + pod%2)
			case age == 90 && pod == 1:
				l.Schema--
			case age == 140 && pod > 3:
				exponential = append(exponential, latencySample{ms, 0, &histogram.FloatHistogram{Sum: math.Float64frombits(value.StaleNaN)}})
				continue
			case age > 140 && pod > 2:
				continue
			}
			l.Observe(40 * pod) // the first is idle
			exponential = append(exponential, latencySample{ms, 0, l.Exponential()})
			custom = append(custom, latencySample{ms, 0, l.Custom()})
			if pod < 2 || pod == 2 && i/50%2 == 0 {
				mixed = append(mixed, latencySample{ms, float64(i), nil})
			} else {
				mixed = append(mixed, latencySample{ms, 0, l.Exponential().Mul(0.3)})
			}
		}
		for name, list := range map[string][]latencySample{"latency": exponential, "latency_custom": custom, "mixed": mixed} {
			all = append(all, latencySeries{labels.FromStrings("__name__", name, "job", fmt.Sprint("j", pod/2), "pod", fmt.Sprint("p", pod)), list})
		}
	}
	return all
}

// withLatencies returns an upstream whose samples reach some way into its future, where no query looks.
func withLatencies(past time.Duration) *upstream {
	u := emptyUpstream()
	for _, s := range roughLatencies(noon.Add(-past), noon.Add(30*time.Minute)) {
		id := u.storage.Add(s.labels)
		for _, one := range s.samples {
			if one.histogram != nil {
				u.storage.AppendHistogram(id, one.time, one.histogram)
			} else {
				u.storage.Append(id, one.time, one.value)
			}
		}
	}
	return u
}

const nativeP99 = `histogram_quantile(0.99, sum by (job) (rate(latency[5m])))`

var histogramQueries = []string{
	nativeP99,
	`histogram_quantile(0.9, sum(rate(latency_custom[2m])))`,
	`histogram_fraction(0, 0.1, sum without (pod) (increase(latency[5m])))`,
	`histogram_avg(avg by (job) (irate(latency[1m])))`,
	`histogram_sum(rate(latency[5m])) / histogram_count(rate(latency[5m]))`,
	`histogram_stddev(sum(rate(latency_custom[5m])))`,
	`histogram_count(sum(rate(latency[5m])) </ 0.1) > 1`,
	`histogram_quantile(0.75, sum(rate(latency[5m:1m])) * 2 + sum(rate(latency[1m])) / 3)`,
	`sum by (job) (rate(latency[5m]))`,
	`avg(rate(latency_custom[5m] offset 3m))`,
	`-sum(latency)`,
	`resets(latency[10m]) + count_over_time(latency[10m])`,
	`mixed and on (pod) latency`,
	`histogram_count(mixed) or abs(mixed)`,
	`count(mixed) + max(mixed) + scalar(mixed{job="j1"} > 0)`,
	`max_over_time(mixed[5m]) or last_over_time(mixed[5m])`,
}

func checkHistograms(t *testing.T, u *upstream) *rig {
	t.Helper()
	r := serving(t, u, asked(time.Hour, histogramQueries...))
	for _, q := range histogramQueries {
		if got := r.expect("state", u.last(q, time.Hour)); !strings.Contains(string(got.Data), `"metric"`) {
			t.Errorf("%s has no series", q)
		}
	}
	if fromSamples := r.metric("asapd_answers_from_samples_total"); int(fromSamples) > len(histogramQueries)/4 {
		t.Errorf("%v answers came from samples, and not from cells", fromSamples)
	}
	for _, q := range histogramQueries {
		r.expect(bySamples, at(q, u.now().Add(-77777*time.Millisecond)))
	}
	for _, unplanned := range []string{
		`mixed`,
		`latency{pod="p4"} * 2`,
		`count(sort(mixed * 2)) + count(topk(9, mixed)) + count(mixed + 1) + count(timestamp(ceil(mixed)))`,
	} {
		r.expect(bySamples, u.last(unplanned, time.Hour))
	}
	for _, warned := range []string{`sum(mixed)`, `rate(mixed[5m])`, `delta(latency[5m])`, `sum(latency) + sum(latency_custom)`, `histogram_quantile(0.5, mixed)`} {
		if got := r.expect("upstream", u.last(warned, time.Hour)); len(got.Warnings) == 0 {
			t.Errorf("%s draws no warning", warned)
		}
	}
	return r
}

func TestNativeHistogramsAreAnsweredFromStates(t *testing.T) {
	r := checkHistograms(t, withLatencies(90*time.Minute).fedBy(""))
	for range 2 {
		r.run(5 * time.Minute)
		for _, q := range histogramQueries {
			r.expect("state", r.last(q, time.Hour))
		}
	}
	if different := r.metric(`asapd_audits_total{result="different"}`); different > 0 || r.metric(`asapd_audits_total{result="equal"}`) == 0 {
		t.Errorf("%v audits found a difference, or none was made", different)
	}
}

func TestAVariableSlicesCellsOfHistograms(t *testing.T) {
	const panel = `{"refresh": "10ms", "time": {"from": "now-1h"}, "templating": {"list": [{"name": "job", "type": "query"}]},
		"panels": [{"interval": "30s", "targets": [{"expr": "histogram_quantile(0.99, sum(rate(latency{job=~\"$job\"}[5m])))"}]}]}`
	w, err := workload.Load(fstest.MapFS{"d.json": {Data: []byte(panel)}}, "d.json")
	if err != nil {
		t.Fatal(err)
	}
	r := serving(t, withLatencies(90*time.Minute).fedBy(""), w)
	for _, jobs := range []string{"j0", "j1|j2", ".*"} {
		r.expect("state", r.last(`histogram_quantile(0.99, sum(rate(latency{job=~"`+jobs+`"}[5m])))`, time.Hour))
	}
	if r.metric("asapd_answers_from_samples_total") > 0 {
		t.Error("an answer came from samples, and not from cells")
	}
}

func TestALongWindowOfHistogramsIsAnsweredFromSamples(t *testing.T) {
	const q = `histogram_quantile(0.99, sum(increase(latency[3h])))`
	r := serving(t, withLatencies(4*time.Hour).fedBy(""), asked(0, q))
	r.expect(anywhere, at(q, r.now()))
	r.run(time.Minute)
	r.expect("state", at(q, r.now().Add(-20*time.Second)))
}

func TestCellsOfHistogramsSurviveARestart(t *testing.T) {
	queries, path := []string{`sum by (job) (rate(latency[5m]))`, `sum by (job) (rate(mixed{job!="j1"}[5m]))`, `sum(rate(latency_custom[5m]))`}, t.TempDir()
	u := withLatencies(2 * time.Hour)
	start := func() (*rig, *datadir.Dir) {
		dir, err := datadir.Open(path, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		return newRig(t, u, server.Config{Workload: asked(time.Hour, queries...), Dir: dir}), dir
	}
	r, dir := start()
	r.backfill()
	r.run(2 * time.Minute)
	dir.Close()

	u.down.Store(true) // so that nothing is read again
	r, dir = start()
	defer dir.Close()
	_ = r.sidecar.CatchUp(t.Context())
	end := u.now().Truncate(step).Add(-10 * time.Minute)
	for _, q := range append(queries, nativeP99) {
		r.expect("state", between(q, end.Add(-40*time.Minute), end, step))
	}
}

// The upstream's answers do not tell a histogram's schema, so they are shown again and never computed with.
func TestHistogramsBehindPushDown(t *testing.T) {
	const heatmap = `sum by (job) (rate(latency[5m]))`
	r := serving(t, withLatencies(90*time.Minute).fedBy(coverage.PushDown), asked(time.Hour, nativeP99, heatmap))
	r.expect("state", r.last(nativeP99, time.Hour))
	r.expect("upstream", r.last(heatmap, time.Hour))
	r.run(time.Minute)
	r.expect("state", r.last(heatmap, 50*time.Minute))
	r.expect("upstream", r.last(`histogram_quantile(0.5, `+heatmap+`)`, 50*time.Minute))
}

func TestAnUpstreamOfAnotherVersionEvaluatesItsOwnHistograms(t *testing.T) {
	u := withLatencies(90 * time.Minute)
	current := u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if form := formOf(r); strings.Contains(form.Get("query"), "anchored") {
			form.Set("query", "not understood")
			r = withForm(r, form)
		}
		return current.RoundTrip(r)
	})
	got := serving(t, u, asked(time.Hour, nativeP99)).expect("upstream", u.last(nativeP99, time.Hour))
	if reason := got.header.Get("X-Asap-Reason"); !strings.Contains(reason, "native histogram") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestAChangedHistogramIsNoticed(t *testing.T) {
	u := withLatencies(90 * time.Minute)
	id := u.addSeries("latency", "job", "late")
	l := synth.NewLatencies(1, 3)
	write := func(most int) {
		l.Reset()
		for t := noon.Add(-30 * time.Minute); t.Before(noon.Add(-20 * time.Minute)); t = t.Add(synth.Interval) {
			l.Observe(most)
			u.storage.AppendHistogram(id, t.UnixMilli(), l.Exponential())
		}
	}
	write(10)
	r := serving(t, u, asked(time.Hour, nativeP99))
	r.run(time.Minute)
	write(100) // as many samples as before
	r.run(2 * time.Minute)
	r.expect("state", r.last(nativeP99, time.Hour))
}

// randomOverHistograms returns a query in which floats and histograms meet any operator.
func randomOverHistograms(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if depth == 0 {
		selector := pick("latency", "latency", "latency_custom", "mixed", "mixed") + pick("", "", `{job="j2"}`, `{job!="j1"}`, `{pod=~"p[0-2]"}`)
		return fmt.Sprintf(pick("%s", "%s", "rate(%s[2m])", "increase(%s[5m])", "irate(%s[1m])", "sum_over_time(%s[1m])",
			"first_over_time(%s[1m])", "min_over_time(%s[2m])", "resets(%s[5m])", "timestamp(%s)", "deriv(%s[2m])"), selector)
	}
	operand := func() string { return "(" + randomOverHistograms(random, random.IntN(depth)) + ")" }
	switch random.IntN(4) {
	case 0:
		return pick("sum", "sum", "avg", "count", "max", "group", "min") + pick("", " by (job) ", " without (pod) ", " by (job, pod) ") + operand()
	case 1:
		operator := pick(" + ", " * ", " / ", " > ", " != bool ", " and ", " or ", " unless on (job) ")
		return operand() + operator + operand()
	}
	return fmt.Sprintf(pick("histogram_quantile(0.937, %s)", "histogram_fraction(0.02, 0.2, %s)", "histogram_count%s", "histogram_avg%s",
		"histogram_stdvar%s", "abs%s", "-%s", "%s * 2", "3 * %s", "%s / 7", "1 / %s", "%s + 0", "%s * 1", "%s ^ 1", "%s >= 0", "%s < bool 5", "%s >/ 0.07",
		"sort%s", "topk(9, %s)", "absent%s", "vector(scalar%s)", "clamp(%s, 0, 9)", "timestamp%s", "quantile(0.3, %s)", "last_over_time(%s[3m:1m])",
		`label_replace(%s, "a", "$1", "pod", "(.*)")`), operand())
}

func TestRandomQueriesOverHistograms(t *testing.T) {
	const workloads, each = 8, 25
	u, fromStates := withLatencies(40*time.Minute), 0
	for seed := range uint64(workloads) {
		random := rand.New(rand.NewPCG(seed, 19))
		queries := make([]string, each)
		for i := range queries {
			queries[i] = randomOverHistograms(random, 1+i%4)
		}
		r := serving(t, u, asked(15*time.Minute, queries...))
		for _, q := range queries {
			request := u.last(q, 15*time.Minute)
			got := r.ask(request)
			if got.source() != "upstream" {
				fromStates++
			}
			want := send(t, u.transport, post(t, u.url, request))
			want.Warnings = slices.DeleteFunc(want.Warnings, func(w string) bool { return !slices.Contains(got.Warnings, w) }) // see docs/promql.md
			err := difference(request, got, want, nil)
			if err != nil && !errors.Is(err, errUndecided) {
				t.Errorf("%s, from %s: %v", q, got.source(), err)
			}
		}
	}
	if fromStates < workloads*each/2 {
		t.Errorf("only %d answers were computed here", fromStates)
	}
}

// A function that drops histograms matters even where nothing reads its values.
func TestAStateIsNoAnswerForOneThatDropsOtherHistograms(t *testing.T) {
	u := withLatencies(40 * time.Minute)
	for _, shape := range []string{"timestamp(%s)", "count(latency and %s)", "count(latency unless on (job) %s)", "absent(%s)", "count(%s)", "group(%s)"} {
		operands := []string{"rate(latency[2m])", "rate(latency[2m]) * 2", "1 / rate(latency[2m])", "abs(rate(latency[2m]))"}
		for _, planned := range operands {
			r := serving(t, u, asked(15*time.Minute, fmt.Sprintf(shape, planned), planned))
			r.expect("state", u.last(fmt.Sprintf(shape, planned), 15*time.Minute))
			for _, operand := range operands {
				r.expect(anywhere, u.last(fmt.Sprintf(shape, operand), 15*time.Minute))
			}
		}
	}
}

func TestAWiderStateThatDrawsAWarningGivesWayToSamples(t *testing.T) {
	const q = `sum by (job) (rate(mixed{job!="j1"}[5m]))`
	r := serving(t, withLatencies(90*time.Minute), asked(time.Hour, q))
	r.expect(anywhere, r.last(q, time.Hour))
	r.run(time.Minute)
	r.expect("state", r.last(q, time.Hour))
}
