package window

import (
	"cmp"
	"math"
	"sort"
	"time"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// span is the rows [from, to).
type span struct{ from, to int32 }

func (s span) size() int64 { return int64(s.to - s.from) }

// runs cuts rows into stretches: row i is in stretch of[i], which is rows [starts[k], starts[k+1]).
type runs struct{ of, starts []int32 }

func cut(n int, columns []*vector.Vector) runs {
	r, compare := runs{of: make([]int32, n)}, order.Compare(nil, columns, columns)
	for i := range int32(n) {
		if i == 0 || compare(i-1, i) != 0 {
			r.starts = append(r.starts, i)
		}
		r.of[i] = int32(len(r.starts) - 1)
	}
	r.starts = append(r.starts, int32(n))
	return r
}

func (r runs) around(row int32) span { return span{r.starts[r.of[row]], r.starts[r.of[row]+1]} }

// Layout is the partitions and peer groups of some sorted rows.
type Layout struct {
	rows              int32
	partitions, peers runs
	order             []ir.SortKey
	keys              []*vector.Vector
}

// NewLayout describes n rows, at least one, from their partition keys followed by their order keys.
func NewLayout(w *ir.Window, keys []*vector.Vector, n int) *Layout {
	split := len(w.Partition)
	return &Layout{rows: int32(n), partitions: cut(n, keys[:split]), peers: cut(n, keys), order: w.Order, keys: keys[split:]}
}

// frame is the rows that a function sees: up to three stretches, in order, around what is excluded.
type frame [3]span

// nth returns the frame's row number n, counted from 0, or -1.
func (f frame) nth(n int64) int32 {
	for _, s := range f {
		if n >= 0 && n < s.size() {
			return s.from + int32(n)
		}
		n -= s.size()
	}
	return -1
}

func (f frame) size() int64 { return f[0].size() + f[1].size() + f[2].size() }

// frames returns the function from a row to its frame.
func (l *Layout) frames(f ir.Frame) func(row int32) frame {
	start, end := l.edge(f, f.Start, false), l.edge(f, f.End, true)
	return func(row int32) frame {
		all := span{start(row), end(row)}
		within := func(from, to int32) span {
			if from, to = max(from, all.from), min(to, all.to); from < to {
				return span{from, to}
			}
			return span{}
		}
		hole := l.peers.around(row)
		switch f.Exclude {
		case ir.ExcludeNothing:
			return frame{within(0, l.rows)}
		case ir.ExcludeCurrentRow:
			hole = span{row, row + 1}
		case ir.ExcludeTies:
			return frame{within(0, hole.from), within(row, row+1), within(hole.to, l.rows)}
		}
		return frame{within(0, hole.from), within(hole.to, l.rows)}
	}
}

// edge returns the function from a row to the first row of its frame, or to the one after the last.
func (l *Layout) edge(f ir.Frame, b ir.Bound, end bool) func(row int32) int32 {
	past := int64(vector.Bit(end))
	var offset int64
	switch b.Kind {
	case ir.UnboundedFollowing:
		return func(row int32) int32 { return l.partitions.around(row).to }
	case ir.DefaultBound:
		if !end {
			return func(row int32) int32 { return l.partitions.around(row).from }
		}
	case ir.Preceding, ir.Following:
		if f.Unit == ir.Range {
			return l.rangeEdge(b, f.Zone, end)
		}
		if offset = min(b.Offset.Int, int64(l.rows)); b.Kind == ir.Preceding {
			offset = -offset
		}
	}
	return func(row int32) int32 {
		p, at := l.partitions.around(row), int64(row)+offset+past
		if f.Unit != ir.Rows {
			at = int64(l.peers.starts[min(max(int64(l.peers.of[row])+offset+past, 0), int64(len(l.peers.starts)-1))])
		}
		return int32(min(max(at, int64(p.from)), int64(p.to)))
	}
}

// rangeEdge searches each row's partition for its key moved by the offset.
func (l *Layout) rangeEdge(b ir.Bound, zoneName string, end bool) func(row int32) int32 {
	key, by := l.keys[0], l.order[0]
	if by.Expr.Type().Kind == ir.Date && b.Offset.Type.Kind == ir.Interval {
		key, _ = moved(key, func(days int64) (int64, bool) { return days * pgtime.Day, true })
	}
	zone, _ := pgtime.Zone(cmp.Or(zoneName, "UTC")) // lowering has found it
	targets, beyond := shift(key, b.Offset, zone, (b.Kind == ir.Preceding) != by.Descending)
	compare := order.Compare(l.order, []*vector.Vector{key}, []*vector.Vector{targets})
	return func(row int32) int32 {
		p := l.partitions.around(row)
		return p.from + int32(sort.Search(int(p.size()), func(i int) bool {
			at := p.from + int32(i)
			if beyond[row] && !key.IsNull(int(at)) && !key.IsNull(int(row)) {
				return b.Kind == ir.Preceding
			}
			return compare(at, row) >= vector.Bit(end)
		}))
	}
}

// shift adds the offset to each key, or subtracts it. beyond marks the results past every value.
func shift(key *vector.Vector, offset ir.Value, zone *time.Location, down bool) (targets *vector.Vector, beyond []bool) {
	sign := int64(1 - 2*vector.Bit(down))
	interval := pgtime.Interval{Months: int32(sign) * offset.Months, Days: int32(sign) * offset.Days, Micros: sign * offset.Int}
	switch key.Kind() {
	case vector.Floats:
		return moved(key, func(x float64) (float64, bool) {
			if target := x + float64(sign)*offset.Float; math.IsNaN(x) || !math.IsNaN(target) {
				return target, true
			}
			return math.Inf(int(sign)), true
		})
	case vector.Wides:
		step := vector.Values[vector.Wide](vector.FromValues(ir.DecimalType(ir.MaxPrecision, 0), offset))[0]
		if down {
			step = step.Negate()
		}
		return moved(key, func(x vector.Wide) (vector.Wide, bool) {
			return x.Add(step), vector.CompareWides(x.Add(step), x) == step.Sign()
		})
	case vector.Numbers:
		step := offset.Number()
		if down {
			step = step.Neg()
		}
		return moved(key, func(x vector.Number) (vector.Number, bool) {
			target, err := x.Add(step)
			return target, err == nil && target.IsNaN() == x.IsNaN()
		})
	case vector.Intervals:
		return moved(key, func(x vector.Interval) (vector.Interval, bool) {
			target, err := x.Plus(interval)
			return target, err == nil
		})
	}
	return moved(key, func(x int64) (int64, bool) {
		if offset.Type.Kind == ir.Interval {
			target, err := pgtime.AddIn(x, interval, zone)
			return target, err == nil
		}
		target := x + sign*offset.Int
		return target, target == x || target < x == down
	})
}

func moved[T vector.Element](key *vector.Vector, move func(T) (T, bool)) (*vector.Vector, []bool) {
	out, beyond := &vector.Vector{}, make([]bool, key.Len())
	values := vector.Reset[T](out, key.Len())
	out.AddNulls(key)
	for i, x := range vector.Values[T](key) {
		target, ok := move(x)
		values[i], beyond[i] = target, !ok
	}
	return out, beyond
}
