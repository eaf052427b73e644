package asapd

import (
	"context"
	"time"

	"github.com/asapd/asapd/internal/command/batch"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner"
)

// Output says where and how a run writes.
type Output struct {
	// Dir is the folder for each query's NAME.csv, and plan.json.
	Dir string
	// BareCells writes a text as it is, even if a spreadsheet would take it for a formula.
	BareCells bool
	// Progress may be nil.
	Progress Progress
}

// Progress follows a run.
type Progress = batch.Progress

// Result is what a run did.
type Result struct {
	// Plan says how each query was in fact answered.
	Plan     *Plan
	Answered int
	// Failures has an error for each query without an answer. One does not stop the others.
	Failures []error
}

// Run plans the workload for being asked once, builds the states, and writes each query's answer.
func (p *Planner) Run(ctx context.Context, out Output) (Result, error) {
	began := time.Now()
	p.database.Now = func() time.Time { return began } // all answers are of one moment
	w := *p.workload
	limit := memory.DefaultForCommand()
	if w.Memory != nil {
		limit = *w.Memory
	}
	w.Memory = new(min(limit, planner.Memory(&w))) // the default for states may be too much for this machine
	// A limit that is meant to keep the states small does not starve the queries.
	p.database.Pool = memory.NewPool(max(limit, memory.LeastForWork))
	job := batch.Job{
		Workload: &w, Planner: *p.stages, Database: p.database, Dir: out.Dir, Progress: out.Progress, BareCells: out.BareCells,
	}
	if job.Progress == nil {
		job.Progress = unwatched{}
	}
	result, err := job.Run(ctx)
	return Result{Plan: result.Plan, Answered: result.Answered, Failures: result.Failures}, err
}

type unwatched struct{}

func (unwatched) Begin(string, int64) {}
func (unwatched) Advance(int)         {}
