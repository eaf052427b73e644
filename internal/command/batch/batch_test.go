package batch

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/workload"
)

type silent struct{}

func (silent) Begin(string, int64) {}
func (silent) Advance(int)         {}

func constantSeries(t *testing.T) (*prom.Client, prom.Profile) {
	t.Helper()
	storage := &promsim.Storage{}
	for pod := range 50 {
		series := storage.Add(labels.FromStrings("__name__", "m", "pod", fmt.Sprint(pod)))
		for at := time.Now().Add(-time.Hour); at.Before(time.Now()); at = at.Add(15 * time.Second) {
			storage.Append(series, at.UnixMilli(), 2)
		}
	}
	client := prom.NewClient(&url.URL{Scheme: "http", Host: "test.invalid"}, promsim.Transport(promsim.NewServer(storage, time.Now)))
	profile, err := client.Probe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return client, profile
}

func TestRun(t *testing.T) {
	dir := t.TempDir()
	table := filepath.Join(dir, "t.txt.csv")
	for path, text := range map[string]string{table: "k,v\n" + strings.Repeat("a,1\nb,2\nb,4\n", 20_000), filepath.Join(dir, "fails.csv"): "an earlier run's"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	w := &workload.Workload{Tables: []workload.Table{{Name: "t", Path: table}}, Queries: []workload.Query{
		{Name: "means", Language: workload.SQL, Text: "SELECT k, avg(v) FROM t GROUP BY k ORDER BY k"},
		{Name: "fails", Language: workload.SQL, Text: "SELECT sum(1 / (v - 1)) FROM t"},
		{Name: "invalid", Language: workload.SQL, Text: "SELECT nothing FROM t"},
		{Name: "total", Language: workload.SQL, Text: "SELECT sum(v) FROM t WHERE k = 'b'"},
		{Name: "all", Language: workload.SQL, Text: "SELECT count(v) FROM t"},
		{Name: "range", Language: workload.PromQL, Text: "sum(m)", Every: time.Second, Range: 10 * time.Minute, Step: time.Minute},
		{Name: "instant", Language: workload.PromQL, Text: "count(other) or vector(50)", Every: 1000 * time.Hour},
	}}
	client, profile := constantSeries(t)
	db := database.New(t.Context(), database.Config{Tables: w.Tables, Upstream: client, Profile: profile})
	job := Job{Workload: w, Planner: planner.Planner{Upstream: profile.ForPlanner("", ""), Catalog: db}, Database: db, Dir: dir, Progress: silent{}}
	result, err := job.Run(t.Context())
	if err != nil || result.Answered != 5 || len(result.Failures) != 2 {
		t.Fatal(err, result.Answered, result.Failures)
	}
	for file, want := range map[string]struct {
		text  string
		times int
	}{
		"means.csv": {"k,avg\na,1.00000000000000000000\nb,3.0000000000000000\n", 1}, "total.csv": {"sum\n120000\n", 1}, "range.csv": {",100\n", 11}, "instant.csv": {",50\n", 1},
		"plan.json": {`"output": "`, 5},
	} {
		if got, err := os.ReadFile(filepath.Join(dir, file)); strings.Count(string(got), want.text) != want.times {
			t.Errorf("%s: %.300s, %v", file, got, err)
		}
	}
	for _, q := range result.Plan.Queries {
		if fromState := q.Name != "fails" && q.Name != "instant"; fromState != (q.Source == planfile.FromState) {
			t.Errorf("%s is from %s: %s", q.Name, q.Source, q.Reason)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "fails*")); len(left) > 0 {
		t.Errorf("a query that failed leaves %q", left)
	}
}
