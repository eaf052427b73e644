package tables

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Set is the declared tables, open. It is safe for concurrent use.
type Set struct {
	dir   *datadir.Dir
	log   *slog.Logger
	setup atomic.Pointer[setup]

	postgres *postgres.Server // nil if there is none
	opening  sync.Mutex       // held while the setup is replaced
}

// setup is a workload with its tables.
type setup struct {
	workload *workload.Workload
	tables   map[string]*growing.Table
	remotes  map[string]*remoteTable
	found    []string // the names that were looked up in PostgreSQL
}

// names lists the tables that queries can read.
func (u *setup) names() []string {
	names := slices.Clone(u.found)
	for _, t := range u.workload.Tables {
		names = append(names, t.Name)
	}
	return names
}

func (u *setup) isFound(name string) bool {
	return u.remotes[name] != nil && u.remotes[name].inPostgres
}

// Reload opens the tables that a workload adds.
func (s *Set) Reload(ctx context.Context, w *workload.Workload) error {
	s.opening.Lock()
	defer s.opening.Unlock()
	next := &setup{workload: w, tables: map[string]*growing.Table{}, remotes: map[string]*remoteTable{}, found: s.setup.Load().found}
	for name, t := range s.setup.Load().tables { // appended rows have no other copy, so no table is let go
		next.tables[name] = t
	}
	maps.Copy(next.remotes, s.setup.Load().remotes)
	for _, declared := range w.Tables {
		var err error
		was, open := next.declaration(declared.Name)
		switch was.File, was.Line = declared.File, declared.Line; {
		case open && was != declared:
			s.log.Warn("a table is declared differently, which takes a restart", "table", declared.Name)
		case open:
		case declared.ClickHouse != "":
			next.remotes[declared.Name], err = openClickHouse(ctx, declared)
		default:
			next.tables[declared.Name], err = growing.Open(ctx, declared, s.dir, time.Now)
		}
		if err != nil {
			return err
		}
		if !open {
			s.logNews(declared.Name, &growing.Version{}, next.version(declared.Name))
		}
	}
	s.setup.Store(next)
	return nil
}

// declaration returns how an open table was declared.
func (u *setup) declaration(name string) (_ workload.Table, open bool) {
	if r := u.remotes[name]; r != nil {
		return r.declared, true
	}
	if t := u.tables[name]; t != nil {
		return t.Declared, true
	}
	return workload.Table{}, false
}

// version returns the newest version of an open table.
func (u *setup) version(name string) *growing.Version {
	if r := u.remotes[name]; r != nil {
		return r.last.Load().Version
	}
	return u.tables[name].Version()
}

// table returns a declared table, or nil.
func (u *setup) table(name string) *growing.Table {
	if slices.ContainsFunc(u.workload.Tables, func(t workload.Table) bool { return t.Name == name }) {
		return u.tables[name]
	}
	return nil
}

// versions is one version of each table.
type versions map[string]*growing.Version

func (s *Set) versions() versions {
	u, all := s.setup.Load(), versions{}
	for _, name := range u.names() {
		all[name] = u.version(name)
	}
	return all
}

// Refresh looks for new and changed files.
func (s *Set) Refresh(ctx context.Context) {
	for _, t := range s.setup.Load().tables {
		before := t.Version()
		t.Refresh(ctx)
		s.logNews(t.Declared.Name, before, t.Version())
	}
}

// logNews tells what a table's version has to say that the one before had not.
func (s *Set) logNews(name string, before, now *growing.Version) {
	if now.Err != nil && (before.Err == nil || before.Err.Error() != now.Err.Error()) {
		s.log.Warn("a table cannot be read", "error", now.Err)
	}
	for _, note := range now.Notes {
		if !slices.Contains(before.Notes, note) {
			s.log.Info("a note on how a table is read", "table", name, "note", note)
		}
	}
}

// Append adds rows to a declared table.
func (s *Set) Append(ctx context.Context, name string, b growing.Batch) (growing.Receipt, error) {
	u := s.setup.Load()
	if u.remotes[name] != nil && !u.isFound(name) {
		return growing.Receipt{}, fmt.Errorf("%w: table %s is in ClickHouse, so insert them there", growing.ErrBadRows, name)
	}
	t := u.table(name)
	if t == nil {
		return growing.Receipt{}, fmt.Errorf("%w: %q; declare it with --table or in the workload", ErrNoTable, name)
	}
	if err := t.Compact(ctx, 4*compactAt); err != nil { // appends that outrun the compaction wait for it
		s.log.Error("appended rows stay in memory", "error", err)
	}
	return t.Append(ctx, b)
}

// compactAt is how many bytes of appended rows are worth a Parquet file.
const compactAt = 32 << 20

func (s *Set) compact(ctx context.Context) {
	for _, t := range s.setup.Load().tables {
		if err := t.Compact(ctx, compactAt); err != nil && ctx.Err() == nil {
			s.log.Error("appended rows stay in memory", "error", err)
		}
	}
}

// AppendedBytes returns the memory of the appended rows that are not yet compacted.
func (s *Set) AppendedBytes() (bytes int64) {
	for _, t := range s.setup.Load().tables {
		bytes += t.Held()
	}
	return bytes
}

// Schemas returns the tables that can be read now.
func (s *Set) Schemas() map[string]*ir.Table {
	all := map[string]*ir.Table{}
	for name, version := range s.versions() {
		if version.Err == nil {
			all[name] = version.Table
		}
	}
	return all
}

// ErrNoTable says that a name is not that of a declared table.
var ErrNoTable = errors.New("there is no such table")
