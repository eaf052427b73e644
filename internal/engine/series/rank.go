package series

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

// ranked is a row's value at one instant, negated for a descending order.
type ranked struct {
	value float64
	row   int
}

// compareRanked puts NaN last, and ties in the order of the rows.
func compareRanked(a, b ranked) int {
	return cmp.Or(cmp.Compare(-b.value, -a.value), cmp.Compare(a.row, b.row))
}

func compileOrder(keys []ir.SortKey) (cellFunc, error) {
	if len(keys) != 1 {
		return nil, errors.New("series are ordered by one value")
	}
	if keys[0].Descending {
		return compileCells(ir.NewCall(ir.PromFunction("neg"), ir.Float64.Type(), keys[0].Expr))
	}
	return compileCells(keys[0].Expr)
}

// sort orders the rows of one instant. Over a range each instant would have its own order, and
// the result is ordered by labels anyway.
func (e *Evaluator) sort(n *ir.Sort, in *Relation) ([]Row, error) {
	key, err := compileOrder(n.Keys)
	if err != nil || in.Grid.Len > 1 {
		return in.Rows, err
	}
	return inOrder(&worker{grid: in.Grid}, in.Rows, key), nil
}

func inOrder(w *worker, rows []Row, key cellFunc) []Row {
	order := make([]ranked, len(rows))
	for i := range rows {
		order[i] = ranked{key(w, &rows[i])[0], i}
	}
	slices.SortFunc(order, compareRanked)
	sorted := make([]Row, len(rows))
	for i, r := range order {
		sorted[i] = rows[r.row]
	}
	return sorted
}

// limit is topk and bottomk.
func (e *Evaluator) limit(ctx context.Context, n *ir.Limit, in *Relation) ([]Row, error) {
	key, err := compileOrder(n.Order)
	if err != nil || n.Offset != 0 || !n.NaNLast {
		return nil, cmp.Or(err, errors.New("only topk and bottomk can limit series"))
	}
	count, err := compileCells(cmp.Or[ir.Expr](n.CountFrom, ir.NewConst(ir.FloatValue(float64(n.Count)))))
	if err != nil {
		return nil, err
	}
	if n.CountFrom != nil {
		e.checkComputed(in)
	}
	groups, err := e.groupRows(ctx, in, n.Per)
	if err != nil {
		return nil, err
	}
	kept := make([][]Row, len(groups))
	err = parallel(ctx, len(groups), in.work(), in.Grid, func(w *worker) func(int) {
		return func(i int) {
			if kept[i] = best(w, &groups[i], key, count); in.Grid.Len == 1 {
				kept[i] = inOrder(w, kept[i], key)
			}
		}
	})
	return slices.Concat(kept...), err
}

// best keeps, at each instant, the first rows of a group in the order of key.
func best(w *worker, g *group, key, count cellFunc) []Row {
	podiums := make([][]ranked, g.to-g.from) // each sorted
	for j, r := range g.rows {
		counts := count(w, r)
		for i, v := range key(w, r) {
			if IsAbsent(r.Live[i]) {
				continue
			}
			if !(math.Abs(counts[i]) < 1<<62) {
				w.fail(errors.New("the count of topk or bottomk is NaN or out of range"))
			}
			podium, k, entry := &podiums[r.From-g.from+i], int(counts[i]), ranked{v, j}
			if k < 1 || len(*podium) == k && (v >= (*podium)[k-1].value || v != v) {
				continue
			}
			at, _ := slices.BinarySearchFunc(*podium, entry, compareRanked)
			*podium = slices.Insert((*podium)[:min(len(*podium), k-1)], at, entry)
		}
	}
	rows := make([]Row, len(g.rows))
	for i, podium := range podiums {
		for _, entry := range podium {
			r, out := g.rows[entry.row], &rows[entry.row]
			if out.Live == nil {
				*out = Row{From: r.From, Live: fill(w.take(len(r.Live)), Absent), Columns: r.Columns}
			}
			out.Live[g.from+i-r.From] = r.Live[g.from+i-r.From]
		}
	}
	for i := range rows {
		rows[i] = rows[i].trimmed()
	}
	return withoutEmpty(rows)
}
