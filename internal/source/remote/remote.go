// Package remote is what the tables of other database servers have in common: the server does as much
// of a plan as it can, and inspections tell which stretches of time have changed.
package remote

import (
	"context"
	"time"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Unreachable is the code of an error that the server did not give, since it did not answer.
const Unreachable sqlstate.Code = "08006"

// Source finds out about one table.
type Source interface {
	// Find inspects the table. It takes what it can from the inspection before, which may be nil.
	// It is not called concurrently.
	Find(ctx context.Context, last Table, depth Depth) (Table, error)
}

// Depth says how much an inspection finds out.
type Depth int

// The depths.
const (
	// Definition is the table's columns and statistics.
	Definition Depth = iota
	// Recent also finds the changes that can be found while a request waits.
	Recent
	// Unwatched also looks for the other changes, as often as that costs the server next to nothing.
	Unwatched
	// Watched looks for them often enough to keep states trusted.
	Watched
	// Thorough looks for them now.
	Thorough
)

// Table is a table as one inspection found it. It does not change, though the rows that it reads are always the newest.
type Table interface {
	table.Table
	// Server names the kind of server, as users know it.
	Server() string
	// Definition returns the table's columns and statistics.
	Definition() *ir.Table

	// Rows returns the plan that reads a selection. If limit is not nil, the rows that it would drop may be left out.
	Rows(p *Pusher, s Selection, limit *ir.Limit) ir.Node
	// Aggregate returns the plan that has the server compute an aggregate of a selection, or its parts, or nil.
	// The aggregate's expressions read the table's columns.
	Aggregate(p *Pusher, n *ir.Aggregate, s Selection) ir.Node

	// Unfollowed returns why inspections cannot tell when these columns change, or "".
	Unfollowed(columns ir.Columns) string
	// Since returns the times at which the rows may differ from those of an earlier inspection.
	Since(earlier Table) Times
	// Doubted returns since when changes may have been missed, or the zero time.
	Doubted() time.Time
	// Pinned returns the table for a state to be built from: later inspections report every
	// difference from the rows that it gave.
	Pinned() Table
}
