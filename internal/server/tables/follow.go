package tables

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

// unfollowed returns why a state cannot follow the remote tables that it reads, or "".
func (u *setup) unfollowed(state *planfile.State) string {
	for name, columns := range tablestate.ColumnsRead(state.Spec.Def) {
		r := u.remotes[name]
		if r == nil || r.last.Load().table == nil {
			continue
		}
		t := r.last.Load().table
		if why := t.Unfollowed(columns); why != "" {
			return t.Server() + " answers instead, since " + why
		}
		if _, width := tablestate.PaneKey(state); width == 0 && !r.isResting() {
			return "it has no panes, so " + t.Server() + " answers instead until table " + name + " rests"
		}
	}
	return ""
}

// awaitsInspection reports whether a state reads a remote table whose changes are not followed yet.
func (u *setup) awaitsInspection(state *planfile.State) bool {
	for name := range tablestate.ColumnsRead(state.Spec.Def) {
		if r := u.remotes[name]; r != nil && !r.last.Load().followed {
			return true
		}
	}
	return false
}

// isKeptByFollowing reports whether a state is left to [Maintainer.follow], or waits after a failure, and so need not be built.
func (s *Maintainer) isKeptByFollowing(state *planfile.State) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.states[state.ID]
	_, width := tablestate.PaneKey(state)
	return h.seen != nil && (h.Err != nil || width > 0)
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
func (s *Maintainer) follow(ctx context.Context, r *remoteTable, since time.Time, depth remote.Depth) error {
	name := r.declared.Name
	isCurrent := func(last *listing) bool {
		inTime := last.began.After(since) || last.failed.After(since)
		return inTime && last.followed == (len(s.statesOver(name, last.table)) > 0)
	}
	if last := r.last.Load(); isCurrent(last) {
		return last.err
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	last := r.last.Load()
	if isCurrent(last) {
		return last.err
	}
	states := s.statesOver(name, last.table)
	if len(states) == 0 {
		depth = remote.Definition
	}
	next := r.list(ctx, last, depth)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	refilled := map[string]held{}
	for _, state := range states {
		if h, changes := s.refill(ctx, &state, r, next); changes {
			refilled[state.ID] = h
		}
	}
	if ctx.Err() != nil { // the next inspection reports these changes again
		return ctx.Err()
	}
	next.tookBefore = last.took
	next.took = time.Since(next.began)
	s.mu.Lock()
	defer s.mu.Unlock()
	r.last.Store(next)
	for id, h := range refilled {
		s.states[id] = h
		if h.Rows == nil || s.plan.Router().State(id) == nil {
			delete(s.states, id)
		}
	}
	if len(refilled) > 0 {
		s.generation.Add(1)
		s.keepBudget()
	}
	return next.err
}

// refill returns what a state holds after an inspection, if that changes. With no rows, it is to be built again.
func (s *Maintainer) refill(ctx context.Context, state *planfile.State, r *remoteTable, next *listing) (_ held, changes bool) {
	name := r.declared.Name
	s.mu.Lock()
	h := s.states[state.ID]
	s.mu.Unlock()
	switch {
	case next.table == nil:
		return held{}, true
	case next.err != nil:
		return h, false
	case h.Err != nil && h.seen != nil:
		return held{}, r.mayRetry(h, next)
	case h.Rows == nil || h.marks[name] == next.Mark:
		return h, false
	}
	if _, width := tablestate.PaneKey(state); width == 0 || next.table.Since(h.seen).All {
		return held{}, true
	}
	env := engine.Env{Pool: s.pool, Tables: map[string]table.Table{name: next.table.Pinned()}}
	c := tablestate.Refill(ctx, state, h.Contents, next.table.Since(h.seen), env)
	if c.Err == nil {
		return heldAt(state, versions{name: next.Version}, c), true
	}
	if ctx.Err() == nil { // it stays behind, unread, until a later inspection
		s.log.Warn("a state is behind its table", "state", state.ID, "error", c.Err)
	}
	return h, false
}

// mayRetry reports whether a state that could not be built should be tried again. The cause may have
// passed, as a lock does, or be in rows that have changed since.
func (r *remoteTable) mayRetry(h held, next *listing) bool {
	if sqlstate.Of(h.Err, "") == remote.Unreachable {
		return true
	}
	const restChanged, restUnchanged = 5, 50 // times as long as building took
	changed := h.marks[r.declared.Name] != next.Mark
	if !r.inPostgres {
		return changed
	}
	took := time.Duration(r.building.Load())
	if changed {
		return time.Since(h.built) > restChanged*took
	}
	return time.Since(h.built) > max(inspectEvery, restUnchanged*took)
}

// followAll follows each remote table that is due.
func (s *Maintainer) followAll(ctx context.Context) {
	u := s.setup.Load()
	for _, name := range u.names() {
		r := u.remotes[name]
		if r == nil {
			continue
		}
		last := r.last.Load()
		depth := remote.Unwatched
		if r.isWatched() {
			depth = remote.Watched
		}
		rest := r.rest(u.staleness(), len(s.statesOver(name, last.table)) > 0)
		if err := s.follow(ctx, r, time.Now().Add(-rest), depth); err != nil && last.err == nil && ctx.Err() == nil {
			s.log.Warn("a table cannot be read", "error", err)
		}
	}
}

func (u *setup) staleness() time.Duration {
	if u.workload.Staleness == nil {
		return planner.DefaultStaleness
	}
	return *u.workload.Staleness
}

// remotesOf returns the remote tables that a plan reads.
func (u *setup) remotesOf(plan ir.Node) []*remoteTable {
	read := map[string]*remoteTable{}
	ir.Walk(plan, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && !scan.Table.Metric && u.remotes[scan.Table.Name] != nil {
			read[scan.Table.Name] = u.remotes[scan.Table.Name]
		}
	})
	return slices.Collect(maps.Values(read))
}

var errDoubted = errors.New("the table has changed, and has not yet been searched for where")

// followFor inspects the remote tables that a query reads. It returns the error of each one
// whose states are therefore not known to be current, and the time up to which the others are.
func (s *Maintainer) followFor(ctx context.Context, query ir.Node, now time.Time) (doubts map[string]error, asOf time.Time) {
	u := s.setup.Load()
	doubts = map[string]error{}
	asOf = now
	for _, r := range u.remotesOf(query) {
		name := r.declared.Name
		r.asked.Store(&now)
		holds := s.holdsStateOver(name)
		if !holds {
			doubts[name] = nil
		}
		// A scan needs an inspection too, since the columns' types may have changed. But it does not wait for a first search for changes.
		if !holds && len(s.statesOver(name, r.last.Load().table)) > 0 && !r.last.Load().followed {
			continue
		}
		if err := s.followForRequest(ctx, r, now); err != nil {
			doubts[name] = err
		}
		if last := r.last.Load(); holds && last.asOf.Before(asOf) {
			asOf = last.asOf
		}
	}
	return doubts, asOf
}

func (s *Maintainer) followForRequest(ctx context.Context, r *remoteTable, now time.Time) error {
	if !r.inPostgres {
		return s.follow(ctx, r, now, remote.Recent)
	}
	ctx, cancel := context.WithTimeout(ctx, inspectEvery) // PostgreSQL can answer instead
	defer cancel()
	if err := s.follow(ctx, r, now.Add(-s.setup.Load().staleness()), remote.Recent); err != nil {
		return err
	}
	t := r.last.Load().table
	if t != nil && !t.Doubted().IsZero() && now.Sub(t.Doubted()) > trustedFor {
		return errDoubted
	}
	return nil
}

func (s *Maintainer) holdsStateOver(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.states {
		if h.Rows != nil && h.marks[name] != nil {
			return true
		}
	}
	return false
}

// without returns the snapshot with no state that reads one of some tables.
func (now snapshot) without(tables map[string]error) snapshot {
	if len(tables) == 0 {
		return now
	}
	for id := range now.states {
		for name := range tablestate.ColumnsRead(now.plan.Router().State(id).Spec.Def) {
			if err, doubted := tables[name]; doubted {
				now.states[id] = tablestate.Contents{Err: cmp.Or(err, now.states[id].Err)}
			}
		}
	}
	return now
}
