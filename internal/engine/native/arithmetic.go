package native

import (
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
)

// Sum adds histograms up, with compensation for rounding.
func Sum(terms []*Histogram) (*Histogram, error) { return sumOver(terms, 1) }

// Mean returns the average of one or more histograms.
func Mean(terms []*Histogram) (*Histogram, error) {
	count := float64(len(terms))
	mean, err := sumOver(terms, count)
	if err != nil || !overflows(mean) {
		return mean, err
	}
	shares := make([]*Histogram, len(terms))
	for i, h := range terms {
		shares[i] = Over(h, count)
	}
	return Sum(shares)
}

func overflows(sum *Histogram) bool {
	return sum.HasOverflow() || math.IsNaN(sum.Sum) || math.IsNaN(sum.Count)
}

func sumOver(terms []*Histogram, divisor float64) (_ *Histogram, err error) {
	total := terms[0].Copy()
	if len(terms) == 1 {
		return total, nil
	}
	var lost *Histogram
	for _, h := range terms[1:] {
		lost, _, _, err = total.KahanAdd(h, lost)
		if err != nil {
			return nil, ErrIncompatible
		}
	}
	if _, _, _, err := total.Div(divisor).Add(lost.Div(divisor)); err != nil {
		return nil, ErrIncompatible
	}
	return markSum(total, slices.ContainsFunc(terms, isGauge), slices.ContainsFunc(terms, hasReset)), nil
}

// Plus returns a + b.
func Plus(a, b *Histogram) (*Histogram, error) {
	sum, _, _, err := a.Copy().Add(b)
	if err != nil {
		return nil, ErrIncompatible
	}
	return markSum(sum.Compact(0), isGauge(a) || isGauge(b), hasReset(a) || hasReset(b)), nil
}

// Minus returns a - b.
func Minus(a, b *Histogram) (*Histogram, error) {
	difference, _, _, err := a.Copy().Sub(b)
	if err != nil {
		return nil, ErrIncompatible
	}
	difference.CounterResetHint = histogram.GaugeType
	return markSum(difference.Compact(0), true, hasReset(a) || hasReset(b)), nil
}

// Times returns a histogram multiplied by a number.
func Times(h *Histogram, factor float64) *Histogram { return keepReset(h.Copy().Mul(factor), h) }

// Over returns a histogram divided by a number.
func Over(h *Histogram, divisor float64) *Histogram { return keepReset(h.Copy().Div(divisor), h) }

// keepReset restores what is lost when a negative factor makes a gauge of a sum.
func keepReset(scaled, h *Histogram) *Histogram {
	return markSum(scaled, isGauge(scaled), h.CounterResetHint >= summedAtReset)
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
