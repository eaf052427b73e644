package files

import (
	"context"
	"errors"
	"strconv"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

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
		// Parquet's morsels, which are known from its footer, also leave the file alone until they are read.
		if _, isParquet := s.rest[0].reader.(*parquetFile); !isParquet && len(s.rest[0].folders) > 0 {
			file := s.rest[0]
			s.rest = s.rest[1:]
			return &memberMorsel{Morsel: &unopenedFile{member: file}, member: file, wanted: s.schema}, nil
		}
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
	at := m.member.positions[column]
	if at < 0 || m.member.schema[at].Type != m.wanted[column].Type {
		return nil
	}
	constant := m.member.constants[at]
	switch {
	case constant == nil:
		return m.Morsel.Bounds(at)
	case constant.IsNull(0):
		return nil
	}
	return repeated(constant, 2)
}

func (m *memberMorsel) Read(column int, rows []int32) (v *vector.Vector, err error) {
	at, want := m.member.positions[column], m.wanted[column].Type
	if at < 0 || m.member.schema[at].Type.Kind == ir.Unknown {
		return Nulls(want, len(rows)), nil
	}
	defer recoverCorrupt(m.member.path, &err)
	have := m.member.schema[at]
	if constant := m.member.constants[at]; constant != nil {
		v = repeated(constant, len(rows))
	} else {
		v, err = m.Morsel.Read(at, rows)
	}
	if err == nil {
		err = checkTimeRange(v, have.Type)
	}
	if err == nil {
		v, err = Cast(v, have.Type, want)
	}
	var placed *Error
	if err != nil && !errors.As(err, &placed) {
		return nil, &Error{Path: m.member.path, Column: strconv.Quote(have.Name), Err: err}
	}
	return v, err
}

// Nulls returns what a file gives for a column that it lacks.
func Nulls(t ir.Type, n int) *vector.Vector {
	v := &vector.Vector{}
	v.SetAllNull(vector.KindOfType(t), n)
	return v
}

// Cast gives a file's column the type that it has in its table.
func Cast(v *vector.Vector, from, to ir.Type) (*vector.Vector, error) {
	if from == to {
		return v, nil
	}
	out, err := kernel.Compile(ir.NewCast(ir.NewRef(0, from), to)).Run(&vector.Batch{Rows: v.Len(), Columns: []*vector.Vector{v}})
	if err != nil {
		return nil, err
	}
	return out[0], nil
}
