package sketches

import (
	"math"
	"strconv"

	"github.com/apache/datasketches-go/common"
	"github.com/apache/datasketches-go/frequencies"

	"github.com/asapd/asapd/summaries"
)

var keys = func() (all [1 << 16]string) {
	for i := range all {
		all[i] = "/api/route/" + strconv.Itoa(i)
	}
	return all
}()

// keyOf turns the values into keys of falling popularity.
func keyOf(x float64) string { return keys[int(10*x)%len(keys)] }

// weightError returns the largest error in a key's count, as a share of all the values.
func weightError(values []float64, estimate func(key string) float64) func() (float64, error) {
	return func() (most float64, _ error) {
		counts := map[string]float64{}
		for _, x := range values {
			counts[keyOf(x)]++
		}
		for key, count := range counts {
			most = max(most, math.Abs(estimate(key)-count))
		}
		return most / float64(len(values)), nil
	}
}

// heavyHitters returns our top-k summary and its peer.
func heavyHitters(values []float64) ([]contender, error) {
	const slots = 512 // the fewest for 1%, by DataSketches' own rule
	ours, err := summaries.NewTopK(epsilon)
	if err != nil {
		return nil, err
	}
	theirs, err := frequencies.NewFrequencyItemsSketchWithMaxMapSize[string](slots, common.ItemSketchStringHasher{}, common.ItemSketchStringSerDe{})
	if err != nil {
		return nil, err
	}
	return []contender{
		{
			"top-k, asapd", func(x float64) { _ = ours.Add(keyOf(x), 1) }, func() ([]byte, error) { return ours.AppendBinary(nil) }, // the weight is valid
			weightError(values, func(key string) float64 {
				top, _ := ours.Top(slots)
				for _, item := range top {
					if item.Key == key {
						return item.Most
					}
				}
				return 0
			}),
			func(other sketch) error { return ours.Merge(other.ours) }, sketch{ours: ours},
		},
		{
			"top-k, apache/datasketches-go", func(x float64) { _ = theirs.Update(keyOf(x)) }, theirs.ToSlice, // likewise
			weightError(values, func(key string) float64 { count, _ := theirs.GetEstimate(key); return float64(count) }),
			func(other sketch) error { _, err := theirs.Merge(other.heavy); return err }, sketch{heavy: theirs},
		},
	}, nil
}
