package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// slides is how many requests are timed for a panel, each one step later than the last, up to the present.
const slides = 21

// sealedAgo is how many steps back two servers are compared, so that no sample arrives in between.
const sealedAgo = 4

// Panels times the eight panels, the backfill, unseen slices and a restart.
func (r *Rig) Panels(ctx context.Context, _ string, out io.Writer) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	asapd, took, err := r.serve(ctx, workloadOf(span+slides*step, panelQueries()...), "--data-dir", filepath.Join(r.dir, "data"))
	if err != nil {
		return err
	}
	defer func() { asapd.Kill() }()
	fmt.Fprintf(out, "backfill: %.1f s, peak resident memory %.0f MB\n\n", took.Seconds(), peakMB(asapd))
	var plan planner.Plan
	body, err := realprom.Get(ctx, asapd.URL+"/asap/api/plan")
	if err := errors.Join(err, json.Unmarshal(body, &plan)); err != nil {
		return err
	}
	if err := r.table(ctx, out, asapd, &plan); err != nil {
		return err
	}
	held := statusOf(ctx, asapd).Bytes
	fmt.Fprintf(out, "bytes of states: predicted %d, measured %d, ratio %.2f\n", plan.Bytes, held, float64(plan.Bytes)/float64(held))

	asapd.Kill()
	began := time.Now()
	if err := asapd.Start(ctx); err != nil {
		return err
	}
	var c client
	if _, err := realprom.Until(ctx, time.Minute, "answers from states", func() bool {
		return !slices.ContainsFunc(panelQueries(), func(q string) bool {
			return !statusOf(ctx, asapd).Settled || failure(c.fromStates(ctx, address(asapd.URL, q, lastHours(time.Now(), 0)))) != nil
		})
	}); err != nil {
		return err
	}
	fmt.Fprintf(out, "after kill -9, all panels come from states again, up to the present, in %.2f s\n", time.Since(began).Seconds())
	asapd.Kill()
	return r.slices(ctx, out)
}

func failure(_ time.Duration, err error) error { return err }

func (r *Rig) table(ctx context.Context, out io.Writer, asapd *realprom.Process, plan *planner.Plan) error {
	const (
		prometheus = iota
		uncached
		victoria
		first
		ours
		zipped
		bytes
		compressing
		precompressed
		predicted
		predictedBaseline
		columns
	)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "ms\tPrometheus\tVM uncached\tVM\tasapd first\tasapd\twith gzip\tthe bytes\tcompressing\tprecompressed\tpredicted\tPrometheus predicted\t")
	var all [columns][]time.Duration
	row := func(name string, cell func(column int) time.Duration) {
		fmt.Fprint(w, name, "\t")
		for column := range columns {
			fmt.Fprint(w, ms(cell(column)), "\t")
		}
		fmt.Fprintln(w)
	}
	for i, p := range synth.Panels {
		var t [columns]time.Duration
		var errs [columns]error
		var c client
		now := time.Now()
		sliding := func(base, query string, get func(context.Context, string) (time.Duration, error)) (time.Duration, error) {
			return median(slides, func(i int) (time.Duration, error) {
				return get(ctx, address(base, query, lastHours(now, slides-1-i)))
			})
		}
		t[first], errs[first] = c.fromStates(ctx, address(asapd.URL, p.Query, lastHours(now, slides)))
		t[ours], errs[ours] = sliding(asapd.URL, p.Query, c.fromStates)
		t[bytes], errs[bytes] = sending(ctx, slices.Clone(c.body.Bytes()))
		t[compressing], t[precompressed], errs[compressing] = sendingZipped(ctx, c.body.Bytes())
		// Another spelling shares no JSON with the requests above, so each of these has a new instant to format too.
		t[zipped], errs[zipped] = sliding(asapd.URL, p.Query+" ", (&client{gzip: true}).fromStates)
		if r.victoria != nil {
			t[uncached], errs[uncached] = bestOf(func() (time.Duration, error) {
				return c.get(ctx, address(r.victoria.URL, p.Query, lastHours(now, 0))+"&nocache=1")
			})
			t[victoria], errs[victoria] = sliding(r.victoria.URL, p.Query, c.get)
		}
		t[prometheus], errs[prometheus] = agree(ctx, r.prometheus, asapd, p.Query, lastHours(time.Now(), sealedAgo))
		if err := errors.Join(errs[:]...); err != nil {
			return err
		}
		r.baseline[p.Query], r.baseline["uncached "+p.Query] = t[prometheus], t[uncached]
		t[predicted], t[predictedBaseline] = time.Duration(plan.Queries[i].Seconds*1e9), time.Duration(plan.Queries[i].BaselineSeconds*1e9)
		row(p.Name, func(column int) time.Duration { all[column] = append(all[column], t[column]); return t[column] })
	}
	mean := func(column int) time.Duration { return geometricMean(all[column]) }
	row("geometric mean", mean)
	fmt.Fprintf(w, "\nasapd is %.0f× Prometheus (%.0f× on a panel's first request), and takes %.2f× the time of sending the bytes\n",
		ratio(mean(prometheus), mean(ours)), ratio(mean(prometheus), mean(first)), ratio(mean(ours), mean(bytes)))
	fmt.Fprintf(w, "where gzip is accepted, it takes %.2f× the time of precompressed bytes on loopback, where it sends them plain, and about %.2f× with compressing (a sum of parts timed apart)\n",
		ratio(mean(zipped), mean(precompressed)), ratio(mean(zipped)+mean(compressing)+mean(precompressed)-mean(bytes), mean(precompressed)))
	fmt.Fprintf(w, "predicted times are off by at most %.1f× for asapd, and %.1f× for Prometheus\n",
		largestFactor(all[predicted], all[ours]), largestFactor(all[predictedBaseline], all[prometheus]))
	if r.victoria != nil {
		fmt.Fprintf(w, "asapd is %.0f× VictoriaMetrics with its cache\n", ratio(mean(victoria), mean(ours)))
	}
	return w.Flush()
}

// largestFactor returns by how much two lists of times differ at worst, in either direction.
func largestFactor(a, b []time.Duration) (factor float64) {
	for i := range a {
		factor = max(factor, ratio(a[i], b[i]), ratio(b[i], a[i]))
	}
	return factor
}
