package store

import (
	"slices"

	"github.com/asapd/asapd/internal/labelset"
	"github.com/asapd/asapd/internal/samples"
)

// Head is the raw samples of a scan over the times [From, To]. Those up to Sealed will not change.
type Head struct {
	From, Sealed, To int64
	Series           []samples.Series // in the order of their labels
	Bytes            int64
}

// NewHead returns a head that has no samples yet, and will start at a time.
func NewHead(from int64) *Head { return &Head{From: from, Sealed: from - 1, To: from - 1} }

const (
	// chunkLen is the most samples that are compressed together; a chunk is only dropped whole.
	chunkLen = 120
	// plainLen is how many sealed samples wait uncompressed before they join the last chunk.
	plainLen = 8
)

// Advance returns the head with fresh, which is all that the upstream has after h.Sealed and up to
// to, in place of its unsealed samples, and without what is older than from.
func (h *Head) Advance(fresh []samples.Series, from, sealed, to int64) (*Head, error) {
	out := &Head{From: max(from, h.From), Sealed: max(sealed, h.Sealed), To: to, Series: make([]samples.Series, 0, max(len(h.Series), len(fresh)))}
	unplaced := make(map[labelset.Set]*samples.Series, len(fresh))
	for i := range fresh {
		unplaced[fresh[i].Labels] = &fresh[i]
	}
	var (
		decoder samples.Decoder
		joined  samples.Points
	)
	add := func(s samples.Series) error {
		kept := s.Tail.Between(out.From, h.Sealed)
		joined = samples.Points{T: append(joined.T[:0], kept.T...), V: append(joined.V[:0], kept.V...)}
		if f := unplaced[s.Labels]; f != nil {
			p, err := decoder.Decode(f, h.Sealed+1, to)
			if err != nil {
				return err
			}
			joined = samples.Points{T: append(joined.T, p.T...), V: append(joined.V, p.V...)}
			delete(unplaced, s.Labels)
		}
		for len(s.Chunks) > 0 && s.Chunks[0].MaxTime < out.From {
			s.Chunks = s.Chunks[1:]
		}
		if err := compress(&s, joined, out.Sealed, &decoder); err != nil {
			return err
		}
		if len(s.Chunks)+len(s.Tail.T) > 0 {
			out.Series, out.Bytes = append(out.Series, s), out.Bytes+s.Bytes()
		}
		return nil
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
	return out, nil
}

// compress gives a series its newest samples, moving the sealed ones into chunks if there are enough.
func compress(s *samples.Series, newest samples.Points, sealed int64, decoder *samples.Decoder) error {
	if n := len(newest.Between(-1<<63, sealed).T); n >= plainLen {
		moving, chunks := newest.Slice(0, n), slices.Clone(s.Chunks)
		if last := len(chunks) - 1; last >= 0 {
			open, err := decoder.Decode(&samples.Series{Chunks: chunks[last:]}, chunks[last].MinTime, chunks[last].MaxTime)
			if err != nil {
				return err
			}
			// A short head is better off with short chunks, which leave it sooner.
			if len(open.T) < min(chunkLen, plainLen<<len(chunks)) {
				moving, chunks = samples.Points{T: append(open.T, moving.T...), V: append(open.V, moving.V...)}, chunks[:last]
			}
		}
		for i := 0; i < len(moving.T); i += chunkLen {
			chunks = append(chunks, samples.Compress(moving.Slice(i, min(i+chunkLen, len(moving.T)))))
		}
		s.Chunks, newest = chunks, newest.Slice(n, len(newest.T))
	}
	s.Tail = samples.Points{T: slices.Clone(newest.T), V: slices.Clone(newest.V)}
	return nil
}
