package timeseries

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// need is the samples of a scan over some times.
type need struct {
	scan *ir.Scan
	history.Span
}

// raw gives raw samples for one piece of work: from the heads where they have them, and otherwise
// from the upstream. It is for one goroutine.
type raw struct {
	view        *view
	reader      prom.Reader
	provisional bool // the heads' unsealed samples will do
	reads       *reads
	began       time.Time

	asked bool // it has waited for the upstream
	// Whether unsealed samples came from a read, or from a head.
	askedUnsealed, gaveUnsealed bool
	unsealedAt                  time.Time // when the first such read began
}

// newRaw returns a source whose reads are its own, and are all made after this call.
func (s *Maintainer) newRaw(v *view, provisional bool) *raw {
	const leastRead = 48 << 20
	reader := prom.Reader{Client: s.Upstream, External: v.profile.External, Witness: v.profile.Witness, MaxBytes: max(v.plan.Budget/8, leastRead)}
	reader.Histograms = v.profile.Syntax.FollowsHistograms()
	return &raw{view: v, reader: reader, provisional: provisional, reads: &reads{}, began: s.Now()}
}

// lacking returns the head that has most of a need, or nil, and the one span that has all the rest.
func (r *raw) lacking(n need) (best *store.Head, rest history.Span) {
	rest = n.Span
	r.view.eachHead(n.scan, func(id string, h *store.Head) {
		missing := history.Spans{n.Span}.Without(r.view.servable(id, r.provisional)...).Hull()
		if missing.To-missing.From < rest.To-rest.From {
			best = h
			rest = missing
		}
	})
	return best, rest
}

// SelectsExactly implements [samples.ExactSource].
func (*raw) SelectsExactly() {}

// Select implements [samples.Source].
func (r *raw) Select(ctx context.Context, scan *ir.Scan, from, to int64) ([]samples.Series, error) {
	sealed := r.view.sealedUpTo()
	head, rest := r.lacking(need{scan, history.Span{From: from, To: to}})
	r.gaveUnsealed = r.gaveUnsealed || to > sealed && (rest.Empty() || rest.To < to)
	if head != nil && rest.Empty() {
		return head.Select(scan)
	}
	r.askedUnsealed = r.askedUnsealed || rest.To > sealed
	read, err := r.read(ctx, need{scan, rest})
	if err != nil {
		return nil, err
	}
	keep, err := series.Keeper(scan.Where)
	if err != nil {
		return nil, err
	}
	read = slices.DeleteFunc(slices.Clone(read), func(s samples.Series) bool { return !keep(s.Labels) })
	if head == nil {
		return read, nil
	}
	held, err := head.Select(scan)
	if err != nil {
		return nil, err
	}
	return store.Splice([]store.Part{
		{Span: history.Span{From: from, To: rest.From - 1}, Series: held},
		{Span: rest, Series: read},
		{Span: history.Span{From: rest.To + 1, To: to}, Series: held},
	}), nil
}

func (r *raw) read(ctx context.Context, n need) ([]samples.Series, error) {
	found := r.reads.join(n, r.began, r.view.readTiming())
	r.asked = r.asked || !found.isDone()
	found.start(ctx, r.reader)
	select {
	case <-found.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if found.err != nil && found.scan.ID() != n.scan.ID() && !prom.IsOutage(found.err) {
		return r.read(ctx, n) // what spoiled the wider read may lie outside this one
	}
	if n.To > r.view.sealedUpTo() {
		r.unsealedAt = earlier(cmp.Or(r.unsealedAt, found.began), found.began)
	}
	return found.series, found.err
}

// expect announces a read, so that those of one scan that overlap become one.
func (r *raw) expect(n need) {
	if _, rest := r.lacking(n); !rest.Empty() {
		r.reads.expect(need{n.scan, rest}, r.began)
	}
}
