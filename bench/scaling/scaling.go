// Package scaling shows what ten times the series, the range, the rows and the queries cost, and
// what series that come and go cost.
package scaling

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/url"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/asapd/asapd/bench/batch"
	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/bench/planning"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

// job is what is measured. Its input is made beforehand.
type job func() error

// Run prints the time and the memory of each kind of work at two sizes.
func Run(ctx context.Context, workDir string, out io.Writer) error {
	plan := func(language workload.Language) func(int) (job, error) {
		return func(times int) (job, error) {
			w := planning.Workload(language, 200*times)
			return func() error {
				defer debug.SetGCPercent(planner.CollectSeldom())
				_, err := planning.Plan(ctx, w)
				return err
			}, nil
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ten times the\ts\ts\tratio\tMB\tMB\tratio")
	for _, kind := range []struct {
		name    string
		prepare func(times int) (job, error)
	}{
		{"series (1,852): backfill and answer the panels", func(times int) (job, error) { return panels(ctx, 2*times, 2*time.Hour), nil }},
		{"range (2h): likewise", func(times int) (job, error) { return panels(ctx, 2, time.Duration(2*times)*time.Hour), nil }},
		{"rows (5 M): asapd run on 50 queries", func(times int) (job, error) {
			path, err := duckdb.Requests(ctx, workDir, 5_000_000*times)
			return func() error { _, err := batch.Answer(ctx, path, filepath.Join(workDir, "batch-answers")); return err }, err
		}},
		{"PromQL queries (200): plan", plan(workload.PromQL)},
		{"SQL queries (200): plan", plan(workload.SQL)},
	} {
		var seconds, megabytes [2]float64
		for i, times := range []int{1, 10} {
			do, err := kind.prepare(times)
			if err == nil {
				seconds[i], megabytes[i], err = measure(do)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", kind.name, err)
			}
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%.1f\t%.1f\t%.1f\t%.1f\n", kind.name,
			seconds[0], seconds[1], seconds[1]/seconds[0], megabytes[0], megabytes[1], megabytes[1]/megabytes[0])
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return churn(out)
}

// measure returns a job's best time of three, and from a fourth run, during which the collector
// never rests, the most that it adds to the live heap.
func measure(do job) (seconds, megabytes float64, err error) {
	seconds = math.Inf(1)
	for range 3 {
		runtime.GC()
		began := time.Now()
		if err := do(); err != nil {
			return 0, 0, err
		}
		seconds = min(seconds, time.Since(began).Seconds())
	}
	runtime.GC() // twice empties the pools
	var (
		before, peak = liveBytes(), 0.0
		done         atomic.Bool
		watcher      sync.WaitGroup
	)
	watcher.Go(func() {
		for !done.Load() {
			peak = max(peak, liveBytes())
		}
	})
	err = do()
	done.Store(true)
	watcher.Wait()
	runtime.KeepAlive(do)
	return seconds, (peak - before) / 1e6, err
}

func liveBytes() float64 {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return float64(live[0].Value.Uint64())
}

// panels returns the job of starting a sidecar before an upstream in this process, and asking each panel once.
func panels(ctx context.Context, services int, span time.Duration) job {
	const step = 30 * time.Second
	shape, end := synth.Benchmark, time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	shape.Services = services
	fleet, storage := synth.NewFleet(shape), &promsim.Storage{}
	storage.Add(fleet.Series...)
	for t := end.Add(-span - 70*time.Minute); !t.After(end); t = t.Add(synth.Interval) {
		fleet.Scrape(t.UnixMilli(), storage.Append)
	}
	now := func() time.Time { return end }
	w := &workload.Workload{}
	for _, p := range synth.Panels {
		w.Queries = append(w.Queries, workload.Query{Name: p.Name, Language: workload.PromQL, Text: p.Query, Every: time.Second, Range: span, Step: step})
	}
	return func() error {
		upstream := prom.NewClient(&url.URL{Scheme: "http", Host: "upstream.invalid"}, promsim.Transport(promsim.NewServer(storage, now)))
		s, err := server.New(ctx, server.Config{Workload: w, Upstream: upstream, Now: now})
		if err != nil {
			return err
		}
		err = s.Backfill(ctx)
		grid := series.NewGrid(end.Add(-span).UnixMilli(), end.UnixMilli(), step.Milliseconds())
		for _, q := range w.Queries {
			if a := s.Series.Answer(ctx, timeseries.Request{Query: q.Text, Grid: grid, End: grid.End(), JSON: []byte{}}); a.Source != planfile.FromState {
				return cmp.Or(err, fmt.Errorf("%s came from %s: %s", q.Name, a.Source, a.Reason))
			}
		}
		return err
	}
}
