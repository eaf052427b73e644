package promql

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

var aggregations = map[parser.ItemType]*ir.AggregateFunction{
	parser.SUM: ir.PromSum, parser.AVG: ir.PromAvg, parser.MIN: ir.PromMin, parser.MAX: ir.PromMax, parser.COUNT: ir.PromCount,
	parser.GROUP: ir.PromGroup, parser.STDDEV: ir.PromStddev, parser.STDVAR: ir.PromStdvar, parser.QUANTILE: ir.PromQuantile,
}

func measure(fn *ir.AggregateFunction, args ...ir.Expr) ir.Measure {
	return ir.Measure{Fn: fn, Type: ir.Float64.Type(), Args: args}
}

func group(input ir.Node, names []string, without bool, m ir.Measure) ir.Node {
	return ir.VectorAggregate(input, matching{on: !without, names: names}.keys(), m)
}

func grouped(input vector, n ir.Node, names []string, without bool) vector {
	if without {
		only := slices.DeleteFunc(slices.Clone(input.only), func(name string) bool { return slices.Contains(names, name) })
		return vector{node: n, oneName: true, closed: input.closed, only: only}
	}
	only := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == ir.MetricName })
	return vector{node: n, oneName: len(only) == len(names), closed: true, only: only}
}

func (l *lowering) aggregate(e *parser.AggregateExpr) (vector, error) {
	v, names := l.vector(e.Expr), sorted(e.Grouping)
	if e.Op == parser.COUNT_VALUES {
		return l.countValues(e, v, names)
	}
	var params []scalar
	if e.Param != nil {
		params = append(params, l.scalar(e.Param))
		if _, constant := params[0].constant(); !constant && isPinned(e.Expr) {
			return vector{}, errors.New("over a pinned vector, Prometheus computes a parameter only once")
		}
	}
	input, args := attach(v.node, params...)
	if e.Op == parser.TOPK || e.Op == parser.BOTTOMK {
		limit := ir.Limit{
			Input: input, NaNLast: true, Per: matching{on: !e.Without, names: names}.keys(),
			Order: []ir.SortKey{byValue(e.Op == parser.TOPK)},
		}
		if k, ok := params[0].constant(); !ok {
			limit.CountFrom = args[0]
		} else if limit.Count = int64(max(k, 0)); math.IsNaN(k) || math.Abs(k) >= 1<<62 {
			return vector{}, fmt.Errorf("%v is no count", k)
		}
		return v.withNode(ir.Select(limit.Build(), ir.VectorSchema.Refs()...)), nil
	}
	fn := aggregations[e.Op]
	if fn == nil {
		return vector{}, fmt.Errorf("%s is not lowered", e.Op)
	}
	return grouped(v, group(input, names, e.Without, measure(fn, append([]ir.Expr{ir.ValueColumn}, args...)...)), names, e.Without), nil
}

func byValue(descending bool) ir.SortKey {
	return ir.SortKey{Expr: ir.ValueColumn, Descending: descending, NullsFirst: descending}
}

func (l *lowering) countValues(e *parser.AggregateExpr, v vector, names []string) (vector, error) {
	name := stringArg(e.Param)
	if err := l.checkLabelNames(name); err != nil {
		return vector{}, err
	}
	labels := ir.WithLabel(ir.LabelsColumn, name, ir.NewCall(ir.FormatValue, ir.Text.Type(), ir.ValueColumn))
	if !e.Without {
		names = sorted(append(names, name))
	}
	v.only = append(slices.Clone(v.only), name)
	counted := group(project(v.node, labels, ir.TimeColumn, ir.ValueColumn), names, e.Without, measure(ir.PromCount, ir.ValueColumn))
	return grouped(v, counted, names, e.Without), nil
}
