package summaries

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/asapd/asapd/ir"
)

func TestASketchFromBucketsEqualsOneFromValues(t *testing.T) {
	sketch, r := ir.Sketch{Family: ir.DDSketch, Epsilon: 0.01}, rand.New(rand.NewPCG(1, 1))
	direct, buckets := newDDSketch(sketch.Epsilon), []Bucket(nil)
	for _, x := range []float64{math.Inf(-1), -7, 0, 0.5, 3, 1e9, math.Inf(1), math.NaN()} {
		b := Bucket{Number: direct.bucket(math.Abs(x)), Count: 20 + r.Uint64N(100), Least: x}
		for range b.Count {
			direct.Add(x)
		}
		buckets = append(buckets, b)
	}
	counted, err := FromBuckets(sketch, buckets, 1e9)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := direct.AppendBinary(nil)
	if got, _ := counted.AppendBinary(nil); !bytes.Equal(got, want) {
		t.Error("the two sketches differ")
	}
	buckets[1].Number++
	if _, err := FromBuckets(sketch, buckets, 1e9); err == nil {
		t.Error("a value was taken in another's bucket")
	}
}
