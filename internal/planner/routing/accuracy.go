package routing

import (
	"regexp"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// A dashboard writes its time range into each request, so a SQL query never comes twice the same.

var moment = regexp.MustCompile(`'\d{4}-\d\d-\d\d[^']*'|\b1\d{9}(\d{3})?\b`)

// Timeless returns a text without its timestamps, and its seconds or milliseconds since 1970.
func Timeless(text string) string { return moment.ReplaceAllString(text, "?") }

// queryKey names a query in a way that is the same for all its refreshes.
type queryKey struct {
	promQL ir.ID
	sql    string
}

func keyOf(root ir.Node) queryKey {
	if root.Traits().Has(ir.OnGrid) {
		return queryKey{promQL: root.ID()}
	}
	return queryKey{sql: Timeless(ir.Format(root))}
}

// A dashboard's variables and zoom change its queries too, so its accuracy has to hold for more than their texts.

// accuracies are those of the workload's queries.
type accuracies struct {
	byQuery map[queryKey]ir.Guarantee
	// byTemplate has the PromQL queries with variables, without their matchers on each of variableLabels.
	byTemplate     map[ir.ID]ir.Guarantee
	variableLabels [][]string
	// byOutline has the queries that are stricter than the workload. It errs towards finding one.
	byOutline map[queryKey]ir.Guarantee
}

func newAccuracies() accuracies {
	return accuracies{byQuery: map[queryKey]ir.Guarantee{}, byTemplate: map[ir.ID]ir.Guarantee{}, byOutline: map[queryKey]ir.Guarantee{}}
}

// stricter returns an accuracy that meets both.
func stricter(a, b ir.Guarantee) ir.Guarantee {
	switch {
	case a.Meets(b):
		return a
	case b.Meets(a):
		return b
	}
	return ir.Guarantee{} // a bound on rank and one on value
}

func require[K comparable](known map[K]ir.Guarantee, key K, accuracy ir.Guarantee) {
	if before, ok := known[key]; ok {
		accuracy = stricter(accuracy, before)
	}
	known[key] = accuracy
}

// Require records a query's accuracy. Of several for the same query, the strictest holds.
func (r *Router) Require(root ir.Node, accuracy ir.Guarantee) {
	a, usual := &r.accuracies, r.plan.Accuracy.Guarantee()
	require(a.byQuery, keyOf(root), accuracy)
	if !usual.Meets(accuracy) {
		require(a.byOutline, outlineOf(root), accuracy)
	}
	labels := variableLabelsOf(root)
	if len(labels) == 0 {
		return
	}
	require(a.byTemplate, withoutLabels(root, labels), accuracy)
	isKnown := slices.ContainsFunc(a.variableLabels, func(known []string) bool { return slices.Equal(known, labels) })
	if !accuracy.Meets(usual) && !isKnown {
		a.variableLabels = append(a.variableLabels, labels)
	}
}

// AccuracyOf returns the accuracy of a lowered query whose request asks for none.
func (r *Router) AccuracyOf(root ir.Node) ir.Guarantee {
	a := &r.accuracies
	if accuracy, ok := a.byQuery[keyOf(root)]; ok {
		return accuracy
	}
	accuracy := ir.AccuracyAsked(root, r.plan.Accuracy.Guarantee())
	if coverage.IsTooLarge(root) {
		return accuracy
	}
	var templates []ir.Guarantee
	for _, labels := range a.variableLabels {
		if found, ok := a.byTemplate[withoutLabels(root, labels)]; ok {
			templates = append(templates, found)
		}
	}
	for i, found := range templates {
		if i == 0 {
			accuracy = found
		}
		accuracy = stricter(accuracy, found)
	}
	if len(a.byOutline) == 0 {
		return accuracy
	}
	if strict, ok := a.byOutline[outlineOf(root)]; ok {
		return stricter(accuracy, strict)
	}
	return accuracy
}

func variableLabelsOf(root ir.Node) (labels []string) {
	if !root.Traits().Has(ir.OnGrid) || !root.Traits().Has(ir.Parametric) {
		return nil
	}
	coverage.WithoutMatchers(root, func(_ *ir.Scan, label string, matcher ir.Expr) bool {
		if matcher.Traits().Has(ir.Parametric) {
			labels = append(labels, label)
		}
		return false
	})
	slices.Sort(labels)
	return slices.Compact(labels)
}

func withoutLabels(root ir.Node, labels []string) ir.ID {
	return coverage.WithoutMatchers(root, func(_ *ir.Scan, label string, _ ir.Expr) bool { return slices.Contains(labels, label) }).ID()
}

var constants = regexp.MustCompile(`('[^']*'|\b\d[\d.]*)(, ('[^']*'|\d[\d.]*))*`)

// outlineOf names a query without what a variable or the zoom may set: its matchers and windows, or its constants.
func outlineOf(root ir.Node) queryKey {
	if !root.Traits().Has(ir.OnGrid) {
		return queryKey{sql: constants.ReplaceAllString(ir.Format(root), "?")}
	}
	unmatched := coverage.WithoutMatchers(root, func(*ir.Scan, string, ir.Expr) bool { return true })
	return queryKey{promQL: withoutWindows(unmatched).ID()}
}

func withoutWindows(root ir.Node) ir.Node {
	return ir.Transform(root, func(n ir.Node) ir.Node {
		if sample, ok := n.(*ir.Sample); ok {
			return ir.Sample{Input: sample.Input, Fn: sample.Fn}.Build()
		}
		return n
	})
}
