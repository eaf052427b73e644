package series

import (
	"github.com/asapd/asapd/internal/engine/samples"
)

// extrapolation is how rate, increase and delta stretch what their samples show over the window.
type extrapolation struct {
	counter       bool
	zeroBeforeCap bool
	width         int64   // of the window, in milliseconds
	per           float64 // seconds for a rate, else 1
}

func (s *sampling) extrapolation() extrapolation {
	x := extrapolation{counter: s.node.Fn.Name != "delta", zeroBeforeCap: s.env.ZeroBeforeCap, width: s.node.Range.Milliseconds(), per: 1}
	if s.node.Fn.Name == "rate" {
		x.per = s.node.Range.Seconds()
	}
	return x
}

// stretch extends a change between the first and last of count samples toward the edges of the
// window that ends at end. A series that starts or stops well inside the window is taken to have
// done so half an interval from its sample, and a counter is never extended to below zero.
func (x *extrapolation) stretch(change, first, count float64, firstTime, lastTime, end int64) float64 {
	return change * x.factor(change, first, count, firstTime, lastTime, end)
}

// factor is what [extrapolation.stretch] multiplies the change by.
func (x *extrapolation) factor(change, first, count float64, firstTime, lastTime, end int64) float64 {
	seen := float64(lastTime-firstTime) / 1000
	interval := seen / (count - 1)
	before, after := float64(firstTime-(end-x.width))/1000, float64(end-lastTime)/1000
	if before >= 1.1*interval && !x.zeroBeforeCap {
		before = interval / 2
	}
	if x.counter && change > 0 && first >= 0 {
		if sinceZero := seen * (first / change); sinceZero < before {
			before = sinceZero
		}
	}
	if before >= 1.1*interval {
		before = interval / 2
	}
	if after >= 1.1*interval {
		after = interval / 2
	}
	return (seen + before + after) / seen / x.per
}

func extrapolations() windowKernel {
	var drops []int // the samples after which a counter fell
	return func(s *slider, p samples.Points, out []float64) {
		x := s.extrapolation()
		drops = drops[:0]
		for j := 1; x.counter && j < len(p.V); j++ {
			if p.V[j] < p.V[j-1] {
				drops = append(drops, j-1)
			}
		}
		ahead := drops
		for i, w := range s.windows {
			last := w.hi - 1
			if last <= w.lo {
				continue
			}
			for len(ahead) > 0 && ahead[0] < w.lo {
				ahead = ahead[1:]
			}
			change := p.V[last] - p.V[w.lo]
			for k := 0; k < len(ahead) && ahead[k] < last; k++ {
				change += p.V[ahead[k]]
			}
			out[i] = x.stretch(change, p.V[w.lo], float64(w.hi-w.lo), p.T[w.lo], p.T[last], s.end(s.first+i))
		}
	}
}
