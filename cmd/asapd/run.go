package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/asapd/asapd"
	"github.com/asapd/asapd/internal/command/batch"
	"github.com/asapd/asapd/internal/command/report"
)

type runCommand struct {
	Workload  []string `arg:"" optional:"" help:"Workload files, dashboards, rules, .promql or .sql files, or folders of them."`
	Out       string   `required:"" placeholder:"DIR" help:"The folder for each query's NAME.csv, and plan.json."`
	BareCells bool     `help:"Write each text as it is. By default, one that a spreadsheet would take for a formula gets an apostrophe before it."`
	Var       []string `placeholder:"NAME=VALUE" sep:"none" help:"A value for a dashboard variable, in place of the saved one. Repeatable, also for several values of one."`
	inputs
}

func (*runCommand) Help() string {
	return "Example:\n\n    asapd run reports.sql --table requests=requests/ --accuracy 1% --out answers"
}

func (c *runCommand) Run(p *process) error {
	began := time.Now()
	w, err := c.requiredWorkload(p, c.Workload)
	if err != nil {
		return err
	}
	values := map[string][]string{}
	for _, flag := range c.Var {
		name, value, ok := strings.Cut(flag, "=")
		if !ok || value == "" {
			return usageError{fmt.Errorf("--var %s: write NAME=VALUE", flag)}
		}
		values[name] = append(values[name], value)
	}
	if err := w.Choose(values); err != nil {
		return usageError{fmt.Errorf("--var: %w", err)}
	}
	commandMemory(w)
	stages, err := c.open(p, w, "")
	if err != nil {
		return err
	}
	bar := &progress{out: p.stderr}
	result, err := stages.Run(p.ctx, asapd.Output{Dir: c.Out, Progress: bar, BareCells: c.BareCells})
	bar.end()
	if err != nil {
		return err
	}
	var skips, failures []report.Notice
	for _, skipped := range w.Skipped {
		skips = append(skips, report.Notice{Subject: skipped.File + " " + skipped.Name, Reason: skipped.Reason})
	}
	for _, failure := range result.Failures {
		failures = append(failures, noticeOf(failure))
	}
	report.Notices(p.stderr, "asapd: skipped ", skips)
	report.Notices(p.stderr, "asapd: ", failures)
	approximate := 0
	for _, q := range result.Plan.Queries {
		if q.Guarantee != "exact" {
			approximate++
		}
	}
	fmt.Fprintf(p.stderr, "asapd: wrote %s in %.1f s; answers: %d, of which approximate: %d; states: %d\n",
		c.Out, time.Since(began).Seconds(), result.Answered, approximate, len(result.Plan.States))
	if len(result.Failures) > 0 {
		return fmt.Errorf("%d of %d queries have no answer", len(result.Failures), len(w.Queries))
	}
	return nil
}

func noticeOf(failure error) report.Notice {
	var failed *batch.QueryError
	if errors.As(failure, &failed) {
		return report.Notice{Subject: failed.Query, Reason: failed.Cause.Error()}
	}
	return report.Notice{Subject: "a query", Reason: failure.Error()}
}

// progress draws a bar for each stage, if it writes to a terminal.
type progress struct {
	out io.Writer
	bar *progressbar.ProgressBar
}

func (p *progress) Begin(stage string, steps int64) {
	p.end()
	if f, ok := p.out.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) || steps == 0 {
		return
	}
	p.bar = progressbar.NewOptions64(steps,
		progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(stage), progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
	)
}

func (p *progress) Advance(steps int) {
	if p.bar != nil {
		_ = p.bar.Add(steps) // a table's rows are an estimate, so the bar may be full early
	}
}

func (p *progress) end() {
	if p.bar != nil && !p.bar.IsFinished() {
		_ = p.bar.Finish() // a bar that cannot be drawn is no reason to stop
	}
	p.bar = nil
}
