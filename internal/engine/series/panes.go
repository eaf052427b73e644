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

// Stretch is consecutive panes: runs, or sketches of their values.
type Stretch struct {
	From     int // the position in the grid of the first
	Runs     []summaries.Run
	Sketches []summaries.Quantiles // nil for a pane without samples
}

// IsEmpty reports whether the stretch's pane at a position has no samples.
func (s Stretch) IsEmpty(i int) bool {
	if s.Sketches != nil {
		return s.Sketches[i] == nil
	}
	return s.Runs[i].Count == 0
}

// Summarize returns the panes of a metric's scan on a grid. Without a sketch they are runs.
func (e *Evaluator) Summarize(ctx context.Context, scan *ir.Scan, sketch ir.Sketch, grid Grid) (Panes, error) {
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
			panes := Stretch{From: first}
			for j := first; j < last; j++ {
				inside := p.Between(grid.At(j-1)+1, grid.At(j))
				if sketch.Family == "" {
					panes.Runs = append(panes.Runs, runOf(inside))
				} else {
					panes.Sketches = append(panes.Sketches, packedSketch(w, sketch, inside.V))
				}
			}
			all[i] = PaneSeries{raw[i].Labels, []Stretch{panes}}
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
	if s.env.States == nil || !s.node.Fn.Mergeable && s.node.Sketch.Family == "" {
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
			compose := s.composer(w, all[i].stretches)
			for t := range out {
				end := s.end(t)
				lo, hi := inside(end)
				out[t] = compose(raw[0].Between(end-s.reach, g.At(lo-1)), lo, hi, raw[1].Between(g.At(hi-1)+1, end), end)
			}
			return Series{Labels: all[i].labels, Values: out}
		}
	})
}

// A composer gives the value of one series' window that ends at a time, from its panes [lo, hi) and the samples on both sides.
type composer func(left samples.Points, lo, hi int, right samples.Points, end int64) float64

func (s *sampling) composer(w *worker, stretches []Stretch) composer {
	if s.node.Sketch.Family != "" {
		return s.quantileComposer(w, stretches)
	}
	var middle summaries.Run
	held := window{-1, -1}
	return func(left samples.Points, lo, hi int, right samples.Points, end int64) float64 {
		if held != (window{lo, hi}) {
			held, middle = window{lo, hi}, mergePanes(stretches, lo, hi)
		}
		whole, last := runOf(left), runOf(right)
		whole.Extend(&middle)
		whole.Extend(&last)
		return s.ofRun(w, &whole, end)
	}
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
