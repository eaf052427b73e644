package workload

import (
	"fmt"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/frontend/promql"
)

// adHocFilter is a matcher that Grafana adds to each selector that goes to a data source.
type adHocFilter struct {
	source    sourceReference
	label     string
	isNegated bool
}

func (d *dashboard) readFilters(variable, source tree) {
	for _, filter := range append(variable.get("baseFilters").list(), variable.get("filters").list()...) {
		label, operator := filter.get("key").text(), filter.get("operator").text()
		if label == "" || label == model.MetricNameLabel {
			continue
		}
		isNegated := slices.Contains([]string{"!=", "!~", "!=|"}, operator)
		d.filters = append(d.filters, adHocFilter{source: d.referenceTo(source), label: label, isNegated: isNegated})
	}
}

// filtersFor returns the filters that may apply to a data source. Only two that are named outright are known to differ.
func (d *dashboard) filtersFor(source tree) []adHocFilter {
	name := d.referenceTo(source).name
	return slices.DeleteFunc(slices.Clone(d.filters), func(f adHocFilter) bool {
		return name != "" && f.source.name != "" && f.source.name != name
	})
}

var promqlParser = parser.NewParser(parser.Options{EnableExperimentalFunctions: true})

func parsePromQL(text string) (parser.Expr, error) {
	if promql.TooDeep(text) {
		return nil, promql.ErrTooDeep
	}
	return promqlParser.ParseExpr(text)
}

func isValidPromQL(text string) bool {
	_, err := parsePromQL(text)
	return err == nil
}

// withFilters adds the filters to each selector of a query. A viewer may change a filter's value, so it is a variable.
func withFilters(text string, filters []adHocFilter) string {
	if len(filters) == 0 {
		return text
	}
	expr, err := parsePromQL(text)
	if err != nil {
		return text // the planner reports it
	}
	parser.Inspect(expr, func(n parser.Node, _ []parser.Node) error {
		selector, ok := n.(*parser.VectorSelector)
		if !ok {
			return nil
		}
		for i, f := range filters {
			matcher := &labels.Matcher{Type: labels.MatchEqual, Name: f.label, Value: fmt.Sprint("$filter", i+1)}
			if f.isNegated {
				matcher.Type = labels.MatchNotEqual
			}
			selector.LabelMatchers = append(selector.LabelMatchers, matcher)
		}
		return nil
	})
	return expr.String()
}
