package summaries

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

const (
	maxKLLWidth = 1 << 18
	minLevel    = 16
	maxLevels   = 53
)

// kllWidth returns the top level's size. The rank error is a sum of coin flips whose deviation is
// about 1.05/width; this allows for 1.5/width, under Hoeffding's tail.
func kllWidth(s ir.Sketch) float64 {
	return max(minLevel, math.Ceil(1.5*math.Sqrt(2*math.Log(2/s.Delta))/s.Epsilon))
}

// kll keeps a sample in levels, where an item of level h stands for 2^h values. All but the lowest are sorted.
type kll struct {
	sketch      ir.Sketch
	width       int
	levels      [][]float64
	room        int // how many values may be added before the size is looked at again
	count, nans uint64
	// coin is stirred with the data, so that summaries that will be merged do not flip alike.
	coin uint64
}

func (k *kll) Add(x float64) {
	if k.count++; math.IsNaN(x) {
		k.nans++
		return
	}
	k.levels[0] = append(k.levels[0], x)
	if k.room--; k.room < 0 {
		k.compress()
	}
}

// compress halves the lowest levels that are over their size, until the whole is not.
func (k *kll) compress() {
	for {
		full, size := -1, float64(k.width)
		k.room = 0
		for h, level := range slices.Backward(k.levels) {
			capacity := max(minLevel, int(size))
			if h == 0 { // a wide lowest level makes halving rare, and only lessens the error
				capacity = max(capacity, min(k.width, 128))
			}
			if k.room, size = k.room+capacity-len(level), size*2/3; len(level) > capacity {
				full = h
			}
		}
		if k.room >= 0 {
			return
		}
		k.halve(full)
	}
}

func (k *kll) halve(h int) {
	if h+1 == len(k.levels) {
		k.levels = append(k.levels, nil)
	}
	level := k.levels[h]
	if h == 0 {
		sortValues(level)
	}
	k.coin = mix(k.coin + k.count + math.Float64bits(level[len(level)/2]))
	left := len(level) % 2
	picked := level[left:left]
	for i := left + int(k.coin>>63); i < len(level); i += 2 {
		picked = append(picked, level[i])
	}
	k.join(h+1, picked)
	if k.levels[h] = level[:left]; h > 0 || cap(level) > k.width {
		k.levels[h] = append([]float64(nil), level[:left]...)
	}
}

// join adds sorted values to a level above the lowest.
func (k *kll) join(h int, more []float64) {
	if len(more) > 0 {
		both := make([]float64, len(k.levels[h])+len(more))
		mergeSorted(both, k.levels[h], more)
		k.levels[h] = both
	}
}

func (k *kll) Count() float64 { return float64(k.count) }

func (k *kll) Bytes() int {
	bytes := 2 * headerBytes
	for _, level := range k.levels {
		bytes += 24 + 8*cap(level)
	}
	return bytes
}

func (k *kll) Merge(other Summary) error {
	o, ok := other.(*kll)
	if !ok || o.sketch != k.sketch {
		return errOtherSketch
	}
	for h, level := range o.levels {
		if h == len(k.levels) {
			k.levels = append(k.levels, nil)
		}
		if h == 0 {
			k.levels[0] = append(k.levels[0], level...)
		} else {
			k.join(h, level)
		}
	}
	k.count, k.nans, k.coin = k.count+o.count, k.nans+o.nans, mix(k.coin)+o.coin
	k.compress()
	return nil
}

func (k *kll) Quantile(fraction float64, rule Interpolation) (float64, error) {
	type item struct {
		value float64
		level int
	}
	var items []item
	for h, level := range k.levels {
		for _, x := range level {
			items = append(items, item{x, h})
		}
	}
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.value, b.value) })
	return ranked{k.count - k.nans, k.nans, func(rank uint64, next bool) (below, above float64, err error) {
		i, seen := 0, uint64(1)<<items[0].level
		for ; seen <= rank; seen += 1 << items[i].level {
			i++
		}
		if below, above = items[i].value, items[i].value; next && seen == rank+1 {
			above = items[i+1].value
		}
		if next && len(k.levels) > 1 && (math.IsInf(below, 0) || math.IsInf(above, 0)) { // blending gives NaN, which has no rank near
			err = ErrAssumption
		}
		return below, above, err
	}}.quantile(fraction, rule)
}

func (k *kll) AppendBinary(b []byte) ([]byte, error) {
	b = binary.LittleEndian.AppendUint64(appendHeader(b, k.sketch), k.coin)
	b = binary.AppendUvarint(binary.AppendUvarint(b, k.nans), uint64(len(k.levels)))
	for _, level := range k.levels {
		b = appendFloats(b, level)
	}
	return b, nil
}

func (k *kll) decode(r *reader) {
	k.coin, k.nans = r.word(), r.count()
	k.count, k.levels = k.nans, make([][]float64, r.length(1))
	r.require(len(k.levels) > 0 && len(k.levels) <= maxLevels)
	for h := range k.levels {
		if k.levels[h] = r.floats(); h > 0 {
			slices.Sort(k.levels[h])
		}
		k.count += uint64(len(k.levels[h])) << h
		r.require(len(k.levels[h]) <= maxCount>>h && k.count <= maxCount && !slices.ContainsFunc(k.levels[h], math.IsNaN))
	}
}
