package series

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTidyQuantilesEqualThePlainOnes(t *testing.T) {
	const instants = 40
	random := rand.New(rand.NewPCG(1, 2))
	odd := []float64{Absent, math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), -3}
	count := func(_ *worker, r *Row) []float64 { return r.Live }
	accepted := 0
	for range 2000 {
		h := &histogram{slab: slab{to: instants}}
		level, bound := make([]float64, instants), float64(random.IntN(4)-2)
		for j, buckets := 0, 1+random.IntN(6); j < buckets; j++ {
			for i := range level {
				level[i] += []float64{0, 1, 1, random.Float64(), level[i] * 1e-12 * 5 * random.Float64(), -0.01}[random.IntN(6)]
			}
			cells := slices.Clone(level)
			cells[random.IntN(instants)] = odd[random.IntN(len(odd))]
			if bound += float64(min(1, random.IntN(20))); j == buckets-1 && random.IntN(20) > 0 {
				bound = math.Inf(1)
			}
			h.rows, h.bounds = append(h.rows, Row{Live: cells}), append(h.bounds, bound)
		}
		q := []float64{0, 0.5, 1, 1.5, random.Float64(), random.Float64()}[random.IntN(6)]
		fraction := func(w *worker, r *Row) []float64 { return fill(w.take(len(r.Live)), q) }
		e := NewEvaluator(Env{Semantics: Semantics{TinyBucketsCount: random.IntN(2) == 0}})
		got, want := fill(make([]float64, instants), Absent), fill(make([]float64, instants), Absent)
		if !e.tidyQuantiles(&worker{}, h, count, fraction, Column{Cells: got}, got) {
			continue
		}
		accepted++
		h.each(&worker{}, count, fraction, e.bucketQuantile, Column{Cells: want}, want)
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }) {
			t.Fatalf("the %v quantile of %v over %v\n got %v\nwant %v", q, h.rows, h.bounds, got, want)
		}
	}
	if accepted < 500 {
		t.Errorf("only %d histograms were tidy", accepted)
	}
}
