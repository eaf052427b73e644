// Package samples holds raw samples as the upstream stores them: compressed chunks that are
// decoded one series at a time. Times are milliseconds since 1970.
package samples

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/ir"
)

// ErrUnsupported marks data that only the upstream can evaluate.
var ErrUnsupported = errors.New("only the upstream can evaluate this data")

// Source gives raw samples.
type Source interface {
	// Select returns at least the series that a metric's scan chooses, with at least their samples
	// in [from, to]. The caller changes nothing in them.
	Select(ctx context.Context, scan *ir.Scan, from, to int64) ([]Series, error)
}

// ExactSource is a source that returns no series but those that a scan chooses.
type ExactSource interface {
	Source
	SelectsExactly()
}

// Points are samples in order of time.
type Points struct {
	T []int64
	V []float64
}

// Add appends a sample.
func (p *Points) Add(t int64, v float64) { p.T, p.V = append(p.T, t), append(p.V, v) }

// Append returns the samples followed by newer ones, in their own memory if that has room.
func (p Points) Append(newer Points) Points {
	return Points{append(p.T, newer.T...), append(p.V, newer.V...)}
}

// Slice returns the samples at positions [i, j).
func (p Points) Slice(i, j int) Points { return Points{p.T[i:j], p.V[i:j]} }

// Between returns the samples with times in [from, to].
func (p Points) Between(from, to int64) Points {
	i := sort.Search(len(p.T), func(i int) bool { return p.T[i] >= from })
	return p.Slice(i, max(i, sort.Search(len(p.T), func(i int) bool { return p.T[i] > to })))
}

// DropStale removes the markers that end a series, in place.
func (p *Points) DropStale() {
	n := slices.IndexFunc(p.V, value.IsStaleNaN)
	if n < 0 {
		return
	}
	for i := n; i < len(p.V); i++ {
		if !value.IsStaleNaN(p.V[i]) {
			p.T[n], p.V[n] = p.T[i], p.V[i]
			n++
		}
	}
	*p = p.Slice(0, n)
}

// Series is one series' samples: chunks, which may overlap, then newer plain ones.
type Series struct {
	Labels labelset.Set
	Chunks []Chunk
	Tail   Points
	// disjoint says that each chunk is known to begin after the last has ended.
	disjoint bool
}

// NewSeries returns a series whose chunks can be searched, if they do not overlap.
func NewSeries(labels labelset.Set, chunks []Chunk) Series {
	s := Series{Labels: labels, Chunks: chunks, disjoint: true}
	for i := 1; i < len(chunks) && s.disjoint; i++ {
		s.disjoint = chunks[i].MinTime > chunks[i-1].MaxTime
	}
	return s
}

// since returns the chunks without some of those that end before a time.
func (s *Series) since(t int64) []Chunk {
	if !s.disjoint {
		return s.Chunks
	}
	first := len(s.Chunks) // from the end, since most requests are for the present
	for first > 0 && s.Chunks[first-1].MaxTime >= t {
		first--
	}
	return s.Chunks[first:]
}

// Bytes estimates the memory that the series holds.
func (s *Series) Bytes() int64 {
	const seriesHeader, point = 96, 16
	n := int64(seriesHeader + len(s.Labels) + point*cap(s.Tail.T))
	for _, c := range s.Chunks {
		n += c.Bytes()
	}
	return n
}

// Decoder decodes series into a buffer that it reuses.
type Decoder struct {
	points   Points
	iterator chunkenc.Iterator
}

// Decode returns a series' samples in [from, to], stale markers included. They are the caller's
// to change until the next call. It fails on a native histogram.
func (d *Decoder) Decode(s *Series, from, to int64) (Points, error) {
	d.points = d.points.Slice(0, 0)
	ordered, last := true, int64(math.MinInt64)
	for _, c := range s.since(from) {
		if c.MaxTime < from || c.MinTime > to {
			continue
		}
		if c.holdsHistograms() {
			return Points{}, fmt.Errorf("%s holds a native histogram: %w", s.Labels.Get(ir.MetricName), ErrUnsupported)
		}
		ordered, last = ordered && c.MinTime > last, c.MaxTime
		before := len(d.points.T)
		if err := d.appendChunk(c); err != nil {
			return Points{}, fmt.Errorf("decoding a chunk of %s: %w", s.Labels, err)
		}
		d.clip(before, c)
	}
	d.points = d.points.Append(s.Tail.Between(from, to))
	if !ordered {
		merged, err := Mixed{Points: d.points}.withoutOverlaps()
		if err != nil {
			return Points{}, fmt.Errorf("%s: %w", s.Labels, err)
		}
		d.points = merged.Points
	}
	return d.points.Between(from, to), nil
}

// Newest is [Decoder.Decode] for a caller who wants only the last sample. It may leave out earlier ones.
func (d *Decoder) Newest(s *Series, from, to int64) (Points, error) {
	for _, c := range slices.Backward(s.Chunks) {
		if c.MinTime > to {
			continue
		}
		points, err := d.Decode(s, max(from, c.MinTime), to)
		if err != nil || len(points.T) > 0 || c.MinTime <= from {
			return points, err
		}
		break
	}
	return d.Decode(s, from, to)
}

// clip drops the points from a position on that lie outside the times of their chunk.
func (d *Decoder) clip(position int, c Chunk) {
	added := d.points.Slice(position, len(d.points.T))
	if len(added.T) > 0 && (added.T[0] < c.MinTime || added.T[len(added.T)-1] > c.MaxTime) {
		d.points = d.points.Slice(0, position).Append(added.Between(c.MinTime, c.MaxTime))
	}
}

func (d *Decoder) appendChunk(c Chunk) error {
	if c.Encoding() == chunkenc.EncXOR && len(c.Data()) >= 2 {
		return appendXOR(&d.points, c.Data())
	}
	it, err := d.iterate(c)
	if err != nil {
		return err
	}
	for it.Next() == chunkenc.ValFloat {
		d.points.Add(it.At())
	}
	return it.Err()
}

func (d *Decoder) iterate(c Chunk) (chunkenc.Iterator, error) {
	if len(c.Data()) < 2 || c.holdsHistograms() && len(c.Data()) < 3 {
		return nil, errors.New("it has no header")
	}
	chunk, err := chunkenc.FromData(c.Encoding(), c.Data())
	if err != nil {
		return nil, err
	}
	if c.holdsHistograms() { // an iterator that is used again may write over what it has returned
		return chunk.Iterator(nil), nil
	}
	d.iterator = chunk.Iterator(d.iterator)
	return d.iterator, nil
}
