package batch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/command/batch"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/workload"
)

const accuracy = 0.01

// queries returns 50 panels: ten ways to slice the events, each with four percentiles and the users.
func queries() (all []string) {
	for _, slice := range []struct{ key, where string }{
		{"", ""},
		{"service", ""},
		{"route", ""},
		{"status", ""},
		{"date_trunc('day', ts)", ""},
		{"service", "status >= 500"},
		{"service", "status < 400"},
		{"status", "service = 'service-3'"},
		{"date_trunc('day', ts)", "status = 200"},
		{"service", "ts >= '2026-01-08 09:17:00' AND ts < '2026-01-22 09:17:00'"},
	} {
		for _, measure := range []string{
			"percentile_cont(0.5) WITHIN GROUP (ORDER BY ms)", "percentile_cont(0.95) WITHIN GROUP (ORDER BY ms)",
			"percentile_cont(0.99) WITHIN GROUP (ORDER BY ms)", "percentile_cont(0.9) WITHIN GROUP (ORDER BY bytes)", "count(DISTINCT user_id)",
		} {
			text := measure + " FROM events"
			if slice.where != "" {
				text += " WHERE " + slice.where
			}
			if slice.key != "" {
				text = slice.key + ", " + text + " GROUP BY 1 ORDER BY 1"
			}
			all = append(all, "SELECT "+text)
		}
	}
	return all
}

// Run writes the data to workDir unless it is there, and prints both times and the worst error of any
// value.
func Run(ctx context.Context, workDir string, out io.Writer) error {
	answers := filepath.Join(workDir, "batch-answers")
	path, err := duckdb.Requests(ctx, workDir, 50_000_000)
	if err != nil {
		return err
	}
	start := time.Now()
	result, err := Answer(ctx, path, answers)
	if err != nil {
		return err
	}
	ours, theirs, worst, values := time.Since(start), time.Duration(0), 0.0, 0
	for i, query := range queries() {
		start := time.Now()
		want, err := duckdb.Rows(ctx, strings.Replace(query, "FROM events", "FROM "+duckdb.Quote(path), 1))
		if theirs += time.Since(start); err != nil {
			return err
		}
		off, err := compare(filepath.Join(answers, fmt.Sprint("q", i, ".csv")), want)
		if err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		worst, values = max(worst, off), values+len(want)
	}
	var held int64
	for _, c := range result.States {
		held += c.Bytes
	}
	_, err = fmt.Fprintf(out, "%d percentile and distinct-count queries over 50 M Parquet rows, %d threads: asapd run %.1f s, DuckDB one by one %.1f s, %.1f times faster; "+
		"worst error of %d values %.2f%%; %d states, predicted %.1f MB, measured %.1f MB\n",
		result.Answered, runtime.GOMAXPROCS(0), ours.Seconds(), theirs.Seconds(), theirs.Seconds()/ours.Seconds(),
		values, 100*worst, len(result.States), float64(result.Plan.Bytes)/1e6, float64(held)/1e6)
	return err
}

type silent struct{}

func (silent) Begin(string, int64) {}
func (silent) Advance(int)         {}

// Answer does what asapd run does with the queries, over a table of requests.
func Answer(ctx context.Context, path, answers string) (batch.Result, error) {
	w := &workload.Workload{Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: accuracy}, Tables: []workload.Table{{Name: "events", Path: path}}}
	for i, query := range queries() {
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint("q", i), Language: workload.SQL, Text: query})
	}
	db := database.New(ctx, database.Config{Tables: w.Tables})
	job := batch.Job{Workload: w, Planner: planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}, Database: db, Dir: answers, Progress: silent{}}
	result, err := job.Run(ctx)
	return result, cmp.Or(err, cmp.Or(result.Failures...))
}

// compare returns the worst relative error in a file's last column, whose others must be as wanted.
func compare(path string, want [][]string) (worst float64, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	got, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	if err != nil || len(got) != len(want)+1 {
		return 0, cmp.Or(err, fmt.Errorf("asapd gives %d rows, and DuckDB %d", len(got)-1, len(want)))
	}
	sameKey := func(a, b string) bool {
		return strings.TrimSuffix(a, " 00:00:00") == strings.TrimSuffix(b, " 00:00:00")
	} // DuckDB's days are dates
	for i, row := range got[1:] {
		last := len(row) - 1
		ours, ourErr := strconv.ParseFloat(row[last], 64)
		theirs, theirErr := strconv.ParseFloat(want[i][last], 64)
		if cmp.Or(ourErr, theirErr) != nil || !slices.EqualFunc(row[:last], want[i][:last], sameKey) {
			return 0, fmt.Errorf("asapd gives %q where DuckDB gives %q", row, want[i])
		}
		worst = max(worst, math.Abs(ours/theirs-1))
	}
	return worst, nil
}
