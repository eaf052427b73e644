package series

import (
	"math"

	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// sketchOf returns the summary of some values. The plan has checked the sketch.
func sketchOf(sketch ir.Sketch, lists ...[]float64) summaries.Quantiles {
	s, _ := summaries.NewQuantiles(sketch)
	for _, values := range lists {
		for _, x := range values {
			s.Add(x)
		}
	}
	return s
}

// packedSketch returns what a pane holds of its values, which is nil if there are none.
func packedSketch(w *worker, sketch ir.Sketch, values []float64) summaries.Quantiles {
	if len(values) == 0 {
		return nil
	}
	packed, err := summaries.Pack(sketchOf(sketch, values))
	w.fail(err)
	return packed
}

func (s *sampling) quantileComposer(w *worker, stretches []Stretch) composer {
	var middle summaries.Quantiles
	held := window{-1, -1}
	return func(left samples.Points, lo, hi int, right samples.Points, _ int64) float64 {
		if held != (window{lo, hi}) {
			held, middle = window{lo, hi}, mergeSketches(w, s.node.Sketch, stretches, lo, hi)
		}
		whole := sketchOf(s.node.Sketch, left.V, right.V)
		w.fail(whole.Merge(middle))
		if whole.Count() == 0 {
			return Absent
		}
		x, err := whole.Quantile(s.node.Arg, summaries.PromQL)
		w.fail(err)
		if math.IsNaN(x) || math.IsInf(x, 0) { // where versions of Prometheus differ
			w.fail(summaries.ErrAssumption)
		}
		return x
	}
}

func mergeSketches(w *worker, sketch ir.Sketch, stretches []Stretch, lo, hi int) summaries.Quantiles {
	whole := sketchOf(sketch)
	var encoded []byte
	for _, s := range stretches {
		for i := max(lo-s.From, 0); i < min(hi-s.From, len(s.Sketches)); i++ {
			if s.IsEmpty(i) {
				continue
			}
			var err error
			encoded, err = s.Sketches[i].AppendBinary(encoded[:0])
			w.fail(err)
			w.fail(summaries.MergeEncoded(whole, encoded))
		}
	}
	return whole
}
