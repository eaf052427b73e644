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

// keyTexts is the values of some text keys for each row of a relation.
type keyTexts struct {
	*Relation // split so that they are the same throughout each row
	all       []string
	width     int
}

func (k keyTexts) of(row int) []string { return k.all[row*k.width : (row+1)*k.width] }

// keyTextsOf evaluates keys without the instant, which has to be among them.
func (e *Evaluator) keyTextsOf(ctx context.Context, in *Relation, keys []ir.Expr) (k keyTexts, err error) {
	if !slices.ContainsFunc(keys, isInstant) {
		return k, errors.New("an operator that mixes instants cannot run on a grid")
	}
	keys = slices.DeleteFunc(slices.Clone(keys), isInstant)
	k.width = len(keys)
	k.Relation, err = e.splitByValue(in, keys)
	if err == nil {
		k.all, err = e.texts(ctx, keys, k.Relation)
	}
	return k, err
}

// groupRows returns the groups in the order of their first rows.
func (e *Evaluator) groupRows(ctx context.Context, in *Relation, keys []ir.Expr) ([]group, error) {
	k, err := e.keyTextsOf(ctx, in, keys)
	if err != nil {
		return nil, err
	}
	return k.groups(), nil
}

func (k keyTexts) groups() []group {
	index := make(map[string]int, len(k.Rows)/4)
	groupOf := make([]int, len(k.Rows))
	var sizes []int
	for i := range k.Rows {
		key := joinKey(k.of(i))
		at, known := index[key]
		if !known {
			at = len(sizes)
			index[key] = at
			sizes = append(sizes, 0)
		}
		groupOf[i] = at
		sizes[at]++
	}
	groups := make([]group, len(sizes))
	members := make([]*Row, len(k.Rows))
	for i, at := range groupOf {
		g, r := &groups[at], &k.Rows[i]
		if g.rows == nil {
			*g = group{key: joinKey(k.of(i)), texts: k.of(i), rows: members[:0:sizes[at]], from: r.From}
			members = members[sizes[at]:]
		}
		g.rows = append(g.rows, r)
		g.from = min(g.from, r.From)
		g.to = max(g.to, r.end())
	}
	return groups
}

// liveCounts returns, for each instant of the group's span, how many of its rows are live.
func (g *group) liveCounts() []int32 {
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
	keys, err := e.keyTextsOf(ctx, in, n.Keys)
	if err != nil || keys.width == 1 && e.areDistinct(keys.all) {
		return err
	}
	for _, g := range keys.groups() {
		if len(g.rows) > 1 && slices.Max(g.liveCounts()) > 1 {
			return errors.New(n.Message)
		}
	}
	return nil
}
