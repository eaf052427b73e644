package groupby

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/ir"
)

const (
	rows    = 50_000_000
	repeats = 3

	query = `SELECT service, route, status, count(*), avg(ms), sum(bytes), min(user_id), max(ts)
		FROM events GROUP BY service, route, status ORDER BY service, route, status`
)

// Run writes the data to workDir unless it is there, runs the query on both engines in turn, checks
// that they agree, and prints the best time of each.
func Run(ctx context.Context, workDir string, out io.Writer) error {
	path, err := duckdb.Requests(ctx, workDir, rows)
	if err != nil {
		return err
	}
	debug.FreeOSMemory()
	// This makes Linux forget the peak so far. If it fails, the peak is only overstated.
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	ourBest, theirBest, groups := time.Duration(math.MaxInt64), time.Duration(math.MaxInt64), 0
	for range repeats {
		start := time.Now()
		theirs, err := duckdb.Rows(ctx, strings.Replace(query, "FROM events", "FROM "+duckdb.Quote(path), 1))
		if err != nil {
			return err
		}
		theirBest, start = min(theirBest, time.Since(start)), time.Now()
		ours, err := asapd(ctx, path)
		if err != nil {
			return err
		}
		ourBest, groups = min(ourBest, time.Since(start)), len(ours)
		if err := agree(ours, theirs); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(out, "group-by of %d M Parquet rows, 7 columns, %d groups, %d threads: asapd %.2f s, DuckDB %.2f s, ratio %.2f; peak resident memory %s\n",
		rows/1_000_000, groups, runtime.GOMAXPROCS(0), ourBest.Seconds(), theirBest.Seconds(), ourBest.Seconds()/theirBest.Seconds(), peakMemory())
	return err
}

type catalog struct{ events *ir.Table }

func (c catalog) Names() []string { return []string{c.events.Name} }

func (c catalog) Table(name string) (*ir.Table, error) {
	if name != c.events.Name {
		return nil, nil
	}
	return c.events, nil
}

func asapd(ctx context.Context, path string) ([][]ir.Value, error) {
	t, err := files.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	q, err := sql.Lower(query, sql.Options{Catalog: catalog{&ir.Table{Name: "events", Columns: t.Columns()}}})
	if err != nil {
		return nil, err
	}
	return engine.Rows(ctx, q.Root, engine.Env{Tables: map[string]table.Table{"events": t}})
}

func agree(ours [][]ir.Value, theirs [][]string) error {
	if len(ours) != len(theirs) {
		return fmt.Errorf("asapd gives %d groups, and DuckDB %d", len(ours), len(theirs))
	}
	for i, row := range ours {
		if !slices.EqualFunc(row, theirs[i], func(v ir.Value, text string) bool {
			f, err := strconv.ParseFloat(text, 64)
			return engine.Text(v) == text || v.Type.Kind.IsFloat() && err == nil && math.Abs(v.Float-f) <= 1e-9*math.Abs(f)
		}) {
			return fmt.Errorf("asapd gives %v where DuckDB gives %v", row, theirs[i])
		}
	}
	return nil
}

func peakMemory() string {
	status, _ := os.ReadFile("/proc/self/status") // Other systems have none.
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return "unknown"
	}
	kibibytes, _ := strconv.ParseFloat(string(match[1]), 64)
	return fmt.Sprintf("%.0f MB", kibibytes*1024/1e6)
}
