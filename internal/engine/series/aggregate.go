package series

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// slab is one group over some of its instants: the unit of an aggregate's work. A group's rows are
// never divided among goroutines, so equal terms are always added in the same order.
type slab struct {
	rows     []Row // cut to the instants
	from, to int
}

// reducer fills a column's cells for a slab's instants, and sets live where it has a result.
type reducer func(w *worker, s *slab, out Column, live []float64)

func (e *Evaluator) aggregate(ctx context.Context, n *ir.Aggregate, in *Relation) ([]Row, error) {
	if len(n.Sets) > 0 {
		return nil, errors.New("grouping sets cannot run on a grid")
	}
	reducers := make([]reducer, len(n.Measures))
	hasHistograms := in.HasHistograms()
	for i, m := range n.Measures {
		var err error
		reducers[i], err = e.compileMeasure(m)
		if err == nil && hasHistograms {
			reducers[i], err = e.overHistograms(n, reducers[i])
		}
		if err != nil {
			return nil, err
		}
		e.checkFraction(m, in)
	}
	groups, err := e.groupRows(ctx, in, n.Keys)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	const leastSlab = 32 // instants
	rows := make([]Row, len(groups))
	var cells arena
	width := len(n.Schema())
	columns := make([]Column, len(groups)*width)
	for i := range groups {
		rows[i] = emptyGroupRow(n, &groups[i], &cells, columns[i*width:(i+1)*width:(i+1)*width])
		if hasHistograms && givesHistograms(n) {
			rows[i].Columns[width-1].Histograms = make([]*native.Histogram, len(rows[i].Live))
		}
	}
	parts := max(1, min(2*runtime.GOMAXPROCS(0)/len(groups), in.Grid.Len/leastSlab)) // few groups are shared out by time
	err = parallel(ctx, len(groups)*parts, in.work(), in.Grid, func(w *worker) func(int) {
		var s slab
		return func(task int) {
			g, part := &groups[task/parts], task%parts
			s.cut(g, g.from+(g.to-g.from)*part/parts, g.from+(g.to-g.from)*(part+1)/parts)
			out := rows[task/parts].span(s.from, s.to)
			for i, reduce := range reducers {
				reduce(w, &s, out.Columns[len(n.Keys)+i], out.Live)
			}
		}
	})
	for i := range rows {
		rows[i] = rows[i].trimmed()
	}
	return withoutEmpty(rows), err
}

func emptyGroupRow(n *ir.Aggregate, g *group, cells *arena, columns []Column) Row {
	row := Row{From: g.from, Live: fill(cells.take(g.to-g.from), Absent), Columns: columns}
	texts := g.texts
	for i, column := range n.Schema() {
		switch {
		case isText(column.Type):
			row.Columns[i].Text, texts = texts[0], texts[1:]
		case column.Type.Kind == ir.Summary:
			row.Columns[i].Summaries = make([]summaries.Quantiles, len(row.Live))
		case column.Type.Kind == ir.Float64 && len(n.Measures) == 1:
			row.Columns[i].Cells = row.Live
		case column.Type.Kind == ir.Float64:
			row.Columns[i].Cells = cells.take(len(row.Live))
		}
	}
	if len(n.Measures) == 0 {
		row.Live = g.presence().Live
	}
	return row
}

func (s *slab) cut(g *group, from, to int) {
	s.rows, s.from, s.to = s.rows[:0], from, to
	for _, r := range g.rows {
		if i, j := max(from, r.From), min(to, r.end()); i < j {
			s.rows = append(s.rows, r.span(i, j))
		}
	}
}

// set records a result. The cells may be the live vector itself, so they are written last.
func set(out Column, live []float64, i int, v float64) { live[i], out.Cells[i] = 0, v }

func (e *Evaluator) compileMeasure(m ir.Measure) (reducer, error) {
	if m.Filter != nil || m.Distinct || len(m.Args) == 0 {
		return nil, fmt.Errorf("%s cannot run on a grid", ir.FormatMeasure(m, nil))
	}
	if m.Fn == ir.Summarize || m.Fn == ir.MergeSummaries {
		return compileSummary(m)
	}
	args, err := compileAll(m.Args[:min(2, len(m.Args))], compileCells)
	if err != nil {
		return nil, err
	}
	value := args[0]
	switch m.Fn {
	case ir.PromSum:
		return sums(value, func(s summaries.Sum, _ float64) float64 { return s.Value() }), nil
	case ir.PromCount:
		return sums(value, func(_ summaries.Sum, count float64) float64 { return count }), nil
	case ir.PromGroup:
		return sums(value, func(summaries.Sum, float64) float64 { return 1 }), nil
	case ir.PromAvg:
		return averages(value), nil
	case ir.PromMin:
		return extremes(value, summaries.Least), nil
	case ir.PromMax:
		return extremes(value, summaries.Greatest), nil
	case ir.PromOnly:
		return extremes(value, func(_, _ float64) float64 { return math.NaN() }), nil
	case ir.PromStdvar:
		return gathered(value, value, func(w *worker, values []float64, _ float64) float64 { return e.variance(w, values) }), nil
	case ir.PromStddev:
		return gathered(value, value, func(w *worker, values []float64, _ float64) float64 { return math.Sqrt(e.variance(w, values)) }), nil
	case ir.PromQuantile:
		return gathered(value, args[1], func(_ *worker, values []float64, q float64) float64 {
			slices.Sort(values)
			return e.quantile(values, q)
		}), nil
	case ir.HistogramQuantile:
		bound, err := compileText(m.Args[2])
		return e.histogramQuantiles(value, args[1], bound), err
	case ir.HistogramFraction:
		bound, err := compileText(m.Args[2])
		upper, _ := ir.ConstOf(m.Args[3])
		return e.histogramFractions(value, args[1], upper.Float, bound), err
	}
	return nil, fmt.Errorf("%s cannot run on a grid", m.Fn.Name)
}

func sums(value cellFunc, result func(sum summaries.Sum, count float64) float64) reducer {
	type tally struct {
		sum   summaries.Sum
		count float64
	}
	return func(w *worker, s *slab, out Column, live []float64) {
		tallies := make([]tally, s.to-s.from)
		for j := range s.rows {
			r := &s.rows[j]
			values := value(w, r)
			at, alive := tallies[r.From-s.from:][:len(values)], r.Live[:len(values)]
			for i, v := range values {
				if !IsAbsent(alive[i]) {
					at[i] = tally{at[i].sum.Add(v), at[i].count + 1}
				}
			}
		}
		for i, t := range tallies {
			if t.count > 0 {
				set(out, live, i, result(t.sum, t.count))
			}
		}
	}
}

func averages(value cellFunc) reducer {
	quick := sums(value, func(s summaries.Sum, count float64) float64 { return s.Value() / count })
	careful := gathered(value, value, func(_ *worker, values []float64, _ float64) float64 { return mean(values) })
	return func(w *worker, s *slab, out Column, live []float64) {
		quick(w, s, out, live)
		if slices.ContainsFunc(out.Cells, func(v float64) bool { return !IsAbsent(v) && v-v != 0 }) {
			careful(w, s, out, live)
		}
	}
}

// mean averages values whose sum may overflow.
func mean(values []float64) float64 {
	var whole, scaled summaries.Sum
	for _, v := range values {
		whole, scaled = whole.Add(v), scaled.Add(v/float64(len(values)))
	}
	if sum := whole.Value(); sum-sum == 0 {
		return sum / float64(len(values))
	}
	return scaled.Value()
}

func extremes(value cellFunc, pick func(a, b float64) float64) reducer {
	return func(w *worker, s *slab, out Column, live []float64) {
		best := fill(w.take(s.to-s.from), Absent)
		for j := range s.rows {
			r := &s.rows[j]
			at := best[r.From-s.from:]
			for i, v := range value(w, r) {
				switch {
				case IsAbsent(r.Live[i]):
				case IsAbsent(at[i]):
					at[i] = v
				default:
					at[i] = pick(at[i], v)
				}
			}
		}
		for i, v := range best {
			if !IsAbsent(v) {
				set(out, live, i, v)
			}
		}
	}
}

// eachInstant calls visit with the positions in the slab of the rows that are live at each
// instant that has any, their values, and the parameter.
func eachInstant(w *worker, s *slab, value, parameter cellFunc, visit func(i int, rows []int, values []float64, parameter float64)) {
	columns, parameters := make([][]float64, len(s.rows)), make([][]float64, len(s.rows))
	for j := range s.rows {
		columns[j] = value(w, &s.rows[j])
	}
	rows, values := make([]int, 0, len(s.rows)), make([]float64, 0, len(s.rows))
	for t := s.from; t < s.to; t++ {
		rows, values = rows[:0], values[:0]
		for j := range s.rows {
			if r := &s.rows[j]; t >= r.From && t < r.end() && !IsAbsent(r.Live[t-r.From]) {
				rows, values = append(rows, j), append(values, columns[j][t-r.From])
			}
		}
		if len(rows) > 0 {
			first := rows[0]
			if parameters[first] == nil {
				parameters[first] = parameter(w, &s.rows[first])
			}
			visit(t-s.from, rows, values, parameters[first][t-s.rows[first].From])
		}
	}
}

// gathered reduces all of an instant's values at once. The function may reorder them.
func gathered(value, parameter cellFunc, f func(w *worker, values []float64, parameter float64) float64) reducer {
	return func(w *worker, s *slab, out Column, live []float64) {
		eachInstant(w, s, value, parameter, func(i int, _ []int, values []float64, p float64) { set(out, live, i, f(w, values, p)) })
	}
}

func (e *Evaluator) variance(w *worker, values []float64) float64 {
	if len(values) == 1 && e.env.LoneValueIsFlat {
		return 0
	}
	w.checkVariance(values)
	var m summaries.Moments
	for _, v := range values {
		m = m.Merge(summaries.MomentsOf(v))
	}
	return m.Variance()
}

func compileSummary(m ir.Measure) (reducer, error) {
	parts, merging := m.Args[0].(*ir.Ref)
	merging = merging && m.Fn == ir.MergeSummaries
	value, err := compileCells(m.Args[0])
	if err != nil && !merging {
		return nil, err
	}
	return func(w *worker, s *slab, out Column, live []float64) {
		for j := range s.rows {
			r := &s.rows[j]
			var values []float64
			if !merging {
				values = value(w, r)
			}
			for i, cell := range r.Live {
				at := r.From - s.from + i
				switch {
				case IsAbsent(cell) || w.err != nil:
					continue
				case merging && len(s.rows) == 1:
					live[at], out.Summaries[at] = 0, r.Columns[parts.Index].Summaries[i]
					continue
				case out.Summaries[at] == nil:
					if out.Summaries[at], w.err = summaries.NewQuantiles(m.Sketch); w.err != nil {
						return
					}
				}
				if live[at] = 0; merging {
					w.fail(out.Summaries[at].Merge(r.Columns[parts.Index].Summaries[i]))
				} else {
					out.Summaries[at].Add(values[i])
				}
			}
		}
	}, nil
}
