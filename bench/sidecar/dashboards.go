package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/asapd/asapd/internal/testkit/synth"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

var largeCluster = synth.ClusterShape{Nodes: 20, Namespaces: 10, Pods: 380}

// onCluster runs a benchmark over a cluster that keeps ingesting.
func onCluster(ctx context.Context, dir string, shape synth.ClusterShape, history time.Duration, out io.Writer, run func(*show) error) (err error) {
	c, err := startCluster(ctx, dir, shape, history)
	defer func() { err = errors.Join(err, c.close()) }()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d dashboards over %d series; backfilled in %.0f s to %.0f MB\n",
		len(c.dashboards), c.series, c.backfill.Seconds(), float64(statusOf(ctx, c.asapd).Bytes)/1e6)
	fmt.Fprintf(out, "%-34s %13s %9s %7s %15s  %s\n", "scene", "Prometheus ms", "asapd ms", "ratio", "VictoriaMetrics", "from states, mixed, forwarded")
	return run(&show{cluster: c, out: out})
}

func onLargeCluster(ctx context.Context, work string, out io.Writer, run func(*show) error) error {
	return onCluster(ctx, filepath.Join(work, "cluster-day"), largeCluster, 26*time.Hour+30*time.Minute, out, run)
}

// Dashboards times whole dashboards as a person goes through them.
func Dashboards(ctx context.Context, work string, out io.Writer) error {
	return onLargeCluster(ctx, work, out, func(s *show) error {
		yesterday := time.Now().Add(-day)
		err := s.play(ctx,
			scene{name: "first open", open: true},
			scene{name: "refresh, 30 s later", after: 30 * time.Second},
			scene{name: "another value of each variable", otherValues: true},
			scene{name: "zoom to 6 h", length: 6 * time.Hour},
			scene{name: "zoom to 24 h", length: day},
			scene{name: "24 h in a narrower window", length: day, width: 1280},
			scene{name: "two hours of yesterday", length: 2 * time.Hour, end: yesterday},
			scene{name: "the same again", length: 2 * time.Hour, end: yesterday},
		)
		if err == nil {
			fmt.Fprintf(out, "geometric mean %.1f×, in %.0f MB resident at most\n", s.geometricMean(), peakMB(s.asapd))
		}
		return err
	})
}

// Idle measures what the upstream spends on dashboards that nobody has open, and how they open after that.
func Idle(ctx context.Context, work string, out io.Writer) error {
	const untilResting, measured = 100 * time.Second, 5 * time.Minute
	return onLargeCluster(ctx, work, out, func(s *show) error {
		share := func(d time.Duration) float64 {
			before := cpu(s.prometheus)
			sleep(ctx, d)
			return 100 * ratio(cpu(s.prometheus)-before, d)
		}
		sleep(ctx, untilResting)
		with := share(measured)
		sleep(ctx, time.Minute) // away from the turn in which resting metrics are fed
		if err := s.play(ctx, scene{name: "open after resting", open: true}, scene{name: "refresh, 30 s later", after: 30 * time.Second}); err != nil {
			return err
		}
		s.asapd.Kill()
		without := share(measured / 2)
		fmt.Fprintf(out, "Prometheus takes %.2f%% of a core, and %.2f%% without asapd: %.2f%% more\n", with, without, with-without)
		return ctx.Err()
	})
}

// Week times a week of a smaller cluster, which is further back than anything is planned for.
func Week(ctx context.Context, work string, out io.Writer) error {
	shape := synth.ClusterShape{Nodes: 4, Namespaces: 4, Pods: 48}
	return onCluster(ctx, filepath.Join(work, "cluster-week"), shape, week+time.Hour, out, func(s *show) error {
		return s.play(ctx,
			scene{name: "a week, first ask", length: week, open: true},
			scene{name: "refresh, 30 s later", length: week, after: 30 * time.Second},
		)
	})
}
