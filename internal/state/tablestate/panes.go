package tablestate

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// PaneKey returns the position of the key that holds a state's panes, and their width, or a width of 0.
func PaneKey(state *planfile.State) (key int, width time.Duration) {
	def, ok := state.Spec.Def.(*ir.Aggregate)
	if !ok || TableOf(state) == "" {
		return 0, 0
	}
	scan := def.Input.(*ir.Scan)
	if timeline, ok := coverage.TimelineOf(scan); ok {
		for i, k := range def.Keys {
			k = ir.Remap(k, func(c int) int { return scan.Columns[c] })
			if width := timeline.Grain(k); width > 0 && k.ID() == timeline.Pane(width).ID() {
				return i, width
			}
		}
	}
	return 0, 0
}

// Span returns the time from the start of a state's first pane to the end of its last, if it has any.
func Span(state *planfile.State, c Contents) (from, to time.Time, ok bool) {
	key, width := PaneKey(state)
	if width == 0 || !slices.Contains([]ir.Kind{ir.Timestamp, ir.TimestampTZ}, state.Spec.Def.Schema()[key].Type.Kind) {
		return from, to, false
	}
	first, last := int64(math.MaxInt64), int64(math.MinInt64)
	for _, chunk := range c.chunks {
		panes := chunk.Columns[key]
		for row, start := range vector.Values[int64](panes)[:chunk.Rows] {
			if !panes.IsNull(row) {
				first, last = min(first, start), max(last, start)
			}
		}
	}
	from, to = time.UnixMicro(first).UTC(), time.UnixMicro(last).Add(width).UTC()
	const lastYear = 9999 // that RFC 3339 can write
	return from, to, first <= last && from.Year() > 0 && to.Year() <= lastYear
}

// Refill returns a state's contents with the panes that hold some times computed again.
func Refill(ctx context.Context, state *planfile.State, c Contents, times remote.Times, env engine.Env) Contents {
	key, width := PaneKey(state)
	if width == 0 {
		return Contents{Err: errors.New("it has no panes")}
	}
	def := state.Spec.Def.(*ir.Aggregate)
	column := def.Input.Schema().Ref(def.Keys[key].Columns()[0])
	times = times.Panes(width.Microseconds())
	fresh := builder{env: env}.collect(engine.WithoutWaiting(ctx), def.WithInputs(ir.Where(def.Input, times.Has(column))))
	if fresh.Err != nil {
		return fresh
	}
	var kept, repacked []chunk
	stays := kernel.NewFilter(ir.Predicate(ir.Not, times.Has(def.Schema().Ref(key))))
	for _, old := range c.chunks {
		rows, err := stays.Select(old.Batch)
		if err != nil {
			return Contents{Err: err}
		}
		if len(rows) == old.Rows && old.Rows >= vector.BatchRows/2 {
			kept = append(kept, old)
			continue
		}
		rest := vector.NewBatch(len(old.Columns))
		rest.Gather(old.Batch, rows)
		repacked, _ = pack(repacked, rest)
	}
	return contentsOf(append(append(kept, repacked...), fresh.chunks...))
}

// ColumnsRead returns, for each table that a definition scans, the columns that it may read.
func ColumnsRead(def ir.Node) map[string]ir.Columns {
	read := map[string]ir.Columns{}
	ir.Walk(def, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && !scan.Table.Metric {
			given := scan.Table.Columns.Refs()
			used := make([]ir.Expr, len(scan.Columns))
			for i, c := range scan.Columns {
				used[i] = given[c]
			}
			if def.Inputs()[0] == n {
				used = ir.SubstituteAll(ir.ExprsOf(def), used)
			}
			read[scan.Table.Name] = read[scan.Table.Name].Union(ir.ColumnsOf(append(used, scan.Where)...))
		}
	})
	return read
}
