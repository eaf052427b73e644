package coverage_test

import (
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/ir"
)

var lastHour = coverage.Grid{Step: time.Minute, Range: time.Hour}

func lower(t *testing.T, text string) ir.Node {
	t.Helper()
	lowered, err := promql.Lower(text, promql.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return lowered.Root
}

// hourOfMinutes returns a step state that holds lastHour.
func hourOfMinutes(t *testing.T, definition string) *coverage.State {
	t.Helper()
	return &coverage.State{ID: "s", Kind: coverage.Steps, Def: lower(t, definition), Step: time.Minute, Retention: time.Hour}
}

// covers returns the ways to answer a query's aggregate from a state.
func covers(t *testing.T, state *coverage.State, query string, grid coverage.Grid) []coverage.Cover {
	t.Helper()
	index := coverage.NewIndex([]*coverage.State{state}, 5*time.Minute)
	subplan := lower(t, query)
	if projection, ok := subplan.(*ir.Project); ok {
		subplan = projection.Input
	}
	return index.Covers(coverage.NewSplitter(), subplan, grid)
}

func TestWhichQueriesAStateCovers(t *testing.T) {
	for _, c := range []struct {
		name, state, query string
		want               bool
	}{
		{"itself", `sum by (a) (m)`, `sum by (a) (m)`, true},
		{"a selection on a key", `sum by (a) (m)`, `sum by (a) (m{a="1"})`, true},
		{"a regular expression on a key", `sum by (a) (m)`, `sum by (a) (m{a=~"x.*"})`, true},
		{"a narrower selection", `sum by (a) (m{a=~"1|2"})`, `sum by (a) (m{a="1"})`, true},
		{"fewer keys", `max by (a, b) (m)`, `max by (a) (m)`, true},
		{"fewer keys and a selection", `count by (a, b) (m)`, `count by (a) (m{b="1"})`, true},

		{"a selection on what is no key", `sum by (a) (m)`, `sum by (a) (m{b="1"})`, false},
		{"a wider selection", `sum by (a) (m{a="1"})`, `sum by (a) (m)`, false},
		{"another selection", `sum by (a) (m{a="1"})`, `sum by (a) (m{a="2"})`, false},
		{"more keys", `sum by (a) (m)`, `sum by (a, b) (m)`, false},
		{"another metric", `sum(m)`, `sum(n)`, false},
		{"another aggregate", `max(m)`, `min(m)`, false},
		{"another window", `sum(rate(m[5m]))`, `sum(rate(m[1m]))`, false},
		{"an average of averages", `avg by (a) (m)`, `avg(m)`, false},
		{"a median of medians", `quantile by (a) (0.5, m)`, `quantile(0.5, m)`, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			found := covers(t, hourOfMinutes(t, c.state), c.query, lastHour)
			if got := len(found) > 0; got != c.want {
				t.Errorf("%s covers %s: %v, want %v", c.state, c.query, got, c.want)
			}
			for _, cover := range found {
				if err := ir.Check(cover.Plan); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestWhichGridsAStateCovers(t *testing.T) {
	for _, c := range []struct {
		name string
		grid coverage.Grid
		want bool
	}{
		{"its own", lastHour, true},
		{"every fifth instant", coverage.Grid{Step: 5 * time.Minute, Phase: 2 * time.Minute, Range: time.Hour}, true},
		{"a finer step", coverage.Grid{Step: 30 * time.Second, Range: time.Hour}, false},
		{"a step that is no multiple", coverage.Grid{Step: 90 * time.Second, Range: time.Hour}, false},
		{"instants between its own", coverage.Grid{Step: time.Minute, Phase: time.Second, Range: time.Hour}, false},
		{"further back", coverage.Grid{Step: time.Minute, Range: 2 * time.Hour}, false},
		{"an instant at any time", coverage.Grid{Phase: -1, Instant: true}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := len(covers(t, hourOfMinutes(t, `sum(m)`), `sum(m)`, c.grid)) > 0
			if got != c.want {
				t.Errorf("it covers %+v: %v, want %v", c.grid, got, c.want)
			}
		})
	}
}

func TestAMatcherOnAnObservedLabelBecomesAnAssumption(t *testing.T) {
	state := hourOfMinutes(t, `sum(m)`)
	state.Observed = []string{"a"}
	found := covers(t, state, `sum(m{a=~"1|2"})`, lastHour)
	if len(found) != 1 || len(found[0].Assumes) != 1 {
		t.Fatalf("got %+v, want one cover with one assumption", found)
	}
	assumed := found[0].Assumes[0]
	if assumed.Metric != "m" || assumed.Label != "a" {
		t.Errorf("the assumption is on %s of %s, want a of m", assumed.Label, assumed.Metric)
	}
}
