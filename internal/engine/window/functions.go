package window

import (
	"context"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

const (
	invalidNtile    sqlstate.Code = "22014"
	invalidNthValue sqlstate.Code = "22016"
)

// Inputs returns what Compute needs to know of each row: the call's inputs, then its filter if it has one.
func Inputs(c ir.WindowCall) []ir.Expr {
	if c.Fn.WindowOnly {
		return c.Args
	}
	inputs := aggregate.Inputs(c.Measure)
	if c.Filter == nil {
		return inputs
	}
	guarded := make([]ir.Expr, len(inputs))
	for i, e := range inputs {
		guarded[i] = ir.NewCall(ir.Case, e.Type(), c.Filter, e, ir.NewConst(ir.NullValue(e.Type())))
	}
	return append(guarded, c.Filter)
}

// Compute returns the call's value for each row. It tells reserve how many bytes it holds, and stops
// if that fails.
func (l *Layout) Compute(ctx context.Context, c ir.WindowCall, inputs []*vector.Vector, reserve func(int64) error) (*vector.Vector, error) {
	switch c.Fn {
	case ir.RowNumber, ir.Rank, ir.DenseRank, ir.PercentRank, ir.CumeDist:
		return l.ranking(c.Fn), nil
	case ir.Ntile:
		return l.tiles(inputs[0])
	case ir.Lag, ir.Lead:
		return l.neighbours(inputs, c.Fn == ir.Lag), nil
	case ir.FirstValue, ir.LastValue, ir.NthValue:
		return l.framedValues(c, inputs)
	}
	if err := aggregate.Check(c.Measure); err != nil {
		return nil, err
	}
	return l.aggregate(ctx, c, inputs, reserve)
}

func perRow[T vector.Element](l *Layout, f func(row int32, partition, peers span) T) *vector.Vector {
	values := make([]T, l.rows)
	for row := range l.rows {
		values[row] = f(row, l.partitions.around(row), l.peers.around(row))
	}
	return vector.Of(values...)
}

func (l *Layout) ranking(fn *ir.AggregateFunction) *vector.Vector {
	switch fn {
	case ir.RowNumber:
		return perRow(l, func(row int32, p, _ span) int64 { return int64(row-p.from) + 1 })
	case ir.Rank:
		return perRow(l, func(_ int32, p, peers span) int64 { return int64(peers.from-p.from) + 1 })
	case ir.DenseRank:
		return perRow(l, func(row int32, p, _ span) int64 { return int64(l.peers.of[row]-l.peers.of[p.from]) + 1 })
	case ir.PercentRank:
		return perRow(l, func(_ int32, p, peers span) float64 { return float64(peers.from-p.from) / float64(max(p.size()-1, 1)) })
	}
	return perRow(l, func(_ int32, p, peers span) float64 { return float64(peers.to-p.from) / float64(p.size()) })
}

// tiles reads the number of buckets from a partition's first row. The first buckets get the odd rows.
func (l *Layout) tiles(counts *vector.Vector) (_ *vector.Vector, err error) {
	out := perRow(l, func(row int32, p, _ span) int64 {
		count := vector.Values[int64](counts)[p.from]
		if counts.IsNull(int(p.from)) {
			return 0
		}
		if count <= 0 {
			err = invalidNtile.Errorf("argument of ntile must be greater than zero")
			return 0
		}
		size, larger, at := p.size()/count, p.size()%count, int64(row-p.from)
		if at < larger*(size+1) {
			return at/(size+1) + 1
		}
		return (at-larger)/size + 1
	})
	for i, tile := range vector.Values[int64](out) {
		if tile == 0 {
			out.SetNull(i)
		}
	}
	return out, err
}

func (l *Layout) neighbours(args []*vector.Vector, behind bool) *vector.Vector {
	rows, outside := make([]int32, l.rows), []int32(nil)
	for row := range l.rows {
		offset := int64(1)
		if rows[row] = -1; len(args) > 1 {
			if args[1].IsNull(int(row)) {
				continue
			}
			offset = min(max(vector.Values[int64](args[1])[row], -int64(l.rows)), int64(l.rows))
		}
		p, at := l.partitions.around(row), int64(row)+offset*int64(1-2*vector.Bit(behind))
		if at >= int64(p.from) && at < int64(p.to) {
			rows[row] = int32(at)
		} else {
			outside = append(outside, row)
		}
	}
	out := &vector.Vector{}
	out.GatherOrNull(args[0], rows)
	if len(args) > 2 {
		defaults := &vector.Vector{}
		defaults.Gather(args[2], outside)
		defaults.Mask()
		out.Scatter(defaults, outside)
	}
	return out
}

func (l *Layout) framedValues(c ir.WindowCall, args []*vector.Vector) (*vector.Vector, error) {
	rows, frameOf := make([]int32, l.rows), l.frames(c.Frame)
	for row := range l.rows {
		switch f := frameOf(row); {
		case c.Fn == ir.FirstValue:
			rows[row] = f.nth(0)
		case c.Fn == ir.LastValue:
			rows[row] = f.nth(f.size() - 1)
		case args[1].IsNull(int(row)):
			rows[row] = -1
		case vector.Values[int64](args[1])[row] <= 0:
			return nil, invalidNthValue.Errorf("argument of nth_value must be greater than zero")
		default:
			rows[row] = f.nth(vector.Values[int64](args[1])[row] - 1)
		}
	}
	out := &vector.Vector{}
	out.GatherOrNull(args[0], rows)
	return out, nil
}
