package tables

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/workload"
)

const (
	// inspectEvery is the least time between the inspections of a remote table that no request waits for.
	inspectEvery = 2 * time.Second
	// longestRest is the most, for a table that nobody asks about, or that has no state.
	longestRest = 30 * time.Second
	// watchedFor is how long a table counts as watched after a request.
	watchedFor = 15 * time.Minute
	// trustedFor is how long states answer while a change of their table may have been missed.
	trustedFor = 45 * time.Second
)

// remoteTable is a table of another server. Its mark changes whenever an inspection finds other rows.
type remoteTable struct {
	declared workload.Table
	source   remote.Source
	// inPostgres says that it was not declared, but found in the database that asapd stands in front of.
	inPostgres bool

	last     atomic.Pointer[listing]
	turn     chan struct{} // full while it is inspected
	asked    atomic.Pointer[time.Time]
	building atomic.Int64 // the nanoseconds that building its states last took
}

// listing is what is known of a remote table.
type listing struct {
	*growing.Version              // of the last inspection that succeeded, if any did
	table            remote.Table // likewise
	asOf             time.Time    // likewise, when it began
	began, changed   time.Time    // when this inspection began, and the last that found other rows
	failed           time.Time    // when it ended, if in an error
	took, tookBefore time.Duration
	followed         bool
	err              error
}

func openClickHouse(ctx context.Context, declared workload.Table) (*remoteTable, error) {
	source, err := clickhouse.Open(context.WithoutCancel(ctx), declared) // requests are drained after the context has ended
	if err != nil {
		return nil, err
	}
	return openRemote(ctx, declared, source), nil
}

func openRemote(ctx context.Context, declared workload.Table, source remote.Source) *remoteTable {
	r := &remoteTable{declared: declared, source: source, turn: make(chan struct{}, 1)}
	r.asked.Store(new(time.Now()))
	r.last.Store(r.list(ctx, &listing{}, remote.Definition))
	return r
}

func (r *remoteTable) list(ctx context.Context, last *listing, depth remote.Depth) *listing {
	next := *last
	next.began = time.Now()
	next.followed = depth != remote.Definition
	t, err := r.source.Find(ctx, last.table, depth)
	next.err = err
	if err != nil {
		next.failed = time.Now()
		if last.table == nil || isMissing(err) && r.inPostgres {
			next.table = nil
			next.Version = &growing.Version{Mark: &growing.Mark{}, Err: err}
		}
		return &next
	}
	next.failed = time.Time{}
	next.asOf = next.began
	next.followed = next.followed && t.Since(t).IsEmpty()
	next.table = t
	next.Version = &growing.Version{Table: t.Definition(), Rows: t, Mark: &growing.Mark{}}
	if last.table != nil && t.Since(last.table).IsEmpty() {
		next.Mark = last.Mark
	} else if last.followed {
		next.changed = next.began
	}
	return &next
}

func isMissing(err error) bool { return sqlstate.Of(err, "") == sqlstate.UndefinedTable }

func (r *remoteTable) isWatched() bool { return time.Since(*r.asked.Load()) < watchedFor }

// rest returns how long the table goes uninspected unless a request needs it. A watched one stays within the staleness.
func (r *remoteTable) rest(staleness time.Duration, hasStates bool) time.Duration {
	const share = 200 // of the time, which inspections may take
	last := r.last.Load()
	switch {
	case !r.inPostgres || last.err != nil && !isMissing(last.err):
		return inspectEvery
	case !hasStates && last.err == nil:
		return longestRest
	}
	rest := min(share*min(last.took, last.tookBefore), longestRest) // some inspections compare everything
	if r.isWatched() {
		rest = min(rest, staleness/2)
	}
	return max(rest, inspectEvery)
}

// isResting reports whether the table has gone unchanged for long enough to build a state that any change would end.
func (r *remoteTable) isResting() bool {
	const share = 10
	last := r.last.Load()
	return last.began.Sub(last.changed) >= max(inspectEvery, share*time.Duration(r.building.Load()))
}
