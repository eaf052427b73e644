package rules

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

const requests = `rate(http_requests_total[5m])`

// shortQueries each have a part that a rule answers.
func shortQueries() []string {
	all := []string{
		`sum by (service, route) (` + requests + `)`,
		`sum by (route) (rate(http_requests_total{service="svc-1"}[5m]))`,
		`sum by (service) (rate(http_requests_total{route!~"/p.*"}[5m])) > 0.5`,
		`sum by (zone) (label_replace(` + requests + `, "zone", "z$1", "service", "svc-(.*)"))`,
		`sum without (pod, status) (` + requests + `)`,
		`sum without (pod, status, route) (` + requests + `)`,
		`count by (service, container) (container_memory_bytes)`,
		`count by (container) (container_memory_bytes)`,
		`avg by (service) (container_memory_bytes)`,
		`2 ^ -max by (service) (` + requests + `)`,
		`absent(sum by (service) (rate(http_requests_total{service="none"}[5m])))`,
		`timestamp(sum by (service) (` + requests + `))`,
		`sum by (service) (` + requests + `) * on (service) group_left (team) service_info`,
		`sum by (service) (` + requests + `) or vector(0)`,
		`scalar(sum(` + requests + `))`,
		`sum(rate(http_requests_total[5m] offset 10m))`,
		`quantile by (service) (0.5, container_memory_bytes)`,
		`quantile by (service) (0.9, container_memory_bytes{service="svc-2"})`,
		// A rule's name must not show: Prometheus 2's atan2 keeps it, and in 3 it tells histograms apart.
		`sum by (service, route) (` + requests + `) atan2 scalar(count(service_info @ end()))`,
		`histogram_quantile(0.5, sum by (le) (rate(http_request_duration_seconds_bucket{le!="+Inf"}[5m])) or
			sum by (le) (rate(http_request_duration_seconds_bucket{le="+Inf"}[5m] @ end())))`,
	}
	for _, p := range synth.Panels {
		all = append(all, p.Query)
	}
	return all
}

func TestRewrittenQueriesEqualTheOriginalsAtEvaluationTimes(t *testing.T) {
	queries := shortQueries()
	x, s := exportOf(t, prom.DefaultProfile(), panels(30*time.Second, queries...)), simulate(90*time.Minute)
	times := s.run(t, x.Groups, 20*time.Minute)
	for _, original := range queries {
		q := x.query(t, original)
		if compare(t, s.Client, original, q.Rewritten, times[q.Group], 0) == 0 || !strings.Contains(q.Rewritten, ":") {
			t.Errorf("%s has no series, or reads no rule as %s", original, q.Rewritten)
		}
	}
}

func TestRandomWorkloadsAreRewrittenToTheSameValues(t *testing.T) {
	rewritten := 0
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 9))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		aggregation := func() string {
			matchers := pick("", "", `service="svc-1"`, `service=~"svc-[02]"`, `route!="/"`, `status="500",route="/"`, `zone=""`)
			input := fmt.Sprintf(pick("rate(%s[5m])", "rate(%s[5m])", "%s", "rate(%s[5m]) * 2", `label_replace(rate(%s[5m]), "service", "$1", "status", "(.)..")`),
				"http_requests_total{"+matchers+"}")
			return fmt.Sprintf("%s %s (%s)", pick("sum", "sum", "count", "avg", "max", "group", "stddev"),
				pick("", "by (service)", "by (route)", "by (service, route)", "by (status, route)", "without (pod)", "without (pod, status)", "by (__name__)"), input)
		}
		var queries []string
		for range 30 {
			q := strings.NewReplacer("A", aggregation(), "B", aggregation()).Replace(pick("A", "A", "A", "A / B", "A unless B", "abs(A)", "max(A)", "sort(A)"))
			queries = appendNew(queries, q)
		}
		x, s := exportOf(t, prom.DefaultProfile(), panels(time.Minute, queries...)), simulate(20*time.Minute)
		times := s.run(t, x.Groups, 10*time.Minute)
		for _, q := range x.Queries {
			compare(t, s.Client, q.Original, q.Rewritten, times[q.Group], 0)
		}
		rewritten += len(x.Queries)
	}
	if rewritten < 250 {
		t.Errorf("only %d queries were rewritten", rewritten)
	}
}

var longQueries = []string{
	`max by (service) (max_over_time(container_memory_bytes[3h]))`,
	`sum(avg_over_time(container_memory_bytes{container="c0"}[3h] offset 7m))`,
	`sum by (service) (count_over_time(container_memory_bytes[3h])) / sum by (service) (` + requests + `)`,
	`min(min_over_time(container_memory_bytes[3h]))`,
}

func TestLongWindowsAreStaged(t *testing.T) {
	for _, instant := range []bool{false, true} {
		w := panels(30*time.Second, longQueries...)
		for i := 0; instant && i < len(w.Queries); i++ {
			w.Queries[i].Range, w.Queries[i].Step = 0, 0
		}
		x, s := exportOf(t, prom.DefaultProfile(), w), simulate(4*time.Hour)
		for name, expr := range x.rules() {
			if regexp.MustCompile(`container_memory_bytes(\{.*\})?\[3h`).MatchString(expr) {
				t.Errorf("%s reads three hours of raw samples: %s", name, expr)
			}
		}
		times := s.run(t, x.Groups, 210*time.Minute)
		for _, original := range longQueries {
			q := x.query(t, original)
			grid := times[q.Group]
			if compare(t, s.Client, original, q.Rewritten, grid.Slice(grid.Len-6, grid.Len), 0) == 0 {
				t.Errorf("%s has no series", original)
			}
			if !slices.ContainsFunc(q.Differs, func(d string) bool { return strings.Contains(d, "until the rules have run for 3h") }) {
				t.Errorf("%s differs only thus: %q", original, q.Differs)
			}
		}
	}
}

func TestAStageKeepsItsIntervalBesideARuleWithItsExpression(t *testing.T) {
	const short, long = `count_over_time(container_memory_bytes[4m])`, `sum(count_over_time(container_memory_bytes[3h]))`
	for _, queries := range [][]string{{short, long}, {long, short}} {
		x, s := exportOf(t, prom.DefaultProfile(), panels(time.Minute, queries...)), simulate(4*time.Hour)
		times := s.run(t, x.Groups, 210*time.Minute)
		for _, original := range queries {
			q := x.query(t, original)
			if grid := times[q.Group]; compare(t, s.Client, original, q.Rewritten, grid.Slice(grid.Len-6, grid.Len), 0) == 0 {
				t.Errorf("%s has no series", original)
			}
		}
	}
}

func TestAnIncreaseIsStagedOnlyWhereAnEstimateIsAskedFor(t *testing.T) {
	const query = `sum by (service) (increase(http_requests_total[3h]))`
	for kind, within := range map[workload.AccuracyKind]float64{workload.Exact: 0, workload.Relative: 0, workload.BestEffort: 0.05} {
		w := panels(30*time.Second, query)
		w.Accuracy = &workload.Accuracy{Kind: kind, Epsilon: 0.01}
		x, s := exportOf(t, prom.DefaultProfile(), w), simulate(4*time.Hour)
		q := x.query(t, query)
		grid := s.run(t, x.Groups, 210*time.Minute)[q.Group]
		compare(t, s.Client, query, q.Rewritten, grid.Slice(grid.Len-6, grid.Len), within)
		_, staged := x.rules()["series:http_requests:increase4m"]
		if says := strings.Contains(strings.Join(q.Differs, " "), "an estimate"); staged != (within > 0) || says != staged {
			t.Errorf("at accuracy %v:\n%s", kind, x.text)
		}
	}
}

func TestNamesFollowTheConvention(t *testing.T) {
	for query, want := range map[string]string{
		`sum by (service, route) (` + requests + `)`:                 `route_service:http_requests:rate5m`,
		`max(container_memory_bytes)`:                                `all:container_memory_bytes:max`,
		`max by (pod) (max_over_time(container_memory_bytes[1h]))`:   `pod:container_memory_bytes:max_max_over_time1h`,
		`sum by (pod) (rate(http_requests_total{status="500"}[5m]))`: `pod:http_requests:rate5m_[0-9a-f]{6}`,
		`sum by ("k8s.pod") (rate({"http.requests"}[5m]))`:           `k8s_pod:http_requests:rate5m_[0-9a-f]{6}`,
		`sum by (taken) (` + requests + `)`:                          `taken:http_requests:rate5m_[0-9a-f]{6}`,
	} {
		rules := exportOf(t, prom.DefaultProfile(), panels(30*time.Second, query, `taken:http_requests:rate5m`)).rules()
		for name := range rules {
			if !regexp.MustCompile("^" + want + "$").MatchString(name) {
				t.Errorf("the rule for %s is named %s, want %s", query, name, want)
			}
		}
		if len(rules) != 1 {
			t.Errorf("%s has the rules %v", query, rules)
		}
	}
}

func TestADashboardsVariablesComeBackAsTheyWereWritten(t *testing.T) {
	x := exportOf(t, prom.DefaultProfile(), load(t, "d.json", `{"title": "d", "schemaVersion": 39, "refresh": "5s", "templating": {"list": [
		{"name": "s", "type": "query", "includeAll": true, "allValue": ".*", "current": {"value": "$__all"}}]},
		"panels": [{"type": "timeseries", "title": "p", "targets": [
			{"refId": "A", "expr": "sum by (service) (rate(http_requests_total{service=~\"svc-${s:regex}\"}[5m])) # \"$s\"\n"},
			{"refId": "B", "expr": "sum by (service) (rate(errors_total{service=~\"$s\"}[$__rate_interval]))"}]}]}`))
	if len(x.Queries) != 2 {
		t.Fatal(x.text)
	}
	for i, want := range []string{`service:http_requests:rate5m{service=~"svc-${s:regex}"} * 1`, `service:errors:rate1m{service=~"$s"} * 1`} {
		q := x.Queries[i]
		if frozen := strings.Contains(strings.Join(q.Differs, " "), "keep the values"); q.Rewritten != want || frozen != (i == 1) {
			t.Errorf("got %s, which differs thus: %q; want %s", q.Rewritten, q.Differs, want)
		}
	}
}

func TestCountedValuesKeepTheirLabel(t *testing.T) {
	x := exportOf(t, prom.DefaultProfile(), load(t, "d.json", `{"title": "d", "schemaVersion": 39, "refresh": "5s", "templating": {"list": [
		{"name": "s", "type": "query", "multi": true, "current": {"value": ["svc-1"]}}]},
		"panels": [{"type": "timeseries", "title": "p", "targets": [
			{"refId": "A", "expr": "count_values(\"v\", service_info{service=~\"$s\"})"},
			{"refId": "B", "expr": "count_values by (container) (\"v\", sgn(container_memory_bytes{service=~\"$s\"}))"}]}]}`))
	if len(x.Queries) != 2 {
		t.Fatal(x.text)
	}
	s, chosen := simulate(20*time.Minute), strings.NewReplacer("$s", "svc-1|svc-2")
	times := s.run(t, x.Groups, 10*time.Minute)
	for _, q := range x.Queries {
		if compare(t, s.Client, chosen.Replace(q.Original), chosen.Replace(q.Rewritten), times[q.Group], 0) == 0 {
			t.Errorf("%s has no series", q.Original)
		}
	}
}

func TestWhatRulesCannotExpressIsListedWithTheReason(t *testing.T) {
	reasons := map[string]string{
		`max by (__name__) ({__name__=~"a|b"})`: "metric names",
		`sum(rate(x[5m] offset -1h))`:           "from after the time",
		`up`:                                    "has no state for it",
		`sum by (job) ({job=~".+"})`:            "its own results",
	}
	for query, reason := range reasons {
		x := exportOf(t, prom.DefaultProfile(), panels(30*time.Second, query))
		if len(x.Queries)+len(x.Groups) > 0 || !strings.Contains(fmt.Sprint(x.Omitted), reason) {
			t.Errorf("%s is not left out for %q:\n%s", query, reason, x.text)
		}
	}
}

func TestUsersTextCannotLeaveTheComment(t *testing.T) {
	w := panels(30*time.Second, "sum(\nrate(x{a=\"\u2028groups: []\"}[5m]))")
	w.Queries[0].Name = "a\rb\u0085c: [\n#"
	x := exportOf(t, prom.DefaultProfile(), w)
	if q := x.query(t, w.Queries[0].Name); q.Original != w.Queries[0].Text || len(x.rules()) != 1 {
		t.Error(x.text)
	}
}

func TestEveryQueryOfRealDashboardsIsAccountedFor(t *testing.T) {
	const corpus = "../../../../../shared/corpus"
	if _, err := os.Stat(corpus); errors.Is(err, fs.ErrNotExist) {
		t.Skip("../shared/corpus is not there")
	}
	w, err := workload.Load(os.DirFS(corpus), ".")
	if err != nil {
		t.Fatal(err)
	}
	all := w.Queries
	for w.Queries = nil; len(all) > 5; all = all[5:] {
		if all[0].Language == workload.PromQL {
			w.Queries = append(w.Queries, all[0])
		}
	}
	x := exportOf(t, prom.DefaultProfile(), w)
	left := slices.DeleteFunc(x.Omitted, func(o export.Omission) bool { return o.Kind != "query" })
	if len(x.Queries) < len(w.Queries)/5 || len(x.Queries)+len(left) < len(w.Queries)*99/100 { // the rest is not valid
		t.Errorf("of %d queries, %d are rewritten and %d listed", len(w.Queries), len(x.Queries), len(left))
	}
	for _, q := range x.Queries {
		for _, g := range x.Groups {
			reads := slices.ContainsFunc(g.Rules, func(r ruleEntry) bool { return slices.Contains(recordedName.FindAllString(q.Rewritten, -1), r.Record) })
			if reads != (g.Name == q.Group) || strings.Contains(q.Rewritten, "$asapd") {
				t.Errorf("%s is said to read the group %s; does it read %s? %v", q.Rewritten, q.Group, g.Name, reads)
			}
		}
	}
}
