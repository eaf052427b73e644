//go:build servers && unix

package sqltest

import (
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/testkit/realpostgres"
	"github.com/asapd/asapd/ir"
)

var (
	update     = flag.Bool("update", false, "record PostgreSQL's answers in testdata")
	firstSeed  = flag.Uint64("seed", 0, "the seed of the first random query")
	queryCount = flag.Uint64("queries", 5000, "how many random queries to try")
)

func environment(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("set %s to run the tests that need it", name)
	}
	return value
}

type postgres struct {
	t    *testing.T
	conn *pgconn.PgConn
}

// startPostgres runs a server of the test's own, on loopback, in the C collation and UTC.
func startPostgres(t *testing.T) postgres {
	t.Helper()
	return postgres{t, realpostgres.Start(t).Connect(t)}
}

func (p postgres) load(tables []Table) *Database {
	var script strings.Builder
	for _, table := range tables {
		var columns []string
		for _, c := range table.Columns {
			columns = append(columns, c.Name+" "+c.Type.String())
		}
		fmt.Fprintf(&script, "DROP TABLE IF EXISTS %[1]s; CREATE TABLE %[1]s (%[2]s);", table.Name, strings.Join(columns, ", "))
		for _, row := range table.Rows {
			var cells []string
			for _, v := range row {
				cells = append(cells, v.String())
			}
			fmt.Fprintf(&script, "INSERT INTO %s VALUES (%s);", table.Name, strings.Join(cells, ", "))
		}
	}
	if _, err := p.conn.Exec(p.t.Context(), script.String()).ReadAll(); err != nil {
		p.t.Fatal(err)
	}
	return NewDatabase(tables...)
}

func typeName(oid uint32) string {
	if oid == pgtype.VarcharOID {
		return ir.Text.String()
	}
	return pgcatalog.TypeWithOID(oid).Kind.String()
}

// ask returns PostgreSQL's answer, and its error if that is the answer.
func (p postgres) ask(text string, ordered bool) (expectation, error) {
	if _, err := p.conn.Exec(p.t.Context(), "SET TIME ZONE '"+zoneOf(text)+"'").ReadAll(); err != nil {
		p.t.Fatal(err)
	}
	want := expectation{ordered: ordered}
	reader := p.conn.ExecParams(p.t.Context(), text, nil, nil, nil, nil)
	for _, f := range reader.FieldDescriptions() {
		want.names, want.types = append(want.names, f.Name), append(want.types, typeName(f.DataTypeOID))
	}
	for reader.NextRow() {
		var row []string
		for i, cell := range reader.Values() {
			switch {
			case cell == nil:
				row = append(row, Null)
			case want.types[i] == ir.Bool.String():
				row = append(row, strconv.FormatBool(cell[0] == 't'))
			default:
				row = append(row, string(cell))
			}
		}
		want.rows = append(want.rows, row)
	}
	_, err := reader.Close()
	if refusal := (*pgconn.PgError)(nil); errors.As(err, &refusal) {
		return expectation{fails: true, code: refusal.Code}, err
	} else if err != nil {
		p.t.Fatal(err)
	}
	return want, nil
}

func TestRandomQueriesAgreeWithPostgres(t *testing.T) {
	const perTables = 25
	p := startPostgres(t)
	var db *Database
	compared, withRows, seed := uint64(0), uint64(0), *firstSeed
	for ; compared < *queryCount; seed++ {
		if db == nil || seed%perTables == 0 {
			db = p.load(RandomTables(seed / perTables))
		}
		text, ordered := RandomQuery(seed)
		want, err := p.ask(text, ordered)
		// Its planner gives up on a full join whose equality it has folded away.
		if err != nil && strings.Contains(err.Error(), "FULL JOIN is only supported") {
			continue
		}
		if compared++; err != nil {
			t.Errorf("/* seed %d */ %s\nPostgreSQL refuses it: %v", seed, text, err)
			continue
		}
		if len(want.rows) > 0 {
			withRows++
		}
		check(t, db, fmt.Sprintf("/* seed %d */ %s", seed, text), want)
	}
	t.Logf("compared %d of %d queries; %d have rows", compared, seed-*firstSeed, withRows)
	if compared >= 1000 && withRows < compared/2 {
		t.Error("most queries have no rows, so they show little")
	}
}

// This also checks the names and types of the columns, which the files do not record.
func TestRecordedCasesAreCurrent(t *testing.T) {
	p := startPostgres(t)
	db := p.load(RandomTables(recordedSeed))
	paths, _ := filepath.Glob(recordedFiles)
	for _, path := range paths {
		var out strings.Builder
		for _, c := range readCases(t, path) {
			want, err := p.ask(c.text, finalOrder.MatchString(c.text))
			check(t, db, c.text, want)
			fmt.Fprintf(&out, "-- %s\n%s\n----\n", c.heading, c.text)
			if err != nil {
				fmt.Fprintln(&out, "ERROR", want.code)
			} else if err := csv.NewWriter(&out).WriteAll(want.rows); err != nil {
				t.Fatal(err)
			}
			out.WriteString("\n")
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.TrimSuffix(out.String(), "\n")), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}
