package sql_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/ir"
)

var db = sqltest.NewDatabase(append(sqltest.RandomTables(3), sqltest.Table{Name: "Visits", Columns: ir.Schema{
	{Name: "Country", Type: ir.Text.Type()}, {Name: "duration_ms", Type: ir.Int64.Type()},
}})...)

func lower(t *testing.T, text string, opts sql.Options) ir.Query {
	t.Helper()
	if opts.Catalog == nil {
		opts.Catalog = db
	}
	q, err := sql.Lower(text, opts)
	if err == nil {
		err = ir.Check(q.Root)
	}
	if err != nil {
		t.Fatalf("%.200s\n%v", text, err)
	}
	return q
}

func TestRefusalsNameTheirCauseAndPlace(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 'é',\n  duraton_ms FROM visits":                     `2:3 42703 column "duraton_ms" does not exist; did you mean "duration_ms"?`,
		"SELECT a AS total FROM r ORDER BY totl":                    `1:35 42703 column "totl" does not exist; did you mean "total"?`,
		"SELECT 1 FROM visit":                                       `1:15 42P01 relation "visit" does not exist; did you mean "Visits"?`,
		"SELECT r.a FROM r x":                                       `1:8 42P01 missing FROM-clause entry for table "r"; did you mean "x"?`,
		"SELECT dat_trunc('day', ts) FROM r":                        "1:8 42883 function dat_trunc does not exist or is not supported; the nearest is date_trunc",
		"SELECT lower(a) FROM r":                                    "1:8 42883 function lower(integer) does not exist",
		"SELECT 'é' FORM r":                                         `1:17 42601 syntax error at or near "r"`,
		"SELECT k, a FROM r GROUP BY k":                             `1:11 42803 column "a" must appear in the GROUP BY clause`,
		"SELECT 1 FROM r WHERE ts > 'soon'":                         `1:26 22007 invalid input syntax for type timestamp: "soon"`,
		"-- ping":                                                   "1:1 42601 the query is empty",
		"SELECT \x00":                                               "1:8 22021 invalid byte",
		"SELECT '\xff'":                                             "1:9 22021 invalid byte",
		"SELECT 1; SELECT 2":                                        "1:11 0A000 more than one statement",
		"SELECT 1;\nDROP TABLE r":                                   "2:1 25006 only queries can be run, not DROP",
		"COPY r TO 'out.csv'":                                       "1:1 25006 only queries can be run, not COPY",
		"SELECT * INTO u FROM r":                                    "1:15 25006 only queries can be run, not SELECT INTO",
		"WITH d AS (DELETE FROM r RETURNING *) TABLE d":             "1:6 25006 only queries can be run, not DELETE",
		"SELECT * FROM read_csv('other.csv')":                       "1:15 42883 the function read_csv is not supported in FROM",
		`SELECT * FROM "other.csv"`:                                 `1:15 42P01 relation "other.csv" does not exist`,
		"SELECT pg_read_file('other.csv')":                          "1:8 42883 function pg_read_file does not exist",
		"WITH RECURSIVE w AS (SELECT 1 UNION TABLE w) TABLE w":      "1:43 0A000 a recursive query that is not of the form start UNION ALL step is not supported",
		"SELECT * FROM r TABLESAMPLE SYSTEM (1)":                    "1:29 0A000 TABLESAMPLE is not supported",
		"SELECT ARRAY[ARRAY[1]]":                                    "1:8 0A000 an array must have one dimension",
		`SELECT k COLLATE "en_US" FROM r`:                           "1:10 0A000 the collation en_US is not supported",
		`SELECT k ~ '(a)\1' FROM r`:                                 `1:10 0A000 the regular expression escape \1 is not supported`,
		"SELECT 1::uuid":                                            `1:11 42704 type "uuid" does not exist or is not supported`,
		"SELECT * FROM promql('up', now(), now(), '1m')":            "1:15 42883 promql needs an upstream",
		"SELECT 1 FROM r GROUP BY CUBE (a,a,a,a,a,a,a,a,a,a,a,a,a)": "1:26 54001 too many grouping sets",
	} {
		_, err := sql.Lower(text, sql.Options{Catalog: db})
		var e *sql.Error
		if !errors.As(err, &e) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		} else if got := fmt.Sprintf("%d:%d %s %s", e.Line, e.Column, e.Code, e.Message); !strings.HasPrefix(got, want) {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	nest := func(open, inner, end string) func(int) string {
		return func(n int) string { return "SELECT " + strings.Repeat(open, n) + inner + strings.Repeat(end, n) }
	}
	for name, shape := range map[string]func(int) string{
		"sum": nest("", "1", "+1"), "casts": nest("", "1", "::int"), "calls": nest("abs(", "1", ")"), "not": nest("NOT ", "true", ""),
		"case": nest("CASE WHEN true THEN ", "1", " END"), "subqueries": nest("(SELECT ", "1", ")"), "union": nest("", "1", " UNION SELECT 1"),
		"between": nest("(", "true", " BETWEEN false AND true)"), "ctes": nest("* FROM (WITH w AS (SELECT 1) SELECT ", "1", ") x"),
	} {
		// Whatever passes the limit must also get through the parser.
		for n := 1000; ; n = n * 9 / 10 {
			_, err := sql.Lower(shape(n), sql.Options{})
			if err == nil {
				break
			}
			if !strings.Contains(err.Error(), "SQLSTATE 54001") || n < 100 {
				t.Fatalf("%s of depth %d: %v", name, n, err)
			}
		}
		if _, err := sql.Lower(shape(20000), sql.Options{}); err == nil || !strings.Contains(err.Error(), "nested deeper") {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
	if _, err := sql.Lower("SELECT 1"+strings.Repeat(" ", 1<<20), sql.Options{}); err == nil || !strings.Contains(err.Error(), "longer than") {
		t.Errorf("got %v, want a refusal", err)
	}
	for _, list := range [][3]string{
		{"SELECT 1", ", %d", ""}, {"SELECT coalesce(1", ", sum(%d)", ")"}, {"SELECT coalesce(1", ", (SELECT %d)", ")"}, {"SELECT coalesce(1", ", lag(%d) OVER ()", ")"},
		{"SELECT 1 GROUP BY 1", ", 1 + %d", ""}, {"SELECT 1 ORDER BY 1", ", 1 + %d", ""}, {"SELECT FROM (SELECT) x", ", (SELECT) x%d", ""},
	} {
		text := list[0]
		for i := range 1700 {
			text += fmt.Sprintf(list[1], i)
		}
		if _, err := sql.Lower(text+list[2], sql.Options{}); err == nil || !strings.Contains(err.Error(), "than the limit of") {
			t.Errorf("%q: got %v, want a refusal", list, err)
		}
	}
	// Other lists may be long, since they are not deep.
	lower(t, "SELECT 1 FROM r WHERE a IN (0"+strings.Repeat(", -1", 5000)+")"+strings.Repeat(" OR a + 1 = b", 5000), sql.Options{})
}

func count(root ir.Node, is func(ir.Node) bool) (n int) {
	ir.Walk(root, func(node ir.Node) {
		if is(node) {
			n++
		}
	})
	return n
}

func TestACTEIsOneNode(t *testing.T) {
	chain := "WITH w0 AS (SELECT a FROM r WHERE %s)"
	for i := 1; i <= 40; i++ {
		chain += fmt.Sprintf(", w%d AS (SELECT x.a FROM w%d x JOIN w%[2]d y USING (a))", i, i-1)
	}
	for _, text := range []string{
		fmt.Sprintf(chain, "true") + " TABLE w40",
		"SELECT EXISTS (" + fmt.Sprintf(chain, "a > s.a") + " TABLE w40) FROM s",
	} {
		if n := count(lower(t, text, sql.Options{}).Root, func(ir.Node) bool { return true }); n > 400 {
			t.Errorf("40 self-joins became %d nodes", n)
		}
	}
}

func TestJoinsThatLoweringMakes(t *testing.T) {
	for text, want := range map[string][]ir.JoinKind{
		"SELECT 1 FROM r, s, t WHERE r.a = t.a AND t.b = s.b":                         {ir.InnerJoin, ir.InnerJoin},
		"SELECT 1 FROM r, s WHERE (r.a = s.a AND r.p) OR (s.a = r.a AND s.p)":         {ir.InnerJoin},
		"SELECT 1 FROM r WHERE EXISTS (SELECT FROM s WHERE s.a = r.a AND s.b <> r.b)": {ir.SemiJoin},
		"SELECT 1 FROM r WHERE NOT EXISTS (SELECT FROM s WHERE s.a = r.a)":            {ir.AntiJoin},
		"SELECT 1 FROM r WHERE k IN (SELECT k FROM s)":                                {ir.SemiJoin},
		"SELECT (SELECT count(*) FROM s WHERE s.a = r.a) FROM r":                      {ir.LeftJoin},
		"SELECT (SELECT b FROM s WHERE s.a = r.a ORDER BY ts DESC LIMIT 1) FROM r":    {ir.SingleJoin},
	} {
		var got []ir.JoinKind
		root := lower(t, text, sql.Options{}).Root
		ir.Walk(root, func(n ir.Node) {
			if j, ok := n.(*ir.Join); ok {
				if keys, _ := j.Keys(); len(keys) == 0 {
					t.Errorf("%s: a join has no key\n%s", text, ir.Format(root))
				}
				got = append(got, j.Kind)
			}
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestNamesMayDifferInCase(t *testing.T) {
	got, want := lower(t, "SELECT visits.country FROM visits", sql.Options{}), lower(t, `SELECT "Country" FROM "Visits"`, sql.Options{})
	if got.Root.ID() != want.Root.ID() {
		t.Errorf("got\n%swant\n%s", ir.Format(got.Root), ir.Format(want.Root))
	}
}

func TestParameters(t *testing.T) {
	q := lower(t, "SELECT $1::smallint + 1, $1 + 0.5, $2, now() - $4::interval LIMIT $5", sql.Options{Parameters: []ir.Type{{}, ir.Date.Type()}})
	types := sql.Parameters(q.Root)
	if want := []ir.Type{ir.Int16.Type(), ir.Date.Type(), {}, ir.Interval.Type(), ir.Int64.Type()}; !slices.Equal(types, want) {
		t.Fatalf("got %v, want %v", types, want)
	}
	var values []ir.Value
	for i, text := range []string{"2", "2024-02-29", "", "90m", "1"} {
		v, err := sql.ParseValue(text, types[i])
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, v)
	}
	got, err := db.Run(t.Context(), q.Root, values...)
	if want := "[[3 2.5 2024-02-29 2026-03-01 10:30:00+00]]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v, want %s", got, err, want)
	}
}

// These have no counterpart in plain PostgreSQL. The answers follow TimescaleDB's definitions.
func TestExtensions(t *testing.T) {
	for text, want := range map[string]string{
		"time_bucket('300.000s', timestamptz '2024-02-29 10:09:59')":                         "2024-02-29 10:05:00+00",
		"time_bucket('1 week', date '2024-02-29')":                                           "2024-02-26",
		"time_bucket('3 months', timestamp '1999-12-31')":                                    "1999-10-01 00:00:00",
		"time_bucket('1 day', timestamptz '2024-02-29 20:00', 'Asia/Kolkata')":               "2024-02-29 18:30:00+00",
		"time_bucket('1h', timestamp '2024-02-29 10:10', interval '15m')":                    "2024-02-29 09:15:00",
		"time_bucket('1h', timestamptz '2024-02-29 10:10', '2020-01-01 00:20')":              "2024-02-29 09:20:00+00",
		"time_bucket(10, -1) || ' ' || time_bucket(10, 29)":                                  "-10 20",
		"first(v, at) || last(v, at) FROM (VALUES ('b', 2), ('a', 1), ('c', NULL)) x(v, at)": "ab",
		"median(v) FROM (VALUES (1), (4)) x(v)":                                              "2.5",
		`v ->> 'a' FROM (VALUES ('{"a": 1}'::text)) x(v)`:                                    "1",
	} {
		got, err := db.Run(t.Context(), lower(t, "SELECT "+text, sql.Options{}).Root)
		if err != nil || got[0][0] != want {
			t.Errorf("%s: got %v, %v, want %s", text, got, err, want)
		}
	}
}

// A query with a word changed is usually wrong. It must then be refused, and otherwise be well formed.
func TestDamagedQueries(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for seed := range uint64(1200) {
		text, _ := sqltest.RandomQuery(seed)
		words := strings.Fields(strings.NewReplacer("(", " ( ", ")", " ) ", ",", " , ").Replace(text))
		if len(words) > 300 {
			continue
		}
		words[r.IntN(len(words))] = []string{words[r.IntN(len(words))], "", "NULL", "'1'", "$1", "*", "count(*)", "rank() OVER ()", "(SELECT a)", "1"}[r.IntN(10)]
		text = strings.Join(words, " ")
		q, err := sql.Lower(text, sql.Options{Catalog: db})
		if err == nil {
			err = ir.Check(q.Root)
		}
		if refusal := (*sql.Error)(nil); err != nil && (!errors.As(err, &refusal) || refusal.Code == "XX000") {
			t.Errorf("%s\n%v", text, err)
		}
	}
}
