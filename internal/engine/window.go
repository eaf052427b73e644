package engine

import (
	"context"
	"slices"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/engine/window"
	"github.com/asapd/asapd/ir"
)

func (r *run) window(ctx context.Context, n *ir.Window, d demand, s sink) error {
	return r.windowOrSpill(ctx, n, len(n.Partition) > 0 && !ir.TraitsOf(n.Partition...).Has(ir.Volatile), d, s)
}

// windowOrSpill tries in memory first. divisible says that the input may have several partitions.
func (r *run) windowOrSpill(ctx context.Context, n *ir.Window, divisible bool, d demand, s sink) error {
	below := demand{columns: d.columns[:len(n.Input.Schema())]}
	if !r.outgrown[n.ID()] {
		held := r.account("one partition of a window", overflow(divisible))
		out, err := r.computeWindow(ctx, n, below, held)
		if err == nil && out != nil {
			err = r.emit(ctx, len(out.Columns), d, s, out)
		}
		held.close()
		if !held.isFull(err) {
			return err
		}
		r.outgrown[n.ID()] = true
	}
	return r.eachPartition(ctx, n.Input, below.and(ir.ExprsOf(n)...), n.Partition, func(in ir.Node, divisible bool) error {
		return r.windowOrSpill(ctx, ir.Window{Input: in, Partition: n.Partition, Order: n.Order, Calls: n.Calls}.Build(), divisible, d, s)
	})
}

// computeWindow returns the input's rows with the results of the calls, or nil if there are none.
func (r *run) computeWindow(ctx context.Context, n *ir.Window, below demand, held *account) (*vector.Batch, error) {
	const bytesPerResult = 17
	width := len(below.columns)
	keys, exprs := sortKeys(n.Partition, n.Order)
	for _, c := range n.Calls {
		exprs = append(exprs, window.Inputs(c)...)
	}
	g := gatherer{held: held, bytesPerRow: int64(order.BytesPerRow + bytesPerResult*len(n.Calls))}
	parts, err := g.gather(func(s sink) error { return r.extended(ctx, n.Input, below, exprs, s) })
	if len(parts) == 0 || err != nil {
		return nil, err
	}
	all := vector.Concat(width+len(exprs), parts)
	rows, err := order.Sort(ctx, r.env.Workers, keys, all.Columns[width:][:len(keys)], all.Rows)
	if err != nil {
		return nil, err
	}
	for c, v := range all.Columns {
		if v != nil {
			all.Columns[c] = &vector.Vector{}
			all.Columns[c].Gather(v, rows)
		}
	}
	out := &vector.Batch{Rows: all.Rows, Columns: slices.Clone(all.Columns[:width])}
	layout := window.NewLayout(n, all.Columns[width:][:len(keys)], all.Rows)
	inputs := all.Columns[width+len(keys):]
	for _, c := range n.Calls {
		var scratch int64
		count := len(window.Inputs(c))
		result, err := layout.Compute(ctx, c, inputs[:count], func(bytes int64) error { return held.update(&scratch, bytes) })
		if err != nil {
			return nil, err
		}
		out.Columns = append(out.Columns, result)
		inputs = inputs[count:]
		if result.Kind() != vector.Texts {
			held.release(scratch)
		}
	}
	return out, nil
}
