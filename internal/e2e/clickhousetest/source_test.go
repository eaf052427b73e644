//go:build servers

package clickhousetest

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/testkit/realclickhouse"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var queryCount = flag.Uint64("queries", 60, "how many random queries to compare")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// load makes a table of ClickHouse with the given column types. It shares no code with what is tested.
func load(server *realclickhouse.Server, t sqltest.Table, engine string, types ...string) {
	var columns, rows []string
	for i, c := range t.Columns {
		columns = append(columns, strconv.Quote(c.Name)+" "+types[i])
	}
	for _, row := range t.Rows {
		var cells []string
		for _, v := range row {
			cells = append(cells, literal(v))
		}
		rows = append(rows, "("+strings.Join(cells, ", ")+")")
	}
	server.Run("CREATE OR REPLACE TABLE " + strconv.Quote(t.Name) + " (" + strings.Join(columns, ", ") + ") ENGINE = " + engine)
	if rows != nil {
		server.Run("INSERT INTO " + strconv.Quote(t.Name) + " VALUES " + strings.Join(rows, ", "))
	}
}

func literal(v ir.Value) string {
	switch kind := v.Type.Kind; {
	case v.Null:
		return "NULL"
	case kind == ir.Text:
		return fmt.Sprintf("unhex('%x')", v.Text)
	case kind.IsTimestamp():
		return fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d))", v.Int)
	case kind == ir.Date:
		return "'" + engine.Text(v) + "'"
	case kind.IsFloat():
		return "toFloat64(" + strings.ToLower(strconv.FormatFloat(v.Float, 'e', -1, 64)) + ")"
	}
	return v.String()
}

func connect(ctx context.Context, server *realclickhouse.Server, names ...string) *database.Database {
	var tables []workload.Table
	for _, name := range names {
		tables = append(tables, workload.Table{Name: name, ClickHouse: server.DSN})
	}
	return database.New(ctx, database.Config{Tables: tables})
}

func answer(ctx context.Context, db *database.Database, plan ir.Node) (rows sqltest.Answer, err error) {
	err = db.Run(ctx, plan, func(b *vector.Batch) error {
		for i := range b.Rows {
			var row []string
			for c, column := range plan.Schema() {
				row = append(row, sqltest.Cell(b.Columns[c].Value(i, column.Type)))
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// compare runs a query over ClickHouse, as lowered and as optimized, and over the same rows in memory.
func compare(t *testing.T, db *database.Database, local *sqltest.Database, text string, ordered bool) {
	t.Helper()
	q, err := sql.Lower(text, sql.Options{Catalog: db})
	if err != nil {
		t.Errorf("%s: %v", text, err)
		return
	}
	want, wantErr := local.Run(t.Context(), q.Root)
	for _, plan := range []ir.Node{q.Root, must((&planner.Planner{}).Choose(q.Root, ir.Guarantee{}, ""))} {
		got, err := answer(t.Context(), db, plan)
		if (err == nil) != (wantErr == nil) || sqlstate.Of(err, "") != sqlstate.Of(wantErr, "") {
			t.Errorf("%s\nwant the error %v, got %v", text, wantErr, err)
		} else if differ := sqltest.Differ(want, got, q.Root.Schema(), ordered); err == nil && differ != nil {
			t.Errorf("%s\n%v", text, differ)
		}
	}
}

// compareWritten runs a query as an export writes it, and reports whether it does.
func compareWritten(t *testing.T, server *realclickhouse.Server, db *database.Database, local *sqltest.Database, text string, ordered bool) bool {
	t.Helper()
	q := must(sql.Lower(text, sql.Options{Catalog: db}))
	q.Root = must((&planner.Planner{}).Choose(q.Root, ir.Guarantee{}, ""))
	written, err := chsql.Dialect{Throws: true, Near: true}.Query(q, func(n ir.Node) (chsql.Table, error) {
		return db.Env().Tables[n.(*ir.Scan).Table.Name].(*clickhouse.Table).From, nil
	})
	if err != nil {
		return false
	}
	got, err := server.Try(written)
	if err = cmp.Or(err, sqltest.Differ(must(local.Run(t.Context(), q.Root)), rowsOf(got), q.Root.Schema(), ordered)); err != nil {
		t.Errorf("%s\n%v\n%s", text, err, written)
	}
	return true
}

func TestRandomQueriesAgreeWithTheEngine(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	var db *database.Database
	var local *sqltest.Database
	var written uint64
	for seed := range *queryCount {
		if seed%50 == 0 {
			tables := sqltest.RandomTables(seed / 50)
			for i, table := range tables {
				tables[i].Columns = slices.Clone(table.Columns)
				tables[i].Columns[0].Type = ir.Int64.Type()
				load(server, table, "Memory", "Nullable(Int32)", "Nullable(Int64)", "Nullable(Float64)", "Nullable(Decimal(6, 2))",
					"LowCardinality(Nullable(String))", "Nullable(Bool)", "Nullable(DateTime64(3, 'America/New_York'))")
			}
			db, local = connect(t.Context(), server, "r", "s", "t"), sqltest.NewDatabase(tables...)
		}
		text, ordered := sqltest.RandomQuery(seed)
		compare(t, db, local, text, ordered)
		for more := range uint64(5) { // few are written whole
			text, ordered = sqltest.RandomQuery(1e6 + 5*seed + more)
			if compareWritten(t, server, db, local, text, ordered) {
				written++
			}
		}
	}
	if t.Logf("%d queries were written whole", written); written < *queryCount/20 {
		t.Error("that is too few to show much")
	}
}

// awkward returns a table of the values on which ClickHouse and PostgreSQL part ways, and loads it.
func awkward(server *realclickhouse.Server) sqltest.Table {
	cells := []struct{ name, stored, typ, values string }{
		{"i", "Nullable(Int32)", "int8", "NULL, 0, 1, -7, 2147483647, -2147483648"},
		{"big", "Int64", "int8", "0, 5, -3, 9223372036854775807, -9223372036854775808"},
		{"u", "UInt64", "numeric(20,0)", "0, 9007199254740993, 18446744073709551615"},
		{"f", "Nullable(Float64)", "float8", "NULL, 'NaN', 'Infinity', '-Infinity', '0', '-0', 1.5, -2.25"},
		{"huge", "Float64", "float8", "1e308, 1e300"},
		{"r", "Float32", "real::float8", "0.1, 2.5, 1000"},
		{"d", "Nullable(Decimal(9, 3))", "numeric(9,3)", "NULL, 0.1, -0.005, 999999.999, -1.5"},
		{"w", "Decimal(38, 10)", "numeric(38,10)", "0.0000000001, 9999999999999999999999999999.9999999999, -4"},
		{"_c1", "Nullable(String)", "text", `NULL, '', 'a', 'A', 'é', 'É', 'a%', 'a\b', 'it''s; --', E'a\nb', 'a_', '?{x:y}$1'`},
		{"e", "Enum8('z' = 1, 'a' = 2)", "text", "'z', 'a'"},
		{"p", "Nullable(Bool)", "bool", "NULL, true, false"},
		{"day", "Date32", "date", "'1900-01-01', '1969-12-31', '2024-02-29', '2299-12-31'"},
		{"ts", "Nullable(DateTime64(6, 'America/New_York'))", "timestamptz", "NULL, '1969-12-31 23:59:59.999999', '2024-03-10 06:59:59.5', '2024-03-10 07:00', '2024-11-03 05:30', '1901-03-01 00:00:01'"},
		{"a`b's", "DateTime('Asia/Kolkata')", "timestamptz", "'1970-01-01', '2024-03-10 07:00', '2024-03-10 07:00:01', '2106-01-01'"},
	}
	t, r, types := sqltest.Table{Name: "awk ward", Rows: make([][]ir.Value, 150)}, rand.New(rand.NewPCG(1, 2)), []string(nil)
	for _, c := range cells {
		q := must(sql.Lower("SELECT ("+strings.ReplaceAll(c.values, ", ", ")::"+c.typ+", (")+")::"+c.typ, sql.Options{}))
		values := must(engine.Rows(context.Background(), q.Root, engine.Env{}))[0]
		t.Columns, types = append(t.Columns, ir.Column{Name: c.name, Type: values[0].Type}), append(types, c.stored)
		for i := range t.Rows {
			t.Rows[i] = append(t.Rows[i], values[r.IntN(len(values))])
		}
	}
	load(server, t, "MergeTree ORDER BY (\"a`b's\", e) SETTINGS index_granularity = 4", types...)
	return t
}

func TestAwkwardValuesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	table := awkward(server)
	db, local := connect(t.Context(), server, table.Name), sqltest.NewDatabase(table)
	// Each query is compared, and then one of those that were sent must have the mark.
	check := func(mark string, queries ...string) {
		t.Helper()
		for _, text := range queries {
			text = strings.NewReplacer("@t", `"awk ward"`, "@sec", "\"a`b's\"", "@s", "_c1").Replace(text)
			must(db.Table(table.Name))
			server.Traffic()
			compare(t, db, local, text, strings.Contains(text, " LIMIT "))
			if sent, _ := server.Traffic(); !strings.Contains(sent[len(sent)-1], mark) {
				t.Errorf("%s\nwant %q in %s", text, mark, sent[len(sent)-1])
			}
		}
	}
	each := func(shape, parts string) (queries []string) {
		for part := range strings.SplitSeq(parts, " | ") {
			queries = append(queries, strings.ReplaceAll(shape, "#", strings.TrimSpace(part)))
		}
		return queries
	}
	conditions := `f > 1 | f <= 'NaN' | NOT f < 0 | f = 0 | f <> f | f IN (1.5, 'NaN') | r = 0.1 | r > 2 | i NOT IN (0, 1) | (i IN (1, NULL)) IS NULL | (i IN (0, 1)) IS NULL | 
		i IS DISTINCT FROM 1 | u > 9007199254740992 | d = 0.1 | d < i | w > 0 | p | NOT p OR i > 0 | @s > 'Z' | @s = 'it''s; --' | @s IN ('a\b', '?{x:y}$1') | e < 'b' | e = 'none' | 
		@s LIKE 'a%' | @s LIKE '%\%' | @s LIKE '%\\%' | @s LIKE '%' | @s LIKE '' | @s NOT ILIKE 'É' | @s ILIKE 'A%' | day < '1970-01-01' | day::timestamptz > ts | 
		ts < '1970-01-01' | ts <= '2024-03-10 06:59:59.5' | @sec > '2024-03-10 07:00:00.5' | @sec <= '2024-03-10 07:00:00.5' | @sec >= '2024-03-10 07:00' | @sec > '1800-01-01' | 
		@sec < '9000-01-01' | @sec + interval '1 day' > ts | i / 2 = -3 | i % 4 = -3 | i * i > 5`
	check("WHERE", each("SELECT count(*), min(big) FROM @t WHERE #", conditions)...)
	check("GROUP BY", each("SELECT #, count(*) FROM @t GROUP BY 1", `f | r | u | w | e | day | @sec | i + 1 | -i | abs(i) | d * d | d % 0.4 | floor(d) | d::float8 | f * 2 | f / 4 | 
		i / nullif(i, 0) | big / 2 | upper(@s) | @s || 'x' | i::text | p::int | coalesce(f, 1) | nullif(i, 1) | CASE WHEN p THEN d ELSE i END | ts::date | 
		date_trunc('hour', ts) | date_trunc('week', ts) | date_trunc('month', ts) | date_trunc('year', ts) | date_bin('7 hours', ts, '2001-01-01 00:00:03') | 
		time_bucket('3 days', ts) | extract(dow FROM ts) | extract(hour FROM ts) | extract(day FROM ts) | extract(month FROM @sec) | floor(extract(epoch FROM ts) / 300) * 300`)...)
	measures := `count(f), count(DISTINCT f), count(DISTINCT @s) FILTER (WHERE p) | sum(i), sum(big), sum(u), sum(d), sum(r) | avg(i), avg(d), avg(r) | sum(f), avg(f) | 
		min(f), max(f), min(@s), max(e), min(ts), max(day), max(w), bool_and(p), bool_or(p) | max(f) FILTER (WHERE f < 2), min(f) FILTER (WHERE f = 'NaN') | 
		var_samp(i::float8), stddev_pop(d::float8), var_pop(f) | percentile_cont(0.3) WITHIN GROUP (ORDER BY i), percentile_disc(0.9) WITHIN GROUP (ORDER BY f), percentile_disc(0) WITHIN GROUP (ORDER BY @s)`
	check("GROUP BY", each("SELECT i, p, # FROM @t GROUP BY 1, 2", measures)...)
	check("WHERE", each("SELECT # FROM @t WHERE i = 99", measures)...)
	check("WHERE", "SELECT p, var_samp(i), stddev_pop(d), var_pop(big) FROM @t WHERE i <> 99 GROUP BY 1") // exact, so computed here
	check("GROUP BY", "SELECT 1, count(*) FROM @t WHERE i = 99 GROUP BY 1", "SELECT DISTINCT 0 FROM @t", "SELECT DISTINCT NULL::int, 'a' FROM @t WHERE i = 99")
	if !compareWritten(t, server, db, local, `SELECT DISTINCT 0 FROM (SELECT i FROM "awk ward" GROUP BY 1) groups`, false) {
		t.Error("a constant key is not written")
	}
	// ClickHouse makes finer groups, and the rest is computed here.
	check("GROUP BY", each("SELECT p, count(*), sum(i), avg(d), sum(r), min(f), count(DISTINCT e) FROM @t WHERE # GROUP BY 1", `@s ~ '^a.b$' | @s LIKE '_' | 7 / i > 1 | length(@s) = 9`)...)
	check("GROUP BY", "SELECT count(*), sum(d) FILTER (WHERE @s ~* 'a'), max(reverse(@s)) FROM @t", "SELECT count(*) FROM @t WHERE @s ~ 'none'",
		"SELECT e, p, GROUPING(e, p), count(*), avg(i) FROM @t GROUP BY CUBE (e, p)", "SELECT date_trunc('day', ts, 'Asia/Tokyo'), count(*) FROM @t GROUP BY 1")
	// Each of these fails, or has a value that ClickHouse would get wrong.
	check("SELECT", each("SELECT # FROM @t", `sum(big + 1) | max(-big) | sum(big * 2) FILTER (WHERE abs(big / 2) < 9) | sum(huge) | max(huge * huge) | sum(w) | sum(1 / i) | 
		sum(CASE WHEN i <> 0 THEN 10 / i END) | count(DISTINCT u::float8) | count(DISTINCT f::text) | sum(i::int2) | * | mode() WITHIN GROUP (ORDER BY e)`)...)
	check("LIMIT", each("SELECT # FROM @t ORDER BY 1 DESC NULLS LAST LIMIT 40 OFFSET 3", "f | @s | e | @sec | ts | u")...)
	check("LIMIT", "SELECT f FROM @t ORDER BY f NULLS FIRST LIMIT 140")
}

func TestSummariesEqualThoseOfTheRows(t *testing.T) {
	t.Parallel()
	server, r := realclickhouse.Start(t), rand.New(rand.NewPCG(3, 4))
	table := sqltest.Table{Name: "t", Columns: ir.Schema{{Name: "k", Type: ir.Int64.Type()}, {Name: "x", Type: ir.Float64.Type()}}}
	for k, rows := range []int{1, 128, 129, 1500, 1500} {
		for range rows {
			x := ir.FloatValue(math.Exp(r.NormFloat64() * 3))
			if k == 4 {
				x.Float, x.Null = []float64{x.Float, -x.Float, 0, math.NaN(), math.Inf(1), math.Inf(-1)}[r.IntN(6)], r.IntN(9) == 0
			}
			table.Rows = append(table.Rows, []ir.Value{ir.IntValue(int64(k)), x})
		}
	}
	load(server, table, "Memory", "Int64", "Nullable(Float64)")
	db, local := connect(t.Context(), server, "t"), sqltest.NewDatabase(table)
	scan := ir.ScanAll(must(db.Table("t")))
	for _, sketch := range ir.Sketches(ir.Guarantee{Kind: ir.RelativeError, Epsilon: 0.01, Delta: 0.01}) {
		m := ir.Measure{Fn: ir.Summarize, Type: ir.Summary.Type(), Args: scan.Schema().Refs()[1:], Sketch: sketch}
		groups := ir.Aggregate{Input: scan, Keys: scan.Schema().Refs()[:1], Measures: []ir.Measure{m}}.Build()
		columns := groups.Schema().Refs()
		shown := []ir.Expr{columns[0], ir.NewCall(ir.EstimateDistinct, ir.Int64.Type(), columns[1])}
		if sketch.Family == ir.DDSketch || sketch.Family == ir.SortedValues {
			shown = shown[:1]
			for i := range 101 {
				shown = append(shown, ir.NewCall(ir.EstimateDisc, ir.Float64.Type(), columns[1], ir.NewConst(ir.FloatValue(float64(i)/100))))
			}
		}
		plan := ir.Select(groups, shown...)
		if err := sqltest.Differ(must(local.Run(t.Context(), plan)), must(answer(t.Context(), db, plan)), plan.Schema(), false); err != nil {
			t.Errorf("%s: %v", sketch.Family, err)
		}
		if sent, _ := server.Traffic(); !strings.Contains(sent[len(sent)-1], "GROUP BY") {
			t.Errorf("%s is made from rows: %s", sketch.Family, sent)
		}
	}
}

func TestAnAnswerThatBreaksOffIsAnError(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE t ENGINE = Memory AS SELECT toInt64(number) AS n FROM numbers(300000)")
	db := connect(t.Context(), server, "t")
	ask := func(text string) (sqltest.Answer, error) {
		return answer(t.Context(), db, must(sql.Lower(text, sql.Options{Catalog: db})).Root)
	}
	if rows, err := ask("SELECT n FROM t WHERE md5(n::text) LIKE 'a%' LIMIT 2"); len(rows) != 2 || err != nil {
		t.Errorf("a scan that is given up: got %v, %v", rows, err)
	}
	server.Cut.Store(true)
	for _, text := range []string{"SELECT n FROM t", "SELECT n, count(*) FROM t GROUP BY 1"} {
		if rows, err := ask(text); err == nil || !strings.Contains(err.Error(), "cannot be reached") {
			t.Errorf("%s: got %d rows and the error %v", text, len(rows), err)
		}
	}
}

func TestOtherTypesAreText(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run(`CREATE TABLE t (id UUID, ip IPv4, code FixedString(3), tags Map(String, String), n SimpleAggregateFunction(sum, Nullable(Int64)), s AggregateFunction(uniq, UInt8),
		nanos DateTime64(9), v Variant(String, UInt8), bad String) ENGINE = Memory`,
		`INSERT INTO t SELECT '00000000-0000-0000-0000-000000000001', '10.0.0.1', 'ab', map('k', 'v'), 7, uniqState(1), fromUnixTimestamp64Nano(toInt64(-1)), NULL, '\xFF'`)
	db := connect(t.Context(), server, "t", "missing")
	ask := func(text string) string {
		q, err := sql.Lower(text, sql.Options{Catalog: db})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(answer(t.Context(), db, q.Root))
	}
	for text, want := range map[string]string{
		"SELECT id, ip, code, tags ->> 'k', n + 1, nanos, v FROM t": `[[00000000-0000-0000-0000-000000000001 10.0.0.1 ab v 8 1969-12-31 23:59:59.999999+00 \N]] <nil>`,
		"SELECT bad FROM t": "is not UTF-8", "SELECT s FROM t": "does not exist", "SELECT 1 FROM missing": `shows no table "missing"`,
	} {
		if got := ask(text); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestNestedValuesAreJSON(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	columns := []struct{ typeName, value, want string }{
		{"Map(LowCardinality(String), String)", `{'a/b': '/api/v1', 'c': 'x\\\\/"'}`, `{"a/b":"/api/v1","c":"x\\\\/\""}`},
		{"Array(Nullable(Float64))", "[1.5, inf, -inf, nan, NULL]", `[1.5,"Infinity","-Infinity","NaN",null]`},
		{"Map(Int64, Array(DateTime64(3)))", "map(9007199254740993, [toDateTime64(1.5, 3)])", `{"9007199254740993":["1970-01-01T00:00:01.500+00:00"]}`},
		{"Tuple(`a b` DateTime, e Enum8('x,)' = 1), l Array(Array(UInt64)))", "(0, 'x,)', [[1], []])", `{"a b":"1970-01-01T00:00:00+00:00","e":"x,)","l":[[1],[]]}`},
		{"Tuple(Bool, Nullable(String), Decimal(9, 2), BFloat16)", "(true, NULL, 1.25, 0.5)", `[true,null,1.25,0.5]`},
		{"JSON", `'{"p": "/a"}'`, `{"p":"/a"}`},
		{"Nullable(BFloat16)", "1.5", "1.5"},
	}
	var declared, values []string
	for i, c := range columns {
		declared = append(declared, fmt.Sprint("c", i, " ", c.typeName))
		values = append(values, c.value)
	}
	server.Run("CREATE TABLE t ("+strings.Join(declared, ", ")+") ENGINE = Memory", "INSERT INTO t VALUES ("+strings.Join(values, ", ")+")")
	db := connect(t.Context(), server, "t")
	run := func(text string) []string {
		return must(answer(t.Context(), db, must(sql.Lower(text, sql.Options{Catalog: db})).Root))[0]
	}
	for i, got := range run("SELECT * FROM t") {
		if got != columns[i].want {
			t.Errorf("%s: got %s, want %s", columns[i].typeName, got, columns[i].want)
		}
	}
	if got := run("SELECT sum(c6), max(c0 ->> 'a/b') FROM t WHERE c0 LIKE '%/api/v1%'"); !slices.Equal(got, []string{"1.5", "/api/v1"}) {
		t.Errorf("got %q", got)
	}
}

func TestWideNumbersGoByValue(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE t (i Int128, u Nullable(UInt256), d Decimal(50, 2)) ENGINE = Memory",
		"INSERT INTO t VALUES (9, NULL, 9.25), (170141183460469231731687303715884105727, 10, 10.75), (-5, 9, 9.25)")
	db := connect(t.Context(), server, "t")
	for text, want := range map[string]string{
		"SELECT max(i), min(u), sum(d), count(DISTINCT d) FROM t": "170141183460469231731687303715884105727 9 29.25 2",
		"SELECT count(*), count(u) FROM t WHERE d < 10":           "2 1",
		"SELECT u FROM t ORDER BY i DESC LIMIT 1":                 "10",
		"SELECT d, count(*) FROM t GROUP BY d ORDER BY d":         "9.25 2",
	} {
		rows := must(answer(t.Context(), db, must(sql.Lower(text, sql.Options{Catalog: db})).Root))
		if got := strings.Join(rows[0], " "); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
