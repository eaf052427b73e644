package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// held is a state's contents, with the rows of each table that they stand for.
type held struct {
	tablestate.Contents
	marks map[string]*growing.Mark
	seen  *clickhouse.Table // the look that it is of, if it reads a table of ClickHouse
}

func (h held) at(v versions) bool {
	for name, mark := range h.marks {
		if v[name] == nil || v[name].Mark != mark {
			return false
		}
	}
	return h.marks != nil
}

func heldAt(state *planner.State, v versions, c tablestate.Contents) held {
	h := held{Contents: c, marks: map[string]*growing.Mark{}}
	ir.Walk(state.Spec.Def, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && v[scan.Table.Name] != nil {
			h.marks[scan.Table.Name] = v[scan.Table.Name].Mark
			h.seen, _ = v[scan.Table.Name].Rows.(*clickhouse.Table)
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
func (s *Service) catchUp(ctx context.Context) snapshot {
	ctx = context.WithoutCancel(ctx) // the work is for every request, not only the one that does it
	s.mu.Lock()
	defer s.mu.Unlock()
	now := snapshot{s.versions(), s.plan, tablestate.Set{}}
	if s.plan == nil {
		return now
	}
	behind := map[*growing.Mark][]planner.State{}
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
		news := tablestate.Build(ctx, &planner.Plan{States: states}, engine.Env{Tables: map[string]table.Table{name: added}}, func(int) {})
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

// budget is what the PromQL states and the appended rows in memory leave for table states.
func (s *Service) budget() int64 {
	u := s.setup.Load()
	left := planner.Memory(u.workload)
	for _, t := range u.tables {
		left -= t.Held()
	}
	if s.config.Sidecar != nil {
		left -= s.config.Sidecar.Status().Bytes
	}
	return max(left, 0)
}

var errBudget = errors.New("it outgrew the memory budget")

// keepBudget drops the states that save the least for their size until the rest fit.
func (s *Service) keepBudget() {
	over := -s.budget()
	for _, h := range s.states {
		over += h.Bytes
	}
	for over > 0 {
		var worst string
		var least float64
		for _, state := range s.plan.States {
			if bytes := s.states[state.ID].Bytes; bytes > 0 && (worst == "" || state.Saves/float64(bytes) < least) {
				worst, least = state.ID, state.Saves/float64(bytes)
			}
		}
		if worst == "" {
			return
		}
		s.config.Log.Warn("a state is dropped", "state", worst, "reason", errBudget)
		over -= s.states[worst].Bytes
		s.states[worst] = held{Contents: tablestate.Contents{Err: errBudget}, marks: map[string]*growing.Mark{}} // until the next plan
	}
}

// build computes the states that merging cannot bring up to date. Requests scan meanwhile.
func (s *Service) build(ctx context.Context) {
	now := s.catchUp(ctx)
	if now.plan == nil {
		return
	}
	due := slices.DeleteFunc(slices.Clone(now.plan.States), func(state planner.State) bool {
		_, current := now.states[state.ID]
		return current || state.Kind != coverage.Table || !now.fits(state.Spec.Def, false) || s.setup.Load().unfollowed(&state) != "" || s.followsByPanes(&state)
	})
	env := engine.Env{Tables: map[string]table.Table{}}
	for name, v := range now.versions {
		if env.Tables[name] = v.Rows; v.Err == nil && s.setup.Load().remotes[name] != nil {
			env.Tables[name] = v.Rows.(*clickhouse.Table).Pinned()
		}
	}
	built := tablestate.Build(ctx, &planner.Plan{States: due}, env, func(int) {})
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, state := range due {
		if ctx.Err() == nil {
			s.states[state.ID] = heldAt(&state, now.versions, built[state.ID])
		}
	}
	s.keepBudget()
}

// basis is what a plan was made from.
type basis struct {
	workload *workload.Workload
	learned  int
	probed   bool // the upstream, whose metrics SQL can name from then on
	tables   map[string]*ir.Table
}

// holds reports whether planning again would be much the same.
func (b basis) holds(now basis) bool {
	const fewRows = 1000
	return b.workload == now.workload && b.learned == now.learned && b.probed == now.probed && maps.EqualFunc(b.tables, now.tables, func(was, is *ir.Table) bool {
		return slices.Equal(was.Columns, is.Columns) && is.Stats.Rows < 2*was.Stats.Rows+fewRows && was.Stats.Rows < 2*is.Stats.Rows+fewRows
	})
}

func (s *Service) replan(ctx context.Context) {
	v := s.versions()
	learned, edition := s.traffic.queries()
	now := basis{s.setup.Load().workload, edition, false, map[string]*ir.Table{}}
	if s.config.Sidecar != nil {
		_, now.probed = s.config.Sidecar.Profile()
	}
	for name, version := range v {
		if version.Err == nil {
			now.tables[name] = version.Table
		}
	}
	if s.planned.holds(now) {
		return
	}
	if now.learned != s.planned.learned {
		if err := s.traffic.save(s.config.Dir); err != nil {
			s.config.Log.Warn("what was learned is not saved", "error", err)
		}
	}
	s.planned = now
	w := *now.workload
	w.Queries = append(slices.DeleteFunc(slices.Clone(w.Queries), func(q workload.Query) bool { return q.Language == workload.PromQL }), learned...)
	w.Memory = new(max(s.budget(), 1))
	if s.config.Sidecar != nil {
		w.Skipped = nil // its plan lists them
	}
	plan, err := s.planFor(ctx, &w, v)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault = ""; err != nil {
		s.fault = "SQL cannot be planned: " + err.Error()
		s.config.Log.Error(s.fault)
		return
	}
	s.plan = plan
	maps.DeleteFunc(s.states, func(id string, h held) bool { return h.Err != nil || plan.Router().State(id) == nil })
}

func (s *Service) planFor(ctx context.Context, w *workload.Workload, v versions) (_ *planner.Plan, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	setting := s.catalog(ctx, v).setting
	if s.config.PlanFile != nil {
		return setting.Load(s.config.PlanFile)
	}
	return setting.Plan(ctx, w)
}
