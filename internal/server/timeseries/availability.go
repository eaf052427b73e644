package timeseries

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// maxSubqueryInstants bounds a subquery's grid; the upstream decides about longer ones.
const maxSubqueryInstants = 1 << 20

// availability works out, for each instant of a grid, the worst status among what a plan reads for it.
type availability struct {
	*view
	request series.Request
	// anyRaw says that raw samples can be read for any time, as when a state is fed.
	anyRaw bool
	known  map[heldKey][]store.Status
	needs  []need // the raw samples that the plan reads
}

type heldKey struct {
	node ir.ID
	grid series.Grid
}

func (v *view) statuses(plan ir.Node, grid series.Grid, request series.Request, anyRaw bool) []store.Status {
	h := availability{view: v, request: request, anyRaw: anyRaw, known: map[heldKey][]store.Status{}}
	return h.of(plan, grid)
}

// needs returns the raw samples that a plan reads for a grid.
func (v *view) needs(plan ir.Node, grid series.Grid, request series.Request) []need {
	h := availability{view: v, request: request, anyRaw: true, known: map[heldKey][]store.Status{}}
	h.of(plan, grid)
	return h.needs
}

func all(n int, s store.Status) []store.Status { return slices.Repeat([]store.Status{s}, n) }

func (h *availability) of(n ir.Node, grid series.Grid) []store.Status {
	out, ok := h.known[heldKey{n.ID(), grid}]
	if ok {
		return out
	}
	inputs := n.Inputs()
	switch n := n.(type) {
	case *ir.ReadState:
		out = h.ofCells(n.State, grid)
	case *ir.Sample:
		out, inputs = h.ofSample(n, grid), inputs[1:]
	default:
		out = all(grid.Len, store.Sealed)
	}
	for _, in := range inputs {
		for i, s := range h.of(in, grid) {
			out[i] = min(out[i], s)
		}
	}
	h.known[heldKey{n.ID(), grid}] = out
	return out
}

func (h *availability) ofCells(state string, grid series.Grid) []store.Status {
	if h.cells[state] == nil {
		return all(grid.Len, store.Missing)
	}
	out := h.cells[state].Statuses(grid)
	if span, ok := h.withheld[state]; ok {
		i, j := grid.Between(span.From, span.To)
		clear(out[i:j])
	}
	return out
}

func (h *availability) ofSample(n *ir.Sample, grid series.Grid) []store.Status {
	semantics := h.profile.Semantics
	ends, reach := semantics.WindowEnds(n, grid, h.request), semantics.Reach(n)
	from, to := ends.Start-reach, ends.End()
	if n.Step > 0 {
		return h.ofSubquery(n, grid.Len, ends, reach)
	}
	leaf := n.Input
	for f, ok := leaf.(*ir.Filter); ok; f, ok = leaf.(*ir.Filter) {
		leaf = f.Input
	}
	held, best := h.anyRaw, store.Sealed
	switch leaf := leaf.(type) {
	case *ir.Scan:
		h.needs = append(h.needs, need{leaf, history.Span{From: from, To: to}})
		held = held || h.head(leaf, from, to, true) != nil
	case *ir.ReadState:
		panes, err := h.paneGrid(leaf.State, from, to)
		held = err == nil
		if held {
			best = slices.Min(h.cells[leaf.State].Statuses(panes))
		}
	}
	if !held {
		return all(grid.Len, store.Missing)
	}
	out := all(grid.Len, best)
	sealed := h.sealedUpTo()
	for i := range out {
		switch end := ends.At(min(i, ends.Len-1)); {
		case end > sealed:
			out[i] = store.Provisional
		case end > h.guarded:
			out[i] = store.Unguarded
		}
	}
	return out
}

func (h *availability) ofSubquery(n *ir.Sample, instants int, ends series.Grid, reach int64) []store.Status {
	inner := series.Multiples(ends.Start-reach, ends.End(), n.Step.Milliseconds())
	if inner.Len > maxSubqueryInstants {
		return all(instants, store.Missing)
	}
	var before [store.Sealed][]int32 // for each status but the best, how many inner instants before each have it
	for s := range before {
		before[s] = make([]int32, inner.Len+1)
		for i, status := range h.of(n.Input, inner) {
			if before[s][i+1] = before[s][i]; status == store.Status(s) {
				before[s][i+1]++
			}
		}
	}
	out := all(instants, store.Sealed)
	for i := range out {
		end := ends.At(min(i, ends.Len-1))
		lo, hi := inner.Between(end-reach, end)
		for s := range before {
			if before[s][hi] > before[s][lo] {
				out[i] = min(out[i], store.Status(s))
			}
		}
	}
	return out
}

// longestRun returns the longest stretch [i, j) of statuses that are at least as good as one.
func longestRun(statuses []store.Status, least store.Status) (i, j int) {
	for from := 0; from < len(statuses); {
		to := from
		for to < len(statuses) && statuses[to] >= least {
			to++
		}
		if to-from > j-i {
			i, j = from, to
		}
		from = to + 1
	}
	return i, j
}
