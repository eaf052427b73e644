package tables

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// inspectEvery is how often a table of ClickHouse is inspected when no query asks for it.
const inspectEvery = 2 * time.Second

// remoteTable is a table of another server. Its mark changes whenever an inspection finds other rows.
type remoteTable struct {
	declared workload.Table
	source   remote.Source
	last     atomic.Pointer[listing]
	turn     chan struct{} // full while it is inspected
}

// listing is what is known of a remote table.
type listing struct {
	*growing.Version              // of the last inspection that succeeded, if any did
	table            remote.Table // likewise
	began, changed   time.Time    // when this inspection began, and the last that found other rows
	failed           time.Time    // when it ended, if in an error
	followed         bool
	err              error
}

func openClickHouse(ctx context.Context, declared workload.Table) (*remoteTable, error) {
	source, err := clickhouse.Open(context.WithoutCancel(ctx), declared) // requests are drained after the context has ended
	if err != nil {
		return nil, err
	}
	r := &remoteTable{declared: declared, source: source, turn: make(chan struct{}, 1)}
	r.last.Store(r.list(ctx, &listing{}, false))
	return r, nil
}

// list lists the parts only for follow, since at first that reads the whole time column.
func (r *remoteTable) list(ctx context.Context, last *listing, follow bool) *listing {
	next := *last
	next.began = time.Now()
	next.followed = follow
	depth := remote.Definition
	if follow {
		depth = remote.Watched
	}
	t, err := r.source.Find(ctx, last.table, depth)
	next.err = err
	if err != nil {
		next.failed = time.Now()
		if last.table == nil {
			next.Version = &growing.Version{Mark: &growing.Mark{}, Err: err}
		}
		return &next
	}
	next.failed = time.Time{}
	next.table, next.Version = t, &growing.Version{Table: t.Definition(), Rows: t, Mark: &growing.Mark{}}
	if last.table != nil && t.Since(last.table).IsEmpty() {
		next.Mark = last.Mark
	} else if last.followed {
		next.changed = next.began
	}
	return &next
}

// unfollowed returns why a state cannot follow the tables of ClickHouse that it reads, or "".
func (u *setup) unfollowed(state *planfile.State) string {
	for name, columns := range tablestate.ColumnsRead(state.Spec.Def) {
		r := u.remotes[name]
		if r == nil || r.last.Load().table == nil {
			continue
		}
		last := r.last.Load()
		if why := last.table.Unfollowed(columns); why != "" {
			return "ClickHouse answers instead, since " + why
		}
		if _, width := tablestate.PaneKey(state); width == 0 && last.began.Sub(last.changed) < inspectEvery {
			return "it has no panes, so ClickHouse answers instead until table " + name + " rests"
		}
	}
	return ""
}

// followsByPanes reports whether a state is kept by [Maintainer.follow], and so need not be built again.
func (s *Maintainer) followsByPanes(state *planfile.State) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, width := tablestate.PaneKey(state)
	return width > 0 && s.states[state.ID].Rows != nil && s.states[state.ID].seen != nil
}

// statesOver returns the plan's states that read a table and could follow it.
func (s *Maintainer) statesOver(name string, t remote.Table) (states []planfile.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.plan == nil || t == nil {
		return nil
	}
	for _, state := range s.plan.States {
		if state.Kind != coverage.Table {
			continue
		}
		if columns, reads := tablestate.ColumnsRead(state.Spec.Def)[name]; reads && t.Unfollowed(columns) == "" {
			states = append(states, state)
		}
	}
	return states
}

// follow has a table's states show every row that it had at some time since the given one. It computes
// the panes that changed again, and drops the states for which that will not do.
func (s *Maintainer) follow(ctx context.Context, r *remoteTable, since time.Time) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	name, last := r.declared.Name, r.last.Load()
	states := s.statesOver(name, last.table)
	if (last.began.After(since) || last.failed.After(since)) && last.followed == (len(states) > 0) {
		return last.err
	}
	next := r.list(ctx, last, len(states) > 0)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	refilled := map[string]held{}
	for _, state := range states {
		s.mu.Lock()
		h := s.states[state.ID]
		s.mu.Unlock()
		if next.err == nil && sqlstate.Of(h.Err, "") == remote.Unreachable {
			refilled[state.ID] = held{} // to be built again, now that the server is back
		}
		if next.err != nil || h.Rows == nil || h.marks[name] == next.Mark {
			continue
		}
		refilled[state.ID] = held{}
		if _, width := tablestate.PaneKey(&state); width == 0 || next.table.Since(h.seen).All {
			continue
		}
		env := engine.Env{Pool: s.pool, Tables: map[string]table.Table{name: next.table.Pinned()}}
		if c := tablestate.Refill(ctx, &state, h.Contents, next.table.Since(h.seen), env); c.Err == nil {
			refilled[state.ID] = heldAt(&state, versions{name: next.Version}, c)
		} else if delete(refilled, state.ID); ctx.Err() == nil { // it stays behind, unread, until a later inspection
			s.log.Warn("a state is behind its table", "state", state.ID, "error", c.Err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.last.Store(next)
	for id, h := range refilled {
		if s.states[id] = h; h.Rows == nil || s.plan.Router().State(id) == nil {
			delete(s.states, id)
		}
	}
	if len(refilled) > 0 {
		s.keepBudget()
	}
	return next.err
}

// followAll follows each declared table of ClickHouse that is due.
func (s *Maintainer) followAll(ctx context.Context) {
	u := s.setup.Load()
	for _, declared := range u.workload.Tables {
		if r := u.remotes[declared.Name]; r != nil {
			was := r.last.Load().err
			if err := s.follow(ctx, r, time.Now().Add(-inspectEvery)); err != nil && was == nil && ctx.Err() == nil {
				s.log.Warn("a table cannot be read", "error", err)
			}
		}
	}
}

// followFor inspects the tables of ClickHouse that a query reads. It returns the error
// of each one whose states are therefore not known to be current.
func (s *Maintainer) followFor(ctx context.Context, query ir.Node, since time.Time) map[string]error {
	var names []string
	u, doubts := s.setup.Load(), map[string]error{}
	ir.Walk(query, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && u.remotes[scan.Table.Name] != nil && !slices.Contains(names, scan.Table.Name) {
			names = append(names, scan.Table.Name)
		}
	})
	for _, name := range names {
		r := u.remotes[name]
		s.mu.Lock()
		holds := false
		for _, h := range s.states {
			holds = holds || h.Rows != nil && h.marks[name] != nil
		}
		s.mu.Unlock()
		if !holds {
			doubts[name] = nil
		}
		// A scan needs an inspection too, since the columns' types may have changed. But it does not wait for a first listing of the parts.
		if !holds && len(s.statesOver(name, r.last.Load().table)) > 0 && !r.last.Load().followed {
			continue
		}
		if err := s.follow(ctx, r, since); err != nil {
			doubts[name] = err
		}
	}
	return doubts
}

// without returns the snapshot with no state that reads one of some tables.
func (now snapshot) without(tables map[string]error) snapshot {
	for id := range now.states {
		if len(tables) == 0 {
			break
		}
		for name := range tablestate.ColumnsRead(now.plan.Router().State(id).Spec.Def) {
			if err, doubted := tables[name]; doubted {
				now.states[id] = tablestate.Contents{Err: err}
			}
		}
	}
	return now
}
