package aggregate

import (
	"cmp"
	"math/big"
	"math/bits"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/ir"
)

// number returns the sum as the digits of a decimal with that scale.
func (s *exactSum) number(scale int) vector.Number {
	if int64(s.high) == int64(s.low)>>63 && s.top == s.high {
		return pgnumeric.FromScaled(int64(s.low), scale)
	}
	n := big.NewInt(int64(s.top))
	for _, word := range []uint64{s.high, s.low} {
		n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(word))
	}
	return pgnumeric.FromBig(n, scale)
}

// numberSum adds up numerics, and keeps the first overflow for the end.
type numberSum struct {
	total vector.Number
	count int64
	err   error
}

func (s *numberSum) add(other *numberSum) {
	total, err := s.total.Add(other.total)
	*s = numberSum{total, s.count + other.count, cmp.Or(s.err, other.err, err)}
}

// newNumericSum makes a sum of numerics, or an average of any exact numbers.
func newNumericSum(m ir.Measure) Folder {
	finish := func(s *numberSum) (vector.Number, bool, error) {
		if m.Fn == ir.Sum || s.count == 0 || s.err != nil {
			return s.total, s.count > 0, s.err
		}
		mean, err := s.total.Div(pgnumeric.FromScaled(s.count, 0))
		return mean, true, err
	}
	from := m.Args[0].Type()
	if from.Kind != ir.Numeric {
		return &fold[exactSum, vector.Number]{
			update:  addExact,
			combine: (*exactSum).merge,
			finish: func(s *exactSum) (vector.Number, bool, error) {
				return finish(&numberSum{total: s.number(int(from.Scale)), count: s.count})
			},
		}
	}
	return &fold[numberSum, vector.Number]{
		update: func(sums []numberSum, groups []int32, args []*vector.Vector) {
			for i, x := range vector.Values[vector.Number](args[0])[:len(groups)] {
				sums[groups[i]].add(&numberSum{total: x, count: 1})
			}
		},
		combine: (*numberSum).add,
		finish:  finish,
	}
}

// powerSums are the exact sums of some numbers and of their squares.
type powerSums[S exactSum | numberSum] struct{ values, squares S }

// newNumericSpread makes a variance or a standard deviation that loses no digit on the way.
func newNumericSpread(m ir.Measure) Folder {
	from := m.Args[0].Type()
	if vector.KindOfType(from) == vector.Ints {
		return newIntSpread(m.Fn, int(from.Scale))
	}
	var scratch vector.Vector
	return &fold[powerSums[numberSum], vector.Number]{
		update: func(states []powerSums[numberSum], groups []int32, args []*vector.Vector) {
			for i, x := range kernel.AsNumbers(args[0], from, &scratch)[:len(groups)] {
				square, err := x.Mul(x)
				states[groups[i]].values.add(&numberSum{total: x, count: 1})
				states[groups[i]].squares.add(&numberSum{total: square, err: err})
			}
		},
		combine: func(into, from *powerSums[numberSum]) {
			into.values.add(&from.values)
			into.squares.add(&from.squares)
		},
		finish: func(s *powerSums[numberSum]) (vector.Number, bool, error) {
			result, ok, err := kernel.Spread(m.Fn.Name, s.values.count, s.values.total, s.squares.total)
			return result, ok, cmp.Or(s.values.err, s.squares.err, err)
		},
	}
}

func newIntSpread(fn *ir.AggregateFunction, scale int) Folder {
	return &fold[powerSums[exactSum], vector.Number]{
		update: func(states []powerSums[exactSum], groups []int32, args []*vector.Vector) {
			for i, x := range vector.Values[int64](args[0])[:len(groups)] {
				size := uint64(max(x, -x))
				high, low := bits.Mul64(size, size)
				states[groups[i]].values.add(uint64(x), uint64(x>>63), uint64(x>>63), 1)
				states[groups[i]].squares.add(low, high, 0, 1)
			}
		},
		combine: func(into, from *powerSums[exactSum]) {
			into.values.merge(&from.values)
			into.squares.merge(&from.squares)
		},
		finish: func(s *powerSums[exactSum]) (vector.Number, bool, error) {
			return kernel.Spread(fn.Name, s.values.count, s.values.number(scale), s.squares.number(2*scale))
		},
	}
}
