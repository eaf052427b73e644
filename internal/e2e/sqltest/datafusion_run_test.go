//go:build servers && unix

package sqltest

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/internal/command/export"
	exporter "github.com/asapd/asapd/internal/command/export/substrait"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var portableCount = flag.Uint64("portable", 600, "how many random queries to write for DataFusion")

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plans are Substrait plans over a folder of Parquet files, with the answers that they must give.
type plans struct {
	t           *testing.T
	tables, dir string
	wants       map[string]wanted
}

type wanted struct {
	expectation
	text   string
	schema ir.Schema
}

func newPlans(t *testing.T, tables string) *plans {
	return &plans{t, tables, t.TempDir(), map[string]wanted{}}
}

func (p *plans) add(name string, data []byte, want wanted) {
	noError(p.t, os.WriteFile(filepath.Join(p.dir, name+".substrait"), data, 0o600))
	p.wants[name] = want
}

// run has DataFusion run them all. It reports wrong rows, and returns the errors of those that gave none.
func (p *plans) run() (failures []string) {
	cmd := exec.CommandContext(p.t.Context(), environment(p.t, "ASAPD_DATAFUSION_PYTHON"), "testdata/run_substrait.py", p.tables, p.dir)
	out, err := cmd.Output()
	noError(p.t, err)
	var results map[string]struct {
		Rows  Answer
		Error string
	}
	if noError(p.t, json.Unmarshal(out, &results)); len(results) != len(p.wants) {
		p.t.Fatalf("%d results for %d plans", len(results), len(p.wants))
	}
	for name, want := range p.wants {
		if got := results[name]; got.Error != "" {
			failures = append(failures, fmt.Sprintf("%s: %s\n%s", name, got.Error, want.text))
		} else if err := Differ(want.rows, got.Rows, want.schema, want.ordered); err != nil {
			p.t.Errorf("%s: %s\n%v", name, want.text, err)
		}
	}
	return failures
}

func storageOf(t *testing.T, db *Database) substrait.Storage {
	storage := substrait.Storage{}
	for name, rows := range db.rows {
		var err error
		storage[name], err = rows.(*files.Table).Stored()
		noError(t, err)
	}
	return storage
}

func chosen(t *testing.T, q ir.Query) ir.Query {
	root, err := (&planner.Planner{}).Choose(q.Root, ir.Guarantee{}, "")
	noError(t, err)
	return ir.Query{Root: root, Names: q.Names}
}

func TestDataFusionRunsOurPlansOfTPCH(t *testing.T) {
	p := newPlans(t, environment(t, "ASAPD_TPCH"))
	forEachTPCH(t, func(t *testing.T, db *Database, name, text string, want expectation) {
		q, err := sql.Lower(text, sql.Options{Catalog: db})
		noError(t, err)
		q = chosen(t, q)
		q.Root, err = substrait.Portable(q.Root)
		noError(t, err)
		data, err := storageOf(t, db).Write(q)
		noError(t, err)
		p.add(name, data, wanted{want, "", q.Root.Schema()})
	})
	for _, failure := range p.run() {
		t.Error(failure)
	}
}

// parquetOf has DuckDB write a file for each query, in the query's own types.
func parquetOf(t *testing.T, queries map[string]string) (dir string) {
	dir, script := t.TempDir(), "SET autoinstall_known_extensions = false;"
	for name, query := range queries {
		script += fmt.Sprintf("COPY (%s) TO '%s.parquet';\n", query, name)
	}
	cmd := exec.CommandContext(t.Context(), environment(t, "ASAPD_DUCKDB"), "-bail")
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(script), t.Output()
	noError(t, cmd.Run())
	return dir
}

func TestDataFusionRunsRandomPortablePlans(t *testing.T) {
	queries := map[string]string{}
	for _, table := range RandomTables(recordedSeed) {
		var rows []string
		for _, row := range table.Rows {
			var cells []string
			for i, v := range row {
				cells = append(cells, fmt.Sprintf("nullif('%s', '%s')::%s AS %s", Cell(v), Null, v.Type, table.Columns[i].Name))
			}
			rows = append(rows, "SELECT "+strings.Join(cells, ", "))
		}
		queries[table.Name] = strings.Join(rows, " UNION ALL ")
	}
	p := newPlans(t, parquetOf(t, queries))
	db := openFiles(t, filepath.Join(p.tables, "*.parquet"))
	storage := storageOf(t, db)
	for seed := range *portableCount {
		text, ordered := RandomQuery(seed)
		q, err := sql.Lower(text, sql.Options{Catalog: db})
		noError(t, err)
		rows, err := db.Run(t.Context(), q.Root)
		noError(t, err)
		if q.Root, err = substrait.Portable(chosen(t, q).Root); err != nil {
			continue
		}
		data, err := storage.Write(q)
		noError(t, err)
		p.add(fmt.Sprint(seed), data, wanted{expectation{rows: rows, ordered: ordered}, text, q.Root.Schema()})
	}
	failures := p.run()
	if t.Logf("%d of %d are portable; DataFusion fails on %d", len(p.wants), *portableCount, len(failures)); len(p.wants) < int(*portableCount)/20 || len(failures) > 0 {
		t.Error(strings.Join(failures, "\n\n"))
	}
}

func TestDataFusionRunsExportedStates(t *testing.T) {
	p := newPlans(t, parquetOf(t, map[string]string{
		"e": `SELECT (timestamp '1969-12-31' + to_milliseconds(i * 1728))::timestamp_ms AS ts, ['/a', '/b', NULL][1 + i % 3] AS route, (i % 7)::utinyint AS host, (i % 500)::smallint AS status,
			(i % 90 / 4)::float AS ms, 9223372036854775807 - i AS big, (i % 11 / 8)::decimal(9, 3) AS price, [i] AS list,
			(['NaN', '-NaN', '-0', '0', 'Infinity', '-Infinity', '1.5'])[1 + i % 7]::double AS odd FROM range(100000) r(i)`,
		"zoned": `SELECT to_timestamp(1772323200 + i * 7) AS ts, (1772323200 + i)::ubigint AS u, i % 3 = 0 AS ok FROM range(30000) r(i)`,
		"hosts": `SELECT i::int AS host, 'zone ' || i % 2 AS zone FROM range(7) r(i)`,
	}))
	var tables []workload.Table
	for _, name := range []string{"e", "zoned", "hosts"} {
		tables = append(tables, workload.Table{Name: name, Path: filepath.Join(p.tables, name+".parquet")})
	}
	db, local := database.New(t.Context(), database.Config{Tables: tables}), openFiles(t, filepath.Join(p.tables, "*.parquet"))
	for _, text := range []string{
		"SELECT date_trunc('hour', ts), route, count(*), avg(ms), max(ms) FROM e WHERE ts BETWEEN '1969-12-31 00:07' AND '1970-01-01 20:00' GROUP BY 1, 2",
		"SELECT route, sum(big), avg(price), sum(price * status), count(*) FILTER (WHERE status >= 400) FROM e WHERE route LIKE '/%' AND status <> 7 GROUP BY 1",
		"SELECT host, min(odd), max(odd), sum(odd), min(route), max(ts) FROM e GROUP BY 1",
		"SELECT odd, count(*) FROM e GROUP BY 1",
		"SELECT count(*) FROM e",
		"SELECT zone, count(*), sum(ms) FROM e JOIN hosts USING (host) GROUP BY 1",
		"SELECT time_bucket('5 hours', ts), bool_or(ok), sum(u) FROM zoned GROUP BY 1",
		"SELECT extract(dow FROM ts), date_trunc('month', ts), count(*) FROM zoned GROUP BY 1, 2",
	} {
		in := export.Input{Planner: &planner.Planner{Catalog: db}, Database: db, Workload: &workload.Workload{
			Tables: tables, Queries: []workload.Query{{Name: "q", Language: workload.SQL, Text: text, Every: time.Second}},
		}}
		var err error
		in.Plan, err = in.Planner.Plan(t.Context(), in.Workload)
		noError(t, err)
		out, err := exporter.Export(t.Context(), in)
		if noError(t, err); len(in.Plan.States) == 0 || len(out.Omitted) > 0 {
			t.Errorf("%s has %d states, and omits %v", text, len(in.Plan.States), out.Omitted)
			continue
		}
		for i, state := range in.Plan.States {
			rows, err := local.Run(t.Context(), state.Spec.Def)
			noError(t, err)
			back, err := substrait.Read(out.Files[i].Data, local)
			noError(t, err)
			again, err := local.Run(t.Context(), back.Root)
			noError(t, errors.Join(err, Differ(rows, again, back.Root.Schema(), false)))
			p.add(state.ID, out.Files[i].Data, wanted{expectation{rows: rows}, state.Definition, state.Spec.Def.Schema()})
		}
	}
	for _, failure := range p.run() {
		t.Error(failure)
	}
}
