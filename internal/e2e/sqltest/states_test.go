//go:build servers && unix

package sqltest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/workload"
)

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

// nestedTables returns events, with NULLs in every column, and the teams of some of their services.
func nestedTables(r *rand.Rand) []Table {
	text, number := ir.Text.Type(), ir.Int64.Type()
	orNull := func(v ir.Value) ir.Value {
		if r.IntN(8) == 0 {
			return ir.NullValue(v.Type)
		}
		return v
	}
	events := Table{Name: "events", Columns: ir.Schema{{Name: "service", Type: text}, {Name: "zone", Type: number}, {Name: "pod", Type: number}, {Name: "v", Type: number}}}
	for range 200 {
		row := []ir.Value{ir.TextValue(pick(r, "a", "b", "c", "d")), ir.IntValue(r.Int64N(3)), ir.IntValue(r.Int64N(5)), ir.IntValue(r.Int64N(40) - 10)}
		for i := range row {
			row[i] = orNull(row[i])
		}
		events.Rows = append(events.Rows, row)
	}
	teams := Table{Name: "teams", Columns: ir.Schema{{Name: "name", Type: text}, {Name: "team", Type: text}}}
	for _, service := range []string{"a", "b", "b", "c", "e"} {
		teams.Rows = append(teams.Rows, []ir.Value{ir.TextValue(service), orNull(ir.TextValue(pick(r, "x", "y")))})
	}
	return []Table{events, teams}
}

// nestedQueries draws queries of two or three levels of aggregates, which have their innermost in common.
func nestedQueries(r *rand.Rand) (texts []string) {
	onService := func() string {
		return "service " + pick(r, "= 'a'", "= 'b'", "= 'z'", "<> 'c'", "IN ('a', 'c')", "> 'a'", "IS NULL", "IS NOT NULL")
	}
	having := func(onMeasure string) string {
		return pick(r, "", " HAVING "+onService(), " HAVING "+onService(), " HAVING "+onMeasure,
			" HAVING "+onService()+" AND "+onMeasure, " HAVING "+onService()+" OR "+onMeasure)
	}
	measure := func() string { return pick(r, "sum", "min", "max", "count") + "(n)" }
	inner := fmt.Sprintf("SELECT service, zone, pod, %s AS n FROM events%s GROUP BY 1, 2, 3",
		pick(r, "count(*)", "sum(v)", "max(v)", "count(v) FILTER (WHERE v > 5)"), pick(r, "", "", " WHERE zone <> 1", " WHERE v > 0"))
	for range 4 {
		from := inner + pick(r, "", "", having("count(*) > 1"))
		if r.IntN(3) == 0 {
			from = fmt.Sprintf("SELECT service, zone, %s AS n FROM (%s) x GROUP BY 1, 2%s", measure(), from, having("max(n) > 2"))
		}
		outer := fmt.Sprintf("SELECT service, %s AS n FROM (%s) y GROUP BY 1%s", measure(), from, having("count(*) > 2"))
		texts = append(texts, pick(r, outer, outer,
			fmt.Sprintf("SELECT * FROM (%s) z WHERE %s", outer, onService()),
			fmt.Sprintf("WITH z AS (%s) SELECT * FROM z WHERE %s UNION ALL SELECT * FROM z WHERE %s", outer, onService(), onService()),
			fmt.Sprintf("SELECT team, %s FROM (%s) z JOIN teams ON name = service WHERE name = '%s' GROUP BY 1", measure(), outer, pick(r, "a", "b")),
		))
	}
	return texts
}

// nestedWorkload is queries, with PostgreSQL's answers.
type nestedWorkload struct {
	*workload.Workload
	t    *testing.T
	db   *Database
	want []expectation
	// built has the rows of each state that some plan had, by its id.
	built map[string]table.Table
}

func newNestedWorkload(t *testing.T, p postgres, seed uint64) *nestedWorkload {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 17))
	w := &nestedWorkload{Workload: &workload.Workload{}, t: t, db: p.load(nestedTables(r)), built: map[string]table.Table{}}
	for _, declared := range w.db.tables { // they claim to be large, so that states pay
		declared.Stats = ir.Stats{Rows: 1e7, Columns: slices.Repeat([]ir.ColumnStats{{Distinct: 5}}, len(declared.Columns))}
	}
	for i, text := range nestedQueries(r) {
		want, err := p.ask(text, false)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		w.want = append(w.want, want)
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint("q", i), Language: workload.SQL, Text: text, Every: time.Second})
	}
	return w
}

// answer serves a plan from its file, compares each answer that reads a state with PostgreSQL's, and returns the routes.
func (w *nestedWorkload) answer(stages *planner.Planner, record planfile.Plan) (routes []*routing.Route) {
	t := w.t
	file, err := json.Marshal(record)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := stages.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(plan.States, func(s planfile.State) bool { return w.built[s.ID] == nil }) {
		for id, contents := range tablestate.Build(t.Context(), plan, engine.Env{Tables: w.db.rows}, func(int) {}) {
			if contents.Err != nil {
				t.Fatal(contents.Err)
			}
			w.built[id] = contents.Rows
		}
	}
	for i, q := range w.Queries {
		lowered, err := stages.Lower(q, q.Text)
		if err != nil {
			t.Fatal(err)
		}
		route := plan.Router().Route(lowered.Root, coverage.Grid{}, false, nil)
		routes = append(routes, route)
		if len(route.States) == 0 {
			continue
		}
		env := engine.Env{States: w.built}
		if route.Source != planfile.FromState {
			env.Tables = w.db.rows
		}
		rows, err := engine.Rows(t.Context(), route.Plan, env)
		got := make(Answer, len(rows))
		for j, row := range rows {
			for _, v := range row {
				got[j] = append(got[j], Cell(v))
			}
		}
		if err := w.want[i].differ(lowered.Query, got, err); err != nil {
			t.Errorf("%s\nby %s, without %v: %v\n%s", q.Text, route.Candidate, stages.Disabled, err, ir.Format(route.Plan))
		}
	}
	return routes
}

func (w *nestedWorkload) switchOffEachRule() {
	for _, rule := range append(pass1.Rules(), pass1.Rule{Name: "none"}) {
		stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: w.db, Disabled: []string{rule.Name}}
		plan, err := stages.Plan(w.t.Context(), w.Workload)
		if err != nil {
			w.t.Fatal(err)
		}
		for i, route := range w.answer(stages, plan.Plan) {
			q := plan.Queries[i]
			// Only a join's other side may be left to scan, unless the rules prove that there are no rows.
			served := route.Source == planfile.FromState || strings.Contains(q.Text, "JOIN") && len(route.States) > 0 || len(w.want[i].rows) == 0
			if !served || route.Source != q.Source || route.Candidate != q.Candidate {
				w.t.Errorf("%s\nwithout %s is from %s by %s, and was planned from %s by %s", q.Text, rule.Name, route.Source, route.Candidate, q.Source, q.Candidate)
			}
		}
		for _, state := range plan.States {
			if slices.Contains(state.Rules, rule.Name) {
				w.t.Errorf("%s is off, yet behind %s", rule.Name, state.Definition)
			}
		}
	}
}

// forceEachCandidate serves all that Pass 2 proposes, with each candidate as the winner, and then each
// state alone. It counts the candidates, and those that states answered.
func (w *nestedWorkload) forceEachCandidate() (candidates, followed int) {
	stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: w.db}
	x, err := stages.Explain(w.t.Context(), w.Workload, "")
	if err != nil {
		w.t.Fatal(err)
	}
	record := x.Plan.Plan
	record.States = x.States
	for place := 0; slices.ContainsFunc(record.Queries, func(q planfile.Query) bool { return place < len(q.Rewrites) }); place++ {
		id := fmt.Sprint("c", place)
		for i := range record.Queries {
			record.Queries[i].Candidate = id
		}
		for i, route := range w.answer(stages, record) {
			if place >= len(record.Queries[i].Rewrites) {
				continue
			}
			candidates++
			if route.Candidate == id && len(route.States) > 0 {
				followed++
			}
		}
	}
	record.Queries = nil
	for _, state := range x.States {
		record.States = []planfile.State{state}
		w.answer(stages, record)
	}
	return candidates, followed
}

func TestNestedAggregatesFromStatesAgreeWithPostgres(t *testing.T) {
	const workloads = 8
	p := startPostgres(t)
	candidates, followed := 0, 0
	for seed := range uint64(workloads) {
		w := newNestedWorkload(t, p, *firstSeed+seed)
		w.switchOffEachRule()
		all, some := w.forceEachCandidate()
		candidates += all
		followed += some
	}
	t.Logf("states answered %d of %d forced candidates", followed, candidates)
	if followed < candidates*3/4 || candidates < 10*workloads {
		t.Error("that is too few")
	}
}
