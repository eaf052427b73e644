package samples

import (
	"math"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"pgregory.net/rapid"
)

func same(a, b Points) bool {
	return slices.Equal(a.T, b.T) && slices.EqualFunc(a.V, b.V, func(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) })
}

func TestXORDecodesWhatPrometheusEncodes(t *testing.T) {
	gaps := rapid.OneOf(rapid.Just[int64](15_000), rapid.Int64Range(14_990, 15_010), rapid.Int64Range(1, 1<<21), rapid.Int64Range(1, 1<<40),
		rapid.SampledFrom([]int64{15_000 + 1<<13, 15_001 + 1<<13, 15_000 - 1<<13, 15_001 - 1<<13, 15_000 + 1<<16, 15_000 + 1<<19}))
	values := rapid.OneOf(rapid.Just(1.0), rapid.Map(rapid.IntRange(0, 5000), func(i int) float64 { return float64(i) }), rapid.Map(rapid.Uint64(), math.Float64frombits))
	rapid.Check(t, func(t *rapid.T) {
		var want, got Points
		at := rapid.Int64Range(-1<<42, 1<<42).Draw(t, "start")
		for range rapid.IntRange(1, 60).Draw(t, "count") {
			at += gaps.Draw(t, "gap")
			want.Add(at, values.Draw(t, "value"))
		}
		data := Compress(want).Data()
		if err := appendXOR(&got, data); err != nil || !same(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
		if cut := len(data) - 2; cut >= 2 && appendXOR(&got, data[:cut]) == nil {
			t.Fatal("a chunk that was cut short was decoded")
		}
	})
}

func FuzzXOR(f *testing.F) {
	f.Add(Compress(Points{T: []int64{1, 16, 30, 99_999}, V: []float64{1, 1, 2.5, math.Pi}}).Data())
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want Points
		if len(data) < 2 || appendXOR(&got, data) != nil {
			return
		}
		chunk, _ := chunkenc.FromData(chunkenc.EncXOR, data)
		it := chunk.Iterator(nil)
		for it.Next() == chunkenc.ValFloat {
			want.Add(it.At())
		}
		if it.Err() == nil && !same(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
