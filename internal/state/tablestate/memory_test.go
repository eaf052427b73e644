package tablestate

import (
	"errors"
	"testing"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
)

func TestStatesThatOutgrowASharedScanAreBuiltAloneOrRefused(t *testing.T) {
	const rows = 400_000
	values := make([]int64, rows)
	for i := range values {
		values[i] = int64(i)
	}
	bigint := ir.Int64.Type()
	n := ir.NewRef(0, bigint)
	scan := ir.ScanAll(&ir.Table{Name: "t", Columns: ir.Schema{{Type: bigint}}})
	count := []ir.Measure{{Fn: ir.Count, Type: bigint}}
	modulo := func(m int64) []ir.Expr { return []ir.Expr{ir.NewCall(ir.Mod, bigint, n, ir.NewConst(ir.IntValue(m)))} }
	plan := &planner.Plan{}
	add := func(id string, keys []ir.Expr) {
		state := planfile.State{ID: id}
		state.Kind = coverage.Table
		state.Spec = &coverage.State{Def: ir.Aggregate{Input: scan, Keys: keys, Measures: count}.Build()}
		plan.States = append(plan.States, state)
	}
	add("small", modulo(7))
	add("spills", modulo(100_000))
	add("too large", modulo(rows))
	pool := memory.NewPool(4 << 20)
	source := table.FromBatches(&vector.Batch{Rows: rows, Columns: []*vector.Vector{vector.Of(values...)}})
	built := Build(t.Context(), plan, engine.Env{Tables: map[string]table.Table{"t": source}, Pool: pool}, func(int) {})
	for id, groups := range map[string]int{"small": 7, "spills": 100_000} {
		var counted int64
		for _, c := range built[id].chunks {
			for _, count := range vector.Values[int64](c.Columns[1]) {
				counted += count
			}
		}
		if built[id].Groups() != groups || counted != rows {
			t.Errorf("%s has %d groups of %d rows: %v", id, built[id].Groups(), counted, built[id].Err)
		}
	}
	var refusal *memory.Error
	if !errors.As(built["too large"].Err, &refusal) || pool.Leased() != 0 {
		t.Errorf("got %v, with %d bytes leased", built["too large"].Err, pool.Leased())
	}
}
