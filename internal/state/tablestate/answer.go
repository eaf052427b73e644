package tablestate

import (
	"context"
	"errors"
	"fmt"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	tables "github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// Database runs plans over the tables themselves.
type Database interface {
	Env() engine.Env
	Run(ctx context.Context, plan ir.Node, yield func(*vector.Batch) error) error
}

// Answerer answers SQL from a plan's states. The database must show the rows that they were built from.
type Answerer struct {
	Planner  *planner.Planner
	Plan     *planner.Plan
	States   Set
	Database Database
	// Routed, if set, is told how a query is answered before its first row, and again if that changes. Its error ends the answer.
	Routed func(*routing.Route) error
	// Rewrite, if set, has the last word on a plan that reads states.
	Rewrite func(context.Context, ir.Node, engine.Env) (ir.Node, engine.Env, error)
	// Accuracy, if set, is asked for in place of the query's own.
	Accuracy *ir.Guarantee
}

// Answer runs a lowered query and returns how it was answered. If anything goes wrong on the way
// through the states, the exact plan answers instead, so yield sees one answer, and an error is the
// query's own.
func (a *Answerer) Answer(ctx context.Context, lowered ir.Node, yield func(*vector.Batch) error) (*routing.Route, error) {
	var trouble error
	accuracy := a.Accuracy
	if accuracy == nil {
		accuracy = new(a.Plan.Router().AccuracyOf(lowered))
	}
	route := a.Plan.Router().RouteWithin(lowered, coverage.Grid{}, *accuracy, func(state *planfile.State, _ []coverage.Assumption) bool {
		c := a.States[state.ID]
		if c.Err != nil {
			trouble = fmt.Errorf("the state %s was not built: %w", state.ID, c.Err)
		}
		return c.Rows != nil
	})
	if len(route.States) > 0 {
		if err := a.announce(route); err != nil {
			return nil, err
		}
		begun := false
		trouble = a.fromStates(ctx, route, func(b *vector.Batch) error {
			begun = true
			return yield(b)
		})
		if trouble == nil || begun {
			return route, trouble
		}
		if errors.Is(trouble, summaries.ErrAssumption) && route.Guarantee.Kind != ir.Exact { // an exact state may still answer
			exactly := *a
			exactly.Accuracy = &ir.Guarantee{}
			if len(a.Plan.Router().RouteWithin(lowered, coverage.Grid{}, ir.Guarantee{}, nil).States) > 0 {
				return exactly.Answer(ctx, lowered, yield)
			}
		}
	}
	exact, err := a.overTables(lowered, route)
	if err != nil {
		return nil, err
	}
	route = &routing.Route{Source: planfile.FromScan, Plan: exact, Reason: route.Reason}
	if trouble != nil {
		route.Reason = trouble.Error()
	}
	if err := a.announce(route); err != nil {
		return nil, err
	}
	return route, a.Database.Run(ctx, exact, yield)
}

// overTables returns the plan that answers a query without states.
func (a *Answerer) overTables(lowered ir.Node, route *routing.Route) (ir.Node, error) {
	if route.Planned {
		return route.Plan, nil
	}
	return a.Planner.Choose(lowered, ir.Guarantee{}, "")
}

func (a *Answerer) announce(route *routing.Route) error {
	if a.Routed == nil {
		return nil
	}
	return a.Routed(route)
}

// fromStates holds the answer back until it is whole, since a summary may give up on any row.
func (a *Answerer) fromStates(ctx context.Context, route *routing.Route, yield func(*vector.Batch) error) error {
	env := a.Database.Env()
	env.HoldBack = true
	env.States = map[string]table.Table{}
	for _, state := range route.States {
		env.States[state.ID] = a.States[state.ID].Rows
	}
	if a.Rewrite == nil {
		return tables.RunIn(ctx, route.Plan, env, yield)
	}
	plan, env, err := a.Rewrite(ctx, route.Plan, env)
	if err != nil {
		return err
	}
	return tables.RunIn(ctx, plan, env, yield)
}
