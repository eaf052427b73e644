//go:build servers

package pgwire

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/testkit/realpostgres"
	"github.com/asapd/asapd/workload"
)

const clientRows = `ts,route,n,ms,id
2026-03-01T00:00:00Z,a,1,1.5,12345678901234567890
2026-03-02T00:00:00Z,b,2,,2
2026-03-03T00:00:00Z,a,3,2.5,3
`

// login is the host, port, user, password and database of a server.
type login [5]string

func (l login) url() string {
	return "postgres://" + l[2] + ":" + l[3] + "@" + net.JoinHostPort(l[0], l[1]) + "/" + l[4]
}

// twins starts asapd and PostgreSQL with the same tables.
func twins(t *testing.T) (ours, theirs login) {
	path := t.TempDir() + "/e.csv"
	must(t, os.WriteFile(path, []byte(clientRows), 0o600))
	tables := []workload.Table{{Name: "e", Path: path}, {Name: "trace.span", Path: path}}
	host, port, err := net.SplitHostPort(serveWorkload(t, &Server{Password: "secret"}, &workload.Workload{Tables: tables}))
	must(t, err)

	postgres := realpostgres.Start(t)
	conn := postgres.Connect(t)
	must(t, conn.Exec(t.Context(), `CREATE USER asapd SUPERUSER PASSWORD 'secret'; SET ROLE asapd; CREATE SCHEMA trace;
		CREATE TABLE e (ts timestamptz, route text, n bigint, ms float8, id numeric(38,0))`).Close())
	_, err = conn.CopyFrom(t.Context(), strings.NewReader(clientRows), "COPY e FROM STDIN (FORMAT csv, HEADER)")
	must(t, err)
	must(t, conn.Exec(t.Context(), "CREATE TABLE trace.span AS TABLE e").Close())
	return login{host, port, "asapd", "secret", "postgres"}, login{host, strconv.Itoa(postgres.Port), "asapd", "secret", "postgres"}
}

func required(t *testing.T, variable string) string {
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("set %s, as .ci/tools does", variable)
	}
	return value
}

func output(t *testing.T, line []string) []string {
	out, err := exec.CommandContext(t.Context(), line[0], line[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return strings.Split(string(out), "\n")
}

func TestClientsSeeWhatPostgresShowsThem(t *testing.T) {
	ours, theirs := twins(t)
	script := func(start ...string) func(login) []string {
		return func(l login) []string { return slices.Concat(start, l[:]) }
	}
	required(t, "ASAPD_NODE_POSTGRES")
	for name, command := range map[string]func(login) []string{
		"psql": func(l login) []string {
			return []string{program(t, "psql"), "-XA", "-f", "testdata/session.sql", l.url()}
		},
		"SQLAlchemy 1": script(required(t, "ASAPD_SQLALCHEMY1_PYTHON"), "testdata/drivers.py"),
		"SQLAlchemy 2": script(required(t, "ASAPD_SQLALCHEMY2_PYTHON"), "testdata/drivers.py"),
		"pgJDBC":       script("java", "-cp", required(t, "ASAPD_PGJDBC"), "testdata/Drivers.java"),
		"node":         script("node", "testdata/drivers.js"),
	} {
		t.Run(name, func(t *testing.T) {
			want, got := output(t, command(theirs)), output(t, command(ours))
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("from line %d, got\n%s\nwant\n%s", i+1, strings.Join(got[i:min(i+8, len(got))], "\n"), strings.Join(want[i:min(i+8, len(want))], "\n"))
				}
			}
			if len(got) != len(want) || len(want) < 4 {
				t.Errorf("got %d lines, want %d", len(got), len(want))
			}
		})
	}
}

func TestTheCatalogHasPostgresColumns(t *testing.T) {
	conn := realpostgres.Start(t).Connect(t)
	if !strings.HasPrefix(conn.ParameterStatus("server_version"), "15.") {
		t.Skip("the catalog is that of PostgreSQL 15")
	}
	query, err := os.ReadFile("../../pg/pgcatalog/tables.sql")
	must(t, err)
	recorded, err := os.ReadFile("../../pg/pgcatalog/tables.txt")
	must(t, err)
	result := conn.ExecParams(t.Context(), string(query), nil, nil, nil, nil).Read()
	must(t, result.Err)
	for _, row := range result.Rows {
		_, description, _ := strings.Cut(string(row[0]), " ") // the identifiers of views differ between builds
		if !strings.Contains(string(recorded), " "+description+"\n") {
			t.Errorf("tables.txt lacks %s", description)
		}
	}
}
