// Package database binds the names that queries use to their data (files, other servers' tables, and metrics), and runs
// plans over them with each part in the layout that suits it.
package database

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Config says what a database holds.
type Config struct {
	Tables   []workload.Table
	Upstream *prom.Client // nil if there is none
	Profile  prom.Profile
	Postgres *postgres.Server // nil if there is none
	// Pool is the memory that runs draw on; nil for the default one.
	Pool *memory.Pool
	// Note is told what a reader had to decide about a file.
	Note func(table, note string)
	Now  func() time.Time
	// Named reports whether a query may name a column, and so whether it is worth sampling. By default all are.
	Named func(column string) bool
}

// Database implements [ir.Catalog]. A table is opened when it is first named. It is safe for concurrent use.
type Database struct {
	Config
	ctx context.Context //nolint:containedctx // ir.Catalog has no way to pass one

	mu      sync.Mutex
	schemas map[string]*ir.Table
	data    map[string]table.Table
}

// New returns a database. The context bounds the opening of its tables, and their connections.
func New(ctx context.Context, c Config) *Database {
	if c.Pool == nil {
		c.Pool = memory.Default()
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Named == nil {
		c.Named = func(string) bool { return true }
	}
	return &Database{Config: c, ctx: ctx, schemas: map[string]*ir.Table{}, data: map[string]table.Table{}}
}

// Table implements [ir.Catalog]. A declared table hides PostgreSQL's of the same name, and that a metric.
func (db *Database) Table(name string) (t *ir.Table, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if t = db.schemas[name]; t != nil {
		return t, nil
	}
	if i := slices.IndexFunc(db.Tables, func(t workload.Table) bool { return t.Name == name }); i >= 0 {
		t, err = db.open(db.Tables[i])
	} else if db.Postgres != nil && name != "" {
		t, err = db.findInPostgres(name)
	}
	if t == nil && err == nil && db.Upstream != nil && name != "" {
		t, err = db.metric(name)
	}
	if t != nil {
		db.schemas[name] = t
	}
	return t, err
}

func (db *Database) open(declared workload.Table) (*ir.Table, error) {
	if declared.ClickHouse != "" {
		return db.connect(declared)
	}
	source, err := files.OpenDeclared(db.ctx, declared)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", declared.Name, err)
	}
	t := &ir.Table{Name: declared.Name, Columns: source.Columns(), Untyped: source.Untyped()}
	if !t.Untyped {
		t.Time = declared.Time
	}
	if t.Time != "" && !slices.ContainsFunc(t.Columns, func(c ir.Column) bool { return c.Name == t.Time && c.Type.Kind.IsTimestamp() }) {
		return nil, fmt.Errorf("table %s: its time, %q, is not one of its timestamp columns", t.Name, t.Time)
	}
	if t.Stats, err = source.StatsOf(db.ctx, db.Named); err != nil {
		t.Stats = ir.Stats{} // a bad cell is an error only for a query that reads it
	}
	for _, note := range source.Notes() {
		if db.Note != nil {
			db.Note(t.Name, note)
		}
	}
	db.data[t.Name] = source
	return t, nil
}

func (db *Database) connect(declared workload.Table) (*ir.Table, error) {
	source, err := clickhouse.Open(db.ctx, declared)
	if err != nil {
		return nil, err
	}
	t, err := source.Inspect(db.ctx, nil)
	if err != nil {
		return nil, err
	}
	db.data[declared.Name] = t
	return t.Schema, nil
}

// findInPostgres returns nil if the server has no such table.
func (db *Database) findInPostgres(name string) (*ir.Table, error) {
	t, err := db.Postgres.Source(name).Find(db.ctx, nil, remote.Definition)
	if sqlstate.Of(err, "") == sqlstate.UndefinedTable {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	db.data[name] = t
	return t.Definition(), nil
}

// PostgresTable returns the table of PostgreSQL that a name has been found to stand for, or nil.
func (db *Database) PostgresTable(name string) *postgres.Table {
	db.mu.Lock()
	defer db.mu.Unlock()
	t, _ := db.data[name].(*postgres.Table)
	return t
}

// Catalog returns the database as the planner sees it.
func (db *Database) Catalog() ir.Catalog {
	if db.Postgres == nil {
		return db
	}
	return postgres.Catalog{Catalog: db, Server: db.Postgres, Tables: db.PostgresTable}
}

// Connect reaches PostgreSQL and each table of ClickHouse, so that a server's trouble is not taken for a query's.
func (db *Database) Connect() error {
	if db.Postgres != nil {
		if err := db.Postgres.Reach(db.ctx); err != nil {
			return err
		}
	}
	for _, t := range db.Tables {
		if t.ClickHouse != "" {
			if _, err := db.Table(t.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (db *Database) metric(name string) (*ir.Table, error) {
	t := ir.MetricTable(name)
	labels, err := db.Upstream.LabelNames(db.ctx, promql.Selector(ir.ScanAll(t)))
	if err != nil || len(labels) == 0 {
		return nil, err
	}
	t.Labels = slices.DeleteFunc(labels, func(l string) bool { return l == ir.MetricName })
	return t, nil
}

// Names implements [ir.Catalog].
func (db *Database) Names() (names []string) {
	if db.Upstream != nil {
		names, _ = db.Upstream.MetricNames(db.ctx) // they only serve a suggestion
	}
	for _, t := range db.Tables {
		names = append(names, t.Name)
	}
	return names
}

// Env returns what the engine needs to run a plan that was lowered against the database.
func (db *Database) Env() engine.Env {
	db.mu.Lock()
	defer db.mu.Unlock()
	params := map[string]ir.Value{ir.ParamNow: ir.TimeValue(db.Now())}
	return engine.Env{
		Tables: maps.Clone(db.data), Params: params, Pool: db.Pool,
		Delegate: func(ctx context.Context, n ir.Node) (table.Table, error) { return db.folded(ctx, n, params) },
	}
}

// Run executes a plan and hands its rows to yield, in order. A batch is valid only during the call.
func (db *Database) Run(ctx context.Context, plan ir.Node, yield func(*vector.Batch) error) error {
	return RunIn(ctx, plan, db.Env(), yield)
}
