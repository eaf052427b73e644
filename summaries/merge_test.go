package summaries

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/asapd/asapd/ir"
)

// checkMergeEncoded holds MergeEncoded to Decode and Merge, on two copies of a summary.
func checkMergeEncoded(t *testing.T, quick, plain Summary, data []byte) {
	t.Helper()
	part, want := Decode(data)
	if want == nil {
		want = plain.Merge(part)
	}
	if got := MergeEncoded(quick, data); (got == nil) != (want == nil) {
		t.Fatalf("%T: got the error %v, want %v", quick, got, want)
	}
	if _, top := quick.(*TopK); want == nil && !top && !bytes.Equal(encoded(t, quick), encoded(t, plain)) {
		t.Fatalf("%T: the two ways to merge differ", quick)
	}
}

func TestMergeEncodedIsDecodeAndMerge(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	odd := []float64{0, math.NaN(), math.Inf(1), math.Inf(-1), -2.5, 5e-324}
	for _, sketch := range []ir.Sketch{
		{Family: ir.DDSketch, Epsilon: 0.01}, {Family: ir.DDSketch, Epsilon: 0.2}, {Family: ir.HyperLogLog, Epsilon: 0.1, Delta: 0.1},
	} {
		for range 40 {
			quick, plain := must(New(sketch)), must(New(sketch))
			for range 6 {
				part, spread, kinds := must(New(sketch)), 3*r.Float64(), 1+r.IntN(len(odd))
				for range r.IntN(1 << r.IntN(15)) {
					x := math.Exp(spread * r.NormFloat64())
					if r.IntN(500) == 0 {
						x = odd[r.IntN(kinds)]
					}
					if q, ok := part.(Quantiles); ok {
						q.Add(x)
					} else {
						part.(Distinct).AddWord(math.Float64bits(x))
					}
				}
				checkMergeEncoded(t, quick, plain, encoded(t, part))
			}
		}
	}
}

func FuzzMergeEncoded(f *testing.F) {
	for _, s := range oneOfEach() {
		data := encoded(f, s)
		f.Add(data)
		f.Add(data[:len(data)-1])
		f.Add(append(data, 0))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		plain := oneOfEach()
		for i, quick := range oneOfEach() {
			checkMergeEncoded(t, quick, plain[i], data)
		}
	})
}
