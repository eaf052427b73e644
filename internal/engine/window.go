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
	held, width := r.account("a window"), len(n.Input.Schema())
	defer held.close()
	keys, exprs := sortKeys(n.Partition, n.Order)
	for _, c := range n.Calls {
		exprs = append(exprs, window.Inputs(c)...)
	}
	parts, err := r.gather(held, func(s sink) error {
		return r.extended(ctx, n.Input, demand{columns: d.columns[:width]}, exprs, s)
	})
	if len(parts) == 0 || err != nil {
		return err
	}
	all := vector.Concat(width+len(exprs), parts)
	const bytesPerResult = 17
	if err := held.add(int64(all.Rows) * int64(order.BytesPerRow+bytesPerResult*len(n.Calls))); err != nil {
		return err
	}
	rows, err := order.Sort(ctx, r.env.Workers, keys, all.Columns[width:][:len(keys)], all.Rows)
	if err != nil {
		return err
	}
	for c, v := range all.Columns {
		if v != nil {
			all.Columns[c] = &vector.Vector{}
			all.Columns[c].Gather(v, rows)
		}
	}
	out := &vector.Batch{Rows: all.Rows, Columns: slices.Clone(all.Columns[:width])}
	layout, inputs := window.NewLayout(n, all.Columns[width:][:len(keys)], all.Rows), all.Columns[width+len(keys):]
	for _, c := range n.Calls {
		var scratch int64
		count := len(window.Inputs(c))
		result, err := layout.Compute(ctx, c, inputs[:count], func(bytes int64) error { return held.update(&scratch, bytes) })
		if err != nil {
			return err
		}
		if out.Columns, inputs = append(out.Columns, result), inputs[count:]; result.Kind() != vector.Texts {
			_ = held.update(&scratch, 0) // Giving back cannot fail.
		}
	}
	return r.emit(ctx, len(out.Columns), d, s, out)
}
