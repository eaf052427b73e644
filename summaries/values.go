package summaries

import (
	"math"
	"math/bits"
	"slices"

	"github.com/asapd/asapd/ir"
)

// ranked is some numbers, and NaNs beside them.
type ranked struct {
	numbers, nans uint64
	// pair gives the numbers of a rank and of the next, or twice the same if next is false.
	pair func(rank uint64, next bool) (below, above float64, err error)
}

// quantile applies a language's rule.
func (r ranked) quantile(fraction float64, rule Interpolation) (float64, error) {
	n := r.numbers + r.nans
	switch {
	case n == 0:
		return math.NaN(), nil
	case !(fraction >= 0 && fraction <= 1):
		return fraction * math.Inf(1), nil // PromQL's answer; SQL refuses such a fraction earlier
	}
	whole, share := math.Modf(fraction * float64(n-1))
	if rule == Discrete || rule == DiscreteDown {
		whole, share = max(math.Ceil(fraction*float64(n))-1, 0), 0
	}
	rank, down := int64(whole), rule == ContinuousDown || rule == DiscreteDown
	switch {
	case rule == PromQL:
		rank -= int64(r.nans)
	case down:
		rank = int64(n-1) - rank - int64(math.Ceil(share))
	}
	if rank < 0 || rank+int64(math.Ceil(share)) >= int64(r.numbers) {
		return math.NaN(), nil
	}
	below, above, err := r.pair(uint64(rank), share > 0)
	switch {
	case share == 0:
		return below, err
	case down:
		return above + float64(share*(below-above)), err
	case rule == PromQL:
		return float64(below*(1-share)) + float64(above*share), err
	}
	return below + float64(share*(above-below)), err
}

// values keeps every value. They are put in order only as far as a quantile needs.
type values struct{ all []float64 }

func (v *values) Add(x float64)  { v.all = append(v.all, x) }
func (v *values) Count() float64 { return float64(len(v.all)) }
func (v *values) Bytes() int     { return headerBytes + 8*cap(v.all) }

func (v *values) Merge(other Summary) error {
	o, ok := other.(*values)
	if !ok {
		return errOtherSketch
	}
	v.all = append(v.all, o.all...)
	return nil
}

func (v *values) Quantile(fraction float64, rule Interpolation) (float64, error) {
	numbers := slices.DeleteFunc(slices.Clone(v.all), math.IsNaN)
	return ranked{uint64(len(numbers)), uint64(len(v.all) - len(numbers)), func(rank uint64, next bool) (float64, float64, error) {
		if place(numbers, int(rank)); next {
			return numbers[rank], slices.Min(numbers[rank+1:]), nil
		}
		return numbers[rank], numbers[rank], nil
	}}.quantile(fraction, rule)
}

// place moves the number of rank k to all[k], with no smaller one after it. Where its pivots keep
// being bad, it sorts.
func place(all []float64, k int) {
	for tries := 2 * bits.Len(uint(len(all))); len(all) > 12 && tries > 0; tries-- {
		low, high := 0, len(all)-1
		a, b, c := all[low], all[high/2], all[high]
		for pivot := max(min(a, b), min(max(a, b), c)); low <= high; {
			for all[low] < pivot {
				low++
			}
			for all[high] > pivot {
				high--
			}
			if low <= high {
				all[low], all[high] = all[high], all[low]
				low, high = low+1, high-1
			}
		}
		switch {
		case k <= high:
			all = all[:high+1]
		case k >= low:
			all, k = all[low:], k-low
		default:
			return
		}
	}
	slices.Sort(all)
}

func (v *values) AppendBinary(b []byte) ([]byte, error) {
	return appendFloats(appendHeader(b, ir.Sketch{Family: ir.SortedValues}), v.all), nil
}

func (v *values) decode(r *reader) { v.all = r.floats() }
