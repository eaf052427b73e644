package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// sizes finds the number of series of PromQL subplans by running them on the upstream's real label sets,
// with one made-up sample each. Conditions on values are taken to keep everything.
type sizes struct {
	metrics   map[string][]samples.Series // by name; a selector without one is kept under its text
	evaluator *series.Evaluator
	estimator *ir.Estimator
	splitter  *coverage.Splitter
	outlines  map[ir.ID]ir.Node
	counts    map[ir.ID]float64
	measured  map[ir.ID]float64 // see measuredDistinct
	// tallies is not nil if metrics holds groups of series that the upstream counted.
	tallies map[string]tally
	// histograms has the buckets of the metrics that are native histograms.
	histograms map[string]float64
}

func selectorOf(scan *ir.Scan) string {
	if scan.Table.Name != "" {
		scan = ir.ScanAll(scan.Table)
	}
	return promql.Selector(scan)
}

// newSizes lists the series of every metric that the plans read, over the time that they reach
// back. Where they are not to be held here, it has the upstream count them.
func (s *Planner) newSizes(ctx context.Context, roots []ir.Node, past time.Duration) (*sizes, error) {
	c := &sizes{estimator: ir.NewEstimator(), splitter: coverage.NewSplitter(), outlines: map[ir.ID]ir.Node{}, counts: map[ir.ID]float64{}}
	c.measured = map[ir.ID]float64{}
	if s.Statistics == nil {
		return c, nil
	}
	histograms, err := s.findHistograms(ctx, roots)
	if err != nil {
		return nil, err
	}
	c.histograms = histograms
	c.metrics = map[string][]samples.Series{}
	c.evaluator = series.NewEvaluator(series.Env{Semantics: series.Semantics{Lookback: time.Minute}, Raw: c})
	if s.only() == coverage.PushDown {
		return c, c.countUpstream(ctx, s, roots)
	}
	var selectors []string
	for _, root := range roots {
		ir.Walk(root, func(n ir.Node) {
			if scan, ok := n.(*ir.Scan); ok && scan.Table.Metric && promql.Selects(scan) {
				selectors = append(selectors, selectorOf(scan))
			}
		})
	}
	slices.Sort(selectors)
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	one := samples.Points{T: []int64{0}, V: []float64{1}}
	for _, selector := range slices.Compact(selectors) {
		group.Go(func() error {
			sets, err := s.Statistics.Series(ctx, selector, past)
			if errors.Is(err, ErrNotCounted) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("listing the series of %s: %w", selector, err)
			}
			all := make([]samples.Series, len(sets))
			for i, set := range sets {
				all[i] = samples.Series{Labels: set, Tail: one}
			}
			mu.Lock()
			defer mu.Unlock()
			c.metrics[selector] = all
			return nil
		})
	}
	return c, group.Wait()
}

// Select implements [samples.Source].
func (c *sizes) Select(_ context.Context, scan *ir.Scan, _, _ int64) ([]samples.Series, error) {
	all, ok := c.metrics[selectorOf(scan)]
	if !ok {
		return nil, fmt.Errorf("the series of %s were not listed", promql.Selector(scan))
	}
	return all, nil
}

// rows implements stage3.Model.Rows.
func (c *sizes) rows(n ir.Node) float64 {
	scan, isScan := n.(*ir.Scan)
	if !n.Traits().Has(ir.OnGrid) && (!isScan || !scan.Table.Metric) {
		return c.tableRows(n)
	}
	if c.metrics == nil {
		return c.estimator.Rows(n)
	}
	count, ok := c.counts[n.ID()]
	if !ok && c.tallies != nil {
		count = c.talliedRows(n)
		c.counts[n.ID()] = count
	} else if !ok {
		if isScan {
			n = ir.Sample{Input: n, Fn: ir.Latest}.Build()
		}
		const keptRows = 200_000 // about 80 MB; a query's parts are counted one after another, and share most
		c.evaluator.ForgetBeyond(keptRows)
		count = c.estimator.Rows(n)
		if r, _ := c.evaluator.Relation(context.Background(), c.outline(n), series.Instant(0)); r != nil {
			count = float64(len(r.Rows))
		}
		if c.counts[n.ID()] = count; isScan {
			c.counts[scan.ID()] = count
		}
	}
	return count
}

// outline returns a plan with the same series as n at any time, which reads no values and cannot fail.
func (c *sizes) outline(n ir.Node) ir.Node {
	out, ok := c.outlines[n.ID()]
	if !ok {
		out = c.strip(ir.MapInputs(n, c.outline))
		c.outlines[n.ID()] = out
	}
	return out
}

func (c *sizes) strip(n ir.Node) ir.Node {
	switch n := n.(type) {
	case *ir.Scan:
		return n.MapExprs(func(e ir.Expr) ir.Expr { return c.bindVariables(n, e) })
	case *ir.Sample:
		input := n.Input
		if n.Step == 0 {
			input = ir.Sample{Input: input, Fn: ir.Latest}.Build()
		}
		return ir.Select(input, n.Labels(), ir.TimeColumn, ir.ValueColumn)
	case *ir.Filter:
		return ir.Where(n.Input, slices.DeleteFunc(ir.Conjuncts(n.Predicate), func(e ir.Expr) bool {
			return len(e.Columns()) == 0 || slices.ContainsFunc(e.Columns(), func(i int) bool { return n.Input.Schema()[i].Type.Kind == ir.Float64 })
		})...)
	case *ir.Unique, *ir.Sort, *ir.Limit: // over a range, any series may reach the top
		return n.Inputs()[0]
	case *ir.Opaque:
		return ir.Instants{}.Build()
	case *ir.Aggregate:
		counted := *n
		counted.Measures = make([]ir.Measure, len(n.Measures))
		for i := range counted.Measures {
			counted.Measures[i] = ir.Measure{Fn: ir.PromGroup, Type: ir.Float64.Type(), Args: []ir.Expr{ir.NewConst(ir.FloatValue(1))}}
		}
		return counted.Build()
	case *ir.Join:
		if n.Kind == ir.MatchJoin {
			plain := *n
			plain.Kind = ir.InnerJoin
			return plain.Build()
		}
	}
	return n
}

// bindVariables gives each of a scan's variables the value that one real series has.
func (c *sizes) bindVariables(scan *ir.Scan, where ir.Expr) ir.Expr {
	if !where.Traits().Has(ir.Parametric) {
		return where
	}
	fixed := slices.DeleteFunc(ir.Conjuncts(where), func(e ir.Expr) bool { return e.Traits().Has(ir.Parametric) })
	example := labelset.Empty
	if keep, err := series.Keeper(ir.AllOf(fixed...)); err == nil {
		all := c.metrics[selectorOf(scan)]
		if i := slices.IndexFunc(all, func(s samples.Series) bool { return keep(s.Labels) }); i >= 0 {
			example = all[i].Labels
		}
	}
	for _, e := range ir.Conjuncts(where) {
		if match := ir.CallOf(e, ir.Matches); match != nil {
			if p, ok := match.Args[1].(*ir.Param); ok && p.Name != ir.AllValues {
				value := example.Get(ir.LabelNames(ir.CallOf(match.Args[0], ir.LabelOf))[0])
				fixed = append(fixed, ir.Predicate(ir.Eq, match.Args[0], ir.NewConst(ir.TextValue(value))))
			}
		}
	}
	return ir.AllOf(fixed...)
}
