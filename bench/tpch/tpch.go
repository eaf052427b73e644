package tpch

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

const repeats = 5

var tableNames = []string{"customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"}

// suite is the tables and queries of one folder.
type suite struct {
	dir     string
	binary  string // of asapd
	catalog catalog
	tables  map[string]table.Table
	queries []*query
}

// query is one of the 22, and its best times.
type query struct {
	name, text             string
	lowered, plain, byHand ir.Node
	planning               time.Duration
	ours, theHands         time.Duration // of the engine alone
	process, duckDBs       time.Duration // of whole processes
}

// Run measures the queries q01.sql to q22.sql over the Parquet files beside them, checks that all
// answers agree, and prints the results. DuckDB is $ASAPD_DUCKDB, or duckdb on the path.
func Run(ctx context.Context, dataDir string, out io.Writer) error {
	s, err := open(ctx, dataDir)
	if err != nil {
		return err
	}
	programs, err := os.MkdirTemp("", "asapd-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	s.binary, err = realprom.Build(ctx, programs)
	if err != nil {
		return err
	}
	for _, q := range s.queries {
		if err := s.measure(ctx, q); err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
	}
	var report strings.Builder
	s.print(&report)
	if err := s.printWorth(ctx, &report); err != nil {
		return err
	}
	if err := s.printPlanning(&report); err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	if _, err := io.WriteString(w, report.String()); err != nil {
		return err
	}
	return w.Flush()
}

func open(ctx context.Context, dir string) (*suite, error) {
	s := &suite{dir: dir, catalog: catalog{}, tables: map[string]table.Table{}}
	for _, name := range tableNames {
		t, err := files.Open(ctx, filepath.Join(dir, name+".parquet"))
		if err != nil {
			return nil, err
		}
		stats, err := t.Stats(ctx)
		if err != nil {
			return nil, err
		}
		s.tables[name], s.catalog[name] = t, &ir.Table{Name: name, Columns: t.Columns(), Stats: stats}
	}
	for i, byHand := range handPlans {
		q := &query{name: fmt.Sprintf("q%02d", i+1)}
		text, err := os.ReadFile(filepath.Join(dir, q.name+".sql"))
		if err != nil {
			return nil, err
		}
		q.text = string(text)
		if q.lowered, q.plain, q.planning, err = s.plan(q.text); err != nil {
			return nil, fmt.Errorf("%s: %w", q.name, err)
		}
		hand := byHand(s.catalog)
		if hand.err != nil {
			return nil, fmt.Errorf("%s by hand: %w", q.name, hand.err)
		}
		q.byHand, s.queries = hand.node, append(s.queries, q)
	}
	return s, nil
}

// plan does what the query command does, and returns the median time from text to plan.
func (s *suite) plan(text string) (lowered, chosen ir.Node, median time.Duration, err error) {
	var times []time.Duration
	for range repeats {
		start := time.Now()
		q, err := sql.Lower(text, sql.Options{Catalog: s.catalog})
		if err != nil {
			return nil, nil, 0, err
		}
		lowered = q.Root
		if chosen, err = new(planner.Planner).Choose(lowered, ir.Guarantee{}, ""); err != nil {
			return nil, nil, 0, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return lowered, chosen, times[len(times)/2], nil
}

func (s *suite) run(ctx context.Context, plan ir.Node) (answer sqltest.Answer, took time.Duration, err error) {
	runtime.GC() // so that no plan pays for the garbage of the one before
	start := time.Now()
	rows, err := engine.Rows(ctx, plan, engine.Env{Tables: s.tables})
	took = time.Since(start)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, v := range row {
			if cells[i] = sqltest.Null; !v.Null {
				cells[i] = engine.Text(v)
			}
		}
		answer = append(answer, cells)
	}
	return answer, took, err
}

func (s *suite) measure(ctx context.Context, q *query) error {
	want, err := s.timeProcesses(ctx, q)
	if err != nil {
		return err
	}
	var times [2][]time.Duration
	for range repeats {
		for i, plan := range []ir.Node{q.plain, q.byHand} {
			got, took, err := s.run(ctx, plan)
			if err == nil {
				// Tied rows may come in any order, and no query cuts through a tie.
				err = sqltest.Differ(want, got, plan.Schema(), false)
			}
			if err != nil {
				return fmt.Errorf("%s against DuckDB: %w", []string{"the optimized plan", "the plan by hand"}[i], err)
			}
			times[i] = append(times[i], took)
		}
	}
	q.ours, q.theHands = slices.Min(times[0]), slices.Min(times[1])
	return nil
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func (s *suite) total() *query {
	total := &query{name: "total"}
	for _, q := range s.queries {
		total.ours, total.theHands, total.duckDBs = total.ours+q.ours, total.theHands+q.theHands, total.duckDBs+q.duckDBs
		total.planning += q.planning
		total.process += q.process
	}
	return total
}

func (s *suite) print(w *strings.Builder) {
	fmt.Fprintf(w, "TPC-H over Parquet, %d threads, best of %d, in ms\nquery\tengine\tby hand\tratio\tasapd query\tduckdb\tratio\t\n", runtime.GOMAXPROCS(0), repeats)
	for _, q := range append(slices.Clip(s.queries), s.total()) {
		whole := ms(q.process)
		fmt.Fprintf(w, "%s\t%.0f\t%.0f\t%.2f\t%.0f\t%.0f\t%.2f\t\n", q.name, ms(q.ours), ms(q.theHands), ms(q.ours)/ms(q.theHands), whole, ms(q.duckDBs), whole/ms(q.duckDBs))
	}
}

// best returns a plan's best time. A slow one runs fewer times, since noise matters less there.
func (s *suite) best(ctx context.Context, plan ir.Node) (time.Duration, error) {
	var times []time.Duration
	for spent := time.Duration(0); len(times) < repeats && spent < time.Second; {
		_, took, err := s.run(ctx, plan)
		if err != nil {
			return 0, err
		}
		times, spent = append(times, took), spent+took
	}
	return slices.Min(times), nil
}

// printWorth switches off each pass in turn. Only the plans that this changes run again.
func (s *suite) printWorth(ctx context.Context, w *strings.Builder) error {
	fmt.Fprint(w, "\nswitched off\tplans changed\ttotal\tratio\t\n")
	for _, rule := range pass1.Rules() {
		if rule.Candidate {
			continue
		}
		stages := &planner.Planner{Disabled: []string{rule.Name}}
		changed, total := 0, time.Duration(0)
		for _, q := range s.queries {
			took := q.ours
			plan, err := stages.Choose(q.lowered, ir.Guarantee{}, "")
			if err == nil && plan.ID() != q.plain.ID() {
				took, err = s.best(ctx, plan)
				changed++
			}
			if err != nil {
				return fmt.Errorf("%s without %s: %w", q.name, rule.Name, err)
			}
			total += took
		}
		fmt.Fprintf(w, "%s\t%d\t%.0f\t%.2f\t\n", rule.Name, changed, ms(total), ms(total)/ms(s.total().ours))
	}
	return nil
}

func (s *suite) printPlanning(w *strings.Builder) error {
	const depth = 40
	var text strings.Builder
	text.WriteString("WITH c0 AS (SELECT n_nationkey AS k, n_regionkey AS v FROM nation)")
	for i := range depth {
		fmt.Fprintf(&text, ", c%d AS (SELECT a.k, a.v + b.v AS v FROM c%d a JOIN c%[2]d b ON a.k = b.k)", i+1, i)
	}
	_, _, nested, err := s.plan(fmt.Sprintf("%s SELECT v FROM c%d WHERE k = 1", &text, depth))
	var times []time.Duration
	for _, q := range s.queries {
		times = append(times, q.planning)
	}
	slices.Sort(times)
	fmt.Fprintf(w, "\nplanning, from text: median %.2f ms, longest %.2f ms; %d nested self-joins of a CTE, %.1f ms\n",
		ms(times[len(times)/2]), ms(slices.Max(times)), depth, ms(nested))
	return err
}
