// Command bench measures asapd beside its peers, as ratios within one run. It needs the programs
// that `. .ci/tools` installs.
//
//	go run ./bench [-work DIR] [-cpuprofile FILE] [NAME...]
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/asapd/asapd/bench/batch"
	"github.com/asapd/asapd/bench/events"
	"github.com/asapd/asapd/bench/groupby"
	"github.com/asapd/asapd/bench/memory"
	"github.com/asapd/asapd/bench/planning"
	"github.com/asapd/asapd/bench/scaling"
	"github.com/asapd/asapd/bench/sidecar"
	"github.com/asapd/asapd/bench/sketches"
	"github.com/asapd/asapd/bench/tpch"
)

type benchmark struct {
	name string
	run  func(ctx context.Context, work string, out io.Writer) error
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	work := flag.String("work", filepath.Join(cache, "asapd"), "where generated data is kept between runs")
	profile := flag.String("cpuprofile", "", "write a profile of this process to a file")
	eventRows := flag.Int64("events", 50_000_000, "how many rows the events benchmark has")
	postgresRows := flag.Int64("postgres", 5_000_000, "how many rows the postgres benchmark has")
	flag.Parse()
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	rig := &sidecar.Rig{}
	defer rig.Close()
	runEvents := func(ctx context.Context, work string, out io.Writer) error {
		return events.Run(ctx, work, *eventRows, out)
	}
	runPostgres := func(ctx context.Context, _ string, out io.Writer) error {
		return sidecar.Postgres(ctx, *postgresRows, out)
	}
	all := []benchmark{
		{"dashboards", sidecar.Dashboards}, {"idle", sidecar.Idle}, {"week", sidecar.Week},
		{"panels", rig.Panels}, {"engine", rig.Engine}, {"upkeep", rig.Upkeep}, {"load", rig.Load}, {"learning", rig.Learning},
		{"explosion", rig.Explosion}, {"window", sidecar.LongWindow}, {"pushdown", sidecar.PushDown},
		{"histograms", sidecar.Histograms},
		{"groupby", groupby.Run}, {"tpch", runTPCH}, {"batch", batch.Run}, {"planning", planning.Run}, {"sketches", sketches.Run},
		{"events", runEvents}, {"postgres", runPostgres}, {"scaling", scaling.Run}, {"memory", memory.Run},
	}
	var names []string
	for _, b := range all {
		names = append(names, b.name)
	}
	if i := slices.IndexFunc(flag.Args(), func(name string) bool { return !slices.Contains(names, name) }); i >= 0 {
		return fmt.Errorf("there is no benchmark %q; there are %s", flag.Arg(i), strings.Join(names, ", "))
	}
	if err := os.MkdirAll(*work, 0o750); err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, b := range all {
		if flag.NArg() > 0 && !slices.Contains(flag.Args(), b.name) {
			continue
		}
		if slices.Index(names, b.name) >= slices.Index(names, "window") {
			rig.Close() // its live ingest would disturb the rest
		}
		fmt.Printf("\n== %s\n", b.name)
		if err := b.run(ctx, *work, os.Stdout); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return nil
}

func runTPCH(ctx context.Context, work string, out io.Writer) error {
	dir := filepath.Join(work, "tpch-1")
	if _, err := os.Stat(filepath.Join(dir, "q22.sql")); err != nil {
		if output, err := exec.CommandContext(ctx, "../shared/tpch/generate", "1", dir).CombinedOutput(); err != nil {
			return fmt.Errorf("generating the tables into %s: %w\n%s", dir, err, output)
		}
	}
	return tpch.Run(ctx, dir, out)
}
