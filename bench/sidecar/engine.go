package sidecar

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/url"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/promjson"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
)

// preloaded holds each metric's chunks, read once, as Prometheus and VictoriaMetrics hold theirs.
type preloaded struct {
	reader  prom.Reader
	metrics map[string][]samples.Series
}

func (p preloaded) Select(ctx context.Context, scan *ir.Scan, _, _ int64) (all []samples.Series, err error) {
	if p.metrics[scan.Table.Name] == nil {
		p.metrics[scan.Table.Name], err = p.reader.Select(ctx, ir.ScanAll(scan.Table), 0, math.MaxInt64/2)
	}
	return p.metrics[scan.Table.Name], err
}

// Engine times the panels on the engine alone, from compressed samples to JSON, and sizes the head.
func (r *Rig) Engine(ctx context.Context, _ string, out io.Writer) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	base, err := url.Parse(r.prometheus.URL)
	if err != nil {
		return err
	}
	raw := preloaded{prom.Reader{Client: prom.NewClient(base, transport)}, map[string][]samples.Series{}}
	var ours, theirs, victoria []time.Duration
	for _, p := range synth.Panels {
		grid := lastHours(time.Now(), sealedAgo)
		evaluate := func() (time.Duration, error) {
			began := time.Now()
			lowered, err := promql.Lower(p.Query, promql.Options{})
			if err != nil {
				return 0, err
			}
			v, err := series.NewEvaluator(series.Env{Semantics: prom.DefaultProfile().Semantics, Raw: raw}).Vector(ctx, lowered.Root, grid)
			v.SortByLabels()
			promjson.Append(nil, promjson.Matrix, v, nil, nil)
			return time.Since(began), err
		}
		if _, err := evaluate(); err != nil { // it reads the samples
			return err
		}
		took, err := bestOf(evaluate)
		if err == nil && r.baseline[p.Query] == 0 {
			r.baseline[p.Query], err = bestOf(func() (time.Duration, error) { return new(client).get(ctx, address(r.prometheus.URL, p.Query, grid)) })
		}
		if uncached := "uncached " + p.Query; err == nil && r.victoria != nil && r.baseline[uncached] == 0 {
			r.baseline[uncached], err = bestOf(func() (time.Duration, error) {
				return new(client).get(ctx, address(r.victoria.URL, p.Query, grid)+"&nocache=1")
			})
		}
		if err != nil {
			return err
		}
		ours, theirs, victoria = append(ours, took), append(theirs, r.baseline[p.Query]), append(victoria, r.baseline["uncached "+p.Query])
		fmt.Fprintf(out, "%-20s %7s ms, Prometheus %7s ms\n", p.Name, ms(took), ms(r.baseline[p.Query]))
	}
	fmt.Fprintf(out, "the engine alone is %.1f× Prometheus\n", ratio(geometricMean(theirs), geometricMean(ours)))
	if victoria[0] > 0 {
		fmt.Fprintf(out, "the engine alone is %.2f× VictoriaMetrics without its cache\n", ratio(geometricMean(victoria), geometricMean(ours)))
	}
	return headSize(raw.metrics["http_requests_total"], out)
}

func headSize(all []samples.Series, out io.Writer) error {
	now := time.Now().UnixMilli()
	for _, window := range []time.Duration{5 * time.Minute, time.Hour} {
		from := now - (window + 2*time.Minute).Milliseconds()
		head, err := store.NewHead(from).Advance(all, from, now-time.Minute.Milliseconds(), now)
		if err != nil {
			return err
		}
		count, chunks := 0, 0
		var decoder samples.Decoder
		for i := range head.Series {
			p, err := decoder.Decode(&head.Series[i], from, now)
			if count += len(p.T); err != nil {
				return err
			}
			for _, c := range head.Series[i].Chunks {
				chunks += len(c.Data())
			}
		}
		fmt.Fprintf(out, "a head for a window of %v: %.1f bytes a sample in chunks, %.1f with labels and headers\n",
			window, float64(chunks)/float64(count), float64(head.Bytes)/float64(count))
	}
	return nil
}
