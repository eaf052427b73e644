package aggregate

import (
	"context"

	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// log is rows kept whole, each with its group.
type log struct {
	count  int
	groups []int32
	rows   vector.Batch
	bytes  int64
}

func (l *log) Grow(groups int) { l.count = max(l.count, groups) }

func (l *log) append(groups []int32, inputs []*vector.Vector) {
	old := len(l.groups)
	l.groups = vector.Extended(l.groups, old+len(groups))
	copy(l.groups[old:], groups)
	l.bytes += l.rows.Append(&vector.Batch{Rows: len(groups), Columns: inputs}) + 4*int64(len(groups))
}

// replay gives the rows to an accumulator, under new group numbers unless into is nil.
func (l *log) replay(to Accumulator, into []int32) {
	var renumbered []int32
	for from := 0; from < l.rows.Rows; from += vector.BatchRows {
		end := min(from+vector.BatchRows, l.rows.Rows)
		groups := l.groups[from:end]
		if into != nil {
			renumbered = vector.Sized(renumbered, len(groups))
			vector.Take(renumbered, into, groups)
			groups = renumbered
		}
		to.Add(groups, l.rows.Slice(from, end).Columns)
	}
}

// A finisher returns the function that computes a measure from one group's rows, which are not none
// and which it may reorder.
type finisher func(m ir.Measure, inputs []*vector.Vector) func(rows []int32) (ir.Value, error)

// collector is for the functions that need all of a group's rows at once.
type collector struct {
	log
	measure ir.Measure
	finish  finisher
	nulls   nullSkipper
}

func (c *collector) Add(groups []int32, inputs []*vector.Vector) {
	c.append(c.nulls.skip(groups, inputs, vector.Bit(c.measure.Fn != ir.First && c.measure.Fn != ir.ArrayAgg)))
}

func (c *collector) Merge(other Accumulator, into []int32) { other.(*collector).replay(c, into) }

func (c *collector) Bytes() int64 { return c.bytes + 12*int64(len(c.groups)) + 24*int64(c.count) }

func (c *collector) Result(ctx context.Context) (*vector.Vector, error) {
	out := &vector.Vector{}
	out.SetAllNull(vector.KindOfType(c.measure.Type), c.count)
	if c.rows.Rows == 0 {
		return out, nil
	}
	starts, rows := keys.Buckets(c.groups, c.count)
	finish := c.finish(c.measure, c.rows.Columns)
	for g := range c.count {
		if starts[g] == starts[g+1] {
			continue
		}
		value, err := finish(rows[starts[g]:starts[g+1]])
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		out.Set(g, value)
	}
	return out, nil
}

// distinct keeps each group's different arguments, and aggregates them at the end.
type distinct struct {
	log
	measure ir.Measure // without Distinct
	args    int
	seen    *keys.Table
	nulls   nullSkipper

	group       vector.Vector
	key         []*vector.Vector
	fresh       vector.Batch
	freshGroups []int32
}

func newDistinct(m ir.Measure) *distinct {
	m.Distinct = false
	d := &distinct{measure: m, args: min(len(m.Args), len(Inputs(m)))}
	kinds := []vector.Kind{vector.Ints}
	for _, a := range m.Args[:d.args] {
		kinds = append(kinds, vector.KindOfType(a.Type()))
	}
	d.seen = keys.NewTable(kinds)
	// PostgreSQL finds duplicates by sorting, so that is the order in which it joins texts.
	if Ordered(m) && len(m.Order) == 0 {
		for _, a := range m.Args {
			d.measure.Order = append(d.measure.Order, ir.SortKey{Expr: a})
		}
	}
	return d
}

func (d *distinct) Add(groups []int32, inputs []*vector.Vector) {
	groups, inputs = d.nulls.skip(groups, inputs, d.args*vector.Bit(!d.measure.Fn.KeepsNulls))
	numbers := vector.Reset[int64](&d.group, len(groups))
	for i, g := range groups {
		numbers[i] = int64(g)
	}
	d.key = append(append(d.key[:0], &d.group), inputs[:d.args]...)
	_, fresh := d.seen.Insert(d.key, len(groups))
	d.freshGroups = vector.Sized(d.freshGroups, len(fresh))
	vector.Take(d.freshGroups, groups, fresh)
	d.fresh.Gather(&vector.Batch{Columns: inputs}, fresh)
	d.append(d.freshGroups, d.fresh.Columns)
}

func (d *distinct) Merge(other Accumulator, into []int32) { other.(*distinct).replay(d, into) }

func (d *distinct) Bytes() int64 { return d.bytes + d.seen.Bytes() }

func (d *distinct) Result(ctx context.Context) (*vector.Vector, error) {
	d.seen = nil
	if columns := d.rows.Columns; Ordered(d.measure) && len(columns) == d.args+1 {
		d.rows.Columns = append(columns[:d.args:d.args], columns...) // the order that newDistinct added
	}
	inner := New(d.measure)
	inner.Grow(d.count)
	d.replay(inner, nil)
	return inner.Result(ctx)
}
