package history

import (
	"context"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

const (
	// roundEvery leaves time to notice a change, and to act on it, within a minute.
	roundEvery = time.Duration(SliceWidth) * time.Millisecond
	// recentDepth is how far back a Prometheus takes a series' samples without counting them as out of order.
	recentDepth = time.Hour
	// grace is how long what may have changed is still served while it is being compared.
	grace = 20 * time.Second
)

func (w *watch) suspect(span Span, withholdAt time.Time) {
	if w.doubt.Empty() || w.withholdAt.IsZero() || withholdAt.Before(w.withholdAt) {
		w.withholdAt = withholdAt
	}
	w.doubt = w.doubt.Hull(span)
}

// Suspect has a span of some scans compared before anything else. It is served meanwhile, for a while.
func (l *Ledger) Suspect(which func(*ir.Scan) bool, span Span, now time.Time) {
	for _, w := range l.Selectors {
		if which(w.scan) && span.From <= l.stored.UpTo {
			w.suspect(span, now.Add(grace))
		}
	}
}

// Withhold has a span of all scans compared before it is served again.
func (l *Ledger) Withhold(span Span, now time.Time) {
	for _, w := range l.Selectors {
		w.suspect(span, now)
	}
}

// Withheld returns the times of a scan that may not be served until they have been compared.
func (l *Ledger) Withheld(scan *ir.Scan, now time.Time) Span {
	w := l.watchOf[scan.ID()]
	span := w.doubt
	if w.withholdAt.IsZero() || now.Before(w.withholdAt) {
		span = Never
	}
	if w.behind {
		span = span.Hull(w.recent).Hull(Span{l.recentSpan().From, Always.To})
	}
	return span
}

// Doubts reports whether anything is withheld, or may come to be.
func (l *Ledger) Doubts() bool {
	return slices.ContainsFunc(l.Selectors, func(w *watch) bool { return w.behind || !w.doubt.Empty() })
}

// Rest stops the rounds for some selectors, and resumes them for the others. The recent times of
// one that misses a round are withheld until it has caught up.
func (l *Ledger) Rest(which func(*ir.Scan) bool) {
	for _, w := range l.Selectors {
		w.resting = which(w.scan)
	}
}

// CatchUp makes the comparisons that the selectors have missed which no longer rest. It fails only in an outage.
func (l *Ledger) CatchUp(ctx context.Context, upstream Upstream) (changes []Change, _ error) {
	for _, w := range l.Selectors {
		if w.resting || !w.behind {
			continue
		}
		w.recent = w.recent.Hull(Span{l.recentSpan().From, l.stored.UpTo})
		for !w.recent.Empty() {
			found, err := l.step(ctx, upstream, w, &w.recent, false)
			changes = append(changes, found...)
			if prom.IsOutage(err) {
				return changes, err
			}
			if err != nil {
				w.withholdAt = upstream.Now
			}
		}
		w.behind = false
	}
	return changes, nil
}

// dueRecently returns what is left of a watch's recent sweep, unless it rests.
func (w *watch) dueRecently() Span {
	if w.resting {
		return Never
	}
	return w.recent
}

// recentSpan returns the times that may have changed without a sign since the last recent sweep.
func (l *Ledger) recentSpan() Span {
	return Span{l.RecentUpTo - max(l.depth, recentDepth).Milliseconds(), floor(l.stored.UpTo, BlockWidth)}
}

// Due returns when [Ledger.Check] next has something to do.
func (l *Ledger) Due() time.Time {
	due, rotating := l.next.recent, false
	sooner := func(t time.Time) {
		if t.Before(due) {
			due = t
		}
	}
	for _, w := range l.Selectors {
		if !w.doubt.Empty() {
			sooner(w.retryAt)
		}
		if !w.dueRecently().Empty() {
			sooner(time.Time{})
		}
		rotating = rotating || !w.rotation.Empty()
	}
	if rotating {
		sooner(l.next.rotationPiece)
	}
	return due
}

// beginRound starts a recent sweep, and a rotation if the last has ended and another is due.
func (l *Ledger) beginRound(upstream Upstream) {
	const rotateEvery = time.Hour // where signs tell of changes
	rotating := false
	for _, w := range l.Selectors {
		w.recent = w.recent.Hull(l.recentSpan())
		w.behind = w.behind || w.resting
		rotating = rotating || !w.rotation.Empty()
	}
	l.RecentUpTo = l.stored.UpTo
	l.depth = 0
	l.next.recent = upstream.Now.Add(roundEvery)
	if rotating || l.givesSigns(upstream) && upstream.Now.Before(l.next.rotation) {
		return
	}
	l.next.rotation = upstream.Now.Add(rotateEvery)
	for _, w := range l.Selectors {
		w.rotation = Span{Always.From, floor(l.stored.UpTo, BlockWidth)}
	}
}

// newestOf returns the watch with the newest time in one kind of sweep, or nil.
func (l *Ledger) newestOf(sweep func(*watch) Span) (newest *watch) {
	for _, w := range l.Selectors {
		if !sweep(w).Empty() && (newest == nil || sweep(w).To > sweep(newest).To) {
			newest = w
		}
	}
	return newest
}

// Check makes the most urgent comparison. It is told the time by a clock, to pace the rotation.
func (l *Ledger) Check(ctx context.Context, upstream Upstream, clock func() time.Time) ([]Change, error) {
	if !upstream.Now.Before(l.next.recent) {
		l.beginRound(upstream)
	}
	inDoubt := func(w *watch) Span {
		if upstream.Now.Before(w.retryAt) {
			return Never
		}
		return w.doubt
	}
	if w := l.newestOf(inDoubt); w != nil {
		return l.step(ctx, upstream, w, &w.doubt, true)
	}
	if w := l.newestOf((*watch).dueRecently); w != nil {
		return l.step(ctx, upstream, w, &w.recent, false)
	}
	w := l.newestOf(func(w *watch) Span { return w.rotation })
	if w == nil || upstream.Now.Before(l.next.rotationPiece) {
		return nil, nil
	}
	changes, err := l.step(ctx, upstream, w, &w.rotation, true)
	share := 100
	if l.givesSigns(upstream) {
		share = 1000
	}
	l.next.rotationPiece = upstream.Now.Add(time.Duration(share) * clock().Sub(upstream.Now))
	return changes, err
}

// step moves one of a watch's sweeps on.
func (l *Ledger) step(ctx context.Context, upstream Upstream, w *watch, sweep *Span, checksums bool) ([]Change, error) {
	c := w.compareWith(upstream)
	left, err := l.sweep(ctx, c, *sweep, checksums)
	*sweep = left
	if err != nil && !prom.IsOutage(err) {
		*sweep = Never
		w.failed(left, err, upstream.Now)
	}
	return l.conclude(c), err
}
