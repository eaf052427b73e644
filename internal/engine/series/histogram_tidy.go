package series

import (
	"math"
	"slices"
)

// tidyQuantiles computes what [Evaluator.bucketQuantile] does, a bucket at a time instead of an
// instant at a time. It declines unless each bound has one row, over all the instants. An instant
// whose counts dip, nearly tie or are missing is left to the plain way.
func (e *Evaluator) tidyQuantiles(w *worker, h *histogram, count, fraction cellFunc, out Column, live []float64) bool {
	top, n := len(h.rows)-1, h.to-h.from
	if top < 1 || top >= untidy || n == 0 || !math.IsInf(h.bounds[top], 1) || slices.ContainsFunc(h.rows[0].Live, IsAbsent) {
		return false
	}
	counts := make([][]float64, len(h.rows))
	for j := range h.rows {
		r := &h.rows[j]
		if len(r.Live) != n || j > 0 && h.bounds[j] == h.bounds[j-1] {
			return false
		}
		if counts[j] = count(w, r); &counts[j][0] != &r.Live[0] && slices.ContainsFunc(r.Live, IsAbsent) {
			return false // otherwise an absent count is a NaN, which fails every comparison below
		}
	}
	fractions := fraction(w, &h.rows[0])
	if q := fractions[0]; !(q >= 0 && q <= 1) || slices.ContainsFunc(fractions, func(other float64) bool { return other != q }) {
		return false
	}
	marks := make([]uint32, n) // how many buckets are below the rank, and the flag untidy
	for j := range top {
		markBuckets(marks, counts[j], counts[j+1], counts[top], fractions[0])
	}
	var buckets []bucket
	for i, mark := range marks {
		if total := counts[top][i]; mark < untidy && total > 0 {
			var floor bucket
			if mark > 0 {
				floor = bucket{h.bounds[mark-1], counts[mark-1][i]}
			}
			set(out, live, i, interpolate(floor, bucket{h.bounds[mark], counts[mark][i]}, float64(fractions[0]*total), mark == 0, int(mark) == top))
			continue
		}
		buckets = buckets[:0]
		for j := range h.rows {
			if !IsAbsent(h.rows[j].Live[i]) {
				buckets = append(buckets, bucket{h.bounds[j], counts[j][i]})
			}
		}
		set(out, live, i, e.bucketQuantile(buckets, fractions[0]))
	}
	return true
}

const untidy = 1 << 16

// markBuckets counts the instants at which a bucket is below the rank, and flags those at which the
// next is neither clearly above it nor the same.
func markBuckets(marks []uint32, counts, next, totals []float64, q float64) {
	counts, next, totals = counts[:len(marks)], next[:len(marks)], totals[:len(marks)]
	for i, count := range counts {
		var below, rises, same uint32
		if count < q*totals[i] {
			below = 1
		}
		rise := next[i] - count
		if rise > 4*bucketRounding*math.Abs(next[i]) {
			rises = untidy
		}
		if math.Float64bits(next[i]) == math.Float64bits(count) && count-count == 0 {
			same = untidy
		}
		marks[i] = (marks[i] + below) | (untidy &^ (rises | same))
	}
}
