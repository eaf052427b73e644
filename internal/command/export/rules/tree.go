package rules

import (
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

// mapOperands replaces an expression's operands, and tells replace whether the operand's metric
// name can show in the result. It stays out of subqueries, whose instants are no rule's.
func mapOperands(e parser.Expr, nameShows bool, replace func(operand parser.Expr, nameShows bool) parser.Expr) parser.Expr {
	enclosed := func(operand parser.Expr, nameShows bool) parser.Expr {
		replaced := replace(operand, nameShows)
		if _, compound := replaced.(*parser.BinaryExpr); compound && replaced != operand {
			return &parser.ParenExpr{Expr: replaced}
		}
		return replaced
	}
	switch e := e.(type) {
	case *parser.ParenExpr:
		e.Expr = replace(e.Expr, nameShows)
	case *parser.UnaryExpr:
		e.Expr = enclosed(e.Expr, e.Op != parser.SUB)
	case *parser.BinaryExpr:
		m := e.VectorMatching
		// After "or", names would tell series apart that had none. Prometheus 2's atan2 keeps a name.
		shows := e.Op == parser.LOR || e.Op == parser.ATAN2 ||
			nameShows && (e.Op.IsSetOperator() || e.Op.IsComparisonOperator() && !e.ReturnBool) ||
			m != nil && slices.Contains(slices.Concat(m.MatchingLabels, m.Include), ir.MetricName)
		e.LHS, e.RHS = enclosed(e.LHS, shows), enclosed(e.RHS, shows)
	case *parser.AggregateExpr:
		picks := e.Op == parser.TOPK || e.Op == parser.BOTTOMK
		if e.Expr = replace(e.Expr, picks && nameShows || slices.Contains(e.Grouping, ir.MetricName)); e.Param != nil {
			e.Param = replace(e.Param, true)
		}
	case *parser.Call:
		for i, arg := range e.Args { // absent() and timestamp() also treat a bare selector in their own way
			e.Args[i] = replace(arg, e.Func.Name != "histogram_quantile")
		}
	}
	return e
}

// groupingOf returns the grouping that keeps an aggregation's results apart.
func groupingOf(a *parser.AggregateExpr) []string {
	if a.Op != parser.COUNT_VALUES || a.Without {
		return a.Grouping
	}
	grouping := slices.Clone(a.Grouping)
	parser.Inspect(a.Param, func(n parser.Node, _ []parser.Node) error {
		if label, ok := n.(*parser.StringLiteral); ok {
			grouping = appendNew(grouping, label.Val)
		}
		return nil
	})
	return grouping
}

func eachSelector(e parser.Expr, visit func(*parser.VectorSelector)) {
	parser.Inspect(e, func(n parser.Node, _ []parser.Node) error {
		if s, ok := n.(*parser.VectorSelector); ok {
			visit(s)
		}
		return nil
	})
}

// metricOf returns the one metric that a selector reads, or nothing if it may read several.
func metricOf(s *parser.VectorSelector) string {
	for _, m := range s.LabelMatchers {
		if m.Name == ir.MetricName && m.Type == labels.MatchEqual {
			return m.Value
		}
	}
	return ""
}

func selector(metric string, matchers ...*labels.Matcher) *parser.VectorSelector {
	name := &labels.Matcher{Type: labels.MatchEqual, Name: ir.MetricName, Value: metric}
	return &parser.VectorSelector{Name: metric, LabelMatchers: append([]*labels.Matcher{name}, matchers...)}
}

func call(function string, arg parser.Expr) *parser.Call {
	return &parser.Call{Func: parser.Functions[function], Args: parser.Expressions{arg}}
}

func divide(a, b parser.Expr) *parser.BinaryExpr {
	return &parser.BinaryExpr{Op: parser.DIV, LHS: a, RHS: b}
}
