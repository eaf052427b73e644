package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// The widths of what has a digest. Each ends at a multiple of its width, and leaves its start out.
const (
	BlockWidth int64 = 15 * 60_000
	SliceWidth int64 = 45_000
)

// Span is the times from one to another, both included. It is empty if From is after To.
type Span struct{ From, To int64 }

// Always is all time, with room to add a window to either end.
var Always = Span{-1 << 60, 1 << 60}

// Never is an empty span.
var Never = Span{Always.To, Always.From}

// Empty reports whether the span has no time.
func (s Span) Empty() bool { return s.From > s.To }

// Meets reports whether two spans share a time.
func (s Span) Meets(other Span) bool { return max(s.From, other.From) <= min(s.To, other.To) }

// Hull returns the shortest span that has both.
func (s Span) Hull(other Span) Span {
	switch {
	case s.Empty():
		return other
	case other.Empty():
		return s
	}
	return Span{min(s.From, other.From), max(s.To, other.To)}
}

func floor(t, width int64) int64 { return series.FloorDiv(t, width) * width }
func ceil(t, width int64) int64  { return -floor(-t, width) }

// ending returns the block or slice that ends at a time.
func ending(end, width int64) Span { return Span{end - width + 1, end} }

// Change says that a scan's samples are no longer those that were read.
type Change struct {
	Scan *ir.Scan
	Span
	watch *watch
}

// Watches reports whether a change is of the digests that guard a scan.
func (l *Ledger) Watches(c Change, scan *ir.Scan) bool { return l.watchOf[scan.ID()] == c.watch }

// digest stands for the samples of a block or a slice.
type digest struct {
	Count    int64  `json:"count"`
	Checksum *int64 `json:"checksum,omitempty"` // nil if it was not asked for
}

func (d digest) differs(other digest) bool {
	return d.Count != other.Count || d.Checksum != nil && other.Checksum != nil && *d.Checksum != *other.Checksum
}

// watch is the digests of one selector.
type watch struct {
	Selector string           `json:"selector"`
	Blocks   map[int64]digest `json:"blocks"` // by their end
	Slices   map[int64]digest `json:"slices"` // likewise

	scan       *ir.Scan
	perRequest int // the most blocks or slices that are asked for at once

	// What is left of each kind of sweep. Each goes from the newest time to the oldest.
	doubt, recent, rotation Span
	withholdAt              time.Time // from then on, what is in doubt is not served; zero for never
	retryAt                 time.Time // after a comparison has failed

	// resting says that nothing is asked for it each round, and behind that it has missed a round.
	resting, behind bool

	gains   int // in how many rounds in a row sealed times gained samples
	gainsAt time.Time
}

func newWatch(scan *ir.Scan) *watch {
	w := &watch{Selector: promql.Selector(scan), Blocks: map[int64]digest{}, Slices: map[int64]digest{}}
	w.bind(scan)
	return w
}

func (w *watch) bind(scan *ir.Scan) {
	w.scan = scan
	w.doubt = Never
	w.recent = Never
	w.rotation = Never
}

// covers reports whether each time of a span in the block with some end has a digest.
func (w *watch) covers(block int64, span Span) bool {
	if _, ok := w.Blocks[block]; ok {
		return true
	}
	first := ceil(max(span.From, block-BlockWidth+1), SliceWidth)
	for end := first; end <= ceil(min(span.To, block), SliceWidth); end += SliceWidth {
		if _, ok := w.Slices[end]; !ok {
			return false
		}
	}
	return true
}

// Ledger is the digests of everything that states read.
type Ledger struct {
	stored
	watchOf map[ir.ID]*watch // by scan

	signsAt  time.Time     // when signs were last read
	depth    time.Duration // how far back the next recent sweep goes, if that is further than usual
	lateness time.Duration
	next     struct{ recent, rotation, rotationPiece time.Time }
}

// stored is the part of a ledger that outlives the process.
type stored struct {
	Selectors []*watch `json:"selectors"`
	UpTo      int64    `json:"up_to"`
	// RecentUpTo is what UpTo was when the last recent sweep began.
	RecentUpTo int64 `json:"recent_up_to"`
	// Signs are the last different readings. Behind a load balancer, each server has its own.
	Signs []prom.Signs `json:"signs"`
}

// UpTo returns the end of the newest slice. No later time has a digest.
func (l *Ledger) UpTo() int64 { return l.stored.UpTo }

// Lateness returns how late samples have been seen to arrive round after round, or 0.
func (l *Ledger) Lateness() time.Duration { return l.lateness }

// MarshalJSON implements [json.Marshaler].
func (l *Ledger) MarshalJSON() ([]byte, error) { return json.Marshal(l.stored) }

// Load returns the ledger that [Ledger.MarshalJSON] wrote.
func Load(data []byte, syntax promql.Options) (*Ledger, error) {
	l := &Ledger{}
	if err := json.Unmarshal(data, &l.stored); err != nil {
		return nil, err
	}
	for _, w := range l.Selectors {
		if w == nil || w.Blocks == nil || w.Slices == nil {
			return nil, errors.New("a selector has no digests")
		}
		scan, err := promql.LowerSelector(w.Selector, syntax)
		if err != nil {
			return nil, err
		}
		w.bind(scan)
	}
	return l, nil
}

// Input is a scan that a state reads.
type Input struct {
	Scan *ir.Scan
	// Samples is about how many it has in a block.
	Samples int64
}

// requestSamples is about how many samples the upstream reads for one request.
const requestSamples = 5_000_000

// Follow makes the ledger watch some scans, and no others. A scan stays with the selector that it
// has, so that its digests hold. New scans of one metric share a selector, and are read once.
func (l *Ledger) Follow(inputs []Input) {
	var unwatched []*ir.Scan
	for _, in := range inputs {
		if l.find(in.Scan) == nil {
			unwatched = append(unwatched, in.Scan)
		}
	}
	for _, scan := range unwatched {
		if l.find(scan) == nil {
			l.Selectors = append(l.Selectors, newWatch(widen(scan, unwatched)))
		}
	}
	l.watchOf = map[ir.ID]*watch{}
	samples := map[*watch]int64{}
	for _, in := range inputs {
		w := l.find(in.Scan)
		l.watchOf[in.Scan.ID()] = w
		samples[w] = max(samples[w], in.Samples, 1)
	}
	l.Selectors = slices.DeleteFunc(l.Selectors, func(w *watch) bool { return samples[w] == 0 })
	for _, w := range l.Selectors {
		const mostBlocks = 4 * 24 // a day, which is also what query frontends split by
		w.perRequest = cmp.Or(w.perRequest, int(min(max(requestSamples/samples[w], 1), mostBlocks)))
	}
}

func (l *Ledger) find(scan *ir.Scan) *watch {
	for _, w := range l.Selectors {
		if w.Selector == promql.Selector(scan) || coverage.ScanContains(w.scan, scan) {
			return w
		}
	}
	return nil
}

// widen returns a scan with only the conditions that all scans of its metric have.
func widen(scan *ir.Scan, all []*ir.Scan) *ir.Scan {
	if scan.Table.Name == "" { // a selector must have a condition that the empty label fails
		return scan
	}
	return coverage.CommonScan(slices.DeleteFunc(slices.Clone(all), func(other *ir.Scan) bool { return other.Table.Name != scan.Table.Name }))
}

// Covers reports whether all times of a span have a digest, under a scan that the ledger follows.
func (l *Ledger) Covers(scan *ir.Scan, span Span) bool {
	w := l.watchOf[scan.ID()]
	for block := ceil(span.To, BlockWidth); block >= span.From; block -= BlockWidth {
		if !w.covers(block, span) {
			return false
		}
	}
	return true
}

// Trim forgets the blocks that end before the oldest time that each scan is still held for.
func (l *Ledger) Trim(oldest map[ir.ID]int64) {
	keepFrom := map[*watch]int64{}
	for scan, t := range oldest {
		w := l.watchOf[scan]
		if known, ok := keepFrom[w]; !ok || t < known {
			keepFrom[w] = t
		}
	}
	for w, from := range keepFrom {
		maps.DeleteFunc(w.Blocks, func(end int64, _ digest) bool { return end < from })
	}
}

// Reopen forgets the digests from the start of the block that has a time, and returns their span.
// What was read from there is to be dropped.
func (l *Ledger) Reopen(t int64) Span {
	l.stored.UpTo = floor(t, BlockWidth)
	l.RecentUpTo = min(l.RecentUpTo, l.stored.UpTo)
	for _, w := range l.Selectors {
		for _, digests := range []map[int64]digest{w.Blocks, w.Slices} {
			maps.DeleteFunc(digests, func(end int64, _ digest) bool { return end > l.stored.UpTo })
		}
	}
	return Span{l.stored.UpTo + 1, Always.To}
}

// Clear forgets all digests. Everything that was read is to be dropped.
func (l *Ledger) Clear() {
	for _, w := range l.Selectors {
		clear(w.Blocks)
		clear(w.Slices)
		w.bind(w.scan)
	}
}
