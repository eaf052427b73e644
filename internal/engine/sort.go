package engine

import (
	"context"
	"errors"
	"math"
	"slices"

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
	enough, seen, end := errors.New("the limit has its rows"), int64(0), limitEnd(n)
	err := r.stream(ctx, n.Input, d, inOrder(func(l *lane) push {
		down := s(l)
		return func(b *vector.Batch) (err error) {
			if from, to := max(n.Offset-seen, 0), min(end-seen, int64(b.Rows)); from < to {
				err = down(b.Slice(int(from), int(to)))
			}
			if seen += int64(b.Rows); err == nil && seen >= end {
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
	so := &sorter{Limit: n, keys: keys, width: len(d.columns), workers: r.env.Workers, held: r.account("a sort")}
	defer so.held.close()
	feed := func(s sink) error { return r.extended(ctx, n.Input, d, exprs, s) }
	var parts []*vector.Batch
	var err error
	if limitEnd(n) > maxRows/4 {
		parts, err = r.gather(so.held, feed)
	} else {
		parts, err = so.topCandidates(ctx, feed)
	}
	if len(parts) == 0 || err != nil {
		return err
	}
	all := vector.Concat(len(parts[0].Columns), parts)
	rows, err := so.rank(ctx, all, n.Offset, so.workers)
	if err != nil {
		return err
	}
	return r.scan(ctx, wholeTable(table.Reordered(all, rows), so.width), demand{columns: d.columns}, s)
}

// rank returns, in order, the rows of each group from number skip up to the limit's end.
func (so *sorter) rank(ctx context.Context, b *vector.Batch, skip int64, workers int) ([]int32, error) {
	var scratch int64
	defer func() { _ = so.held.update(&scratch, 0) }() // Giving back cannot fail.
	if err := so.held.update(&scratch, order.BytesPerRow*int64(b.Rows)); err != nil {
		return nil, err
	}
	rows, err := order.Sort(ctx, workers, so.keys, b.Columns[so.width:], b.Rows)
	if err != nil {
		return nil, err
	}
	groups, end := b.Columns[so.width:][:len(so.Per)], limitEnd(so.Limit)
	compare := order.Compare(nil, groups, groups)
	kept, number, previous := rows[:0], int64(0), rows[0]
	for _, row := range rows {
		if compare(previous, row) != 0 {
			number = 0
		}
		if number >= skip && number < end {
			kept = append(kept, row)
		}
		number, previous = number+1, row
	}
	return kept, nil
}

// topN is one worker's candidates for a top-n. Their position in the input is one more key, so
// that ties fall the same way however the morsels were shared out.
type topN struct {
	rows   *vector.Batch
	last   *vector.Batch // the worst row of a full top, where there is one group
	trimAt int
	bytes  int64

	position     vector.Vector
	view, picked vector.Batch
	better       []int32
}

// topCandidates returns rows among which the limit's are, in memory bounded by the size of its result.
func (so *sorter) topCandidates(ctx context.Context, feed func(sink) error) ([]*vector.Batch, error) {
	tops := make([]*topN, so.workers)
	err := feed(func(l *lane) push {
		if tops[l.worker] == nil {
			tops[l.worker] = &topN{rows: &vector.Batch{}, trimAt: max(2*int(limitEnd(so.Limit)), vector.BatchRows)}
		}
		c := tops[l.worker]
		return func(b *vector.Batch) error {
			c.view.Rows, c.view.Columns = b.Rows, append(append(c.view.Columns[:0], b.Columns...), l.positions(&c.position, b.Rows))
			if err := so.held.update(&c.bytes, c.bytes+c.rows.Append(so.withinBound(c))); err != nil || c.rows.Rows < c.trimAt {
				return err
			}
			return so.trim(ctx, c)
		}
	})
	var parts []*vector.Batch
	for _, c := range slices.DeleteFunc(tops, func(c *topN) bool { return c == nil || c.rows.Rows == 0 }) {
		parts = append(parts, c.rows)
	}
	return parts, err
}

func (so *sorter) withinBound(c *topN) *vector.Batch {
	if c.last == nil {
		return &c.view
	}
	compare := order.Compare(so.keys, c.view.Columns[so.width:], c.last.Columns[so.width:])
	c.better = c.better[:0]
	for row := range int32(c.view.Rows) {
		if compare(row, 0) < 0 {
			c.better = append(c.better, row)
		}
	}
	return pickRows(&c.picked, &c.view, c.better)
}

func (so *sorter) trim(ctx context.Context, c *topN) error {
	rows, err := so.rank(ctx, c.rows, 0, 1)
	if err != nil {
		return err
	}
	var best vector.Batch
	best.Gather(c.rows, rows)
	c.rows, c.trimAt = &vector.Batch{}, max(2*len(rows), vector.BatchRows)
	if len(so.Per) == 0 {
		c.last = best.Slice(len(rows)-1, len(rows))
	}
	return so.held.update(&c.bytes, c.rows.Append(&best))
}
