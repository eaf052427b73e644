package sqltest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// Table is a small table held in memory.
type Table struct {
	Name    string
	Columns ir.Schema
	Rows    [][]ir.Value
}

// Database is a catalog with the rows behind it.
type Database struct {
	Zone *time.Location // in which answers are written

	tables map[string]*ir.Table
	rows   map[string]table.Table
}

// NewDatabase returns a database of the tables.
func NewDatabase(tables ...Table) *Database {
	db := &Database{time.UTC, map[string]*ir.Table{}, map[string]table.Table{}}
	for _, t := range tables {
		db.Add(t.Name, t.Columns, table.FromBatches(vector.FromRows(t.Columns, t.Rows)))
	}
	return db
}

// Add declares one more table.
func (db *Database) Add(name string, columns ir.Schema, rows table.Table) {
	db.tables[name], db.rows[name] = &ir.Table{Name: name, Columns: columns}, rows
}

// Table implements [ir.Catalog].
func (db *Database) Table(name string) (*ir.Table, error) { return db.tables[name], nil }

// Names implements [ir.Catalog].
func (db *Database) Names() []string { return slices.Sorted(maps.Keys(db.tables)) }

// Run checks a plan and executes it. The arguments are $1, $2, ...; now() is the noon of 2026-03-01.
func (db *Database) Run(ctx context.Context, plan ir.Node, arguments ...ir.Value) (Answer, error) {
	if err := ir.Check(plan); err != nil {
		return nil, err
	}
	params := map[string]ir.Value{ir.ParamNow: ir.TimeValue(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))}
	for i, v := range arguments {
		params[ir.IntValue(int64(i+1)).String()] = v
	}
	rows, err := engine.Rows(ctx, plan, engine.Env{Tables: db.rows, Params: params})
	answer := make(Answer, len(rows))
	for i, row := range rows {
		for _, v := range row {
			answer[i] = append(answer[i], cellIn(v, db.Zone))
		}
	}
	return answer, err
}

// Cell returns a value as an [Answer] in UTC holds it.
func Cell(v ir.Value) string { return cellIn(v, time.UTC) }

func cellIn(v ir.Value, zone *time.Location) string {
	if v.Null {
		return Null
	}
	return v.Format(zone)
}
