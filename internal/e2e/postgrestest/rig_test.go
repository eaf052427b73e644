//go:build servers

package postgrestest

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asapd/asapd/internal/api/pgwire"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/realpostgres"
	"github.com/asapd/asapd/workload"
)

// reader is the role that states are built with. It may only select.
const reader = "reader:secret"

const roles = `CREATE ROLE reader LOGIN PASSWORD 'secret'; CREATE ROLE guest LOGIN PASSWORD 'welcome';
	ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader; ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO reader;`

// eventColumns and eventRows are four days of requests from 1 March 2026.
const (
	eventColumns = `(ts timestamptz, route varchar(20), visitor bigint, ms float8, price numeric(10,2), data jsonb, address inet)`
	eventRows    = `SELECT timestamptz '2026-03-01Z' + i * interval '5.76 seconds', 'r' || i % 5, i * 7919 % 5003, 1 + i * 37 % 1009 / 7.0,
		i % 300 / 4.0, jsonb_build_object('n', i % 11), '10.0.0.1' FROM generate_series(0, 59999) i`
	events = `CREATE TABLE events ` + eventColumns + `; INSERT INTO events ` + eventRows + `; CREATE INDEX ON events (ts);`
)

// Panels as Grafana sends them, with %s for the condition on time.
const (
	byHour = `SELECT floor(extract(epoch from ts)/3600)*3600 AS time, route, count(*), avg(ms), sum(price) FROM events WHERE %s GROUP BY 1, 2 ORDER BY 1, 2`
	p99    = `SELECT route, percentile_cont(0.99) WITHIN GROUP (ORDER BY ms) FROM events WHERE %s GROUP BY 1`
)

const (
	planned   = `ts BETWEEN '2026-03-01T01:02:03.456Z' AND '2026-03-03T01:02:03.456Z'`
	unaligned = `ts BETWEEN '2026-03-01T07:11:13.017Z' AND '2026-03-09T19:23:29.031Z'`
	aligned   = `ts >= '2026-03-02T00:00:00Z' AND ts < '2026-03-04T00:00:00Z'`
)

func over(times, panel string) string { return strings.ReplaceAll(panel, "%s", times) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is asapd in front of a PostgreSQL.
type rig struct {
	t        *testing.T
	postgres *realpostgres.Server
	admin    *pgconn.PgConn
	core     *server.Server
	port     string
}

// newRig starts a PostgreSQL, and runs a script in it.
func newRig(t *testing.T, script string) *rig {
	r := &rig{t: t, postgres: realpostgres.Start(t, "log_statement=all")}
	r.admin = r.postgres.Connect(t)
	r.exec(roles + script)
	return r
}

func (r *rig) exec(script string) {
	r.t.Helper()
	must(r.t, r.admin.Exec(r.t.Context(), script).Close())
}

func (r *rig) workload(panels ...string) *workload.Workload {
	w := &workload.Workload{Postgres: workload.DSN(r.postgres.URL(reader)), Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}}
	for i, panel := range panels {
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint("panel", i), Language: workload.SQL, Text: over(planned, panel), Every: time.Second})
	}
	return w
}

// serve starts asapd for some panels, and waits for their states.
func (r *rig) serve(panels ...string) *rig {
	return r.serveWith(server.Config{Workload: r.workload(panels...)}, &pgwire.Server{})
}

func (r *rig) serveWith(config server.Config, port *pgwire.Server) *rig {
	t := r.t
	var err error
	r.core, err = server.New(t.Context(), config)
	must(t, err)
	must(t, r.core.CatchUp(t.Context()))
	port.Service = r.core.Tables
	port.Log = slog.Default()
	listener, err := port.Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	r.port = listener.Addr().String()
	done := make(chan struct{})
	go func() { defer close(done); port.Serve(t.Context(), listener) }()
	t.Cleanup(func() { <-done })
	return r
}

// eventually steps asapd until a condition holds, for the minute that a change has to show.
func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			r.t.Fatalf("after a minute, still not so: %s\n%+v", what, r.core.Status())
		}
		must(r.t, r.core.CatchUp(r.t.Context()))
	}
}

// client is a connection, with the notices of its last statement.
type client struct {
	*pgconn.PgConn
	t       *testing.T
	notices []string
}

func (r *rig) url(user string) string { return "postgres://" + user + "@" + r.port + "/postgres" }

func dial(t *testing.T, url string) (*client, error) {
	config, err := pgconn.ParseConfig(url)
	must(t, err)
	c := &client{t: t}
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { c.notices = append(c.notices, n.Message) }
	c.PgConn, err = pgconn.ConnectConfig(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { _ = c.Close(context.Background()) })
	}
	return c, err
}

func connect(t *testing.T, url string) *client {
	t.Helper()
	c, err := dial(t, url)
	must(t, err)
	return c
}

// through connects through asapd, and has it say where each answer comes from.
func (r *rig) through(user string) *client { return connect(r.t, r.url(user)+"?asapd.notices=on") }

func (r *rig) direct(user string) *client { return connect(r.t, r.postgres.URL(user)) }

// answer is all that a client is told of a statement.
type answer struct {
	fields     []pgconn.FieldDescription
	rows       [][][]byte
	tag        string
	err        error
	fromStates bool
	notices    []string
}

func (a answer) code() string { return string(sqlstate.Of(a.err, "")) }

func (c *client) answerOf(read func() *pgconn.Result) answer {
	c.notices = nil
	result := read()
	a := answer{fields: result.FieldDescriptions, rows: result.Rows, tag: result.CommandTag.String(), err: result.Err, notices: c.notices}
	a.fromStates = slices.ContainsFunc(c.notices, func(n string) bool {
		return strings.Contains(n, "source: state") || strings.Contains(n, "source: mixed")
	})
	return a
}

// ask uses the simple protocol.
func (c *client) ask(text string) answer {
	return c.answerOf(func() *pgconn.Result {
		results, err := c.Exec(c.t.Context(), text).ReadAll()
		if err != nil || len(results) == 0 {
			return &pgconn.Result{Err: err}
		}
		return results[len(results)-1]
	})
}

func (c *client) must(text string) answer {
	c.t.Helper()
	a := c.ask(text)
	must(c.t, a.err)
	return a
}

// differs says how two answers do, with rows in any order and numbers within a relative error.
func (a answer) differs(want answer, epsilon float64) string {
	if fmt.Sprint(a.err) != fmt.Sprint(want.err) || a.tag != want.tag || !slices.Equal(a.fields, want.fields) {
		return fmt.Sprintf("got %v %v (%v), want %v %v (%v)", a.tag, a.fields, a.err, want.tag, want.fields, want.err)
	}
	sameCell := func(x, y []byte) bool {
		p, errP := strconv.ParseFloat(string(x), 64)
		q, errQ := strconv.ParseFloat(string(y), 64)
		return (x == nil) == (y == nil) && string(x) == string(y) || errP == nil && errQ == nil && math.Abs(p-q) <= max(epsilon, 1e-9)*math.Abs(q)
	}
	rest := slices.Clone(want.rows)
	for _, row := range a.rows {
		i := slices.IndexFunc(rest, func(other [][]byte) bool { return slices.EqualFunc(row, other, sameCell) })
		if i < 0 {
			return fmt.Sprintf("PostgreSQL has no row %q, but %.300q", row, rest)
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return ""
}

// expect checks an answer against PostgreSQL's own, and where it came from.
func expect(t *testing.T, ours, theirs *client, text string, fromStates bool, epsilon float64) {
	t.Helper()
	got := ours.ask(text)
	if why := got.differs(theirs.ask(text), epsilon); why != "" {
		t.Errorf("%s\n%s", text, why)
	}
	if got.fromStates != fromStates {
		t.Errorf("%s\nfrom states: %v, want %v; %q", text, got.fromStates, fromStates, got.notices)
	}
}
