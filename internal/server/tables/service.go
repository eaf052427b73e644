package tables

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// Config is what a service is started with.
type Config struct {
	Workload *workload.Workload // only its tables, its settings and its SQL count
	PlanFile []byte             // a plan to load instead of planning the workload
	Costs    stage3.Costs
	Learn    bool
	Sidecar  *timeseries.Sidecar // nil if there is no upstream
	Dir      *datadir.Dir     // nil to refuse appends
	Log      *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	config  Config
	setup   atomic.Pointer[setup]
	traffic traffic

	mu     sync.Mutex // held while states take in rows; it guards the next three
	plan   *planner.Plan
	states map[string]held
	fault  string // why planning failed

	stepping sync.Mutex // guards planned
	planned  basis
}

// setup is a workload with its tables.
type setup struct {
	workload *workload.Workload
	tables   map[string]*growing.Table
	remotes  map[string]*remote
}

// New opens the workload's tables. The service scans them until it has been stepped.
func New(ctx context.Context, c Config) (*Service, error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	s := &Service{config: c, states: map[string]held{}}
	s.setup.Store(&setup{})
	s.traffic.load(c.Dir)
	return s, s.Reload(ctx, c.Workload)
}

// Reload replaces the workload. States that the new plan has too are kept. It is not called concurrently.
func (s *Service) Reload(ctx context.Context, w *workload.Workload) error {
	next := &setup{w, map[string]*growing.Table{}, map[string]*remote{}}
	for name, t := range s.setup.Load().tables { // appended rows have no other copy, so no table is let go
		next.tables[name] = t
	}
	maps.Copy(next.remotes, s.setup.Load().remotes)
	for _, declared := range w.Tables {
		var err error
		was, open := next.declaration(declared.Name)
		switch was.File, was.Line = declared.File, declared.Line; {
		case open && was != declared:
			s.config.Log.Warn("a table is declared differently, which takes a restart", "table", declared.Name)
		case open:
		case declared.ClickHouse != "":
			next.remotes[declared.Name], err = openRemote(ctx, declared)
		default:
			next.tables[declared.Name], err = growing.Open(ctx, declared, s.config.Dir, time.Now)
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
		return r.source.Declared, true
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

func (s *Service) versions() versions {
	u, all := s.setup.Load(), versions{}
	for _, t := range u.workload.Tables {
		all[t.Name] = u.version(t.Name)
	}
	return all
}

func (s *Service) refresh(ctx context.Context) {
	for _, t := range s.setup.Load().tables {
		before := t.Version()
		t.Refresh(ctx)
		s.logNews(t.Declared.Name, before, t.Version())
	}
}

// logNews tells what a table's version has to say that the one before had not.
func (s *Service) logNews(name string, before, now *growing.Version) {
	if now.Err != nil && (before.Err == nil || before.Err.Error() != now.Err.Error()) {
		s.config.Log.Warn("a table cannot be read", "error", now.Err)
	}
	for _, note := range now.Notes {
		if !slices.Contains(before.Notes, note) {
			s.config.Log.Info("a note on how a table is read", "table", name, "note", note)
		}
	}
}

// Append adds rows to a declared table.
func (s *Service) Append(ctx context.Context, name string, b growing.Batch) (growing.Receipt, error) {
	u := s.setup.Load()
	if u.remotes[name] != nil {
		return growing.Receipt{}, fmt.Errorf("%w: table %s is in ClickHouse, so insert them there", growing.ErrBadRows, name)
	}
	t := u.table(name)
	if t == nil {
		return growing.Receipt{}, fmt.Errorf("%w: %q; declare it with --table or in the workload", errNoTable, name)
	}
	if err := t.Compact(ctx, 4*compactAt); err != nil { // appends that outrun the compaction wait for it
		s.config.Log.Error("appended rows stay in memory", "error", err)
	}
	return t.Append(ctx, b)
}

// compactAt is how many bytes of appended rows are worth a Parquet file.
const compactAt = 32 << 20

// Step looks at the tables, plans if that is due, and brings every state up to date.
func (s *Service) Step(ctx context.Context) {
	s.stepping.Lock()
	defer s.stepping.Unlock()
	s.refresh(ctx)
	s.lookAround(ctx)
	s.replan(ctx)
	s.lookAround(ctx) // at once where the plan has the first state over a table
	s.build(ctx)
	for _, t := range s.setup.Load().tables {
		if err := t.Compact(ctx, compactAt); err != nil && ctx.Err() == nil {
			s.config.Log.Error("appended rows stay in memory", "error", err)
		}
	}
}

// Run steps the service until the context ends. It rests at least as long as it worked.
func (s *Service) Run(ctx context.Context) {
	const shortest, longest = 500 * time.Millisecond, 5 * time.Second
	for ctx.Err() == nil {
		began := time.Now()
		s.Step(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(min(max(shortest, time.Since(began)), longest)):
		}
	}
}
