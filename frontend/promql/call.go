package promql

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/asapd/asapd/ir"
)

const bucketLabel = "le"

func (l *lowering) call(e *parser.Call) (vector, error) {
	switch name := e.Func.Name; name {
	case "vector":
		return vector{node: l.scalar(e.Args[0]).relation(), oneName: true, closed: true}, nil
	case "timestamp":
		if selector, ok := unparen(e.Args[0]).(*parser.VectorSelector); ok {
			return l.selector(selector, ir.Sample{Fn: ir.SampleFunctionNamed(name)})
		}
		v := l.vector(e.Args[0])
		return v.mapped(v.node, instant), nil
	case "absent":
		return absent(l.vector(e.Args[0]).node, e.Args[0]), nil
	case "absent_over_time":
		// last_over_time keeps the names, so series that differ only in name do not collide.
		present, err := l.window(e.Args[0], ir.Sample{Fn: ir.SampleFunctionNamed("last_over_time")})
		if err != nil {
			return vector{}, err
		}
		return absent(present.node, e.Args[0]), nil
	case "sort", "sort_desc":
		if isPinned(e) || len(parser.ExtractSelectors(e)) == 0 {
			l.whole = "whether Prometheus warns of its sort depends on what it evaluates only once"
		}
		warning := annotations.NewSortInRangeQueryWarning(e.PositionRange())
		if l.overRange.Add(warning); l.subqueries > 0 {
			l.always.Add(warning)
		}
		v := l.vector(e.Args[0])
		return v.withNode(ir.Sort{Input: v.node, Keys: []ir.SortKey{byValue(name == "sort_desc")}}.Build()), nil
	case "label_replace", "label_join":
		return l.relabel(e)
	case "histogram_quantile":
		return l.histogram(ir.HistogramQuantile, e.Args[1], e.Args[0]), nil
	case "histogram_fraction":
		if upper, ok := l.scalar(e.Args[1]).constant(); ok && !l.NoRangeModifiers { // as new as its reading of classic histograms
			return l.histogram(ir.HistogramFraction, e.Args[2], e.Args[0], number(upper)), nil
		}
	}
	if fn := ir.SampleFunctionNamed(e.Func.Name); fn != nil {
		return l.overTime(e, fn)
	}
	if fn := ir.PromFunction(e.Func.Name); fn != nil && (l.FollowsHistograms() || !ir.TakesHistogram(fn)) {
		return l.pointwise(e), nil
	}
	return vector{}, fmt.Errorf("%s is left to the upstream", e.Func.Name)
}

func (l *lowering) overTime(e *parser.Call, fn *ir.SampleFunction) (vector, error) {
	s, window := ir.Sample{Fn: fn}, slices.Index(e.Func.ArgTypes, parser.ValueTypeMatrix)
	if fn.HasArg {
		arg := l.scalar(e.Args[1-window])
		if f, ok := arg.constant(); ok {
			s.Arg = f
		} else {
			s.ArgFrom = arg.relation()
		}
	}
	return l.window(e.Args[window], s)
}

func (l *lowering) pointwise(e *parser.Call) vector {
	if len(e.Args) == 0 { // a date function of the instant
		v := vector{node: scalar{expr: instant}.relation(), oneName: true, closed: true}
		return v.mapped(v.node, arithmetic(e.Func.Name, ir.ValueColumn))
	}
	v := l.vector(e.Args[0])
	input, args := attach(v.node, l.scalars(e.Args[1:])...)
	switch {
	case e.Func.Name == "round" && len(args) == 0:
		args = append(args, number(1))
	case e.Func.Name == "clamp":
		input = ir.Where(input, ir.Predicate(ir.Not, ir.Predicate(ir.PromLt, args[1], args[0])))
	case ir.TakesHistogram(ir.PromFunction(e.Func.Name)):
		input = onlyHistograms(input)
	}
	return v.mapped(input, arithmetic(e.Func.Name, append([]ir.Expr{ir.ValueColumn}, args...)...))
}

func (l *lowering) histogram(fn *ir.AggregateFunction, buckets, parameter parser.Expr, more ...ir.Expr) vector {
	v := l.vector(buckets)
	input, args := attach(v.node, l.scalar(parameter))
	args = append([]ir.Expr{ir.ValueColumn, args[0], ir.Label(ir.LabelsColumn, bucketLabel)}, more...)
	histograms := ir.Aggregate{
		Input:    input,
		Keys:     []ir.Expr{ir.DropLabels(ir.LabelsColumn, bucketLabel), ir.TimeColumn},
		Measures: []ir.Measure{measure(fn, args...)},
	}.Build()
	v.only = slices.DeleteFunc(slices.Clone(v.only), func(name string) bool { return name == bucketLabel })
	return v.mapped(histograms, ir.ValueColumn)
}

// absent is 1 where a vector has no series, with the labels that a selector's equalities fix.
func absent(n ir.Node, arg parser.Expr) vector {
	arg = unparen(arg)
	if m, ok := arg.(*parser.MatrixSelector); ok {
		arg = m.VectorSelector
	}
	fixed, named := map[string]ir.Expr{}, map[string]bool{}
	v := vector{oneName: true, closed: true}
	if selector, ok := arg.(*parser.VectorSelector); ok {
		for _, m := range selector.LabelMatchers {
			delete(fixed, m.Name)
			if m.Type == labels.MatchEqual && !named[m.Name] && !schema.IsMetadataLabel(m.Name) {
				fixed[m.Name], named[m.Name] = text(m.Value), true
			}
		}
	}
	set := ir.MakeLabels(fixed)
	v.only = ir.LabelNames(ir.CallOf(set, ir.LabelsOf))
	return v.withNode(project(matching{on: true}.join(ir.AntiJoin, instants, n), set, ir.TimeColumn, number(1)))
}

func (l *lowering) checkLabelNames(names ...string) error {
	scheme := model.UTF8Validation
	if l.ClassicSyntax {
		scheme = model.LegacyValidation
	}
	for _, name := range names {
		if !scheme.IsValidLabelName(name) || name == "__type__" || name == "__unit__" {
			return fmt.Errorf("the label name %q is not valid, or is reserved", name)
		}
	}
	return nil
}

func (l *lowering) relabel(e *parser.Call) (vector, error) {
	var args []string
	for _, a := range e.Args[1:] {
		args = append(args, stringArg(a))
	}
	target, written := args[0], args[:1]
	label := func(name string) ir.Expr { return ir.Label(ir.LabelsColumn, name) }
	var value ir.Expr
	if e.Func.Name == "label_join" {
		parts := []ir.Expr{text(args[1])}
		for _, source := range args[2:] {
			parts = append(parts, label(source))
		}
		value, written = ir.NewCall(ir.JoinLabels, ir.Text.Type(), parts...), append([]string{target}, args[2:]...)
	} else {
		if _, err := regexp.Compile("^(?s:" + args[3] + ")$"); err != nil {
			return vector{}, err
		}
		value = ir.NewCall(ir.Relabel, ir.Text.Type(), label(args[2]), text(l.pattern(args[3])), text(args[1]), label(target))
	}
	if err := l.checkLabelNames(written...); err != nil {
		return vector{}, err
	}
	v := l.vector(e.Args[0])
	n := project(v.node, ir.WithLabel(ir.LabelsColumn, target, value), ir.TimeColumn, ir.ValueColumn)
	if isNew := v.closed && target != ir.MetricName && !slices.Contains(v.only, target); !isNew {
		if l.RelabelDoesNotMix {
			return vector{}, errNoMerge
		}
		n = unique(n)
	}
	v.oneName, v.only = v.oneName && target != ir.MetricName, append(slices.Clone(v.only), target)
	return v.withNode(n), nil
}
