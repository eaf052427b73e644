package aggregate

import (
	"math"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// moments are means and sums of products of the distances from them. Unlike sums of squares, they
// lose no digits where the spread is small beside the mean. A function of one argument has x = y.
type moments struct {
	n, meanX, meanY float64
	xx, yy, xy      float64
	infinite        bool // an input was, so a result that is not finite is no overflow
}

func (s *moments) add(other *moments) {
	if other.n == 0 {
		return
	}
	if s.n == 0 {
		*s = *other
		return
	}
	n := s.n + other.n
	dx, dy, share := other.meanX-s.meanX, other.meanY-s.meanY, other.n/n
	s.xx += other.xx + dx*dx*s.n*share
	s.yy += other.yy + dy*dy*s.n*share
	s.xy += other.xy + dx*dy*s.n*share
	s.n, s.meanX, s.meanY, s.infinite = n, s.meanX+dx*share, s.meanY+dy*share, s.infinite || other.infinite
}

func addMoments(states []moments, groups []int32, args []*vector.Vector) {
	ys, xs := vector.Values[float64](args[0]), vector.Values[float64](args[len(args)-1])
	for i, g := range groups {
		one := moments{n: 1, meanX: xs[i], meanY: ys[i]}
		if !finite(one.meanX) {
			one.xx, one.xy, one.infinite = math.NaN(), math.NaN(), true
		}
		if !finite(one.meanY) {
			one.yy, one.xy, one.infinite = math.NaN(), math.NaN(), true
		}
		states[g].add(&one)
	}
}

func (s *moments) statistic(fn *ir.AggregateFunction) (result float64, ok bool) {
	switch fn {
	case ir.VarPop, ir.CovarPop:
		return s.xy / s.n, s.n > 0
	case ir.VarSamp, ir.CovarSamp:
		return s.xy / (s.n - 1), s.n > 1
	case ir.StddevPop:
		return math.Sqrt(s.xx / s.n), s.n > 0
	case ir.StddevSamp:
		return math.Sqrt(s.xx / (s.n - 1)), s.n > 1
	case ir.Corr:
		return s.xy / math.Sqrt(s.xx*s.yy), s.xx != 0 && s.yy != 0
	case ir.RegrSlope:
		return s.xy / s.xx, s.xx != 0
	}
	return s.meanY - s.meanX*s.xy/s.xx, s.xx != 0
}

func newMoments(m ir.Measure) Folder {
	if m.Type.Kind == ir.Numeric {
		return newNumericSpread(m)
	}
	return &fold[moments, float64]{
		update:  addMoments,
		combine: (*moments).add,
		finish: func(s *moments) (float64, bool, error) {
			if !s.infinite && (!finite(s.xx) || !finite(s.yy)) {
				return 0, false, kernel.OutOfRange(m.Type)
			}
			result, ok := s.statistic(m.Fn)
			return result, ok, nil
		},
	}
}
