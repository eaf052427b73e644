package series

import "math"

// outOfRange gives the result for a fraction that is not in [0, 1].
func (e *Evaluator) outOfRange(q float64) (result float64, out bool) {
	if q >= 0 && q <= 1 {
		return 0, false
	}
	e.warn("a quantile is not between 0 and 1")
	return q * math.Inf(1), true
}

// quantile interpolates in values that are sorted with NaN first.
func (e *Evaluator) quantile(sorted []float64, q float64) float64 {
	if result, out := e.outOfRange(q); out {
		return result
	}
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	if part == 0 && !e.env.AlwaysBlends {
		return below
	}
	return below*(1-part) + above*part
}
