//go:build servers && unix

package sqltest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var joinCount = flag.Uint64("joins", 60, "how many random aggregates over joins to try")

// loadOwners loads the readings and a small table. One service has two owners, one has none, and some owners have no readings.
func loadOwners(p postgres, r *rand.Rand) *Database {
	db := loadReadings(p, r, changingDays)
	script := `CREATE TABLE owners (owned text, owner text, w int, huge bigint, price numeric(10, 2), rate numeric, share float8, rough real);
		INSERT INTO owners VALUES ('a', 'x', 2147483647, 9223372036854775807, 1.25, 0.5, 0.1, 0.1), ('b', 'x', -3, -5, 0.01, 1.000, 2.5, 1),
		('b', 'y', 7, 9223372036854775806, NULL, 2, NULL, 2), ('b', 'y', 7, 1, 99999999.99, NULL, 1e10, 3),
		('c', NULL, NULL, NULL, -4, 3.25, 0, NULL), ('e', 'z', 5, 2, 3, 1.10, 4, 4), (NULL, 'z', 11, 3, 7.5, 7, 0.25, 5), ('f', 'v', NULL, NULL, NULL, NULL, NULL, NULL)`
	if _, err := p.conn.Exec(p.t.Context(), script).ReadAll(); err != nil {
		p.t.Fatal(err)
	}
	owners := Table{Name: "owners", Columns: ir.Schema{
		{Name: "owned", Type: ir.Text.Type()}, {Name: "owner", Type: ir.Text.Type()}, {Name: "w", Type: ir.Int32.Type()},
		{Name: "huge", Type: ir.Int64.Type()}, {Name: "price", Type: ir.DecimalType(10, 2)}, {Name: "rate", Type: ir.Numeric.Type()},
		{Name: "share", Type: ir.Float64.Type()}, {Name: "rough", Type: ir.Float32.Type()},
	}}
	stored, err := p.ask("TABLE owners", false)
	if err != nil {
		p.t.Fatal(err)
	}
	for _, cells := range stored.rows {
		var row []ir.Value
		for i, cell := range cells {
			value := ir.NullValue(owners.Columns[i].Type)
			if cell != Null {
				value, err = sql.ParseValue(cell, value.Type)
			}
			if err != nil {
				p.t.Fatal(err)
			}
			row = append(row, value)
		}
		owners.Rows = append(owners.Rows, row)
	}
	db.Add(owners.Name, owners.Columns, NewDatabase(owners).rows[owners.Name])
	db.tables[owners.Name].Stats.Rows = float64(len(owners.Rows))
	return db
}

var (
	joinsWithOwners = []string{
		"readings JOIN owners ON owned = service WHERE DURING",
		"readings LEFT JOIN owners ON owned = service AND n > 5 WHERE DURING",
		"owners LEFT JOIN readings ON owned = service AND DURING",
		"owners LEFT JOIN (SELECT * FROM readings WHERE DURING AND n < 20) r ON owned = service",
		"readings RIGHT JOIN owners ON owned = service AND w > 0 AND DURING",
		"owners FULL JOIN (SELECT * FROM readings WHERE DURING) r ON owned = service",
		"owners LEFT JOIN readings ON owned = service AND n < w AND DURING WHERE n IS NULL OR n > 2",
		"owners LEFT JOIN readings ON owned IS NOT DISTINCT FROM service AND DURING LEFT JOIN teams ON name = coalesce(service, 'b')",
		"owners LEFT JOIN (readings LEFT JOIN teams ON name = service) ON owner = team AND DURING",
	}
	keysOverOwners     = []string{"owner", "owned, w", "owner, ts::date", "coalesce(service, owner)", "service IS NULL", "owner, least(n, 3)"}
	measuresOverOwners = []string{
		"count(*)", "count(n)", "count(w)", "count(1)", "count(coalesce(n, 0))", "count(DISTINCT owner)", "count(DISTINCT n)",
		"count(DISTINCT (service, n))", "count(DISTINCT (owner, service))",
		"sum(w)", "sum(huge)", "sum(price)", "sum(rate)", "sum(share)", "sum(DISTINCT w)", "sum(n)", "sum(y)", "sum(1)", "sum(coalesce(n, 7))",
		"sum(n * price)", "sum(n * rate)", "sum(CASE WHEN x > 0 THEN w ELSE 0 END)", "sum(CASE WHEN x > 0 THEN 1 ELSE 0 END)",
		"avg(w)", "avg(huge)", "avg(price)", "avg(rate)", "avg(share)", "avg(rough)", "avg(n)", "avg(coalesce(y, 0))",
		"min(w)", "max(owner)", "max(share)", "max(ts)", "min(coalesce(n, -99))", "bool_or(w > 5)", "bool_and(n IS NOT NULL)", "bit_xor(coalesce(n, 1))",
		"stddev(w)", "var_pop(price)", "variance(n)", "stddev(x)", "percentile_cont(0.5) WITHIN GROUP (ORDER BY y)",
		"string_agg(DISTINCT owner, ',' ORDER BY owner)",
	}
	filtersOverOwners = []string{"n > 0", "n IS NULL", "w > 0", "owner = 'x' OR service IS NULL"}
)

func randomJoin(r *rand.Rand) string {
	var measures []string
	for range 1 + r.IntN(3) {
		measure := pick(r, measuresOverOwners...)
		if r.IntN(4) == 0 {
			measure += " FILTER (WHERE " + pick(r, filtersOverOwners...) + ")"
		}
		measures = append(measures, measure)
	}
	text := strings.Join(measures, ", ") + " FROM " + pick(r, joinsWithOwners...)
	if r.IntN(5) == 0 {
		return "SELECT " + text
	}
	keys := pick(r, keysOverOwners...)
	return fmt.Sprintf("SELECT %s, %s GROUP BY %s", keys, text, pick(r, keys, keys, keys, "ROLLUP ("+keys+")"))
}

func TestAggregatesOverJoinsAgreeWithPostgres(t *testing.T) {
	p, r := startPostgres(t), rand.New(rand.NewPCG(*firstSeed, 21))
	db := loadOwners(p, r)
	const hours = "generate_series(timestamptz '2026-03-06 20:00Z', '2026-03-09 00:00Z', interval '1 hour') hours(hour)"
	texts := []string{
		// As texts, numbers must agree in every digit.
		"SELECT owner, sum(rate)::text, avg(rate)::text, avg(price)::text, avg(huge)::text, stddev(w)::text, sum(n * rate)::text " +
			"FROM owners LEFT JOIN readings ON owned = service AND DURING GROUP BY 1",
		"SELECT hour, count(ts), count(*), avg(n) FROM " + hours + " LEFT JOIN readings ON date_trunc('hour', ts) = hour AND DURING GROUP BY 1",
		"SELECT hour, owner, count(ts) FROM " + hours + " CROSS JOIN owners " +
			"LEFT JOIN readings ON date_trunc('hour', ts) = hour AND service = owned AND DURING GROUP BY 1, 2",
		"SELECT owner, coalesce(c, 0) FROM owners LEFT JOIN (SELECT service, count(*) c FROM readings WHERE DURING GROUP BY 1) r ON owned = service",
		"SELECT ts::date, service, count(*) FROM readings WHERE DURING AND service IN " +
			"(SELECT service FROM readings WHERE DURING GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 2) GROUP BY 1, 2",
		"WITH top AS (SELECT service, max(n) most FROM readings WHERE DURING GROUP BY 1 ORDER BY sum(n), 1 LIMIT 3) " +
			"SELECT ts::date, service, avg(y), sum(most) FROM readings JOIN top USING (service) WHERE DURING GROUP BY 1, 2",
	}
	for i, measure := range measuresOverOwners {
		for _, from := range []string{joinsWithOwners[i%2], joinsWithOwners[2+i%2]} {
			texts = append(texts, "SELECT owner, "+measure+" FROM "+from+" GROUP BY 1")
		}
	}
	for range *joinCount {
		texts = append(texts, randomJoin(r))
	}
	for _, text := range texts {
		checkOverMovedRanges(t, p, db, r, text)
	}
}

func TestPlanSaysWhyAQueryScans(t *testing.T) {
	db := loadOwners(startPostgres(t), rand.New(rand.NewPCG(1, 21)))
	const inner, outer = " FROM readings JOIN owners ON owned = service WHERE DURING", " FROM owners LEFT JOIN readings ON owned = service AND DURING"
	for text, want := range map[string]string{
		"SELECT sum(rough)" + inner:                                      "sum of real reads a small table, and cannot be weighted",
		"SELECT mode() WITHIN GROUP (ORDER BY w)" + inner:                "mode of integer reads a small table",
		"SELECT sum(100 / n)" + inner:                                    "can fail",
		"SELECT sum(1 / n) FROM readings WHERE DURING GROUP BY CUBE (n)": "can fail",
		"SELECT stddev(coalesce(x, 0))" + outer:                          "the NULLs that an outer join pads with",
		"SELECT sum(x::real) FROM readings WHERE DURING":                 "sum of real cannot be merged",
		"SELECT x FROM readings WHERE DURING":                            "it has no aggregate",
		"SELECT count(*) FROM (TABLE readings LIMIT 5) r WHERE DURING":   "LIMIT",

		"SELECT count(*) FROM readings JOIN (SELECT n FROM readings) r USING (n) WHERE DURING":     "neither side of a join is known to be small",
		"SELECT avg(d) FROM (SELECT n - lag(n) OVER (ORDER BY ts) d FROM readings WHERE DURING) r": "window function",
	} {
		q := workload.Query{Name: "q", Language: workload.SQL, Text: strings.Replace(text, "DURING", wholeYear, 1), Every: time.Second}
		stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}
		plan, err := stages.Plan(t.Context(), &workload.Workload{Queries: []workload.Query{q}})
		if err != nil || len(plan.Skipped) > 0 {
			t.Fatal(err, plan.Skipped)
		}
		if got := plan.Queries[0].Reason; !strings.Contains(got, want) {
			t.Errorf("%s\nscans because %q, want %q", text, got, want)
		}
	}
}
