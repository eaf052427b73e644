//go:build servers && unix

package sqltest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
	"github.com/asapd/asapd/workload"
)

// Summer time starts or ends near these days in the zones below.
var changingDays = []time.Time{
	time.Date(2026, 3, 7, 0, 0, 0, 0, time.UTC), time.Date(2026, 4, 3, 0, 0, 0, 0, time.UTC),
	time.Date(2026, 10, 2, 0, 0, 0, 0, time.UTC), time.Date(2026, 10, 31, 0, 0, 0, 0, time.UTC),
}

// loadReadings loads rows with NULLs in every column, at different times near some days. They claim to be many, so that states pay.
func loadReadings(p postgres, r *rand.Rand, days []time.Time) *Database {
	number, double := ir.Int64.Type(), ir.Float64.Type()
	readings := Table{Name: "readings", Columns: ir.Schema{
		{Name: "ts", Type: ir.TimestampTZ.Type()}, {Name: "service", Type: ir.Text.Type()}, {Name: "n", Type: number},
		{Name: "x", Type: double}, {Name: "y", Type: double},
	}}
	for i := range 3000 {
		at := days[i%len(days)].Add(time.Duration(r.Int64N(3*86400))*time.Second + time.Duration(i)*time.Microsecond)
		row := []ir.Value{
			ir.TimeValue(at), ir.TextValue(pick(r, "a", "b", "c", "d", "")), ir.IntValue(r.Int64N(40) - 10),
			ir.FloatValue(r.NormFloat64()), ir.FloatValue(1e4 + float64(r.IntN(1000))),
		}
		for c := range row {
			if r.IntN(10) == 0 {
				row[c] = ir.NullValue(row[c].Type)
			}
		}
		readings.Rows = append(readings.Rows, row)
	}
	db := p.load([]Table{readings, nestedTables(r)[1]})
	first, last := ir.TimeValue(changingDays[0]), ir.TimeValue(changingDays[3])
	db.tables["readings"].Stats = ir.Stats{Rows: 1e8, Columns: []ir.ColumnStats{
		{Distinct: 1e8, Min: &first, Max: &last}, {Distinct: 5}, {Distinct: 40},
		{Distinct: 1e8, Min: new(ir.FloatValue(-4)), Max: new(ir.FloatValue(4))}, {Distinct: 1000},
	}}
	db.tables["teams"].Stats.Rows = 5
	return db
}

// fromStates plans a query over one time range, and answers it over any other from that plan's states.
func fromStates(t *testing.T, db *Database, text string) func(text string) (ir.Query, Answer, error) {
	t.Helper()
	stages, q := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}, workload.Query{Name: "q", Language: workload.SQL, Text: text}
	plan, err := stages.Plan(t.Context(), &workload.Workload{Queries: []workload.Query{q}})
	if err != nil || len(plan.Skipped) > 0 {
		t.Fatal(err, plan.Skipped)
	}
	env := engine.Env{Tables: db.rows, States: map[string]table.Table{}}
	for id, contents := range tablestate.Build(t.Context(), plan, env, func(int) {}) {
		env.States[id] = contents.Rows
	}
	return func(text string) (ir.Query, Answer, error) {
		lowered, err := stages.Lower(q, text)
		if err != nil {
			t.Fatal(err)
		}
		route := plan.Router().Route(lowered.Root, coverage.Grid{}, false, nil)
		if route.Source != planfile.FromState {
			return lowered.Query, nil, fmt.Errorf("the source is %s: %s", route.Source, plan.Queries[0].Reason)
		}
		rows, err := engine.Rows(t.Context(), route.Plan, env)
		got := make(Answer, len(rows))
		for i, row := range rows {
			for _, v := range row {
				got[i] = append(got[i], Cell(v))
			}
		}
		return lowered.Query, got, errors.Join(ir.Check(route.Plan), err)
	}
}

func mergingQueries() (texts []string) {
	for _, measures := range []string{
		"var_pop(y), var_samp(y), stddev_pop(x), stddev_samp(x)",
		"variance(n), stddev(n::int), stddev_pop(n * 0.25), avg(n * interval '1 hour')",
		"corr(y, x), covar_pop(y, x), covar_samp(y, x), regr_slope(y, x), regr_intercept(y, x), regr_r2(y, x)",
		"regr_count(y, x), regr_avgx(y, x), regr_avgy(y, x), regr_sxx(y, x), regr_syy(y, x), regr_sxy(y, x) FILTER (WHERE n > 0)",
		"bit_and(n), bit_or(n), bit_xor(n::int), bool_and(n > -9), bool_or(n > 28)",
		"(array_agg(x ORDER BY ts))[1], (array_agg(service ORDER BY n DESC, ts DESC))[1], (array_agg(n ORDER BY service NULLS FIRST, x, ts))[1]",
		"mode() WITHIN GROUP (ORDER BY n), mode() WITHIN GROUP (ORDER BY service DESC)",
		"percentile_disc(0.3) WITHIN GROUP (ORDER BY n), percentile_disc(ARRAY[0, 0.5, 1]) WITHIN GROUP (ORDER BY n * interval '1 day' DESC)",
		"count(DISTINCT (service, n)), count(DISTINCT n) FILTER (WHERE service > 'a')",
		"sum(DISTINCT n), array_agg(DISTINCT service)",
	} {
		texts = append(texts, "SELECT "+measures+" FROM readings WHERE DURING")
		texts = append(texts, "SELECT service, "+measures+" FROM readings WHERE DURING GROUP BY 1")
		if !strings.Contains(measures, "::int") { // a cast that can fail stays above grouping sets
			texts = append(texts, "SELECT service, ts::date, grouping(service), "+measures+" FROM readings WHERE DURING GROUP BY CUBE (1, 2)")
		}
	}
	for _, from := range []string{"readings JOIN teams ON name = service", "readings LEFT JOIN teams ON name = service AND n > 5"} {
		texts = append(texts, "SELECT team, ts::date, count(*), avg(n), stddev(x), count(DISTINCT n) FROM "+from+" WHERE DURING GROUP BY 1, 2")
	}
	texts = append(texts, "SELECT date_trunc('hour', ts), least(floor(x * 2), 3), count(*) FROM readings WHERE DURING GROUP BY 1, 2")
	texts = append(texts, "SELECT count(*), min(x) FROM readings WHERE DURING AND service IN (SELECT name FROM teams WHERE team = 'x')")
	for _, bucket := range []string{
		"to_char(ts, 'YYYY-MM')", "to_char(ts, 'Dy DD Mon')", "to_char(ts, 'YYYY-MM-DD HH24:00:00')", "to_char(ts, 'HH24:MI')",
		"to_char(ts AT TIME ZONE 'Asia/Kathmandu', 'YYYY-MM-DD')",
		"date_trunc('hour', ts) + floor(extract(minute FROM ts) / 15) * interval '15 min'",
		"date_trunc('hour', ts) + extract(minute FROM ts)::int / 15 * interval '15 min'",
	} {
		texts = append(texts, "SELECT "+bucket+", count(*) FROM readings WHERE DURING GROUP BY 1")
	}
	texts = append(texts, "SELECT t::date, avg(v), max(v) FROM (SELECT ts + interval '1 day' t, n::int v FROM readings WHERE DURING) r GROUP BY 1")
	for _, zone := range []string{"America/New_York", "America/St_Johns", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Havana"} {
		for _, bucket := range []string{"date_trunc('day', ts, 'Z')", "date_trunc('hour', ts, 'Z')", "extract(hour FROM ts AT TIME ZONE 'Z')"} {
			texts = append(texts, "SELECT "+strings.Replace(bucket, "Z'", zone+"'", 1)+", count(*) FROM readings WHERE DURING GROUP BY 1")
		}
	}
	return append(texts, "SELECT (ts - interval '1 month 45 minutes')::date, count(*) FROM readings WHERE DURING GROUP BY 1")
}

const wholeYear = "ts > '2026-01-01 00:00:01Z' AND ts < '2026-12-01 00:00:01Z'"

func TestMergedStatesAgreeWithPostgres(t *testing.T) {
	p, r := startPostgres(t), rand.New(rand.NewPCG(*firstSeed, 20))
	db := loadReadings(p, r, changingDays)
	for _, text := range mergingQueries() {
		checkOverMovedRanges(t, p, db, r, text)
	}
}

// checkOverMovedRanges plans a query, and compares its states' answers over other time ranges with PostgreSQL's.
func checkOverMovedRanges(t *testing.T, p postgres, db *Database, r *rand.Rand, text string) {
	t.Helper()
	answer := fromStates(t, db, strings.ReplaceAll(text, "DURING", wholeYear))
	for _, span := range []time.Duration{time.Microsecond, 20 * time.Minute, 40 * time.Hour, 250 * 24 * time.Hour} {
		from := changingDays[0].Add(time.Duration(r.Int64N(86400)) * time.Second)
		during := fmt.Sprintf("ts > '%s' AND ts < '%s'", from.Format(time.RFC3339Nano), from.Add(span).Format(time.RFC3339Nano))
		asked := strings.ReplaceAll(text, "DURING", during)
		want, err := p.ask(asked, false)
		if err != nil {
			t.Fatalf("%s: %v", asked, err)
		}
		if err := want.differ(answer(asked)); err != nil {
			t.Errorf("%s: %v", asked, err)
			break
		}
	}
}

// Until 1972, Liberia's clocks were 44 minutes and 30 seconds behind.
func TestPanesGiveUpWhereAZoneWasIrregular(t *testing.T) {
	days := append([]time.Time{time.Date(1971, 5, 1, 0, 0, 0, 0, time.UTC)}, changingDays...)
	db := loadReadings(startPostgres(t), rand.New(rand.NewPCG(1, 20)), days)
	text := "SELECT date_trunc('day', ts, 'Africa/Monrovia'), count(*) FROM readings WHERE " + wholeYear + " GROUP BY 1"
	answer := fromStates(t, db, text)
	if _, rows, err := answer(text); err != nil || len(rows) == 0 {
		t.Errorf("over 2026: %d rows, %v", len(rows), err)
	}
	if _, _, err := answer(strings.Replace(text, "2026-01", "1970-01", 1)); !errors.Is(err, summaries.ErrAssumption) {
		t.Errorf("since 1970: %v", err)
	}
}
