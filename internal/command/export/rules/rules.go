// Package rules writes a plan as Prometheus recording rules, and its queries so that they read them.
//
// A step state becomes a rule. A query is rewritten in its syntax tree, so that it stays as its
// author wrote it, and package coverage decides which of its parts a rule answers. All the rules
// that a query reads are in one group: at that group's evaluation times it gives the original's values.
package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var syntax = parser.NewParser(parser.Options{})

// exporter is one export.
type exporter struct {
	*planner.Planner
	book     *book
	splitter *coverage.Splitter
	recorded definitionIndex
	whyNot   map[string]string // by state
}

// Export implements [export.Target].
func Export(ctx context.Context, in export.Input) (export.Output, error) {
	x := &exporter{Planner: in.Planner, book: newBook(in.Planner.Upstream.Semantics, in.Workload), splitter: coverage.NewSplitter(), whyNot: map[string]string{}}
	x.recorded = x.indexDefinitions(x.definitions(in.Plan.States))
	queries := map[string]workload.Query{}
	for _, q := range in.Workload.Queries {
		queries[q.Name] = q
	}
	var out export.Output
	var all []rewritten
	for _, planned := range in.Plan.Queries {
		if err := ctx.Err(); err != nil {
			return out, err
		}
		if q, whyNot := x.rewrite(queries[planned.Name], planned, in.Plan.Router()); whyNot != "" {
			out.Omitted = append(out.Omitted, export.Omission{Kind: "query", Name: planned.Name, Reason: whyNot})
		} else {
			all = append(all, q)
		}
	}
	for _, s := range in.Plan.States {
		if whyNot := x.whyNot[s.ID]; whyNot != "" {
			unneeded := whyNot == unread || s.Kind == coverage.Head || s.Kind == coverage.Panes || s.Kind == coverage.Steps && s.Sketch != nil
			out.Omitted = append(out.Omitted, export.Omission{Kind: "state", Name: s.ID + " (" + s.Definition + ")", Reason: whyNot, Unneeded: unneeded})
		}
	}
	note, err := x.seriesAdded(ctx)
	if err != nil {
		return out, err
	}
	out.Notes = append(out.Notes, note)
	if in.Sources != nil {
		var left []export.Omission
		out.Dashboards, left = dashboards(in.Sources, all, queries)
		out.Omitted = append(out.Omitted, left...)
		all = slices.DeleteFunc(all, func(r rewritten) bool { // only the others have to be pasted
			q := queries[r.name]
			return q.IsPanel() && !slices.ContainsFunc(left, func(o export.Omission) bool { return o.Name == q.Name || o.Name == q.File })
		})
	}
	out.Text, err = file(x.book.groups(), all, out.Omitted)
	return out, err
}

// seriesAdded says how many series the rules record.
func (x *exporter) seriesAdded(ctx context.Context) (string, error) {
	if x.Statistics == nil {
		return fmt.Sprintf("%d rules; give --upstream to count their series, and to leave out those that match nothing", len(x.book.rules)), nil
	}
	var roots []ir.Node
	for _, r := range x.book.rules {
		if lowered, err := x.Lower(workload.Query{Language: workload.PromQL}, cmp.Or(r.definition, r.expr)); err == nil {
			roots = append(roots, lowered.Root)
		}
	}
	model, err := x.Model(ctx, roots, 5*time.Minute)
	if err != nil {
		return "", err
	}
	var added, read float64
	metrics := map[string]bool{}
	for _, root := range roots {
		added += model.Rows(root)
		ir.Walk(root, func(n ir.Node) {
			if scan, ok := n.(*ir.Scan); ok && !metrics[scan.Table.Name] && scan.Table.Name != "" {
				metrics[scan.Table.Name] = true
				read += model.Rows(ir.ScanAll(scan.Table))
			}
		})
	}
	return fmt.Sprintf("%d rules add about %.0f series, to the %.0f of the metrics that they read", len(x.book.rules), added, read), nil
}

// definition is a vector that a rule could record.
type definition struct {
	text   string
	node   ir.Node
	rows   int64
	states []string // those that differ only in time
}

const unread = `no rewritten query reads it: it is for another zoom or for "All", or only feeds other states`

func (x *exporter) definitions(states []planfile.State) (all []*definition) {
	known := map[ir.ID]*definition{}
	for _, s := range states {
		if x.whyNot[s.ID] = whyNoRule(&s); x.whyNot[s.ID] != "" {
			continue
		}
		if s.Rows == 0 {
			x.whyNot[s.ID] = "it matches no series"
			continue
		}
		d := known[s.Spec.Def.ID()]
		if d == nil {
			d = &definition{text: s.Definition, node: s.Spec.Def, rows: s.Rows}
			known[d.node.ID()], all = d, append(all, d)
		}
		d.states = append(d.states, s.ID)
		x.whyNot[s.ID] = unread
	}
	return all
}

func whyNoRule(s *planfile.State) string {
	switch {
	case s.Kind == coverage.Table:
		return "it is SQL"
	case s.Kind == coverage.Head:
		return "it holds raw samples, which Prometheus has already"
	case s.Kind == coverage.Panes:
		return "PromQL has no panes, so the windows that read it are recorded instead"
	case s.Sketch != nil:
		return "a rule cannot hold a summary, so the quantiles that read it are recorded instead"
	}
	return whyUnrecordable(s.Definition, s.Spec.Def)
}

func whyUnrecordable(text string, n ir.Node) string {
	switch {
	case slices.Contains(ir.PossibleLabels(n, func(string) []string { return nil }), ir.MetricName):
		return "its series have metric names, which a rule would replace with its own"
	case hasSample(n, func(s *ir.Sample) bool { return s.Offset < 0 || s.Fn.Modifier == ir.Smoothed }):
		return "it reads samples from after the time at which a rule would be evaluated"
	case selectsItself(text, n):
		return "it selects series of any name, so a rule would read its own results"
	}
	return ""
}

// selectsItself reports whether a definition has a selector that would accept its own rule's name.
func selectsItself(text string, n ir.Node) (found bool) {
	e, _ := syntax.ParseExpr(text) // it was lowered from this text
	own := nameOf(e, n).spell(e.String(), nil)
	eachSelector(e, func(s *parser.VectorSelector) {
		found = found || !slices.ContainsFunc(s.LabelMatchers, func(m *labels.Matcher) bool { return m.Name == ir.MetricName && !m.Matches(own) })
	})
	return found
}

func hasSample(n ir.Node, is func(*ir.Sample) bool) (found bool) {
	ir.Walk(n, func(n ir.Node) {
		s, ok := n.(*ir.Sample)
		found = found || ok && is(s)
	})
	return found
}

func hasLongWindow(n ir.Node) bool {
	return hasSample(n, func(s *ir.Sample) bool { return s.Range > coverage.LongWindow })
}
