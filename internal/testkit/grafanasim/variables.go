package grafanasim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// All is the value of a variable for which "All" is chosen.
const All = "$__all"

// auto is the value of an interval variable that follows the time range. Older dashboards add a suffix.
const auto = "$__auto"

// Choice is the state of a variable's drop-down list.
type Choice struct {
	Options  []string // without All
	Selected []string // some of the options, or only All
}

// inDependencyOrder puts each variable after those that it uses, and otherwise keeps their order.
func inDependencyOrder(variables []variable) []variable {
	var ordered []variable
	waiting := slices.Clone(variables)
	for len(waiting) > 0 {
		ready := slices.IndexFunc(waiting, func(v variable) bool { return !slices.ContainsFunc(waiting, v.uses) })
		ready = max(ready, 0) // in a cycle, the first goes first
		ordered = append(ordered, waiting[ready])
		waiting = slices.Delete(waiting, ready, ready+1)
	}
	return ordered
}

func (v variable) uses(other variable) bool {
	found := false
	replaceReferences(v.query+" "+v.regex, func(r reference) string {
		found = found || r.name == other.name
		return ""
	})
	return found && other.name != v.name
}

// loader is one load of a dashboard.
type loader struct {
	browser Browser
	view    View
	earlier *Page // nil when the dashboard is opened
	page    *Page
	scope   scope
	changed []variable // those whose values are not the earlier page's
}

func (l *loader) loadVariable(ctx context.Context, v variable) error {
	options, err := l.options(ctx, v)
	if err != nil {
		return err
	}
	wanted := v.saved
	if l.earlier != nil {
		wanted = l.earlier.Variables[v.name].Selected
	}
	if chosen, given := l.view.Values[v.name]; given {
		wanted = chosen
	}
	choice := Choice{Options: options, Selected: v.selectAmong(options, wanted)}
	l.page.Variables[v.name] = choice
	if l.earlier != nil && !choice.equal(l.earlier.Variables[v.name]) {
		l.changed = append(l.changed, v)
	}
	bound, err := v.bind(choice, l.view.length())
	l.scope[v.name] = bound
	return err
}

// equal reports whether two choices put the same text in a query.
func (c Choice) equal(other Choice) bool {
	if slices.Contains(c.Selected, All) && !slices.Equal(c.Options, other.Options) {
		return false
	}
	return slices.Equal(c.Selected, other.Selected)
}

func (l *loader) options(ctx context.Context, v variable) ([]string, error) {
	switch v.kind {
	case "query":
		if l.earlier != nil && !v.followTime && !slices.ContainsFunc(l.changed, v.uses) {
			return l.earlier.Variables[v.name].Options, nil
		}
		return l.queryOptions(ctx, v)
	case "custom":
		return listedOptions(v.query), nil
	case "interval":
		if v.autoCount > 0 {
			return append([]string{auto}, listedOptions(v.query)...), nil
		}
		return listedOptions(v.query), nil
	case "constant", "textbox", "datasource": // there is one data source of each type, named after it
		return []string{v.query}, nil
	}
	return nil, nil
}

func (l *loader) queryOptions(ctx context.Context, v variable) ([]string, error) {
	scrape := l.view.ScrapeInterval
	variables := l.scope.withRange(l.view.length()).withIntervals(scrape, 4*scrape)
	query := parseVariableQuery(variables.interpolate(v.query))
	if query == (variableQuery{}) {
		return nil, nil
	}
	request := query.request(l.view)
	request.Title = "$" + v.name
	exchange, err := l.browser.send(ctx, request)
	if err != nil {
		return nil, err
	}
	l.page.Exchanges = append(l.page.Exchanges, exchange)
	if exchange.Status != http.StatusOK { // Grafana shows a warning, and goes on without options
		return nil, nil
	}
	texts, err := query.texts(exchange.Body)
	if err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	options, err := extractOptions(texts, variables.interpolateRegex(v.regex))
	v.order.sort(options)
	return options, err
}

// selectAmong returns the wanted values that are offered, or else the first of the list, where "All" stands first.
func (v variable) selectAmong(options, wanted []string) []string {
	if v.kind == "textbox" && len(wanted) > 0 {
		return wanted
	}
	if v.includeAll && slices.Contains(wanted, All) {
		return []string{All}
	}
	var offered []string
	for _, value := range wanted {
		if slices.Contains(options, value) {
			offered = append(offered, value)
		}
	}
	switch {
	case len(offered) > 0 && v.multi:
		return offered
	case len(offered) > 0:
		return offered[:1]
	case v.includeAll:
		return []string{All}
	case len(options) > 0:
		return options[:1]
	}
	return nil
}

func (v variable) bind(choice Choice, timeRange time.Duration) (binding, error) {
	bound := binding{values: choice.Selected, isRegex: v.multi || v.includeAll}
	if slices.Contains(choice.Selected, All) {
		bound.values = choice.Options
		bound.allValue = v.allValue
	}
	if v.autoCount > 0 && len(choice.Selected) == 1 && strings.HasPrefix(choice.Selected[0], auto) {
		least, err := parseInterval(v.autoMin)
		if err != nil {
			return binding{}, err
		}
		interval := roundInterval(timeRange / time.Duration(v.autoCount))
		bound.values = []string{inOneUnit(max(interval, least))}
	}
	return bound, nil
}
