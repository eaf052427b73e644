//go:build servers

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/testkit/realclickhouse"
	"github.com/asapd/asapd/internal/testkit/realprom"
)

func TestEachCommandReadsClickHouse(t *testing.T) {
	const totals = "SELECT route, count(*) FROM requests GROUP BY 1 ORDER BY 1"
	server, dir := realclickhouse.Start(t), t.TempDir()
	server.Run("CREATE TABLE raw ENGINE = MergeTree ORDER BY ts AS SELECT toDateTime(1772323200 + number) AS ts, ['/a', '/b'][1 + number % 2] AS route FROM numbers(50000)")
	file := filepath.Join(dir, "w.yaml")
	text := fmt.Sprintf("tables:\n  requests: {clickhouse: %q, table: raw, time: ts}\nqueries:\n  - {name: totals, sql: %q}\n", string(server.DSN), totals)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	check := func(status int, want string, args ...string) {
		t.Helper()
		var out bytes.Buffer
		got := run(t.Context(), args, &out, &out)
		for _, name := range []string{"totals.csv", "plan.json", "plan.html"} {
			written, _ := os.ReadFile(filepath.Join(dir, name))
			out.Write(written)
			_ = os.Remove(filepath.Join(dir, name))
		}
		if got != status || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "s3cr3t") {
			t.Errorf("%s: want %q, got status %d and\n%.3000s", args[0], want, got, &out)
		}
	}
	const rows = "/a,25000\n/b,25000\n"
	check(done, rows, "query", file, "--sql", totals, "--format", "csv")
	check(done, "50000", "query", "--table", "raw="+string(server.DSN), "--sql", "SELECT count(*) FROM raw")
	check(done, rows, "run", file, "--out", dir)
	check(done, `"source": "state"`, "plan", file, "--format", "json", "--html", filepath.Join(dir, "plan.html"))
	check(done, "Sent to ClickHouse for totals", "explain", file)
	check(done, "CREATE MATERIALIZED VIEW", "export", file, "--to", "clickhouse")
	if _, received := server.Traffic(); received > 20_000 {
		t.Errorf("%d bytes came back, so rows did", received)
	}

	address, err := realprom.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan int)
	go func() {
		stopped <- run(ctx, []string{"serve", file, "--listen", "127.0.0.1:0", "--pg-listen", address}, t.Output(), t.Output())
	}()
	defer func() { stop(); <-stopped }()
	conn, err := pgx.Connect(ctx, "postgres://u@"+address)
	for deadline := time.Now().Add(time.Minute); err != nil; conn, err = pgx.Connect(ctx, "postgres://u@"+address) {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	defer conn.Close(ctx)
	var count int64
	ask := func() error {
		return conn.QueryRow(ctx, "SELECT count(*) FROM requests WHERE route = $1 AND ts >= $2", "/a", time.Unix(1772323300, 0)).Scan(&count)
	}
	if err := ask(); err != nil || count != 24950 {
		t.Errorf("over PostgreSQL's protocol: got %d, %v", count, err)
	}

	server.Away.Store(true)
	if err := ask(); err == nil || !strings.Contains(err.Error(), "SQLSTATE 08006") {
		t.Errorf("without the server: got %v", err)
	}
	check(failed, "table requests: ClickHouse at 127.0.0.1:", "plan", file)
}
