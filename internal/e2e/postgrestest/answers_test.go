//go:build servers

package postgrestest

import (
	dbsql "database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/lib/pq"

	"github.com/asapd/asapd/internal/api/pgwire"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/realpostgres"
)

func TestPanelsComeFromStates(t *testing.T) {
	const kinds = `CREATE TYPE mood AS ENUM ('sad', 'fine'); CREATE SCHEMA app;
		CREATE TABLE app.visits AS SELECT ts::timestamp AS ts, md5(visitor::text)::uuid AS id, (ARRAY['sad', 'fine'])[1 + visitor % 2]::mood AS mood,
			ms::real AS small, ms * interval '1 ms' AS took, price::numeric AS exact, ms > 70 AS slow, ts::date AS day FROM events;
		CREATE VIEW slow AS SELECT ts, route, (data ->> 'n')::int AS n FROM events WHERE ms > 50;`
	panels := map[string]float64{
		byHour: 0,
		p99:    0.01,
		`SELECT count(DISTINCT visitor) FROM events WHERE %s`:                                                              0.01,
		`SELECT date_trunc('day', ts), max((data ->> 'n')::int) FROM events WHERE %s AND route IN ('r1', 'r2') GROUP BY 1`: 0,
		`SELECT mood, day, count(DISTINCT id) FROM app.visits WHERE %s AND mood <> 'sad' GROUP BY 1, 2`:                    0.01,
		`SELECT mood, max(small), sum(took), sum(exact), bool_and(slow) FROM app.visits WHERE %s GROUP BY 1`:               0,
		`SELECT address, count(*) FROM events WHERE %s GROUP BY 1`:                                                         0,
		`SELECT route, sum(n) FROM slow WHERE %s GROUP BY 1`:                                                               0,
	}
	r := newRig(t, events+kinds).serve(slices.Collect(maps.Keys(panels))...)
	ours, theirs := r.through(reader), r.direct(reader)
	for panel, epsilon := range panels {
		for _, times := range []string{unaligned, aligned, "ts > '2031-01-01'", "ts BETWEEN '2026-03-02 10:00:01Z' AND '2026-03-02 10:00:31Z'"} {
			expect(t, ours, theirs, over(times, panel), true, epsilon)
		}
	}
	ours.must("/* kept here */" + over(unaligned, byHour))
	if strings.Contains(r.postgres.Log(), "statement: /* kept here */") {
		t.Error("PostgreSQL has run a query that is said to come from states")
	}
	plain := connect(t, r.url(reader))
	plain.must("SET asapd.notices = on")
	expect(t, plain, theirs, over(unaligned, byHour), true, 0)
	ours.must("SET asapd.accuracy = exact")
	expect(t, ours, theirs, over(unaligned, p99), false, 0)
}

func TestWhatCannotBeProvedIsForwarded(t *testing.T) {
	const script = `CREATE TABLE words AS SELECT ts, (ARRAY['a', 'B', 'c'])[1 + visitor % 3] COLLATE "und-x-icu" AS word FROM events;
		CREATE FUNCTION sum(text, text) RETURNS int RETURN 1; CREATE FUNCTION shout() RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'hey'; RETURN 1; END$$;
		CREATE FUNCTION move_east() RETURNS text RETURN set_config('timezone', 'Asia/Kolkata', false);
		CREATE SCHEMA other; CREATE TABLE other.events AS SELECT * FROM events WHERE visitor < 100;`
	const (
		count  = `SELECT route, count(*) FROM events WHERE %s GROUP BY 1`
		words  = `SELECT word, count(*) FROM words WHERE %s GROUP BY 1`
		byDays = `SELECT date_trunc('day', ts), count(*) FROM events WHERE %s GROUP BY 1`
	)
	r := newRig(t, events+script).serve(count, words, byDays, byHour)
	ours, theirs := r.through(reader), r.direct(reader)
	expect(t, ours, theirs, over(unaligned, count), true, 0)
	expect(t, ours, theirs, over(unaligned, words), true, 0)
	for _, text := range []string{
		words + " ORDER BY 1 LIMIT 1",
		`SELECT count(*) FROM words WHERE %s AND word < 'b'`,
		byHour, // the database has its own sum
		`SELECT current_user, count(*) FROM events WHERE %s`,
		`SELECT upper(route), count(*) FROM events WHERE %s GROUP BY 1`,
		`SELECT count(*) FROM events WHERE %s AND address = '10.0.0.1/32'`,
		`SELECT array_agg(DISTINCT route) FROM events WHERE %s`,
		`SELECT count(*) FROM ONLY events WHERE %s`,
		`SELECT median(ms) FROM events WHERE %s`,
		`SELECT count(*) FROM "Events" WHERE %s`,
		`SELECT 1 / (count(*) - count(*)) FROM events WHERE %s`,
		`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9) SELECT count(*) FROM n`,
		`SELECT count(*) FROM pg_class WHERE relname = 'events'`,
		`SELEC count(*) FROM events`,
		`SELECT repeat('long', 100000), count(*) FROM events`,
		`COPY (SELECT 1) TO STDOUT`,
	} {
		expect(t, ours, theirs, over(unaligned, text), false, 0)
	}
	if a := ours.must("SELECT shout()"); !slices.Contains(a.notices, "hey") {
		t.Errorf("got the notices %q", a.notices)
	}
	for _, setting := range []string{
		"SET search_path = other", "SET DateStyle = 'German'", "SET extra_float_digits = 0", "SET client_encoding = 'LATIN1'",
		"BEGIN ISOLATION LEVEL REPEATABLE READ",
	} {
		changed, direct := r.through(reader), r.direct(reader)
		changed.must(setting)
		direct.must(setting)
		expect(t, changed, direct, over(unaligned, byDays), false, 0)
		expect(t, ours, theirs, over(unaligned, byDays), true, 0) // another session has none of it
	}
	ours.must("SELECT move_east()")
	theirs.must("SELECT move_east()")
	if why := ours.ask(over(unaligned, byDays)).differs(theirs.ask(over(unaligned, byDays)), 0); why != "" {
		t.Errorf("after a function has changed the zone: %s", why)
	}
}

func TestBothProtocolsAndTheirDrivers(t *testing.T) {
	const panel = `SELECT route, count(*), max(ms) FROM events WHERE %s GROUP BY 1 ORDER BY 1`
	r := newRig(t, events).serve(panel)
	ours, theirs := r.through(reader), r.direct(reader)
	text := over("ts >= $1 AND ts < $2", panel)
	values := [][]byte{[]byte("2026-03-01 03:04:05Z"), []byte("2026-03-03 06:07:08Z")}
	for name, run := range map[string]func(c *client) *pgconn.Result{
		"unnamed": func(c *client) *pgconn.Result {
			return c.ExecParams(t.Context(), text, values, nil, nil, []int16{1}).Read()
		},
		"prepared": func(c *client) *pgconn.Result {
			_, err := c.Prepare(t.Context(), "panel", text, nil)
			must(t, err)
			return c.ExecPrepared(t.Context(), "panel", values, nil, nil).Read()
		},
		"in a transaction": func(c *client) *pgconn.Result {
			c.must("BEGIN")
			return c.ExecParams(t.Context(), text, values, nil, nil, nil).Read()
		},
	} {
		got := ours.answerOf(func() *pgconn.Result { return run(ours) })
		if why := got.differs(theirs.answerOf(func() *pgconn.Result { return run(theirs) }), 0); why != "" || !got.fromStates {
			t.Errorf("%s: %s %q", name, why, got.notices)
		}
	}
	for _, c := range []*client{ours, theirs} {
		c.must("COMMIT; DEALLOCATE panel; PREPARE panel (timestamptz, timestamptz) AS SELECT 'replaced'")
		if got := c.ExecPrepared(t.Context(), "panel", values, nil, nil).Read(); got.Err != nil || string(got.Rows[0][0]) != "replaced" {
			t.Errorf("after PREPARE has taken the name: got %q (%v)", got.Rows, got.Err)
		}
		c.must("BEGIN")
		if a := c.ask("SELECT count(nothing) FROM events"); a.code() != "42703" || c.TxStatus() != 'E' {
			t.Errorf("a fault in a transaction: got %v, and the status %c", a.err, c.TxStatus())
		}
		if a := c.ask(over(unaligned, panel)); a.code() != "25P02" {
			t.Errorf("in a failed transaction: got %v", a.err)
		}
	}

	from, to := time.Date(2026, 3, 1, 3, 4, 5, 0, time.UTC), time.Date(2026, 3, 3, 6, 7, 8, 0, time.UTC)
	var route string
	var count int64
	var longest float64
	check := func(driver string, err error) {
		t.Helper()
		if err != nil || route != "r0" || count != 6381 {
			t.Errorf("%s: got %s, %d (%v)", driver, route, count, err)
		}
	}
	db, err := dbsql.Open("postgres", r.url(reader)+"?sslmode=disable")
	must(t, err)
	defer db.Close()
	tx, err := db.BeginTx(t.Context(), nil) // which says READ WRITE
	must(t, err)
	check("lib/pq", tx.QueryRow(text, from, to).Scan(&route, &count, &longest))
	must(t, tx.Commit())
	conn, err := pgx.Connect(t.Context(), r.url(reader))
	must(t, err)
	defer conn.Close(t.Context())
	batch := &pgx.Batch{}
	for range 40 {
		batch.Queue(text, from, to).QueryRow(func(row pgx.Row) error { return row.Scan(&route, &count, &longest) })
	}
	check("a pipeline of pgx", conn.SendBatch(t.Context(), batch).Close())
	check("pgx", conn.QueryRow(t.Context(), text, from, to).Scan(&route, &count, &longest))
}

func TestCancelReachesPostgres(t *testing.T) {
	r := newRig(t, "").serve()
	ours := r.through(reader)
	pid := string(ours.must("SELECT pg_backend_pid()").rows[0][0])
	done := make(chan answer)
	go func() { done <- ours.ask("SELECT pg_sleep(100)") }()
	watcher := r.direct(reader)
	r.eventually("it runs", func() bool {
		return watcher.must("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND pid = "+pid).tag == "SELECT 1"
	})
	must(t, ours.CancelRequest(t.Context()))
	if a := <-done; a.code() != "57014" {
		t.Errorf("got %v", a.err)
	}
	ours.must("SELECT 1")
}

func TestItLearnsAndAudits(t *testing.T) {
	r := newRig(t, events)
	r.serveWith(server.Config{Workload: r.workload(), Learn: true}, &pgwire.Server{})
	ours, theirs := connect(t, r.url(reader)), r.direct(reader)
	r.eventually("the panel is learned", func() bool { return ours.must(over(planned, p99)).fromStates })
	expect(t, ours, theirs, over(unaligned, p99), true, 0.01)
	if !r.core.Tables.Audit(t.Context()) {
		t.Fatal("no request waits for an audit")
	}
	audits := r.core.Status().Audits
	if len(audits) != 1 || audits[0].Result != "equal" || *audits[0].ErrorSeen <= 0 || *audits[0].ErrorSeen > 0.01 || !strings.Contains(audits[0].Promised, "0.01") {
		t.Errorf("got the audits %+v", audits)
	}
}

func TestShadowOnlyCompares(t *testing.T) {
	r := newRig(t, events)
	r.serveWith(server.Config{Workload: r.workload(byHour), Shadow: true}, &pgwire.Server{})
	expect(t, r.through(reader), r.direct(reader), over(unaligned, byHour), false, 0)
	r.core.Tables.Audit(t.Context())
	if counts := r.core.Status().AuditCounts; counts.Equal != 1 {
		t.Errorf("got the audits %+v", r.core.Status().Audits)
	}
}

func TestTextsAreSortedByTheDatabasesCollation(t *testing.T) {
	r := &rig{t: t, postgres: realpostgres.Start(t)}
	other := connect(t, "postgres://"+realpostgres.Superuser+"@"+r.postgres.Address()+"/template1")
	other.must("DROP DATABASE postgres")
	other.must("CREATE DATABASE postgres TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
	r.admin = r.postgres.Connect(t)
	r.exec(roles + events + "UPDATE events SET route = (ARRAY['a', 'B', 'é', 'Z', '_', NULL])[1 + visitor % 6]")
	const panel = `SELECT route, count(*) FROM events WHERE %s GROUP BY 1 ORDER BY `
	r.serve(panel + "1")
	ours, theirs := r.through(reader), r.direct(reader)
	for _, order := range []string{"1", "1 DESC", "1 NULLS FIRST LIMIT 3", "count(*) > 0, route || 'x' DESC OFFSET 2"} {
		for _, times := range []string{unaligned, "ts > '2031-01-01'"} {
			got, want := ours.must(over(times, panel+order)), theirs.must(over(times, panel+order))
			if fmt.Sprintf("%q", got.rows) != fmt.Sprintf("%q", want.rows) || !got.fromStates {
				t.Errorf("ORDER BY %s: got %q %q, want %q", order, got.rows, got.notices, want.rows)
			}
		}
	}
	expect(t, ours, theirs, over(unaligned, "SELECT max(route) FROM events WHERE %s"), false, 0)
}
