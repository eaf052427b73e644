package summaries

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/asapd/asapd/ir"
)

// mergedInParts fills summaries one after another, and merges their encodings.
func mergedInParts[S Summary](t *testing.T, sketch ir.Sketch, parts int, fill func(S)) S {
	t.Helper()
	whole := newSummary(sketch).(S)
	for range parts {
		part := newSummary(sketch).(S)
		fill(part)
		encoded, err := part.AppendBinary(nil)
		if err = cmp.Or(err, MergeEncoded(whole, encoded)); err != nil {
			t.Fatal(err)
		}
		if _, err := Decode(encoded[:len(encoded)-1]); err == nil {
			t.Fatal("an encoding that was cut short is read")
		}
	}
	return whole
}

func TestLeadersAreTheTrueOnesOrGiveUp(t *testing.T) {
	const k, epsilon = 10, 0.01
	answered, refused := 0, 0
	for seed := range uint64(60) {
		r, truth := rand.New(rand.NewPCG(seed, 1)), map[string]float64{}
		skew, rows := []float64{1, 0.8, 0.5, 0}[seed%4], []int{3, 700, 12_000}[seed%3]
		whole := mergedInParts(t, ir.Sketch{Family: ir.SpaceSaving}, 1+r.IntN(12), func(part *TopK) {
			for range rows {
				key, weight := strconv.Itoa(r.IntN(1e6)), float64(1+r.IntN(1+int(seed%5)))
				if r.Float64() < skew {
					key = strconv.Itoa(int(math.Pow(1e6, r.Float64())))
				}
				truth[key] += weight
				if err := part.Add(key, weight); err != nil {
					t.Fatal(err)
				}
			}
			part.Keep(StoredKeys)
		})
		leaders, err := whole.Leaders(k, epsilon)
		if errors.Is(err, ErrAssumption) {
			refused++
			continue
		}
		answered++
		weights := slices.Sorted(maps.Values(truth))
		slices.Reverse(weights)
		items := leaders.Items()
		if n := len(items); n < min(k, len(truth)) || n < len(weights) && weights[n] == weights[n-1] {
			t.Errorf("seed %d: %d leaders leave out one of the first %d, or a tie", seed, n, k)
		}
		for i, item := range items {
			if want := weights[i]; truth[item.Key] != want || math.Abs(item.Least-want) > epsilon*want {
				t.Errorf("seed %d: place %d has %+v, which weighs %v; want %v", seed, i, item, truth[item.Key], want)
			}
		}
	}
	if answered < 20 || refused < 5 {
		t.Errorf("%d were answered and %d refused", answered, refused)
	}
}

func TestANegativeWeightSpoilsEveryMergeOfItsSummary(t *testing.T) {
	weight := 1.0
	whole := mergedInParts(t, ir.Sketch{Family: ir.SpaceSaving}, 3, func(part *TopK) {
		_ = part.Add("a", 5)
		_ = part.Add("b", weight)
		weight = -weight
	})
	if _, err := whole.Leaders(1, 0.5); !errors.Is(err, ErrAssumption) {
		t.Errorf("got %v", err)
	}
}

func TestMergedMomentsKeepTheirDigitsFarFromZero(t *testing.T) {
	for _, offset := range []float64{0, 1e9, -1e15} {
		r := rand.New(rand.NewPCG(1, 2))
		var n, sum, squares int64
		whole := mergedInParts(t, ir.Sketch{Family: ir.Moments}, 500, func(part *Covariance) {
			for range r.IntN(40) {
				i := r.Int64N(10)
				n, sum, squares = n+1, sum+i, squares+i*i
				part.Add(offset+float64(i), offset+float64(i))
			}
		})
		want, _ := big.NewRat(n*squares-sum*sum, n*n).Float64()
		if got, ok := whole.Statistic(ir.VarPop.Name); !ok || math.Abs(got/want-1) > 1e-12 {
			t.Errorf("around %g the variance is %v; want %v", offset, got, want)
		}
	}
}
