package promql

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

// Template returns a query with a variable in place of the values of the matchers that open picks,
// and the values of all of them. It numbers the matchers that select by a label other than the
// name, in an order that does not depend on how they were written.
func Template(query string, open func(matcher int) bool) (text string, values []string, err error) {
	if TooDeep(query) {
		return "", nil, ErrTooDeep
	}
	expr, err := stable.ParseExpr(query)
	if err != nil {
		return "", nil, err
	}
	parser.Inspect(expr, func(n parser.Node, _ []parser.Node) error {
		selector, ok := n.(*parser.VectorSelector)
		if !ok {
			return nil
		}
		slices.SortStableFunc(selector.LabelMatchers, func(a, b *labels.Matcher) int { return cmp.Compare(a.Name, b.Name) })
		for i, m := range selector.LabelMatchers {
			if m.Name == ir.MetricName || m.Type != labels.MatchEqual && m.Type != labels.MatchRegexp {
				continue
			}
			if values = append(values, m.Type.String()+m.Value); open(len(values) - 1) {
				selector.LabelMatchers[i] = &labels.Matcher{Type: labels.MatchEqual, Name: m.Name, Value: fmt.Sprint("$v", len(values))}
			}
		}
		return nil
	})
	return expr.String(), values, nil
}
