package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
	"github.com/asapd/asapd/workload"
)

type queryCommand struct {
	Workload   []string   `arg:"" optional:"" help:"Workload files, for their tables and settings."`
	SQL        queryTexts `placeholder:"Q" help:"A SQL query, with PostgreSQL's meaning."`
	PromQL     queryTexts `name:"promql" placeholder:"Q" help:"A PromQL query."`
	Substrait  []string   `placeholder:"FILE" sep:"none" help:"A Substrait plan, binary or JSON."`
	Format     string     `enum:"table,csv,json" default:"table" help:"table, csv or json."`
	Start      string     `placeholder:"T" help:"The start of a PromQL range: RFC 3339, or seconds since 1970."`
	End        string     `placeholder:"T" help:"Its end, or alone the time of an instant query. By default, now."`
	Step       string     `placeholder:"D" help:"Its step."`
	NoOptimize bool       `help:"Run the plan as it was lowered."`
	Candidate  string     `placeholder:"ID" help:"Run this candidate of explain --stage pass1."`
	inputs
}

func (*queryCommand) Help() string {
	return "Example:\n\n    asapd query --table requests=requests.parquet --sql 'SELECT route, count(*) FROM requests GROUP BY 1'"
}

func (c *queryCommand) Run(p *process) error {
	if len(slices.Concat[[]string](c.SQL, c.PromQL, c.Substrait)) != 1 {
		return usage("query needs exactly one of --sql, --promql and --substrait")
	}
	if c.NoOptimize && c.Candidate != "" {
		return usage("--candidate is made by the optimizer, so it cannot go with --no-optimize")
	}
	request, err := c.request()
	if err != nil {
		return usageError{err}
	}
	queries, err := given(c.PromQL, c.SQL, c.Substrait)
	if err != nil {
		return err
	}
	w, err := c.workload(p, c.Workload)
	if err != nil {
		return err
	}
	w.Queries = nil
	stages, db, err := c.connect(p, w)
	if err != nil {
		return err
	}
	db.Pool = memory.NewPool(commandMemory(w))
	q := queries[0]
	stages.Batch = true
	if q.Language == workload.SQL {
		text := strings.ToLower(q.Text)
		db.Named = func(column string) bool { return strings.Contains(text, strings.ToLower(column)) }
	}
	lowered, err := stages.Lower(q, q.Text)
	if why := stages.WhyForwarded(q.Language, q.Text, lowered.Root, err); why != "" {
		fmt.Fprintf(p.stderr, "asapd: asking PostgreSQL instead: %s\n", report.Plain(why))
		return report.Forwarded(p.ctx, db.Postgres, q.Text, func(names []string, columns ir.Schema) *report.Rows {
			return report.NewRows(p.stdout, c.Format, names, columns)
		})
	}
	if err != nil {
		return err
	}
	plan := lowered.Root
	if !c.NoOptimize {
		plan, err = stages.Choose(plan, planner.Accuracy(w.AccuracyOf(q), w.Confidence), c.Candidate)
		if err != nil {
			return err
		}
	}
	answer := func(plan ir.Node) (err error) {
		rows := report.NewRows(p.stdout, c.Format, lowered.Names, plan.Schema())
		guarantee := ir.GuaranteeOf(plan)
		if q.Language == workload.PromQL {
			err = runPromQL(p, db, plan, request, rows)
		} else {
			env := db.Env()
			env.HoldBack = guarantee.Kind != ir.Exact // The data may yet break what a sketch assumes.
			err = database.RunIn(p.ctx, plan, env, rows.Write)
		}
		if err != nil {
			return err
		}
		if guarantee.Kind != ir.Exact {
			fmt.Fprintf(p.stderr, "asapd: this answer is approximate (%s)\n", guarantee)
		}
		return rows.Close()
	}
	err = answer(plan)
	if !errors.Is(err, summaries.ErrAssumption) || ir.GuaranteeOf(plan).Kind == ir.Exact {
		return err
	}
	fmt.Fprintf(p.stderr, "asapd: answering exactly instead: %v\n", err)
	exact, err := stages.Choose(lowered.Root, ir.Guarantee{}, "")
	if err != nil {
		return err
	}
	return answer(exact)
}

// commandMemory returns the limit of query and run, and has the garbage collector keep to it.
func commandMemory(w *workload.Workload) int64 {
	limit := memory.DefaultForCommand()
	if w.Memory != nil {
		limit = *w.Memory
	}
	memory.LimitHeap(limit)
	return limit
}

func (c *queryCommand) request() (timeseries.Request, error) {
	instant := c.Start == "" && c.Step == ""
	if len(c.PromQL) == 0 && (!instant || c.End != "") {
		return timeseries.Request{}, errors.New("--start, --end and --step are for --promql")
	}
	if !instant && (c.Start == "" || c.Step == "") {
		return timeseries.Request{}, errors.New("a range needs both --start and --step")
	}
	end := cmp.Or(c.End, prom.Seconds(time.Now().UnixMilli()))
	return promapi.ParseRequest(url.Values{"query": c.PromQL, "time": {end}, "start": {c.Start}, "end": {end}, "step": {c.Step}}, instant, time.Now())
}

// runPromQL evaluates a query here. Where that cannot be done, the upstream's answer or error stands.
func runPromQL(p *process, db *database.Database, plan ir.Node, r timeseries.Request, rows *report.Rows) error {
	var result series.Vector
	relation, err := db.Series(p.ctx, plan, r.Grid, r.End)
	switch {
	case relation != nil:
		result = relation.Vector()
		if err != nil {
			fmt.Fprintf(p.stderr, "asapd: %v\n", err)
		}
	case db.Upstream == nil || p.ctx.Err() != nil || errors.Is(err, summaries.ErrAssumption):
		return err
	default:
		fmt.Fprintf(p.stderr, "asapd: asking the upstream instead: %s\n", report.Plain(err.Error()))
		answer, err := db.Upstream.Query(p.ctx, r.Query, r.Grid)
		if err != nil {
			return err
		}
		result = answer.Vector
	}
	if !r.Instant {
		result.SortByLabels()
	}
	unfolded := func(context.Context, ir.Node) (table.Table, error) {
		return database.Unfold(result.Relation(), ir.VectorSchema), nil
	}
	return engine.RunBatches(p.ctx, plan, engine.Env{Pool: db.Pool, Delegate: unfolded}, rows.Write)
}
