package series

import (
	"errors"
	"math"
	"time"

	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// cellFunc gives a cell for each instant of a row's span: a double, or 1 and 0 for a boolean. It
// computes the absent instants too, which is quicker than skipping them.
type cellFunc func(w *worker, r *Row) []float64

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func compileCells(e ir.Expr) (cellFunc, error) {
	if kind := e.Type().Kind; kind != ir.Float64 && kind != ir.Bool {
		return nil, noKernel(e)
	}
	if e.Type().Kind == ir.Bool {
		if test, err := compileTest(e); err == nil {
			return func(w *worker, r *Row) []float64 { return fill(w.take(len(r.Live)), truth(test(r))) }, nil
		}
	}
	switch e := e.(type) {
	case *ir.Ref:
		return func(_ *worker, r *Row) []float64 { return r.Columns[e.Index].Cells }, nil
	case *ir.Const:
		if !e.Value.Null {
			return func(w *worker, r *Row) []float64 { return fill(w.take(len(r.Live)), e.Value.Float) }, nil
		}
	case *ir.Call:
		return compileCellCall(e)
	}
	return nil, noKernel(e)
}

func compileCellCall(c *ir.Call) (cellFunc, error) {
	switch c.Fn {
	case ir.PromTime:
		return func(w *worker, r *Row) []float64 {
			out := w.take(len(r.Live))
			for i := range out {
				out[i] = float64(w.grid.At(r.From+i)) / 1000
			}
			return out
		}, nil
	case ir.EstimateQuantile:
		return compileEstimate(c)
	}
	args, err := compileAll(c.Args, compileCells)
	if err != nil {
		return nil, err
	}
	return kernelOf(c, args)
}

// kernelOf applies a call's function to some operands.
func kernelOf(c *ir.Call, args []cellFunc) (cellFunc, error) {
	switch {
	case c.Fn == ir.IsHistogram:
		return func(w *worker, r *Row) []float64 { return fill(w.take(len(r.Live)), 0) }, nil
	case ir.TakesHistogram(c.Fn), c.Fn == ir.TrimAbove, c.Fn == ir.TrimBelow: // the floats have been filtered out
		return func(w *worker, r *Row) []float64 { return fill(w.take(len(r.Live)), math.NaN()) }, nil
	case c.Fn == ir.PromBool:
		return args[0], nil
	case c.Fn == ir.PromMean:
		return meanOf(args[0], args[1]), nil
	case c.Fn == ir.PromFunction("clamp"):
		return chain(binaryKernels["prom_clamp_min"], chain(binaryKernels["prom_clamp_max"], args[0], args[2]), args[1]), nil
	case binaryKernels[c.Fn.Name] != nil:
		result := args[0]
		for _, next := range args[1:] {
			result = chain(binaryKernels[c.Fn.Name], result, next)
		}
		return result, nil
	case unaryKernels[c.Fn.Name] != nil:
		f := unaryKernels[c.Fn.Name]
		return func(w *worker, r *Row) []float64 {
			out := w.take(len(r.Live))
			for i, x := range args[0](w, r) {
				out[i] = f(x)
			}
			return out
		}, nil
	}
	return nil, noKernel(c)
}

func chain(kernel func(out, a, b []float64), a, b cellFunc) cellFunc {
	return func(w *worker, r *Row) []float64 {
		out := w.take(len(r.Live))
		kernel(out, a(w, r), b(w, r))
		return out
	}
}

var errMeanOverflows = errors.New("an average cannot be taken from an infinite sum")

func meanOf(sum, count cellFunc) cellFunc {
	return func(w *worker, r *Row) []float64 {
		out, counts := w.take(len(r.Live)), count(w, r)
		for i, s := range sum(w, r) {
			if out[i] = s / counts[i]; math.IsInf(s, 0) && !IsAbsent(r.Live[i]) {
				w.fail(errMeanOverflows)
			}
		}
		return out
	}
}

func compileEstimate(c *ir.Call) (cellFunc, error) {
	column, ok := c.Args[0].(*ir.Ref)
	fraction, err := compileCells(c.Args[1])
	if !ok || err != nil {
		return nil, noKernel(c)
	}
	return func(w *worker, r *Row) []float64 {
		out := w.take(len(r.Live))
		for i, q := range fraction(w, r) {
			if !IsAbsent(r.Live[i]) {
				var err error
				out[i], err = r.Columns[column.Index].Summaries[i].Quantile(q, summaries.PromQL)
				w.fail(err)
				if math.IsNaN(out[i]) || math.IsInf(out[i], 0) { // where versions of Prometheus differ
					w.fail(summaries.ErrAssumption)
				}
			}
		}
		return out
	}, nil
}

// each is inlined together with its argument, so every kernel is a loop without calls.
func each(out, a, b []float64, f func(x, y float64) float64) {
	a, b = a[:len(out)], b[:len(out)]
	for i := range out {
		out[i] = f(a[i], b[i])
	}
}

var binaryKernels = map[string]func(out, a, b []float64){
	"prom_add":       func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return x + y }) },
	"prom_sub":       func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return x - y }) },
	"prom_mul":       func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return x * y }) },
	"prom_div":       func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return x / y }) },
	"prom_mod":       func(o, a, b []float64) { each(o, a, b, math.Mod) },
	"prom_pow":       func(o, a, b []float64) { each(o, a, b, math.Pow) },
	"prom_atan2":     func(o, a, b []float64) { each(o, a, b, math.Atan2) },
	"prom_clamp_min": func(o, a, b []float64) { each(o, a, b, math.Max) },
	"prom_clamp_max": func(o, a, b []float64) { each(o, a, b, math.Min) },
	"prom_round":     func(o, a, b []float64) { each(o, a, b, roundTo) },
	"prom_eq":        func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x == y) }) },
	"prom_ne":        func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x != y) }) },
	"prom_lt":        func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x < y) }) },
	"prom_le":        func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x <= y) }) },
	"prom_gt":        func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x > y) }) },
	"prom_ge":        func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x >= y) }) },
	"and":            func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x != 0 && y != 0) }) },
	"or":             func(o, a, b []float64) { each(o, a, b, func(x, y float64) float64 { return truth(x != 0 || y != 0) }) },
}

// roundTo rounds ties upward. It divides by the unit's inverse, which keeps 0.1 and the like exact.
func roundTo(x, unit float64) float64 {
	perUnit := 1 / unit
	return math.Floor(x*perUnit+0.5) / perUnit
}

func sign(x float64) float64 {
	if x == 0 || x != x {
		return x
	}
	return math.Copysign(1, x)
}

func calendar(part func(time.Time) int) func(float64) float64 {
	return func(seconds float64) float64 { return float64(part(time.Unix(int64(seconds), 0).UTC())) }
}

var unaryKernels = map[string]func(float64) float64{
	"not":      func(x float64) float64 { return truth(x == 0) },
	"prom_neg": func(x float64) float64 { return -x },
	"prom_deg": func(x float64) float64 { return x * (180 / math.Pi) },
	"prom_rad": func(x float64) float64 { return x * (math.Pi / 180) },

	"prom_abs": math.Abs, "prom_ceil": math.Ceil, "prom_floor": math.Floor, "prom_sgn": sign, "prom_sqrt": math.Sqrt,
	"prom_exp": math.Exp, "prom_ln": math.Log, "prom_log2": math.Log2, "prom_log10": math.Log10,
	"prom_sin": math.Sin, "prom_cos": math.Cos, "prom_tan": math.Tan,
	"prom_asin": math.Asin, "prom_acos": math.Acos, "prom_atan": math.Atan,
	"prom_sinh": math.Sinh, "prom_cosh": math.Cosh, "prom_tanh": math.Tanh,
	"prom_asinh": math.Asinh, "prom_acosh": math.Acosh, "prom_atanh": math.Atanh,

	"prom_minute": calendar(time.Time.Minute), "prom_hour": calendar(time.Time.Hour), "prom_year": calendar(time.Time.Year),
	"prom_day_of_month": calendar(time.Time.Day), "prom_day_of_year": calendar(time.Time.YearDay),
	"prom_day_of_week":   calendar(func(t time.Time) int { return int(t.Weekday()) }),
	"prom_month":         calendar(func(t time.Time) int { return int(t.Month()) }),
	"prom_days_in_month": calendar(func(t time.Time) int { return time.Date(t.Year(), t.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day() }),
}
