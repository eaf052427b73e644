package series

import (
	"fmt"
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
)

// histogramKernel gives the value of a window that has a native histogram, with its instant's position.
type histogramKernel func(s *slider, window samples.Mixed, i int) (sample, error)

var histogramKernels = map[string]histogramKernel{
	"latest":          lastSample,
	"last_over_time":  lastSample,
	"first_over_time": func(_ *slider, m samples.Mixed, _ int) (sample, error) { return sample{m.V[0], m.H[0]}, nil },
	"rate":            extrapolateHistograms,
	"increase":        extrapolateHistograms,
	"delta":           extrapolateHistograms,
	"irate":           lastHistogramStep,
	"idelta":          lastHistogramStep,
	"sum_over_time":   addHistograms(native.Sum),
	"avg_over_time":   addHistograms(native.Mean),
	"resets":          histogramResets,
	"changes":         histogramChanges,
}

// mixedSeries is [slider.series] for samples of which some may be native histograms.
func (s *slider) mixedSeries(labels labelset.Set, m samples.Mixed) Series {
	fn := s.node.Fn
	switch {
	case len(m.H) == 0, fn.Name == "timestamp", fn.Name == "count_over_time", fn.Name == "present_over_time":
		return s.series(labels, m.Points)
	case fn.Modifier != "":
		s.worker.fail(fmt.Errorf("%s over a native histogram: %w", fn.Modifier, samples.ErrUnsupported))
		return Series{}
	case slices.ContainsFunc(m.H, native.IsListed):
		s.worker.fail(errListed)
		return Series{}
	}
	kernel := histogramKernels[fn.Name]
	if kernel == nil { // the function sees only floats
		return s.series(labels, m.Where(func(i int) bool { return m.H[i] == nil }).Points)
	}
	out := s.series(labels, m.Points)
	results := Column{Cells: out.Values}
	for i, w := range s.windows {
		window := m.Slice(w.lo, w.hi)
		if slices.ContainsFunc(window.H, isHistogram) {
			result, err := kernel(s, window, s.first+i)
			s.report(s.worker, err)
			results.set(i, result)
		}
	}
	out.Histograms = results.Histograms
	return out
}

func lastSample(_ *slider, m samples.Mixed, _ int) (sample, error) {
	last := len(m.T) - 1
	return sample{m.V[last], m.H[last]}, nil
}

func extrapolateHistograms(s *slider, m samples.Mixed, i int) (sample, error) {
	last, x := len(m.T)-1, s.extrapolation()
	if slices.Contains(m.H, nil) {
		return nothing, native.ErrMixed
	}
	if last == 0 {
		return nothing, nil
	}
	change, err := native.Change(m.H, x.counter)
	if change != nil {
		change.Mul(x.factor(change.Count, m.H[0].Count, float64(len(m.T)), m.T[0], m.T[last], s.end(i)))
	}
	return histogramSample(change), err
}

func lastHistogramStep(s *slider, m samples.Mixed, i int) (sample, error) {
	if len(m.T) < 2 {
		return nothing, nil
	}
	m = m.Slice(len(m.T)-2, len(m.T))
	if !slices.ContainsFunc(m.H, isHistogram) {
		return sample{value: lastStep(s, m.Points, i)}, nil
	}
	if slices.Contains(m.H, nil) {
		return nothing, native.ErrMixed
	}
	isRate := s.node.Fn.Name == "irate"
	change, err := native.Change(m.H, isRate)
	if change != nil && isRate {
		change.Div(float64(m.T[1]-m.T[0]) / 1000)
	}
	return histogramSample(change), err
}

func addHistograms(add adder) histogramKernel {
	return func(_ *slider, m samples.Mixed, _ int) (sample, error) {
		if slices.Contains(m.H, nil) {
			return nothing, native.ErrMixed
		}
		h, err := add(m.H)
		return histogramSample(h), err
	}
}

func histogramResets(_ *slider, m samples.Mixed, _ int) (resets sample, _ error) {
	for j := 1; j < len(m.T); j++ {
		before, h := m.H[j-1], m.H[j]
		if before != nil && h != nil {
			resets.value += truth(h.DetectReset(before))
		} else {
			resets.value += truth(before != h || m.V[j] < m.V[j-1])
		}
	}
	return resets, nil
}

func histogramChanges(_ *slider, m samples.Mixed, _ int) (changes sample, _ error) {
	for j := 1; j < len(m.T); j++ {
		before, h := m.H[j-1], m.H[j]
		if h != nil && native.Same(before, h) {
			return nothing, errSameHistograms
		}
		bothNaN := math.IsNaN(m.V[j-1]) && math.IsNaN(m.V[j])
		changes.value += truth(before != nil || h != nil || m.V[j] != m.V[j-1] && !bothNaN)
	}
	return changes, nil
}
