package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Env is what a plan runs against.
type Env struct {
	Tables map[string]table.Table // by ir.Table.Name
	States map[string]table.Table // by ir.ReadState.State
	Params map[string]ir.Value    // by ir.Param.Name

	// Pool is the memory that the run draws on. Without one, it shares a pool of the default size.
	Pool *memory.Pool
	// Workers is how many goroutines work at once. 0 stands for one for each core, or fewer in a small pool.
	Workers int
	// HoldBack keeps the rows, on disk if need be, until the plan has run to its end without an error.
	HoldBack bool

	// Delegate, if set, is asked about each node before the engine looks into it. It returns the
	// node's rows, or nil to decline.
	Delegate func(ctx context.Context, n ir.Node) (table.Table, error)
}

// Rows executes a plan with a small result and returns all of it.
func Rows(ctx context.Context, plan ir.Node, env Env) ([][]ir.Value, error) {
	var rows [][]ir.Value
	err := RunBatches(ctx, plan, env, func(b *vector.Batch) error {
		for i := range b.Rows {
			row := make([]ir.Value, len(b.Columns))
			for c, v := range b.Columns {
				row[c] = v.Value(i, plan.Schema()[c].Type)
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// RunBatches executes a plan and hands its rows to yield: in order, one call at a time, though not always on
// the caller's goroutine. A batch is valid only during the call. An error from yield ends the run.
func RunBatches(ctx context.Context, plan ir.Node, env Env, yield func(*vector.Batch) error) (err error) {
	defer recoverInto(&err)
	env.Pool = cmp.Or(env.Pool, memory.Default())
	env.Workers = cmp.Or(env.Workers, defaultWorkers(env.Pool.ForWork()))
	budget, err := admit(ctx, plan, env)
	if err != nil {
		return err
	}
	r := &run{env: env, budget: budget, consumers: ir.Consumers(plan), kept: map[ir.ID]table.Table{}, outgrown: map[ir.ID]bool{}}
	defer r.close()
	ctx = WithoutWaiting(ctx) // A delegate's run must not wait for the memory that this one holds.
	answer := func(n ir.Node) error {
		return r.stream(ctx, n, everything(n), r.inOrder(func(*lane) push { return yield }))
	}
	if env.HoldBack {
		return r.withBuffered(ctx, plan, everything(plan), "the answer", answer)
	}
	return answer(plan)
}

// run is one execution. Only the goroutine that called RunBatches starts pipelines, so only it changes these.
type run struct {
	env       Env
	budget    *budget
	consumers map[ir.ID]int
	kept      map[ir.ID]table.Table // the rows of delegated and shared nodes, and of stand-ins
	shared    []*buffer
	// outgrown has the nodes that had to start again, so that they spill at once if a node above does too.
	outgrown map[ir.ID]bool
	morsels  int64  // handed out so far, by all pipelines
	serial   uint64 // the last number given to a stand-in or a salt
}

func (r *run) close() {
	for _, rows := range r.shared {
		rows.close()
	}
	r.budget.lease.Close()
}

// push takes a batch of at least one row, which is valid only during the call.
type push func(b *vector.Batch) error

// sink makes the push of one worker.
type sink func(l *lane) push

// demand is what a consumer asks of a node.
type demand struct {
	columns []bool // which it reads; the others may be nil
	// runtimeFilters tell rows that it would drop. The node may leave them out, or not.
	runtimeFilters []runtimeFilter
}

func everything(n ir.Node) demand {
	return demand{columns: slices.Repeat([]bool{true}, len(n.Schema()))}
}

// reading returns the demand for the columns of n that the expressions read.
func reading(n ir.Node, exprs ...ir.Expr) demand {
	return demand{columns: make([]bool, len(n.Schema()))}.and(exprs...)
}

// and also asks for the columns that the expressions read.
func (d demand) and(exprs ...ir.Expr) demand {
	d.columns = slices.Clone(d.columns)
	for _, c := range ir.ColumnsOf(exprs...) {
		d.columns[c] = true
	}
	return d
}

// narrow points view at the columns of b that are asked for.
func (d demand) narrow(view, b *vector.Batch) *vector.Batch {
	view.Rows = b.Rows
	view.Columns = vector.Extended(view.Columns, len(d.columns))
	for c, wanted := range d.columns {
		if wanted {
			view.Columns[c] = b.Columns[c]
		}
	}
	return view
}

// stream pushes all the rows of n into s.
func (r *run) stream(ctx context.Context, n ir.Node, d demand, s sink) error {
	src, err := r.source(ctx, n)
	if err != nil {
		return err
	}
	if src != nil {
		return r.scan(ctx, src, d, s)
	}
	return r.operate(ctx, n, d, s)
}

// source returns where n's rows can be read from, or nil if they come from an operator.
func (r *run) source(ctx context.Context, n ir.Node) (*source, error) {
	t := r.kept[n.ID()]
	err := ctx.Err()
	if t == nil && err == nil && r.env.Delegate != nil {
		t, err = r.env.Delegate(ctx, n)
	}
	if t == nil && err == nil {
		if len(n.Inputs()) == 0 && !n.Traits().Has(ir.Volatile) {
			return r.leaf(n)
		}
		if r.consumers[n.ID()] < 2 {
			return nil, nil
		}
		t, err = r.share(ctx, n)
	}
	if err != nil {
		return nil, err
	}
	r.kept[n.ID()] = t
	return wholeTable(t, len(n.Schema())), nil
}

// share runs a node that has several consumers, and keeps its rows until the run ends.
func (r *run) share(ctx context.Context, n ir.Node) (table.Table, error) {
	rows, err := newBuffer(r.account("a shared subquery", spills), 0, func(s sink) error { return r.operate(ctx, n, everything(n), s) })
	if err != nil {
		return nil, err
	}
	r.shared = append(r.shared, rows)
	return rows.table(), nil
}

// bind returns n with constants for its parameters.
func (r *run) bind(n ir.Node) (_ ir.Node, err error) {
	return n.MapExprs(func(e ir.Expr) ir.Expr {
		bound, bindErr := kernel.Bind(e, r.env.Params)
		err = cmp.Or(err, bindErr)
		return bound
	}), err
}

func (r *run) operate(ctx context.Context, n ir.Node, d demand, s sink) error {
	n, err := r.bind(n)
	if err != nil {
		return err
	}
	if n.OwnTraits().Has(ir.Raises) {
		d.runtimeFilters = nil // Leaving rows out could hide an error.
	}
	switch n := n.(type) {
	case *ir.Filter:
		return r.filter(ctx, n, d, s)
	case *ir.Project:
		return r.project(ctx, n, d, s)
	case *ir.Aggregate:
		return r.aggregate(ctx, n, d, s)
	case *ir.Join:
		return r.join(ctx, n, d, s)
	case *ir.SetOp:
		return r.setOp(ctx, n, d, s)
	case *ir.Sort:
		return r.sort(ctx, ir.Limit{Input: n.Input, Order: n.Keys, Count: ir.NoLimit}.Build(), d, s)
	case *ir.Limit:
		return r.limit(ctx, n, d, s)
	case *ir.Window:
		return r.window(ctx, n, d, s)
	case *ir.Unnest:
		return r.unnest(ctx, n, d, s)
	case *ir.Unique:
		return r.unique(ctx, n, d, s)
	}
	src, err := r.leaf(n)
	if err != nil {
		return err
	}
	return r.scan(ctx, src, d, s)
}

func notOverRows(what string) error {
	return sqlstate.FeatureNotSupported.Errorf("%s belongs to PromQL, and needs an upstream to evaluate it", what)
}
