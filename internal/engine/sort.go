package engine

import (
	"context"
	"errors"
	"math"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// limitEnd returns the number of the first row that a limit no longer wants.
func limitEnd(n *ir.Limit) int64 {
	if n.Count == ir.NoLimit || n.Count > math.MaxInt64-n.Offset {
		return math.MaxInt64
	}
	return n.Offset + n.Count
}

func (r *run) limit(ctx context.Context, n *ir.Limit, d demand, s sink) error {
	if n.NaNLast || n.CountFrom != nil {
		return notOverRows("topk")
	}
	d.runtimeFilters = nil
	if n.Count == 0 {
		return nil
	}
	if len(n.Order)+len(n.Per) > 0 {
		return r.sort(ctx, n, d, s)
	}
	enough := errors.New("the limit has its rows")
	end := limitEnd(n)
	var seen int64
	err := r.stream(ctx, n.Input, d, r.inOrder(func(l *lane) push {
		down := s(l)
		return func(b *vector.Batch) (err error) {
			from, to := max(n.Offset-seen, 0), min(end-seen, int64(b.Rows))
			if from < to {
				err = down(b.Slice(int(from), int(to)))
			}
			seen += int64(b.Rows)
			if err == nil && seen >= end {
				return enough
			}
			return err
		}
	}))
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// sorter orders rows by a limit's groups and order, and keeps those that the limit wants. Its batches
// hold the input's columns, then the keys.
type sorter struct {
	*ir.Limit
	keys    []ir.SortKey
	width   int
	workers int
	held    *account
}

func sortKeys(groups []ir.Expr, within []ir.SortKey) (keys []ir.SortKey, exprs []ir.Expr) {
	for _, e := range groups {
		keys = append(keys, ir.SortKey{Expr: e})
	}
	keys = append(keys, within...)
	for _, k := range keys {
		exprs = append(exprs, k.Expr)
	}
	return keys, exprs
}

func (r *run) sort(ctx context.Context, n *ir.Limit, d demand, s sink) error {
	keys, exprs := sortKeys(n.Per, n.Order)
	so := &sorter{Limit: n, keys: keys, width: len(d.columns), workers: r.env.Workers, held: r.account("a sort", spills)}
	defer so.held.close()
	runs := &sortedRuns{sorter: so}
	defer runs.close()
	parts, err := r.sortInput(ctx, runs, func(s sink) error { return r.extended(ctx, n.Input, d, exprs, s) })
	if err != nil {
		return err
	}
	var sorted table.Table
	if len(runs.runs) > 0 {
		sorted, err = runs.merged(ctx)
	} else {
		sorted, err = so.inMemory(ctx, parts)
	}
	if err != nil {
		return err
	}
	return r.scan(ctx, wholeTable(sorted, so.width), demand{columns: d.columns}, s)
}

// sortInput reads the input into memory, or else into runs. A top-n whose candidates do not fit starts
// again as a whole sort.
func (r *run) sortInput(ctx context.Context, so *sortedRuns, in feed) ([]*vector.Batch, error) {
	if limitEnd(so.Limit) <= maxRows/4 && !r.outgrown[so.ID()] {
		parts, err := so.topCandidates(ctx, in)
		if !so.held.isFull(err) {
			return parts, err
		}
		so.held.close()
		r.outgrown[so.ID()] = true
	}
	g := gatherer{held: so.held, bytesPerRow: order.BytesPerRow}
	g.evict = func(parts []part) error { return so.addRun(ctx, parts) }
	return g.gather(in)
}

func (so *sorter) inMemory(ctx context.Context, parts []*vector.Batch) (table.Table, error) {
	if len(parts) == 0 {
		return table.FromBatches(), nil
	}
	all := vector.Concat(len(parts[0].Columns), parts)
	rows, err := so.rank(ctx, all, so.Offset, so.workers)
	return table.Reordered(all, rows), err
}

// compare returns the order of a row of a and a row of b.
func (so *sorter) compare(a, b *vector.Batch) func(i, j int32) int {
	return order.Compare(so.keys, a.Columns[so.width:], b.Columns[so.width:])
}

// rank returns, in order, the rows of each group from number skip up to the limit's end.
func (so *sorter) rank(ctx context.Context, b *vector.Batch, skip int64, workers int) ([]int32, error) {
	rows, err := order.Sort(ctx, workers, so.keys, b.Columns[so.width:], b.Rows)
	if err != nil {
		return nil, err
	}
	numbering := ranks{sorter: so, skip: skip}
	return numbering.keep(b, rows), nil
}

// ranks numbers sorted rows within their groups, across batches.
type ranks struct {
	*sorter
	skip int64
	next int64            // the number of the next row, if it is of the same group
	last []*vector.Vector // the group of the last row
}

// keep returns those of b's sorted rows that have a number from skip up to the limit's end.
func (k *ranks) keep(b *vector.Batch, rows []int32) []int32 {
	groups := b.Columns[k.width:][:len(k.Per)]
	previous := rows[0]
	if k.last != nil && order.Compare(nil, k.last, groups)(0, previous) != 0 {
		k.next = 0
	}
	compare := order.Compare(nil, groups, groups)
	end := limitEnd(k.Limit)
	kept := rows[:0]
	for _, row := range rows {
		if compare(previous, row) != 0 {
			k.next = 0
		}
		if k.next >= k.skip && k.next < end {
			kept = append(kept, row)
		}
		k.next++
		previous = row
	}
	k.last = (&vector.Batch{Columns: groups}).Slice(int(previous), int(previous)+1).Columns
	return kept
}

// done reports whether no later row can be wanted.
func (k *ranks) done() bool { return len(k.Per) == 0 && k.next >= limitEnd(k.Limit) }
