package engine

import (
	"context"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

func (r *run) setOp(ctx context.Context, n *ir.SetOp, d demand, s sink) error {
	if n.Kind != ir.Union {
		return r.compareSets(ctx, n, d, s)
	}
	if !n.All {
		all := ir.SetOp{Kind: ir.Union, All: true, Branches: n.Branches}.Build()
		return r.aggregate(ctx, ir.Aggregate{Input: all, Keys: n.Schema().Refs()}.Build(), d, s)
	}
	for _, branch := range n.Branches {
		// Branches may differ in the unread columns that they happen to fill.
		err := r.stream(ctx, branch, d, func(l *lane) push {
			down := s(l)
			var view vector.Batch
			return func(b *vector.Batch) error { return down(d.narrow(&view, b)) }
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compareSets counts each distinct row on both sides, and repeats it as often as the operation says.
func (r *run) compareSets(ctx context.Context, n *ir.SetOp, d demand, s sink) error {
	columns := n.Schema().Refs()
	var sides []ir.Node
	var counts []ir.Measure
	for i, branch := range n.Branches {
		tagged := append(n.Schema().Refs(), ir.NewConst(ir.BoolValue(i == 0)), ir.NewConst(ir.BoolValue(i == 1)))
		sides = append(sides, ir.Project{Input: branch, Exprs: tagged}.Build())
		counts = append(counts, ir.Measure{Fn: ir.Count, Type: ir.Int64.Type(), Filter: ir.NewRef(len(columns)+i, ir.Bool.Type())})
	}
	both := ir.SetOp{Kind: ir.Union, All: true, Branches: sides}.Build()
	counted := ir.Aggregate{Input: both, Keys: columns, Measures: counts}.Build()
	return r.aggregate(ctx, counted, everything(counted), func(l *lane) push {
		down := s(l)
		var view, out vector.Batch
		var rows []int32
		flush := func(b *vector.Batch) error {
			if len(rows) == 0 {
				return nil
			}
			out.Gather(d.narrow(&view, b), rows)
			rows = rows[:0]
			return down(&out)
		}
		return func(b *vector.Batch) error {
			right := vector.Values[int64](b.Columns[len(columns)+1])
			for i, left := range vector.Values[int64](b.Columns[len(columns)]) {
				for range repeats(n, left, right[i]) {
					rows = append(rows, int32(i))
					if len(rows) < vector.BatchRows {
						continue
					}
					if err := flush(b); err != nil {
						return err
					}
				}
			}
			return flush(b)
		}
	})
}

func repeats(n *ir.SetOp, left, right int64) int64 {
	if !n.All {
		left, right = min(left, 1), min(right, 1)
	}
	if n.Kind == ir.Intersect {
		return min(left, right)
	}
	return left - right
}
