// Package demo shows asapd without a server, a file or a network: Prometheus's own engine runs in
// this process over generated series, and is the upstream.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

const (
	span    = 2 * time.Hour
	step    = 30 * time.Second
	history = span + 75*time.Minute // the longest window is an hour
)

var shape = synth.Shape{Services: 10, Pods: 20, Routes: 4, Containers: 2, Seed: 1}

// Demo is an upstream with a fleet's recent past, and a dashboard for it.
type Demo struct {
	Identity *access.Identity
	Workload *workload.Workload

	fleet   *synth.Fleet
	storage *promsim.Storage
	scraped time.Time
}

// New generates the past.
func New() *Demo {
	d := &Demo{fleet: synth.NewFleet(shape), storage: &promsim.Storage{}, Workload: &workload.Workload{}}
	d.Identity = access.Anonymous(&url.URL{Scheme: "http", Host: "demo.invalid"}, promsim.Transport(promsim.NewServer(d.storage, time.Now)))
	d.storage.Add(d.fleet.Series...)
	d.scraped = time.Now().Add(-history).Truncate(synth.Interval)
	d.scrape()
	for _, p := range synth.Panels {
		d.Workload.Queries = append(d.Workload.Queries, workload.Query{
			Name: p.Name, Group: "Services", Language: workload.PromQL, Text: p.Query, Every: 10 * time.Second, Range: span, Step: step,
		})
	}
	return d
}

func (d *Demo) scrape() {
	for next := d.scraped.Add(synth.Interval); !next.After(time.Now()); next = next.Add(synth.Interval) {
		d.fleet.Scrape(next.UnixMilli(), d.storage.Append)
		d.scraped = next
	}
	d.storage.DropBefore(d.scraped.Add(-2 * history).UnixMilli())
}

// Scrape keeps samples arriving until the context ends.
func (d *Demo) Scrape(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(d.scraped.Add(synth.Interval))):
			d.scrape()
		}
	}
}

// timed is one answer and how long it took.
type timed struct {
	series.Vector
	source string
	took   time.Duration
}

func timeQuery(ctx context.Context, through http.RoundTripper, query string, grid series.Grid) (a timed, err error) {
	form := url.Values{"query": {query}, "start": {prom.Seconds(grid.Start)}, "end": {prom.Seconds(grid.End())}, "step": {step.String()}}
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://demo.invalid/api/v1/query_range?"+form.Encode(), nil)
	if err != nil {
		return a, err
	}
	began := time.Now()
	resp, err := through.RoundTrip(r)
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	a.took, a.source = time.Since(began), resp.Header.Get("X-Asap-Source")
	var body struct{ Data json.RawMessage }
	if err := json.NewDecoder(resp.Body).Decode(&body); err != nil {
		return a, err
	}
	a.Vector, err = prom.ParseData(body.Data, grid)
	return a, err
}

// Compare asks each panel of the handler that forwards and of the sidecar's own, and prints how they did.
// It feeds the states between panels, and fails if the answers differ.
func (d *Demo) Compare(ctx context.Context, out io.Writer, upstream, sidecar http.Handler, feed func(context.Context) error) error {
	const tries = 5
	end := time.Now().Truncate(step)
	grid := series.NewGrid(end.Add(-span).UnixMilli(), end.UnixMilli(), step.Milliseconds())
	fmt.Fprintf(out, "Asking %d panels over %d series for the last 2 h, of Prometheus's engine and of asapd.\n\n", len(synth.Panels), len(d.fleet.Series))
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "PANEL\tPROMETHEUS\tASAPD\tSPEED-UP\tSOURCE\tLARGEST DIFFERENCE")
	logSum := 0.0
	for _, p := range synth.Panels {
		want, err := timeQuery(ctx, promsim.Transport(upstream), p.Query, grid)
		if err == nil {
			err = feed(ctx)
		}
		got := make([]timed, tries)
		for i := 0; i < tries && err == nil; i++ {
			got[i], err = timeQuery(ctx, promsim.Transport(sidecar), p.Query, grid)
		}
		lowered, _ := promql.Lower(p.Query, promql.Options{}) // the upstream has just parsed it
		if err != nil {
			return fmt.Errorf("panel %s: %w", p.Name, err)
		}
		slices.SortFunc(got, func(a, b timed) int { return int(a.took - b.took) })
		median := got[tries/2]
		largest, err := equal.For(lowered.Root, ir.Guarantee{}).Compare(median.Vector, want.Vector)
		if err != nil {
			return fmt.Errorf("panel %s differs from Prometheus: %w", p.Name, err)
		}
		ratio := want.took.Seconds() / max(median.took.Seconds(), 1e-6)
		logSum += math.Log(ratio)
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%.2g\n", p.Name, report.Duration(want.took.Seconds()), report.Duration(median.took.Seconds()), report.Times(ratio), median.source, largest)
	}
	fmt.Fprintf(w, "geometric mean\t\t\t%s\n", report.Times(math.Exp(logSum/float64(len(synth.Panels)))))
	return w.Flush()
}
