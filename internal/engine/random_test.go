package engine

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

const fraction = 0.3

var (
	bigint  = ir.Int64.Type()
	wide    = ir.DecimalType(30, 2)
	columns = ir.Schema{{Type: bigint}, {Type: bigint}, {Type: ir.Text.Type()}, {Type: ir.Float64.Type()}, {Type: wide}}
)

// generator writes random plans. Every relation has the types of columns, so operators stack freely.
type generator struct {
	*rand.Rand
	rows   map[string][]row
	tables map[string]table.Table
	size   int
	made   []ir.Node
	pool   *memory.Pool
}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) coin() bool { return g.IntN(2) == 0 }

func (g *generator) value(t ir.Type) ir.Value {
	switch n := int64(g.IntN(3+g.size/8) - 1); {
	case g.IntN(7) == 0:
		return ir.NullValue(t)
	case t == bigint:
		return ir.IntValue(n * oneOf[int64](g, 1, 1, 1, 1<<30))
	case t == wide:
		return ir.DecimalValue(t, new(big.Int).Lsh(big.NewInt(n), oneOf[uint](g, 0, 70)))
	case t.Kind == ir.Text:
		return ir.TextValue(oneOf(g, "", "a common prefix ") + strings.Repeat("é", int(n+1)%4))
	default:
		return ir.FloatValue(oneOf(g, float64(n), math.NaN(), math.Copysign(0, -1), math.Inf(-1)))
	}
}

func (g *generator) scan() ir.Node {
	name, rows := fmt.Sprint("t", len(g.rows)), make([]row, g.IntN(g.size))
	var batches []*vector.Batch
	for i := range rows {
		for _, c := range columns {
			rows[i] = append(rows[i], g.value(c.Type))
		}
	}
	for part := range slices.Chunk(rows, 1+g.IntN(g.size)) {
		batches = append(batches, vector.FromRows(columns, part))
	}
	g.rows[name], g.tables[name] = rows, table.FromBatches(batches...)
	return ir.ScanAll(&ir.Table{Name: name, Columns: columns})
}

func (g *generator) column() ir.Expr { return columns.Ref(g.IntN(len(columns))) }

func (g *generator) predicate() ir.Expr {
	c := g.column()
	return oneOf(g, ir.Predicate(ir.IsNull, c), ir.Predicate(ir.Lt, ir.NewConst(g.value(c.Type())), c), ir.Predicate(ir.Lt, columns.Ref(0), columns.Ref(1)))
}

func (g *generator) across(most int, functions ...*ir.Function) ir.Expr {
	var conjuncts []ir.Expr
	for range g.IntN(most + 1) {
		c := oneOf(g, g.column(), ir.Expr(columns.Ref(0)))
		conjuncts = append(conjuncts, ir.Predicate(oneOf(g, functions...), c, ir.Shift(c, len(columns))))
	}
	return ir.AllOf(conjuncts...)
}

// totalOrder leaves no ties between rows that differ, so a limit or a ROWS frame has one answer.
func (g *generator) totalOrder() (keys []ir.SortKey) {
	for _, c := range g.Perm(len(columns)) {
		keys = append(keys, ir.SortKey{Expr: columns.Ref(c), Descending: g.coin(), NullsFirst: g.coin()})
	}
	return keys
}

func (g *generator) measure() ir.Measure {
	c, number, text := g.column(), columns.Refs()[1:2], columns.Ref(2)
	m := oneOf(g,
		ir.Measure{Fn: ir.Count, Type: bigint, Args: []ir.Expr{c}},
		ir.Measure{Fn: ir.Sum, Type: bigint, Args: number},
		ir.Measure{Fn: ir.Avg, Type: ir.Numeric.Type(), Args: number},
		ir.Measure{Fn: oneOf(g, ir.Min, ir.Max), Type: c.Type(), Args: []ir.Expr{c}},
		ir.Measure{Fn: ir.PercentileDisc, Type: c.Type(), Args: []ir.Expr{c, ir.NewConst(ir.FloatValue(fraction))}},
		ir.Measure{Fn: ir.StringAgg, Type: text.Type(), Args: []ir.Expr{text, ir.NewConst(ir.TextValue(","))}, Order: []ir.SortKey{{Expr: text}}})
	m.Distinct, m.Filter = g.IntN(4) == 0, oneOf(g, nil, g.predicate())
	return m
}

func (g *generator) window(in ir.Node) ir.Node {
	bound := func(last int) ir.Bound {
		return ir.Bound{Kind: ir.BoundKind(g.IntN(last + 1)), Offset: ir.IntValue(oneOf[int64](g, 0, 1, 2, 9, math.MaxInt64))}
	}
	frame := ir.Frame{Unit: ir.FrameUnit(g.IntN(3)), Start: bound(3), End: bound(4), Exclude: ir.Exclusion(g.IntN(4))}
	order := g.totalOrder()
	if frame.Unit != ir.Rows {
		order = []ir.SortKey{{Expr: columns.Ref(0), Descending: g.coin(), NullsFirst: g.coin()}}
	}
	return ir.Window{Input: in, Partition: []ir.Expr{g.column()}[:g.IntN(2)], Order: order, Calls: []ir.WindowCall{{Measure: g.measure(), Frame: frame}}}.Build()
}

func (g *generator) operator(depth int) ir.Node {
	in := g.relation(depth - 1)
	switch g.IntN(9) {
	case 0:
		return ir.Where(in, g.predicate())
	case 1:
		return ir.Limit{Input: in, Count: g.Int64N(6), Offset: g.Int64N(3), Order: g.totalOrder(), Per: []ir.Expr{g.column()}[:g.IntN(2)]}.Build()
	case 2:
		return ir.SetOp{Kind: ir.SetKind(g.IntN(3)), All: g.coin(), Branches: []ir.Node{in, g.relation(depth - 1)}}.Build()
	case 3:
		n := ir.Aggregate{Input: in, Keys: []ir.Expr{columns.Ref(0), g.column(), g.column()}[:g.IntN(4)], Measures: []ir.Measure{g.measure(), g.measure()}}
		if len(n.Keys) > 1 && g.coin() {
			n.Sets = [][]int{{0, 1}, {1}, {}}
		}
		return n.Build()
	case 4, 5:
		return g.window(in)
	}
	n := ir.Join{Kind: ir.JoinKind(g.IntN(int(ir.MatchJoin))), Left: in, Right: g.relation(depth - 1), BuildLeft: g.coin(), On: g.across(2, ir.Eq, ir.Eq, ir.NotDistinct, ir.Lt)}
	if n.Kind == ir.MarkJoin {
		n.Test = g.across(2, ir.Eq, ir.Eq, ir.Eq, ir.Lt)
	}
	return n.Build()
}

func (g *generator) relation(depth int) ir.Node {
	if len(g.made) > 0 && g.IntN(6) == 0 {
		return oneOf(g, g.made...)
	}
	if depth == 0 {
		return g.scan()
	}
	n := g.operator(depth)
	var exprs []ir.Expr
	for _, c := range columns {
		choices := slices.DeleteFunc(n.Schema().Refs(), func(e ir.Expr) bool { return e.Type() != c.Type })
		if len(choices) == 0 {
			choices = append(choices, ir.NewConst(g.value(c.Type)))
		}
		exprs = append(exprs, oneOf(g, choices...))
	}
	n = ir.Select(n, exprs...)
	g.made = append(g.made, n)
	return n
}

func sameRows(a, b []row) bool {
	return slices.EqualFunc(a, b, func(a, b row) bool {
		return slices.EqualFunc(a, b, func(a, b ir.Value) bool { return compareValues(a, b, ir.SortKey{}) == 0 })
	})
}

func (g *generator) check(t *testing.T, plan ir.Node) {
	t.Helper()
	if err := ir.Check(plan); err != nil {
		t.Fatal(err)
	}
	got, err := Rows(t.Context(), plan, Env{Tables: g.tables, Pool: g.pool, Workers: 1 + g.IntN(4)})
	want, succeeds := reference(plan, g.rows)
	if limited := false; !succeeds {
		ir.Walk(plan, func(n ir.Node) { l, ok := n.(*ir.Limit); limited = limited || ok && l.Count == 0 })
		if sqlstate.Of(err, "") != sqlstate.CardinalityViolation && !limited {
			t.Fatalf("got %v, want a cardinality violation", err)
		}
		return
	}
	if _, ordered := plan.(*ir.Sort); !ordered {
		got, want = slices.Concat(groupsOf(got, plan.Schema().Refs(), nil)...), slices.Concat(groupsOf(want, plan.Schema().Refs(), nil)...)
	}
	if err != nil || !sameRows(got, want) {
		t.Fatalf("%T, error %v\n got %v\nwant %v", plan, err, got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

func newGenerator(seed, size int) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), rows: map[string][]row{}, tables: map[string]table.Table{}, size: size}
}

func TestRandomPlansAgreeWithTheReference(t *testing.T) {
	for seed := range 3000 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			size, depth := 12, 2
			if seed%10 == 0 {
				size, depth = 150, 1 // joins then fill several batches
			}
			g := newGenerator(seed, size)
			g.check(t, g.operator(depth))
		})
	}
}

func TestLargeInputsAgreeWithTheReference(t *testing.T) {
	for seed := range 3 {
		g := newGenerator(seed, 100_000)
		in := g.scan()
		g.check(t, ir.Sort{Input: in, Keys: g.totalOrder()[:2]}.Build())
		g.check(t, ir.Limit{Input: in, Count: 3, Offset: 1, Order: g.totalOrder(), Per: columns.Refs()[2 : 2+seed%2]}.Build())
		g.check(t, ir.Aggregate{Input: in, Keys: columns.Refs()[:1+seed], Measures: []ir.Measure{g.measure(), g.measure()}}.Build())
	}
}
