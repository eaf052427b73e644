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
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/remote"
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
	c := Contents{chunks: chunks}
	batches := make([]*vector.Batch, len(chunks))
	for i, chunk := range chunks {
		c.Bytes += chunk.bytes
		batches[i] = chunk.Batch
	}
	c.Rows = table.FromBatches(batches...)
	return c
}

// pack copies a batch into the last of some chunks that nobody reads yet, or into a new one.
// It also returns the bytes that this takes.
func pack(chunks []chunk, b *vector.Batch) ([]chunk, int64) {
	if b.Rows == 0 {
		return chunks, 0
	}
	if len(chunks) == 0 || chunks[len(chunks)-1].Rows+b.Rows > vector.BatchRows {
		chunks = append(chunks, chunk{Batch: &vector.Batch{}})
	}
	last := &chunks[len(chunks)-1]
	bytes := last.Append(b)
	last.bytes += bytes
	return chunks, bytes
}

// Set is the contents of a plan's table states, by id.
type Set map[string]Contents

// Build computes a plan's table states. One scan of each table feeds all the states over it alone;
// a state over a join has scans of its own, and one over a remote table a query.
// A state that fails leaves the others unharmed. progress is told, from any goroutine, of the rows that the shared scans read.
func Build(ctx context.Context, plan *planner.Plan, env engine.Env, progress func(rows int)) Set {
	ctx = engine.WithoutWaiting(ctx)
	b := builder{env: env}
	if env.Pool != nil {
		b.finished = env.Pool.Begin("a state")
		defer b.finished.Close()
	}
	set := Set{}
	byTable := map[string][]*planfile.State{}
	for i := range plan.States {
		state := &plan.States[i]
		name := TableOf(state)
		if _, elsewhere := env.Tables[name].(remote.Table); name != "" && !elsewhere {
			byTable[name] = append(byTable[name], state)
		} else if state.Kind == coverage.Table {
			set[state.ID] = b.collect(ctx, state.Feeds[0])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byTable)) {
		for i, c := range b.buildTogether(ctx, name, byTable[name], progress) {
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

// builder runs the plans of states.
type builder struct {
	env engine.Env
	// finished, if set, holds the states' rows until their keeper reports them to the pool.
	finished *memory.Lease
}

func (b builder) buildTogether(ctx context.Context, name string, states []*planfile.State, progress func(int)) []Contents {
	source := b.env.Tables[name]
	if source == nil {
		return slices.Repeat([]Contents{{Err: errors.New("its table is not open")}}, len(states))
	}
	shared := newSharedScan(source, len(states[0].Spec.Def.Inputs()[0].(*ir.Scan).Table.Columns), len(states), progress)
	cores := runtime.GOMAXPROCS(0)
	all := make([]Contents, len(states))
	var running sync.WaitGroup
	for i, state := range states {
		tapped := b
		tapped.env.Tables = map[string]table.Table{name: shared.taps[i]}
		tapped.env.Delegate = nil
		// Each worker has a copy of the groups, so a state gets more than one only where cores are idle.
		tapped.env.Workers = (cores + len(states) - 1) / len(states)
		running.Go(func() {
			all[i] = tapped.collect(ctx, state.Spec.Def)
			shared.taps[i].drain()
		})
	}
	shared.run(ctx, cores)
	running.Wait()
	for i, c := range all {
		// What did not fit beside the others gets the memory, and a scan, to itself.
		if errors.Is(c.Err, errScannedTwice) || sqlstate.Of(c.Err, "") == memory.SQLState {
			all[i] = b.collect(ctx, states[i].Spec.Def)
		}
	}
	return all
}

func (b builder) collect(ctx context.Context, plan ir.Node) Contents {
	plan, env, err := remote.Push(ctx, plan, b.env)
	if err != nil {
		return Contents{Err: err}
	}
	var chunks []chunk
	var charged int64
	err = engine.RunBatches(ctx, plan, env, func(rows *vector.Batch) error {
		var bytes int64
		chunks, bytes = pack(chunks, rows)
		if b.finished == nil {
			return nil
		}
		b.finished.Charge(bytes)
		charged += bytes
		if b.finished.Used() > env.Pool.Limit() {
			return &memory.Error{Purpose: "a state", Limit: env.Pool.Limit()}
		}
		return nil
	})
	if err == nil {
		return contentsOf(chunks)
	}
	if charged > 0 {
		b.finished.Shrink(charged)
	}
	return Contents{Err: err}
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
	c := builder{env: engine.Env{States: map[string]table.Table{"a": touched.Rows, "b": b.Rows}}}.collect(ctx, merged.Build())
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
		both, _ = pack(both, shared)
		repacked, _ = pack(repacked, rest)
	}
	return append(kept, repacked...), contentsOf(both)
}
