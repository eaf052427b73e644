package summaries

import (
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/asapd/asapd/ir"
)

func TestDistinctBounds(t *testing.T) {
	for _, sketch := range []ir.Sketch{
		{Family: ir.DistinctSet}, {Family: ir.HyperLogLog, Epsilon: 0.01, Delta: 0.01},
		{Family: ir.HyperLogLog, Epsilon: 0.05, Delta: 0.01}, {Family: ir.HyperLogLog, Epsilon: 0.061, Delta: 0.1},
	} {
		misses, trials := 0, 0
		for _, distribution := range distributions {
			for seed := range uint64(24) {
				r := rand.New(rand.NewPCG(seed, 3))
				next, parts, seen := distribution(r), make([]Distinct, 1+r.IntN(6)), map[int64]bool{}
				for i := range parts {
					parts[i] = must(New(sketch)).(Distinct)
				}
				for range 1 + r.IntN([]int{300, 20_000, 50_000}[seed%3]) {
					word, part := int64(math.Float64bits(next())+seed<<40), r.IntN(len(parts))
					if seen[word] = true; seed%4 == 0 {
						parts[part].AddText(strconv.FormatInt(word, 10))
					} else {
						AddWords(parts, []int32{int32(part)}, []int64{word})
					}
				}
				if trials++; math.Abs(float64(throughBytes(t, parts).Estimate())/float64(len(seen))-1) > sketch.Epsilon {
					misses++
				}
			}
		}
		if float64(misses) > sketch.Delta*float64(trials) {
			t.Errorf("%v: %d of %d counts are off by more than epsilon", sketch, misses, trials)
		}
	}
}

func TestHyperLogLogOnConsecutiveNumbers(t *testing.T) {
	sketch := ir.Sketch{Family: ir.HyperLogLog, Epsilon: 0.01, Delta: 0.01}
	h := must(New(sketch)).(Distinct)
	for n, check := uint64(1), uint64(1); n <= 1<<23; n++ {
		if h.AddWord(n); n == check {
			check *= 2
			if got := h.Estimate(); math.Abs(float64(got)/float64(n)-1) > sketch.Epsilon {
				t.Errorf("estimates %d of %d", got, n)
			}
			if want := ExpectedBytes(sketch, float64(n)); math.Abs(float64(h.Bytes())/want-1) > 0.25 {
				t.Errorf("%d values take %d bytes, and %v were expected", n, h.Bytes(), want)
			}
		}
	}
}

func TestTopKBounds(t *testing.T) {
	const epsilon = 0.02
	for name, distribution := range distributions {
		for seed := range uint64(15) {
			r := rand.New(rand.NewPCG(seed, 4))
			next, parts, weights, total := distribution(r), make([]*TopK, 1+r.IntN(8)), map[string]float64{}, 0.0
			for i := range parts {
				parts[i] = must(NewTopK(epsilon))
			}
			for range 5000 {
				key, weight := strconv.FormatFloat(next(), 'g', 3, 64), float64(r.IntN(10))
				if weights[key], total = weights[key]+weight, total+weight; parts[r.IntN(len(parts))].Add(key, weight) != nil {
					t.Fatal("refuses", weight)
				}
			}
			top, others := throughBytes(t, parts).Top(math.MaxInt)
			for _, item := range top {
				if w := weights[item.Key]; w < item.Least || w > item.Most || item.Most-item.Least > epsilon*total {
					t.Fatalf("%s: %v, for a weight of %v in %v", name, item, w, total)
				}
				delete(weights, item.Key)
			}
			for key, w := range weights {
				if w > others || others > epsilon*total {
					t.Fatalf("%s: %s weighs %v of %v, and is left out with a bound of %v", name, key, w, total, others)
				}
			}
		}
	}
	if err := must(NewTopK(epsilon)).Add("a", -1); !errors.Is(err, ErrAssumption) {
		t.Errorf("a negative weight gives %v", err)
	}
}

func TestAccumulatorsInParts(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 5))
		var (
			sum, partSum         Sum
			moments, partMoments Moments
			run, partRun         Run
			all                  []float64
			resets, lost         float64
		)
		exact := new(big.Float).SetPrec(2000)
		for i, n := 0, 2+r.IntN(100); i < n; i++ {
			x := 1e9 + float64(r.IntN(20))/10
			if i > 0 && x < all[i-1] {
				resets, lost = resets+1, lost+all[i-1]
			}
			term := math.Ldexp(r.NormFloat64(), r.IntN(40))
			all, partSum, partMoments = append(all, x), partSum.Add(term), partMoments.Merge(MomentsOf(x))
			if exact.Add(exact, big.NewFloat(term)); partRun.Count == 0 {
				partRun = RunOf(int64(i), x)
			} else {
				partRun.Add(x)
			}
			if r.IntN(5) == 0 || i == n-1 {
				run.Extend(&partRun)
				sum, moments, partSum, partMoments, partRun = sum.Merge(partSum), moments.Merge(partMoments), Sum{}, Moments{}, Run{}
			}
		}
		if want, _ := exact.Float64(); sum.Value() != want {
			t.Errorf("seed %d: the sum is %v, want %v", seed, sum.Value(), want)
		}
		if want := stat.PopVariance(all, nil); math.Abs(moments.Variance()-want) > 1e-5*want+1e-9 {
			t.Errorf("seed %d: the variance is %v, want %v", seed, moments.Variance(), want)
		}
		if run.Resets != resets || math.Abs(run.BeforeResets-lost) > 1e-12*lost || run.First != all[0] || run.Last != all[len(all)-1] {
			t.Errorf("seed %d: %+v, want %v resets from %v", seed, run, resets, lost)
		}
	}
	if got := (Sum{}).Add(math.Inf(1)).Add(1).Value(); !math.IsInf(got, 1) || Least(math.NaN(), 1) != 1 || Greatest(1, math.NaN()) != 1 {
		t.Errorf("an infinite sum is %v, or NaN wins a comparison", got)
	}
}
