package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// LongWindow times a week's increase over 1,000 series, as an instant query at an odd millisecond.
func LongWindow(ctx context.Context, _ string, out io.Writer) error {
	const query, week = `sum(increase(http_requests_total[7d]))`, 7 * 24 * time.Hour
	r := &Rig{}
	defer r.Close()
	if err := r.startEmpty(ctx); err != nil {
		return err
	}
	loader := realprom.Loader{
		Fleet: synth.NewFleet(synth.Shape{Services: 10, Pods: 5, Routes: 5, Seed: 1}), URLs: []string{r.prometheus.URL + "/api/v1/write"},
		Next: time.Now().Add(-week - 2*time.Hour).Truncate(synth.Interval),
		Relabel: func(l labels.Labels) labels.Labels {
			if !l.Has("route") {
				return labels.EmptyLabels()
			}
			return l
		},
	}
	if err := errors.Join(loader.Until(ctx, time.Now()), settle(ctx, r.prometheus), loader.Until(ctx, time.Now())); err != nil {
		return err
	}
	asapd, backfill, err := r.serve(ctx, workloadOf(0, query))
	if err != nil {
		return err
	}
	defer asapd.Kill()
	var c client
	ours, err := median(slides, func(int) (time.Duration, error) {
		return c.fromStates(ctx, address(asapd.URL, query, series.Instant(time.Now().UnixMilli())))
	})
	theirs, agreeErr := agree(ctx, r.prometheus, asapd, query, series.Instant(time.Now().UnixMilli()|1))
	if err := errors.Join(err, agreeErr); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s: %s ms, Prometheus %s ms, %.0f×, and equal; backfill %.1f s, states %.1f MB\n",
		query, ms(ours), ms(theirs), ratio(theirs, ours), backfill.Seconds(), float64(statusOf(ctx, asapd).Bytes)/1e6)
	return err
}
