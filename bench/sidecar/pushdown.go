package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// pushedSide is a Prometheus with a fleet of one size, and an asapd that pushes down to it.
type pushedSide struct {
	Rig
	loader   *realprom.Loader
	asapd    *realprom.Process
	backfill time.Duration
	upstream []time.Duration   // by query
	served   [][]time.Duration // by query, and then by request
}

// PushDown puts ten times the raw series behind the same keys, and compares asapd's memory and latency.
func PushDown(ctx context.Context, _ string, out io.Writer) error {
	const reach, rounds, allowed = time.Hour, 1500, 1.2
	// The other panels have the pod as a key, or take too long to backfill.
	queries := panelQueries()
	queries = append(slices.Clip(queries[:4]), queries[7])
	dir, err := os.MkdirTemp("", "asapd-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := realprom.Build(ctx, dir)
	if err != nil {
		return err
	}
	var sides [2]*pushedSide
	for i, pods := range []int{10, 100} {
		s := &pushedSide{Rig: Rig{dir: filepath.Join(dir, fmt.Sprint(pods)), binary: binary}, served: make([][]time.Duration, len(queries))}
		sides[i] = s
		defer s.Close()
		if err := s.load(ctx, pods, 2*reach+10*time.Minute); err != nil {
			return err
		}
	}
	for _, s := range sides {
		if s.asapd, s.backfill, err = s.serve(ctx, workloadOf(reach, queries...), "--feed", "pushdown"); err != nil {
			return err
		}
		defer s.asapd.Kill()
		for _, q := range queries {
			sealed := lastHours(time.Now(), 4)
			took, err := agree(ctx, s.prometheus, s.asapd, q, sealed.Slice(sealed.Len-int(reach/step)+4, sealed.Len))
			if s.upstream = append(s.upstream, took); err != nil {
				return err
			}
		}
	}
	// The sides take turns, through several feed cycles, so that both meet the same disturbances.
	var c client
	for range rounds {
		grid := lastHours(time.Now(), 0)
		grid = grid.Slice(grid.Len-int(reach/step)-1, grid.Len)
		for i, q := range queries {
			for _, s := range sides {
				took, err := c.fromStates(ctx, address(s.asapd.URL, q, grid))
				if s.served[i] = append(s.served[i], took); err != nil {
					return err
				}
			}
		}
		sleep(ctx, 20*time.Millisecond)
	}

	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\tSMALL\tLARGE\tRATIO\t")
	row := func(name string, bounded bool, of func(s *pushedSide) float64) {
		small, large, verdict := of(sides[0]), of(sides[1]), ""
		if bounded {
			verdict = map[bool]string{true: "within 20%", false: "MISSED"}[large <= allowed*small]
		}
		fmt.Fprintf(w, "%s\t%.6g\t%.6g\t%.2f\t%s\n", name, math.Round(small*1000)/1000, math.Round(large*1000)/1000, large/small, verdict)
	}
	row("raw series", false, func(s *pushedSide) float64 { return float64(len(s.loader.Fleet.Labels())) })
	row("Prometheus's latency, ms", false, func(s *pushedSide) float64 { return 1000 * geometricMean(s.upstream).Seconds() })
	row("backfill, s", false, func(s *pushedSide) float64 { return s.backfill.Seconds() })
	row("asapd's states, kB", true, func(s *pushedSide) float64 { return float64(statusOf(ctx, s.asapd).Bytes) / 1000 })
	row("asapd's peak resident memory, MB", true, func(s *pushedSide) float64 { return peakMB(s.asapd) })
	row("asapd's median latency, ms", true, func(s *pushedSide) float64 { return 1000 * s.medianLatency().Seconds() })
	return w.Flush()
}

// load starts the side's Prometheus with some history, and keeps it ingesting.
func (s *pushedSide) load(ctx context.Context, pods int, history time.Duration) error {
	binary, err := realprom.Binary("ASAPD_PROMETHEUS3")
	if err := errors.Join(err, os.Mkdir(s.dir, 0o750)); err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(ctx)
	prometheus, err := realprom.Prometheus(ctx, binary, s.dir, "")
	if err != nil {
		return err
	}
	shape := synth.Benchmark
	s.prometheus, shape.Pods = prometheus, pods
	s.loader = &realprom.Loader{Fleet: synth.NewFleet(shape), URLs: []string{prometheus.URL + "/api/v1/write"}, Next: time.Now().Add(-history).Truncate(synth.Interval)}
	if err := errors.Join(s.loader.Until(ctx, time.Now()), s.loader.Until(ctx, time.Now())); err != nil {
		return err
	}
	go func() { _ = s.loader.Live(ctx) }() // it fails only if Prometheus does, and then so do the answers
	return settle(ctx, prometheus)
}

// medianLatency returns the geometric mean of the queries' medians.
func (s *pushedSide) medianLatency() time.Duration {
	medians := make([]time.Duration, len(s.served))
	for i, all := range s.served {
		medians[i] = slices.Sorted(slices.Values(all))[len(all)/2]
	}
	return geometricMean(medians)
}
