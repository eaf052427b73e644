package aggregate

import (
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

func newCount(ir.Measure) Folder {
	return &fold[int64, int64]{
		update: func(counts []int64, groups []int32, _ []*vector.Vector) {
			if len(counts) == 1 {
				counts[0] += int64(len(groups))
				return
			}
			for _, g := range groups {
				counts[g]++
			}
		},
		combine: func(into, from *int64) { *into += *from },
		finish:  func(count *int64) (int64, bool, error) { return *count, true, nil },
	}
}

// newSum makes a sum or an average.
func newSum(m ir.Measure) Folder {
	from := m.Args[0].Type()
	switch {
	case from.Kind.IsFloat():
		return newFloatSum(m)
	case from.Kind == ir.Interval:
		return newIntervalSum(m)
	case m.Type.Kind == ir.Numeric:
		return newNumericSum(m)
	case vector.KindOfType(m.Type) == vector.Wides:
		return exactFold(func(_ *exactSum, total vector.Wide) (vector.Wide, bool) {
			return total, kernel.FitsDigits(total, m.Type.Precision)
		}, m.Type)
	}
	return exactFold(func(s *exactSum, _ vector.Wide) (int64, bool) {
		return int64(s.low), int64(s.high) == int64(s.low)>>63
	}, m.Type)
}

// exactSum has 192 bits, so only the total can overflow, whatever the order of the rows.
type exactSum struct {
	low, high, top uint64
	count          int64
}

func (s *exactSum) add(low, high, top uint64, count int64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, low, 0)
	s.high, carry = bits.Add64(s.high, high, carry)
	s.top, _ = bits.Add64(s.top, top, carry)
	s.count += count
}

func (s *exactSum) merge(other *exactSum) { s.add(other.low, other.high, other.top, other.count) }

func addExact(sums []exactSum, groups []int32, args []*vector.Vector) {
	if args[0].Kind() == vector.Wides {
		for i, w := range vector.Values[vector.Wide](args[0])[:len(groups)] {
			sums[groups[i]].add(w.LowBits(), uint64(w.HighBits()), uint64(w.HighBits()>>63), 1)
		}
		return
	}
	for i, x := range vector.Values[int64](args[0])[:len(groups)] {
		sums[groups[i]].add(uint64(x), uint64(x>>63), uint64(x>>63), 1)
	}
}

func exactFold[R vector.Element](convert func(s *exactSum, total vector.Wide) (result R, fits bool), t ir.Type) Folder {
	return &fold[exactSum, R]{
		update:  addExact,
		combine: (*exactSum).merge,
		finish: func(s *exactSum) (result R, ok bool, err error) {
			if s.count == 0 {
				return result, false, nil
			}
			result, ok = convert(s, decimal128.New(int64(s.high), s.low))
			if !ok || int64(s.top) != int64(s.high)>>63 {
				err = kernel.OutOfRange(t)
			}
			return result, true, err
		},
	}
}

type floatSum struct {
	sum      float64
	count    int64
	infinite bool // an input was, so an infinite sum is no overflow
}

func newFloatSum(m ir.Measure) Folder {
	f := &fold[floatSum, float64]{
		update: func(sums []floatSum, groups []int32, args []*vector.Vector) {
			for i, x := range vector.Values[float64](args[0])[:len(groups)] {
				s := &sums[groups[i]]
				s.sum, s.count = s.sum+x, s.count+1
				if !finite(x) {
					s.infinite = true
				}
			}
		},
		combine: func(into, from *floatSum) {
			*into = floatSum{into.sum + from.sum, into.count + from.count, into.infinite || from.infinite}
		},
		finish: func(s *floatSum) (float64, bool, error) {
			result := s.sum
			if m.Fn == ir.Avg {
				result /= float64(max(s.count, 1))
			} else if m.Type.Kind == ir.Float32 {
				result = float64(float32(result))
			}
			if !finite(result) && !s.infinite {
				return 0, false, kernel.OutOfRange(m.Type)
			}
			return result, s.count > 0, nil
		},
	}
	if m.Fn == ir.Sum {
		f.initial.sum = math.Copysign(0, -1) // so that a sum of -0 keeps its sign
	}
	return f
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

type intervalSum struct {
	sum   pgtime.Interval
	count int64
	err   error
}

func (s *intervalSum) add(other *intervalSum) {
	if s.count += other.count; other.err != nil {
		s.err = other.err
	}
	if s.err == nil {
		s.sum, s.err = s.sum.Plus(other.sum)
	}
}

func newIntervalSum(m ir.Measure) Folder {
	return &fold[intervalSum, vector.Interval]{
		update: func(sums []intervalSum, groups []int32, args []*vector.Vector) {
			for i, x := range vector.Values[vector.Interval](args[0]) {
				sums[groups[i]].add(&intervalSum{sum: x, count: 1})
			}
		},
		combine: (*intervalSum).add,
		finish: func(s *intervalSum) (vector.Interval, bool, error) {
			if m.Fn == ir.Avg && s.count > 0 && s.err == nil {
				s.sum, s.err = s.sum.Over(float64(s.count))
			}
			return s.sum, s.count > 0, s.err
		},
	}
}
