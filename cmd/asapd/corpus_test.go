package main

import (
	"os"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/planner/planfile"
)

// sharedCorpus returns the folder of real dashboards and rules, which is outside the checkout.
func sharedCorpus(t *testing.T) string {
	t.Helper()
	const corpus = "../../../shared/corpus"
	if _, err := os.Stat(corpus); err != nil {
		t.Skip("../shared/corpus is absent")
	}
	return corpus
}

// The corpus has too many candidates for each to be explained. With more memory, Node Exporter Full is served.
func TestALargeWorkloadBlamesTheBudget(t *testing.T) {
	var out, messages syncBuffer
	status := run(t.Context(), []string{"plan", sharedCorpus(t), "--format", "json"}, &out, &messages)
	plan, err := planfile.Parse(out.Bytes())
	if status != done || err != nil {
		t.Fatal(status, err, messages.String())
	}
	var unserved, overBudget int
	for _, q := range plan.Queries {
		if q.CandidatesLeftOut > 0 && strings.Contains(q.Reason, "aggregates nothing") {
			t.Errorf("%s had candidates, but its reason is: %s", q.Name, q.Reason)
		}
		if q.Group != "Node Exporter Full" || q.Source == planfile.FromState {
			continue
		}
		unserved++
		if strings.Contains(q.Reason, "over the budget") {
			overBudget++
		}
	}
	if overBudget < unserved*9/10 {
		t.Errorf("of Node Exporter Full's %d queries without states, only %d blame the budget", unserved, overBudget)
	}
}
