package summaries

import (
	"errors"
	"math"

	"github.com/asapd/asapd/ir"
)

// MostKept is how many values a DDSketch keeps as they are. Only more can be given to [FromBuckets].
const MostKept = fewValues

// BucketScale returns the s with which a DDSketch gives a normal number of the biased exponent e and the
// fraction f the bucket ⌊(e + f(4-f)(1/3))s⌋.
func BucketScale(s ir.Sketch) float64 { return newDDSketch(s.Epsilon).scale }

// Bucket is the values of one sign in one bucket of a DDSketch, or else all the zeros, NaNs, subnormal
// numbers, or infinities of one sign.
type Bucket struct {
	Number int // of a bucket
	Count  uint64
	Least  float64
}

// FromBuckets returns the DDSketch of values that another engine has counted. greatest is the greatest finite one.
func FromBuckets(s ir.Sketch, all []Bucket, greatest float64) (Quantiles, error) {
	d := newDDSketch(s.Epsilon)
	for _, b := range all {
		odd, side, size := d.odd, &d.positive, math.Abs(b.Least)
		if d.file(b.Least); b.Least < 0 {
			side = &d.negative
		}
		for kind, before := range odd {
			d.odd[kind] = before + (d.odd[kind]-before)*b.Count
		}
		if d.count += b.Count; d.lost || d.odd != odd {
			continue
		}
		if d.bucket(size) != b.Number {
			return nil, errors.New("the other engine numbers a sketch's buckets differently")
		}
		side.counts[b.Number-side.first], d.lost = uint32(b.Count), b.Count > math.MaxUint32
	}
	if d.count <= fewValues {
		return nil, errors.New("so few values must be added one by one")
	}
	d.greatest = max(d.greatest, greatest)
	return d, nil
}
