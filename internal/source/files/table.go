package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// reader is one file in one format.
type reader interface {
	columns() ir.Schema
	rowCount() int64 // may be an estimate
	scan() (table.Scan, error)
}

// member is one file of a table.
type member struct {
	reader
	path      string
	schema    ir.Schema
	positions []int // in the file, of each of the table's columns; -1 where it lacks one
}

// Table is the rows of some files, one file after another. It is safe for concurrent use.
type Table struct {
	schema  ir.Schema
	members []*member
	notes   notes
}

// Open finds the files that a file name, a folder or a glob stands for, and settles their columns.
// It keeps no file open.
func Open(ctx context.Context, pattern string) (*Table, error) {
	paths, err := expand(pattern)
	if err != nil {
		return nil, inFile(pattern, err)
	}
	t := &Table{}
	inf := &inference{columns: map[string]*evidence{}, budget: inferBytes, notes: &t.notes}
	var texts []*textFile
	for _, path := range paths {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		r, err := openFile(ctx, path, inf)
		if err != nil {
			return nil, inFile(path, err)
		}
		if text, ok := r.(*textFile); ok {
			texts = append(texts, text)
		}
		t.members = append(t.members, &member{reader: r, path: path})
	}
	inf.settle(texts)
	if err := t.unify(); err != nil {
		return nil, err
	}
	return t, nil
}

func openFile(ctx context.Context, path string, inf *inference) (_ reader, err error) {
	defer recoverCorrupt(path, &err)
	in, err := identify(path)
	switch {
	case err != nil:
		return nil, err
	case in.format.isText():
		return inf.open(ctx, in)
	case in.format == formatParquet:
		return openParquet(in)
	}
	return openArrow(in)
}

// unify matches the files' columns by name.
func (t *Table) unify() error {
	index, origins := map[string]int{}, []string(nil)
	for _, m := range t.members {
		m.schema = m.columns()
		for _, c := range m.schema {
			at, known := index[c.Name]
			if !known {
				index[c.Name], t.schema, origins = len(t.schema), append(t.schema, c), append(origins, m.path)
				continue
			}
			common, ok := commonType(t.schema[at].Type, c.Type)
			if !ok {
				return &Error{Path: m.path, Column: strconv.Quote(c.Name), Err: fmt.Errorf("it is %s here, but %s in %s", c.Type, t.schema[at].Type, origins[at])}
			}
			t.schema[at].Type = common
		}
	}
	if len(t.schema) == 0 {
		return &Error{Path: t.members[0].path, Err: errors.New("the file is empty: it has no columns")}
	}
	for _, m := range t.members {
		m.positions = slices.Repeat([]int{-1}, len(t.schema))
		for i, c := range m.schema {
			m.positions[index[c.Name]] = i
		}
		if at := slices.Index(m.positions, -1); at >= 0 && len(m.schema) > 0 {
			t.notes.add(m.path, 0, t.schema[at].Name, "the file lacks this column of "+origins[at]+", so it is NULL here")
		}
	}
	for i, c := range t.schema {
		if c.Type.Kind == ir.Unknown {
			t.schema[i].Type = ir.Text.Type()
		}
	}
	return nil
}

// commonType returns a type that holds every value of both, if there is one. Unknown is that of a
// column of nothing but NULLs.
func commonType(a, b ir.Type) (ir.Type, bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	if a.Kind == ir.Int64 && b.Kind == ir.Decimal {
		a = ir.DecimalType(19, 0)
	}
	if a.Kind == ir.Decimal && b.Kind == ir.Decimal {
		scale := int(max(a.Scale, b.Scale))
		digits := int(max(a.Precision-a.Scale, b.Precision-b.Scale)) + scale
		return ir.DecimalType(digits, scale), digits <= ir.MaxPrecision
	}
	return b, a == b || a.Kind == ir.Unknown || (a.Kind == ir.Date || a.Kind == ir.Timestamp) && b.Kind.IsTimestamp()
}

func timestampType(zoned bool) ir.Type {
	if zoned {
		return ir.TimestampTZ.Type()
	}
	return ir.Timestamp.Type()
}

// Columns returns the table's columns.
func (t *Table) Columns() ir.Schema { return t.schema }

// Notes returns what a user should know of how the files are read.
func (t *Table) Notes() []string { return t.notes }

type notes []string

func (n *notes) add(path string, line int, column, message string) {
	const limit = 20
	if column != "" {
		column = strconv.Quote(column)
	}
	switch note := (&Error{Path: path, Line: line, Column: column, Err: errors.New(message)}).Error(); {
	case slices.Contains(*n, note):
	case len(*n) < limit:
		*n = append(*n, note)
	case len(*n) == limit:
		*n = append(*n, "further notes are left out")
	}
}

// Scan implements table.Table.
func (t *Table) Scan(context.Context) (table.Scan, error) {
	return &tableScan{schema: t.schema, rest: t.members}, nil
}

// tableScan goes from file to file. A morsel must outlive the scan of its file.
type tableScan struct {
	schema ir.Schema
	rest   []*member
	inner  table.Scan // of rest[0]
}

func (s *tableScan) Close() {
	if s.inner != nil {
		s.inner.Close()
		s.inner = nil
	}
}

func (s *tableScan) Next() (table.Morsel, error) {
	for ; len(s.rest) > 0; s.rest = s.rest[1:] {
		m, err := s.nextOf(s.rest[0])
		if err != nil {
			return nil, inFile(s.rest[0].path, err)
		}
		if m != nil {
			return &memberMorsel{Morsel: m, member: s.rest[0], wanted: s.schema}, nil
		}
		s.Close()
	}
	return nil, nil
}

func (s *tableScan) nextOf(m *member) (_ table.Morsel, err error) {
	defer recoverCorrupt(m.path, &err)
	if s.inner == nil {
		inner, err := m.scan()
		if err != nil {
			return nil, err
		}
		s.inner = inner
	}
	return s.inner.Next()
}

// memberMorsel gives a file's morsel the table's columns and types.
type memberMorsel struct {
	table.Morsel
	member *member
	wanted ir.Schema
}

func (m *memberMorsel) Bounds(column int) *vector.Vector {
	if at := m.member.positions[column]; at >= 0 && m.member.schema[at].Type == m.wanted[column].Type {
		return m.Morsel.Bounds(at)
	}
	return nil
}

func (m *memberMorsel) Read(column int, rows []int32) (v *vector.Vector, err error) {
	at, want := m.member.positions[column], m.wanted[column].Type
	if at < 0 || m.member.schema[at].Type.Kind == ir.Unknown {
		v = &vector.Vector{}
		v.SetAllNull(vector.KindOfType(want), len(rows))
		return v, nil
	}
	defer recoverCorrupt(m.member.path, &err)
	have := m.member.schema[at]
	if v, err = m.Morsel.Read(at, rows); err == nil && have.Type != want {
		var cast []*vector.Vector
		if cast, err = kernel.Compile(ir.NewCast(ir.NewRef(0, have.Type), want)).Run(&vector.Batch{Rows: len(rows), Columns: []*vector.Vector{v}}); err == nil {
			v = cast[0]
		}
	}
	if placed := (*Error)(nil); err != nil && !errors.As(err, &placed) {
		return nil, &Error{Path: m.member.path, Column: strconv.Quote(have.Name), Err: err}
	}
	return v, err
}
