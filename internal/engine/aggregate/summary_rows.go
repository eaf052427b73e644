package aggregate

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// Each function here gives a batch of rows to the summaries of one family.

func addNumbers(states []summaries.Quantiles, groups []int32, inputs []*vector.Vector) {
	summaries.AddNumbers(states, groups, vector.Values[float64](inputs[0]))
}

// addDistinct gives values that SQL calls equal one spelling.
func addDistinct(states []summaries.Distinct, groups []int32, inputs []*vector.Vector) {
	pair := func(a, b int64) string {
		return string(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(a)), uint64(b)))
	}
	switch v := inputs[0]; v.Kind() {
	case vector.Ints:
		summaries.AddWords(states, groups, vector.Values[int64](v))
	case vector.Texts:
		for i, x := range vector.Values[string](v)[:len(groups)] {
			states[groups[i]].AddText(x)
		}
	case vector.Floats:
		for i, x := range vector.Values[float64](v)[:len(groups)] {
			if math.IsNaN(x) {
				x = math.NaN()
			} else if x == 0 {
				x = 0
			}
			states[groups[i]].AddWord(math.Float64bits(x))
		}
	case vector.Bools:
		for i, x := range vector.Values[bool](v)[:len(groups)] {
			states[groups[i]].AddWord(uint64(vector.Bit(x)))
		}
	case vector.Wides:
		for i, x := range vector.Values[vector.Wide](v)[:len(groups)] {
			states[groups[i]].AddText(pair(x.HighBits(), int64(x.LowBits())))
		}
	case vector.Numbers:
		for i, x := range vector.Values[vector.Number](v)[:len(groups)] {
			states[groups[i]].AddText(x.Key())
		}
	case vector.Intervals:
		for i, x := range vector.Values[vector.Interval](v)[:len(groups)] {
			states[groups[i]].AddText(pair(vector.Span(x)))
		}
	}
}

// borrow returns bytes as a text, for a summary that copies what it keeps.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func addDistinctRows(states []summaries.Distinct, groups []int32, inputs []*vector.Vector) {
	var key []byte
	for i, g := range groups {
		key = key[:0]
		for _, v := range inputs {
			key = vector.AppendKey(key, v, i)
		}
		states[g].AddText(borrow(key))
	}
}

func addPairs(states []*summaries.Covariance, groups []int32, inputs []*vector.Vector) {
	ys, xs := pairsOf(inputs)
	for i, g := range groups {
		states[g].Add(ys[i], xs[i])
	}
}

func addFrequencies(states []*summaries.Frequencies, groups []int32, inputs []*vector.Vector) {
	var key, value []byte
	for i, g := range groups {
		key = vector.AppendKey(key[:0], inputs[0], i)
		states[g].Add(key, func() []byte {
			value = vector.AppendValue(value[:0], inputs[0], i)
			return value
		})
	}
}

// addWeights takes the keys and then the weight, which is not NULL.
func addWeights(states []*summaries.TopK, groups []int32, inputs []*vector.Vector) {
	keys, weights := inputs[:len(inputs)-1], vector.Values[float64](inputs[len(inputs)-1])
	var key []byte
	for i, g := range groups {
		key = key[:0]
		for _, v := range keys {
			key = vector.AppendValue(key, v, i)
		}
		_ = states[g].Add(borrow(key), weights[i]) // a bad weight spoils only the answers that read its group
	}
}

// firstRows takes the value and then what it is ordered by. It encodes only each group's best row of a batch.
func firstRows(by []ir.SortKey) func([]*summaries.First, []int32, []*vector.Vector) {
	var (
		best       []int32 // for each group, one more than its best row, or 0
		key, value []byte
	)
	return func(states []*summaries.First, groups []int32, inputs []*vector.Vector) {
		best = vector.Extended(best, len(states))
		compare := order.Compare(by, inputs[1:], inputs[1:])
		for i, g := range groups {
			if best[g] == 0 || compare(int32(i), best[g]-1) < 0 {
				best[g] = int32(i) + 1
			}
		}
		for _, g := range groups {
			if best[g] == 0 {
				continue
			}
			row := int(best[g] - 1)
			best[g] = 0
			key = order.AppendKey(key[:0], by, inputs[1:], row)
			if states[g].Beats(key) {
				value = vector.AppendValue(value[:0], inputs[0], row)
				states[g].Set(key, value)
			}
		}
	}
}
