package timeseries

import (
	"context"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// raw gives raw samples for one piece of work: from the heads where they have them, and otherwise
// from the upstream, each read once. It is for one goroutine.
type raw struct {
	view        *view
	reader      prom.Reader
	provisional bool // the heads' unsealed samples will do
	reads       []*read
	// What was read from the upstream, and whether unsealed samples came from there or from a head.
	asked, askedUnsealed, gaveUnsealed bool
}

// read is a remote read that was made, or is expected.
type read struct {
	scan     *ir.Scan
	from, to int64
	done     bool
	series   []samples.Series
	err      error
}

func (r *read) has(scan *ir.Scan, from, to int64) bool {
	return r.from <= from && to <= r.to && coverage.ScanContains(r.scan, scan)
}

func (s *Maintainer) newRaw(v *view, provisional bool) *raw {
	const leastRead = 48 << 20
	reader := prom.Reader{Client: s.Upstream, External: v.profile.External, Witness: v.profile.Witness, MaxBytes: max(v.plan.Budget/8, leastRead)}
	return &raw{view: v, reader: reader, provisional: provisional}
}

// expect announces a read, so that those of one scan that overlap become one.
func (r *raw) expect(scan *ir.Scan, from, to int64) {
	for _, known := range r.reads {
		if known.scan.ID() == scan.ID() && !known.done && from <= known.to && known.from <= to {
			known.from, known.to = min(known.from, from), max(known.to, to)
			return
		}
	}
	r.reads = append(r.reads, &read{scan: scan, from: from, to: to})
}

// Select implements [samples.Source].
func (r *raw) Select(ctx context.Context, scan *ir.Scan, from, to int64) ([]samples.Series, error) {
	unsealed := to > r.view.sealedUpTo()
	if h := r.view.head(scan, from, to, r.provisional); h != nil {
		r.gaveUnsealed = r.gaveUnsealed || unsealed
		return h.Series, nil
	}
	i := slices.IndexFunc(r.reads, func(known *read) bool {
		return known.has(scan, from, to) && (known.err == nil || known.scan.ID() == scan.ID())
	})
	if i < 0 {
		i, r.reads = len(r.reads), append(r.reads, &read{scan: scan, from: from, to: to})
	}
	found := r.reads[i]
	r.askedUnsealed = r.askedUnsealed || unsealed
	if !found.done {
		found.series, found.err = r.reader.Select(ctx, found.scan, found.from, found.to)
		if found.done, r.asked = true, true; found.err != nil && found.scan.ID() != scan.ID() && !prom.IsOutage(found.err) {
			return r.Select(ctx, scan, from, to) // what spoiled the wider read may lie outside this one
		}
	}
	return found.series, found.err
}
