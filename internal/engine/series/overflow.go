package series

import (
	"errors"
	"math"
	"slices"
)

// From these sizes on, terms may overflow when they are added or squared. Whether that gives a number,
// an infinity or NaN depends on the order of the operations, which here is not Prometheus's.
const hugeTerm, hugeRoot = 1e299, 1e149

var (
	errVarianceOverflows = errors.New("a variance may overflow")
	errSumOverflows      = errors.New("a sum may overflow in either direction")
)

// hasBeyond reports whether a finite value is farther from zero than a limit.
func hasBeyond(values []float64, limit float64) bool {
	return slices.ContainsFunc(values, func(v float64) bool { return math.Abs(v) > limit && !math.IsInf(v, 0) })
}

func (w *worker) checkVariance(values []float64) {
	if hasBeyond(values, hugeRoot) {
		w.fail(errVarianceOverflows)
	}
}
