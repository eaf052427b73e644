// Package duckdb runs the benchmarks' SQL peer, which also writes their tables.
package duckdb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Command returns $ASAPD_DUCKDB, or duckdb on the path, with some arguments.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, cmp.Or(os.Getenv("ASAPD_DUCKDB"), "duckdb"), args...)
}

// Rows runs a statement on as many threads as asapd has.
func Rows(ctx context.Context, statement string) ([][]string, error) {
	var complaints bytes.Buffer
	command := Command(ctx, "-csv", "-noheader", "-c", fmt.Sprintf("SET threads = %d; %s", runtime.GOMAXPROCS(0), statement))
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("running DuckDB (set ASAPD_DUCKDB to its path): %w %s", err, &complaints)
	}
	return csv.NewReader(bytes.NewReader(output)).ReadAll()
}

// Quote returns a text as a literal, which is also how a query names a file.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// WriteOnce writes a query's rows as Parquet, unless the file is there.
func WriteOnce(ctx context.Context, path, query string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if _, err := Rows(ctx, "COPY ("+query+") TO "+Quote(path+".partial")+" (FORMAT parquet)"); err != nil {
		return err
	}
	return os.Rename(path+".partial", path)
}

// Requests returns the path of a table of requests, twenty a second, which it writes to dir if it has to.
func Requests(ctx context.Context, dir string, rows int) (path string, err error) {
	path = filepath.Join(dir, fmt.Sprintf("requests-%d.parquet", rows))
	return path, WriteOnce(ctx, path, `SELECT TIMESTAMP '2026-01-01' + to_milliseconds(i * 50) AS ts,
		'service-' || hash(i, 'service') % 20 AS service,
		'/api/v1/route/' || hash(i * 3 + 1) % 200 AS route,
		([200, 200, 200, 200, 200, 204, 404, 500])[1 + (hash(i * 5 + 2) % 8)::INT] AS status,
		(hash(i * 7 + 3) % 1000000)::BIGINT AS user_id,
		(hash(i * 11 + 4) % 65536)::INT AS bytes,
		exp(hash(i * 13 + 5) % 1000003 / 125000.0) AS ms
		FROM range(`+fmt.Sprint(rows)+`) r(i)`)
}
