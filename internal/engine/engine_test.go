package engine

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// counter is the table of the numbers from 0 up to end, in morsels of 1000.
type counter struct {
	end    int
	onRead func(first int) error
	at     int
}

type boundedMorsel struct {
	table.Morsel
	first int64
}

func (m boundedMorsel) Bounds(int) *vector.Vector { return vector.Of(m.first, m.first+999) }

func (c counter) Scan(context.Context) (table.Scan, error) { return &c, nil }
func (c *counter) Close()                                  {}

func (c *counter) Next() (table.Morsel, error) {
	first := c.at
	if c.at += 1000; first >= c.end {
		return nil, nil
	}
	return boundedMorsel{table.Sliced(1000, func(_, from, to int) (*vector.Vector, error) {
		values := make([]int64, to-from)
		for i := range values {
			values[i] = int64(first + from + i)
		}
		if c.onRead != nil {
			return vector.Of(values...), c.onRead(first)
		}
		return vector.Of(values...), nil
	}), int64(first)}, nil
}

var (
	numbers = ir.ScanAll(&ir.Table{Name: "n", Columns: ir.Schema{{Type: bigint}}})
	number  = ir.NewRef(0, bigint)
)

func constant(n int64) ir.Expr { return ir.NewConst(ir.IntValue(n)) }

func (c counter) env() Env { return Env{Tables: map[string]table.Table{"n": c}, Workers: 4} }

func text(t *testing.T, plan ir.Node, env Env) string {
	t.Helper()
	var cells []string
	err := RunBatches(t.Context(), plan, env, func(b *vector.Batch) error {
		for i := range b.Rows {
			for c, column := range plan.Schema() {
				cells = append(cells, Text(b.Columns[c].Value(i, column.Type)))
			}
		}
		return nil
	})
	if err != nil {
		return string(sqlstate.Of(err, "no code"))
	}
	return strings.Join(cells, " ")
}

func expect(t *testing.T, plan ir.Node, env Env, want string) {
	t.Helper()
	if got := text(t, plan, env); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLimitStopsItsInputAndHidesLaterErrors(t *testing.T) {
	endless := counter{end: math.MaxInt, onRead: func(first int) error {
		if first > 5000 {
			return errors.New("past the limit")
		}
		return nil
	}}
	for range 200 {
		expect(t, ir.Limit{Input: numbers, Offset: 4999, Count: 3}.Build(), endless.env(), "4999 5000 5001")
	}
}

func TestOrderSurvivesFilterProjectAndLimit(t *testing.T) {
	sorted := ir.Sort{Input: numbers, Keys: []ir.SortKey{{Expr: number, Descending: true}}}.Build()
	round := ir.Where(sorted, ir.Predicate(ir.Eq, ir.NewCall(ir.Mod, bigint, number, constant(50_000)), constant(0)))
	plan := ir.Limit{Input: ir.Select(round, ir.NewCall(ir.Neg, bigint, number)), Offset: 1, Count: 4}.Build()
	expect(t, plan, counter{end: 300_000}.env(), "-200000 -150000 -100000 -50000")
}

func TestSharedNodesRunOnce(t *testing.T) {
	var reads atomic.Int64
	plan := ir.Where(numbers, ir.Predicate(ir.Lt, number, constant(2)))
	for range 40 {
		plan = ir.Join{Kind: ir.SemiJoin, Left: plan, Right: plan, On: ir.Predicate(ir.Eq, number, ir.NewRef(1, bigint))}.Build()
	}
	expect(t, plan, counter{end: 1000, onRead: func(int) error { reads.Add(1); return nil }}.env(), "0 1")
	if reads.Load() != 1 {
		t.Errorf("the table was read %d times", reads.Load())
	}
}

func TestBoundsSkipMorsels(t *testing.T) {
	env := counter{end: 9000, onRead: func(first int) error {
		if first != 3000 {
			return errors.New("read in vain")
		}
		return nil
	}}.env()
	asFloat := ir.NewCast(number, ir.Float64.Type())
	expect(t, ir.Where(numbers, ir.Predicate(ir.In, number, constant(3000), constant(3999))), env, "3000 3999")
	expect(t, ir.Where(numbers, ir.Predicate(ir.Le, constant(3999), number), ir.Predicate(ir.Lt, asFloat, ir.NewConst(ir.FloatValue(4000)))), env, "3999")
	expect(t, ir.Where(numbers, ir.Predicate(ir.Gt, number, constant(2999)), ir.Predicate(ir.Le, number, constant(3000))), env, "3000")
	keys := ir.Values{Types: []ir.Type{bigint}, Rows: []row{{ir.IntValue(3500)}}}.Build()
	expect(t, ir.Join{Left: numbers, Right: keys, On: ir.Predicate(ir.Eq, number, ir.NewRef(1, bigint))}.Build(), env, "3500 3500")
}

func TestConjunctsThatCannotRaiseRunFirst(t *testing.T) {
	divides := ir.Predicate(ir.Gt, ir.NewCall(ir.Div, bigint, constant(2), number), constant(0))
	env := counter{end: 1000}.env()
	expect(t, ir.Where(numbers, divides, ir.Predicate(ir.Ne, number, constant(0))), env, "1 2")
	expect(t, ir.Where(ir.Where(numbers, divides), ir.Predicate(ir.Ne, number, constant(0))), env, "22012")
}

func TestEveryHoldingOperatorKeepsTheMemoryLimitWithoutADisk(t *testing.T) {
	spillTo(t, filepath.Join(t.TempDir(), "missing"))
	order, all := []ir.SortKey{{Expr: number}}, []ir.Expr{number}
	env := counter{end: math.MaxInt}.env()
	env.Pool = memory.NewPool(1 << 20)
	for _, plan := range []ir.Node{
		ir.Sort{Input: numbers, Keys: order}.Build(),
		ir.Limit{Input: numbers, Count: 1, Per: all}.Build(),
		ir.Aggregate{Input: numbers, Keys: all}.Build(),
		ir.Aggregate{Input: numbers, Measures: []ir.Measure{{Fn: ir.Count, Type: bigint, Args: all, Distinct: true}}}.Build(),
		ir.Aggregate{Input: numbers, Measures: []ir.Measure{{Fn: ir.Mode, Type: bigint, Args: all}}}.Build(),
		ir.Join{Left: numbers, Right: numbers}.Build(),
		ir.Window{Input: numbers, Order: order}.Build(),
		ir.Unique{Input: numbers, Keys: all}.Build(),
	} {
		expect(t, plan, env, string(outOfMemory))
	}
}

func TestCancellationAndPanics(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	total := ir.Aggregate{Input: numbers, Measures: []ir.Measure{{Fn: ir.Max, Type: bigint, Args: []ir.Expr{number}}}}.Build()
	if _, err := Rows(ctx, total, counter{end: math.MaxInt, onRead: func(int) error { cancel(); return nil }}.env()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}
	expect(t, total, counter{end: 9000, onRead: func(int) error { panic("a bug") }}.env(), "XX000")
}

func TestEnvSuppliesParametersStatesAndSubplans(t *testing.T) {
	state := ir.ReadState{State: "s1", Columns: numbers.Schema()}.Build()
	opaque := ir.WithGrid{Input: state, Start: constant(0), End: constant(0), Step: constant(0)}.Build()
	plan := ir.Where(ir.SetOp{All: true, Branches: []ir.Node{state, opaque}}.Build(), ir.Predicate(ir.Lt, number, ir.NewParam("1", bigint)))
	env := Env{States: map[string]table.Table{"s1": counter{end: 1000}}}
	expect(t, plan, env, "42P02")
	env.Params = map[string]ir.Value{"1": ir.IntValue(2)}
	expect(t, plan, env, "0A000")
	env.Delegate = func(_ context.Context, n ir.Node) (table.Table, error) {
		if n.ID() != opaque.ID() {
			return nil, nil
		}
		return table.FromBatches(&vector.Batch{Rows: 2, Columns: []*vector.Vector{vector.Of[int64](-7, 7)}}), nil
	}
	expect(t, plan, env, "0 1 -7")
}

func TestUniqueFindsDuplicatesAcrossMorsels(t *testing.T) {
	plan := ir.Unique{Input: numbers, Keys: []ir.Expr{ir.NewCall(ir.Mod, bigint, number, constant(4999))}}.Build()
	expect(t, plan, counter{end: 5000}.env(), "21000")
}
