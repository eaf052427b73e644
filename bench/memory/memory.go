package memory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/testkit/realprom"
)

// size is how large the scenes are.
type size struct {
	limit       int64 // --memory
	rows        int
	appendBytes int
}

// Run plays each scene against a server of its own, and fails if one takes more than is promised.
func Run(ctx context.Context, work string, out io.Writer) error {
	return run(ctx, work, size{limit: 64 << 20, rows: 3_000_000, appendBytes: 44e6}, out)
}

func run(ctx context.Context, work string, size size, out io.Writer) error {
	table, err := duckdb.Requests(ctx, work, size.rows)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(work, "memory-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := realprom.Build(ctx, dir)
	if err != nil {
		return err
	}
	bound := float64(memory.Resident(size.limit)) / 1e6
	fmt.Fprintf(out, "%d rows, --memory %s, so at most %.0f MB\n", size.rows, memory.Format(size.limit), bound)
	var failures []error
	for _, scene := range scenes {
		took, peak, err := play(ctx, scene, size, binary, table, dir)
		if err == nil && peak > bound {
			err = fmt.Errorf("%.0f MB were resident", peak)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", scene.name, err))
		}
		fmt.Fprintf(out, "%-32s %5.1f s %5.0f MB\n", scene.name, took.Seconds(), peak)
	}
	return errors.Join(failures...)
}

// play returns how long a scene took, and the server's peak memory in MB.
func play(ctx context.Context, scene scene, size size, binary, table, dir string) (time.Duration, float64, error) {
	dir, err := os.MkdirTemp(dir, "scene-")
	if err != nil {
		return 0, 0, err
	}
	postgres, err := realprom.FreeAddress()
	if err != nil {
		return 0, 0, err
	}
	process, err := realprom.Serve(ctx, binary, dir, "--memory", fmt.Sprint(size.limit>>20, "MiB"), "--pg-listen", postgres,
		"--data-dir", filepath.Join(dir, "data"), "--table", "requests="+table, "--table", "appended="+filepath.Join(dir, "appended")+"/")
	if err != nil {
		return 0, 0, err
	}
	defer process.Kill()
	s := server{url: process.URL, postgres: postgres, size: size}
	began := time.Now()
	err = scene.play(s, ctx)
	took := time.Since(began)
	if err == nil { // The next request is answered.
		err = s.expectRows(ctx, "SELECT count(*) FROM requests WHERE ms > 1", 1)
	}
	peak, unknown := peakMB(process.PID())
	return took, peak, errors.Join(err, unknown)
}
