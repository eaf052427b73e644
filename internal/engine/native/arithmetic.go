package native

import (
	"errors"

	"github.com/prometheus/prometheus/model/histogram"
)

// ErrOverflow says that an average would have to be taken from an infinite sum.
var ErrOverflow = errors.New("a sum of native histograms overflows")

// Sum adds histograms up, with compensation for rounding. Its zero value is empty.
type Sum struct {
	total, lost *Histogram
	count       float64
	hasReset    bool
	err         error
}

// Add adds a term.
func (s *Sum) Add(h *Histogram) {
	s.count++
	s.hasReset = s.hasReset || hasReset(h)
	switch {
	case s.err != nil:
	case s.total == nil:
		s.total = h.Copy()
	default:
		s.lost, _, _, s.err = s.total.KahanAdd(h, s.lost)
	}
}

// IsEmpty reports whether nothing was added.
func (s *Sum) IsEmpty() bool { return s.count == 0 }

// Total returns the sum of one or more terms. Nothing may be added after it.
func (s *Sum) Total() (*Histogram, error) {
	if s.err != nil {
		return nil, ErrIncompatible
	}
	if s.lost == nil {
		return s.total, nil
	}
	gauge := isGauge(s.total)
	if _, _, _, err := s.total.Add(s.lost); err != nil {
		return nil, ErrIncompatible
	}
	s.total.CounterResetHint = hintOfSum(gauge, s.hasReset)
	return s.total, nil
}

// Mean is Total for the average.
func (s *Sum) Mean() (*Histogram, error) {
	if s.err == nil && s.lost != nil {
		if s.total.HasOverflow() {
			return nil, ErrOverflow
		}
		s.total.Div(s.count)
		s.lost.Div(s.count)
	}
	return s.Total()
}

func hintOfSum(gauge, reset bool) histogram.CounterResetHint {
	switch {
	case gauge:
		return histogram.GaugeType
	case reset:
		return summedAtReset
	}
	return histogram.UnknownCounterReset
}

// Plus returns a + b.
func Plus(a, b *Histogram) (*Histogram, error) {
	sum, _, _, err := a.Copy().Add(b)
	if err != nil {
		return nil, ErrIncompatible
	}
	sum.CounterResetHint = hintOfSum(isGauge(sum), hasReset(a) || hasReset(b))
	return sum.Compact(0), nil
}

// Minus returns a - b.
func Minus(a, b *Histogram) (*Histogram, error) {
	difference, _, _, err := a.Copy().Sub(b)
	if err != nil {
		return nil, ErrIncompatible
	}
	difference.CounterResetHint = histogram.GaugeType
	if hasReset(a) || hasReset(b) { // a gauge cannot carry it along
		err = ErrResetInSum
	}
	return difference.Compact(0), err
}

// Change returns what rate and increase, or for a gauge delta, extrapolate from two or more samples.
// The result is the caller's to change.
func Change(samples []*Histogram, counter bool) (_ *Histogram, warning error) {
	first, last := samples[0], samples[len(samples)-1]
	if !counter {
		if !isGauge(first) || !isGauge(last) {
			warning = ErrNotGauge
		}
		return finish(last.Copy(), first, nil, warning)
	}
	for _, h := range samples {
		if isGauge(h) {
			warning = ErrNotCounter
		}
	}
	if second := samples[1]; second.DetectReset(first) { // then not even the first one's buckets matter
		first = &Histogram{Schema: second.Schema, CustomValues: second.CustomValues}
	}
	var beforeResets []*Histogram
	coarsest, before := first.Schema, first
	for _, h := range samples[1:] {
		if h.UsesCustomBuckets() != first.UsesCustomBuckets() {
			return nil, ErrIncompatible
		}
		if h.DetectReset(before) {
			beforeResets = append(beforeResets, before)
		}
		coarsest = min(coarsest, h.Schema)
		before = h
	}
	change, err := last.CopyToSchema(coarsest)
	if err != nil {
		return nil, err
	}
	return finish(change, first, beforeResets, warning)
}

// finish turns a copy of the last sample into the change since the first.
func finish(change, first *Histogram, beforeResets []*Histogram, warning error) (*Histogram, error) {
	if _, _, _, err := change.Sub(first); err != nil {
		return nil, ErrIncompatible
	}
	for _, lost := range beforeResets {
		if _, _, _, err := change.Add(lost); err != nil {
			return nil, ErrIncompatible
		}
	}
	change.CounterResetHint = histogram.GaugeType
	return change.Compact(0), warning
}
