package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Lowered is a query in the IR.
type Lowered struct {
	ir.Query
	Scalar   bool // PromQL that gives a scalar
	Warnings promql.Warnings
}

// Lower turns the text of one of a query's forms into the IR.
func (s *Planner) Lower(q workload.Query, text string) (Lowered, error) {
	return s.lowerWith(sql.Options{}, q, text)
}

// lowerDefinition is Lower for the text that defines a state.
func (s *Planner) lowerDefinition(language workload.Language, text string) (Lowered, error) {
	return s.lowerWith(sql.Options{Definition: true}, workload.Query{Language: language}, text)
}

func (s *Planner) lowerWith(options sql.Options, q workload.Query, text string) (Lowered, error) {
	syntax := s.Upstream.Syntax
	switch q.Language {
	case workload.PromQL:
		syntax.Variables = len(q.Forms) > 0
		lowered, err := promql.Lower(text, syntax)
		return Lowered{ir.Query{Root: lowered.Root, Names: []string{"labels", "ts", "value"}}, lowered.Scalar, lowered.Warnings}, err
	case workload.SQL:
		options.Catalog = s.Catalog
		syntax.FloatsOnly = true
		options.PromQL = func(expr string) (ir.Node, error) {
			lowered, err := promql.Lower(expr, syntax)
			return lowered.Root, err
		}
		lowered, err := sql.Lower(text, options)
		return Lowered{Query: lowered}, err
	case workload.Substrait:
		lowered, err := substrait.Read(q.Plan, s.Catalog)
		return Lowered{Query: lowered}, err
	}
	return Lowered{}, fmt.Errorf("%s is no query language", q.Language)
}

// grafanaSteps are the steps that Grafana picks from.
var grafanaSteps = []time.Duration{
	15 * time.Second, 20 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

func formsOf(q workload.Query) []workload.Form {
	if len(q.Forms) > 0 {
		return q.Forms
	}
	return []workload.Form{{Text: q.Text, Every: q.Every, Range: q.Range, Step: q.Step}}
}

// gridOf returns the instants that a form asks for. Without a step it has the one of a wide panel.
func gridOf(f workload.Form) coverage.Grid {
	if f.Range == 0 {
		return coverage.Grid{Instant: true, Phase: -1}
	}
	const panelWidth = 1000
	i, _ := slices.BinarySearch(grafanaSteps, f.Range/panelWidth)
	return coverage.Grid{Step: cmp.Or(f.Step, grafanaSteps[min(i, len(grafanaSteps)-1)]).Truncate(time.Millisecond), Phase: f.Phase, Range: f.Range}
}
