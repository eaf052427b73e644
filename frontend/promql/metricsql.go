package promql

import (
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

// whyNotMetricsQL says why a plan may not stand for a query in front of VictoriaMetrics, if so. The
// IR has Prometheus's meaning, so two queries that have one plan may still differ there. They
// cannot if the plan spells the query again.
func whyNotMetricsQL(text string, opts Options) (reason string) {
	expr, err := stable.ParseExpr(text)
	if err != nil {
		return err.Error()
	}
	parser.Inspect(expr, func(n parser.Node, _ []parser.Node) error {
		if what := differsInMetricsQL(n); what != "" {
			reason = "the upstream evaluates MetricsQL, which has its own meaning for " + what
		}
		return nil
	})
	if reason != "" {
		return reason
	}
	asked := skeleton(expr)
	opts.MetricsQL = false
	if lowered, err := Lower(asked.String(), opts); err == nil {
		if o, ok := lowered.Root.(*ir.Opaque); ok {
			return o.Reason
		}
		if again, err := stable.ParseExpr(spellVector(lowered.Root).text); err == nil && skeleton(again).String() == asked.String() {
			return ""
		}
	}
	return "the upstream evaluates MetricsQL, and asapd would have to spell it another way"
}

// differsInMetricsQL names a construct whose value at an instant depends on the rest of the range
// there, or whose labels or parsing are not Prometheus's.
func differsInMetricsQL(n parser.Node) string {
	switch n := n.(type) {
	case *parser.VectorSelector:
		if n.Name == "" {
			return "a selector that does not start with a name"
		}
		if slices.ContainsFunc(n.LabelMatchers, func(m *labels.Matcher) bool { return m.Name == "vmrange" }) {
			return "the label vmrange"
		}
	case *parser.SubqueryExpr:
		if n.Step == 0 {
			return "a subquery without a step"
		}
	case *parser.AggregateExpr:
		if slices.Contains(n.Grouping, ir.MetricName) {
			return "grouping by " + ir.MetricName
		}
	case *parser.UnaryExpr:
		return "a sign before an expression"
	case *parser.Call:
		if slices.Contains([]string{"scalar", "absent", "absent_over_time", "sort", "sort_desc", "sgn"}, n.Func.Name) {
			return n.Func.Name + "()"
		}
	case *parser.BinaryExpr:
		// A series that is anywhere in the range is NaN where it is absent, and these make a value of NaN, as sgn does.
		if n.RHS.Type() == parser.ValueTypeVector && (n.Op == parser.POW || n.LHS.Type() == parser.ValueTypeVector && (n.Op == parser.NEQ || n.ReturnBool)) {
			return fmt.Sprintf("%q with series on its right", n.Op.String()+map[bool]string{true: " bool"}[n.ReturnBool])
		}
		if n.Op != parser.LOR {
			break
		}
		if call, ok := unparen(n.RHS).(*parser.Call); !ok || call.Func.Name != "vector" || n.VectorMatching.On || len(n.VectorMatching.MatchingLabels) > 0 {
			return fmt.Sprintf("%q, unless vector() follows it", "or")
		}
	}
	return ""
}

// skeleton changes an expression to have no matchers, arithmetic on numbers folded, labels in
// order, and parentheses around every binary operation and nothing else.
func skeleton(expr parser.Expr) parser.Expr {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return skeleton(e.Expr)
	case *parser.VectorSelector:
		e.LabelMatchers = slices.DeleteFunc(e.LabelMatchers, func(m *labels.Matcher) bool { return m.Name != ir.MetricName })
	case *parser.MatrixSelector:
		e.VectorSelector = skeleton(e.VectorSelector)
	case *parser.SubqueryExpr:
		e.Expr = skeleton(e.Expr)
	case *parser.AggregateExpr:
		e.Expr, e.Param, e.Grouping = skeleton(e.Expr), skeleton(e.Param), sorted(e.Grouping)
	case *parser.Call:
		for i, arg := range e.Args {
			e.Args[i] = skeleton(arg)
		}
	case *parser.BinaryExpr:
		e.LHS, e.RHS = skeleton(e.LHS), skeleton(e.RHS)
		a, aIsNumber := e.LHS.(*parser.NumberLiteral)
		b, bIsNumber := e.RHS.(*parser.NumberLiteral)
		if aIsNumber && bIsNumber && a.Val >= 0 { // MetricsQL reads -a as 0 - a
			if value, ok := fold(e.Op, a.Val, b.Val); ok {
				return &parser.NumberLiteral{Val: value}
			}
		}
		if m := e.VectorMatching; m != nil {
			m.MatchingLabels, m.Include = sorted(m.MatchingLabels), sorted(m.Include)
		}
		return &parser.ParenExpr{Expr: e}
	}
	return expr
}
