package pgwire

import (
	"bytes"
	"context"
	"crypto/tls"
	dbsql "database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	_ "github.com/lib/pq"

	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/workload"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serveWorkload(t *testing.T, s *Server, w *workload.Workload) (address string) {
	core, err := server.New(t.Context(), server.Config{Workload: w})
	must(t, err)
	must(t, core.CatchUp(t.Context()))
	s.Log = slog.Default()
	s.Service = core.Tables
	listener, err := s.Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	done := make(chan struct{})
	go func() { defer close(done); s.Serve(t.Context(), listener) }()
	t.Cleanup(func() { <-done })
	return listener.Addr().String()
}

const p99 = "SELECT percentile_cont(0.99) WITHIN GROUP (ORDER BY n) FROM e WHERE ts > '2026-03-01 00:00:01'"

func serve(t *testing.T, s *Server) (address string) {
	var text strings.Builder
	text.WriteString("ts,Route,n\n")
	for i := range 40_000 {
		fmt.Fprintf(&text, "%s,r%d,%d\n", time.Date(2026, 3, 1, 0, 0, i, 0, time.UTC).Format(time.RFC3339), i%2, i)
	}
	path := t.TempDir() + "/e.csv"
	must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return serveWorkload(t, s, &workload.Workload{
		Tables: []workload.Table{{Name: "e", Path: path}}, Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01},
		Queries: []workload.Query{{Name: "p99", Language: workload.SQL, Text: p99, Every: time.Second}},
	})
}

func plain(address string) string { return "postgres://u@" + address + "/db?sslmode=disable" }

func connect(t *testing.T, url string) *pgconn.PgConn {
	conn, err := pgconn.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func codeOf(err error) string {
	if refusal := (*pgconn.PgError)(nil); errors.As(err, &refusal) {
		return refusal.Code
	}
	return fmt.Sprint(err)
}

const onSearchPath = `quote_ident(table_schema) IN (SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
	FROM generate_series(array_lower(string_to_array(current_setting('search_path'),','),1),
	array_upper(string_to_array(current_setting('search_path'),','),1)) as i, string_to_array(current_setting('search_path'),',') s)`

// grafana is what its data source sends, with the rows as psql -At shows them.
var grafana = [][2]string{
	{"-- ping", ""}, {";", ""},
	{"SELECT current_setting('server_version_num')::int/100 as version", "1500"},
	{"SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'", ""},
	{`select quote_ident(table_name) as "table" from information_schema.tables where quote_ident(table_schema) not in ('information_schema', 'pg_catalog') and ` + onSearchPath, "e"},
	{`SELECT CASE WHEN ` + onSearchPath + ` THEN quote_ident(table_name) ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
		FROM information_schema.tables ORDER BY CASE WHEN ` + onSearchPath + ` THEN 0 ELSE 1 END, 1`, "e"},
	{`SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns WHERE CASE WHEN array_length(parse_ident('e'),1) = 2
		THEN quote_ident(table_schema) = (parse_ident('e'))[1] AND quote_ident(table_name) = (parse_ident('e'))[2] ELSE quote_ident(table_name) = 'e' AND ` + onSearchPath + ` END`,
		"ts|timestamp with time zone\n\"Route\"|text\nn|bigint"},
	{`SELECT floor(extract(epoch from ts)/300)*300 AS "time", count(*) FROM e WHERE ts BETWEEN '2026-03-01T00:04:00.5Z' AND '2026-03-01T00:05:09.123456789Z' GROUP BY 1 ORDER BY 1`,
		"1772323200|59\n1772323500|10"},
	{"SHOW TIME ZONE", "UTC"},
}

func TestSimpleProtocol(t *testing.T) {
	conn := connect(t, plain(serve(t, &Server{})))
	for _, c := range append([][2]string{
		{"SET application_name = 'a;b'; /* ; /* ; */ */ SHOW application_name; SELECT $$;$$, true, NULL", "a;b\n;|t|"},
		{"SELECT nothing FROM e", "42703"}, {"SELECT 1/(n-n) FROM e", "22012"}, {"DELETE FROM e", "25006"}, {"SELECT 'open", "42601"},
		{"SELECT c.oid::regclass, attname, format_type(atttypid, atttypmod), pg_get_userbyid(relowner), array_to_string(relacl, ',') " +
			"FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE pg_table_is_visible(c.oid) AND relnamespace = 2200 AND attnum = 3", "e|n|bigint|asapd|"},
		{"SELECT 'public.e'::regclass, 'pg_class'::regclass::oid", "e|1259"}, {"SELECT 'nothing'::regclass", "42P01"}, {"SELECT format_type(23)", "42883"},
		{"SHOW nothing", "42704"},
		{"WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 5) SELECT sum(i) FROM r", "15"},
		{"WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 9) SELECT count(*) FROM r WHERE i = 8", "54000"},
		{"WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 9) SELECT i FROM r JOIN e ON i = n WHERE n = 8", "54000"},
		{"SELECT has_table_privilege('e', 'insert'), has_table_privilege('u', 'e', 'INSERT, SELECT')", "f|t"},
		{"COPY e FROM STDIN", "25006"}, {"COPY e TO 'e.csv'", "0A000"}, {"COPY", "42601"}, {"COPY (", "42601"}, {"DECLARE c", "42601"},
		{"SELECT set_config('jit', 'on', false) FROM e", "0A000"}, {"SELECT (-1)::bigint::oid", "22003"},
		{`SELECT 1 AS U&"a" ; SELECT U&'\0061'`, "1\na"},
		{"BEGIN; SELECT 1/0", "22012"}, {"SELECT 1", "25P02"}, {"ROLLBACK; SELECT current_user", "u"},
		{"SET statement_timeout = 20; SELECT 1", "1"}, {"SELECT count(*) FROM e a, e b, e c WHERE a.n + b.n < c.n", "57014"}, {"RESET ALL", ""},
	}, grafana...) {
		expect(t, conn, c[0], c[1])
	}
}

// expect compares a text's rows, as psql -At shows them, or the code of its error.
func expect(t *testing.T, conn *pgconn.PgConn, text, want string) {
	t.Helper()
	results, err := conn.Exec(t.Context(), text).ReadAll()
	var lines []string
	for _, r := range results {
		for _, row := range r.Rows {
			lines = append(lines, string(bytes.Join(row, []byte("|"))))
		}
	}
	got := strings.Join(lines, "\n")
	if err != nil {
		got = codeOf(err)
	}
	if got != want {
		t.Errorf("%s\ngot %q (%v), want %q", text, got, err, want)
	}
}

func TestDriversWithTLSAndPassword(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	address := serve(t, &Server{Password: "sécret", TLS: &tls.Config{Certificates: donor.TLS.Certificates}})
	at := time.Date(2026, 3, 1, 0, 0, 9, 0, time.UTC)
	const text = `SELECT max(ts), sum(n), count(*) FROM e WHERE ts <= $1 AND "Route" = $2 AND n > $3 LIMIT $4`
	var last time.Time
	var sum, count int64
	for driver, ask := range map[string]func(url string) error{
		"pgx": func(url string) error {
			conn, err := pgx.Connect(t.Context(), url)
			if err != nil {
				return err
			}
			defer conn.Close(context.Background())
			return conn.QueryRow(t.Context(), text, at, "r1", 1, 5).Scan(&last, &sum, &count)
		},
		"lib/pq": func(url string) error {
			db, err := dbsql.Open("postgres", url)
			must(t, err)
			defer db.Close()
			return errors.Join(db.PingContext(t.Context()), db.QueryRowContext(t.Context(), text, at, "r1", 1, 5).Scan(&last, &sum, &count))
		},
	} {
		for _, c := range [][3]string{{"s%C3%A9cret", "require", "<nil>"}, {"wrong", "require", "password authentication failed"}, {"s%C3%A9cret", "disable", "requires TLS"}} {
			count = 0
			err := ask("postgres://u:" + c[0] + "@" + address + "/db?sslmode=" + c[1])
			if !strings.Contains(fmt.Sprint(err), c[2]) || err == nil && (!last.Equal(at) || sum != 3+5+7+9 || count != 4) {
				t.Errorf("%s, %v: %v, %v %d %d", driver, c, err, last, sum, count)
			}
		}
	}
}

func TestBinaryResultsEqualText(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), plain(serve(t, &Server{})))
	must(t, err)
	defer conn.Close(context.Background())
	const text = `SELECT true, -2::int2, -3, 4::int8, 1.5::float4, -0.1::float8, -1234567890123456789012.3400, '', '{"a":1}'::jsonb, date '1999-12-31',
		timestamp '1969-01-01 01:02:03.5', timestamptz '2026-03-01 00:00Z', interval '1 mon -2 days 3 sec', NULL::int, $1::float8, $2::bool, $3::date, $4::numeric(9,3)`
	var got [2]string
	for format := range got {
		rows, _ := conn.Query(t.Context(), text, pgx.QueryResultFormats{int16(format)}, 0.25, true, time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), 1.125)
		values, err := pgx.CollectOneRow(rows, pgx.CollectableRow.Values)
		must(t, err)
		got[format] = fmt.Sprint(values)
	}
	if got[0] != got[1] || !strings.Contains(got[0], "true -2 -3 4 1.5 -0.1 ") {
		t.Errorf("text   %s\nbinary %s", got[0], got[1])
	}
}

func TestNoticeExplainAndCancel(t *testing.T) {
	config, err := pgconn.ParseConfig(plain(serve(t, &Server{})))
	must(t, err)
	notices := ""
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notices += n.Message }
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	must(t, err)
	defer conn.Close(context.Background())
	results, err := conn.Exec(t.Context(), "EXPLAIN "+p99+"; SELECT 1; "+p99).ReadAll()
	must(t, err)
	if plan := fmt.Sprintf("%s", results[0].Rows); !strings.Contains(plan, "Source: state") || strings.Count(notices, "source: state; guarantee: relative; epsilon=0.01") != 1 {
		t.Errorf("plan %s, notices %q", plan, notices)
	}
	running := conn.Exec(t.Context(), "SELECT a.n FROM e a, e b")
	if !running.NextResult() || !running.ResultReader().NextRow() {
		t.Fatal(running.Close())
	}
	must(t, conn.CancelRequest(t.Context()))
	if err := running.Close(); codeOf(err) != "57014" {
		t.Error(err)
	}
	must(t, conn.Ping(t.Context()))
}

func TestMessages(t *testing.T) {
	address := serve(t, &Server{})
	encoded := func(messages ...pgproto3.FrontendMessage) (data []byte) {
		for _, m := range messages {
			data, _ = m.Encode(data)
		}
		return data
	}
	for want, data := range map[string][]byte{
		"1 2 D D s D C Z": encoded(&pgproto3.Parse{Query: "SELECT n FROM e LIMIT 3"}, &pgproto3.Bind{}, &pgproto3.Execute{MaxRows: 2}, &pgproto3.Execute{MaxRows: 2}, &pgproto3.Sync{}),
		"1 08P01 Z":       encoded(&pgproto3.Parse{Query: "SELECT $1::int"}, &pgproto3.Bind{}, &pgproto3.Execute{}, &pgproto3.Sync{}),
		"1 22P03 Z":       encoded(&pgproto3.Parse{Query: "SELECT $1::int"}, &pgproto3.Bind{ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{1}}}, &pgproto3.Sync{}),
		"54000":           []byte("Q\x7f\xff\xff\xff"),
		"08P01":           []byte("B\x00\x00\x00\x05x"),
	} {
		conn := connect(t, plain(address)).Conn()
		_, err := conn.Write(data)
		must(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
		var got []string
		for wire := pgproto3.NewFrontend(conn, io.Discard); ; {
			m, err := wire.Receive()
			if err != nil {
				break
			}
			kind, _ := m.Encode(nil)
			if got = append(got, string(kind[:1])); kind[0] == 'E' {
				got[len(got)-1] = m.(*pgproto3.ErrorResponse).Code
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestASessionSetsItsAccuracy(t *testing.T) {
	config, err := pgconn.ParseConfig(plain(serve(t, &Server{})))
	must(t, err)
	approximate := false
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { approximate = strings.Contains(n.Message, "approximate") }
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	must(t, err)
	defer conn.Close(t.Context())
	for _, c := range []struct {
		setting     string
		approximate bool
	}{
		{"SET asapd.accuracy = exact", false}, {"SET asapd.accuracy = '5%'", true}, {"SET asapd.accuracy = '0.001%'", false},
		{"RESET asapd.accuracy", true}, {"BEGIN; SET LOCAL asapd.accuracy = exact", false}, {"COMMIT", true},
	} {
		approximate = false
		results, err := conn.Exec(t.Context(), c.setting+";"+p99).ReadAll()
		must(t, err)
		if got := string(results[len(results)-1].Rows[0][0]); approximate != c.approximate || (got == "39599.03") == approximate {
			t.Errorf("after %s: got %s, approximate: %v", c.setting, got, approximate)
		}
	}
	if err := conn.Exec(t.Context(), "SET asapd.accuracy = 'roughly'").Close(); codeOf(err) != "22023" {
		t.Errorf("got %v", err)
	}
}

func TestOnlyLoopbackWithoutPassword(t *testing.T) {
	core, err := server.New(t.Context(), server.Config{})
	must(t, err)
	if _, err := (&Server{Service: core.Tables}).Listen(t.Context(), ":0"); err == nil || !strings.Contains(err.Error(), "needs a password") {
		t.Error(err)
	}
}

func FuzzSplit(f *testing.F) {
	for _, c := range grafana {
		f.Add(c[0])
	}
	f.Add(`SET a = E'\';'; $x$;$x$ /* ; */ "a""b`)
	f.Fuzz(func(t *testing.T, text string) {
		c, end := &session{settings: defaults()}, 0
		statements, _ := split(text) // a text that is refused has none
		for _, tokens := range statements {
			for _, token := range tokens {
				if token.at < end || token.text == ";" || text[token.at:token.end()] != token.text {
					t.Fatalf("%q has the token %v", text, token)
				}
				end = token.end()
			}
			_, _ = c.expand(text, tokens)
			_, _ = c.prepareSet("set", tokens)
		}
	})
}
