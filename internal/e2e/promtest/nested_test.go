package promtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/workload"
)

const nestedSpan = 10 * time.Minute

// nestedQueries draws aggregates of aggregates over one input, under comparisons and matches that filter them.
func nestedQueries(r *rand.Rand) (texts []string) {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	onService := func() string {
		return pick(`service="svc-0"`, `service="svc-1"`, `service!="svc-2"`, `service=~"svc-[03]"`)
	}
	input := pick(`rate(http_requests_total[2m])`, `rate(http_requests_total{status="200"}[2m])`, `container_memory_bytes`)
	inner := fmt.Sprintf("%s %s (%s)", pick("sum", "max", "count"), pick("by (service, pod)", "without (route, container)"), input)
	for range 3 {
		outer := fmt.Sprintf("%s by (service) (%s%s)%s", pick("sum", "min", "max", "count"), inner, pick("", "", " > 0", " * 2"), pick("", " > 0"))
		texts = append(texts, pick(outer,
			fmt.Sprintf("(%s) and on (service) service_info{%s}", outer, onService()),
			fmt.Sprintf("(%s) and on (service) service_info{%s}", outer, onService()),
			fmt.Sprintf("max by (service) (service_info{%s}) %s on (service) (%s)", onService(), pick("*", "unless", "or"), outer),
		))
	}
	return texts
}

func checkNestedWorkloads(t *testing.T, u *upstream, workloads int) {
	t.Helper()
	candidates, followed := 0, 0
	for seed := range workloads {
		texts := nestedQueries(rand.New(rand.NewPCG(uint64(seed), 17)))
		switchOffEachRule(t, u.fedBy(coverage.Pull), texts)
		all, some := forceEachCandidate(t, u.fedBy(coverage.PushDown), texts)
		candidates += all
		followed += some
	}
	t.Logf("states answered %d of %d forced candidates", followed, candidates)
	if followed < candidates/2 || candidates < 5*workloads {
		t.Error("that is too few")
	}
}

func switchOffEachRule(t *testing.T, u *upstream, texts []string) {
	t.Helper()
	served := map[string]bool{} // most rules leave a plan as it is
	for _, rule := range append(pass1.Rules(), pass1.Rule{Name: "none"}) {
		stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Feed: u.feed, Disabled: []string{rule.Name}}
		x, err := stages.Explain(t.Context(), asked(nestedSpan, texts...), planner.StagePass1)
		if err != nil {
			t.Fatal(err)
		}
		var plans strings.Builder
		for _, q := range x.Queries {
			if err := json.NewEncoder(&plans).Encode(q.Candidates); err != nil {
				t.Fatal(err)
			}
		}
		if served[plans.String()] && rule.Name != pass1.LiftFilterAboveAggregate {
			continue
		}
		served[plans.String()] = true
		r := newRig(t, u, server.Config{Workload: asked(nestedSpan, texts...), DisabledRules: stages.Disabled})
		r.backfill()
		for _, text := range texts {
			r.expect("state", u.last(text, nestedSpan))
		}
		for _, state := range r.sidecar.Plan().States {
			if slices.Contains(state.Rules, rule.Name) {
				t.Errorf("%s is off, yet behind %s", rule.Name, state.Definition)
			}
		}
	}
}

// forceEachCandidate serves all that Pass 2 proposes, with each candidate as the winner. It counts the
// candidates, and those that were followed.
func forceEachCandidate(t *testing.T, u *upstream, texts []string) (candidates, followed int) {
	t.Helper()
	stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Feed: u.feed}
	w := asked(nestedSpan, texts...)
	x, err := stages.Explain(t.Context(), w, "")
	if err != nil {
		t.Fatal(err)
	}
	record := x.Plan.Plan
	record.States = x.States
	for place := 0; slices.ContainsFunc(record.Queries, func(q planfile.Query) bool { return place < len(q.Rewrites) }); place++ {
		id := fmt.Sprint("c", place)
		for i := range record.Queries {
			record.Queries[i].Candidate = id
		}
		file, err := json.Marshal(record)
		if err != nil {
			t.Fatal(err)
		}
		r := newRig(t, u, server.Config{PlanFile: file})
		r.backfill()
		for i, q := range w.Queries {
			if place >= len(record.Queries[i].Rewrites) {
				continue
			}
			r.expect("state", u.last(q.Text, nestedSpan))
			lowered, err := stages.Lower(q, q.Text)
			if err != nil {
				t.Fatal(err)
			}
			candidates++
			if r.sidecar.Plan().Router().Route(lowered.Root, coverage.Grid{Step: step}, false, nil).Candidate == id {
				followed++
			}
		}
	}
	return candidates, followed
}

func TestNestedAggregatesEqualTheEngine(t *testing.T) {
	checkNestedWorkloads(t, simulated(roughFleet, time.Hour), 6)
}

// panel returns a dashboard with one panel, which has a variable $v.
func panel(t *testing.T, query string) *workload.Workload {
	t.Helper()
	const dashboard = `{"refresh": "5s", "time": {"from": "now-1h", "to": "now"},
		"templating": {"list": [{"name": "v", "type": "query", "query": "label_values(x)"}]},
		"panels": [{"type": "timeseries", "interval": "30s", "targets": [{"expr": %q}]}]}`
	w, err := workload.Load(fstest.MapFS{"d.json": {Data: fmt.Appendf(nil, dashboard, query)}}, "d.json")
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestAFilterFromTheOtherSideNarrowsStatesAndSamples(t *testing.T) {
	const query = `max by (service) (sum by (service, pod) (rate(http_requests_total[5m]))) and on (service) service_info{service="svc-3"}`
	u := simulated(synth.Shape{Services: 12, Pods: 4, Routes: 2, Containers: 1, Seed: 1}, 70*time.Minute)
	for name, w := range map[string]*workload.Workload{"a query": asked(time.Hour, query), "a panel": panel(t, query)} {
		bytes := func(disabled ...string) int64 {
			r := newRig(t, u, server.Config{Workload: w, DisabledRules: disabled})
			r.backfill()
			r.expect("state", u.last(query, time.Hour))
			return r.sidecar.Plan().Bytes
		}
		narrow, wide := bytes(), bytes(pass1.PushFilterBelowAggregate)
		t.Logf("%s takes %d bytes, and %d without the rule", name, narrow, wide)
		if narrow > wide/3 {
			t.Error("that is more than a third")
		}
	}
}

func TestJoinsWithVariablesAreAnsweredForAnyValue(t *testing.T) {
	eachFeed(t, func(t *testing.T, feed coverage.Feed) {
		u := simulated(synth.Shape{Services: 4, Pods: 6, Routes: 3, Containers: 3, Seed: 1}, 70*time.Minute).fedBy(feed)
		for query, label := range map[string]string{
			`sum by (pod) (rate(http_requests_total[5m])) * on (pod) group_left (container) container_memory_bytes{container="$v"}`: "container",
			`sum(container_memory_bytes{service="$v"} unless on (pod) (max by (pod) (http_requests_total{service="$v"}) < 10))`:     "service",
		} {
			r := serving(t, u, panel(t, query))
			values := map[string]bool{"absent": true}
			for _, series := range u.fleet.Series {
				if value := series.Get(label); value != "" {
					values[value] = true
				}
			}
			for value := range values {
				r.expect("state", u.last(strings.ReplaceAll(query, "$v", value), time.Hour))
			}
			for _, state := range r.sidecar.Plan().States {
				if strings.Contains(state.Definition, "group_left") {
					t.Errorf("%s finds duplicates, yet is planned", state.Definition)
				}
			}
		}
	})
}
