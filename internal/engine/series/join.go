package series

import (
	"context"
	"fmt"
	"slices"

	"github.com/asapd/asapd/ir"
)

func (e *Evaluator) join(ctx context.Context, n *ir.Join, left, right *Relation) ([]Row, error) {
	if n.Kind != ir.InnerJoin && n.Kind != ir.MatchJoin && n.Kind != ir.SemiJoin && n.Kind != ir.AntiJoin {
		return nil, fmt.Errorf("a %s join cannot run on a grid", n.Kind)
	}
	if len(left.Rows) == 0 || len(right.Rows) == 0 && n.Kind != ir.AntiJoin {
		return nil, nil
	}
	keys, rest := n.Keys()
	var leftKeys, rightKeys []ir.Expr
	for _, k := range keys {
		leftKeys, rightKeys = append(leftKeys, k.Left), append(rightKeys, k.Right)
	}
	probe, err := e.keyTextsOf(ctx, left, leftKeys)
	if err != nil {
		return nil, err
	}
	residue, err := e.compileCondition(ir.AllOf(rest...))
	if err != nil {
		return nil, err
	}
	groups, err := e.groupRows(ctx, right, rightKeys)
	if err != nil {
		return nil, err
	}
	if n.Kind == ir.MatchJoin {
		if err := checkOneSide(groups, left); err != nil {
			return nil, err
		}
	}
	left = probe.Relation
	partners := make(map[string][]*Row, len(groups))
	for i := range groups {
		g := &groups[i]
		if partners[g.key] = g.rows; !n.Kind.GivesRight() && len(rest) == 0 && len(g.rows) > 1 {
			partners[g.key] = []*Row{g.presence()}
		}
	}
	pairs := func(w *worker, i int) (rows []Row) {
		for _, r := range partners[joinKey(probe.of(i))] {
			if both := pair(w, &left.Rows[i], r); len(both.Live) > 0 {
				w.fail(e.spend(len(both.Live)))
				rows = append(rows, residue.apply(w, &both))
			}
		}
		return withoutEmpty(rows)
	}
	if !n.Kind.GivesRight() {
		return mapRows(ctx, left, func(w *worker, i int) Row { return where(w, &left.Rows[i], pairs(w, i), n.Kind == ir.SemiJoin) })
	}
	all := make([][]Row, len(left.Rows))
	err = parallel(ctx, len(all), left.work(), left.Grid, func(w *worker) func(int) {
		return func(i int) { all[i] = pairs(w, i) }
	})
	return slices.Concat(all...), err
}

// presence returns a row without columns that is live wherever one of the group's is.
func (g *group) presence() *Row {
	live := make([]float64, g.to-g.from)
	for i, count := range g.liveCounts() {
		if count == 0 {
			live[i] = Absent
		}
	}
	return &Row{From: g.from, Live: live}
}

// pair returns two rows side by side, at the instants at which both are live.
func pair(w *worker, l, r *Row) Row {
	from, to := max(l.From, r.From), min(l.end(), r.end())
	if from >= to {
		return Row{}
	}
	a, b := l.span(from, to), r.span(from, to)
	out := Row{From: from, Live: a.Live, Columns: slices.Concat(a.Columns, b.Columns)}
	if slices.ContainsFunc(b.Live, IsAbsent) {
		out.Live = w.take(to - from)
		for i, cell := range b.Live {
			if out.Live[i] = a.Live[i]; IsAbsent(cell) {
				out.Live[i] = Absent
			}
		}
	}
	return out
}

// where returns a row at the instants at which one of its pairs is live, or at which none is.
func where(w *worker, r *Row, pairs []Row, paired bool) Row {
	if len(pairs) == 0 && paired {
		return Row{}
	}
	if len(pairs) == 0 {
		return *r
	}
	out := *r
	if out.Live = fill(w.take(len(r.Live)), Absent); !paired {
		copy(out.Live, r.Live)
	}
	for _, p := range pairs {
		for i, cell := range p.Live {
			if at := p.From - r.From + i; !IsAbsent(cell) {
				if out.Live[at] = Absent; paired {
					out.Live[at] = r.Live[at]
				}
			}
		}
	}
	return out.trimmed()
}

// checkOneSide fails if a group has two rows at an instant at which the other side has any.
func checkOneSide(groups []group, many *Relation) error {
	var others []int32
	for i := range groups {
		g := &groups[i]
		if len(g.rows) == 1 {
			continue
		}
		if others == nil {
			others = many.liveCounts()
		}
		for at, count := range g.liveCounts() {
			if count > 1 && others[g.from+at] > 0 {
				return fmt.Errorf("found duplicate series for the match group %v: matching labels must be unique on one side", g.texts)
			}
		}
	}
	return nil
}
