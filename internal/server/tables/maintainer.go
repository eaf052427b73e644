package tables

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

// Maintainer keeps a plan's table states current. It is safe for concurrent use.
type Maintainer struct {
	*Set
	pool     *memory.Pool
	keeper   *memory.Keeper
	wake     chan struct{}
	stepping sync.Mutex
	stored   map[string]storedState // by id; guarded by stepping

	generation  atomic.Uint64
	reached     time.Time             // when PostgreSQL was last tried; guarded by stepping
	unreachable atomic.Pointer[error] // what came of that

	mu      sync.Mutex // held while states take in rows; it guards the rest
	plan    *planner.Plan
	planned map[string]bool // the tables that the plan has states over
	states  map[string]held
}

func newMaintainer(set *Set, pool *memory.Pool) *Maintainer {
	s := &Maintainer{Set: set, pool: pool, wake: make(chan struct{}, 1), states: map[string]held{}, stored: map[string]storedState{}}
	s.keeper = pool.NewKeeper(s.nudge)
	return s
}

func (s *Maintainer) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Adopt puts a plan in force. The states that it shares with the last one keep their contents.
func (s *Maintainer) Adopt(plan *planner.Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan = plan
	s.planned = map[string]bool{}
	for _, state := range plan.Tables().States {
		for name := range tablestate.ColumnsRead(state.Spec.Def) {
			s.planned[name] = true
		}
	}
	s.generation.Add(1)
	maps.DeleteFunc(s.states, func(id string, h held) bool { return h.Err != nil || plan.Router().State(id) == nil })
	s.nudge()
}

// Step looks at the tables, and brings every state up to date.
func (s *Maintainer) Step(ctx context.Context) {
	s.stepping.Lock()
	defer s.stepping.Unlock()
	s.Refresh(ctx)
	s.reachPostgres(ctx)
	s.followAll(ctx)
	s.build(ctx)
	s.compact(ctx)
	s.save(ctx, saveEvery)
}

// Run steps the maintainer until the context ends. It rests at least as long as it worked, unless it is woken.
func (s *Maintainer) Run(ctx context.Context) {
	const shortest, longest = 500 * time.Millisecond, 5 * time.Second
	defer s.Save(ctx)
	for ctx.Err() == nil {
		began := time.Now()
		s.Step(ctx)
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(min(max(shortest, time.Since(began)), longest)):
		}
	}
}

// held is a state's contents, with the rows of each table that they stand for.
type held struct {
	tablestate.Contents
	marks map[string]*growing.Mark
	seen  remote.Table // the inspection that it is of, if it reads a remote table
	built time.Time
}

func (h held) at(v versions) bool {
	for name, mark := range h.marks {
		if v[name] == nil || v[name].Mark != mark {
			return false
		}
	}
	return h.marks != nil
}

func heldAt(state *planfile.State, v versions, c tablestate.Contents) held {
	h := held{Contents: c, marks: map[string]*growing.Mark{}, built: time.Now()}
	ir.Walk(state.Spec.Def, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && v[scan.Table.Name] != nil {
			h.marks[scan.Table.Name] = v[scan.Table.Name].Mark
			if t, isRemote := v[scan.Table.Name].Rows.(remote.Table); isRemote {
				h.seen = t
			}
		}
	})
	return h
}

// fits reports whether a plan reads only tables that are there with the columns that it was made for.
func (v versions) fits(plan ir.Node, metricsToo bool) bool {
	ok := true
	ir.Walk(plan, func(n ir.Node) {
		if scan, is := n.(*ir.Scan); is && scan.Table.Metric {
			ok = ok && metricsToo
		} else if is && pgcatalog.Columns(scan.Table.Name) == nil {
			now := v[scan.Table.Name]
			ok = ok && now != nil && now.Err == nil && slices.Equal(now.Table.Columns, scan.Table.Columns)
		}
	})
	return ok
}

// snapshot is what one request reads.
type snapshot struct {
	versions
	plan   *planner.Plan
	states tablestate.Set // those that are at the versions
}

// catchUp merges new rows into the states that can take them.
func (s *Maintainer) catchUp(ctx context.Context) snapshot {
	ctx = context.WithoutCancel(ctx) // the work is for every request, not only the one that does it
	s.mu.Lock()
	defer s.mu.Unlock()
	now := snapshot{s.versions(), s.plan, tablestate.Set{}}
	if s.plan == nil {
		return now
	}
	behind := map[*growing.Mark][]planfile.State{}
	for _, state := range s.plan.States {
		if h := s.states[state.ID]; h.Rows != nil && h.seen == nil && !h.at(now.versions) && tablestate.Merges(&state) && now.fits(state.Spec.Def, false) {
			mark := h.marks[tablestate.TableOf(&state)]
			behind[mark] = append(behind[mark], state)
		}
	}
	for mark, states := range behind {
		name := tablestate.TableOf(&states[0])
		added, ok := now.versions[name].Since(mark)
		if !ok {
			continue
		}
		news := tablestate.Build(ctx, &planner.Plan{Plan: planfile.Plan{States: states}}, engine.Env{Pool: s.pool, Tables: map[string]table.Table{name: added}}, func(int) {})
		for _, state := range states {
			s.states[state.ID] = heldAt(&state, now.versions, tablestate.Merge(ctx, &state, s.states[state.ID].Contents, news[state.ID]))
		}
	}
	if len(behind) > 0 {
		s.keepBudget()
	}
	for id, h := range s.states {
		if h.at(now.versions) {
			now.states[id] = h.Contents
		}
	}
	return now
}

var errBudget = errors.New("it outgrew the memory budget")

// keepBudget reports the states and the appended rows to the pool, and drops the states that it names.
func (s *Maintainer) keepBudget() {
	for {
		kept := []memory.State{{ID: "appended rows", Bytes: s.AppendedBytes(), Saves: memory.Pinned}}
		for _, id := range slices.Sorted(maps.Keys(s.states)) {
			if state := s.plan.Router().State(id); state != nil {
				kept = append(kept, memory.State{ID: id, Bytes: s.states[id].Bytes, Saves: state.Saves})
			}
		}
		id, evict := s.keeper.Report(kept)
		if !evict {
			return
		}
		s.log.Warn("a state is dropped", "state", id, "reason", errBudget)
		s.states[id] = held{Contents: tablestate.Contents{Err: errBudget}, marks: map[string]*growing.Mark{}} // until the next plan
	}
}

// build computes the states that merging cannot bring up to date. Requests scan meanwhile.
func (s *Maintainer) build(ctx context.Context) {
	now := s.catchUp(ctx)
	if now.plan == nil {
		return
	}
	u := s.setup.Load()
	due := slices.DeleteFunc(slices.Clone(now.plan.States), func(state planfile.State) bool {
		_, current := now.states[state.ID]
		if current || state.Kind != coverage.Table || !now.fits(state.Spec.Def, false) {
			return true
		}
		return u.unfollowed(&state) != "" || u.awaitsInspection(&state) || s.isKeptByFollowing(&state)
	})
	due = s.restore(now.versions, due)
	env := engine.Env{Pool: s.pool, Tables: map[string]table.Table{}}
	for name, v := range now.versions {
		env.Tables[name] = v.Rows
		if t, isRemote := v.Rows.(remote.Table); isRemote {
			env.Tables[name] = t.Pinned()
		}
	}
	began := time.Now()
	built := tablestate.Build(ctx, &planner.Plan{Plan: planfile.Plan{States: due}}, env, func(int) {})
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, state := range due {
		if ctx.Err() == nil && s.plan.Router().State(state.ID) != nil {
			s.states[state.ID] = heldAt(&state, now.versions, built[state.ID])
			s.generation.Add(1)
		}
		for _, r := range u.remotesOf(state.Spec.Def) {
			r.building.Store(int64(time.Since(began)))
		}
	}
	s.keepBudget()
}
