package engine

import (
	"context"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/vector"
)

// topN is one worker's candidates for a top-n. Their position in the input is one more key, so
// that ties fall the same way however the morsels were shared out.
type topN struct {
	rows *vector.Batch
	// bound is the worst row of a full top, where there is one group. Only better rows are candidates.
	bound  *vector.Batch
	trimAt int
	bytes  int64

	position     vector.Vector
	view, picked vector.Batch
	better       []int32
}

// topCandidates returns rows among which the limit's are, in memory bounded by the size of its result.
func (so *sorter) topCandidates(ctx context.Context, in feed) ([]*vector.Batch, error) {
	tops := make([]*topN, so.workers)
	err := in(func(l *lane) push {
		if tops[l.worker] == nil {
			tops[l.worker] = &topN{rows: &vector.Batch{}, trimAt: max(2*int(limitEnd(so.Limit)), vector.BatchRows)}
		}
		top := tops[l.worker]
		return func(b *vector.Batch) error {
			top.view.Rows = b.Rows
			top.view.Columns = append(append(top.view.Columns[:0], b.Columns...), l.positions(&top.position, b.Rows))
			err := so.held.update(&top.bytes, top.bytes+top.add(so.withinBound(top)))
			if err != nil || top.rows.Rows < top.trimAt {
				return err
			}
			return so.trim(ctx, top)
		}
	})
	var parts []*vector.Batch
	for _, top := range tops {
		if top != nil && top.rows.Rows > 0 {
			parts = append(parts, top.rows)
		}
	}
	return parts, err
}

// add keeps more candidates, and returns the bytes that they take, with those for sorting them.
func (top *topN) add(b *vector.Batch) int64 {
	return top.rows.Append(b) + order.BytesPerRow*int64(b.Rows)
}

func (so *sorter) withinBound(top *topN) *vector.Batch {
	if top.bound == nil {
		return &top.view
	}
	compare := so.compare(&top.view, top.bound)
	top.better = top.better[:0]
	for row := range int32(top.view.Rows) {
		if compare(row, 0) < 0 {
			top.better = append(top.better, row)
		}
	}
	return pickRows(&top.picked, &top.view, top.better)
}

func (so *sorter) trim(ctx context.Context, top *topN) error {
	rows, err := so.rank(ctx, top.rows, 0, 1)
	if err != nil {
		return err
	}
	var best vector.Batch
	best.Gather(top.rows, rows)
	top.rows = &vector.Batch{}
	top.trimAt = max(2*len(rows), vector.BatchRows)
	bytes := top.add(&best)
	if len(so.Per) == 0 {
		top.bound = top.rows.Slice(len(rows)-1, len(rows))
	}
	return so.held.update(&top.bytes, bytes)
}
