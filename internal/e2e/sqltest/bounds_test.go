//go:build servers && unix

package sqltest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass2"
	"github.com/asapd/asapd/summaries"
	"github.com/asapd/asapd/workload"
)

// spreadTable has groups of one row to thousands, with values of every size and sign, some of them skewed or tied.
func spreadTable(r *rand.Rand) Table {
	number := ir.Int64.Type()
	t := Table{Name: "spread", Columns: ir.Schema{{Name: "g", Type: number}, {Name: "x", Type: ir.Float64.Type()}, {Name: "n", Type: number}}}
	for g := range 24 {
		scale := []float64{0.3, 20, 110, 3000, 1e7, -500}[g%6]
		for range []int{1, 130, 400, 2000}[g/6] {
			x := scale * math.Exp(r.NormFloat64()*float64(1+g%3)/2)
			t.Rows = append(t.Rows, []ir.Value{ir.IntValue(int64(g)), ir.FloatValue(x), ir.IntValue(int64(x))})
		}
	}
	return t
}

func TestEstimatesKeepTheirBoundThroughExpressions(t *testing.T) {
	p := startPostgres(t)
	db := p.load([]Table{spreadTable(rand.New(rand.NewPCG(*firstSeed, 3)))})
	stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}
	accuracy := ir.Guarantee{Kind: ir.RelativeError, Epsilon: 0.01, Delta: 0.01}
	spelled := strings.NewReplacer("P90", "(percentile_cont(0.9) WITHIN GROUP (ORDER BY x))", "BY", "WITHIN GROUP (ORDER BY")
	for _, e := range []string{
		"round(P90)", "round(P90::numeric, 1)", "P90::bigint", "floor(P90 / 10)", "ceil(P90) * 2", "P90::real", "ln(abs(P90))", "P90 + 100",
		"sqrt(abs(P90))", "power(P90, 2)", "least(P90, 1000)", "coalesce(round(P90), 0)", "CASE WHEN count(*) > 1 THEN P90 ELSE 0 END",
		"percentile_disc(0.3) BY n)", "percentile_disc(0.3) BY n DESC)", "percentile_disc(0.7) BY n * 0.01)", "percentile_disc(0.7) BY x::real)",
		"percentile_cont(ARRAY[0, 0.25, 1]) BY x DESC)", "percentile_disc(0.5) BY n * interval '1 second')",
		"percentile_cont(0.5) BY n * interval '1 ms')", "extract(epoch FROM percentile_disc(0.5) BY n * interval '1 ms'))",
		"percentile_disc('{0.5,0.9}'::float8[]) BY n)", "(percentile_cont(ARRAY[0.5, 0.9]::float8[]) BY x))[2]", "unnest(percentile_cont(ARRAY[0.5, 0.9]) BY x))",
		"round(count(DISTINCT n) / 2.0, 3)",
	} {
		answered := 0
		for g := range 24 { // one at a time, since one that gives up takes the others with it
			text := fmt.Sprintf("SELECT %s FROM spread WHERE g = %d", spelled.Replace(e), g)
			lowered, err := stages.Lower(workload.Query{Language: workload.SQL}, text)
			want, exactErr := p.ask(text, true)
			if err = errors.Join(err, exactErr); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			plan := pass2.Estimated(lowered.Root, accuracy)
			if promised := ir.GuaranteeOf(plan); promised.Kind != ir.RelativeError || !promised.Meets(accuracy) {
				t.Errorf("%s promises %s", e, promised)
				break
			}
			got, err := db.Run(t.Context(), plan)
			if errors.Is(err, summaries.ErrAssumption) {
				continue
			}
			answered++
			if err = errors.Join(err, differBeyond(want.rows, got, plan.Schema(), accuracy.Epsilon)); err != nil {
				t.Errorf("%s: %v", text, err)
			}
		}
		if answered < 12 {
			t.Errorf("%s gave up for %d of 24 groups", e, 24-answered)
		}
	}
}

func TestAnExactPlanNamesItsCause(t *testing.T) {
	db := NewDatabase(spreadTable(rand.New(rand.NewPCG(1, 3))))
	stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}
	for measure, want := range map[string]string{
		"percentile_cont(0.9) WITHIN GROUP (ORDER BY x) - min(x)": "estimate_cont(x, 0.9) - min(x)",
		"to_char(count(DISTINCT n), '999')":                       "to_char(",
		"sum(x)":                                                  "",
	} {
		plan, err := stages.Plan(t.Context(), &workload.Workload{
			Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01},
			Queries:  []workload.Query{{Name: "q", Language: workload.SQL, Text: "SELECT g, " + measure + " FROM spread GROUP BY 1"}},
		})
		if err != nil {
			t.Fatal(err)
		}
		if q := plan.Queries[0]; q.Guarantee != "exact" || !strings.Contains(q.WhyExact, want) || want == "" && q.WhyExact != "" {
			t.Errorf("%s is %s, because %q", measure, q.Guarantee, q.WhyExact)
		}
	}
}

func TestFunctionsThatAskForAnEstimateSayHowToCallThem(t *testing.T) {
	stages := &planner.Planner{Catalog: NewDatabase(spreadTable(rand.New(rand.NewPCG(1, 3))))}
	for call, want := range map[string]string{
		"percentile_agg(x)":                          "inside approx_percentile",
		"approx_percentile(0.5)":                     "approx_percentile(fraction, percentile_agg(x))",
		"approx_percentile(0.5, hyperloglog(16, x))": "approx_percentile(fraction, percentile_agg(x))",
		"approx_percentile(2, percentile_agg(x))":    "not between 0 and 1",
		"distinct_count()":                           "distinct_count(hyperloglog(buckets, x))",
		"distinct_count(hyperloglog(3, x))":          "from 16 to 262144",
		"distinct_count(hyperloglog(16, count(x)))":  "cannot be nested",
		"approx_count_distinct(*)":                   "approx_count_distinct()",
		"approx_count_distinct(x) OVER ()":           "as a window function",
		"regr_count(DISTINCT x, x)":                  "DISTINCT in regr_count",
	} {
		_, err := stages.Lower(workload.Query{Language: workload.SQL}, "SELECT "+call+" FROM spread")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", call, err)
		}
	}
}
