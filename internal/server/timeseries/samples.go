package timeseries

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
)

// This file computes a query from raw samples, and reads those that no head has where that is about
// as quick as forwarding.

const (
	// mostReads is under the ten remote reads that Prometheus makes at once.
	mostReads = 8
	// readingMayTake is the share of forwarding's time that a request may take to read for itself.
	readingMayTake = 1.2
	// guessedSeries stands for the series of a selector that no head has. Both sides of the comparison grow with it.
	guessedSeries = 100
	// sampleBytes is about what a sample takes in the upstream's chunks, with their headers.
	sampleBytes = 2
)

var errNotWorthReading = errors.New("reading its samples would take longer than forwarding it")

// fromSamples is the computing of one request's instants from raw samples.
type fromSamples struct {
	*Maintainer
	view    *view
	root    ir.Node
	request series.Request
	fresh   bool

	asked bool      // it has waited for the upstream
	asOf  time.Time // when its unsealed samples were read, unless they are the heads'
}

func (f *fromSamples) vector(ctx context.Context, grid series.Grid) (series.Vector, error) {
	v := f.view
	needs := v.needs(f.root, grid, f.request)
	raw := f.newRaw(v, f.fresh)
	raw.reads = v.reads
	lacking := raw.lackingOf(needs)
	if slices.ContainsFunc(lacking, func(n need) bool { return n.To > v.sealedUpTo() }) {
		raw.provisional = false // the newest samples all come from one moment
		lacking = raw.lackingOf(needs)
	}
	if err := f.mayRead(raw, lacking, grid); err != nil {
		return series.Vector{}, err
	}
	release, err := f.reserve(v, needs, grid)
	if err != nil {
		return series.Vector{}, err
	}
	defer release()
	for _, n := range lacking {
		found := v.reads.join(n, raw.began, v.readTiming())
		raw.asked = raw.asked || !found.isDone()
		found.start(ctx, raw.reader)
	}
	vector, err := v.evaluator(raw, f.request, nil).Vector(ctx, f.root, grid)
	if raw.asked {
		f.asked = true
		f.Pool.Grew()
	}
	if err == nil && raw.askedUnsealed && raw.gaveUnsealed {
		err = errPartlyUnsealed
	}
	f.asOf = cmp.Or(raw.unsealedAt, f.asOf)
	return vector, err
}

func (r *raw) lackingOf(needs []need) (lacking []need) {
	for _, n := range needs {
		if _, rest := r.lacking(n); !rest.Empty() {
			lacking = append(lacking, need{n.scan, rest})
		}
	}
	return lacking
}

// mayRead says why a request is not to read some samples for itself, if so.
func (f *fromSamples) mayRead(raw *raw, lacking []need, grid series.Grid) error {
	v := f.view
	if len(lacking) == 0 {
		return nil
	}
	if v.trouble != "" || len(v.profile.Witness) == 0 && !v.profile.Cluster && !v.profile.PicksReplicas {
		return errNotWorthReading
	}
	model := v.model()
	g := coverage.Grid{Step: time.Duration(grid.Step) * time.Millisecond, Range: time.Duration(grid.End()-grid.Start) * time.Millisecond}
	reading := model.Local(f.root, g)
	underWay, _ := v.reads.load()
	for _, n := range lacking {
		found := v.reads.find(n, raw.began, v.readTiming())
		switch {
		case found != nil && found.isHopeless():
			return found.err
		case found != nil:
			continue
		case underWay >= mostReads || v.bytesToHold(n.scan, history.Spans{n.Span}) > raw.reader.MaxBytes/2:
			return errNotWorthReading
		}
		reading += model.Read(n.scan, time.Duration(n.Blocks().To-n.Blocks().From)*time.Millisecond)
	}
	if reading > readingMayTake*model.Upstream(f.root, g) {
		return errNotWorthReading
	}
	return nil
}

// reserve takes the memory that computing on some samples is likely to need.
func (s *Maintainer) reserve(v *view, needs []need, grid series.Grid) (release func(), _ error) {
	const cellBytes, negligible = 16, 1 << 20 // a value, and what operators make of it
	var bytes int64
	for _, n := range needs {
		bytes += int64(v.seriesOf(n.scan)) * int64(grid.Len) * cellBytes
	}
	if bytes < negligible {
		return func() {}, nil
	}
	lease := s.Pool.Begin("computing it here")
	if err := lease.Grow(bytes); err != nil {
		lease.Close()
		return nil, err
	}
	return lease.Close, nil
}

// seriesOf returns about how many series a scan has.
func (v *view) seriesOf(scan *ir.Scan) int {
	most := -1
	v.eachHead(scan, func(_ string, h *store.Head) { most = max(most, h.Count(scan)) })
	if most < 0 {
		return guessedSeries
	}
	return most
}

func (v *view) samplesIn(spans history.Spans) int64 {
	return spans.Width() / max(v.profile.ScrapeInterval.Milliseconds(), 1)
}

func (v *view) bytesToHold(scan *ir.Scan, spans history.Spans) int64 {
	return int64(v.seriesOf(scan)) * v.samplesIn(spans) * sampleBytes
}

// model returns Stage 3's costs, with the sizes that the heads tell.
func (v *view) model() *stage3.Model {
	const usualGroup = 10
	known := map[ir.ID]float64{}
	var rows func(n ir.Node) float64
	rows = func(n ir.Node) float64 {
		if count, ok := known[n.ID()]; ok {
			return count
		}
		count := 1.0
		for _, in := range n.Inputs() {
			count = max(count, rows(in))
		}
		switch n := n.(type) {
		case *ir.Scan:
			count = float64(v.seriesOf(n))
		case *ir.Aggregate:
			count = max(1, count/usualGroup)
		}
		known[n.ID()] = count
		return count
	}
	return &stage3.Model{Costs: stage3.DefaultCosts, Rows: rows, ScrapeInterval: max(v.profile.ScrapeInterval, time.Second), Lookback: v.profile.Semantics.Lookback}
}
