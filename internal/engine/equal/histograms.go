package equal

import (
	"errors"
	"fmt"
	"math"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/series"
)

func histogramAt(s *series.Series, i int) *native.Histogram {
	if s == nil || i < s.From || i >= s.From+len(s.Values) {
		return nil
	}
	return s.Histogram(i - s.From)
}

// compareHistograms says how two series differ at an instant, if either has a native histogram there.
func (r Rule) compareHistograms(gotSeries, wantSeries *series.Series, i int) error {
	got, want := histogramAt(gotSeries, i), histogramAt(wantSeries, i)
	switch {
	case got == nil && want == nil:
		return nil
	case got == nil:
		return errors.New("should be a native histogram")
	case want == nil:
		return errors.New("should not be a native histogram")
	}
	counts := map[native.Bucket][2]float64{} // by bounds. Rounding may leave a trace in a bucket, or empty it
	largest := 0.0
	for side, h := range []*native.Histogram{got, want} {
		for b := range native.Buckets(h) {
			bounds := native.Bucket{Ends: b.Ends, Lower: b.Lower, Upper: b.Upper}
			both := counts[bounds]
			both[side] = b.Count
			counts[bounds] = both
			if r.Cancels && b.Count-b.Count == 0 {
				largest = max(largest, math.Abs(b.Count))
			}
		}
	}
	if !r.close(got.Count, want.Count, largest) || !r.close(got.Sum, want.Sum, largest) {
		return fmt.Errorf("has the count %v and the sum %v, and should have %v and %v", got.Count, got.Sum, want.Count, want.Sum)
	}
	for b, both := range counts {
		if !r.close(both[0], both[1], largest) {
			return fmt.Errorf("has %v between %v and %v, and should have %v", both[0], b.Lower, b.Upper, both[1])
		}
	}
	return nil
}
