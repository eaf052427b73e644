package samples

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/asapd/asapd/internal/engine/native"
)

// Mixed are samples of which any may be a native histogram. The value of such a one is NaN, and a stale
// marker is always a float.
type Mixed struct {
	Points
	H []*native.Histogram // empty if all are floats, and otherwise nil for each float
}

// Histogram returns the sample at a position if it is a histogram, and otherwise nil.
func (m Mixed) Histogram(i int) *native.Histogram {
	if len(m.H) == 0 {
		return nil
	}
	return m.H[i]
}

// Add appends a float, or a histogram if that is not nil.
func (m *Mixed) Add(t int64, v float64, h *native.Histogram) {
	if h != nil && value.IsStaleNaN(h.Sum) {
		v, h = h.Sum, nil
	}
	if h != nil {
		v = math.NaN()
	}
	if h != nil || len(m.H) > 0 {
		m.H = append(m.padded(), h)
	}
	m.Points.Add(t, v)
}

// padded returns a histogram or nil for each sample.
func (m Mixed) padded() []*native.Histogram {
	return append(m.H, make([]*native.Histogram, len(m.T)-len(m.H))...)
}

// Append returns the samples followed by newer ones, in their own memory if that has room.
func (m Mixed) Append(newer Mixed) Mixed {
	if len(m.H)+len(newer.H) > 0 {
		m.H = append(m.padded(), newer.padded()...)
	}
	m.Points = m.Points.Append(newer.Points)
	return m
}

// Slice returns the samples at positions [i, j).
func (m Mixed) Slice(i, j int) Mixed {
	if len(m.H) == 0 {
		return Mixed{Points: m.Points.Slice(i, j)}
	}
	return Mixed{m.Points.Slice(i, j), m.H[i:j]}
}

// Between returns the samples with times in [from, to].
func (m Mixed) Between(from, to int64) Mixed {
	i := sort.Search(len(m.T), func(i int) bool { return m.T[i] >= from })
	return m.Slice(i, i+len(m.Points.Between(from, to).T))
}

// Where returns a copy of the samples whose positions keep accepts.
func (m Mixed) Where(keep func(i int) bool) (kept Mixed) {
	for i, t := range m.T {
		if keep(i) {
			kept.Add(t, m.V[i], m.Histogram(i))
		}
	}
	return kept
}

// Equal reports whether two lists have the same samples, bit for bit.
func (m Mixed) Equal(other Mixed) bool {
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	if !slices.Equal(m.T, other.T) || !slices.EqualFunc(m.V, other.V, sameBits) {
		return false
	}
	return len(m.H)+len(other.H) == 0 || slices.EqualFunc(m.padded(), other.padded(), native.Same)
}

// HasHistograms reports whether a series may have a native histogram in [from, to].
func (s *Series) HasHistograms(from, to int64) bool {
	for _, c := range s.since(from) {
		if c.holdsHistograms() && c.MaxTime >= from && c.MinTime <= to {
			return true
		}
	}
	return false
}

// DecodeMixed is [Decoder.Decode] for a series that may have native histograms. Those stay valid after the next call.
func (d *Decoder) DecodeMixed(s *Series, from, to int64) (all Mixed, err error) {
	if !s.HasHistograms(from, to) {
		all.Points, err = d.Decode(s, from, to)
		return all, err
	}
	ordered, last := true, int64(math.MinInt64)
	for _, c := range s.since(from) {
		if c.MaxTime < from || c.MinTime > to {
			continue
		}
		ordered = ordered && c.MinTime > last
		last = c.MaxTime
		if err := d.appendMixed(&all, c, max(from, c.MinTime), min(to, c.MaxTime)); err != nil {
			return Mixed{}, fmt.Errorf("decoding a chunk of %s: %w", s.Labels, err)
		}
	}
	all = all.Append(Mixed{Points: s.Tail.Between(from, to)})
	if ordered {
		return all, nil
	}
	return all.withoutOverlaps()
}

func (d *Decoder) appendMixed(out *Mixed, c Chunk, from, to int64) error {
	it, err := d.iterate(c)
	if err != nil {
		return err
	}
	for kind := it.Next(); kind != chunkenc.ValNone && it.AtT() <= to; kind = it.Next() {
		switch {
		case it.AtT() < from:
		case kind == chunkenc.ValFloat:
			t, v := it.At()
			out.Add(t, v, nil)
		default:
			t, h := it.AtFloatHistogram(nil)
			out.Add(t, 0, h)
		}
	}
	return it.Err()
}

// withoutOverlaps sorts the samples and keeps one for each time. Which of two different values at
// one time Prometheus would pick is not defined, so that is left to it.
func (m Mixed) withoutOverlaps() (merged Mixed, _ error) {
	order := make([]int, len(m.T))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(m.T[a], m.T[b]) })
	for _, i := range order {
		n := len(merged.T)
		if n == 0 || merged.T[n-1] != m.T[i] {
			merged.Add(m.T[i], m.V[i], native.Detached(m.Histogram(i)))
		} else if math.Float64bits(merged.V[n-1]) != math.Float64bits(m.V[i]) || !native.Same(merged.Histogram(n-1), m.Histogram(i)) {
			return Mixed{}, fmt.Errorf("two values at time %d: %w", m.T[i], ErrUnsupported)
		}
	}
	return merged, nil
}
