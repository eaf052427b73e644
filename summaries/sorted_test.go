package summaries

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortingAndMergingEqualTheStandardSort(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	some := func() []float64 {
		values := make([]float64, r.IntN(1<<r.IntN(11)))
		for i := range values {
			values[i] = []float64{float64(r.IntN(9) - 4), r.NormFloat64(), math.Inf(r.IntN(2) - 1), math.Copysign(0, -1)}[r.IntN(4)]
		}
		want := slices.Sorted(slices.Values(values))
		if sortValues(values); !slices.Equal(values, want) {
			t.Fatalf("sorting gives %v, want %v", values, want)
		}
		return values
	}
	for range 1000 {
		a, b := some(), some()
		want, got := slices.Sorted(slices.Values(slices.Concat(a, b))), make([]float64, len(a)+len(b))
		if mergeSorted(got, a, b); !slices.Equal(got, want) {
			t.Fatalf("merging gives %v, want %v", got, want)
		}
	}
}
