package series

import (
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/prometheus/prometheus/util/almost"
)

// bucket counts the observations up to a bound.
type bucket struct{ bound, count float64 }

// bucketQuantile interpolates in a classic histogram whose bounds rise. It changes the counts.
func (e *Evaluator) bucketQuantile(buckets []bucket, q float64) float64 {
	if result, out := e.outOfRange(q); out {
		return result
	}
	top := len(buckets) - 1
	if top < 1 || !math.IsInf(buckets[top].bound, 1) {
		return math.NaN()
	}
	e.makeCumulative(buckets)
	if buckets[top].count == 0 {
		return math.NaN()
	}
	rank := float64(q * buckets[top].count)
	i := sort.Search(top, func(i int) bool { return buckets[i].count >= rank })
	var floor bucket
	if i > 0 {
		floor = buckets[i-1]
	}
	return interpolate(floor, buckets[i], rank, i == 0, i == top)
}

// interpolate finds a rank in the bucket that holds it. The floor of the first bucket is zero.
func interpolate(floor, b bucket, rank float64, first, last bool) float64 {
	switch {
	case last:
		return floor.bound
	case first && b.bound <= 0:
		return b.bound
	}
	return floor.bound + (b.bound-floor.bound)*((rank-floor.count)/(b.count-floor.count))
}

// bucketRounding is the relative difference below which two buckets count the same.
const bucketRounding = 1e-12

// makeCumulative levels the dips that scraping at slightly different times leaves in the counts.
func (e *Evaluator) makeCumulative(buckets []bucket) {
	level := buckets[0].count
	for i := 1; i < len(buckets); i++ {
		count := buckets[i].count
		switch {
		case count < level, !e.env.TinyBucketsCount && !(count-level > 4*bucketRounding*math.Abs(count)) && almost.Equal(level, count, bucketRounding):
			buckets[i].count = level
		case count == count || !e.env.TinyBucketsCount: // the older rule steps over a NaN
			level = count
		}
	}
}

// bucketFraction returns the share of a classic histogram's observations between two values.
func bucketFraction(buckets []bucket, lower, upper float64) float64 {
	top := buckets[len(buckets)-1]
	if !math.IsInf(top.bound, 1) || top.count == 0 || math.IsNaN(lower) || math.IsNaN(upper) {
		return math.NaN()
	}
	if lower >= upper {
		return 0
	}
	upTo := func(v float64) float64 {
		if rank := rankOf(buckets, v); !(rank > top.count) {
			return rank
		}
		return top.count
	}
	return (upTo(upper) - upTo(lower)) / top.count
}

// rankOf interpolates how many observations are below a value.
func rankOf(buckets []bucket, v float64) float64 {
	var floor bucket
	if buckets[0].bound <= 0 {
		floor.bound = math.Inf(-1)
	}
	for _, b := range buckets {
		switch {
		case v <= floor.bound:
			return floor.count
		case v < b.bound && math.IsInf(floor.bound, -1):
			return b.count
		case v < b.bound:
			return floor.count + (b.count-floor.count)*(v-floor.bound)/(b.bound-floor.bound)
		}
		floor = b
	}
	return floor.count
}

// histogram is a slab's rows in the order of their bounds.
type histogram struct {
	slab
	bounds []float64
}

func (e *Evaluator) histogramOf(s *slab, le textFunc) *histogram {
	var order []ranked
	for j := range s.rows {
		if bound, err := strconv.ParseFloat(le(&s.rows[j]), 64); err == nil && !math.IsNaN(bound) {
			order = append(order, ranked{value: bound, row: j})
		} else {
			e.warn("a bucket's le label is missing or malformed")
		}
	}
	slices.SortFunc(order, compareRanked)
	h := &histogram{slab{make([]Row, len(order)), s.from, s.to}, make([]float64, len(order))}
	for j, o := range order {
		h.rows[j], h.bounds[j] = s.rows[o.row], o.value
	}
	return h
}

// each applies f to the buckets that the rows make at each instant.
func (h *histogram) each(w *worker, count, parameter cellFunc, f func([]bucket, float64) float64, out Column, live []float64) {
	var buckets []bucket
	eachInstant(w, &h.slab, count, parameter, func(i int, rows []int, counts []float64, q float64) {
		buckets = buckets[:0]
		for k, j := range rows {
			if last := len(buckets) - 1; last >= 0 && buckets[last].bound == h.bounds[j] {
				buckets[last].count += counts[k] // le="1" and le="1.0" are one bucket
			} else {
				buckets = append(buckets, bucket{h.bounds[j], counts[k]})
			}
		}
		set(out, live, i, f(buckets, q))
	})
}

func (e *Evaluator) histogramFractions(count, lower cellFunc, upper float64, le textFunc) reducer {
	return func(w *worker, s *slab, out Column, live []float64) {
		e.histogramOf(s, le).each(w, count, lower, func(b []bucket, lower float64) float64 { return bucketFraction(b, lower, upper) }, out, live)
	}
}

func (e *Evaluator) histogramQuantiles(count, fraction cellFunc, le textFunc) reducer {
	return func(w *worker, s *slab, out Column, live []float64) {
		if h := e.histogramOf(s, le); !e.tidyQuantiles(w, h, count, fraction, out, live) {
			h.each(w, count, fraction, e.bucketQuantile, out, live)
		}
	}
}
