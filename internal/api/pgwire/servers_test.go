//go:build servers

package pgwire

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asapd/asapd/internal/testkit/realpostgres"
	"github.com/asapd/asapd/workload"
)

func program(t *testing.T, name string) string {
	path, err := realpostgres.Program(name)
	must(t, err)
	return path
}

func TestPsql(t *testing.T) {
	url := "postgres://u:secret@" + serve(t, &Server{Password: "secret"}) + "/db"
	for _, c := range grafana {
		out, err := exec.CommandContext(t.Context(), program(t, "psql"), "-XAt", "-c", c[0], url).CombinedOutput()
		if err != nil || strings.TrimSpace(string(out)) != c[1] {
			t.Errorf("%s\ngot %q (%v), want %q", c[0], out, err, c[1])
		}
	}
}

func TestPsqlDescribes(t *testing.T) {
	path := t.TempDir() + "/t.csv"
	must(t, os.WriteFile(path, []byte("ts,Route,ms,id\n2026-03-01T00:00:00Z,a,1.5,12345678901234567890\n"), 0o600))
	url := plain(serveWorkload(t, &Server{}, &workload.Workload{Tables: []workload.Table{{Name: "e", Path: path}, {Name: "trace.span", Path: path}}}))
	const columns = "ts|timestamp with time zone|||\nRoute|text|||\nms|double precision|||\nid|numeric(38,0)|||"
	for command, want := range map[string]string{
		`\dt`: "public|e|table|asapd", `\d`: "public|e|table|asapd", `\dt trace.*`: "trace|span|table|asapd",
		`\d e`: columns, `\d trace.span`: columns, `\d span`: `Did not find any relation named "span".`,
		`\dn`: "public|asapd\ntrace|asapd", `\l`: "asapd|asapd|UTF8|C|C",
	} {
		out, _ := exec.CommandContext(t.Context(), program(t, "psql"), "-XAt", "-c", command, url).CombinedOutput()
		got := strings.TrimSpace(string(out))
		if command == `\l` { // its last columns depend on psql's version
			got = strings.Trim(strings.Replace(got, "libc|", "", 1), "|")
		}
		if got != want {
			t.Errorf("%s\ngot %q, want %q", command, out, want)
		}
	}
}

var (
	missingTable = regexp.MustCompile(`relation "(\w+)" does not exist`)
	jsonKey      = regexp.MustCompile(`->>?\s*'(\w+)'`)
	parameter    = regexp.MustCompile(`'[^']*'|\$\d`) // or a string, which may look like it has one
)

// measurements makes rows as pgwatch stores them, up to a time, with the keys that some queries read.
func measurements(queries string, end time.Time) (ndjson, values string) {
	var keys []string
	for _, m := range jsonKey.FindAllStringSubmatch(queries, -1) {
		keys = append(keys, m[1])
	}
	slices.Sort(keys)
	var lines, tuples []string
	keys, random := slices.Compact(keys), rand.New(rand.NewPCG(1, 1))
	for n, name := range []string{"shop", "other"} {
		for i := range 200 {
			var fields []string
			for k, key := range keys {
				value := (i*100 + random.IntN(100)) * (k + n + 1) // counters
				if strings.HasSuffix(key, "_int") {
					value = n % 2
				}
				fields = append(fields, fmt.Sprintf("%q: %d", key, value))
			}
			at, data, tags := end.Add(time.Duration(i-200)*67*time.Second).UTC().Format(time.RFC3339), "{"+strings.Join(fields, ", ")+"}", `{"lockmode": "ExclusiveLock", "queryid": "1", "query": "select 1", "table_full_name": "public.t", "table_size_cardinality_mb": "3"}`
			lines = append(lines, fmt.Sprintf(`{"time": %q, "dbname": %q, "data": %s, "tag_data": %s}`, at, name, data, tags))
			tuples = append(tuples, fmt.Sprintf("('%s', '%s', '%s', '%s')", at, name, data, tags))
		}
	}
	return strings.Join(lines, "\n"), strings.Join(tuples, ",")
}

// spans makes Promscale's table of traces on both sides. TimescaleDB's time_bucket is date_bin.
func spans(t *testing.T, theirs *pgconn.PgConn, end time.Time) []workload.Table {
	var rows strings.Builder
	rows.WriteString("start_time,trace_id,parent_span_id,service_name,span_name,status_code,duration_ms\n")
	for i := range 500 {
		fmt.Fprintf(&rows, "%s,t-%d,%s,%s,op%d,%s,%d.5\n", end.Add(-time.Duration(i)*7*time.Second).Format(time.RFC3339), i,
			[]string{"", "1"}[i%2], []string{"shop", "cart", "mail"}[i%3], i%5, []string{"ok", "error"}[i%7/5], i*37%503)
	}
	path := t.TempDir() + "/span.csv"
	must(t, os.WriteFile(path, []byte(rows.String()), 0o600))
	must(t, theirs.Exec(t.Context(), `CREATE SCHEMA ps_trace;
		CREATE TABLE ps_trace.span (start_time timestamptz, trace_id text, parent_span_id bigint, service_name text, span_name text, status_code text, duration_ms float8);
		CREATE VIEW span AS TABLE ps_trace.span;
		CREATE FUNCTION time_bucket(interval, timestamptz) RETURNS timestamptz RETURN date_bin($1, $2, '2000-01-03')`).Close())
	_, err := theirs.CopyFrom(t.Context(), strings.NewReader(rows.String()), "COPY ps_trace.span FROM STDIN (FORMAT csv, HEADER)")
	must(t, err)
	return []workload.Table{{Name: "ps_trace.span", Path: path}, {Name: "span", Path: path}}
}

// sameRows compares rows in any order, and numbers to nine digits.
func sameRows(a, b [][][]byte) bool {
	sameCell := func(x, y []byte) bool {
		p, errP := strconv.ParseFloat(string(x), 64)
		q, errQ := strconv.ParseFloat(string(y), 64)
		return (x == nil) == (y == nil) && string(x) == string(y) || errP == nil && errQ == nil && math.Abs(p-q) <= 1e-9*math.Abs(q)
	}
	b = slices.Clone(b)
	for _, row := range a {
		i := slices.IndexFunc(b, func(other [][]byte) bool { return slices.EqualFunc(row, other, sameCell) })
		if i < 0 {
			return false
		}
		b = slices.Delete(b, i, i+1)
	}
	return len(b) == 0
}

func TestCorpusPanelsAgreeWithPostgres(t *testing.T) {
	corpus, err := workload.Load(os.DirFS("../../../../shared/corpus"), "sql-dashboards")
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no ../shared/corpus")
	}
	must(t, err)
	var texts []string
	for _, q := range corpus.Queries {
		if texts = append(texts, q.Text); len(q.Forms) > 0 {
			texts[len(texts)-1] = q.Forms[0].Text
		}
	}
	end := time.Date(2026, 3, 1, 12, 0, 7, 0, time.UTC)
	for i, text := range texts {
		text = parameter.ReplaceAllStringFunc(text, func(m string) string {
			return map[bool]string{true: "'shop'", false: m}[m[0] == '$']
		})
		texts[i] = strings.ReplaceAll(text, "now()", "timestamptz '"+end.Format(time.RFC3339)+"'")
	}
	ndjson, values := measurements(strings.Join(texts, "\n"), end)
	postgres := realpostgres.Start(t)
	path, theirs, w := t.TempDir()+"/m.ndjson", postgres.Connect(t), &workload.Workload{}
	must(t, os.WriteFile(path, []byte(ndjson), 0o600))
	w.Tables = spans(t, theirs, end)
	ask := func(conn *pgconn.PgConn, text string) *pgconn.Result {
		return conn.ExecParams(t.Context(), text, nil, nil, nil, nil).Read()
	}
	for _, text := range texts {
		for m := missingTable.FindStringSubmatch(fmt.Sprint(ask(theirs, text).Err)); m != nil; m = missingTable.FindStringSubmatch(fmt.Sprint(ask(theirs, text).Err)) {
			must(t, theirs.Exec(t.Context(), fmt.Sprintf("CREATE TABLE %s (time timestamptz, dbname text, data jsonb, tag_data jsonb); INSERT INTO %[1]s VALUES %s", m[1], values)).Close())
			w.Tables = append(w.Tables, workload.Table{Name: m[1], Path: path, Time: "time"})
		}
	}
	ours := connect(t, plain(serveWorkload(t, &Server{}, w)))
	var same, empty, unchecked int
	for i, text := range texts {
		switch want, got := ask(theirs, text), ask(ours, text); {
		case want.Err != nil && strings.Contains(want.Err.Error(), "function percentile_agg"): // which is TimescaleDB Toolkit's
			unchecked++
			if len(got.Rows) == 0 {
				t.Errorf("%s\nhas no rows (%v)", text, got.Err)
			}
		case want.Err != nil || got.Err != nil || !sameRows(got.Rows, want.Rows):
			t.Errorf("%s\ngot  %.200s (%v)\nwant %.200s (%v)", text, fmt.Sprintf("%s", got.Rows), got.Err, fmt.Sprintf("%s", want.Rows), want.Err)
		default:
			if same++; len(want.Rows) == 0 {
				empty++
				t.Logf("%s has no rows", corpus.Queries[i].Name)
			}
		}
	}
	t.Logf("of %d panels, %d give PostgreSQL's rows (%d of them none), and %d need an extension that it lacks", len(texts), same, empty, unchecked)
	if same-empty < len(texts)/2 {
		t.Error("too few panels have rows for the comparison to mean much")
	}
	checkInFrontOfPostgres(t, postgres, texts)
}

// checkInFrontOfPostgres asks panels through asapd and directly, and counts those that states answer.
func checkInFrontOfPostgres(t *testing.T, postgres *realpostgres.Server, texts []string) {
	theirs := postgres.Connect(t)
	must(t, theirs.Exec(t.Context(), "ANALYZE").Close())
	w := &workload.Workload{Postgres: workload.DSN(postgres.URL(realpostgres.Superuser))}
	for i, text := range texts {
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint(i), Language: workload.SQL, Text: text, Every: time.Second})
	}
	config, err := pgconn.ParseConfig("postgres://" + realpostgres.Superuser + "@" + serveWorkload(t, &Server{}, w) + "/postgres?asapd.notices=on")
	must(t, err)
	origins := map[string]int{}
	origin := ""
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { origin, _, _ = strings.Cut(n.Message, "; as of") }
	ours, err := pgconn.ConnectConfig(t.Context(), config)
	must(t, err)
	defer ours.Close(t.Context())
	for _, text := range texts {
		origin = "forwarded unexamined"
		want := theirs.ExecParams(t.Context(), text, nil, nil, nil, nil).Read()
		got := ours.ExecParams(t.Context(), text, nil, nil, nil, nil).Read()
		if fmt.Sprint(got.Err) != fmt.Sprint(want.Err) || !sameRows(got.Rows, want.Rows) || !slices.Equal(got.FieldDescriptions, want.FieldDescriptions) {
			t.Errorf("%s\n%s\ngot  %.200q (%v)\nwant %.200q (%v)", text, origin, got.Rows, got.Err, want.Rows, want.Err)
		}
		origins[origin]++
	}
	for _, origin := range slices.Sorted(maps.Keys(origins)) {
		t.Logf("in front of PostgreSQL, %d panels: %s", origins[origin], origin)
	}
	if origins["this answer is exact (source: state; guarantee: exact"] == 0 {
		t.Error("no panel comes from states")
	}
}
