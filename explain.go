package asapd

import (
	"context"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// Explanation is what the stages of planning make of a workload.
type Explanation = planner.Explanation

// Stage names a stage of planning.
type Stage = planner.Stage

// The stages, in order, and all of them together.
const (
	Lowered    = planner.StageLowered
	Normalized = planner.StageNormalized
	Pass1      = planner.StagePass1
	Pass2      = planner.StagePass2
	Stage3     = planner.Stage3

	AllStages Stage = ""
)

// Explain plans the workload, and returns what one stage made of it.
func (p *Planner) Explain(ctx context.Context, stage Stage) (*Explanation, error) {
	x, err := p.stages.Explain(ctx, p.workload, stage)
	if err != nil {
		return nil, err
	}
	if stage == AllStages {
		x.Sent = p.sentToServers(x)
	}
	return x, nil
}

func (p *Planner) sentToServers(x *Explanation) (all []planner.Sent) {
	add := func(what string, plan ir.Node) {
		for _, sent := range remote.Queries(plan, p.database.Env()) {
			all = append(all, planner.Sent{For: what, Server: sent.Server, Query: sent.Query})
		}
	}
	for _, state := range x.Plan.States {
		if state.Kind == coverage.Table {
			add("state "+state.ID, state.Feeds[0])
		}
	}
	for _, q := range x.Queries {
		if len(remote.Queries(q.Lowered.Root, p.database.Env())) == 0 {
			continue
		}
		if plan, err := p.stages.Choose(q.Lowered.Root, ir.Guarantee{}, ""); err == nil {
			add(q.Name+" without a state", plan)
		}
	}
	return all
}
