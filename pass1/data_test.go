package pass1

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
)

var columns = ir.Schema{
	{Name: "k", Type: ir.Text.Type()}, {Name: "x", Type: ir.Int32.Type()}, {Name: "y", Type: ir.Int32.Type()}, {Name: "f", Type: ir.Float64.Type()},
}

// The tables have a group whose y is always NULL (c), a NULL key, a zero to divide by, -0 before +0,
// and rows without a partner. Their statistics are made up: t is the largest, and d is small.
var (
	contents = map[string]string{
		"t": "a 1 10 -0|a 1 20 0|a 2 - 1.5|b 0 5 0|b 3 5 2|c 4 - -|c 4 - 1.5|- 2 7 3|e - 1 -0",
		"u": "a 1 1 0|a 2 0 1.5|b 3 - -0|d 9 2 2|- - 3 -",
		"d": "a 1 1 1|b 3 2 2|z 4 3 3",
	}
	statedRows = map[string]float64{"t": 1e6, "u": 1e4, "d": 100}
)

type catalog struct{}

func (catalog) Names() []string { return []string{"d", "t", "u"} }

func (catalog) Table(name string) (*ir.Table, error) {
	if name == "service_info" {
		return &ir.Table{Name: name, Columns: ir.VectorSchema, Metric: true, Labels: []string{"service", "team"}}, nil
	}
	rows := statedRows[name]
	stats := ir.Stats{Rows: rows, Columns: []ir.ColumnStats{{Distinct: 10}, {Distinct: min(rows, 1e4)}, {Distinct: 100}, {Distinct: rows}}}
	return &ir.Table{Name: name, Columns: columns, Stats: stats}, nil
}

var tables = sync.OnceValue(func() map[string]table.Table {
	all := map[string]table.Table{}
	for name, text := range contents {
		var rows [][]ir.Value
		for line := range strings.SplitSeq(text, "|") {
			row := make([]ir.Value, len(columns))
			for i, cell := range strings.Fields(line) {
				if row[i] = ir.NullValue(columns[i].Type); cell != "-" {
					row[i], _ = sql.ParseValue(cell, columns[i].Type)
				}
			}
			rows = append(rows, row)
		}
		all[name] = table.FromBatches(vector.FromRows(columns, rows))
	}
	return all
})

func lower(t *testing.T, sqlText, promqlText string) ir.Node {
	t.Helper()
	vectorOf := func(text string) (ir.Node, error) {
		q, err := promql.Lower(text, promql.Options{})
		return q.Root, err
	}
	root, err := vectorOf(promqlText)
	if sqlText != "" {
		var q ir.Query
		// {1..n} stands for a long list.
		long := strings.Trim(strings.ReplaceAll(fmt.Sprint(span(largeInList + 1)[1:]), " ", ", "), "[]")
		q, err = sql.Lower(strings.ReplaceAll(sqlText, "{1..n}", long), sql.Options{Catalog: catalog{}, PromQL: vectorOf})
		root = q.Root
	}
	if err != nil {
		t.Fatalf("%s%s: %v", sqlText, promqlText, err)
	}
	return root
}

// fleet is forty minutes of a few services' samples.
type fleet []samples.Series

const fleetEnd = 40 * 60 * 1000

var theFleet = sync.OnceValue(func() fleet {
	source := synth.NewFleet(synth.Shape{Services: 3, Pods: 2, Routes: 2, Containers: 2, Rough: true, Seed: 1})
	points := map[int]*samples.Points{}
	for end := int64(0); end <= fleetEnd; end += synth.Interval.Milliseconds() {
		source.Scrape(end, func(i int, t int64, v float64) {
			if points[i] == nil {
				points[i] = &samples.Points{}
			}
			points[i].Add(t, v)
		})
	}
	var all fleet
	for i, labels := range source.Series {
		var b labelset.Builder
		for _, name := range slices.Sorted(maps.Keys(labels.Map())) {
			b.Add(name, labels.Get(name))
		}
		if points[i] != nil {
			all = append(all, samples.Series{Labels: b.Set(), Tail: *points[i]})
		}
	}
	return all
})

func (f fleet) Select(_ context.Context, scan *ir.Scan, _, _ int64) ([]samples.Series, error) {
	if _, exact := promql.Matchers(scan); !exact && ir.CallOf(scan.Where, ir.Or) == nil {
		return nil, fmt.Errorf("%s cannot be sent as matchers", scan.Where)
	}
	return slices.DeleteFunc(slices.Clone(f), func(s samples.Series) bool {
		return scan.Table.Name != "" && s.Labels.Get(ir.MetricName) != scan.Table.Name
	}), nil
}

// outcome is what running a plan gave.
type outcome struct {
	plan   ir.Node
	rows   sqltest.Answer
	vector series.Vector
	err    error
}

func outcomeOf(t *testing.T, plan ir.Node) outcome {
	t.Helper()
	out := outcome{plan: plan}
	if onGrid(plan) {
		grid := series.NewGrid(fleetEnd/2, fleetEnd, 4*60*1000)
		env := series.Env{Semantics: series.Semantics{Lookback: 5 * time.Minute}, Request: series.Request{Start: grid.Start, End: grid.End()}, Raw: theFleet()}
		if out.vector, out.err = series.NewEvaluator(env).Vector(t.Context(), plan, grid); errors.Is(out.err, series.ErrWarning) {
			out.err = nil
		}
		return out
	}
	rows, err := engine.Rows(t.Context(), plan, engine.Env{Tables: tables(), Params: map[string]ir.Value{ir.ParamNow: ir.TimeValue(time.Unix(1e9, 0))}})
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, v := range row {
			if cells[i] = sqltest.Null; !v.Null {
				cells[i] = engine.Text(v)
			}
		}
		out.rows = append(out.rows, cells)
	}
	out.err = err
	return out
}

func (want outcome) differ(got outcome) error {
	switch {
	case (want.err == nil) != (got.err == nil):
		return fmt.Errorf("want the error %w, got %w", want.err, got.err)
	case want.err != nil || want.plan.Traits().Has(ir.Volatile):
		return nil
	case onGrid(want.plan):
		_, err := equal.For(want.plan, ir.Guarantee{}).Compare(got.vector, want.vector)
		return err
	}
	return sqltest.Differ(want.rows, got.rows, want.plan.Schema(), isOrdered(want.plan))
}
