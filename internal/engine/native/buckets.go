package native

import (
	"errors"
	"iter"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"
)

// Bucket is a bucket as Prometheus's HTTP API shows it.
type Bucket struct {
	Ends                int // which are included: 0 the upper, 1 the lower, 2 neither, 3 both
	Lower, Upper, Count float64
}

// listedSchema marks a histogram that was read from the HTTP API. Its counts are its positive buckets,
// and its custom values are the ends and both bounds of each.
const listedSchema = -1000

const valuesPerBucket = 3

// Listed returns the histogram of which the HTTP API showed some buckets. That does not tell custom buckets from
// exponential ones, nor the bounds of the empty ones, so it can be kept and shown again, but not computed with.
func Listed(count, sum float64, buckets []Bucket) *Histogram {
	h := &Histogram{Schema: listedSchema, Count: count, Sum: sum}
	h.PositiveBuckets = make([]float64, len(buckets))
	h.CustomValues = make([]float64, 0, valuesPerBucket*len(buckets))
	for i, b := range buckets {
		h.PositiveBuckets[i] = b.Count
		h.CustomValues = append(h.CustomValues, float64(b.Ends), b.Lower, b.Upper)
	}
	return h
}

// IsListed reports whether a histogram, which may be nil, is from [Listed].
func IsListed(h *Histogram) bool { return h != nil && h.Schema == listedSchema }

// Buckets yields the buckets that are not empty, from the lowest up.
func Buckets(h *Histogram) iter.Seq[Bucket] {
	return func(yield func(Bucket) bool) {
		if IsListed(h) {
			for i, count := range h.PositiveBuckets {
				values := h.CustomValues[valuesPerBucket*i:]
				if !yield(Bucket{int(values[0]), values[1], values[2], count}) {
					return
				}
			}
			return
		}
		for it := h.AllBucketIterator(); it.Next(); {
			b := it.At()
			if b.Count != 0 && !yield(Bucket{endsOf(b), b.Lower, b.Upper, b.Count}) {
				return
			}
		}
	}
}

func endsOf(b histogram.Bucket[float64]) int {
	switch {
	case b.LowerInclusive && b.UpperInclusive:
		return 3
	case b.LowerInclusive:
		return 1
	case b.UpperInclusive:
		return 0
	}
	return 2
}

// Encode returns a histogram as the message of Prometheus's remote write 1.0.
func Encode(h *Histogram) ([]byte, error) {
	message := prompb.FromFloatHistogram(0, h)
	return message.Marshal()
}

var errMalformed = errors.New("a native histogram is malformed")

// Decode reads what Encode wrote. The counts may be anything that arithmetic gives, so only their layout is checked.
func Decode(data []byte) (*Histogram, error) {
	var message prompb.Histogram
	if message.Unmarshal(data) != nil || !message.IsFloatHistogram() {
		return nil, errMalformed
	}
	h := message.ToFloatHistogram()
	if IsListed(h) && len(h.CustomValues) == valuesPerBucket*len(h.PositiveBuckets) {
		return h, nil
	}
	layout := Histogram{
		Schema: h.Schema, CustomValues: h.CustomValues, PositiveSpans: h.PositiveSpans, NegativeSpans: h.NegativeSpans,
		PositiveBuckets: make([]float64, len(h.PositiveBuckets)), NegativeBuckets: make([]float64, len(h.NegativeBuckets)),
	}
	if layout.Validate() != nil {
		return nil, errMalformed
	}
	return h, nil
}
