package batch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/command/wholefile"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Progress follows a run.
type Progress interface {
	// Begin starts a stage of so many steps, or of an unknown number if that is negative.
	Begin(stage string, steps int64)
	// Advance may be called from several goroutines at once.
	Advance(steps int)
}

// Job is one run.
type Job struct {
	Workload *workload.Workload
	Planner  planner.Planner
	Database *database.Database // its pool holds the states too
	Dir      string
	Progress Progress
	// BareCells writes a text as it is, even if a spreadsheet would take it for a formula.
	BareCells bool

	plan    *planner.Plan
	tables  tablestate.Answerer
	sidecar *timeseries.Maintainer
}

// Result is what a run did. The plan's queries say how each was in fact answered.
type Result struct {
	Plan     *planner.Plan
	States   tablestate.Set
	Answered int
	Failures []error // a [*QueryError] for each query without an answer
}

// QueryError says why a query has no answer.
type QueryError struct {
	Query string // its name
	Cause error
}

func (e *QueryError) Error() string { return e.Query + ": " + e.Cause.Error() }
func (e *QueryError) Unwrap() error { return e.Cause }

// Run writes each query's answer and plan.json. One query's failure does not stop the others.
func (j *Job) Run(ctx context.Context) (r Result, err error) {
	if err := os.MkdirAll(j.Dir, 0o755); err != nil {
		return r, err
	}
	j.Planner.Batch = true
	j.plan, err = j.Planner.Plan(ctx, j.Workload)
	if err != nil {
		return r, err
	}
	r.Plan = j.plan
	r.States = j.buildTables(ctx)
	j.tables = tablestate.Answerer{Planner: &j.Planner, Plan: j.plan, States: r.States, Database: j.Database}
	if err := j.feedMetrics(ctx); err != nil {
		j.plan.Notes = append(j.plan.Notes, "The PromQL states could not be fed, so the upstream answers: "+err.Error())
	}
	j.Progress.Begin("answering", int64(len(j.Workload.Queries)))
	files := fileNames(j.Workload.Queries)
	if err := removeOthers(j.Dir, files); err != nil {
		return r, err
	}
	for i, q := range j.Workload.Queries {
		path := filepath.Join(j.Dir, files[i])
		err := wholefile.Write(wholefile.File{Path: path, Write: func(out io.Writer) error { return j.answer(ctx, q, files[i], out) }})
		j.Progress.Advance(1)
		var disk *fs.PathError
		switch {
		case ctx.Err() != nil:
			return r, ctx.Err()
		case errors.As(err, &disk) && disk.Path == path:
			return r, err
		case err != nil:
			r.Failures = append(r.Failures, &QueryError{Query: q.Name, Cause: errors.Join(err, removeAnswer(j.Dir, files[i]))})
		default:
			r.Answered++
		}
	}
	return r, wholefile.Write(wholefile.File{Path: filepath.Join(j.Dir, planName), Write: j.writePlan})
}

func (j *Job) writePlan(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(j.plan)
}

func (j *Job) newRows(out io.Writer, names []string, schema ir.Schema) *report.Rows {
	if j.BareCells {
		return report.NewRows(out, "csv", names, schema)
	}
	return report.NewSpreadsheet(out, names, schema)
}

func (j *Job) buildTables(ctx context.Context) tablestate.Set {
	var rows float64
	seen := map[string]bool{"": true}
	for i := range j.plan.States {
		if name := tablestate.TableOf(&j.plan.States[i]); !seen[name] {
			if t, err := j.Database.Table(name); err == nil {
				seen[name] = true
				rows += t.Stats.Rows
			}
		}
	}
	if rows > 0 {
		j.Progress.Begin("scanning", int64(rows))
	}
	built := tablestate.Build(ctx, j.plan, j.Database.Env(), j.Progress.Advance)
	var kept []memory.State
	for id, contents := range built {
		kept = append(kept, memory.State{ID: id, Bytes: contents.Bytes, Saves: memory.Pinned})
	}
	j.Database.Pool.NewKeeper(func() {}).Report(kept) // Build has kept them within the limit.
	return built
}

func (j *Job) answer(ctx context.Context, q workload.Query, file string, out io.Writer) error {
	i := slices.IndexFunc(j.plan.Queries, func(planned planfile.Query) bool { return planned.Name == q.Name })
	if i < 0 {
		i = slices.IndexFunc(j.plan.Skipped, func(s planfile.Skip) bool { return s.Name == q.Name && s.File == q.File })
		return errors.New(j.plan.Skipped[i].Reason)
	}
	record := &j.plan.Queries[i]
	record.Output = file
	if q.Language == workload.PromQL {
		return j.answerPromQL(ctx, q, record, out)
	}
	text := q.Text
	if len(q.Forms) > 0 {
		text = q.Forms[0].Text
	}
	if record.Source == planfile.FromUpstream && j.Database.Postgres != nil {
		return report.Forwarded(ctx, j.Database.Postgres, text, func(names []string, columns ir.Schema) *report.Rows { return j.newRows(out, names, columns) })
	}
	lowered, err := j.Planner.Lower(q, text)
	if err == nil && q.IsPanel() && len(sql.Parameters(lowered.Root)) > 0 {
		err = errors.New("a variable of its dashboard has no saved value; give one with --var NAME=VALUE")
	}
	if err != nil {
		return err
	}
	rows := j.newRows(out, lowered.Names, lowered.Root.Schema())
	route, err := j.tables.Answer(ctx, lowered.Root, rows.Write)
	if err != nil {
		record.Source, record.States, record.Output, record.Reason = planfile.FromScan, []string{}, "", err.Error()
		return err
	}
	if route.Source != record.Source {
		record.Reason = route.Reason
	}
	record.Source, record.Guarantee, record.States = route.Source, route.Guarantee.String(), []string{}
	for _, state := range route.States {
		record.States = append(record.States, state.ID)
	}
	return rows.Close()
}
