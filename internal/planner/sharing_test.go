package planner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// largeTable is a catalog of one table, t, of 100 M rows.
type largeTable struct{}

func (largeTable) Names() []string { return []string{"t"} }

func (largeTable) Table(name string) (*ir.Table, error) {
	if name != "t" {
		return nil, nil
	}
	return &ir.Table{
		Name: name,
		Columns: ir.Schema{
			{Name: "k", Type: ir.Text.Type()}, {Name: "a", Type: ir.Int64.Type()}, {Name: "b", Type: ir.Int64.Type()},
			{Name: "id", Type: ir.Int64.Type()}, {Name: "v", Type: ir.Float64.Type()},
		},
		Stats: ir.Stats{Rows: 1e8, Columns: []ir.ColumnStats{{Distinct: 10}, {Distinct: 5000}, {Distinct: 5000}, {Distinct: 1e8}, {Distinct: 1e8}}},
	}, nil
}

func sharingSetting() *Planner {
	return &Planner{Upstream: DefaultUpstream(), Catalog: largeTable{}}
}

func asking(every time.Duration, texts ...string) *workload.Workload {
	w := &workload.Workload{}
	for i, text := range texts {
		q := workload.Query{Name: fmt.Sprint("q", i), Language: workload.PromQL, Text: text, Every: every, Range: time.Hour}
		if strings.Contains(text, "SELECT") {
			q.Language = workload.SQL
		}
		w.Queries = append(w.Queries, q)
	}
	return w
}

func within(epsilon float64, w *workload.Workload) *workload.Workload {
	w.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: epsilon}
	return w
}

func mustPlan(t *testing.T, w *workload.Workload) *Plan {
	t.Helper()
	p, err := sharingSetting().Plan(t.Context(), w)
	if err != nil || len(p.Skipped) > 0 {
		t.Fatal(err, p)
	}
	if p.Bytes > p.Budget {
		t.Errorf("%d bytes are over the budget of %d", p.Bytes, p.Budget)
	}
	for _, q := range p.Queries {
		if q.Source != planfile.FromState && q.Reason == "" {
			t.Errorf("%s has no state and no reason", q.Text)
		}
	}
	return p
}

// answering lists the definitions of the states that queries read.
func answering(p *Plan) (all []string) {
	for _, s := range p.States {
		if len(s.Consumers) > 0 {
			all = append(all, s.Definition)
		}
	}
	return all
}

func TestOneConsumersPredicateStaysOutOfTheSharedState(t *testing.T) {
	const sums = "SELECT k, sum(v) AS s FROM t GROUP BY k"
	const nested = "WITH x AS (" + sums + "), y AS (SELECT k, s * 2 AS s FROM x) "
	for _, texts := range [][]string{
		{sums, sums + " HAVING k = 'a'"},
		{sums, sums + " HAVING k = 'a'", "SELECT sum(v) FROM t WHERE k = 'b'"},
		{nested + "SELECT * FROM y", nested + "SELECT * FROM y WHERE k = 'a'"},
		{"sum by (k) (rate(m[5m]))", `sum by (k) (rate(m{k="a"}[5m]))`},
		{"sum by (k) (rate(m[5m]))", `sum by (k) (rate(m{k="a"}[5m]))`, `sum(rate(m{k="b"}[5m]))`},
	} {
		s := sharingSetting()
		candidates, err := s.candidates(t.Context(), asking(time.Minute, texts...))
		if err != nil {
			t.Fatal(err)
		}
		shared, copies := 0, 0
		for _, state := range candidates {
			alone := &Plan{Plan: planfile.Plan{States: []planfile.State{state}}}
			s.connect(alone)
			var serves []bool
			for _, q := range asking(time.Minute, texts...).Queries {
				lowered, _ := s.Lower(q, q.Text)
				serves = append(serves, alone.Router().Route(lowered.Root, gridOf(formsOf(q)[0]), true, nil).Source == planfile.FromState)
			}
			switch {
			case state.Selection != "" && serves[0]:
				t.Errorf("%s answers %s", state.Definition, texts[0])
			case state.Selection != "" && serves[1]:
				copies++
			case !slices.Contains(serves, false):
				shared++
			}
		}
		if shared == 0 || copies == 0 {
			t.Errorf("%q: %d shared candidates, and %d filtered copies", texts, shared, copies)
		}
	}
	both := mustPlan(t, asking(time.Minute, nested+"SELECT * FROM y UNION ALL SELECT * FROM y WHERE k = 'a'"))
	if len(both.States) != 1 || both.States[0].Selection != "" || both.Queries[0].Source != planfile.FromState {
		t.Errorf("two consumers in one query read %q", answering(both))
	}
}

func TestEachSideOfTheSharingDecision(t *testing.T) {
	var slicesOfOne []string
	for i := range 9 {
		slicesOfOne = append(slicesOfOne, fmt.Sprintf(`sum(rate(m{k="%d"}[5m]))`, i))
	}
	for name, c := range map[string]struct {
		w      *workload.Workload
		states int
	}{
		"SQL, one wide":      {asking(time.Minute, "SELECT sum(v) FROM t WHERE k = 'a'", "SELECT sum(v) FROM t WHERE k = 'b'", "SELECT k, avg(v) FROM t GROUP BY k"), 1},
		"SQL, two narrow":    {asking(time.Minute, "SELECT a, sum(v) FROM t GROUP BY a", "SELECT b, sum(v) FROM t GROUP BY b"), 2},
		"SQL, none":          {asking(24*time.Hour, "SELECT k, sum(v) FROM t GROUP BY k"), 0},
		"PromQL, one wide":   {asking(10*time.Second, slicesOfOne...), 1},
		"PromQL, two narrow": {asking(time.Second, `sum by (a, b) (rate(m{k="1"}[5m]))`, `sum by (c, d) (rate(m{j="2"}[5m]))`), 2},
		"PromQL, none":       {asking(24*time.Hour, "sum(rate(m[5m]))"), 0},
	} {
		if got := answering(mustPlan(t, c.w)); len(got) != c.states {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestPanelsCollapse(t *testing.T) {
	promql := []string{"sum(rate(m[5m]))", "sum by (service) (rate(m[5m]))"}
	sql := []string{"SELECT sum(v) FROM t", "SELECT k, sum(v) FROM t GROUP BY k"}
	for service := range 8 {
		for i, by := range []string{"route", "status", "pod"} {
			promql = append(promql, fmt.Sprintf(`sum by (%s) (rate(m{service="s%d"}[5m]))`, by, service))
			sql = append(sql, fmt.Sprintf("SELECT %s, sum(v) FROM t WHERE k = 's%d' GROUP BY 1", []string{"a", "b", "k"}[i], service))
		}
	}
	for _, texts := range [][]string{promql, sql} {
		p := mustPlan(t, asking(30*time.Second, texts...))
		if len(p.States) > 5 || slices.ContainsFunc(p.Queries, func(q planfile.Query) bool { return q.Source != planfile.FromState }) {
			t.Errorf("%d states: %q", len(p.States), answering(p))
		}
	}
}

func TestATinyBudgetForwardsEverythingAndSaysWhy(t *testing.T) {
	w := asking(time.Second, "sum(rate(m[5m]))", "SELECT k, sum(v) FROM t GROUP BY k")
	w.Memory = new(int64(16))
	p := mustPlan(t, w)
	if len(p.States) > 0 || p.Queries[0].Source != planfile.FromUpstream || p.Queries[1].Source != planfile.FromScan {
		t.Fatalf("%+v", p.Queries)
	}
	for _, text := range []string{p.Queries[0].Reason, p.Queries[1].Reason, strings.Join(p.Notes, " ")} {
		if !strings.Contains(text, "budget") {
			t.Errorf("%q does not name the budget", text)
		}
	}
}

func TestGuarantees(t *testing.T) {
	const p99, p50 = "percentile_cont(0.99) WITHIN GROUP (ORDER BY v)", "percentile_cont(0.5) WITHIN GROUP (ORDER BY v)"
	// Each is asked for many values of k, too seldom for a state of its own.
	panels := func(text string) (texts []string) {
		for k := range 10 {
			texts = append(texts, strings.ReplaceAll(text, "?", fmt.Sprintf("'%d'", k)))
		}
		return texts
	}
	for _, c := range []struct {
		text    string
		epsilon float64
		want    ir.ErrorKind
	}{
		{"SELECT " + p99 + " FROM t WHERE k = ?", 0.01, ir.RelativeError},
		{"SELECT count(DISTINCT id) FROM t WHERE k = ?", 0.01, ir.RelativeError},
		{"SELECT " + p99 + " / " + p50 + " FROM t WHERE k = ?", 0.01, ir.RelativeError},
		{"SELECT " + p99 + " - " + p50 + " FROM t WHERE k = ?", 0.01, ir.Exact},
		{"SELECT k FROM t WHERE k = ? GROUP BY k HAVING " + p99 + " > 1", 0.01, ir.Exact},
		{"SELECT a, " + p99 + " FROM t WHERE k = ? GROUP BY a ORDER BY 2 LIMIT 3", 0.01, ir.Exact},
		{"SELECT " + p99 + ", count(DISTINCT id) FROM t WHERE k = ?", 1e-7, ir.Exact},
		{"quantile(0.9, m{k=?})", 1e-7, ir.Exact},
	} {
		w := within(c.epsilon, asking(10*time.Minute, panels(c.text)...))
		p := mustPlan(t, w)
		lowered, _ := sharingSetting().Lower(w.Queries[0], w.Queries[0].Text)
		got := p.Router().Route(lowered.Root, coverage.Grid{}, false, nil).Guarantee
		if got.Kind != c.want || got.Epsilon > c.epsilon || got.String() != p.Queries[0].Guarantee {
			t.Errorf("%s: routed as %s, planned as %s", c.text, got, p.Queries[0].Guarantee)
		}
	}
}

func TestAnExactQueryNeverReadsANeighboursSketch(t *testing.T) {
	w := within(0.01, asking(time.Hour, "SELECT k, median(v) FROM t GROUP BY k", "SELECT median(v) FROM t", "SELECT median(v) FROM t WHERE k = 'a'"))
	w.Queries[2].Accuracy, w.Memory = &workload.Accuracy{}, new(int64(1<<20))
	w.Queries[2].Every = 1000 * time.Hour
	p := mustPlan(t, w)
	file, _ := json.Marshal(p)
	loaded, err := sharingSetting().Load(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, plan := range []*Plan{p, loaded} {
		for i, want := range []ir.ErrorKind{ir.RelativeError, ir.RelativeError, ir.Exact} {
			lowered, _ := sharingSetting().Lower(w.Queries[i], w.Queries[i].Text)
			if got := plan.Router().Route(lowered.Root, coverage.Grid{}, false, nil).Guarantee; got.Kind != want {
				t.Errorf("%s: %s", w.Queries[i].Text, got)
			}
		}
	}
}

func TestPlansFitRepeatAndReload(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 1))
		var texts []string
		for range 12 {
			texts = append(texts, fmt.Sprintf([]string{
				`sum by (%s) (rate(m{k="%d\"\\"}[5m]))`, `quantile by (%s) (0.9, m{k!="%d"})`, `avg by (%s) (increase(n{k="%d"}[6h]))`,
				"SELECT %s, median(v) FROM t WHERE k = '%d''' GROUP BY 1", "SELECT %s, count(DISTINCT id), avg(v) FROM t WHERE b > %d GROUP BY 1",
			}[r.IntN(5)], []string{"k", "a", "b"}[r.IntN(3)], r.IntN(3)))
		}
		w := within(0.02, asking(10*time.Second, texts...))
		w.Memory = new(int64(1) << (10 + r.IntN(20)))
		file, _ := json.Marshal(mustPlan(t, w))
		again, _ := json.Marshal(mustPlan(t, w))
		loaded, err := sharingSetting().Load(file)
		if err != nil {
			t.Fatal(err)
		}
		if reloaded, _ := json.Marshal(loaded); !bytes.Equal(file, again) || !bytes.Equal(file, reloaded) {
			t.Fatalf("seed %d: the plan changes:\n%s\n%s\n%s", seed, file, again, reloaded)
		}
	}
}
