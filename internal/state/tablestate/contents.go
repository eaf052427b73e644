package tablestate

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/ir"
)

// Contents is what one state holds, or why it holds nothing.
type Contents struct {
	Rows  table.Table
	Bytes int64
	Err   error

	chunks []chunk
}

// chunk is some of a state's rows. Contents that follow one another share the chunks that did not change.
type chunk struct {
	*vector.Batch
	bytes int64
}

// Groups returns how many rows the state has.
func (c Contents) Groups() (n int) {
	for _, chunk := range c.chunks {
		n += chunk.Rows
	}
	return n
}

func contentsOf(chunks []chunk) Contents {
	c, batches := Contents{chunks: chunks}, make([]*vector.Batch, len(chunks))
	for i, chunk := range chunks {
		c.Bytes, batches[i] = c.Bytes+chunk.bytes, chunk.Batch
	}
	c.Rows = table.FromBatches(batches...)
	return c
}

// pack copies a batch into the last of some chunks that nobody reads yet, or into a new one.
func pack(chunks []chunk, b *vector.Batch) []chunk {
	if b.Rows == 0 {
		return chunks
	}
	if len(chunks) == 0 || chunks[len(chunks)-1].Rows+b.Rows > vector.BatchRows {
		chunks = append(chunks, chunk{Batch: &vector.Batch{}})
	}
	last := &chunks[len(chunks)-1]
	last.bytes += last.Append(b)
	return chunks
}

// Set is the contents of a plan's table states, by id.
type Set map[string]Contents

// Build computes a plan's table states. One scan of each table feeds all the states over it alone;
// a state over a join has scans of its own, and one over ClickHouse a query.
// A state that fails leaves the others unharmed. progress is told, from any goroutine, of the rows that the shared scans read.
func Build(ctx context.Context, plan *planner.Plan, env engine.Env, progress func(rows int)) Set {
	set := Set{}
	byTable := map[string][]*planfile.State{}
	for i := range plan.States {
		state := &plan.States[i]
		name := TableOf(state)
		if _, remote := env.Tables[name].(*clickhouse.Table); name != "" && !remote {
			byTable[name] = append(byTable[name], state)
		} else if state.Kind == coverage.Table {
			set[state.ID] = collect(ctx, state.Feeds[0], env)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byTable)) {
		for i, c := range buildTogether(ctx, name, byTable[name], env, progress) {
			set[byTable[name][i].ID] = c
		}
	}
	return set
}

// TableOf returns the table that a state aggregates directly, or "" if it is another kind of state.
func TableOf(state *planfile.State) string {
	if state.Kind == coverage.Table {
		if scan, ok := state.Spec.Def.Inputs()[0].(*ir.Scan); ok {
			return scan.Table.Name
		}
	}
	return ""
}

func buildTogether(ctx context.Context, name string, states []*planfile.State, env engine.Env, progress func(int)) []Contents {
	all, cores := make([]Contents, len(states)), runtime.GOMAXPROCS(0)
	source := env.Tables[name]
	if source == nil {
		return slices.Repeat([]Contents{{Err: errors.New("its table is not open")}}, len(states))
	}
	shared := newSharedScan(source, len(states[0].Spec.Def.Inputs()[0].(*ir.Scan).Table.Columns), len(states), progress)
	// Each worker has a copy of the groups, so a state gets more than one only where cores are idle.
	env.Workers, env.Delegate = (cores+len(states)-1)/len(states), nil
	var running sync.WaitGroup
	for i, state := range states {
		env, tap := env, shared.taps[i]
		env.Tables = map[string]table.Table{name: tap}
		running.Go(func() {
			all[i] = collect(ctx, state.Spec.Def, env)
			tap.drain()
		})
	}
	shared.run(ctx, cores)
	running.Wait()
	return all
}

func collect(ctx context.Context, plan ir.Node, env engine.Env) Contents {
	plan, env, err := clickhouse.Push(ctx, plan, env)
	if err != nil {
		return Contents{Err: err}
	}
	var chunks []chunk
	if err := engine.RunBatches(ctx, plan, env, func(b *vector.Batch) error {
		chunks = pack(chunks, b)
		return nil
	}); err != nil {
		return Contents{Err: err}
	}
	return contentsOf(chunks)
}

// ErrNoMerge says that a state has to be built again to take in new rows.
var ErrNoMerge = errors.New("its groups do not merge")

// Merge returns a state's contents over the rows of two disjoint parts of its table, such as the rows
// that it had and those that were appended, given its contents over each.
func Merge(ctx context.Context, state *planfile.State, a, b Contents) Contents {
	if err := errors.Join(a.Err, b.Err); err != nil {
		return Contents{Err: err}
	}
	if !Merges(state) {
		return Contents{Err: ErrNoMerge}
	}
	def := state.Spec.Def.(*ir.Aggregate)
	kept, touched := split(a, b, def.Schema()[:len(def.Keys)])
	read := func(name string) ir.Node { return ir.ReadState{State: name, Columns: def.Schema()}.Build() }
	columns := def.Schema().Refs()
	merged := ir.Aggregate{Input: ir.SetOp{Kind: ir.Union, All: true, Branches: []ir.Node{read("a"), read("b")}}.Build(), Keys: columns[:len(def.Keys)]}
	for i, m := range def.Measures {
		merged.Measures = append(merged.Measures, ir.Measure{Fn: m.Fn.RollUp, Type: m.Type, Args: []ir.Expr{columns[len(def.Keys)+i]}, Sketch: m.Sketch})
	}
	c := collect(ctx, merged.Build(), engine.Env{States: map[string]table.Table{"a": touched.Rows, "b": b.Rows}})
	if c.Err != nil {
		return c
	}
	return contentsOf(append(kept, c.chunks...))
}

// Merges reports whether a state can take in new rows without reading the old ones again.
func Merges(state *planfile.State) bool {
	def, ok := state.Spec.Def.(*ir.Aggregate)
	return ok && TableOf(state) != "" && !slices.ContainsFunc(def.Measures, func(m ir.Measure) bool { return m.Fn.RollUp == nil || m.Distinct })
}

// split parts the groups of a that b lacks from those that it has too. New rows fall in few panes,
// so most summaries need not be decoded.
func split(a, b Contents, columns ir.Schema) (kept []chunk, touched Contents) {
	if len(columns) == 0 {
		return nil, a
	}
	kinds := make([]vector.Kind, len(columns))
	for i, c := range columns {
		kinds[i] = vector.KindOfType(c.Type)
	}
	seen := keys.NewTable(kinds)
	for _, c := range b.chunks {
		seen.Insert(c.Columns[:len(kinds)], c.Rows)
	}
	inB := int32(seen.Len())
	var both, repacked []chunk
	for _, c := range a.chunks {
		var in, out []int32
		ids, _ := seen.Insert(c.Columns[:len(kinds)], c.Rows)
		for row, id := range ids {
			if id < inB {
				in = append(in, int32(row))
			} else {
				out = append(out, int32(row))
			}
		}
		if len(in) == 0 && c.Rows >= vector.BatchRows/2 {
			kept = append(kept, c)
			continue
		}
		shared, rest := vector.NewBatch(len(c.Columns)), vector.NewBatch(len(c.Columns))
		shared.Gather(c.Batch, in)
		rest.Gather(c.Batch, out)
		both, repacked = pack(both, shared), pack(repacked, rest)
	}
	return append(kept, repacked...), contentsOf(both)
}
