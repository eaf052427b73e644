package promtest

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/workload"
)

func loadCorpus(t *testing.T) *workload.Workload {
	t.Helper()
	readShared(t, "corpus/counts.tsv")
	w, err := workload.Load(os.DirFS(shared+"/corpus"), ".")
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestEveryQueryOfTheCorpusIsAccountedFor(t *testing.T) {
	plan, err := (&planner.Planner{Upstream: planner.DefaultUpstream()}).Plan(t.Context(), loadCorpus(t))
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]int{}
	invalid := 0
	for _, q := range plan.Queries {
		found[q.File]++
		if len(q.Opaque) > 0 {
			t.Errorf("%s is opaque: %v", q.Text, q.Opaque)
		}
		if strings.HasPrefix(q.File, "rules/") && q.Guarantee != "exact" {
			t.Errorf("the rule %s is %s", q.Name, q.Guarantee)
		}
	}
	for _, s := range plan.Skipped {
		if s.Text != "" {
			found[s.File]++
		}
		if s.Text != "" && !strings.HasPrefix(s.File, "sql-") {
			invalid++
			if !strings.Contains(s.Reason, "unknown function") {
				t.Errorf("%s is skipped: %s", s.Text, s.Reason)
			}
		}
	}
	for _, line := range strings.Split(strings.TrimSpace(readShared(t, "corpus/counts.tsv")), "\n")[1:] {
		fields := strings.Split(line, "\t")
		promql, _ := strconv.Atoi(fields[1])
		sql, _ := strconv.Atoi(fields[2])
		if found[fields[0]] != promql+sql {
			t.Errorf("%s: found %d queries, want %d", fields[0], found[fields[0]], promql+sql)
		}
	}
	const metricsQL = 15
	if invalid != metricsQL {
		t.Errorf("%d PromQL queries were skipped, want %d", invalid, metricsQL)
	}
}
