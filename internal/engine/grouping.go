package engine

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// grouping is the groups of one grouping set.
type grouping struct {
	positions []int // its keys, among the aggregate's
	table     *keys.Table
	count     int
	keys      vector.Batch // of each group's first row
	keyBytes  int64
	measures  []aggregate.Accumulator

	current []int32 // the group of each row of the batch in hand
	fresh   vector.Batch
}

func newGrouping(n *ir.Aggregate, positions []int) *grouping {
	var exprs []ir.Expr
	for _, k := range positions {
		exprs = append(exprs, n.Keys[k])
	}
	// Without keys there is one group, even over no rows.
	set := &grouping{positions: positions, table: newKeyTable(exprs), count: vector.Bit(len(positions) == 0)}
	for _, m := range n.Measures {
		acc := aggregate.New(m)
		acc.Grow(set.count)
		set.measures = append(set.measures, acc)
	}
	return set
}

// assign returns the group of each row, making those that are new.
func (set *grouping) assign(columns []*vector.Vector, n int) []int32 {
	if len(columns) == 0 {
		return vector.Zeros(n)
	}
	groups, fresh := set.table.Insert(columns, n)
	set.addGroups(&vector.Batch{Rows: n, Columns: columns}, fresh)
	return groups
}

func (set *grouping) addGroups(b *vector.Batch, rows []int32) {
	if len(rows) == 0 {
		return
	}
	set.keyBytes += set.keys.Append(pickRows(&set.fresh, b, rows))
	set.count += len(rows)
	for _, m := range set.measures {
		m.Grow(set.count)
	}
}

// eachBatch visits the keys' batches number first, first+step, and so on.
func (set *grouping) eachBatch(ctx context.Context, first, step int, visit func(at int, b *vector.Batch)) error {
	for at := first * vector.BatchRows; at < set.count && ctx.Err() == nil; at += step * vector.BatchRows {
		visit(at, set.keys.Slice(at, min(at+vector.BatchRows, set.count)))
	}
	return ctx.Err()
}

// absorb is the last merge, which gives each of from's groups its number in set. Nothing will be looked
// up afterwards, so new groups stay out of the table, and all workers can search it at once.
func (set *grouping) absorb(ctx context.Context, from *grouping, into []int32, workers int) error {
	var searches errgroup.Group
	for worker := range workers {
		searches.Go(func() (err error) {
			defer recoverInto(&err)
			finder := set.table.Finder()
			return from.eachBatch(ctx, worker, workers, func(at int, b *vector.Batch) { copy(into[at:], finder.Find(b.Columns, b.Rows)) })
		})
	}
	if err := searches.Wait(); err != nil {
		return err
	}
	var fresh []int32
	return from.eachBatch(ctx, 0, 1, func(at int, b *vector.Batch) {
		fresh = fresh[:0]
		for row := range b.Rows {
			if into[at+row] == keys.Absent {
				into[at+row] = int32(set.count + len(fresh))
				fresh = append(fresh, int32(row))
			}
		}
		set.addGroups(b, fresh)
	})
}

func (set *grouping) result(ctx context.Context, n *ir.Aggregate) (*vector.Batch, error) {
	set.table = nil
	out := &vector.Batch{Rows: set.count}
	if set.count == 0 {
		return out, nil
	}
	var leftOut int64
	for k, e := range n.Keys {
		if at := slices.Index(set.positions, k); at >= 0 {
			out.Columns = append(out.Columns, set.keys.Columns[at])
			continue
		}
		nulls := &vector.Vector{}
		nulls.SetAllNull(vector.KindOfType(e.Type()), set.count)
		out.Columns = append(out.Columns, nulls)
		leftOut |= 1 << k
	}
	for _, m := range set.measures {
		result, err := m.Result(ctx)
		if err != nil {
			return nil, err
		}
		out.Columns = append(out.Columns, result)
	}
	if len(n.Sets) > 0 {
		out.Columns = append(out.Columns, vector.Of(slices.Repeat([]int64{leftOut}, set.count)...))
	}
	return out, nil
}
