package series

import (
	"context"
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/ir"
)

// mapRows gives f of each row's position, leaving out the empty rows.
func mapRows(ctx context.Context, in *Relation, f func(w *worker, i int) Row) ([]Row, error) {
	rows := make([]Row, len(in.Rows))
	err := parallel(ctx, len(rows), in.work(), in.Grid, func(w *worker) func(int) {
		return func(i int) { rows[i] = f(w, i) }
	})
	return withoutEmpty(rows), err
}

// condition is a compiled predicate.
type condition struct {
	tests []testFunc
	masks []cellFunc
}

func (e *Evaluator) compileCondition(predicate ir.Expr) (c condition, err error) {
	var late []cellFunc // these may raise, so they see only what the others leave
	for _, conjunct := range ir.Conjuncts(predicate) {
		if test, err := compileTest(conjunct); err == nil {
			c.tests = append(c.tests, test)
		} else if mask, err := e.compileMask(conjunct); err == nil {
			c.masks = append(c.masks, mask)
		} else if e.env.Fold == nil {
			return c, err
		} else if conjunct.Traits().Has(ir.Raises) {
			late = append(late, e.cellByCell(conjunct))
		} else {
			c.masks = append(c.masks, e.cellByCell(conjunct))
		}
	}
	c.masks = append(c.masks, late...)
	return c, nil
}

// cellByCell evaluates any predicate, slowly, by folding it with each cell's values in its place.
func (e *Evaluator) cellByCell(predicate ir.Expr) cellFunc {
	return func(w *worker, r *Row) []float64 {
		out := w.take(len(r.Live))
		for i := range out {
			if IsAbsent(r.Live[i]) {
				continue
			}
			v, err := e.env.Fold(ir.Replace(predicate, func(x ir.Expr) ir.Expr {
				if text, err := compileText(x); err == nil {
					return ir.NewConst(ir.Value{Type: x.Type(), Text: text(r)})
				}
				if cells, err := compileCells(x); err == nil && x.Type().Kind == ir.Float64 {
					one := r.span(r.From+i, r.From+i+1)
					return ir.NewConst(ir.FloatValue(cells(w, &one)[0]))
				}
				if _, ok := x.(*ir.Ref); ok && x.Type().Kind == ir.TimestampTZ {
					return ir.NewConst(ir.Value{Type: x.Type(), Int: w.grid.At(r.From+i) * 1000})
				}
				return nil
			}))
			w.fail(err)
			out[i] = truth(!v.Null && v.Int != 0)
		}
		return out
	}
}

// apply returns the part of a row that meets the condition.
func (c condition) apply(w *worker, r *Row) Row {
	for _, test := range c.tests {
		if !test(r) {
			return Row{}
		}
	}
	out := *r
	for _, mask := range c.masks {
		live := w.take(len(out.Live))
		for i, keep := range mask(w, &out) {
			if live[i] = out.Live[i]; keep == 0 {
				live[i] = Absent
			}
		}
		out.Live = live
	}
	return out.trimmed()
}

func (e *Evaluator) filter(ctx context.Context, predicate ir.Expr, in *Relation) ([]Row, error) {
	c, err := e.compileCondition(predicate)
	if err != nil {
		return nil, err
	}
	return mapRows(ctx, in, func(w *worker, i int) Row { return c.apply(w, &in.Rows[i]) })
}

func (e *Evaluator) project(ctx context.Context, n *ir.Project, in *Relation) ([]Row, error) {
	in, err := e.splitByValue(in, n.Exprs)
	if err != nil {
		return nil, err
	}
	columns := make([]func(w *worker, row int) Column, len(n.Exprs))
	for i, expr := range n.Exprs {
		if ref, ok := expr.(*ir.Ref); ok {
			columns[i] = func(_ *worker, row int) Column { return in.Rows[row].Columns[ref.Index] }
		} else if isText(expr.Type()) {
			var texts []string
			texts, err = e.texts(ctx, n.Exprs[i:i+1], in)
			columns[i] = func(_ *worker, row int) Column { return Column{Text: texts[row]} }
		} else {
			var column mixedFunc
			column, err = e.compileColumn(expr)
			columns[i] = func(w *worker, row int) Column { return column(w, &in.Rows[row]) }
		}
		if err != nil {
			return nil, err
		}
	}
	all := make([]Column, len(in.Rows)*len(columns))
	return mapRows(ctx, in, func(w *worker, row int) Row {
		end := (row + 1) * len(columns)
		out := Row{From: in.Rows[row].From, Live: in.Rows[row].Live, Columns: all[end-len(columns) : end : end]}
		for i, column := range columns {
			out.Columns[i] = column(w, row)
		}
		if in.Rows[row].mayHaveHistograms() {
			return withoutDropped(&out)
		}
		return out
	})
}

// splitByValue cuts rows wherever a value changes that one of the expressions spells as text,
// so that the text is the same throughout each row.
func (e *Evaluator) splitByValue(in *Relation, exprs []ir.Expr) (*Relation, error) {
	var spelled []ir.Expr
	for _, expr := range exprs {
		ir.Contains(expr, func(x ir.Expr) bool {
			if c := ir.CallOf(x, ir.FormatValue); c != nil {
				spelled = append(spelled, c.Args[0])
			}
			return false
		})
	}
	values, err := compileAll(spelled, compileCells)
	if err != nil {
		return nil, err
	}
	w := &worker{grid: in.Grid}
	for _, value := range values {
		out := &Relation{Grid: in.Grid}
		for i := range in.Rows {
			r := &in.Rows[i]
			cells := value(w, r)
			for from, to := 0, 1; from < len(cells); from, to = to, to+1 {
				if IsAbsent(r.Live[from]) {
					continue
				}
				for to < len(cells) && math.Float64bits(cells[to]) == math.Float64bits(cells[from]) && !r.mayHaveHistograms() {
					to++
				}
				if slices.ContainsFunc(r.Columns, func(c Column) bool { return c.Histograms != nil && native.IsListed(c.Histograms[from]) }) {
					w.fail(errListed)
				}
				out.Rows = append(out.Rows, r.span(r.From+from, r.From+to))
			}
		}
		w.fail(e.spend(len(out.Rows) * cellsPerRow))
		in = out
	}
	return in, w.err
}
