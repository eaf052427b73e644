package series

import (
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/ir"
)

// mixedFunc is a [cellFunc] for a row that may have native histograms. Its cells are Absent where an
// operation does not take its operands' types. PromQL then drops the sample.
type mixedFunc func(w *worker, r *Row) Column

func (e *Evaluator) compileMixed(expr ir.Expr) (mixedFunc, error) {
	floats, err := compileCells(expr)
	if err != nil {
		return nil, err
	}
	if ref, ok := expr.(*ir.Ref); ok {
		return func(_ *worker, r *Row) Column { return r.Columns[ref.Index] }, nil
	}
	call, ok := expr.(*ir.Call)
	isCell := func(arg ir.Expr) bool { return arg.Type().Kind == ir.Float64 || arg.Type().Kind == ir.Bool }
	if !ok || !slices.ContainsFunc(call.Args, isCell) || call.Fn == ir.EstimateQuantile {
		return func(w *worker, r *Row) Column { return Column{Cells: floats(w, r)} }, nil
	}
	args := make([]mixedFunc, len(call.Args))
	overArgs := make([]cellFunc, len(call.Args))
	for i, arg := range call.Args {
		args[i], err = e.compileMixed(arg)
		if err != nil {
			return nil, err
		}
		overArgs[i] = func(_ *worker, operands *Row) []float64 { return operands.Columns[i].Cells }
	}
	kernel, err := kernelOf(call, overArgs)
	return func(w *worker, r *Row) Column {
		operands := Row{From: r.From, Live: r.Live, Columns: make([]Column, len(args))}
		for i, arg := range args {
			operands.Columns[i] = arg(w, r)
		}
		return e.applyMixed(w, call.Fn, &operands, slices.Clone(kernel(w, &operands)))
	}, err
}

// applyMixed returns a function's results, given those that it has for floats.
func (e *Evaluator) applyMixed(w *worker, fn *ir.Function, operands *Row, floats []float64) Column {
	out := Column{Cells: floats}
	values := make([]sample, len(operands.Columns))
	for i, cell := range operands.Live {
		if IsAbsent(cell) {
			continue
		}
		for j := range values {
			values[j] = operands.Columns[j].at(i)
		}
		switch {
		case slices.ContainsFunc(values, func(s sample) bool { return IsAbsent(s.value) }):
			out.set(i, nothing)
		case slices.ContainsFunc(values, func(s sample) bool { return native.IsListed(s.histogram) }):
			w.fail(errListed)
		case operands.hasHistogramAt(i):
			result, err := applyToHistograms(fn, values[0], values[len(values)-1])
			e.report(w, err)
			out.set(i, result)
		}
	}
	w.fail(e.spend(cellsOf(out.Histograms)))
	return out
}

// applyToHistograms applies a function to its first and last operand, of which at least one is a histogram.
func applyToHistograms(fn *ir.Function, a, b sample) (sample, error) {
	switch {
	case a.histogram == nil && fn.Name == "prom_mul":
		return histogramSample(native.Times(b.histogram, a.value).Compact(0)), nil
	case a.histogram == nil:
		return nothing, nil
	case b.histogram == nil:
		return applyWithFloat(fn, a.histogram, b.value)
	}
	switch fn.Name {
	case "prom_add":
		sum, err := native.Plus(a.histogram, b.histogram)
		return histogramSample(sum), err
	case "prom_sub":
		difference, err := native.Minus(a.histogram, b.histogram)
		return histogramSample(difference), err
	case "prom_eq", "prom_ne":
		if native.Same(a.histogram, b.histogram) {
			return nothing, errSameHistograms
		}
		return sample{value: truth(fn == ir.PromNe)}, nil
	}
	return applyToOne(fn, a.histogram)
}

func applyWithFloat(fn *ir.Function, h *native.Histogram, x float64) (sample, error) {
	switch {
	case fn.Name == "prom_mul":
		return histogramSample(native.Times(h, x).Compact(0)), nil
	case fn == ir.TrimAbove, fn == ir.TrimBelow:
		return histogramSample(h.Copy().TrimBuckets(x, fn == ir.TrimAbove)), nil
	case fn == ir.PromMean && h.HasOverflow():
		return nothing, errMeanOverflows
	case fn == ir.PromMean, fn.Name == "prom_div":
		return histogramSample(native.Over(h, x).Compact(0)), nil
	}
	return nothing, nil
}

func applyToOne(fn *ir.Function, h *native.Histogram) (sample, error) {
	count, sum, warning := native.Totals(h)
	switch fn.Name {
	case ir.IsHistogram.Name:
		return sample{value: 1}, nil
	case "prom_neg":
		return histogramSample(native.Times(h, -1)), nil
	case "prom_histogram_count":
		return sample{value: count}, warning
	case "prom_histogram_sum":
		return sample{value: sum}, warning
	case "prom_histogram_avg":
		return sample{value: sum / count}, warning
	case "prom_histogram_stdvar":
		return sample{value: native.Variance(h)}, nil
	case "prom_histogram_stddev":
		return sample{value: math.Sqrt(native.Variance(h))}, nil
	}
	return nothing, nil
}

// compileMask compiles a condition on cells. One that does not take a histogram does not hold for it.
func (e *Evaluator) compileMask(condition ir.Expr) (cellFunc, error) {
	floats, err := compileCells(condition)
	if err != nil {
		return nil, err
	}
	mixed, err := e.compileMixed(condition)
	return func(w *worker, r *Row) []float64 {
		if !r.mayHaveHistograms() {
			return floats(w, r)
		}
		mask := w.take(len(r.Live))
		for i, holds := range mixed(w, r).Cells {
			mask[i] = truth(holds == 1)
		}
		return mask
	}, err
}

// compileColumn compiles a projection's column of cells.
func (e *Evaluator) compileColumn(expr ir.Expr) (mixedFunc, error) {
	floats, err := compileCells(expr)
	if err != nil {
		return nil, err
	}
	mixed, err := e.compileMixed(expr)
	return func(w *worker, r *Row) Column {
		if r.mayHaveHistograms() {
			return mixed(w, r)
		}
		return Column{Cells: floats(w, r)}
	}, err
}

// withoutDropped returns a projected row without the instants at which a column has no value.
func withoutDropped(r *Row) Row {
	out := *r
	out.Live = slices.Clone(r.Live)
	for _, c := range r.Columns {
		for i, cell := range c.Cells {
			if IsAbsent(cell) {
				out.Live[i] = Absent
			}
		}
	}
	return out.trimmed()
}
