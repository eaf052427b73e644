package series

import (
	"math"
	"sort"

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
