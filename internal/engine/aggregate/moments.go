package aggregate

import (
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// pairsOf returns a statistic's arguments. One of a single number has it as both.
func pairsOf(args []*vector.Vector) (ys, xs []float64) {
	return vector.Values[float64](args[0]), vector.Values[float64](args[len(args)-1])
}

func newMoments(m ir.Measure) Folder {
	if m.Type.Kind == ir.Numeric {
		return newNumericSpread(m)
	}
	return &fold[summaries.Covariance, float64]{
		update: func(states []summaries.Covariance, groups []int32, args []*vector.Vector) {
			ys, xs := pairsOf(args)
			for i, g := range groups {
				states[g].Add(ys[i], xs[i])
			}
		},
		combine: (*summaries.Covariance).Include,
		finish:  func(s *summaries.Covariance) (float64, bool, error) { return kernel.Statistic(m.Fn.Name, s) },
	}
}
