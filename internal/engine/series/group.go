package series

import (
	"context"
	"errors"
	"slices"

	"github.com/asapd/asapd/ir"
)

// group is the rows that agree in their text keys, in the order of the relation.
type group struct {
	key      string
	texts    []string
	rows     []*Row
	from, to int // the span of all its rows
}

func isInstant(e ir.Expr) bool {
	_, isRef := e.(*ir.Ref)
	return isRef && e.Type().Kind == ir.TimestampTZ
}

// textKeys compiles keys without the instant, which has to be among them.
func textKeys(keys []ir.Expr) ([]textFunc, error) {
	if !slices.ContainsFunc(keys, isInstant) {
		return nil, errors.New("an operator that mixes instants cannot run on a grid")
	}
	return compileAll(slices.DeleteFunc(slices.Clone(keys), isInstant), compileText)
}

// groupRows returns the groups in the order of their first rows.
func (e *Evaluator) groupRows(ctx context.Context, in *Relation, keys []ir.Expr) ([]group, error) {
	funcs, err := textKeys(keys)
	if err != nil {
		return nil, err
	}
	if in, err = e.splitByValue(in, keys); err != nil {
		return nil, err
	}
	texts := make([][]string, len(in.Rows))
	const perRow = 32
	if err := parallel(ctx, len(texts), perRow*len(texts), in.Grid, func(*worker) func(int) {
		return func(i int) { texts[i] = evalTexts(funcs, &in.Rows[i]) }
	}); err != nil {
		return nil, err
	}
	var groups []group
	index := map[string]int{}
	for i := range in.Rows {
		r, key := &in.Rows[i], joinKey(texts[i])
		at, ok := index[key]
		if !ok {
			at, index[key] = len(groups), len(groups)
			groups = append(groups, group{key: key, texts: texts[i], from: r.From})
		}
		g := &groups[at]
		g.rows, g.from, g.to = append(g.rows, r), min(g.from, r.From), max(g.to, r.end())
	}
	return groups, nil
}

// census returns, for each instant of the group's span, how many of its rows are live.
func (g *group) census() []int32 {
	counts := make([]int32, g.to-g.from)
	for _, r := range g.rows {
		at := counts[r.From-g.from:]
		for i, cell := range r.Live {
			if !IsAbsent(cell) {
				at[i]++
			}
		}
	}
	return counts
}

func (e *Evaluator) unique(ctx context.Context, n *ir.Unique, in *Relation) error {
	groups, err := e.groupRows(ctx, in, n.Keys)
	for i := range groups {
		if g := &groups[i]; len(g.rows) > 1 && slices.Max(g.census()) > 1 {
			return errors.New(n.Message)
		}
	}
	return err
}
