package planner_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/workload"
)

var update = flag.Bool("update", false, "rewrite the golden plans")

const goldenFolder = "testdata/golden"

// TestGoldenPlans plans each workload in testdata/golden, and compares the choice with the file
// NAME.plan beside it. After a change that is meant to alter a choice, run it with -update.
func TestGoldenPlans(t *testing.T) {
	cases := []struct {
		file string
		feed coverage.Feed // the only one allowed, if any
	}{
		{file: "dashboard_variables.json"},
		{file: "dashboard_latency.json"},
		{file: "rules_long_windows.yaml"},
		{file: "promql_sharing.yaml"},
		{file: "promql_push_down.yaml", feed: coverage.PushDown},
		{file: "promql_sketches.yaml"},
		{file: "promql_tight_budget.yaml"},
		{file: "sql_panes.yaml"},
		{file: "sql_joins.yaml"},
		{file: "sql_having.yaml"},
		{file: "sql_sketches.yaml"},
		{file: "mixed.yaml"},
	}
	for _, c := range cases {
		name := strings.TrimSuffix(c.file, filepath.Ext(c.file))
		t.Run(name, func(t *testing.T) {
			got := describeChoice(planFile(t, c.file, c.feed))
			path := filepath.Join(goldenFolder, name+".plan")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if got != string(want) {
				t.Errorf("the plan differs from %s; run with -update to see how. It is now:\n%s", path, got)
			}
		})
	}
}

func planFile(t *testing.T, file string, feed coverage.Feed) *planner.Plan {
	t.Helper()
	queries, err := workload.Load(os.DirFS(goldenFolder), file)
	if err != nil {
		t.Fatal(err)
	}
	p := &planner.Planner{Upstream: planner.DefaultUpstream(), Statistics: shopStatistics(), Catalog: shopCatalog{}, Feed: feed}
	plan, err := p.Plan(t.Context(), queries)
	if err != nil {
		t.Fatal(err)
	}
	if len(plan.Skipped) > 0 {
		t.Fatalf("some of the workload was skipped: %v", plan.Skipped)
	}
	return plan
}

// describeChoice prints what a plan chose. States are numbered, since their ids are hashes that say nothing to a reader.
func describeChoice(plan *planner.Plan) string {
	numbers := map[string]int{}
	for i, state := range plan.States {
		numbers[state.ID] = i + 1
	}
	numbered := func(ids []string) []int {
		var all []int
		for _, id := range ids {
			all = append(all, numbers[id])
		}
		return all
	}

	var out strings.Builder
	fmt.Fprintf(&out, "%d bytes of %d\n", plan.Bytes, plan.Budget)
	for _, query := range plan.Queries {
		fmt.Fprintf(&out, "\nquery %s: %s\n", query.Name, query.Text)
		fmt.Fprintf(&out, "  source=%s states=%v guarantee=%s\n", query.Source, numbered(query.States), query.Guarantee)
	}
	for i, state := range plan.States {
		fmt.Fprintf(&out, "\nstate %d: %s\n", i+1, state.Definition)
		fmt.Fprintf(&out, "  kind=%s family=%s bytes=%d\n", state.Kind, state.Family, state.Bytes)
		if state.Feed != "" {
			fmt.Fprintf(&out, "  feed=%s reads=%v\n", state.Feed, numbered(state.Reads))
		}
		if state.Step != 0 || state.Retention != 0 {
			fmt.Fprintf(&out, "  step=%s phase=%s retention=%s delay=%s\n", state.Step, state.Phase, state.Retention, state.Delay)
		}
		if len(state.Observed) > 0 {
			fmt.Fprintf(&out, "  observed=%v\n", state.Observed)
		}
	}
	return out.String()
}
