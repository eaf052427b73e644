package series

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
)

// Keep tells a source which series a reader wants.
type Keep func(labelset.Set) bool

// States gives the contents of states.
type States interface {
	// Cells returns a step state's wanted series, in the order of their labels.
	Cells(state string, grid Grid, keep Keep) (Vector, error)
	// Panes returns a pane state's wanted series over the times [from, to].
	Panes(state string, from, to int64, keep Keep) (Panes, error)
}

// Env is what a plan's leaves read.
type Env struct {
	Semantics
	Request
	Raw      samples.Source
	States   States
	Upstream func(ctx context.Context, query string, grid Grid) (Vector, error) // for opaque nodes
	// Fold evaluates a constant expression. It serves the SQL predicates that have no kernel here.
	Fold func(ir.Expr) (ir.Value, error)
	Memo *Memo // may be nil
	// MaxCells bounds the cells that sampling and joins may produce in all; 0 is no bound.
	MaxCells int64
}

// ErrTooLarge says that an evaluation passed Env.MaxCells.
var ErrTooLarge = errors.New("the query needs more memory than it may use")

// ErrWarning says that Prometheus would answer with a warning, whose wording is its own.
var ErrWarning = errors.New("the upstream would add a warning")

// Evaluator evaluates plans, each node once for each grid. It is for one goroutine, and uses the
// others itself.
type Evaluator struct {
	env      Env
	results  map[resultKey]result
	keptRows int // in results
	cells    atomic.Int64
	warning  atomic.Pointer[string] // raised by the node that is being evaluated

	tookNativeQuantile bool
}

type resultKey struct {
	node ir.ID
	grid Grid
}

type result struct {
	relation *Relation
	warning  *string
}

// NewEvaluator returns an evaluator over env.
func NewEvaluator(env Env) *Evaluator { return &Evaluator{env: env, results: map[resultKey]result{}} }

// Vector evaluates a plan of (labels, t, value). With [ErrWarning] the vector is still the answer.
func (e *Evaluator) Vector(ctx context.Context, n ir.Node, grid Grid) (Vector, error) {
	r, err := e.Relation(ctx, n, grid)
	if r == nil {
		return Vector{}, err
	}
	return r.Vector(), err
}

// Relation evaluates a plan. With [ErrWarning] the relation is still the answer.
func (e *Evaluator) Relation(ctx context.Context, n ir.Node, grid Grid) (*Relation, error) {
	e.warning.Store(nil)
	r, err := e.eval(ctx, n, grid)
	if w := e.warning.Load(); err == nil && w != nil {
		err = fmt.Errorf("%w: %s", ErrWarning, *w)
	}
	return r, err
}

// ForgetBeyond drops the results that are kept for reuse, if they have more than some rows in all.
func (e *Evaluator) ForgetBeyond(rows int) {
	if e.keptRows > rows {
		clear(e.results)
		e.keptRows = 0
	}
}

func (e *Evaluator) warn(what string) { e.warning.Store(&what) }

// cellsPerRow is what a row's labels and headers weigh, in cells.
const cellsPerRow = 48

func (e *Evaluator) spend(cells int) error {
	if total := e.cells.Add(int64(cells)); e.env.MaxCells > 0 && total > e.env.MaxCells {
		return fmt.Errorf("%w (%d values)", ErrTooLarge, e.env.MaxCells)
	}
	return nil
}

func (e *Evaluator) eval(ctx context.Context, n ir.Node, grid Grid) (*Relation, error) {
	if grid.Len == 0 {
		return &Relation{Grid: grid}, nil
	}
	key, outer := resultKey{n.ID(), grid}, e.warning.Swap(nil)
	known, ok := e.results[key]
	if !ok {
		r, err := e.run(ctx, n, grid)
		if err != nil {
			return nil, err
		}
		known = result{r, e.warning.Load()}
		e.results[key] = known
		e.keptRows += len(r.Rows)
	}
	if known.warning != nil {
		outer = known.warning
	}
	e.warning.Store(outer)
	return known.relation, nil
}

func (e *Evaluator) run(ctx context.Context, n ir.Node, grid Grid) (*Relation, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if ir.IsState(n) {
		return e.readState(n, grid)
	}
	switch n := n.(type) {
	case *ir.Sample:
		return e.sample(ctx, n, grid)
	case *ir.Instants:
		return Vector{grid, []Series{{Labels: labelset.Empty, Values: make([]float64, grid.Len)}}}.Relation(), nil
	case *ir.Opaque:
		if e.env.Upstream == nil {
			return nil, fmt.Errorf("%s needs the upstream: %s", n.Text, n.Reason)
		}
		v, err := e.env.Upstream(ctx, n.Text, grid)
		return v.Relation(), err
	}
	inputs := make([]*Relation, len(n.Inputs()))
	for i, in := range n.Inputs() {
		var err error
		if inputs[i], err = e.eval(ctx, in, grid); err != nil {
			return nil, err
		}
	}
	rows, err := e.operate(ctx, n, grid, inputs)
	return &Relation{Grid: grid, Rows: rows}, err
}

func (e *Evaluator) operate(ctx context.Context, n ir.Node, grid Grid, inputs []*Relation) ([]Row, error) {
	switch n := n.(type) {
	case *ir.Filter:
		return e.filter(ctx, n.Predicate, inputs[0])
	case *ir.Project:
		return e.project(ctx, n, inputs[0])
	case *ir.Aggregate:
		return e.aggregate(ctx, n, inputs[0])
	case *ir.Join:
		return e.join(ctx, n, inputs[0], inputs[1])
	case *ir.Unique:
		return inputs[0].Rows, e.unique(ctx, n, inputs[0])
	case *ir.Limit:
		return e.limit(ctx, n, inputs[0].floats())
	case *ir.Sort:
		return e.sort(n, inputs[0].floats())
	case *ir.SetOp:
		if n.Kind == ir.Union && n.All {
			var rows []Row
			for _, in := range inputs {
				rows = append(rows, in.Rows...)
			}
			return rows, nil
		}
	case *ir.Values:
		if len(n.Rows) == 0 {
			return nil, nil
		}
	}
	return nil, fmt.Errorf("%s cannot run on a grid of %d instants", ir.NewPrinter().Line(n), grid.Len)
}

// readState reads a state under filters, and copies no cells of the series that those drop.
func (e *Evaluator) readState(n ir.Node, grid Grid) (*Relation, error) {
	leaf, conditions := peel(n)
	keep, rest, err := e.keeper(conditions)
	if err != nil {
		return nil, err
	}
	state, ok := leaf.(*ir.ReadState)
	if !ok || e.env.States == nil {
		return nil, errors.New("there are no states to read")
	}
	v, err := e.env.States.Cells(state.State, grid, keep)
	if err != nil || len(rest) == 0 {
		return v.Relation(), err
	}
	rows, err := e.filter(context.Background(), ir.AllOf(rest...), v.Relation())
	return &Relation{Grid: grid, Rows: rows}, err
}

// peel returns what is under a stack of filters, and their conditions and a scan's own.
func peel(n ir.Node) (leaf ir.Node, conditions []ir.Expr) {
	switch n := n.(type) {
	case *ir.Filter:
		leaf, conditions = peel(n.Input)
		return leaf, append(conditions, ir.Conjuncts(n.Predicate)...)
	case *ir.Scan:
		return n, ir.Conjuncts(n.Where)
	}
	return n, nil
}

// worker is one goroutine's scratch space.
type worker struct {
	arena
	grid Grid
	err  error // the first failure of an expression
}

// parallel calls the function that start returns for each i in [0, n), on all cores if the work,
// in cells, is worth waking them. Each goroutine calls start once.
func parallel(ctx context.Context, n, work int, grid Grid, start func(w *worker) func(i int)) error {
	const worthSharing = 1 << 15
	workers := min(runtime.GOMAXPROCS(0), n, 1+work/worthSharing)
	batch := max(1, n/(16*max(workers, 1)))
	var next atomic.Int64
	run := func() (err error) {
		defer func() {
			if p := recover(); p != nil { // a goroutine's panic cannot be caught by the caller
				err = fmt.Errorf("internal error: %v", p)
			}
		}()
		w := &worker{grid: grid}
		do := start(w)
		for w.err == nil {
			to := int(next.Add(int64(batch)))
			if to-batch >= n {
				return nil
			}
			for i := to - batch; i < min(to, n); i++ {
				do(i)
			}
			w.fail(ctx.Err())
		}
		next.Store(int64(n))
		return w.err
	}
	var others errgroup.Group
	for range workers - 1 {
		others.Go(run)
	}
	if err := run(); err != nil {
		_ = others.Wait() // the first failure is the one to report
		return err
	}
	return others.Wait()
}

func (w *worker) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// work estimates the cost of a pass over a relation, in cells.
func (r *Relation) work() int {
	const perRow, perHistogram = 32, 100
	if len(r.Rows) > 0 && r.Rows[0].mayHaveHistograms() {
		return len(r.Rows) * r.Grid.Len * perHistogram
	}
	return len(r.Rows) * (r.Grid.Len + perRow)
}
