//go:build servers

package clickhousetest

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/command/export/clickhouse"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/testkit/realclickhouse"
	"github.com/asapd/asapd/workload"
)

// exported is a script, cut into the statements that set it up and its queries.
type exported struct {
	export.Output
	setup   []string
	queries map[string]string
}

func exportOf(t *testing.T, w *workload.Workload) exported {
	db := database.New(t.Context(), database.Config{Tables: w.Tables})
	stages := &planner.Planner{Catalog: db}
	x := exported{queries: map[string]string{}}
	x.Output = must(clickhouse.Export(t.Context(), export.Input{Workload: w, Planner: stages, Database: db, Plan: must(stages.Plan(t.Context(), w))}))
	statements := strings.Split(string(x.Text), ";")
	for _, statement := range statements[:len(statements)-1] {
		if name := regexp.MustCompile(`-- Query (\w+):`).FindStringSubmatch(statement); name != nil {
			x.queries[name[1]] = statement
		} else {
			x.setup = append(x.setup, statement)
		}
	}
	return x
}

var timestamp = regexp.MustCompile(`(\d\d:\d\d:\d\d)\.000000`)

func rowsOf(tsv string) (rows sqltest.Answer) {
	for line := range strings.Lines(timestamp.ReplaceAllString(tsv, "$1+00")) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows
}

// agree compares each rewritten query, which must read a view, with the engine's exact answer over a copy of the rows.
func (x exported) agree(t *testing.T, server *realclickhouse.Server, w *workload.Workload, when string) {
	t.Helper()
	db := database.New(t.Context(), database.Config{Tables: dump(t, server, "e")})
	for _, q := range w.Queries {
		if !strings.Contains(x.queries[q.Name], "FROM `asap_e_") {
			t.Errorf("%s reads no view: %s\n%v", q.Text, x.queries[q.Name], x.Omitted)
			continue
		}
		plan := must((&planner.Planner{Catalog: db}).Lower(q, q.Text)).Root
		want, got := must(answer(t.Context(), db, plan)), rowsOf(server.Run(x.queries[q.Name]))
		for i := 0; q.Accuracy != nil && i < min(len(want), len(got)); i++ {
			exact, estimate := must(strconv.ParseFloat(want[i][1], 64)), must(strconv.ParseFloat(got[i][1], 64))
			if exact != estimate && math.Abs(estimate/exact-1) <= q.Accuracy.Epsilon {
				got[i][1] = want[i][1]
			}
		}
		if err := sqltest.Differ(want, got, plan.Schema(), true); err != nil || len(want) == 0 {
			t.Errorf("%s: %s\n%v", when, q.Text, err)
		}
	}
}

func TestExportedViewsNeitherMissNorDoubleRows(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e "+events+" ENGINE = MergeTree ORDER BY route", insert("e", 30_000, 0, 48*3600))
	w := workloadOf([]workload.Table{{Name: "e", ClickHouse: server.DSN, Time: "ts"}}, hourly, totals, daily,
		"SELECT route, percentile_cont(0.99) WITHIN GROUP (ORDER BY ms) FROM e"+timeRange+"GROUP BY 1 ORDER BY 1",
		"SELECT route, percentile_disc(0.5) WITHIN GROUP (ORDER BY n::float8), count(DISTINCT visitor) FROM e GROUP BY 1 ORDER BY 1",
		"SELECT route AS ts, avg(ms) AS ms, sum(n) FILTER (WHERE visitor > 9) / count(*), min(visitor) FROM e WHERE route <> '/c' GROUP BY 1 HAVING count(*) > 1 ORDER BY 2 DESC LIMIT 1",
		"SELECT date_trunc('month', ts), count(*) FROM e WHERE ts BETWEEN now() - interval '49 years' AND now() GROUP BY 1",
		"SELECT count(*), sum(n) FROM e WHERE route = 'none'")
	w.Queries[3].Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
	x := exportOf(t, w)
	if len(x.Omitted) > 0 || strings.Contains(string(x.Text), "s3cr3t") {
		t.Fatalf("omitted %v of:\n%s", x.Omitted, x.Text)
	}

	// Rows of all times come between any two statements, and all the while from the side.
	done, inserts := make(chan struct{}), 0
	var side sync.WaitGroup
	side.Go(func() {
		for ; ; inserts++ {
			select {
			case <-done:
				return
			default:
				if _, err := server.Try(insert("e", 7, inserts%50, 3600) + " WHERE sleep(0.05) = 0"); err != nil {
					t.Error(err)
				}
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); side.Wait() })
	defer stop()
	waited := false
	for i, statement := range x.setup {
		if strings.Contains(statement, "MODIFY COLUMN") { // an insert that begins before the switch, and would end after the backfill
			var ended atomic.Bool
			side.Go(func() { must(server.Try(insert("e", 5, 1, 60) + " WHERE sleepEachRow(0.55) = 0")); ended.Store(true) })
			for !ended.Load() && server.Run("SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND query LIKE '%sleepEachRow%' AND elapsed > 0.2") == "0\n" {
				time.Sleep(50 * time.Millisecond)
			}
		}
		if strings.Contains(statement, "SELECT sleep(1)") { // it only spares the user a second try
			continue
		}
		_, err := server.Try(statement)
		for ; err != nil && strings.Contains(err.Error(), "Exception: An older INSERT"); waited = true {
			server.Run("SELECT sleep(0.1)")
			_, err = server.Try(statement)
		}
		if err != nil {
			t.Fatalf("%s\n%v", statement, err)
		}
		server.Run(insert("e", 11, i%50, 3600))
	}
	if stop(); !waited || inserts == 0 {
		t.Errorf("%d inserts ran beside the script; it waited for the slow one: %v", inserts, waited)
	}
	server.Run(insert("e", 1000, 2, 3600), insert("e", 1000, 48, 3600), "INSERT INTO e VALUES (NULL, '/a', 1, 1, NULL)")
	x.agree(t, server, w, "after the script")

	server.Run(x.setup[slices.IndexFunc(x.setup, func(s string) bool { return strings.Contains(s, "-- Backfill") }):]...)
	server.Run("OPTIMIZE TABLE e FINAL")
	x.agree(t, server, w, "after a second backfill")
}

// A table that reads a queue inserts in the background, by the definition that its target had some seconds before.
func TestExportStopsWhileAQueueIsRead(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e "+events+" ENGINE = MergeTree ORDER BY route", insert("e", 10_000, 0, 48*3600),
		"CREATE TABLE queue "+events+" ENGINE = FileLog('"+server.Files+"/', 'CSV')", "CREATE MATERIALIZED VIEW consumer TO e AS SELECT * FROM queue")
	w := workloadOf([]workload.Table{{Name: "e", ClickHouse: server.DSN}}, totals)
	x := exportOf(t, w)
	if _, err := server.Try(x.setup[0]); err == nil || !strings.Contains(err.Error(), "could be missed: test.queue. DETACH") {
		t.Fatalf("%s\ngot %v", x.setup[0], err)
	}
	server.Run("DETACH TABLE queue")
	server.Run(slices.DeleteFunc(x.setup, func(s string) bool { return strings.Contains(s, "SELECT sleep(1)") })...)
	x.agree(t, server, w, "with the queue detached")
}

// ClickHouse drops an insert that is sent again, but still gives it to the materialized views.
func TestExportLeavesOutATableThatDropsRepeatedInserts(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e "+events+" ENGINE = MergeTree ORDER BY route SETTINGS non_replicated_deduplication_window = 100", insert("e", 10_000, 0, 3600))
	x := exportOf(t, workloadOf([]workload.Table{{Name: "e", ClickHouse: server.DSN}}, totals))
	const twice = "INSERT INTO e SETTINGS async_insert = 0 VALUES (NULL, '/twice', 1, 7, 1)"
	if got := server.Run(append(x.setup, twice, twice, x.queries["q0"])...); !strings.HasSuffix(got, "/twice\t1\t7\n") {
		t.Errorf("got %s", got)
	}
	if len(x.Omitted) != 1 || !strings.Contains(x.Omitted[0].Reason, "non_replicated_deduplication_window") {
		t.Errorf("omitted %v", x.Omitted)
	}
}

func TestAProfileThatCutsAnswersShortGivesAnError(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e "+events+" ENGINE = MergeTree ORDER BY route", insert("e", 30_000, 0, 3600), "CREATE VIEW v AS SELECT DISTINCT number % 999 AS n FROM numbers(1000)")
	x := exportOf(t, workloadOf([]workload.Table{{Name: "e", ClickHouse: server.DSN}}, totals))
	server.Run(slices.DeleteFunc(slices.Clone(x.setup), func(s string) bool { return strings.Contains(s, "SELECT sleep(1)") })...)
	if _, err := server.TryWith("max_rows_to_read=100&read_overflow_mode=break", x.setup[len(x.setup)-1]); err == nil || !strings.Contains(err.Error(), "TOO_MANY_ROWS") {
		t.Errorf("a backfill of too many rows: got %v", err)
	}

	db := database.New(t.Context(), database.Config{Tables: []workload.Table{{Name: "v", ClickHouse: server.DSN + "?max_rows_in_distinct=5&distinct_overflow_mode=break&max_block_size=10"}}})
	if rows, err := answer(t.Context(), db, must(sql.Lower("SELECT count(*) FROM v", sql.Options{Catalog: db})).Root); err == nil || !strings.Contains(err.Error(), "DISTINCT") {
		t.Errorf("a view of too many rows: got %v, %v", rows, err)
	}
}

func TestExportOfFilesRunsTwice(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE staged "+events+" ENGINE = Memory", insert("staged", 30_000, 0, 48*3600))
	w := workloadOf(dump(t, server, "staged"), hourly, totals)
	x := exportOf(t, w)
	server.Run(x.setup[0], "INSERT INTO e SELECT * FROM staged")
	x.setup = slices.DeleteFunc(x.setup, func(s string) bool { return strings.Contains(s, "SELECT sleep(1)") })
	for run := range 2 {
		server.Run(append(x.setup, insert("e", 100, 9, 7200))...)
		x.agree(t, server, w, fmt.Sprint("run ", run))
	}
}
