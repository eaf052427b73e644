package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/report"
)

type planCommand struct {
	Workload []string `arg:"" help:"Workload files, dashboards, rules, query logs, .promql or .sql files, or folders of them."`
	Format   string   `enum:"text,json" default:"text" help:"text or json."`
	Output   string   `short:"o" placeholder:"FILE" help:"Also write the plan as JSON, for serve --plan."`
	inputs
}

func (*planCommand) Help() string {
	return "Example:\n\n    asapd plan dashboards/ --upstream http://127.0.0.1:9090 --memory 512MiB -o plan.json"
}

func (c *planCommand) Run(p *process) error {
	planner.CollectSeldom()
	w, err := c.workload(c.Workload)
	if err != nil {
		return err
	}
	setting, _, err := c.connect(p, w)
	if err != nil {
		return err
	}
	plan, err := setting.Plan(p.ctx, w)
	if err != nil {
		return err
	}
	if c.Output != "" {
		var file bytes.Buffer
		if err := writeJSON(&file, plan); err != nil {
			return err
		}
		if err := os.WriteFile(c.Output, file.Bytes(), 0o644); err != nil {
			return err
		}
	}
	if c.Format == "json" {
		return writeJSON(p.stdout, plan)
	}
	return report.Plan(p.stdout, plan, false)
}

func writeJSON[T *planner.Plan | *planner.Explanation](out io.Writer, record T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(record)
}

// skippedAsError fails for a query that was given on the command line and is not valid.
func skippedAsError(skipped []planner.Skip) error {
	if i := slices.IndexFunc(skipped, func(s planner.Skip) bool { return s.File == "" }); i >= 0 {
		return fmt.Errorf("%s: %s", skipped[i].Name, skipped[i].Reason)
	}
	return nil
}
