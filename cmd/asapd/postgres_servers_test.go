//go:build servers

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/testkit/realpostgres"
)

func TestEachCommandReadsPostgres(t *testing.T) {
	const totals = "SELECT route, count(*), avg(ms) FROM requests WHERE ts >= '2026-03-01Z' AND ts < '2026-04-01Z' GROUP BY 1 ORDER BY 1"
	server, dir := realpostgres.Start(t), t.TempDir()
	admin := server.Connect(t)
	exec := func(script string) string {
		t.Helper()
		results, err := admin.Exec(t.Context(), script).ReadAll()
		if err != nil {
			t.Fatalf("%v\n%s", err, script)
		}
		return fmt.Sprintf("%s", results[len(results)-1].Rows)
	}
	exec(`CREATE ROLE reader LOGIN PASSWORD 's3cr3t';
		CREATE TABLE requests AS SELECT timestamptz '2026-03-01Z' + i * interval '10 s' AS ts, (ARRAY['/a', '/b'])[1 + i % 2] AS route, (i % 4)::float8 AS ms
		FROM generate_series(1, 50000) i; GRANT SELECT ON requests TO reader`)
	file := filepath.Join(dir, "w.yaml")
	text := fmt.Sprintf("postgres: %s\nqueries:\n  - {name: totals, sql: %q}\n  - {name: loud, sql: SELECT max(upper(route)) FROM requests}\n", server.URL("reader:s3cr3t"), totals)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	check := func(status int, want string, args ...string) string {
		t.Helper()
		var out bytes.Buffer
		got := run(t.Context(), args, &out, &out)
		for _, name := range []string{"totals.csv", "loud.csv", "plan.json", "plan.html"} {
			written, _ := os.ReadFile(filepath.Join(dir, name))
			out.Write(written)
			_ = os.Remove(filepath.Join(dir, name))
		}
		if got != status || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "s3cr3t") {
			t.Errorf("%s: want %q, got status %d and\n%.3000s", args[0], want, got, &out)
		}
		return out.String()
	}
	const rows = "/a,25000,1\n/b,25000,2\n"
	check(done, rows, "query", file, "--sql", totals, "--format", "csv")
	check(done, "/B", "query", file, "--sql", "SELECT max(upper(route)) FROM requests")
	check(failed, `relation "nothing" does not exist`, "query", file, "--sql", "TABLE nothing")
	check(done, rows+"max\n/B\n", "run", file, "--out", dir)
	check(done, `"source": "state"`, "plan", file, "--format", "json", "--html", filepath.Join(dir, "plan.html"))
	check(done, "its function upper", "plan", file, "--format", "json")
	check(done, "Sent to PostgreSQL for totals", "explain", file)
	check(failed, "password authentication failed", "plan", file, "--postgres", server.URL("reader:s3cr3t2"))

	script := check(done, "CREATE MATERIALIZED VIEW", "export", file, "--to", "postgres")
	exec(script + script)
	view := regexp.MustCompile(`REFRESH MATERIALIZED VIEW (.*);`).FindStringSubmatch(script)[1]
	exec("REFRESH MATERIALIZED VIEW CONCURRENTLY " + view)
	count := regexp.MustCompile(`(count_\d) is count\(\*?\)`).FindStringSubmatch(script)[1]
	if got := exec("SELECT sum(" + count + ") FROM " + view); got != "[[50000]]" {
		t.Errorf("the view counts %s rows:\n%s", got, script)
	}
}
