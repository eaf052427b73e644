package asapd

import (
	"context"

	"github.com/asapd/asapd/internal/command/setup"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/workload"
)

// Options are the settings that a workload does not hold: UpstreamConfig, Tenant, Feed, Costs,
// DisabledRules and Note. The zero value has the defaults.
type Options = setup.Options

// Plan is the states that were chosen, and how each query is answered. As JSON it is a plan file.
type Plan = planner.Plan

// Planner is a workload, with its upstream and its tables. It is for one goroutine.
type Planner struct {
	workload *workload.Workload
	stages   *planner.Planner
	database *database.Database
}

// Open probes the workload's upstream, if it has one, and opens its tables. They are read under ctx
// for as long as the planner is used.
func Open(ctx context.Context, w *workload.Workload, opts Options) (*Planner, error) {
	own := *w
	stages, db, err := setup.Connect(ctx, &own, opts)
	if err != nil {
		return nil, err
	}
	return &Planner{workload: &own, stages: stages, database: db}, nil
}

// Plan chooses the states to build. A query that is not valid is listed as skipped. If ctx ends during
// the search, it returns the best plan so far together with the context's error.
func (p *Planner) Plan(ctx context.Context) (*Plan, error) { return p.stages.Plan(ctx, p.workload) }
