package store

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/state/history"
)

// Head is the raw samples of a scan over the times [From, To], but for its gaps. Those up to Sealed
// will not change.
type Head struct {
	From, Sealed, To int64
	Gaps             history.Spans
	Series           []samples.Series // in the order of their labels
	Bytes            int64

	chosen *choices // shared by the heads that have the same series
}

// NewHead returns a head that has no samples yet, and will start at a time.
func NewHead(from int64) *Head { return &Head{From: from, Sealed: from - 1, To: from - 1} }

// Before returns the head without its samples from a time on.
func (h *Head) Before(t int64) *Head {
	out := *h
	out.Sealed = min(h.Sealed, t-1)
	out.To = min(h.To, t-1)
	out.Gaps = h.Gaps.Without(history.Span{From: t, To: history.Always.To})
	return &out
}

// Agrees reports whether a new read has the head's sealed samples from a time on. It looks at a few
// series, which is enough to tell that another replica has answered.
func (h *Head) Agrees(fresh []samples.Series, from int64) bool {
	const enough = 32
	var ours, theirs samples.Decoder
	from = max(from, h.From, h.Gaps.Hull().To+1)
	for i := 0; i < len(h.Series); i += 1 + len(h.Series)/enough {
		again := &samples.Series{}
		j, found := slices.BinarySearchFunc(fresh, h.Series[i].Labels, func(s samples.Series, set labelset.Set) int { return labelset.Compare(s.Labels, set) })
		if found {
			again = &fresh[j]
		}
		held, heldErr := ours.DecodeMixed(&h.Series[i], from, h.Sealed)
		read, readErr := theirs.DecodeMixed(again, from, h.Sealed)
		if heldErr != nil || readErr != nil || !held.Equal(read) {
			return false
		}
	}
	return true
}

// Advance returns the head with fresh, which is all that the upstream has after h.Sealed and up to
// to, in place of its unsealed samples, and without what is older than from.
func (h *Head) Advance(fresh []samples.Series, from, sealed, to int64) (*Head, error) {
	out := &Head{From: max(from, h.From), Sealed: max(sealed, h.Sealed), To: to, Series: make([]samples.Series, 0, max(len(h.Series), len(fresh)))}
	unplaced := make(map[labelset.Set]*samples.Series, len(fresh))
	for i := range fresh {
		unplaced[fresh[i].Labels] = &fresh[i]
	}
	out.Gaps = h.Gaps.Without(history.Span{From: history.Always.From, To: out.From - 1})
	packer := packer{from: out.From, wasSealed: h.Sealed, sealed: out.Sealed, to: to}
	add := func(s samples.Series) error {
		chunks, err := packer.advance(s, unplaced[s.Labels])
		delete(unplaced, s.Labels)
		if len(chunks) > 0 {
			s = samples.NewSeries(s.Labels, chunks)
			out.Series = append(out.Series, s)
			out.Bytes += s.Bytes()
		}
		return err
	}
	for _, s := range h.Series {
		if err := add(s); err != nil {
			return nil, err
		}
	}
	known := len(out.Series)
	for _, f := range fresh {
		if unplaced[f.Labels] != nil {
			if err := add(samples.Series{Labels: f.Labels}); err != nil {
				return nil, err
			}
		}
	}
	if len(out.Series) > known {
		slices.SortFunc(out.Series, func(a, b samples.Series) int { return labelset.Compare(a.Labels, b.Labels) })
	}
	out.keepChoices(h)
	return out, nil
}
