package engine

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

const aggregatePurpose = "an aggregation"

func (r *run) aggregate(ctx context.Context, n *ir.Aggregate, d demand, s sink) error {
	for _, m := range n.Measures {
		if err := aggregate.Check(m); err != nil {
			return err
		}
	}
	return r.aggregateOrSpill(ctx, n, len(n.Keys) > 0, d, s)
}

// aggregateOrSpill tries in memory first. divisible says that the input may have several groups.
func (r *run) aggregateOrSpill(ctx context.Context, n *ir.Aggregate, divisible bool, d demand, s sink) error {
	if r.outgrown[n.ID()] {
		return r.spillAggregate(ctx, n, divisible, d, s)
	}
	held := r.account(aggregatePurpose, overflowOf(n, divisible))
	defer held.close()
	if held.overflow == refuses {
		held.purpose += " that cannot be divided"
	}
	results, err := r.group(ctx, n, demandOfAggregate(n, d), held)
	if held.isFull(err) {
		held.close()
		r.outgrown[n.ID()] = true
		return r.spillAggregate(ctx, n, divisible, d, s)
	}
	if err != nil {
		return err
	}
	return r.emit(ctx, len(n.Schema()), d, s, results...)
}

// demandOfAggregate returns what n asks of its input.
func demandOfAggregate(n *ir.Aggregate, d demand) demand {
	below := reading(n.Input, ir.ExprsOf(n)...)
	if len(n.Sets) == 0 {
		below.runtimeFilters = moved(d.runtimeFilters, func(c int) int {
			if c >= len(n.Keys) {
				return -1
			}
			return columnOf(n.Keys[c])
		})
	}
	return below
}

// group has each worker group its own rows, and merges their groups. It returns a batch for each grouping set.
func (r *run) group(ctx context.Context, n *ir.Aggregate, below demand, held *account) ([]*vector.Batch, error) {
	groupers := make([]*grouper, r.env.Workers)
	groupers[0] = newGrouper(n, held)
	err := r.stream(ctx, n.Input, below, func(l *lane) push {
		if groupers[l.worker] == nil {
			groupers[l.worker] = newGrouper(n, held)
		}
		g := groupers[l.worker]
		return func(b *vector.Batch) error { return g.add(l, b) }
	})
	if err != nil {
		return nil, err
	}
	all, err := mergeGroupers(ctx, slices.DeleteFunc(groupers, func(g *grouper) bool { return g == nil }))
	if err != nil {
		return nil, err
	}
	results := make([]*vector.Batch, len(all.sets))
	for i, set := range all.sets {
		results[i], err = set.result(ctx, n)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

// mergeGroupers merges pairs side by side until one is left.
func mergeGroupers(ctx context.Context, groupers []*grouper) (*grouper, error) {
	workers := len(groupers)
	for len(groupers) > 1 {
		slices.SortStableFunc(groupers, func(a, b *grouper) int { return b.sets[0].count - a.sets[0].count })
		half := (len(groupers) + 1) / 2
		var merges errgroup.Group
		for i, other := range groupers[half:] {
			merges.Go(func() error {
				return guarded(func() error { return groupers[i].merge(ctx, other, half == 1, workers) })
			})
		}
		if err := merges.Wait(); err != nil {
			return nil, err
		}
		clear(groupers[half:])
		groupers = groupers[:half]
	}
	return groupers[0], nil
}

// grouper is one worker's part of an aggregate.
type grouper struct {
	program *kernel.Program // the keys, then the inputs of the measures that have no filter
	inputs  []measureInput
	sets    []*grouping
	held    *account
	bytes   int64

	position vector.Vector
	groups   []int32
	columns  []*vector.Vector
}

// measureInput is where a measure's rows come from.
type measureInput struct {
	from, to int // among the grouper's results
	filter   *kernel.Filter
	program  *kernel.Program // instead, for the rows that pass the filter
	ordered  bool
}

func newGrouper(n *ir.Aggregate, held *account) *grouper {
	g := &grouper{held: held}
	exprs := slices.Clone(n.Keys)
	for _, m := range n.Measures {
		in := measureInput{from: len(exprs), ordered: aggregate.Ordered(m)}
		if m.Filter == nil {
			exprs = append(exprs, aggregate.Inputs(m)...)
		} else {
			in.filter = kernel.NewFilter(kernel.InRunOrder(ir.Conjuncts(m.Filter))...)
			in.program = kernel.Compile(aggregate.Inputs(m)...)
		}
		in.to = len(exprs)
		g.inputs = append(g.inputs, in)
	}
	g.program = kernel.Compile(exprs...)
	for _, set := range n.Sets {
		g.sets = append(g.sets, newGrouping(n, set))
	}
	if len(n.Sets) == 0 {
		g.sets = append(g.sets, newGrouping(n, firstColumns(len(n.Keys))))
	}
	return g
}

func (g *grouper) add(l *lane, b *vector.Batch) error {
	results, err := g.program.Run(b)
	if err != nil {
		return err
	}
	for _, set := range g.sets {
		g.columns = g.columns[:0]
		for _, k := range set.positions {
			g.columns = append(g.columns, results[k])
		}
		set.current = set.assign(g.columns, b.Rows)
	}
	for m, in := range g.inputs {
		rows := vector.All(b.Rows)
		inputs := results[in.from:in.to]
		if in.filter != nil {
			rows, err = in.filter.Select(b)
			if len(rows) > 0 {
				inputs, err = in.program.RunRows(b, rows)
			}
		}
		if err != nil {
			return err
		}
		if in.ordered {
			inputs = append(slices.Clip(inputs), l.positions(&g.position, len(rows)))
		}
		g.feed(m, rows, inputs)
	}
	return g.count()
}

func (g *grouper) feed(measure int, rows []int32, inputs []*vector.Vector) {
	if len(rows) == 0 {
		return
	}
	for _, set := range g.sets {
		groups := set.current
		if len(rows) < len(groups) {
			g.groups = vector.Sized(g.groups, len(rows))
			vector.Take(g.groups, groups, rows)
			groups = g.groups
		}
		set.measures[measure].Add(groups, inputs)
	}
}

func (g *grouper) count() error {
	var bytes int64
	for _, set := range g.sets {
		if set.count > maxRows {
			return g.held.tooManyRows()
		}
		bytes += set.table.Bytes() + set.keyBytes
		for _, m := range set.measures {
			bytes += m.Bytes()
		}
	}
	return g.held.update(&g.bytes, bytes)
}

func (g *grouper) merge(ctx context.Context, other *grouper, last bool, workers int) error {
	for i, set := range g.sets {
		from := other.sets[i]
		from.table = nil
		into := make([]int32, from.count)
		var err error
		if last && len(set.positions) > 0 {
			err = set.absorb(ctx, from, into, workers)
		} else {
			err = from.eachBatch(ctx, 0, 1, func(at int, b *vector.Batch) { copy(into[at:], set.assign(b.Columns, b.Rows)) })
		}
		if err != nil {
			return err
		}
		for m, acc := range set.measures {
			acc.Merge(from.measures[m], into)
			from.measures[m] = nil
		}
	}
	g.held.release(other.bytes)
	return g.count()
}
