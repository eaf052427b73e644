package history

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// Upstream is where digests come from, as of some time.
type Upstream struct {
	Client  *prom.Client
	Profile prom.Profile
	Now     time.Time
}

// comparison is some requests for the digests of one selector, and the changes that they show.
// The changes hold even if a later request fails.
type comparison struct {
	*watch
	upstream Upstream
	changes  []Change
	// gained is the first time that was found with more samples than before.
	gained int64
}

func (w *watch) compareWith(upstream Upstream) *comparison {
	return &comparison{watch: w, upstream: upstream, gained: Always.To}
}

// pageWidth divides time for an upstream that picks replicas by where a range starts. A block is
// always asked for in a range from the start of its page, so that the same replica answers.
const pageWidth = 8 * BlockWidth

// ask returns the digests at the instants of a grid, in as few requests as the upstream takes.
func (c *comparison) ask(ctx context.Context, grid series.Grid, checksums bool) ([]digest, error) {
	digests, err := c.askOnce(ctx, grid, checksums)
	if !prom.TooMuch(err) || grid.Len == 1 || ctx.Err() != nil {
		return digests, c.upstream.Client.Isolate(ctx, err)
	}
	half := grid.Len / 2
	if grid.Step == BlockWidth {
		c.perRequest = min(c.perRequest, half)
	}
	digests, err = c.ask(ctx, grid.Slice(0, half), checksums)
	if err != nil {
		return nil, err
	}
	rest, err := c.ask(ctx, grid.Slice(half, grid.Len), checksums)
	return append(digests, rest...), err
}

func (c *comparison) askOnce(ctx context.Context, grid series.Grid, checksums bool) ([]digest, error) {
	counts, err := c.upstream.Client.Counts(ctx, c.upstream.Profile, c.scan, grid)
	if err != nil {
		return nil, err
	}
	digests := make([]digest, grid.Len)
	for i, count := range counts {
		digests[i].Count = count
	}
	if !checksums {
		return digests, nil
	}
	sums, err := c.upstream.Client.Checksums(ctx, c.upstream.Profile, c.scan, grid)
	for i := range sums {
		digests[i].Checksum = &sums[i]
	}
	return digests, err
}

// note compares a digest with the one that is held, if any. One that differs is forgotten.
func (c *comparison) note(held map[int64]digest, span Span, fresh digest) {
	known, ok := held[span.To]
	if !ok || !known.differs(fresh) {
		return
	}
	delete(held, span.To)
	c.changes = append(c.changes, Change{c.scan, span, c.watch})
	if fresh.Count > known.Count {
		c.gained = min(c.gained, span.From)
	}
}

// blocks compares the blocks that end in [first, last], or as many of the newest as one request
// takes, and returns the end of the oldest. With checksums, those without a digest get one.
func (c *comparison) blocks(ctx context.Context, first, last int64, checksums bool) (oldest int64, _ error) {
	oldest = max(first, last-int64(c.perRequest-1)*BlockWidth)
	start := oldest
	if c.upstream.Profile.PicksReplicas {
		start = floor(last-1, pageWidth) + BlockWidth
		oldest = max(first, start)
	}
	grid := series.NewGrid(start, last, BlockWidth)
	digests, err := c.ask(ctx, grid, checksums)
	if err != nil {
		return oldest, err
	}
	for i, fresh := range digests {
		end := grid.At(i)
		if end < oldest {
			continue
		}
		c.note(c.Blocks, ending(end, BlockWidth), fresh)
		if !checksums {
			continue
		}
		// Its slices guard what was read before this digest. If they still hold, it can take their place.
		if c.hasSlices(end) {
			if err := c.slices(ctx, end, end, false); err != nil {
				return oldest, err
			}
			maps.DeleteFunc(c.Slices, func(slice int64, _ digest) bool { return ceil(slice, BlockWidth) == end })
		}
		c.Blocks[end] = fresh
	}
	return oldest, nil
}

func (w *watch) hasSlices(block int64) bool {
	for end := range w.Slices {
		if ceil(end, BlockWidth) == block {
			return true
		}
	}
	return false
}

// slices compares the slices of the block with some end, up to a time, and gives each a digest.
func (c *comparison) slices(ctx context.Context, block, upTo int64, checksums bool) error {
	grid := series.NewGrid(block-BlockWidth+SliceWidth, min(block, upTo), SliceWidth)
	if grid.Len == 0 {
		return nil
	}
	digests, err := c.ask(ctx, grid, checksums)
	if err != nil {
		return err
	}
	for i, fresh := range digests {
		c.note(c.Slices, ending(grid.At(i), SliceWidth), fresh)
		if _, known := c.Slices[grid.At(i)]; !known {
			c.Slices[grid.At(i)] = fresh
		}
	}
	return nil
}

// newest closes the blocks that have ended, and compares the slices of the one that has not.
func (c *comparison) newest(ctx context.Context, upTo int64, checksums bool) error {
	for _, slice := range slices.Sorted(maps.Keys(c.Slices)) {
		if block := ceil(slice, BlockWidth); block <= upTo && c.hasSlices(block) {
			if _, err := c.blocks(ctx, block, block, true); err != nil {
				return err
			}
		}
	}
	return c.slices(ctx, floor(upTo, BlockWidth)+BlockWidth, upTo, checksums)
}

// Advance takes the digests of the slices that have been sealed since the last call, and compares
// the other slices of their block. It fails only in an outage.
func (l *Ledger) Advance(ctx context.Context, upstream Upstream, sealed int64) (changes []Change, _ error) {
	const atOnce = 4
	upTo := floor(sealed, SliceWidth)
	if upTo <= l.stored.UpTo {
		return nil, nil
	}
	comparisons := make([]*comparison, len(l.Selectors))
	failures := make([]error, len(l.Selectors))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, w := range l.Selectors {
		comparisons[i] = w.compareWith(upstream)
		if w.resting {
			w.behind = true
			continue
		}
		group.Go(func() error {
			failures[i] = comparisons[i].newest(ctx, upTo, !l.givesSigns(upstream))
			return nil
		})
	}
	_ = group.Wait() // each error is with its selector
	var outage error
	for i, c := range comparisons {
		changes = append(changes, l.conclude(c)...)
		if prom.IsOutage(failures[i]) {
			outage = failures[i]
		} else if failures[i] != nil {
			c.failed(Span{floor(l.stored.UpTo, BlockWidth) + 1, upTo}, failures[i], upstream.Now)
		}
	}
	l.stored.UpTo = upTo
	return changes, outage
}

// Take makes one request for the newest digests that a span of a scan lacks, up to [Ledger.UpTo].
// It reports whether any were lacking.
func (l *Ledger) Take(ctx context.Context, upstream Upstream, scan *ir.Scan, span Span) (_ []Change, took bool, err error) {
	span.To = min(span.To, l.stored.UpTo)
	c := l.watchOf[scan.ID()].compareWith(upstream)
	last := ceil(span.To, BlockWidth)
	for last >= span.From && c.covers(last, span) {
		last -= BlockWidth
	}
	if span.Empty() || last < span.From {
		return nil, false, nil
	}
	if last > l.stored.UpTo {
		err = c.slices(ctx, last, l.stored.UpTo, !l.givesSigns(upstream))
		return l.conclude(c), true, err
	}
	first := last
	for first-BlockWidth >= span.From && !c.covers(first-BlockWidth, span) {
		first -= BlockWidth
	}
	_, err = c.blocks(ctx, first, last, true)
	return l.conclude(c), true, err
}

// Compare compares all digests of a span of a scan, now.
func (l *Ledger) Compare(ctx context.Context, upstream Upstream, scan *ir.Scan, span Span) (_ []Change, err error) {
	c := l.watchOf[scan.ID()].compareWith(upstream)
	for !span.Empty() && err == nil {
		span, err = l.sweep(ctx, c, span, true)
	}
	return l.conclude(c), err
}

// sweep compares the newest digests of a span, and returns what is left of it.
func (l *Ledger) sweep(ctx context.Context, c *comparison, span Span, checksums bool) (left Span, _ error) {
	for slice := range c.Slices {
		if ending(slice, SliceWidth).Meets(span) {
			if err := c.newest(ctx, l.stored.UpTo, checksums && !l.givesSigns(c.upstream)); err != nil {
				return span, err
			}
			return Span{span.From, min(span.To, floor(l.stored.UpTo, BlockWidth))}, nil
		}
	}
	held := Never
	for end := range c.Blocks {
		if ending(end, BlockWidth).Meets(span) {
			held = held.Hull(Span{end, end})
		}
	}
	if held.Empty() {
		return Never, nil
	}
	oldest, err := c.blocks(ctx, held.From, held.To, checksums)
	if err != nil {
		return span, err
	}
	if oldest == held.From {
		return Never, nil
	}
	return Span{span.From, oldest - BlockWidth}, nil
}

// failed puts a span in doubt that could not be compared. A cluster that lacks a store cannot say
// better than the states what its history is, so they go on answering, as in an outage.
func (w *watch) failed(span Span, err error, now time.Time) {
	const retryAfter = 10 * time.Second
	w.suspect(span, now.Add(grace))
	w.retryAt = now.Add(retryAfter)
	if errors.Is(err, prom.ErrPartial) {
		w.withholdAt = time.Time{}
	}
}

// conclude returns a comparison's changes. Samples that arrive late round after round are no
// accident, so it raises the lateness to their age.
func (l *Ledger) conclude(c *comparison) []Change {
	const steady, longest = 3, time.Hour
	if c.gained == Always.To {
		return c.changes
	}
	switch since := c.upstream.Now.Sub(c.gainsAt); {
	case since < roundEvery/2:
		return c.changes
	case since < 2*roundEvery:
		c.gains++
	default:
		c.gains = 1
	}
	c.gainsAt = c.upstream.Now
	age := c.upstream.Now.Sub(time.UnixMilli(c.gained))
	if c.gains >= steady && age <= longest {
		l.lateness = max(l.lateness, age.Truncate(time.Minute)+time.Minute)
	}
	return c.changes
}
