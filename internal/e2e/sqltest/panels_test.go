//go:build servers && unix

package sqltest

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var eventCount = flag.Int64("events", 1_200_000, "how many rows the panels are asked over")

// eventsOfMarch spans the changes to summer time in New York and in Berlin. A few customers are far busier than the rest.
const eventsOfMarch = `SELECT (TIMESTAMP '2026-03-01' + to_microseconds(i * (2678400000000 // %[1]d)))::TIMESTAMPTZ AS ts,
	'route' || hash(i, 1) %% 12 AS route, (hash(i, 2) %% 200000)::BIGINT AS user_id,
	'c' || floor(pow(1000000, hash(i, 3) %% 1000003 / 1000003.0))::BIGINT AS customer,
	CASE WHEN i %% 97 > 0 THEN exp(hash(i, 4) %% 1000003 / 125000.0) END AS ms,
	(hash(i, 5) %% 50000)::BIGINT AS bytes, (1e9 + i)::DOUBLE AS big, hash(i, 6) %% 5000 > 0 AS ok
	FROM range(%[1]d) r(i)`

const teamsOfRoutes = "route,team\nroute0,a\nroute1,a\nroute1,b\nroute2,b\nroute3,\nroute4,c\nelsewhere,d\n"

// A panel has DURING in place of its time range, and is ordered.
type panel struct {
	name, text string
	estimates  bool
	// ownAccuracy is for a workload that is exact.
	ownAccuracy bool
}

const hour = "date_trunc('hour', ts)"

func byKey(key, measures string) string {
	return fmt.Sprintf("SELECT %s, %s FROM events WHERE DURING GROUP BY 1 ORDER BY 1", key, measures)
}

func overall(measures string) string { return "SELECT " + measures + " FROM events WHERE DURING" }

var panels = []panel{
	{name: "spread", text: byKey(hour, "avg(big), var_pop(big), stddev(ms), stddev(bytes)")},
	{name: "regression", text: byKey("route", "corr(ms, big), covar_pop(big, bytes), regr_slope(ms, big), regr_r2(ms, big), regr_count(ms, big)")},
	{name: "first and last", text: byKey(hour, "first(ms, ts), last(route, ts), bool_and(ok), bool_or(NOT ok), bit_xor(bytes)")},
	{name: "join", text: "SELECT " + hour + ", team, count(*) FROM events JOIN teams USING (route) WHERE DURING GROUP BY 1, 2 ORDER BY 1, 2"},
	{name: "quantile over a join", estimates: true, text: `SELECT team, avg(bytes), percentile_cont(0.9) WITHIN GROUP (ORDER BY ms)
		FROM events e LEFT JOIN teams t ON e.route = t.route WHERE DURING GROUP BY 1 ORDER BY 1`},
	{name: "teams of routes", text: "SELECT " + hour + ", count(DISTINCT team), avg(length(team)) FROM events JOIN teams USING (route) WHERE DURING GROUP BY 1 ORDER BY 1"},
	{name: "teams without requests", estimates: true, text: `SELECT team, count(ts), count(*), percentile_cont(0.9) WITHIN GROUP (ORDER BY ms)
		FROM teams t LEFT JOIN events e ON e.route = t.route AND DURING GROUP BY 1 ORDER BY 1`},
	{name: "days in Kolkata", text: byKey("date_trunc('day', ts, 'Asia/Kolkata')", "count(*)")},
	{name: "days in New York", text: byKey("date_trunc('day', ts AT TIME ZONE 'America/New_York')", "count(*)")},
	{name: "buckets in Berlin", text: byKey("time_bucket('6 hours', ts, 'Europe/Berlin')", "count(*)")},
	{name: "shifted hours", text: byKey("date_trunc('hour', ts + interval '330 minutes')", "sum(bytes)")},
	{name: "heat map", text: "SELECT " + hour + ", least(floor(ms / 5), 20), count(*) FROM events WHERE DURING GROUP BY 1, 2 ORDER BY 1, 2"},
	{name: "width_bucket", text: "SELECT " + hour + ", width_bucket(ms, 0, 500, 10), count(*) FROM events WHERE DURING GROUP BY 1, 2 ORDER BY 1, 2"},
	{name: "integers", estimates: true, text: byKey("route", "percentile_disc(0.9) WITHIN GROUP (ORDER BY bytes)")},
	{name: "intervals", estimates: true, text: overall("percentile_disc(0.9) WITHIN GROUP (ORDER BY bytes * interval '1 ms')")},
	{name: "descending", estimates: true, text: byKey("route", "percentile_disc(0.1) WITHIN GROUP (ORDER BY ms DESC)")},
	{name: "fractions", estimates: true, text: overall("percentile_disc(ARRAY[0.5, 0.99]) WITHIN GROUP (ORDER BY ms)")},
	{name: "rounded", estimates: true, text: byKey(hour, "round(percentile_cont(0.99) WITHIN GROUP (ORDER BY ms))")},
	{name: "rounded to cents", estimates: true, text: byKey("route", "round((percentile_cont(0.5) WITHIN GROUP (ORDER BY ms))::numeric, 2)")},
	{name: "rounded too far", text: byKey(hour, "round(percentile_cont(0.4) WITHIN GROUP (ORDER BY ms))")},
	{name: "distinct pairs", estimates: true, text: overall("count(DISTINCT (route, user_id))")},
	{name: "distinct with a filter", estimates: true, text: overall("count(DISTINCT user_id) FILTER (WHERE ms > 100)")},
	{name: "mode", text: byKey(hour, "mode() WITHIN GROUP (ORDER BY route), string_agg(DISTINCT route, ',' ORDER BY route)")},
	{name: "approx_count_distinct", estimates: true, ownAccuracy: true, text: overall("approx_count_distinct(user_id)")},
	{name: "toolkit", estimates: true, ownAccuracy: true, text: overall("approx_percentile(0.95, percentile_agg(ms)), distinct_count(hyperloglog(8192, user_id))")},
	{name: "top by count", estimates: true, text: "SELECT customer, count(*) FROM events WHERE DURING GROUP BY 1 ORDER BY 2 DESC LIMIT 10"},
	{name: "top by sum", estimates: true, text: "SELECT customer, sum(bytes) FROM events WHERE DURING GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10"},
}

func (p panel) during(from, to string) string {
	return strings.Replace(p.text, "DURING", fmt.Sprintf("ts BETWEEN '2026-03-%sZ' AND '2026-03-%sZ'", from, to), 1)
}

func eventTables(t *testing.T, rows int64) []workload.Table {
	t.Helper()
	events, teams := filepath.Join(t.TempDir(), "events.parquet"), filepath.Join(t.TempDir(), "teams.csv")
	if err := duckdb.WriteOnce(t.Context(), events, fmt.Sprintf(eventsOfMarch, rows)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(teams, []byte(teamsOfRoutes), 0o600); err != nil {
		t.Fatal(err)
	}
	return []workload.Table{{Name: "events", Path: events, Time: "ts"}, {Name: "teams", Path: teams}}
}

func serve(t *testing.T, c server.Config) *server.Server {
	t.Helper()
	s, err := server.New(t.Context(), c)
	if err == nil {
		err = s.Backfill(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func askServer(t *testing.T, s *server.Server, text string) (rows Answer, _ ir.Schema, _ timeseries.Answer) {
	t.Helper()
	st, err := s.Tables.Prepare(t.Context(), text, nil)
	if err != nil {
		t.Fatal(err)
	}
	schema := st.Root.Schema()
	how, err := s.Tables.Answer(t.Context(), st, nil, func(b *vector.Batch) error {
		for i := range b.Rows {
			var row []string
			for c, v := range b.Columns {
				row = append(row, Cell(v.Value(i, schema[c].Type)))
			}
			rows = append(rows, row)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows, schema, how
}

// numbersIn returns the numbers that an estimate's cell holds, or nil for any other cell.
func numbersIn(cell string, t ir.Type) (numbers []float64) {
	if span, err := pgtext.ParseInterval(cell, "second"); t.Kind == ir.Interval && err == nil {
		return []float64{float64(span.Days)*86400e6 + float64(span.Micros)}
	}
	for item := range strings.SplitSeq(strings.Trim(cell, "{}"), ",") {
		if x, err := strconv.ParseFloat(item, 64); err == nil {
			numbers = append(numbers, x)
		}
	}
	return numbers
}

// differBeyond is Differ for ordered answers whose numbers may be off by a relative error.
func differBeyond(want, got Answer, schema ir.Schema, epsilon float64) error {
	for i := range min(len(want), len(got)) {
		for c, column := range schema {
			exact, estimated := numbersIn(want[i][c], column.Type), numbersIn(got[i][c], column.Type)
			near := epsilon > 0 && len(exact) > 0 && len(exact) == len(estimated)
			for j := 0; near && j < len(exact); j++ {
				near = math.Abs(estimated[j]-exact[j]) <= epsilon*math.Abs(exact[j])
			}
			if near {
				got[i][c] = want[i][c]
			}
		}
	}
	return Differ(want, got, schema, true)
}

func TestPanelsComeFromStatesOnceTheirRangeHasMoved(t *testing.T) {
	tables := eventTables(t, *eventCount)
	scanning := serve(t, server.Config{Workload: &workload.Workload{Tables: tables}})
	for _, p := range panels {
		t.Run(p.name, func(t *testing.T) {
			w := &workload.Workload{Tables: tables, Memory: new(int64(64 << 20)), Queries: []workload.Query{
				{Name: p.name, Language: workload.SQL, Text: p.during("02 00:07:11", "30 00:07:11"), Every: 30 * time.Second},
			}}
			if !p.ownAccuracy {
				w.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
			}
			s := serve(t, server.Config{Workload: w})
			moved := p.during("03 05:43:19.5", "31 06:02:47")
			want, schema, _ := askServer(t, scanning, moved)
			got, _, how := askServer(t, s, moved)
			planned := s.Plan().Queries[0]
			if how.Source != planfile.FromState {
				t.Fatalf("the source is %s: %s; the plan says %q", how.Source, how.Reason, planned.Reason)
			}
			if estimates := how.Guarantee.Kind == ir.RelativeError; estimates != p.estimates || !p.ownAccuracy && how.Guarantee.Epsilon > 0.01+1e-9 {
				t.Errorf("the guarantee is %s: %s", how.Guarantee, planned.WhyExact)
			}
			if p.name == "rounded too far" && !strings.Contains(planned.WhyExact, "too small to stay within the error in round(") {
				t.Errorf("the plan is exact because %q", planned.WhyExact)
			}
			if err := differBeyond(want, got, schema, how.Guarantee.Epsilon); err != nil || len(want) == 0 {
				t.Errorf("of %d rows: %v", len(want), err)
			}
			t.Logf("%d bytes in %d states, %s", s.Status().Bytes, len(s.Plan().States), how.Guarantee)
		})
	}
}

func TestAnExactStateAnswersWhereAnEstimateGivesUp(t *testing.T) {
	tables := eventTables(t, *eventCount)
	w := &workload.Workload{Tables: tables, Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}}
	rounded := func(fraction string) string {
		return panel{text: byKey("route", "round(percentile_cont("+fraction+") WITHIN GROUP (ORDER BY ms))")}.during("02 00:07:11", "30 00:07:11")
	}
	w.Queries = []workload.Query{
		{Name: "sketch", Language: workload.SQL, Text: rounded("0.99"), Every: time.Second},
		{Name: "values", Language: workload.SQL, Text: strings.Replace(rounded("0.5"), "round", "", 1), Every: time.Second, Exact: true},
	}
	s := serve(t, server.Config{Workload: w})
	if _, _, how := askServer(t, s, rounded("0.98")); how.Guarantee.Kind != ir.RelativeError {
		t.Errorf("large values are %s, from %s", how.Guarantee, how.Source)
	}
	want, schema, _ := askServer(t, serve(t, server.Config{Workload: &workload.Workload{Tables: tables}}), rounded("0.35"))
	got, _, how := askServer(t, s, rounded("0.35"))
	if err := Differ(want, got, schema, true); err != nil || how.Source != planfile.FromState || how.Guarantee.Kind != ir.Exact {
		t.Errorf("small values are %s, from %s: %v", how.Guarantee, how.Source, err)
	}
}
