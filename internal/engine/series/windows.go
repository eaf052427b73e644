package series

import (
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// windowKernel sets out[i] from the samples of s.windows[i], or leaves it absent. Both ends of the
// windows only move forward. A kernel may keep buffers between calls.
type windowKernel func(s *slider, p samples.Points, out []float64)

func newKernel(fn *ir.SampleFunction) windowKernel {
	if fn.Modifier != "" {
		return perWindow(1, extended)
	}
	switch fn.Name {
	case "latest", "last_over_time":
		return perWindow(1, func(_ *slider, p samples.Points, _ int) float64 { return p.V[len(p.V)-1] }) // a stale marker is Absent
	case "timestamp":
		return perWindow(1, lastTime)
	case "first_over_time":
		return perWindow(1, func(_ *slider, p samples.Points, _ int) float64 { return p.V[0] })
	case "count_over_time":
		return perWindow(1, func(_ *slider, p samples.Points, _ int) float64 { return float64(len(p.V)) })
	case "present_over_time":
		return perWindow(1, func(*slider, samples.Points, int) float64 { return 1 })
	case "rate", "increase", "delta":
		return extrapolations()
	case "irate", "idelta":
		return perWindow(2, lastStep)
	case "deriv", "predict_linear":
		return perWindow(2, regression)
	case "changes":
		return steps(summaries.Changed)
	case "resets":
		return steps(func(from, to float64) bool { return to < from })
	case "min_over_time":
		return sliding(func(v float64) float64 { return v }, summaries.Least, func(v float64, _ []float64) float64 { return v })
	case "max_over_time":
		return sliding(func(v float64) float64 { return v }, summaries.Greatest, func(v float64, _ []float64) float64 { return v })
	case "sum_over_time":
		return totals()
	case "avg_over_time":
		return sliding(summaries.Sum{}.Add, summaries.Sum.Merge, func(s summaries.Sum, values []float64) float64 {
			if sum := s.Value(); sum-sum == 0 {
				return sum / float64(len(values))
			}
			return mean(values)
		})
	case "stdvar_over_time":
		return spreads(func(variance float64) float64 { return variance })
	case "stddev_over_time":
		return spreads(math.Sqrt)
	case "quantile_over_time":
		return quantiles()
	}
	panic("no kernel for " + fn.Name)
}

// perWindow applies f to each window that has enough samples, with its instant's position.
func perWindow(enough int, f func(s *slider, p samples.Points, i int) float64) windowKernel {
	return func(s *slider, p samples.Points, out []float64) {
		for i, w := range s.windows {
			if w.hi-w.lo >= enough {
				out[i] = f(s, p.Slice(w.lo, w.hi), s.first+i)
			}
		}
	}
}

func lastTime(_ *slider, p samples.Points, _ int) float64 {
	if last := len(p.T) - 1; !IsAbsent(p.V[last]) {
		return float64(p.T[last]) / 1000
	}
	return Absent
}

func lastStep(s *slider, p samples.Points, _ int) float64 {
	p = p.Slice(len(p.T)-2, len(p.T))
	change := p.V[1] - p.V[0]
	if s.node.Fn.Name == "idelta" {
		return change
	}
	if p.V[1] < p.V[0] {
		change = p.V[1]
	}
	return change / (float64(p.T[1]-p.T[0]) / 1000)
}

// regression fits a line by least squares. Its origin moves with the window, so it cannot slide.
func regression(s *slider, p samples.Points, i int) float64 {
	predicts, origin := s.node.Fn.HasArg, p.T[0]
	if predicts {
		origin = s.grid.At(i)
	}
	slope, intercept := 0*math.Abs(p.V[0]), p.V[0] // a flat line, or NaN at infinity
	if slices.ContainsFunc(p.V, func(v float64) bool { return v != p.V[0] }) {
		var xs, ys, xys, xxs summaries.Sum
		for j, y := range p.V {
			x := float64(p.T[j]-origin) / 1000
			xs, ys, xys, xxs = xs.Add(x), ys.Add(y), xys.Add(x*y), xxs.Add(x*x)
		}
		n, x, y := float64(len(p.V)), xs.Value(), ys.Value()
		slope = (xys.Value() - x*y/n) / (xxs.Value() - x*x/n)
		intercept = y/n - slope*x/n
	}
	if predicts {
		return slope*s.args[i] + intercept
	}
	return slope
}

// steps counts the pairs of neighbouring samples for which counts holds.
func steps(counts func(from, to float64) bool) windowKernel {
	var before []float64 // how many such pairs end at or before each sample
	return func(s *slider, p samples.Points, out []float64) {
		before = append(before[:0], 0)
		for j := 1; j < len(p.V); j++ {
			before = append(before, before[j-1]+truth(counts(p.V[j-1], p.V[j])))
		}
		for i, w := range s.windows {
			if w.lo < w.hi {
				out[i] = before[w.hi-1] - before[w.lo]
			}
		}
	}
}

// sliding merges a window from two parts: the suffixes of an older stretch, computed once, and
// what has arrived since. Nothing is ever subtracted, so a NaN or a huge value leaves no trace
// once it is out of the window.
func sliding[S float64 | summaries.Sum | summaries.Moments](of func(float64) S, merge func(a, b S) S, result func(S, []float64) float64) windowKernel {
	var suffixes []S
	return func(s *slider, p samples.Points, out []float64) {
		suffixes = slices.Grow(suffixes[:0], len(p.V))[:len(p.V)]
		var recent S
		pivot, next := 0, 0 // suffixes reach up to pivot; recent covers [pivot, next)
		for i, w := range s.windows {
			if w.lo == w.hi {
				continue
			}
			if w.lo >= pivot {
				pivot, next, suffixes[w.hi-1] = w.hi, w.hi, of(p.V[w.hi-1])
				for j := w.hi - 2; j >= w.lo; j-- {
					suffixes[j] = merge(of(p.V[j]), suffixes[j+1])
				}
			}
			for ; next < w.hi; next++ {
				if next == pivot {
					recent = of(p.V[next])
				} else {
					recent = merge(recent, of(p.V[next]))
				}
			}
			whole := suffixes[w.lo]
			if next > pivot {
				whole = merge(whole, recent)
			}
			out[i] = result(whole, p.V[w.lo:w.hi])
		}
	}
}

// totals sums each window. Huge values are added from the oldest on, as Prometheus adds them.
func totals() windowKernel {
	slide := sliding(summaries.Sum{}.Add, summaries.Sum.Merge, func(s summaries.Sum, _ []float64) float64 { return s.Value() })
	inOrder := perWindow(1, func(_ *slider, p samples.Points, _ int) float64 {
		var sum summaries.Sum
		for _, v := range p.V {
			sum = sum.Add(v)
		}
		return sum.Value()
	})
	return func(s *slider, p samples.Points, out []float64) {
		if hasBeyond(p.V, hugeTerm) {
			inOrder(s, p, out)
		} else {
			slide(s, p, out)
		}
	}
}

// spreads applies a function to each window's variance.
func spreads(of func(variance float64) float64) windowKernel {
	slide := sliding(summaries.MomentsOf, summaries.Moments.Merge, func(m summaries.Moments, _ []float64) float64 { return of(m.Variance()) })
	return func(s *slider, p samples.Points, out []float64) {
		s.worker.checkVariance(p.V)
		slide(s, p, out)
	}
}

// quantiles keeps the window sorted as it slides.
func quantiles() windowKernel {
	var sorted []float64
	return func(s *slider, p samples.Points, out []float64) {
		var held window
		sorted = sorted[:0]
		for i, w := range s.windows {
			if moved := w.lo - held.lo + w.hi - held.hi; moved > w.hi-w.lo-moved {
				sorted = append(sorted[:0], p.V[w.lo:w.hi]...)
				slices.Sort(sorted)
			} else {
				sorted = exchange(sorted, p.V[held.lo:w.lo], p.V[held.hi:w.hi])
			}
			if held = w; len(sorted) > 0 {
				out[i] = s.quantile(sorted, s.args[s.first+i])
			}
		}
	}
}

// position returns the first place in sorted, where NaN comes first, that is not below v.
func position(sorted []float64, v float64) int {
	if v != v {
		return 0
	}
	lo, hi := 0, len(sorted)
	for lo < hi {
		if mid := int(uint(lo+hi) >> 1); sorted[mid] >= v {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

// exchange removes values from a sorted list and adds others. Taken in pairs, only what lies
// between the two places has to move.
func exchange(sorted, leaving, arriving []float64) []float64 {
	pairs := min(len(leaving), len(arriving))
	for k := range pairs {
		hole, at := position(sorted, leaving[k]), position(sorted, arriving[k])
		if at > hole {
			at--
			copy(sorted[hole:at], sorted[hole+1:])
		} else {
			copy(sorted[at+1:hole+1], sorted[at:])
		}
		sorted[at] = arriving[k]
	}
	for _, v := range leaving[pairs:] {
		at := position(sorted, v)
		sorted = slices.Delete(sorted, at, at+1)
	}
	for _, v := range arriving[pairs:] {
		sorted = slices.Insert(sorted, position(sorted, v), v)
	}
	return sorted
}
