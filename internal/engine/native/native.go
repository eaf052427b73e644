// Package native computes with native histograms as PromQL does, on Prometheus's own model/histogram.
//
// Histograms are shared among series, states and requests, so no function here changes one that it is given.
// The operations are done in Prometheus's order, because a last bit can move a quantile across empty buckets.
package native

import (
	"math"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser/posrange"

	"github.com/asapd/asapd/summaries"
)

// Histogram is one sample or cell.
type Histogram = histogram.FloatHistogram

// Warning is an error for which Prometheus would add a warning to its answer.
type Warning string

func (w Warning) Error() string { return string(w) }

// The warnings. A function that returns one may still return its result.
const (
	ErrMixed        Warning = "floats and native histograms meet"
	ErrIncompatible Warning = "native histograms with custom and with exponential buckets meet"
	ErrNotCounter   Warning = "a native histogram is a gauge, and is taken for a counter"
	ErrNotGauge     Warning = "a native histogram is a counter, and is taken for a gauge"
	ErrResetInSum   Warning = "native histograms are added just as one of them is reset"
)

// Under histogram_count, histogram_sum and histogram_avg, and only there, Prometheus warns of a sum of samples
// of which one follows a reset. A state does not know what will read it, so its cells carry that along in these
// hints. To model/histogram they mean that nothing is known of a reset.
const (
	afterReset histogram.CounterResetHint = 16 + iota
	summedAtReset
	gaugeSummedAtReset
)

func hasReset(h *Histogram) bool { return h.CounterResetHint >= afterReset }

func isGauge(h *Histogram) bool {
	return h.CounterResetHint == histogram.GaugeType || h.CounterResetHint == gaugeSummedAtReset
}

// markSum gives a sum the hint that follows from its terms: whether one is a gauge, and whether one has a reset.
func markSum(sum *Histogram, gauge, reset bool) *Histogram {
	switch {
	case gauge && reset:
		sum.CounterResetHint = gaugeSummedAtReset
	case reset:
		sum.CounterResetHint = summedAtReset
	}
	return sum
}

func withHint(h *Histogram, hint histogram.CounterResetHint) *Histogram {
	shallow := *h
	shallow.CounterResetHint = hint
	return &shallow
}

// MarkResets replaces each of a series' samples that follows a reset by one that says so. Floats are nil.
func MarkResets(samples []*Histogram) {
	var last *Histogram
	for i, h := range samples {
		if h == nil {
			continue
		}
		if last != nil && !isGauge(h) && h.DetectReset(last) {
			samples[i] = withHint(h, afterReset)
		}
		last = h
	}
}

// Detached returns a histogram that says nothing of the sample before it, for when that may be another one.
func Detached(h *Histogram) *Histogram {
	if h == nil || h.CounterResetHint == histogram.GaugeType || h.CounterResetHint == histogram.UnknownCounterReset {
		return h
	}
	if isGauge(h) {
		return withHint(h, histogram.GaugeType)
	}
	return withHint(h, histogram.UnknownCounterReset)
}

// Same reports whether two histograms have the same counts, whichever empty buckets each has.
func Same(a, b *Histogram) bool {
	if a == nil || b == nil {
		return a == b
	}
	sameTotals := math.Float64bits(a.Count) == math.Float64bits(b.Count) && math.Float64bits(a.Sum) == math.Float64bits(b.Sum)
	return sameTotals && a.Copy().Compact(0).Equals(b.Copy().Compact(0))
}

// Bytes estimates the memory that some histograms hold, of which any may be nil. Custom bounds are shared.
func Bytes(all []*Histogram) int64 {
	const word = 8
	bytes := word * len(all)
	for _, h := range all {
		if h == nil {
			continue
		}
		spare := cap(h.PositiveBuckets) - len(h.PositiveBuckets) + cap(h.PositiveSpans) - len(h.PositiveSpans)
		bytes += h.Size() + word*spare
		if h.UsesCustomBuckets() {
			bytes -= word * len(h.CustomValues)
		}
	}
	return int64(bytes)
}

// Quantile is histogram_quantile.
func Quantile(h *Histogram, q float64) float64 {
	result, _ := promql.HistogramQuantile(q, h, "", posrange.PositionRange{}) // it adds only infos
	return result
}

// Fraction is histogram_fraction.
func Fraction(h *Histogram, lower, upper float64) float64 {
	result, _ := promql.HistogramFraction(lower, upper, h, "", posrange.PositionRange{}) // likewise
	return result
}

// Totals returns the count and the sum of a histogram's observations.
func Totals(h *Histogram) (count, sum float64, warning error) {
	if h.CounterResetHint >= summedAtReset {
		warning = ErrResetInSum
	}
	return h.Count, h.Sum, warning
}

// Variance is histogram_stdvar. It takes each observation to be in the middle of its bucket.
func Variance(h *Histogram) float64 {
	mean := h.Sum / h.Count
	var squares summaries.Sum
	for b := range Buckets(h) {
		middle := math.Copysign(math.Sqrt(b.Lower*b.Upper), b.Upper)
		if h.UsesCustomBuckets() {
			middle = (b.Lower + b.Upper) / 2
		} else if b.Lower <= 0 && b.Upper >= 0 {
			middle = 0
		}
		squares = squares.Add(b.Count * (middle - mean) * (middle - mean))
	}
	return squares.Value() / h.Count
}
