package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/asapd/asapd"
	"github.com/asapd/asapd/internal/api/ui"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/command/wholefile"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

type planCommand struct {
	Workload []string `arg:"" optional:"" help:"Workload files, dashboards, rules, query logs, .promql or .sql files, or folders of them."`
	Format   string   `enum:"text,json" default:"text" help:"text or json."`
	Output   string   `short:"o" placeholder:"FILE" help:"Also write the plan as JSON, for serve --plan."`
	HTML     string   `placeholder:"FILE" help:"Also write the plan as a web page that works offline."`
	Diff     string   `placeholder:"OLD.json" help:"Print what changes from an earlier plan, instead of the plan. Fails if a file no longer parses."`
	Details  bool     `help:"List every query and state, and not only each dashboard."`
	limits
	feedChoice
	inputs
}

func (*planCommand) Help() string {
	return "Example:\n\n    asapd plan dashboards/ --upstream http://127.0.0.1:9090 --memory 512MiB -o plan.json"
}

func (c *planCommand) Run(p *process) error {
	planner.CollectSeldom()
	before, err := c.earlier()
	if err != nil {
		return err
	}
	w, err := c.requiredWorkload(p, c.Workload)
	if err != nil {
		return err
	}
	if len(w.Queries) == 0 {
		fmt.Fprintln(p.stderr, "asapd: no query was found in", cmp.Or(strings.Join(c.Workload, ", "), "Grafana"))
	}
	stages, err := c.open(p, w, c.Feed)
	if err != nil {
		return err
	}
	plan, err := stages.Plan(p.ctx)
	if plan == nil {
		return err
	}
	if err != nil { // it was interrupted, so the files of an earlier, finished plan stay
		return errors.Join(c.show(p, before, plan), err)
	}
	if lost := noLongerRead(before, &plan.Plan); lost != nil { // and -o, which may name the earlier plan, is left as it is
		return errors.Join(c.show(p, before, plan), lost)
	}
	if before != nil {
		if passed := c.check(planfile.Compare(before, &plan.Plan)); passed != nil { // likewise
			return errors.Join(c.show(p, before, plan), passed)
		}
	}
	if err := wholefile.Write(
		wholefile.File{Path: c.Output, Write: func(out io.Writer) error { return writeJSON(out, plan) }},
		wholefile.File{Path: c.HTML, Write: func(out io.Writer) error { return ui.Write(p.ctx, out, plan) }},
	); err != nil {
		return err
	}
	return c.show(p, before, plan)
}

func (c *planCommand) show(p *process, before *planfile.Plan, plan *asapd.Plan) error {
	switch {
	case before != nil && c.Format == "json":
		return writeJSON(p.stdout, planfile.Compare(before, &plan.Plan))
	case before != nil:
		return report.Diff(report.Terminal(p.stdout), planfile.Compare(before, &plan.Plan))
	case c.Format == "json":
		return writeJSON(p.stdout, plan)
	case c.Details:
		return report.Plan(report.Terminal(p.stdout), &plan.Plan, false)
	}
	return report.Summary(report.Terminal(p.stdout), &plan.Plan)
}

// earlier reads the plan to compare with, if there is one. It does so first, since -o may name the same file.
func (c *planCommand) earlier() (*planfile.Plan, error) {
	if c.Diff == "" && c.limits != (limits{}) {
		return nil, usage("a limit needs --diff, with the plan to compare with")
	}
	if c.Diff == "" {
		return nil, nil
	}
	data, err := os.ReadFile(c.Diff)
	if err != nil {
		return nil, err
	}
	before, err := planfile.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a plan that this asapd reads; write one with asapd plan -o", c.Diff)
	}
	return before, nil
}

// noLongerRead fails for each file that does not parse now, unless it did not before either.
func noLongerRead(before, now *planfile.Plan) error {
	if before == nil {
		return nil
	}
	var lost []error
	for _, skip := range now.Skipped {
		// The earlier plan may have been made in another checkout.
		isIt := func(file string) bool { return path.Base(file) == path.Base(skip.File) }
		known := slices.ContainsFunc(before.Skipped, func(old planfile.Skip) bool { return isIt(old.File) && old.Name == skip.Name && old.Text == "" })
		hadQueries := slices.ContainsFunc(before.Queries, func(q planfile.Query) bool { return isIt(q.File) })
		if skip.Text == "" && !known && (skip.Name == "" && hadQueries || workload.IsSyntaxError(skip.Reason)) {
			lost = append(lost, fmt.Errorf("%s cannot be read: %s", skip.File, report.Plain(skip.Reason)))
		}
	}
	return errors.Join(lost...)
}

func writeJSON[T *planner.Plan | *planner.Explanation | *planfile.Diff](out io.Writer, record T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(record)
}

// skippedAsError fails for a query that was given on the command line and is not valid.
func skippedAsError(skipped []planfile.Skip) error {
	if i := slices.IndexFunc(skipped, func(s planfile.Skip) bool { return s.File == "" }); i >= 0 {
		return fmt.Errorf("%s: %s", skipped[i].Name, skipped[i].Reason)
	}
	return nil
}
