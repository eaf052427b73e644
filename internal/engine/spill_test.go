package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func spillTo(t *testing.T, folder string) {
	t.Setenv("TMPDIR", folder)
	t.Setenv("TMP", folder)
}

// In a pool of one byte every operator spills, as deep as it can. In the others, some do.
func TestRandomPlansAgreeWithTheReferenceWhenTheySpill(t *testing.T) {
	for seed := range 1200 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			size, depth := 12, 2
			if seed%10 == 0 {
				size, depth = 150, 1
			}
			g := newGenerator(seed, size)
			g.pool = memory.NewPool(oneOf[int64](g, 1, 1, 4<<10, 16<<10))
			g.check(t, g.operator(depth))
			if leased := g.pool.Leased(); leased != 0 {
				t.Errorf("%d bytes are still leased", leased)
			}
		})
	}
}

func TestLargeInputsGiveTheSameRowsWhenTheySpill(t *testing.T) {
	for seed := range 2 {
		g := newGenerator(seed, 60_000)
		in, other := g.scan(), g.scan()
		key, texts := columns.Ref(0), columns.Ref(2)
		inArrivalOrder := ir.Measure{Fn: ir.StringAgg, Type: texts.Type(), Args: []ir.Expr{texts, ir.NewConst(ir.TextValue(","))}}
		distinct := ir.Measure{Fn: ir.Count, Type: bigint, Args: []ir.Expr{key}, Distinct: true, Filter: g.predicate()}
		equal := ir.Predicate(ir.Eq, key, ir.Shift(key, len(columns)))
		ordered := []ir.Node{
			ir.Sort{Input: in, Keys: g.totalOrder()[:1]}.Build(), // with many ties
			ir.Limit{Input: in, Count: 20_000, Offset: 77, Order: g.totalOrder()[:2]}.Build(),
			ir.Limit{Input: in, Count: 2, Offset: 1, Order: g.totalOrder()[:1], Per: []ir.Expr{key}}.Build(),
		}
		unordered := []ir.Node{
			ir.Aggregate{Input: in, Keys: []ir.Expr{key}, Measures: []ir.Measure{inArrivalOrder, g.measure()}}.Build(),
			ir.Aggregate{Input: in, Measures: []ir.Measure{distinct, {Fn: ir.Count, Type: bigint}}}.Build(),
			ir.Aggregate{Input: in, Keys: columns.Refs()[:2], Sets: [][]int{{0, 1}, {1}, {}}, Measures: []ir.Measure{distinct}}.Build(),
			ir.Aggregate{Input: in, Measures: g.orderedSets()}.Build(),
			ir.Aggregate{Input: in, Keys: []ir.Expr{g.predicate()}, Measures: g.orderedSets()}.Build(),
			ir.Join{Kind: oneOf(g, ir.InnerJoin, ir.FullJoin, ir.AntiJoin), Left: in, Right: other, On: equal, BuildLeft: g.coin()}.Build(),
			ir.Join{Kind: ir.MarkJoin, Left: in, Right: other, Test: equal}.Build(),
			ir.Window{Input: ir.Where(in, ir.Predicate(ir.Eq, key, key)), Partition: []ir.Expr{key}, Order: g.totalOrder()[:1], Calls: []ir.WindowCall{{Measure: inArrivalOrder, Frame: ir.Frame{
				Unit: ir.Rows, Start: ir.Bound{Kind: ir.CurrentRow}, End: ir.Bound{Kind: ir.CurrentRow},
			}}}}.Build(),
		}
		for i, plan := range slices.Concat(ordered, unordered) {
			rowsIn := func(limit int64) []string {
				rows, err := Rows(t.Context(), plan, Env{Tables: g.tables, Pool: memory.NewPool(limit), Workers: 1 + g.IntN(4)})
				if err != nil {
					t.Fatalf("seed %d, plan %d: %v", seed, i, err)
				}
				lines := linesOf(rows)
				if i >= len(ordered) {
					slices.Sort(lines)
				}
				return lines
			}
			if !slices.Equal(rowsIn(1<<20), rowsIn(1<<30)) {
				t.Errorf("seed %d, plan %d gives other rows when it spills", seed, i)
			}
		}
	}
}

func (g *generator) orderedSets() []ir.Measure {
	double, c := ir.NewCast(columns.Ref(0), ir.Float64.Type()), g.column()
	fraction := func() ir.Expr {
		return ir.NewConst(ir.FloatValue(oneOf(g, 0, 1, g.Float64(), g.Float64(), g.Float64())))
	}
	measures := []ir.Measure{
		{Fn: ir.PercentileCont, Type: double.Type(), Args: []ir.Expr{double, fraction()}},
		{Fn: ir.PercentileDisc, Type: c.Type(), Args: []ir.Expr{c, fraction()}},
		{Fn: ir.Mode, Type: c.Type(), Args: []ir.Expr{c}},
	}
	for i, m := range measures {
		measures[i].Order = []ir.SortKey{{Expr: m.Args[0], Descending: g.coin()}}
		measures[i].Filter = oneOf(g, nil, nil, g.predicate())
	}
	return append(measures, ir.Measure{Fn: ir.Count, Type: bigint})
}

func TestOrderedSetsAreTheSameWhenTheySpill(t *testing.T) {
	for seed := range 150 {
		g := newGenerator(seed, 40)
		plan := ir.Aggregate{Input: g.scan(), Keys: []ir.Expr{g.predicate()}[:seed%2], Measures: g.orderedSets()}.Build()
		var answers [2][]string
		for i, limit := range []int64{1, 1 << 30} {
			rows, err := Rows(t.Context(), plan, Env{Tables: g.tables, Pool: memory.NewPool(limit)})
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			answers[i] = slices.Sorted(slices.Values(linesOf(rows)))
		}
		if !slices.Equal(answers[0], answers[1]) {
			t.Errorf("seed %d: got %v, want %v", seed, answers[0], answers[1])
		}
	}
}

// linesOf spells both zeros alike, since either may stand for their group.
func linesOf(rows []row) []string {
	lines := make([]string, len(rows))
	for i, values := range rows {
		var line strings.Builder
		for _, v := range values {
			if v.Float == 0 {
				v.Float = 0
			}
			fmt.Fprint(&line, v.Null, Text(v), "|")
		}
		lines[i] = line.String()
	}
	return lines
}

func TestWhatCannotSpillIsRefusedByName(t *testing.T) {
	all := []ir.Expr{number}
	env := counter{end: math.MaxInt}.env()
	env.Pool = memory.NewPool(4 << 20)
	for name, plan := range map[string]ir.Node{
		"an aggregation that cannot be divided": ir.Aggregate{Input: numbers, Measures: []ir.Measure{{Fn: ir.First, Type: bigint, Args: all}}}.Build(),
		"a join":                                ir.Join{Kind: ir.FullJoin, Left: numbers, Right: numbers}.Build(),
		"one partition of a window":             ir.Window{Input: numbers, Order: []ir.SortKey{{Expr: number}}}.Build(),
		"a check for duplicates":                ir.Unique{Input: numbers, Keys: all}.Build(),
	} {
		_, err := Rows(t.Context(), plan, env)
		if sqlstate.Of(err, "") != outOfMemory || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// openSpillFiles counts the files in a folder that the process has open, named or not.
func openSpillFiles(t *testing.T, folder string) int {
	const descriptors = "/proc/self/fd/"
	entries, err := os.ReadDir(descriptors)
	if err != nil {
		t.Skip("this system does not list open files")
	}
	open := 0
	for _, entry := range entries {
		target, _ := os.Readlink(descriptors + entry.Name()) // The listing's own is closed by now.
		open += vector.Bit(strings.HasPrefix(target, folder))
	}
	return open
}

func TestSpillFilesHaveNoNameAndCloseAfterAnError(t *testing.T) {
	folder := t.TempDir()
	spillTo(t, folder)
	equal := ir.Predicate(ir.Eq, number, ir.NewRef(1, bigint))
	shared := ir.Where(numbers, ir.Predicate(ir.Ne, number, constant(7)))
	for i, plan := range []ir.Node{
		ir.Sort{Input: numbers, Keys: []ir.SortKey{{Expr: number}}}.Build(),
		ir.Aggregate{Input: numbers, Keys: []ir.Expr{number}}.Build(),
		ir.Join{Left: numbers, Right: numbers, On: equal}.Build(),
		ir.SetOp{All: true, Branches: []ir.Node{shared, shared}}.Build(),
	} {
		ctx, cancel := context.WithCancel(t.Context())
		env := counter{end: 300_000}.env()
		env.Pool = memory.NewPool(1 << 20)
		var open int
		var named []os.DirEntry
		err := RunBatches(ctx, plan, env, func(*vector.Batch) (err error) {
			open = openSpillFiles(t, folder)
			named, err = os.ReadDir(folder)
			cancel()
			return err
		})
		cancel()
		left := openSpillFiles(t, folder)
		if !errors.Is(err, context.Canceled) || open == 0 || len(named) > 0 || left > 0 || env.Pool.Leased() > 0 {
			t.Errorf("plan %d: %v, with %d files, of which %d named and %d left open; %d bytes leased", i, err, open, len(named), left, env.Pool.Leased())
		}
	}
}

func TestARunWaitsItsTurnButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := counter{end: 1000}.env()
		env.Pool = memory.NewPool(64 << 20)
		other, _ := env.Pool.Admit(t.Context(), "other work", 64<<20)
		first := ir.Limit{Input: numbers, Count: 1}.Build()
		expect(t, first, env, string(outOfMemory))
		expect(t, ir.Values{Types: []ir.Type{bigint}, Rows: []row{{ir.IntValue(7)}}}.Build(), env, "7")
		go expect(t, first, env, "0")
		synctest.Wait()
		other.Close()
		synctest.Wait()
	})
}
