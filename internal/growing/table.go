package growing

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/internal/datadir"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Version is a table at one moment.
type Version struct {
	Table   *ir.Table
	Rows    table.Table
	Mark    *Mark
	Waiting []string // why each file that is left out is
	Err     error    // why the table cannot be read; the rest is then empty
}

// Mark names a set of rows, without holding on to them.
type Mark struct {
	added []part // since the mark before
	next  atomic.Pointer[Mark]
}

// Since returns the rows that were added after a mark, if nothing else has happened to the table.
func (v *Version) Since(m *Mark) (table.Table, bool) {
	var added []part
	for m != v.Mark {
		if m = m.next.Load(); m == nil {
			return nil, false
		}
		added = append(added, m.added...)
	}
	return union{v.Table.Columns, added}, true
}

// Table is safe for concurrent use.
type Table struct {
	Declared workload.Table
	version  atomic.Pointer[Version]

	looking sync.Mutex // held while the files are looked at; it guards seen
	seen    map[string]*file

	compacting sync.Mutex

	mu      sync.Mutex // held while a version is made; it guards the rest
	columns ir.Schema
	files   []part
	waiting []string
	trouble error
	log     appendLog
}

// Open reads what was appended before, if there is a directory, and looks at the declared files. It
// fails only if appended rows are damaged: any other trouble may pass, and is the version's.
func Open(ctx context.Context, declared workload.Table, dir *datadir.Dir) (*Table, error) {
	t := &Table{Declared: declared, log: newLog(dir, declared.Name)}
	if err := t.log.recover(ctx); err != nil {
		return nil, fmt.Errorf("table %s: %w", declared.Name, err)
	}
	if parts := t.log.parts(); len(parts) > 0 {
		t.columns = parts[len(parts)-1].columns
	}
	t.Refresh(ctx)
	return t, nil
}

// Version returns the newest version.
func (t *Table) Version() *Version { return t.version.Load() }

// grown returns the mark of the newest version's rows and some more.
func (t *Table) grown(added ...part) *Mark {
	last := t.Version()
	if last == nil || last.Err != nil {
		return &Mark{}
	}
	if len(added) == 0 {
		return last.Mark
	}
	m := &Mark{added: added}
	last.Mark.next.Store(m)
	return m
}

func (t *Table) lacksTime(columns ir.Schema) bool {
	at := position(columns, t.Declared.Time)
	return t.Declared.Time != "" && (at < 0 || !columns[at].Type.Kind.IsTimestamp())
}

func (t *Table) publish(mark *Mark) {
	err, name := t.trouble, t.Declared.Name
	if err == nil && t.columns == nil {
		err = fmt.Errorf("%s: no data file can be read there, and nothing was appended %v", t.Declared.Path, t.waiting)
	} else if err == nil && t.lacksTime(t.columns) {
		err = fmt.Errorf("its time, %q, is not one of its timestamp columns", t.Declared.Time)
	}
	if err != nil {
		t.version.Store(&Version{Mark: &Mark{}, Err: fmt.Errorf("table %s: %w", name, err)})
		return
	}
	all := union{t.columns, slices.Concat(t.files, t.log.parts())}
	t.version.Store(&Version{
		Table: &ir.Table{Name: name, Columns: t.columns, Time: t.Declared.Time, Stats: all.stats()}, Rows: all, Mark: mark, Waiting: t.waiting,
	})
}

// Held returns the bytes of appended rows that are in memory.
func (t *Table) Held() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log.held()
}
