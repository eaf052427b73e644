package series

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
)

// sampling is one evaluation of a Sample node.
type sampling struct {
	*Evaluator
	node  *ir.Sample
	grid  Grid
	ends  Grid      // of the windows; of length 1 for a pinned sample
	reach int64     // from a window's end back to its start
	args  []float64 // the function's scalar at each instant
}

func (s *sampling) end(i int) int64 { return s.ends.At(min(i, s.ends.Len-1)) }

// touching returns the positions [i, j) of the instants whose windows meet the times [first, last].
func (s *sampling) touching(first, last int64) (i, j int) {
	if i, j = s.ends.Between(first, last+s.reach); i < j && s.ends.Len == 1 {
		return 0, s.grid.Len
	}
	return i, j
}

func (e *Evaluator) sample(ctx context.Context, n *ir.Sample, grid Grid) (*Relation, error) {
	s := &sampling{Evaluator: e, node: n, grid: grid, ends: e.env.WindowEnds(n, grid, e.env.Request), reach: e.env.Reach(n)}
	if s.args = fill(make([]float64, grid.Len), n.Arg); n.ArgFrom != nil {
		scalar, err := e.eval(ctx, n.ArgFrom, grid)
		if err != nil {
			return nil, err
		}
		for _, arg := range scalar.Vector().Series {
			copy(s.args[arg.From:], arg.Values)
		}
	}
	from, to := s.ends.Start-s.reach, s.ends.End()
	if n.Step > 0 {
		return s.overSubquery(ctx, Multiples(from, to, n.Step.Milliseconds()))
	}
	scan, isScan := n.Input.(*ir.Scan)
	if source, exact := e.env.Raw.(samples.ExactSource); exact && isScan { // which spares compiling its patterns
		raw, err := source.Select(ctx, scan, from, to)
		if err != nil {
			return nil, err
		}
		return s.overRaw(ctx, raw, from, to)
	}
	leaf, conditions := peel(n.Input)
	keep, rest, err := e.keeper(conditions)
	if err != nil || len(rest) > 0 {
		return nil, errors.Join(err, fmt.Errorf("raw samples can only be chosen by their labels, not by %s", ir.AllOf(rest...)))
	}
	switch leaf := leaf.(type) {
	case *ir.Scan:
		raw, err := e.selectRaw(ctx, leaf.Table, conditions, keep, from, to)
		if err != nil {
			return nil, err
		}
		return s.overRaw(ctx, raw, from, to)
	case *ir.ReadState:
		return s.overPanes(ctx, leaf.State, conditions, keep)
	case *ir.Values:
		return &Relation{Grid: grid}, nil
	}
	return nil, fmt.Errorf("%T gives no raw samples", leaf)
}

func (e *Evaluator) selectRaw(ctx context.Context, table *ir.Table, conditions []ir.Expr, keep Keep, from, to int64) ([]samples.Series, error) {
	if e.env.Raw == nil {
		return nil, errors.New("there is no source of raw samples")
	}
	scan := *ir.ScanAll(table)
	scan.Where = ir.AllOf(conditions...)
	raw, err := e.env.Raw.Select(ctx, scan.Build(), from, to)
	_, exact := e.env.Raw.(samples.ExactSource)
	if err != nil || exact || len(conditions) == 0 {
		return raw, err
	}
	return slices.DeleteFunc(slices.Clone(raw), func(s samples.Series) bool { return !keep(s.Labels) }), nil
}

// collect gives a vector of the series that the function that start returns computes.
func (s *sampling) collect(ctx context.Context, n, work int, start func(w *worker) func(i int) Series) (*Relation, error) {
	all := make([]Series, n)
	err := parallel(ctx, n, work, s.grid, func(w *worker) func(int) {
		one := start(w)
		return func(i int) {
			if w.err != nil {
				return
			}
			out := one(i)
			out = out.Slice(LiveSpan(out.Values))
			all[i] = out
			w.fail(s.spend(len(out.Values) + cellsOf(out.Histograms) + cellsPerRow))
		}
	})
	r := Vector{s.grid, slices.DeleteFunc(all, func(s Series) bool { return len(s.Values) == 0 })}.Relation()
	if err == nil && !s.node.Fn.KeepsName {
		err = s.dropNames(ctx, r)
	}
	return r, err
}

func (s *sampling) overRaw(ctx context.Context, raw []samples.Series, from, to int64) (*Relation, error) {
	const typicalInterval, perSeries, perHistogram = 15_000, 64, 100
	work := len(raw) * (perSeries + int((to-from)/typicalInterval))
	if len(raw) > 0 && raw[0].HasHistograms(from, to) {
		work *= perHistogram
	}
	return s.collect(ctx, len(raw), work, func(w *worker) func(int) Series {
		var decoder samples.Decoder
		slider := s.newSlider(w)
		newestOnly := s.node.Fn.Instant && s.node.Fn.Modifier == ""
		decode := decoder.Decode
		if newestOnly && s.ends.Len == 1 {
			decode = decoder.Newest
		}
		return func(i int) Series {
			if raw[i].HasHistograms(from, to) {
				mixed, err := decoder.DecodeMixed(&raw[i], from, to)
				w.fail(err)
				if !newestOnly {
					mixed = mixed.Where(func(i int) bool { return !IsAbsent(mixed.V[i]) })
				}
				native.MarkResets(mixed.H)
				return slider.mixedSeries(raw[i].Labels, mixed)
			}
			points, err := decode(&raw[i], from, to)
			w.fail(err)
			if !newestOnly {
				points.DropStale()
			}
			return slider.series(raw[i].Labels, points)
		}
	})
}

func (s *sampling) overSubquery(ctx context.Context, inner Grid) (*Relation, error) {
	if err := s.spend(inner.Len); err != nil {
		return nil, err
	}
	r, err := s.eval(ctx, s.node.Input, inner)
	if err != nil {
		return nil, err
	}
	input := r.Vector().Series
	return s.collect(ctx, len(input), r.work(), func(w *worker) func(int) Series {
		var points samples.Mixed
		slider := s.newSlider(w)
		return func(i int) Series {
			points = points.Slice(0, 0)
			for j, v := range input[i].Values {
				if !IsAbsent(v) {
					points.Add(inner.At(input[i].From+j), v, native.Detached(input[i].Histogram(j)))
				}
			}
			return slider.mixedSeries(input[i].Labels, points)
		}
	})
}

// window is the positions [lo, hi) of the samples that one instant sees.
type window struct{ lo, hi int }

// slider applies a sample function to one series after another.
type slider struct {
	*sampling
	worker  *worker
	kernel  windowKernel
	windows []window
	first   int // the position in the grid of windows[0]
}

func (s *sampling) newSlider(w *worker) *slider {
	return &slider{sampling: s, worker: w, kernel: newKernel(s.node.Fn)}
}

func (s *slider) series(labels labelset.Set, p samples.Points) Series {
	if len(p.T) == 0 {
		return Series{}
	}
	from, to := s.touching(p.T[0], p.T[len(p.T)-1])
	s.first, s.windows = from, s.windows[:0]
	var at window
	for i := from; i < to; i++ {
		end := s.end(i)
		for at.hi < len(p.T) && p.T[at.hi] <= end {
			at.hi++
		}
		for at.lo < at.hi && p.T[at.lo] < end-s.reach {
			at.lo++
		}
		s.windows = append(s.windows, at)
	}
	out := fill(s.worker.take(to-from), Absent)
	s.kernel(s, p, out)
	return Series{Labels: labels, From: from, Values: out}
}
