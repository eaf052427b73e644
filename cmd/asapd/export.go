package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/command/export/clickhouse"
	"github.com/asapd/asapd/internal/command/export/postgres"
	"github.com/asapd/asapd/internal/command/export/rules"
	"github.com/asapd/asapd/internal/command/export/substrait"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/command/wholefile"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

// targets has an entry for each choice of --to.
var targets = map[string]export.Target{
	"rules":      rules.Export,
	"clickhouse": clickhouse.Export,
	"postgres":   postgres.Export,
	"substrait":  substrait.Export,
}

func targetNames() string { return strings.Join(slices.Sorted(maps.Keys(targets)), ",") }

type exportCommand struct {
	Workload   []string `arg:"" optional:"" help:"Workload files, dashboards, rules, .promql or .sql files, or folders of them."`
	To         string   `required:"" enum:"${targets}" placeholder:"TARGET" help:"One of ${targets}."`
	Output     string   `short:"o" placeholder:"PATH" help:"The file to write, or for substrait the folder. By default, standard output."`
	Dashboards string   `placeholder:"DIR" help:"With --to rules, also write the dashboards to this folder, rewritten to read the rules."`
	inputs
}

func (*exportCommand) Help() string {
	return "Example:\n\n    asapd export workload.yaml --to clickhouse -o views.sql\n    asapd export reports.sql --table requests=requests/ --to substrait -o states"
}

func (c *exportCommand) Run(p *process) error {
	planner.CollectSeldom()
	if c.Dashboards != "" && c.To != "rules" {
		return usage("--dashboards goes with --to rules")
	}
	w, err := c.requiredWorkload(p, c.Workload)
	if err != nil {
		return err
	}
	in := export.Input{Workload: w}
	if c.Dashboards != "" {
		in.Sources = disk{}
	}
	if in.Planner, in.Database, err = c.connect(p, w); err != nil {
		return err
	}
	in.Planner.ForExport = true
	if in.Plan, err = in.Planner.Plan(p.ctx, w); err != nil {
		return err
	}
	out, err := targets[c.To](p.ctx, in)
	if err != nil {
		return err
	}
	printLeftOut(p, in.Plan.Skipped, out.Omitted)
	for _, note := range out.Notes {
		fmt.Fprintln(p.stderr, "asapd:", note)
	}
	if err := c.checkOriginalsStay(w, out.Dashboards); err != nil {
		return err
	}
	if err := c.write(p, out); err != nil || c.Dashboards == "" {
		return err
	}
	return writeFolder(c.Dashboards, out.Dashboards)
}

func printLeftOut(p *process, skipped []planfile.Skip, omitted []export.Omission) {
	var skips, needed []report.Notice
	for _, s := range skipped {
		skips = append(skips, report.Notice{Subject: s.File + " " + s.Name, Reason: s.Reason})
	}
	for _, o := range omitted {
		if !o.Unneeded {
			needed = append(needed, report.Notice{Subject: o.Kind + " " + o.Name, Reason: o.Reason})
		}
	}
	report.Notices(p.stderr, "asapd: skipped ", skips)
	report.Notices(p.stderr, "asapd: not exported: ", needed)
	if len(omitted) > len(needed) {
		fmt.Fprintf(p.stderr, "asapd: states that no exported query needs: %d; the export lists them\n", len(omitted)-len(needed))
	}
}

// checkOriginalsStay refuses to write a dashboard over a file of the workload.
func (c *exportCommand) checkOriginalsStay(w *workload.Workload, dashboards []export.File) error {
	for _, f := range dashboards {
		target, err := os.Stat(filepath.Join(c.Dashboards, f.Name))
		isTarget := func(q workload.Query) bool {
			source, err := os.Stat(q.File)
			return err == nil && os.SameFile(source, target)
		}
		if err == nil && slices.ContainsFunc(w.Queries, isTarget) {
			return usage("--dashboards would replace the original " + f.Name + "; name another folder")
		}
	}
	return nil
}

func (c *exportCommand) write(p *process, out export.Output) error {
	switch {
	case c.Output == "":
		_, err := p.stdout.Write(out.Text)
		return err
	case len(out.Files) == 0:
		return wholefile.Write(wholefile.Of(c.Output, out.Text))
	}
	return writeFolder(c.Output, out.Files)
}

func writeFolder(dir string, contents []export.File) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var files []wholefile.File
	for _, f := range contents {
		files = append(files, wholefile.Of(filepath.Join(dir, f.Name), f.Data))
	}
	return wholefile.Write(files...)
}
