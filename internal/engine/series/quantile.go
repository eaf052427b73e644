package series

import (
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/prometheus/prometheus/util/almost"
)

// outOfRange gives the result for a fraction that is not in [0, 1].
func (e *Evaluator) outOfRange(q float64) (result float64, out bool) {
	if q >= 0 && q <= 1 {
		return 0, false
	}
	e.warn("a quantile is not between 0 and 1")
	return q * math.Inf(1), true
}

// quantile interpolates in values that are sorted with NaN first.
func (e *Evaluator) quantile(sorted []float64, q float64) float64 {
	if result, out := e.outOfRange(q); out {
		return result
	}
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	if part == 0 && !e.env.AlwaysBlends {
		return below
	}
	return below*(1-part) + above*part
}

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
	rank := q * buckets[top].count
	i := sort.Search(top, func(i int) bool { return buckets[i].count >= rank })
	if i == top {
		return buckets[top-1].bound
	}
	var floor bucket
	if i > 0 {
		floor = buckets[i-1]
	} else if buckets[0].bound <= 0 {
		return buckets[0].bound
	}
	return floor.bound + (buckets[i].bound-floor.bound)*((rank-floor.count)/(buckets[i].count-floor.count))
}

// makeCumulative levels the dips that scraping at slightly different times leaves in the counts.
func (e *Evaluator) makeCumulative(buckets []bucket) {
	const rounding = 1e-12
	level := buckets[0].count
	for i := 1; i < len(buckets); i++ {
		count := buckets[i].count
		switch {
		case count < level, !e.env.TinyBucketsCount && !(count-level > 4*rounding*math.Abs(count)) && almost.Equal(level, count, rounding):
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

// histograms applies f to the buckets that a group's rows make at each instant.
func (e *Evaluator) histograms(count, parameter cellFunc, le textFunc, f func([]bucket, float64) float64) reducer {
	return func(w *worker, s *slab, out Column, live []float64) {
		type bounded struct {
			bound float64
			row   Row
		}
		var order []bounded
		for j := range s.rows {
			if bound, err := strconv.ParseFloat(le(&s.rows[j]), 64); err == nil && !math.IsNaN(bound) {
				order = append(order, bounded{bound, s.rows[j]})
			} else {
				e.warn("a bucket's le label is missing or malformed")
			}
		}
		slices.SortStableFunc(order, func(a, b bounded) int { return compareRanked(ranked{value: a.bound}, ranked{value: b.bound}) })
		sorted := slab{from: s.from, to: s.to}
		for _, b := range order {
			sorted.rows = append(sorted.rows, b.row)
		}
		var buckets []bucket
		eachInstant(w, &sorted, count, parameter, func(i int, rows []int, counts []float64, q float64) {
			buckets = buckets[:0]
			for k, j := range rows {
				if last := len(buckets) - 1; last >= 0 && buckets[last].bound == order[j].bound {
					buckets[last].count += counts[k] // le="1" and le="1.0" are one bucket
				} else {
					buckets = append(buckets, bucket{order[j].bound, counts[k]})
				}
			}
			set(out, live, i, f(buckets, q))
		})
	}
}
