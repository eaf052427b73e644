package series

import (
	"fmt"
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
)

// overHistograms returns a measure's reducer for rows that may have native histograms, given the one for floats.
func (e *Evaluator) overHistograms(n *ir.Aggregate, floats reducer) (reducer, error) {
	m := n.Measures[0]
	value, isColumn := m.Args[0].(*ir.Ref)
	if !isColumn || len(n.Measures) > 1 {
		return nil, fmt.Errorf("%s of a native histogram: %w", ir.FormatMeasure(m, nil), samples.ErrUnsupported)
	}
	var histograms reducer
	switch m.Fn {
	case ir.PromCount, ir.PromGroup:
		return floats, nil
	case ir.PromSum:
		histograms = e.histogramSums(value.Index, native.Sum)
	case ir.PromAvg:
		histograms = e.histogramSums(value.Index, native.Mean)
	case ir.HistogramQuantile, ir.HistogramFraction:
		var err error
		histograms, err = e.nativeEstimates(m, value.Index)
		if err != nil {
			return nil, err
		}
	}
	return func(w *worker, s *slab, out Column, live []float64) {
		rest := slab{from: s.from, to: s.to}
		for i := range s.rows {
			rest.rows = append(rest.rows, floatsOf(&s.rows[i]))
		}
		rest.rows = withoutEmpty(rest.rows)
		floats(w, &rest, out, live)
		if histograms != nil { // the other aggregates ignore them
			histograms(w, s, out, live)
		}
	}, nil
}

// givesHistograms reports whether an aggregate of native histograms is one too.
func givesHistograms(n *ir.Aggregate) bool {
	return slices.ContainsFunc(n.Measures, func(m ir.Measure) bool { return m.Fn == ir.PromSum || m.Fn == ir.PromAvg })
}

// eachHistogram visits a row's histograms, with their positions in its span.
func eachHistogram(w *worker, r *Row, column int, visit func(i int, h *native.Histogram)) {
	for i, h := range r.Columns[column].Histograms {
		switch {
		case h == nil || IsAbsent(r.Live[i]):
		case native.IsListed(h):
			w.fail(errListed)
		default:
			visit(i, h)
		}
	}
}

// histogramSums runs after the floats have been added.
func (e *Evaluator) histogramSums(column int, add adder) reducer {
	return func(w *worker, s *slab, out Column, live []float64) {
		byInstant := make([][]*native.Histogram, s.to-s.from)
		for j := range s.rows {
			r := &s.rows[j]
			own := byInstant[r.From-s.from:]
			eachHistogram(w, r, column, func(i int, h *native.Histogram) { own[i] = append(own[i], h) })
		}
		for i, terms := range byInstant {
			if len(terms) == 0 {
				continue
			}
			if !IsAbsent(live[i]) {
				e.report(w, native.ErrMixed)
				live[i] = Absent
				continue
			}
			h, err := add(terms)
			e.report(w, err)
			if h != nil {
				set(out, live, i, math.NaN())
				out.Histograms[i] = h.Compact(0)
			}
		}
		w.fail(e.spend(cellsOf(out.Histograms)))
	}
}

// nativeEstimates gives the quantile or fraction of each native histogram, after those of classic buckets.
func (e *Evaluator) nativeEstimates(m ir.Measure, column int) (reducer, error) {
	parameter, err := compileCells(m.Args[1])
	if err != nil {
		return nil, err
	}
	le, err := compileText(m.Args[2])
	estimate := native.Quantile
	if m.Fn == ir.HistogramFraction {
		upper, _ := ir.ConstOf(m.Args[3])
		estimate = func(h *native.Histogram, lower float64) float64 { return native.Fraction(h, lower, upper.Float) }
	} else {
		e.tookNativeQuantile = true
	}
	return func(w *worker, s *slab, out Column, live []float64) {
		for j := range s.rows {
			r := &s.rows[j]
			parameters := parameter(w, r)
			eachHistogram(w, r, column, func(i int, h *native.Histogram) {
				at := r.From - s.from + i
				switch {
				case le(r) != "": // Prometheus keeps that label, and this group has lost it
					w.fail(fmt.Errorf("a native histogram has the label le: %w", samples.ErrUnsupported))
				case !IsAbsent(live[at]):
					e.warn("a histogram is both classic and native")
					live[at] = Absent
				default:
					if m.Fn == ir.HistogramQuantile {
						e.outOfRange(parameters[i])
					}
					set(out, live, at, estimate(h, parameters[i]))
				}
			})
		}
	}, err
}

// TookNativeQuantile reports whether a quantile of a native histogram was evaluated. Where its rank falls
// between two buckets, rounding decides on which side of the empty ones between them it lies.
func (e *Evaluator) TookNativeQuantile() bool { return e.tookNativeQuantile }
