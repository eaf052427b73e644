// Package promsim is a Prometheus in this process: Prometheus's own engine over samples in memory,
// behind enough of its HTTP API to be an upstream. The demo runs on it, and tests compare with it.
package promsim

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/asapd/asapd/internal/engine/samples"
)

// Storage holds series. It is safe for concurrent use.
type Storage struct {
	mu     sync.RWMutex
	series []stored
	byName map[string][]int // in the order of their labels
}

type stored struct {
	labels labels.Labels
	points samples.Mixed
}

// Add adds series without samples, and returns the number of the first.
func (s *Storage) Add(all ...labels.Labels) (first int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string][]int{}
	}
	first = len(s.series)
	for _, l := range all {
		for _, name := range []string{l.Get("__name__"), ""} {
			at, _ := slices.BinarySearchFunc(s.byName[name], l, func(i int, l labels.Labels) int { return labels.Compare(s.series[i].labels, l) })
			s.byName[name] = slices.Insert(s.byName[name], at, len(s.series))
		}
		s.series = append(s.series, stored{labels: l})
	}
	return first
}

// Append adds a sample to a series, or replaces the one at its time. It may be out of order.
func (s *Storage) Append(series int, t int64, v float64) { s.put(series, t, v, nil) }

// AppendHistogram is Append for a native histogram, which must not be changed afterwards.
func (s *Storage) AppendHistogram(series int, t int64, h *histogram.FloatHistogram) {
	s.put(series, t, 0, h)
}

func (s *Storage) put(series int, t int64, v float64, h *histogram.FloatHistogram) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.series[series].points
	if n := len(p.T); n == 0 || t > p.T[n-1] {
		p.Add(t, v, h)
		return
	}
	changed := samples.Mixed{}.Append(p.Between(math.MinInt64, t-1)) // a copy, for readers
	changed.Add(t, v, h)
	*p = changed.Append(p.Between(t+1, math.MaxInt64))
}

// DropBefore forgets the samples older than a time.
func (s *Storage) DropBefore(t int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.series {
		s.series[i].points = s.series[i].points.Between(t, 1<<62)
	}
}

// Rewrite replaces the samples of each series of floats. The function must not change those that it is given.
func (s *Storage) Rewrite(with func(labels.Labels, samples.Points) samples.Points) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.series {
		if one := &s.series[i]; len(one.points.H) == 0 {
			one.points.Points = with(one.labels, one.points.Points)
		}
	}
}

// Snapshot returns a storage that keeps showing the samples that there are now.
func (s *Storage) Snapshot() *Storage {
	s.mu.RLock()
	defer s.mu.RUnlock()
	c := &Storage{series: slices.Clone(s.series), byName: map[string][]int{}}
	for name, list := range s.byName {
		c.byName[name] = slices.Clone(list)
	}
	return c
}

func (s *Storage) find(from, to int64, matchers []*labels.Matcher) (found []stored) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	name := ""
	for _, m := range matchers {
		if m.Name == "__name__" && m.Type == labels.MatchEqual {
			name = m.Value
		}
	}
	for _, i := range s.byName[name] {
		one := s.series[i]
		if slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches(one.labels.Get(m.Name)) }) {
			continue
		}
		if one.points = one.points.Between(from, to); len(one.points.T) > 0 {
			found = append(found, one)
		}
	}
	return found
}

// Querier implements [storage.Queryable].
func (s *Storage) Querier(from, to int64) (storage.Querier, error) {
	return querier{storage.NoopQuerier(), s, from, to}, nil
}

type querier struct {
	storage.Querier
	storage  *Storage
	from, to int64
}

func (q querier) Select(_ context.Context, _ bool, hints *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	if hints != nil {
		q.from, q.to = hints.Start, hints.End
	}
	return &seriesSet{all: q.storage.find(q.from, q.to, matchers), at: -1}
}

type seriesSet struct {
	all []stored
	at  int
}

func (s *seriesSet) Next() bool                      { s.at++; return s.at < len(s.all) }
func (s *seriesSet) At() storage.Series              { return &s.all[s.at] }
func (*seriesSet) Err() error                        { return nil }
func (*seriesSet) Warnings() annotations.Annotations { return nil }

func (s *stored) Labels() labels.Labels { return s.labels }

func (s *stored) Iterator(chunkenc.Iterator) chunkenc.Iterator {
	return &iterator{Mixed: s.points, at: -1}
}

type iterator struct {
	samples.Mixed
	at int
}

func (it *iterator) kind() chunkenc.ValueType {
	switch {
	case it.at >= len(it.T):
		return chunkenc.ValNone
	case len(it.H) > 0 && it.H[it.at] != nil:
		return chunkenc.ValFloatHistogram
	}
	return chunkenc.ValFloat
}

func (it *iterator) Next() chunkenc.ValueType { it.at++; return it.kind() }

// milliseconds also tells go vet that Seek is not io.Seeker's.
type milliseconds = int64

func (it *iterator) Seek(t milliseconds) chunkenc.ValueType {
	for it.at = max(it.at, 0); it.at < len(it.T) && it.T[it.at] < t; {
		it.at++
	}
	return it.kind()
}

func (it *iterator) At() (int64, float64) { return it.T[it.at], it.V[it.at] }
func (it *iterator) AtT() int64           { return it.T[it.at] }
func (*iterator) AtST() int64             { return 0 }
func (*iterator) Err() error              { return nil }

func (*iterator) AtHistogram(*histogram.Histogram) (int64, *histogram.Histogram) { return 0, nil }

func (it *iterator) AtFloatHistogram(into *histogram.FloatHistogram) (int64, *histogram.FloatHistogram) {
	if into == nil {
		into = &histogram.FloatHistogram{}
	}
	it.H[it.at].CopyTo(into)
	return it.T[it.at], into
}
