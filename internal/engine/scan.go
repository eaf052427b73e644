package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// source is some rows and columns of a table.
type source struct {
	table     table.Table
	width     int
	columns   []int
	conjuncts []ir.Expr // over the table's columns, in run order
}

func wholeTable(t table.Table, width int) *source {
	return &source{table: t, width: width, columns: firstColumns(width)}
}

func firstColumns(n int) []int {
	columns := make([]int, n)
	for c := range columns {
		columns[c] = c
	}
	return columns
}

func (r *run) leaf(n ir.Node) (*source, error) {
	n, err := r.bind(n)
	if err != nil {
		return nil, err
	}
	switch n := n.(type) {
	case *ir.Values:
		return wholeTable(table.FromBatches(vector.FromRows(n.Schema(), n.Rows)), len(n.Types)), nil
	case *ir.ReadState:
		if t := r.env.States[n.State]; t != nil {
			return wholeTable(t, len(n.Columns)), nil
		}
		return nil, sqlstate.UndefinedObject.Errorf("the state %s is not loaded", n.State)
	case *ir.Scan:
		if n.Table.Metric {
			return nil, notOverRows("the metric " + n.Table.Name)
		}
		if t := r.env.Tables[n.Table.Name]; t != nil {
			return &source{t, len(n.Table.Columns), n.Columns, kernel.InRunOrder(ir.Conjuncts(n.Where))}, nil
		}
		return nil, sqlstate.UndefinedTable.Errorf("the table %q is not open", n.Table.Name)
	}
	return nil, notOverRows(fmt.Sprintf("%T", n))
}

// stage is one step of a scan: it decodes some columns for the rows that are left, and drops rows.
type stage struct {
	conjuncts     []ir.Expr
	runtimeFilter *runtimeFilter
	reads         ir.Columns
	keeps         []bool // the columns that are needed after it
}

// stages puts the cheap tests first: those of numbers, then the runtime filters, then those of text
// and those with alternatives.
func (src *source) stages(d demand) []stage {
	firstFailing := slices.IndexFunc(src.conjuncts, func(e ir.Expr) bool { return e.Traits().Has(ir.Raises | ir.Overflows) })
	if firstFailing < 0 {
		firstFailing = len(src.conjuncts)
	}
	var early, filters, late []stage
	for _, e := range src.conjuncts[:firstFailing] {
		if ir.Contains(e, func(e ir.Expr) bool { return vector.KindOfType(e.Type()) == vector.Texts || ir.CallOf(e, ir.Or) != nil }) {
			late = withConjunct(late, e)
		} else {
			early = withConjunct(early, e)
		}
	}
	for _, e := range src.conjuncts[firstFailing:] {
		late = withConjunct(late, e)
	}
	for _, s := range d.runtimeFilters {
		s.column = src.columns[s.column]
		filters = append(filters, stage{runtimeFilter: &s, reads: ir.Columns{s.column}})
	}
	slices.SortStableFunc(filters, func(a, b stage) int { return vector.CompareFloats(a.runtimeFilter.density, b.runtimeFilter.density) })
	stages := slices.Concat(early, filters, late)
	if ir.TraitsOf(src.conjuncts...).Has(ir.Raises) {
		stages = slices.Concat(early, late, filters)
	}
	keeps := make([]bool, src.width)
	for i, c := range src.columns {
		keeps[c] = keeps[c] || d.columns[i]
	}
	for i := len(stages) - 1; i >= 0; i-- {
		stages[i].keeps = slices.Clone(keeps)
		for _, c := range stages[i].reads {
			keeps[c] = true
		}
	}
	return stages
}

func withConjunct(stages []stage, e ir.Expr) []stage {
	if last := len(stages) - 1; last >= 0 && slices.Equal(stages[last].reads, e.Columns()) {
		stages[last].conjuncts = append(stages[last].conjuncts, e)
		return stages
	}
	return append(stages, stage{conjuncts: []ir.Expr{e}, reads: e.Columns()})
}

func (r *run) scan(ctx context.Context, src *source, d demand, s sink) error {
	stages := src.stages(d)
	return r.drive(ctx, src.table, func(l *lane) func(table.Morsel) error {
		down, sc := s(l), newScanner(src, stages, d)
		return func(m table.Morsel) error {
			if slices.ContainsFunc(stages, func(s stage) bool { return s.rulesOut(m) }) {
				return nil
			}
			for {
				n, err := m.Next()
				if n == 0 || err != nil {
					return err
				}
				if err := l.interrupted(); err != nil {
					return err
				}
				if err := sc.read(m, n, down); err != nil {
					return err
				}
			}
		}
	})
}

// scanner is one worker's state of a scan.
type scanner struct {
	src    *source
	stages []stage
	demand demand

	selectors []func(*vector.Batch) ([]int32, error)
	compacted []*vector.Batch // each stage's own vectors
	loaded    *vector.Batch   // the table's columns so far, for the rows that are left
	rows      []int32
	out       *vector.Batch
}

func newScanner(src *source, stages []stage, d demand) *scanner {
	sc := &scanner{src: src, stages: stages, demand: d, loaded: vector.NewBatch(src.width), out: vector.NewBatch(len(src.columns))}
	for _, s := range stages {
		selector := kernel.NewFilter(s.conjuncts...).Select
		if s.runtimeFilter != nil {
			selector = s.runtimeFilter.selector()
		}
		sc.selectors = append(sc.selectors, selector)
		sc.compacted = append(sc.compacted, vector.NewBatch(src.width))
	}
	return sc
}

func (sc *scanner) load(m table.Morsel, column int, rows []int32) (err error) {
	if sc.loaded.Columns[column] == nil {
		sc.loaded.Columns[column], err = m.Read(column, rows)
	}
	return err
}

func (sc *scanner) read(m table.Morsel, n int, down push) error {
	rows, loaded := vector.All(n), sc.loaded
	clear(loaded.Columns)
	loaded.Rows, sc.rows = n, vector.Sized(sc.rows, n)
	for i, s := range sc.stages {
		for _, c := range s.reads {
			if err := sc.load(m, c, rows); err != nil {
				return err
			}
		}
		passed, err := sc.selectors[i](loaded)
		if len(passed) == 0 || err != nil {
			return err
		}
		if len(passed) == len(rows) {
			continue
		}
		for c, v := range loaded.Columns {
			if v != nil && s.keeps[c] {
				loaded.Columns[c] = sc.compacted[i].Column(c)
				loaded.Columns[c].Gather(v, passed)
			}
		}
		vector.Take(sc.rows, rows, passed)
		rows, loaded.Rows = sc.rows[:len(passed)], len(passed)
	}
	for i, c := range sc.src.columns {
		if sc.demand.columns[i] {
			if err := sc.load(m, c, rows); err != nil {
				return err
			}
			sc.out.Columns[i] = loaded.Columns[c]
		}
	}
	sc.out.Rows = len(rows)
	return down(sc.out)
}
