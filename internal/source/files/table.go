package files

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// reader is one file in one format.
type reader interface {
	columns() ir.Schema
	rowCount() int64 // may be an estimate
	scan() (table.Scan, error)
}

// unreadable stands for a file that could not be opened.
type unreadable struct{ err error }

func (unreadable) columns() ir.Schema          { return nil }
func (unreadable) rowCount() int64             { return 1 }
func (u unreadable) scan() (table.Scan, error) { return nil, u.err }

// member is one file of a table.
type member struct {
	reader
	path    string
	err     error // why it is unreadable
	folders []folderColumn
	origin  *member // the file as it was first read, which stays the same while it grows

	// The rest is set in a table's own copy.
	schema    ir.Schema        // the file's columns, then its folders'
	constants []*vector.Vector // for each of schema; nil for the file's own
	positions []int            // in schema, of each of the table's columns; -1 where it lacks one
}

func newMember(path string, r reader, err error) *member {
	m := &member{reader: r, path: path, folders: folderColumns(path)}
	m.origin = m
	if err != nil {
		m.err = inFile(path, err)
		m.reader = unreadable{m.err}
	}
	return m
}

// Table is the rows of some files, one file after another. It is safe for concurrent use.
type Table struct {
	schema   ir.Schema
	members  []*member
	readings map[string]reading // of the columns that come from text
	notes    notes
}

// Open finds the files that a file name, a folder or a glob stands for, and settles their columns.
// It keeps no file open.
func Open(ctx context.Context, pattern string) (*Table, error) {
	return OpenDeclared(ctx, workload.Table{Path: pattern})
}

// OpenDeclared is Open with all that a declaration says.
func OpenDeclared(ctx context.Context, declared workload.Table) (*Table, error) {
	paths, err := expand(declared.Path)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, &Error{Path: declared.Path, Err: errors.New("no data file is there")}
	}
	var members []*member
	for _, path := range paths {
		m := openMember(ctx, path, declared.Encoding, finished)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		members = append(members, m)
	}
	return assemble(members, expected{time: declared.Time})
}

func openMember(ctx context.Context, path, encoding string, end ending) *member {
	in, err := identify(path, encoding)
	if err != nil {
		return newMember(path, nil, err)
	}
	r, err := openInput(ctx, in, end)
	return newMember(path, r, err)
}

func openInput(ctx context.Context, in *input, end ending) (_ reader, err error) {
	defer recoverCorrupt(in.path, &err)
	switch {
	case in.format.isText():
		return openText(ctx, in, end)
	case in.format == formatParquet:
		return openParquet(in)
	}
	return openArrow(in)
}

// Columns returns the table's columns.
func (t *Table) Columns() ir.Schema { return t.schema }

// Files returns how many files the table has.
func (t *Table) Files() int { return len(t.members) }

// Notes returns what a user should know of how the files are read.
func (t *Table) Notes() []string { return t.notes }

type notes []string

func (n *notes) add(path string, line int, column, message string) {
	if column != "" {
		column = strconv.Quote(column)
	}
	n.keep((&Error{Path: path, Line: line, Column: column, Err: errors.New(message)}).Error())
}

func (n *notes) keep(note string) {
	const limit = 20
	switch {
	case slices.Contains(*n, note):
	case len(*n) < limit:
		*n = append(*n, note)
	case len(*n) == limit:
		*n = append(*n, "further notes are left out")
	}
}

// Untyped reports whether the table's files are all text without rows, which says nothing of its types.
func (t *Table) Untyped() bool {
	return !slices.ContainsFunc(t.members, func(m *member) bool { return !m.isEmpty() })
}
