package database

import (
	"context"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// Add makes a table that is already open part of the database.
func (db *Database) Add(t *ir.Table, rows table.Table) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.schemas[t.Name], db.data[t.Name] = t, rows
}

// RunIn is Run in an environment of the database's, to which the caller has added parameters or states.
func RunIn(ctx context.Context, plan ir.Node, env engine.Env, yield func(*vector.Batch) error) error {
	plan, env, err := remote.Push(ctx, plan, env)
	if err != nil {
		return err
	}
	return engine.RunBatches(ctx, aboveMetricScans(plan), env, yield)
}

// Instants returns the grid of a call of promql(), and its end as it was asked.
func Instants(n *ir.WithGrid, params map[string]ir.Value) (grid series.Grid, end int64, err error) {
	var bounds []ir.Expr
	for _, e := range ir.ExprsOf(n) {
		if e, err = kernel.Bind(e, params); err != nil {
			return grid, 0, err
		}
		bounds = append(bounds, e)
	}
	return gridOf(bounds)
}
