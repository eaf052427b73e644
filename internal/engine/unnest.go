package engine

import (
	"context"
	"slices"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

func (r *run) unnest(ctx context.Context, n *ir.Unnest, d demand, s sink) error {
	width := len(n.Input.Schema())
	return r.extended(ctx, n.Input, demand{columns: d.columns[:width]}, n.Arrays, func(l *lane) push {
		u := &unnester{node: n, width: width, lane: l, down: s(l)}
		return u.push
	})
}

// unnester is one worker of an Unnest. It gives full batches however long the arrays are.
type unnester struct {
	node  *ir.Unnest
	width int // of the input
	lane  *lane
	down  push

	rows  []int32      // of the input, one for each row that waits
	added [][]ir.Value // the rest of each
	out   vector.Batch
}

// push takes the input's columns, followed by the arrays.
func (u *unnester) push(b *vector.Batch) error {
	arrays := make([][]ir.Value, len(u.node.Arrays))
	for row := range b.Rows {
		longest := 0
		for i, e := range u.node.Arrays {
			arrays[i] = b.Columns[u.width+i].Value(row, e.Type()).Items()
			longest = max(longest, len(arrays[i]))
		}
		for at := range max(longest, vector.Bit(u.node.Outer)) {
			u.add(row, arrays, at, longest)
			if len(u.rows) < vector.BatchRows {
				continue
			}
			if err := u.flush(b); err != nil {
				return err
			}
		}
	}
	return u.flush(b)
}

func (u *unnester) add(row int, arrays [][]ir.Value, at, longest int) {
	added := slices.Repeat([]ir.Value{{Null: true}}, len(arrays)+1)
	for i, items := range arrays {
		if at < len(items) {
			added[i] = items[at]
		}
	}
	if at < longest {
		added[len(arrays)] = ir.IntValue(int64(at + 1))
	}
	u.rows = append(u.rows, int32(row))
	u.added = append(u.added, added)
}

func (u *unnester) flush(b *vector.Batch) error {
	if err := u.lane.interrupted(); err != nil || len(u.rows) == 0 {
		return err
	}
	u.out.Gather(&vector.Batch{Columns: b.Columns[:u.width]}, u.rows)
	added := vector.FromRows(u.node.Schema()[u.width:], u.added)
	u.rows = u.rows[:0]
	u.added = u.added[:0]
	return u.down(&vector.Batch{Rows: added.Rows, Columns: slices.Concat(u.out.Columns, added.Columns)})
}
