package series

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// Panes are a metric's series summarized in buckets of time. The pane at instant t of the grid
// holds the samples in (t - step, t].
type Panes struct {
	Table  *ir.Table
	Grid   Grid
	Series []PaneSeries
}

// PaneSeries is one series' panes, in stretches that follow one another.
type PaneSeries struct {
	Labels    labelset.Set
	Stretches []Stretch
}

// Stretch is consecutive panes.
type Stretch struct {
	From int // the position in the grid of the first
	Runs []summaries.Run
}

// Summarize returns the panes of a metric's scan on a grid.
func (e *Evaluator) Summarize(ctx context.Context, scan *ir.Scan, grid Grid) (Panes, error) {
	keep, err := Keeper(scan.Where)
	if err != nil {
		return Panes{}, err
	}
	from := grid.Start - grid.Step + 1
	raw, err := e.selectRaw(ctx, scan.Table, ir.Conjuncts(scan.Where), keep, from, grid.End())
	if err != nil {
		return Panes{}, err
	}
	all := make([]PaneSeries, len(raw))
	err = parallel(ctx, len(raw), len(raw)*grid.Len*64, grid, func(w *worker) func(int) {
		var decoder samples.Decoder
		return func(i int) {
			p, err := decoder.Decode(&raw[i], from, grid.End())
			w.fail(err)
			if p.DropStale(); len(p.T) == 0 {
				return
			}
			first, last := grid.Between(p.T[0], p.T[len(p.T)-1]+grid.Step-1)
			runs := make([]summaries.Run, last-first)
			for j := range runs {
				runs[j] = runOf(p.Between(grid.At(first+j-1)+1, grid.At(first+j)))
			}
			all[i] = PaneSeries{raw[i].Labels, []Stretch{{first, runs}}}
		}
	})
	return Panes{scan.Table, grid, slices.DeleteFunc(all, func(s PaneSeries) bool { return s.Labels == "" })}, err
}

func runOf(p samples.Points) summaries.Run {
	if len(p.T) == 0 {
		return summaries.Run{}
	}
	r := summaries.RunOf(p.T[0], p.V[0])
	for _, v := range p.V[1:] {
		r.Add(v)
	}
	r.LastTime = p.T[len(p.T)-1]
	return r
}

// paned is what one series contributes to long windows: panes, and raw samples for their edges.
type paned struct {
	labels    labelset.Set
	stretches []Stretch
	edges     [2]*samples.Series // left and right; either may be nil
}

// overPanes computes long windows from the whole panes inside them and raw samples at both edges.
func (s *sampling) overPanes(ctx context.Context, state string, conditions []ir.Expr, keep Keep) (*Relation, error) {
	if s.env.States == nil || !s.node.Fn.Mergeable {
		return nil, fmt.Errorf("%s cannot be computed from panes", s.node.Fn.Name)
	}
	from, to := s.ends.Start-s.reach, s.ends.End()
	panes, err := s.env.States.Panes(state, from, to, keep)
	if err != nil {
		return nil, err
	}
	// Each window takes the panes that lie wholly inside it; its edges are what is left.
	g := panes.Grid
	inside := func(end int64) (i, j int) { return g.Between(end-s.reach+g.Step-1, end) }
	firstFrom, firstTo := inside(s.ends.Start)
	lastFrom, lastTo := inside(to)
	if firstFrom >= firstTo || lastFrom >= lastTo {
		return nil, errors.New("a window holds no whole pane")
	}
	edges := [2][2]int64{{from, g.At(lastFrom - 1)}, {g.At(firstTo-1) + 1, to}}
	all, index := make([]paned, len(panes.Series)), make(map[labelset.Set]int, len(panes.Series))
	for i, p := range panes.Series {
		all[i], index[p.Labels] = paned{labels: p.Labels, stretches: p.Stretches}, i
	}
	for side, edge := range edges {
		if edge[0] > edge[1] {
			continue
		}
		raw, err := s.selectRaw(ctx, panes.Table, conditions, keep, edge[0], edge[1])
		if err != nil {
			return nil, err
		}
		for i := range raw {
			at, ok := index[raw[i].Labels]
			if !ok {
				at, index[raw[i].Labels], all = len(all), len(all), append(all, paned{labels: raw[i].Labels})
			}
			all[at].edges[side] = &raw[i]
		}
	}
	return s.collect(ctx, len(all), len(all)*(g.Len+64*s.ends.Len), func(w *worker) func(int) Series {
		var decoders [2]samples.Decoder
		return func(i int) Series {
			var raw [2]samples.Points
			for side, edge := range all[i].edges {
				if edge != nil {
					var err error
					raw[side], err = decoders[side].Decode(edge, edges[side][0], edges[side][1])
					w.fail(err)
					raw[side].DropStale()
				}
			}
			out := w.take(s.grid.Len)
			var middle summaries.Run
			held := window{-1, -1}
			for t := range out {
				end := s.end(t)
				lo, hi := inside(end)
				if held != (window{lo, hi}) {
					held, middle = window{lo, hi}, mergePanes(all[i].stretches, lo, hi)
				}
				whole, right := runOf(raw[0].Between(end-s.reach, g.At(lo-1))), runOf(raw[1].Between(g.At(hi-1)+1, end))
				whole.Extend(&middle)
				whole.Extend(&right)
				out[t] = s.ofRun(w, &whole, end)
			}
			return Series{Labels: all[i].labels, Values: out}
		}
	})
}

func mergePanes(stretches []Stretch, lo, hi int) (whole summaries.Run) {
	for _, s := range stretches {
		for i := max(lo-s.From, 0); i < min(hi-s.From, len(s.Runs)); i++ {
			whole.Extend(&s.Runs[i])
		}
	}
	return whole
}

// ofRun applies the sample function to the window that ends at end.
func (s *sampling) ofRun(w *worker, r *summaries.Run, end int64) float64 {
	if r.Count == 0 {
		return Absent
	}
	switch s.node.Fn.Name {
	case "rate", "increase", "delta":
		x, change := s.extrapolation(), r.Last-r.First
		if r.Count < 2 {
			return Absent
		}
		if x.counter {
			change += r.BeforeResets
		}
		return x.stretch(change, r.First, r.Count, r.FirstTime, r.LastTime, end)
	case "avg_over_time":
		if sum := r.Sum.Value(); sum-sum != 0 && max(r.Max, -r.Min)*r.Count > 1e308 {
			w.fail(errors.New("an average cannot be taken from a sum that overflows"))
		}
		return r.Sum.Value() / r.Count
	case "sum_over_time":
		if min(r.Max, -r.Min)*r.Count > hugeTerm {
			w.fail(errSumOverflows)
		}
		return r.Sum.Value()
	case "changes":
		return r.Changes
	case "resets":
		return r.Resets
	case "min_over_time":
		return r.Min
	case "max_over_time":
		return r.Max
	case "count_over_time":
		return r.Count
	case "first_over_time":
		return r.First
	case "last_over_time":
		return r.Last
	}
	return 1 // present_over_time
}
