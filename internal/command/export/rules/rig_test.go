package rules

import (
	"net/url"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// exported is an export as its reader finds it.
type exported struct {
	text    string
	Groups  []ruleGroup
	Queries []exportedQuery
	Omitted []export.Omission `yaml:"not_exported"`
}

type exportedQuery struct {
	Name, Original, Rewritten, Group string
	Differs                          []string
}

func load(t *testing.T, name, content string) *workload.Workload {
	t.Helper()
	w, err := workload.Load(fstest.MapFS{name: {Data: []byte(content)}}, name)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// panels returns a workload that asks each query so often that a state pays. Each is its own name.
func panels(step time.Duration, queries ...string) *workload.Workload {
	w := &workload.Workload{}
	for _, q := range queries {
		w.Queries = append(w.Queries, workload.Query{Name: q, Language: workload.PromQL, Text: q, Every: time.Second, Range: 120 * step, Step: step})
	}
	return w
}

func exportOf(t *testing.T, profile prom.Profile, w *workload.Workload) (x exported) {
	t.Helper()
	in := export.Input{Workload: w, Planner: &planner.Planner{Upstream: profile.ForPlanner("", ""), ForExport: true}}
	var err error
	if in.Plan, err = in.Planner.Plan(t.Context(), w); err != nil {
		t.Fatal(err)
	}
	out, err := Export(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	x.text = string(out.Text)
	_, comment, _ := strings.Cut(x.text, "\n# queries:")
	strict := yaml.NewDecoder(strings.NewReader(x.text))
	strict.KnownFields(true)
	var rules ruleFile
	if err := strict.Decode(&rules); err != nil {
		t.Fatalf("%v:\n%s", err, x.text)
	}
	if err := yaml.Unmarshal([]byte("queries:"+strings.ReplaceAll(comment, "\n# ", "\n")), &x); err != nil {
		t.Fatalf("%v:\n%s", err, x.text)
	}
	x.Groups = rules.Groups
	return x
}

func (x exported) query(t *testing.T, name string) exportedQuery {
	t.Helper()
	for _, q := range x.Queries {
		if q.Name == name {
			return q
		}
	}
	t.Fatalf("%s is not rewritten:\n%s", name, x.text)
	return exportedQuery{}
}

func (x exported) rules() map[string]string {
	all := map[string]string{}
	for _, g := range x.Groups {
		for _, r := range g.Rules {
			all[r.Record] = r.Expr
		}
	}
	return all
}

var (
	noon       = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	roughFleet = synth.Shape{Services: 4, Pods: 2, Routes: 2, Containers: 2, Rough: true, Seed: 7}
)

// server is a Prometheus with a fleet's history.
type server struct {
	*prom.Client
	now    time.Time
	record func(set labelset.Set, from int64, step int64, values []float64)
}

// simulate returns Prometheus's engine in this process.
func simulate(history time.Duration) server {
	storage, fleet := &promsim.Storage{}, synth.NewFleet(roughFleet)
	storage.Add(fleet.Series...)
	for at := noon.Add(-history); !at.After(noon); at = at.Add(synth.Interval) {
		fleet.Scrape(at.UnixMilli(), storage.Append)
	}
	transport := promsim.Transport(promsim.NewServer(storage, func() time.Time { return noon }))
	return server{prom.NewClient(&url.URL{Scheme: "http", Host: "upstream.invalid"}, transport), noon, func(set labelset.Set, from, step int64, values []float64) {
		id := storage.Add(set.Labels())
		for i, v := range values {
			storage.Append(id, from+int64(i)*step, v)
		}
	}}
}

// run evaluates the groups over the recent past as a rule manager does, each at an offset of its
// own, and returns their evaluation times. The first is in step with some of the scrapes.
func (s server) run(t *testing.T, groups []ruleGroup, span time.Duration) map[string]series.Grid {
	t.Helper()
	times := map[string]series.Grid{}
	for i, g := range groups {
		interval, err := model.ParseDuration(g.Interval)
		if err != nil {
			t.Fatal(err)
		}
		start := s.now.Add(-span + time.Duration(i)*1237*time.Millisecond)
		grid := series.NewGrid(start.UnixMilli(), s.now.UnixMilli(), time.Duration(interval).Milliseconds())
		times[g.Name] = grid
		for _, r := range g.Rules {
			result, err := s.Query(t.Context(), r.Expr, grid)
			if err != nil {
				t.Fatalf("%s: %v", r.Expr, err)
			}
			for _, one := range result.Series { // an absent cell is the stale marker
				s.record(one.Labels.With(ir.MetricName, r.Record), grid.At(one.From), grid.Step, append(one.Values, series.Absent))
			}
		}
	}
	return times
}

// compare fails unless two queries agree on a grid, and returns how many series they have.
func compare(t *testing.T, server *prom.Client, original, rewritten string, grid series.Grid, within float64) int {
	t.Helper()
	want, wantErr := server.Query(t.Context(), original, grid)
	got, gotErr := server.Query(t.Context(), rewritten, grid)
	lowered, err := promql.Lower(original, promql.Options{})
	if wantErr != nil || gotErr != nil || err != nil {
		t.Fatalf("%s as %s: %v, %v, %v", original, rewritten, wantErr, gotErr, err)
	}
	if _, err := equal.For(lowered.Root, ir.Guarantee{Epsilon: within}).Compare(got.Vector, want.Vector); err != nil {
		t.Errorf("%s as %s: %v", original, rewritten, err)
	}
	return len(want.Series)
}
