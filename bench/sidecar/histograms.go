package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

const latencyServices, latencyPods = 20, 10

// latencyPanels show the same observations. Where a panel has the variable, a quarter of the services is chosen.
var latencyPanels = []struct{ name, query string }{
	{"classic, by service", `histogram_quantile(0.99, sum by (service, le) (rate(latency_bucket[5m])))`},
	{"native, by service", `histogram_quantile(0.99, sum by (service) (rate(latency[5m])))`},
	{"classic, with a variable", `histogram_quantile(0.99, sum by (le) (rate(latency_bucket{service=~"$service"}[5m])))`},
	{"native, with a variable", `histogram_quantile(0.99, sum(rate(latency{service=~"$service"}[5m])))`},
}

// Histograms times p99 panels over native histograms, and over classic buckets.
func Histograms(ctx context.Context, _ string, out io.Writer) error {
	r := &Rig{}
	defer r.Close()
	if err := r.startEmpty(ctx); err != nil {
		return err
	}
	if err := errors.Join(loadLatencies(ctx, r.prometheus.URL), settle(ctx, r.prometheus)); err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "ms\tPrometheus\tasapd first\tasapd\tfirst ratio\tratio\tbackfill s\tstates MB\t")
	for _, panel := range latencyPanels {
		fmt.Fprint(w, panel.name, "\t")
		if err := r.latencyPanel(ctx, w, panel.query); err != nil {
			return err
		}
	}
	return w.Flush()
}

func (r *Rig) latencyPanel(ctx context.Context, out io.Writer, panel string) error {
	const dashboard = `{"refresh": "30s", "time": {"from": "now-6h"}, "templating": {"list": [{"name": "service", "type": "query"}]},
		"panels": [{"interval": "30s", "targets": [{"expr": %q}]}]}`
	asapd, backfill, err := r.serve(ctx, fmt.Sprintf(dashboard, panel), "--retention", "6h")
	if err != nil {
		return err
	}
	defer asapd.Kill()
	var c client
	now, query := time.Now(), strings.ReplaceAll(panel, "$service", "s[1-5]")
	first, firstErr := median(slides, func(i int) (time.Duration, error) { // each spelling is compiled and formatted anew
		return c.fromStates(ctx, address(asapd.URL, query+strings.Repeat(" ", i+1), lastHours(now, 0)))
	})
	refresh, refreshErr := median(slides, func(i int) (time.Duration, error) {
		return c.fromStates(ctx, address(asapd.URL, query, lastHours(now, slides-1-i)))
	})
	theirs, agreeErr := agree(ctx, r.prometheus, asapd, query, lastHours(now, sealedAgo))
	if err := errors.Join(firstErr, refreshErr, agreeErr); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s\t%s\t%s\t%.0f×\t%.0f×\t%.1f\t%.1f\t\n", ms(theirs), ms(first), ms(refresh),
		ratio(theirs, first), ratio(theirs, refresh), backfill.Seconds(), float64(statusOf(ctx, asapd).Bytes)/1e6)
	return err
}

// loadLatencies writes each pod's history twice: as a native histogram with Go's usual schema, and as classic buckets.
func loadLatencies(ctx context.Context, prometheus string) error {
	const schema, atOnce = 3, 20 * time.Minute
	pods := make([]*synth.Latencies, latencyServices*latencyPods)
	for i := range pods {
		pods[i] = synth.NewLatencies(uint64(i), schema)
	}
	end := time.Now()
	for from := end.Add(-history); from.Before(end); from = from.Add(atOnce) {
		var batch []prompb.TimeSeries
		for i, pod := range pods {
			batch = append(batch, scrapeLatencies(i, pod, from, from.Add(atOnce))...)
		}
		for some := range slices.Chunk(batch, 500) {
			if err := realprom.Write(ctx, prometheus+"/api/v1/write", some); err != nil {
				return err
			}
		}
	}
	return nil
}

func scrapeLatencies(number int, pod *synth.Latencies, from, to time.Time) []prompb.TimeSeries {
	named := func(pairs ...string) prompb.TimeSeries {
		pairs = append(pairs, "service", fmt.Sprint("s", number/latencyPods), "pod", fmt.Sprint("p", number))
		return prompb.TimeSeries{Labels: prompb.FromLabels(labels.FromStrings(pairs...), nil)}
	}
	native := named("__name__", "latency")
	var classic []prompb.TimeSeries
	for _, bound := range append(slices.Clone(synth.ClassicBounds), math.Inf(1)) {
		classic = append(classic, named("__name__", "latency_bucket", "le", fmt.Sprint(bound)))
	}
	for t := from; t.Before(to); t = t.Add(synth.Interval) {
		const mostRequests = 40
		pod.Observe(mostRequests)
		native.Histograms = append(native.Histograms, prompb.FromIntHistogram(t.UnixMilli(), asScraped(pod.Exponential())))
		below := 0.0
		for i, count := range pod.Custom().PositiveBuckets {
			below += count
			classic[i].Samples = append(classic[i].Samples, prompb.Sample{Timestamp: t.UnixMilli(), Value: below})
		}
	}
	return append(classic, native)
}

// asScraped returns a histogram in whole numbers, which is how programs expose it.
func asScraped(h *histogram.FloatHistogram) *histogram.Histogram {
	whole := &histogram.Histogram{Schema: h.Schema, ZeroThreshold: h.ZeroThreshold, Count: uint64(h.Count), Sum: h.Sum, PositiveSpans: h.PositiveSpans}
	last := 0.0
	for _, count := range h.PositiveBuckets {
		whole.PositiveBuckets = append(whole.PositiveBuckets, int64(count-last))
		last = count
	}
	return whole
}
