package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/asapd/asapd"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/workload"
)

type explainCommand struct {
	Workload  []string   `arg:"" optional:"" help:"Workload files or folders."`
	PromQL    queryTexts `name:"promql" placeholder:"Q" help:"A PromQL query. Repeatable."`
	SQL       queryTexts `placeholder:"Q" help:"A SQL query. Repeatable."`
	Substrait []string   `placeholder:"FILE" sep:"none" help:"A Substrait plan. Repeatable."`
	Format    string     `enum:"text,json,dot" default:"text" help:"text, json, or dot for Graphviz."`
	Stage     string     `enum:"lowered,normalized,pass1,pass2,stage3," default:"" help:"Only this stage: lowered, normalized, pass1, pass2 or stage3."`
	Panel     string     `placeholder:"NAME" help:"Show only the queries whose names contain this. They are still planned with all the others."`
	feedChoice
	inputs
}

func (*explainCommand) Help() string {
	return "Example:\n\n    asapd explain --promql 'sum by (job) (rate(http_requests_total{job=\"api\"}[5m]))' --stage pass1"
}

// queryTexts is a repeatable flag that takes its value as it is. A query may start with a minus or a comment.
type queryTexts []string

// Decode implements [kong.MapperValue].
func (q *queryTexts) Decode(ctx *kong.DecodeContext) error {
	token := ctx.Scan.Pop()
	if token.IsEOL() {
		return errors.New("expected a query")
	}
	*q = append(*q, token.String())
	return nil
}

// given returns the queries that flags name.
func given(promql, sql, substrait []string) (all []workload.Query, err error) {
	languages := []workload.Language{workload.PromQL, workload.SQL, workload.Substrait}
	for i, texts := range [][]string{promql, sql, substrait} {
		for _, text := range texts {
			q := workload.Query{Name: fmt.Sprint("q", len(all)+1), Language: languages[i], Text: text, Every: workload.DefaultEvery, Range: workload.DefaultRange}
			if q.Language == workload.Substrait {
				if q.Plan, err = os.ReadFile(text); err != nil {
					return nil, err
				}
			}
			all = append(all, q)
		}
	}
	return all, nil
}

func (c *explainCommand) Run(p *process) error {
	planner.CollectSeldom()
	if len(slices.Concat[[]string](c.Workload, c.PromQL, c.SQL, c.Substrait)) == 0 && c.Grafana == "" {
		return usage("explain needs a workload, --promql, --sql or --substrait")
	}
	w, err := c.workload(p, c.Workload)
	if err != nil {
		return err
	}
	queries, err := given(c.PromQL, c.SQL, c.Substrait)
	if err != nil {
		return err
	}
	w.Queries = append(w.Queries, queries...)
	stages, err := c.open(p, w, c.Feed)
	if err != nil {
		return err
	}
	explanation, err := stages.Explain(p.ctx, asapd.Stage(c.Stage))
	if err != nil {
		return err
	}
	if err := skippedAsError(explanation.Skipped); err != nil {
		return err
	}
	if c.Panel != "" && !explanation.Narrow(c.Panel) {
		return fmt.Errorf("no query's name contains %q; asapd plan --details lists them", c.Panel)
	}
	switch {
	case c.Format == "json" && c.Stage == string(planner.Stage3):
		return writeJSON(p.stdout, explanation.Plan)
	case c.Format == "json":
		return writeJSON(p.stdout, explanation)
	case c.Format == "dot":
		return report.Dot(p.stdout, explanation)
	}
	return report.Explanation(report.Terminal(p.stdout), explanation)
}
