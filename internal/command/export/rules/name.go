package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/ir"
)

// name is a rule's name by Prometheus's convention, level:metric:operations.
type name struct {
	level, metric string
	operations    []string // the last applied first
	// plain says that the name tells the whole expression. Any other ends in the expression's hash,
	// so that no later export gives it, and the history under it, another meaning.
	plain bool
}

// perSeries is the level of a rule that keeps the labels that it does not name.
const perSeries = "series"

func nameOf(e parser.Expr, n ir.Node) name {
	const unknown = "*"
	keys := slices.Sorted(slices.Values(ir.PossibleLabels(n, func(string) []string { return []string{unknown} })))
	if slices.Contains(keys, unknown) {
		return nameAt(perSeries, e)
	}
	return nameAt(cmp.Or(strings.Join(slices.Compact(keys), "_"), "all"), e)
}

func nameAt(level string, e parser.Expr) name {
	n := name{level: level, plain: true}
	n.describe(e)
	if len(n.operations) > 1 && n.operations[0] == "sum" { // the convention takes it for granted
		n.operations = n.operations[1:]
	}
	return n
}

// describe follows an expression down to its first metric.
func (n *name) describe(e parser.Node) {
	switch e := e.(type) {
	case *parser.VectorSelector:
		n.metric, n.plain = cmp.Or(metricOf(e), "metrics"), n.plain && e.Name != "" && len(e.LabelMatchers) == 1 && e.OriginalOffset == 0 && !e.Anchored
		if slices.ContainsFunc(n.operations, func(op string) bool { return strings.Contains(op, "rate") || strings.HasPrefix(op, "increase") }) {
			n.metric = strings.TrimSuffix(n.metric, "_total")
		}
		return
	case *parser.MatrixSelector:
		n.operations[len(n.operations)-1] += model.Duration(e.Range).String()
	case *parser.AggregateExpr:
		n.plain = n.plain && len(n.operations) == 0 && e.Param == nil && !e.Without
		n.operations = append(n.operations, e.Op.String())
	case *parser.Call:
		n.operations, n.plain = append(n.operations, e.Func.Name), n.plain && len(e.Args) == 1
	case *parser.BinaryExpr:
		if n.plain = false; e.Op == parser.DIV && e.RHS.Type() == parser.ValueTypeVector {
			n.operations = append(n.operations, "ratio")
		}
	case *parser.SubqueryExpr, *parser.UnaryExpr:
		n.plain = false
	}
	for child := range parser.ChildrenIter(e) {
		if operand, ok := child.(parser.Expr); ok && n.metric == "" && len(parser.ExtractSelectors(operand)) > 0 {
			n.describe(child)
		}
	}
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9_]+|^[0-9]+`)

func (n name) spell(expr string, taken map[string]bool) string {
	const mostOperations = 4
	parts := []string{n.level, n.metric, cmp.Or(strings.Join(n.operations[:min(len(n.operations), mostOperations)], "_"), "value")}
	for i := range parts {
		parts[i] = notInNames.ReplaceAllString(parts[i], "_")
	}
	short := strings.Join(parts, ":")
	full := short
	for salt := uint64(0); taken[full] || full == short && (!n.plain || len(n.operations) > mostOperations); salt++ {
		full = fmt.Sprintf("%s_%06x", short, xxh3.HashStringSeed(expr, salt)>>40)
	}
	return full
}
