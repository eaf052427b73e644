package planner

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// What statistics of single columns cannot tell is measured on the sample of rows that comes with them.

// sampleOf returns the sample of a table, with NULLs in all but some of its columns, or nil if it has none.
func sampleOf(t *ir.Table, columns ir.Columns) *vector.Batch {
	if len(t.Stats.Columns) != len(t.Columns) || len(columns) == 0 {
		return nil
	}
	b := vector.NewBatch(len(t.Columns))
	for i, c := range columns {
		values, ok := t.Stats.Columns[c].Sample.(*vector.Vector)
		if !ok || values.Len() == 0 || i > 0 && values.Len() != b.Rows {
			return nil
		}
		b.Columns[c], b.Rows = values, values.Len()
	}
	for c, column := range t.Columns {
		if b.Columns[c] == nil {
			b.Column(c).SetAllNull(vector.KindOfType(column.Type), b.Rows)
		}
	}
	return b
}

// sampledGroups numbers the group of each sampled row by some keys over a table. It is nil if they cannot be computed.
func sampledGroups(t *ir.Table, by []ir.Expr) (groups []int32) {
	sample := sampleOf(t, ir.ColumnsOf(by...))
	if sample == nil || ir.TraitsOf(by...).Has(ir.Parametric|ir.Volatile) {
		return nil
	}
	kinds := make([]vector.Kind, len(by))
	for i, k := range by {
		kinds[i] = vector.KindOfType(k.Type())
	}
	seen, program := keys.NewTable(kinds), kernel.Compile(by...)
	for from := 0; from < sample.Rows; from += vector.BatchRows {
		part := sample.Slice(from, min(from+vector.BatchRows, sample.Rows))
		values, err := program.Run(part)
		if err != nil {
			return nil
		}
		ids, _ := seen.Insert(values, part.Rows)
		groups = append(groups, ids...)
	}
	return groups
}

func sizesOf(groups []int32) []int {
	sizes := make([]int, slices.Max(groups)+1)
	for _, g := range groups {
		sizes[g]++
	}
	return sizes
}

// distinctInSample estimates how many values a computed key has. Those that the sample lacks follow from
// how many it has once and twice, by Chao's formula. It is infinite where the sample cannot tell.
func distinctInSample(base ir.Node, key ir.Expr) float64 {
	scan, isScan := base.(*ir.Scan)
	if !isScan {
		return math.Inf(1)
	}
	groups := sampledGroups(scan.Table, []ir.Expr{key})
	if groups == nil {
		groups = sampledGroups(withEvenSample(scan.Table, key.Columns()), []ir.Expr{key})
	}
	if groups == nil {
		return math.Inf(1)
	}
	sizes, once, twice := sizesOf(groups), 0.0, 0.0
	for _, size := range sizes {
		once += float64(vector.Bit(size == 1))
		twice += float64(vector.Bit(size == 2))
	}
	if slices.IsSorted(groups) { // equal values stand together, so the rest of the table may have any others
		return math.Inf(1)
	}
	return float64(len(sizes)) + once*(once-1)/(2*(twice+1))
}

// withEvenSample makes up a sample for a table that has none, of numbers that lie evenly between their columns' bounds.
func withEvenSample(t *ir.Table, columns ir.Columns) *ir.Table {
	const rows = 2 * vector.BatchRows
	if len(t.Stats.Columns) != len(t.Columns) {
		return t
	}
	sampled, random := *t, rand.New(rand.NewPCG(1, 1))
	sampled.Stats.Columns = slices.Clone(t.Stats.Columns)
	for _, c := range columns {
		stats, kind := &sampled.Stats.Columns[c], t.Columns[c].Type.Kind
		if stats.Min == nil || stats.Max == nil || !kind.IsInteger() && !kind.IsFloat() {
			continue
		}
		values := make([]ir.Value, rows)
		for i := range values {
			between := func(least, greatest float64) float64 { return least + random.Float64()*(greatest-least) }
			values[i] = ir.Value{Float: between(stats.Min.Float, stats.Max.Float), Int: int64(between(float64(stats.Min.Int), float64(stats.Max.Int)))}
		}
		stats.Sample = vector.FromValues(t.Columns[c].Type, values...)
	}
	return &sampled
}

// lacksLeaders reports whether a state summarizes the heaviest keys where none is known to stand out. It would only give up.
func lacksLeaders(s *coverage.State) bool {
	const leaders, standsOut = 5, 4 // so many keys, each in at least so many rows of the sample
	def, ok := s.Def.(*ir.Aggregate)
	if !ok || s.Kind != coverage.Table {
		return false
	}
	return slices.ContainsFunc(def.Measures, func(m ir.Measure) bool {
		if m.Sketch.Family != ir.SpaceSaving {
			return false
		}
		scan, direct := def.Input.(*ir.Scan)
		if !direct {
			return true
		}
		groups := sampledGroups(scan.Table, m.Args[:len(m.Args)-1])
		return groups == nil || len(slices.DeleteFunc(sizesOf(groups), func(size int) bool { return size < standsOut })) < leaders
	})
}

// failingCheck returns a rounding that gives up on values of the size that the sample has, or nil.
// Whether one value passes is luck, so the plan is tried with the values at many scales.
func failingCheck(ctx context.Context, estimated ir.Node) (rounding ir.Node) {
	const step, most = 1.008, 1.5
	ir.Walk(estimated, func(n ir.Node) {
		isCheck := func(e ir.Expr) bool { return ir.CallOf(e, ir.Checked) != nil }
		if rounding == nil && slices.ContainsFunc(ir.ExprsOf(n), func(e ir.Expr) bool { return ir.Contains(e, isCheck) }) {
			rounding = n
		}
	})
	if rounding == nil {
		return nil
	}
	plan, env := overSamples(estimated)
	for scale := 1.0; scale < most && plan != nil; scale *= step {
		_, err := engine.Rows(ctx, withQuantilesScaled(plan, scale), env)
		if errors.Is(err, summaries.ErrAssumption) {
			return rounding
		}
	}
	return nil
}

// overSamples returns a plan without its scans' conditions, and the samples to run it on. It is nil if a table has none.
func overSamples(root ir.Node) (ir.Node, engine.Env) {
	env, complete := engine.Env{Tables: map[string]table.Table{}, Workers: 1}, true
	plan := ir.Transform(root, func(n ir.Node) ir.Node {
		scan, ok := n.(*ir.Scan)
		if !ok {
			return n
		}
		sample := sampleOf(scan.Table, ir.ColumnsOf(scan.Table.Columns.Refs()...))
		if sample == nil {
			complete = false
			return n
		}
		env.Tables[scan.Table.Name] = table.FromBatches(sample)
		return ir.Scan{Table: scan.Table, Columns: scan.Columns}.Build()
	})
	if !complete {
		return nil, env
	}
	return plan, env
}

func withQuantilesScaled(root ir.Node, scale float64) ir.Node {
	return ir.Transform(root, func(n ir.Node) ir.Node {
		a, ok := n.(*ir.Aggregate)
		if !ok {
			return n
		}
		scaled := *a
		scaled.Measures = slices.Clone(a.Measures)
		for i, m := range a.Measures {
			if m.Fn == ir.Summarize && m.Sketch.Family.HoldsQuantiles() {
				scaled.Measures[i].Args = []ir.Expr{ir.NewCall(ir.Mul, ir.Float64.Type(), m.Args[0], ir.NewConst(ir.FloatValue(scale)))}
			}
		}
		return scaled.Build()
	})
}
