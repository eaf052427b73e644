package engine

import (
	"math"
	"math/bits"
	"slices"

	"github.com/asapd/asapd/internal/engine/vector"
)

// runtimeFilter tells most of the values of an integer column that a join's build side lacks. It has a bit for
// each value of a narrow range of keys; a wide range is folded by a hash, so some other values pass.
type runtimeFilter struct {
	column          int
	least, greatest int64
	bits            []uint64
	multiplier      uint64
	shift           uint
	density         float64 // the share of bits set: a guess at the share of rows that pass
}

func newRuntimeFilter(keys *vector.Vector) runtimeFilter {
	const alwaysExact, bitsPerKey = 1 << 23, 16
	f := runtimeFilter{least: math.MaxInt64, greatest: math.MinInt64, multiplier: 1}
	values := vector.Values[int64](keys)
	for i, x := range values {
		if !keys.IsNull(i) {
			f.least, f.greatest = min(f.least, x), max(f.greatest, x)
		}
	}
	if f.least > f.greatest {
		f.least, f.greatest = 0, 0
	}
	last := uint64(f.greatest - f.least)
	if last > max(alwaysExact, 4*bitsPerKey*uint64(len(values))) {
		f.multiplier, f.shift = 0x9e3779b97f4a7c15, uint(bits.LeadingZeros64(bitsPerKey*uint64(len(values))))
		last = math.MaxUint64 >> f.shift
	}
	f.bits = make([]uint64, last/64+1)
	for i, x := range values {
		if !keys.IsNull(i) {
			bit := uint64(x-f.least) * f.multiplier >> f.shift
			f.bits[bit/64] |= 1 << (bit % 64)
		}
	}
	for _, word := range f.bits {
		f.density += float64(bits.OnesCount64(word)) / (float64(last) + 1)
	}
	return f
}

// selector returns one worker's function from a batch to the rows that pass. It gives up for a while
// whenever nearly all do.
func (f *runtimeFilter) selector() func(*vector.Batch) ([]int32, error) {
	const restBatches = 16
	var rows []int32
	resting := 0
	return func(b *vector.Batch) ([]int32, error) {
		if resting > 0 {
			resting--
			return vector.All(b.Rows), nil
		}
		rows = vector.Sized(rows, b.Rows)
		kept := f.selectRows(rows, vector.Values[int64](b.Columns[f.column]))
		if kept > b.Rows/8*7 && b.Rows >= 64 {
			resting = restBatches
			return vector.All(b.Rows), nil
		}
		return rows[:kept], nil
	}
}

// selectRows need not look at NULLs: they match nothing, so they may pass or not.
func (f *runtimeFilter) selectRows(rows []int32, values []int64) (kept int) {
	words, least, multiplier, shift := f.bits, f.least, f.multiplier, f.shift&63
	for i, x := range values {
		rows[kept] = int32(i)
		if bit := uint64(x-least) * multiplier >> shift; bit/64 < uint64(len(words)) {
			kept += int(words[bit/64] >> (bit % 64) & 1)
		}
	}
	return kept
}

// moved returns the runtime filters whose column is also a column of an input. to gives its position there, or -1.
func moved(filters []runtimeFilter, to func(column int) int) []runtimeFilter {
	out := slices.Clone(filters)
	for i := range out {
		out[i].column = to(out[i].column)
	}
	return slices.DeleteFunc(out, func(f runtimeFilter) bool { return f.column < 0 })
}
