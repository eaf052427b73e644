package window

import (
	"cmp"
	"context"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// framed is an aggregate to be computed once for each of some frames.
type framed struct {
	measure ir.Measure
	inputs  *vector.Batch
	filter  *vector.Vector
	frames  []frame
	reserve func(int64) error

	rows, groups []int32
	picked       vector.Batch
}

func (l *Layout) aggregate(ctx context.Context, c ir.WindowCall, inputs []*vector.Vector, reserve func(int64) error) (*vector.Vector, error) {
	f := &framed{measure: c.Measure, reserve: reserve}
	if c.Filter != nil {
		inputs, f.filter = inputs[:len(inputs)-1], inputs[len(inputs)-1]
	}
	if aggregate.Ordered(c.Measure) {
		inputs = append(inputs[:len(inputs):len(inputs)], perRow(l, func(row int32, _, _ span) int64 { return int64(row) }))
	}
	f.inputs = &vector.Batch{Rows: int(l.rows), Columns: inputs}

	// Neighbours often have one frame: peers, or a whole partition.
	frameOf, numbers, covered := l.frames(c.Frame), make([]int32, l.rows), int64(0)
	for row := range l.rows {
		if next := frameOf(row); row == 0 || next != f.frames[len(f.frames)-1] {
			f.frames, covered = append(f.frames, next), covered+next.size()
		}
		numbers[row] = int32(len(f.frames) - 1)
	}
	compute := f.byTree
	if aggregate.NewFolder(c.Measure) == nil || covered <= 4*int64(l.rows) {
		compute = f.directly
	}
	results, err := compute(ctx)
	if err != nil {
		return nil, err
	}
	out := &vector.Vector{}
	out.Gather(results, numbers)
	return out, nil
}

// add queues a row for a group, if it passes the filter.
func (f *framed) add(to aggregate.Accumulator, row, group int32) {
	if f.filter != nil && (f.filter.IsNull(int(row)) || !vector.Values[bool](f.filter)[row]) {
		return
	}
	if f.rows, f.groups = append(f.rows, row), append(f.groups, group); len(f.rows) == vector.BatchRows {
		f.flush(to)
	}
}

func (f *framed) flush(to aggregate.Accumulator) {
	if len(f.rows) > 0 {
		f.picked.Gather(f.inputs, f.rows)
		to.Add(f.groups, f.picked.Columns)
		f.rows, f.groups = f.rows[:0], f.groups[:0]
	}
}

// directly feeds each frame all its rows, a few frames at a time.
func (f *framed) directly(ctx context.Context) (*vector.Vector, error) {
	const rowsAtOnce = 1 << 16
	all, held := &vector.Vector{}, int64(0)
	for frames := f.frames; len(frames) > 0; {
		acc := aggregate.New(f.measure)
		for group, rows := int32(0), int64(0); len(frames) > 0 && rows < rowsAtOnce; group, frames = group+1, frames[1:] {
			acc.Grow(int(group) + 1)
			for _, s := range frames[0] {
				for row := s.from; row < s.to; row++ {
					f.add(acc, row, group)
				}
			}
			rows += frames[0].size() + 1
		}
		f.flush(acc)
		if err := cmp.Or(ctx.Err(), f.reserve(held+acc.Bytes())); err != nil {
			return nil, err
		}
		results, err := acc.Result(ctx)
		if err != nil {
			return nil, err
		}
		held += all.Append(results)
	}
	return all, nil
}

// byTree climbs a segment tree. At each level a stretch takes the odd node at either end, and what
// is left of it is whole nodes of the level above.
func (f *framed) byTree(ctx context.Context) (*vector.Vector, error) {
	level, results, nodes := aggregate.NewFolder(f.measure), aggregate.NewFolder(f.measure), int32(f.inputs.Rows)
	level.Grow(int(nodes))
	if err := f.reserve(3 * level.Bytes()); err != nil {
		return nil, err
	}
	results.Grow(len(f.frames))
	for row := range nodes {
		f.add(level, row, row)
	}
	f.flush(level)
	var from, into []int32
	for open := true; open; nodes /= 2 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		from, into, open = from[:0], into[:0], false
		for g := range f.frames {
			for i, s := range f.frames[g] {
				if s.from >= s.to {
					continue
				}
				if s.from%2 == 1 {
					from, into = append(from, s.from), append(into, int32(g))
				}
				if s.to%2 == 1 {
					from, into = append(from, s.to-1), append(into, int32(g))
				}
				f.frames[g][i], open = span{(s.from + 1) / 2, s.to / 2}, true
			}
		}
		results.Combine(level, from, into)
		into = into[:0]
		for node := range nodes &^ 1 {
			into = append(into, node/2)
		}
		above := aggregate.NewFolder(f.measure)
		above.Grow(int(nodes / 2))
		above.Merge(level, into)
		level = above
	}
	return results.Result(ctx)
}
