package planning

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

const repeats = 3

// In the templates, {M} is a metric or table, {K} a key, {W} a condition, and {R} a window or bucket.
var languages = map[workload.Language]struct {
	sources   int
	condition string
	templates []string
}{
	workload.PromQL: {100, `%s="v%d"`, []string{
		`sum by ({K}) (rate({M}{{W}}[{R}]))`, `avg by ({K}) ({M}{{W}})`, `quantile by ({K}) (0.95, {M}{{W}})`, `max_over_time({M}{{W}}[{R}])`,
		`sum by ({K}) (rate({M}{{W},code=~"5.."}[{R}])) / sum by ({K}) (rate({M}{{W}}[{R}]))`,
		`histogram_quantile(0.99, sum by ({K}, le) (rate({M}_bucket{{W}}[{R}])))`, `topk(5, sum by ({K}) (increase({M}{{W}}[{R}])))`,
	}},
	workload.SQL: {40, `%s = 'v%d'`, []string{
		`SELECT {K}, count(*), avg(ms) FROM {M} WHERE {W} GROUP BY 1`,
		`SELECT {K}, percentile_cont(0.99) WITHIN GROUP (ORDER BY ms) FROM {M} WHERE {W} GROUP BY 1`,
		`SELECT time_bucket('{R}', ts), count(DISTINCT user_id) FROM {M} WHERE {W} AND ts > now() - interval '1 day' GROUP BY 1`,
		`SELECT {K}, max(ms) FROM {M} WHERE {W} GROUP BY 1 ORDER BY 2 DESC LIMIT 10`,
	}},
}

var keys = []string{"service", "route", "zone", "code"}

// catalog has a table of 30 days of events under every name.
type catalog struct{}

func (catalog) Names() []string { return nil }

func (catalog) Table(name string) (*ir.Table, error) {
	const rows = 50e6
	t := &ir.Table{Name: name, Stats: ir.Stats{Rows: rows}}
	add := func(name string, kind ir.Kind, stats ir.ColumnStats) {
		t.Columns, t.Stats.Columns = append(t.Columns, ir.Column{Name: name, Type: kind.Type()}), append(t.Stats.Columns, stats)
	}
	add("ts", ir.TimestampTZ, ir.ColumnStats{Distinct: rows, Min: new(ir.TimeValue(time.Unix(0, 0))), Max: new(ir.TimeValue(time.Unix(30*86400, 0)))})
	add("ms", ir.Float64, ir.ColumnStats{Distinct: rows})
	add("user_id", ir.Int64, ir.ColumnStats{Distinct: 1e5})
	for _, k := range keys {
		add(k, ir.Text, ir.ColumnStats{Distinct: 20})
	}
	return t, nil
}

// Workload returns so many generated queries of a language.
func Workload(language workload.Language, queries int) *workload.Workload {
	l := languages[language]
	r, w := rand.New(rand.NewPCG(1, 1)), &workload.Workload{Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}}
	for i := range queries {
		text := strings.NewReplacer("{M}", fmt.Sprint("source_", r.IntN(l.sources)), "{K}", keys[r.IntN(len(keys))],
			"{W}", fmt.Sprintf(l.condition, keys[r.IntN(2)], r.IntN(20)), "{R}", []string{"5m", "5m", "1h"}[r.IntN(3)]).Replace(l.templates[r.IntN(len(l.templates))])
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint("q", i), Language: language, Text: text, Range: time.Hour})
	}
	return w
}

// Plan plans a generated workload.
func Plan(ctx context.Context, w *workload.Workload) (*planner.Plan, error) {
	return (&planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: catalog{}}).Plan(ctx, w)
}

// Run plans 2,000 generated queries of each language, and prints the best of a few times.
func Run(ctx context.Context, _ string, out io.Writer) error {
	defer debug.SetGCPercent(planner.CollectSeldom()) // as asapd plan does
	for _, language := range []workload.Language{workload.PromQL, workload.SQL} {
		plan, took, err := timePlans(ctx, Workload(language, 2000))
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "planning %d %s queries: %.2f s, the same plan %d times; %d states, %.0f times less work, at most %.0f%% above the best\n",
			len(plan.Queries), language, took.Seconds(), repeats, len(plan.States), plan.Cost.Baseline/plan.Cost.Total, 100*plan.Cost.Gap); err != nil {
			return err
		}
	}
	return nil
}

func timePlans(ctx context.Context, w *workload.Workload) (plan *planner.Plan, best time.Duration, err error) {
	var first []byte
	best = math.MaxInt64
	for range repeats {
		start := time.Now()
		if plan, err = Plan(ctx, w); err != nil {
			return nil, 0, err
		}
		best = min(best, time.Since(start))
		file, err := json.Marshal(plan)
		if err != nil {
			return nil, 0, err
		}
		if first != nil && !bytes.Equal(first, file) {
			return nil, 0, fmt.Errorf("two plans of the same %s workload differ", w.Queries[0].Language)
		}
		first = file
	}
	return plan, best, nil
}
