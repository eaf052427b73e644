package growing

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Version is a table at one moment.
type Version struct {
	Table *ir.Table
	Rows  table.Table
	Mark  *Mark
	// Identity is like Mark, but holds from one run of the program to the next. It is empty if it is not known.
	Identity   string
	Notes      []string // what a user should know of how its files are read
	Unfinished []string // the files whose last line is not read yet
	Err        error    // why the table cannot be read; the rest is then empty
}

// Mark names a set of rows, without holding on to them.
type Mark struct {
	next atomic.Pointer[growth]
}

// growth leads from one mark to the next. Only the earlier mark holds it, so the rows can go once nobody is behind.
type growth struct {
	added []part
	to    *Mark
}

// Since returns the rows that were added after a mark, if nothing else has happened to the table.
func (v *Version) Since(m *Mark) (table.Table, bool) {
	var added []part
	for m != v.Mark {
		next := m.next.Load()
		if next == nil {
			return nil, false
		}
		added = append(added, next.added...)
		m = next.to
	}
	return union{v.Table.Columns, added}, true
}

// Table is safe for concurrent use.
type Table struct {
	Declared workload.Table
	version  atomic.Pointer[Version]

	now func() time.Time

	polling  sync.Mutex // held while the files are polled; it guards follower
	follower files.Follower

	compacting sync.Mutex

	mu         sync.Mutex // held while a version is made; it guards the rest
	columns    ir.Schema
	files      part   // which is also changed only while polling
	identity   string // of the files
	hasFiles   bool
	typed      bool // rows have decided the columns' types, which a header alone does not
	notes      []string
	unfinished []string
	trouble    error
	log        appendLog
}

// Open reads what was appended before, if there is a directory, and looks at the declared files. It
// fails only if appended rows are damaged: any other trouble may pass, and is the version's.
func Open(ctx context.Context, declared workload.Table, dir *datadir.Dir, now func() time.Time) (*Table, error) {
	t := &Table{Declared: declared, now: now, log: newLog(dir, declared.Name)}
	t.follower = files.Follower{Declared: declared, Ignores: t.log.owns} // or their rows would count twice
	if err := t.log.recover(ctx, now()); err != nil {
		return nil, fmt.Errorf("table %s: %w", declared.Name, err)
	}
	if parts := t.log.parts(); len(parts) > 0 {
		t.columns = parts[len(parts)-1].columns
		t.typed = true
	}
	t.Refresh(ctx)
	return t, ctx.Err()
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
	m := &Mark{}
	last.Mark.next.Store(&growth{added: added, to: m})
	return m
}

func (t *Table) lacksTime(columns ir.Schema) bool {
	at := files.Position(columns, t.Declared.Time)
	return t.Declared.Time != "" && (at < 0 || !columns[at].Type.Kind.IsTimestamp())
}

// typedColumns returns the columns, or nil while the first rows are still to decide their types.
func (t *Table) typedColumns() ir.Schema {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.typed {
		return nil
	}
	return t.columns
}

// fault returns why the table cannot be read, or nil.
func (t *Table) fault() error {
	switch {
	case t.trouble != nil:
		return t.trouble
	case len(t.columns) == 0 && !t.hasFiles:
		return fmt.Errorf("%s: no data file is there, and nothing was appended", t.Declared.Path)
	case t.typed && t.lacksTime(t.columns):
		return fmt.Errorf("its time, %q, is not one of its timestamp columns", t.Declared.Time)
	}
	return nil
}

func (t *Table) publish(mark *Mark) {
	if err := t.fault(); err != nil {
		t.version.Store(&Version{Mark: &Mark{}, Err: fmt.Errorf("table %s: %w", t.Declared.Name, err)})
		return
	}
	all := union{t.columns, append([]part{t.files}, t.log.parts()...)}
	described := &ir.Table{Name: t.Declared.Name, Columns: t.columns, Stats: all.stats(), Untyped: !t.typed}
	if t.typed {
		described.Time = t.Declared.Time
	}
	v := &Version{Table: described, Rows: all, Mark: mark, Notes: t.notes, Unfinished: t.unfinished}
	if t.identity != "" {
		v.Identity = fmt.Sprint(t.identity, " ", t.log.last, " ", t.columns)
	}
	t.version.Store(v)
}

// Held returns the bytes of appended rows that are in memory.
func (t *Table) Held() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log.held()
}
