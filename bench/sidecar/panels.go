package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/realprom"
	"github.com/asapd/asapd/internal/synth"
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
	held := status(ctx, asapd).Bytes
	fmt.Fprintf(out, "bytes of states: predicted %d, measured %d, ratio %.2f\n", plan.Bytes, held, float64(plan.Bytes)/float64(held))

	asapd.Kill()
	began := time.Now()
	if err := asapd.Start(ctx); err != nil {
		return err
	}
	var c client
	if _, err := realprom.Until(ctx, time.Minute, "answers from states", func() bool {
		return !slices.ContainsFunc(panelQueries(), func(q string) bool {
			return !status(ctx, asapd).Backfilled || failure(c.fromStates(ctx, address(asapd.URL, q, lastHours(time.Now(), 0)))) != nil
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
	const prometheus, uncached, victoria, first, ours, zipped, bytes, predicted, predictedBaseline, columns = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "ms\tPrometheus\tVM uncached\tVM\tasapd first\tasapd\twith gzip\tthe bytes\tpredicted\tPrometheus predicted\t")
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
		sliding := func(base string, get func(context.Context, string) (time.Duration, error)) (time.Duration, error) {
			return median(slides, func(i int) (time.Duration, error) {
				return get(ctx, address(base, p.Query, lastHours(now, slides-1-i)))
			})
		}
		t[first], errs[first] = c.fromStates(ctx, address(asapd.URL, p.Query, lastHours(now, slides)))
		t[ours], errs[ours] = sliding(asapd.URL, c.fromStates)
		t[bytes], errs[bytes] = sending(ctx, slices.Clone(c.body.Bytes()))
		t[zipped], errs[zipped] = sliding(asapd.URL, (&client{gzip: true}).fromStates)
		if r.victoria != nil {
			t[uncached], errs[uncached] = bestOf(func() (time.Duration, error) {
				return c.get(ctx, address(r.victoria.URL, p.Query, lastHours(now, 0))+"&nocache=1")
			})
			t[victoria], errs[victoria] = sliding(r.victoria.URL, c.get)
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
	fmt.Fprintf(w, "\nasapd is %.0f× Prometheus (%.0f× on a panel's first request), and takes %.2f× the time of sending the bytes (%.2f× when gzip is accepted)\n",
		ratio(mean(prometheus), mean(ours)), ratio(mean(prometheus), mean(first)), ratio(mean(ours), mean(bytes)), ratio(mean(zipped), mean(bytes)))
	if r.victoria != nil {
		fmt.Fprintf(w, "asapd is %.0f× VictoriaMetrics with its cache\n", ratio(mean(victoria), mean(ours)))
	}
	return w.Flush()
}

// sending times a Go server that sends a body from memory.
func sending(ctx context.Context, body []byte) (time.Duration, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // the client reports a failure
	}))
	defer server.Close()
	var c client
	return median(slides, func(int) (time.Duration, error) { return c.get(ctx, server.URL) })
}

// slices times requests that were never made before: each text is asked once.
func (r *Rig) slices(ctx context.Context, out io.Writer) error {
	templates := []string{
		`sum by (route) (rate(http_requests_total{service="svc-N"}[5m]))`,
		`sum by (service) (rate(http_requests_total{service!="svc-N"}[5m]))`,
		`histogram_quantile(0.9N, sum by (service, le) (rate(http_request_duration_seconds_bucket[5m])))`,
	}
	with := func(template string, n int) string { return strings.ReplaceAll(template, "N", strconv.Itoa(n)) }
	const known = 10
	var planned []string
	for _, template := range templates {
		for n := range known {
			planned = append(planned, with(template, n))
		}
	}
	// The plan knows ten values of each, and two overviews from which the others can be sliced.
	planned = append(planned, `sum by (service, route) (rate(http_requests_total[5m]))`, `sum by (service, le) (rate(http_request_duration_seconds_bucket[5m]))`)
	asapd, _, err := r.serve(ctx, workloadOf(span+slides*step, planned...))
	if err != nil {
		return err
	}
	defer asapd.Kill()
	var ours, theirs []time.Duration
	for _, template := range templates {
		var c client
		took, err := median(9, func(i int) (time.Duration, error) {
			return c.fromStates(ctx, address(asapd.URL, with(template, known+i), lastHours(time.Now(), 0)))
		})
		baseline, agreeErr := agree(ctx, r.prometheus, asapd, with(template, known), lastHours(time.Now(), sealedAgo))
		if err := errors.Join(err, agreeErr); err != nil {
			return err
		}
		ours, theirs = append(ours, took), append(theirs, baseline)
		fmt.Fprintf(out, "never asked before: %s ms, Prometheus %s ms, %.0f×: %s\n", ms(took), ms(baseline), ratio(baseline, took), template)
	}
	_, err = fmt.Fprintf(out, "never asked before, geometric mean: %.0f× Prometheus\n", ratio(geometricMean(theirs), geometricMean(ours)))
	return err
}
