package tablestate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

var (
	epoch  = time.Date(2026, 2, 26, 0, 0, 0, 0, time.UTC)
	events = ir.Schema{
		{Name: "ts", Type: ir.Timestamp.Type()}, {Name: "svc", Type: ir.Text.Type()}, {Name: "code", Type: ir.Int64.Type()},
		{Name: "who", Type: ir.Int64.Type()}, {Name: "ms", Type: ir.Float64.Type()},
	}
)

// database holds small tables that claim to be large, so that states pay.
type database struct {
	tables map[string]*ir.Table
	rows   map[string]table.Table
	scans  atomic.Int64
}

type counted struct {
	table.Table
	scans *atomic.Int64
}

func (c counted) Scan(ctx context.Context) (table.Scan, error) {
	c.scans.Add(1)
	return c.Table.Scan(ctx)
}

func newDatabase(tables ...sqltest.Table) *database {
	db := &database{tables: map[string]*ir.Table{}, rows: map[string]table.Table{}}
	for _, t := range tables {
		stats := ir.Stats{Rows: 1e8}
		for _, c := range t.Columns {
			s := ir.ColumnStats{Distinct: 5}
			if c.Name == "ts" {
				s = ir.ColumnStats{Distinct: 1e8, Min: new(ir.TimeValue(epoch)), Max: new(ir.TimeValue(epoch.Add(96 * time.Hour)))}
			}
			stats.Columns = append(stats.Columns, s)
		}
		db.tables[t.Name] = &ir.Table{Name: t.Name, Columns: t.Columns, Stats: stats}
		db.rows[t.Name] = counted{table.FromBatches(vector.FromRows(t.Columns, t.Rows)), &db.scans}
	}
	return db
}

func (db *database) Table(name string) (*ir.Table, error) { return db.tables[name], nil }
func (db *database) Names() []string                      { return nil }

func (db *database) Env() engine.Env {
	return engine.Env{Tables: db.rows, Params: map[string]ir.Value{ir.ParamNow: ir.TimeValue(epoch.Add(80*time.Hour + 7*time.Second))}}
}

func (db *database) Run(ctx context.Context, plan ir.Node, yield func(*vector.Batch) error) error {
	return engine.RunBatches(ctx, plan, db.Env(), yield)
}

// randomEvents has NULLs everywhere, and times on and a microsecond beside the edges of panes.
func randomEvents(r *rand.Rand, n int) sqltest.Table {
	t := sqltest.Table{Name: "e", Columns: events}
	for range n {
		at := epoch.Add(time.Duration(r.IntN(96*12))*5*time.Minute + []time.Duration{0, 0, -time.Microsecond, time.Microsecond, 97 * time.Second}[r.IntN(5)])
		row := []ir.Value{
			{Type: events[0].Type, Int: at.UnixMicro()}, ir.TextValue([]string{"a", "b", "c", "it's"}[r.IntN(4)]), ir.IntValue(int64(200 + 100*r.IntN(4))),
			ir.IntValue(int64(r.IntN(n))), ir.FloatValue(math.Exp(r.NormFloat64())),
		}
		if i := r.IntN(30); i < len(row) {
			row[i] = ir.NullValue(events[i].Type)
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

var owners = sqltest.Table{
	Name: "owners", Columns: ir.Schema{{Name: "name", Type: ir.Text.Type()}, {Name: `the "team"`, Type: ir.Text.Type()}},
	Rows: [][]ir.Value{{ir.TextValue("a"), ir.TextValue("x")}, {ir.TextValue("b"), ir.TextValue("x")}, {ir.TextValue("b"), ir.TextValue("y")}},
}

func randomPanel(r *rand.Rand) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	moment := func(day int) string {
		return pick(fmt.Sprintf("'2026-02-%d %02d:%s'", 26+day, r.IntN(24), pick("00:00", "05:00", "17:31", "59:59.999999")),
			fmt.Sprintf("now() - interval '%d hours'", 70-30*day), fmt.Sprintf("date '2026-02-%d'", 26+day))
	}
	var keys, where []string
	for range r.IntN(3) {
		keys = append(keys, pick("svc", "code", "code / 100 > 3", "upper(svc)", "date_trunc('hour', ts)", "date_trunc('month', ts)", "ts::date",
			"time_bucket('15m', ts)", "date_bin('2h', ts, '2001-01-01 00:30')", "floor(extract(epoch from ts)/600)*600", "extract(hour from ts)",
			"to_timestamp(floor(extract(epoch from ts)/3600)*3600)", "date_bin('7m', ts, '2001-01-01 00:00:01')"))
	}
	for range r.IntN(4) {
		where = append(where, pick("svc = 'a'", "svc IN ('b', 'it''s')", "svc <> 'c'", "svc IS NULL", "code >= 400", "(code = 200 OR svc = 'b')", "ms > 1", "code = 1",
			"ts "+pick(">", ">=")+" "+moment(0), "ts "+pick("<", "<=")+" "+moment(2), "ts BETWEEN "+moment(0)+" AND "+moment(1), moment(1)+" < ts", "now() < '2020-01-01'"))
	}
	columns := keys
	for range 1 + r.IntN(2) {
		columns = append(columns, pick("count(*)", "count(ms)", "sum(code)", "avg(ms)", "avg(who)", "min(ms)", "max(svc)", "max(1)", "count(DISTINCT who)", "count(DISTINCT svc)",
			"stddev(ms)", "percentile_cont(0.9) WITHIN GROUP (ORDER BY ms)", "percentile_disc(0.5) WITHIN GROUP (ORDER BY ms)")+
			pick("", "", "", " FILTER (WHERE code = 500)", " FILTER (WHERE ms < 2)"))
	}
	text := "SELECT " + strings.Join(columns, ", ") + " FROM e" + pick("", "", "", "", "", " JOIN owners ON svc = name", " LEFT JOIN owners ON svc = name")
	if len(where) > 0 {
		text += " WHERE " + strings.Join(where, " AND ")
	}
	if len(keys) > 0 {
		text += " GROUP BY " + []string{"1", "1, 2"}[len(keys)-1] + pick("", "", " HAVING count(*) > 2")
	}
	return text
}

func workloadOf(texts ...string) *workload.Workload {
	w := &workload.Workload{Memory: new(int64(1 << 40))}
	for i, text := range texts {
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint("q", i), Language: workload.SQL, Text: text})
	}
	return w
}

// load goes through a plan's file, as serving does, and builds its states.
func load(t *testing.T, db *database, s *planner.Planner, plan *planner.Plan) *Answerer {
	t.Helper()
	file, err := json.Marshal(plan)
	if err == nil {
		plan, err = s.Load(file)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &Answerer{Planner: s, Plan: plan, Database: db, States: Build(t.Context(), plan, db.Env(), func(int) {})}
}

func planned(t *testing.T, db *database, w *workload.Workload, batch bool) *Answerer {
	t.Helper()
	s := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db, Batch: batch}
	plan, err := s.Plan(t.Context(), w)
	if err != nil {
		t.Fatal(err)
	}
	return load(t, db, s, plan)
}

func into(answer *sqltest.Answer, schema ir.Schema) func(*vector.Batch) error {
	return func(b *vector.Batch) error {
		for i := range b.Rows {
			var row []string
			for c, column := range schema {
				if row = append(row, sqltest.Null); !b.Columns[c].IsNull(i) {
					row[c] = engine.Text(b.Columns[c].Value(i, column.Type))
				}
			}
			*answer = append(*answer, row)
		}
		return nil
	}
}

// both answers a query as it was lowered, and through the states.
func both(t *testing.T, a *Answerer, text string) (want, got sqltest.Answer, schema ir.Schema, route *routing.Route) {
	t.Helper()
	lowered, err := a.Planner.Lower(workload.Query{Language: workload.SQL}, text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	schema = lowered.Root.Schema()
	wantErr := a.Database.Run(t.Context(), lowered.Root, into(&want, schema))
	if route, err = a.Answer(t.Context(), lowered.Root, into(&got, schema)); err != nil && wantErr == nil {
		t.Fatalf("%s: %v", text, err)
	} else if wantErr != nil {
		return nil, nil, schema, &routing.Route{}
	}
	if err := ir.Check(route.Plan); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return want, got, schema, route
}

func agrees(t *testing.T, a *Answerer, text string) *routing.Route {
	t.Helper()
	want, got, schema, route := both(t, a, text)
	if err := sqltest.Differ(want, got, schema, false); err != nil {
		t.Fatalf("%s\n%v\n%s", text, err, ir.Format(route.Plan))
	}
	return route
}

func TestTogetherEqualsAlone(t *testing.T) {
	served, asked := 0, 0
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 1))
		var texts []string
		for range 8 {
			texts = append(texts, randomPanel(r))
		}
		a := planned(t, newDatabase(randomEvents(r, []int{1500, 1500, 3, 0}[seed%4]), owners), workloadOf(texts...), seed%3 == 0)
		for i, text := range texts {
			route := agrees(t, a, text)
			if asked++; route.Source != a.Plan.Queries[i].Source {
				t.Errorf("%s\nwas planned as %s, and answered as %s: %s", text, a.Plan.Queries[i].Source, route.Source, route.Reason)
			}
			served += len(route.States)
		}
	}
	if served < asked/2 {
		t.Errorf("only %d of %d queries read a state", served, asked)
	}
}

// Every candidate, chosen or not, is offered alone to queries that it was not made for too.
func TestWhateverIsCoveredIsRight(t *testing.T) {
	covered, composed := 0, 0
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 2))
		db, texts := newDatabase(randomEvents(r, []int{600, 600, 0}[seed%3]), owners), make([]string, 10)
		for i := range texts {
			texts[i] = randomPanel(r)
		}
		s := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}
		x, err := s.Explain(t.Context(), workloadOf(texts[:4]...), planner.StagePass2)
		if err != nil {
			t.Fatal(err)
		}
		for _, state := range x.States {
			a := load(t, db, s, &planner.Plan{Plan: planfile.Plan{Version: 1, States: []planfile.State{state}}})
			for _, text := range texts {
				lowered, _ := s.Lower(workload.Query{Language: workload.SQL}, text)
				if len(a.Plan.Router().Route(lowered.Root, coverage.Grid{}, true, nil).States) > 0 {
					route := agrees(t, a, text)
					covered, composed = covered+len(route.States), composed+vector.Bit(strings.Contains(ir.Format(route.Plan), "Union"))
				}
			}
		}
	}
	if covered < 200 || composed < 20 {
		t.Errorf("only %d covers were tried, %d of them with raw edges", covered, composed)
	}
}

func TestGeneratedSQL(t *testing.T) {
	served := 0
	for seed := range uint64(25) {
		texts := make([]string, 10)
		for i := range texts {
			texts[i], _ = sqltest.RandomQuery(seed*10 + uint64(i))
		}
		a := planned(t, newDatabase(sqltest.RandomTables(seed)...), workloadOf(texts...), false)
		for _, q := range a.Plan.Queries {
			served += len(agrees(t, a, q.Text).States)
		}
	}
	if served < 10 {
		t.Errorf("only %d queries read a state", served)
	}
}

func TestOnePaneStateServesAnyRangeAndSpelling(t *testing.T) {
	a := planned(t, newDatabase(randomEvents(rand.New(rand.NewPCG(1, 3)), 3000)),
		workloadOf("SELECT time_bucket('5m', ts), svc, avg(ms) FROM e WHERE ts > now() - interval '60 hours' GROUP BY 1, 2"), false)
	for _, bucket := range []string{"date_trunc('day', ts)", "date_bin('10m', ts, '2000-01-01')", "time_bucket('1h', ts)", "floor(extract(epoch from ts)/900)*900", "svc"} {
		text := "SELECT " + bucket + ", avg(ms) FROM e WHERE ts BETWEEN '2026-02-26T03:01:02Z' AND '2026-02-28T11:00:00Z' AND svc <> 'a' GROUP BY 1"
		if route := agrees(t, a, text); route.Source != planfile.FromState {
			t.Errorf("%s: %s", text, route.Reason)
		}
	}
	if route := agrees(t, a, "SELECT time_bucket('7m', ts), avg(ms) FROM e GROUP BY 1"); route.Source != planfile.FromScan {
		t.Error("panes of 5 minutes compose buckets of 7")
	}
}

func TestOneScanFeedsAllAndAFailureStaysAlone(t *testing.T) {
	db := newDatabase(randomEvents(rand.New(rand.NewPCG(1, 4)), 20_000))
	texts := []string{"SELECT svc, stddev(ms) FROM e GROUP BY 1", "SELECT code, var_pop(ms) FROM e WHERE svc = 'a' GROUP BY 1", "SELECT stddev(1 / (code - 200)) FROM e"}
	a := planned(t, db, workloadOf(texts...), false)
	if len(a.States) != 3 || db.scans.Load() != 1 {
		t.Fatalf("%d states took %d scans", len(a.States), db.scans.Load())
	}
	for _, text := range texts[:2] {
		if route := agrees(t, a, text); route.Source != planfile.FromState {
			t.Errorf("%s: %s", text, route.Reason)
		}
	}
	lowered, _ := a.Planner.Lower(workload.Query{Language: workload.SQL}, texts[2])
	if _, err := a.Answer(t.Context(), lowered.Root, func(*vector.Batch) error { return nil }); err == nil || !strings.Contains(err.Error(), "division by zero") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	for id, c := range Build(ctx, a.Plan, db.Env(), func(int) { cancel() }) {
		if c.Err == nil {
			t.Errorf("%s was built from a part of its table", id)
		}
	}
	cancel()
}

func TestASummaryThatGivesUpLeavesTheExactPlan(t *testing.T) {
	data := randomEvents(rand.New(rand.NewPCG(1, 5)), 1000)
	for i, row := range data.Rows {
		row[4] = ir.FloatValue([]float64{-100, 100.5}[i%2])
	}
	w := workloadOf("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY ms) FROM e", "SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY ms) FROM e")
	w.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
	a := planned(t, newDatabase(data), w, true)
	if route := agrees(t, a, w.Queries[0].Text); route.Source != planfile.FromScan || route.Guarantee.Kind != ir.Exact {
		t.Errorf("the median is from %s, %s", route.Source, route.Guarantee)
	}
	if _, _, _, route := both(t, a, w.Queries[1].Text); route.Source != planfile.FromState || route.Guarantee.Kind != ir.RelativeError {
		t.Errorf("p90 is from %s, %s", route.Source, route.Guarantee)
	}
}

func TestAppendedRowsMergeIn(t *testing.T) {
	data := randomEvents(rand.New(rand.NewPCG(1, 6)), 2000)
	texts := []string{
		"SELECT svc, count(*), avg(ms), count(DISTINCT who), median(ms) FROM e WHERE ts > now() - interval '50 hours' GROUP BY 1",
		"SELECT stddev(ms) FROM e",
	}
	a := planned(t, newDatabase(data), workloadOf(texts...), false)
	part := func(rows [][]ir.Value) Set {
		return Build(t.Context(), a.Plan, newDatabase(sqltest.Table{Name: "e", Columns: events, Rows: rows}).Env(), func(int) {})
	}
	old, appended := part(data.Rows[:1500]), part(data.Rows[1500:])
	for i, state := range a.Plan.States {
		a.States[state.ID] = Merge(t.Context(), &a.Plan.States[i], old[state.ID], appended[state.ID])
		if err := a.States[state.ID].Err; errors.Is(err, ErrNoMerge) != (state.Family == "stddev_samp") {
			t.Errorf("%s: %v", state.Definition, err)
		}
	}
	if route := agrees(t, a, texts[0]); route.Source != planfile.FromState {
		t.Error(route.Reason)
	}
}
