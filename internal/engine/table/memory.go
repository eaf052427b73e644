package table

import (
	"context"

	"github.com/asapd/asapd/internal/engine/vector"
)

// morselRows is large enough to hide the cost of handing out a morsel.
const morselRows = 16 * vector.BatchRows

type memoryTable []*vector.Batch

// FromBatches returns a table over batches of any size, which must not change.
func FromBatches(batches ...*vector.Batch) Table {
	return memoryTable(batches)
}

func (t memoryTable) Scan(context.Context) (Scan, error) { return &memoryScan{rest: t}, nil }

type memoryScan struct {
	rest []*vector.Batch
	at   int
}

func (s *memoryScan) Close() {}

func (s *memoryScan) Next() (Morsel, error) {
	for len(s.rest) > 0 && s.at == s.rest[0].Rows {
		s.rest, s.at = s.rest[1:], 0
	}
	if len(s.rest) == 0 {
		return nil, nil
	}
	b, from := s.rest[0], s.at
	s.at = min(from+morselRows, b.Rows)
	return Sliced(s.at-from, func(column, lo, hi int) (*vector.Vector, error) {
		return b.Columns[column].Slice(from+lo, from+hi), nil
	}), nil
}

// Sliced returns a morsel of the given number of rows, where slice gives rows [from, to) of a column.
func Sliced(rows int, slice func(column, from, to int) (*vector.Vector, error)) Morsel {
	return &slicedMorsel{rows: rows, slice: slice}
}

type slicedMorsel struct {
	rows, from, to int
	slice          func(column, from, to int) (*vector.Vector, error)
	picked         vector.Batch
}

func (m *slicedMorsel) Bounds(int) *vector.Vector { return nil }
func (m *slicedMorsel) Close()                    {}

func (m *slicedMorsel) Next() (int, error) {
	m.from, m.to = m.to, min(m.to+vector.BatchRows, m.rows)
	return m.to - m.from, nil
}

func (m *slicedMorsel) Read(column int, rows []int32) (*vector.Vector, error) {
	v, err := m.slice(column, m.from, m.to)
	if err != nil || len(rows) == m.to-m.from {
		return v, err
	}
	m.picked.Columns = vector.Extended(m.picked.Columns, column+1)
	m.picked.Column(column).Gather(v, rows)
	return m.picked.Columns[column], nil
}

type reordered struct {
	batch *vector.Batch
	rows  []int32
}

// Reordered returns a table of the given rows of b, which are gathered only as they are read.
func Reordered(b *vector.Batch, rows []int32) Table { return reordered{b, rows} }

func (t reordered) Scan(context.Context) (Scan, error) { return &t, nil }

func (t *reordered) Close() {}

func (t *reordered) Next() (Morsel, error) {
	rows := t.rows[:min(len(t.rows), morselRows)]
	if len(rows) == 0 {
		return nil, nil
	}
	t.rows = t.rows[len(rows):]
	return Picked(t.batch, rows), nil
}

// Picked returns a morsel of the given rows of b, which are gathered only as they are read.
func Picked(b *vector.Batch, rows []int32) Morsel {
	own := vector.NewBatch(len(b.Columns))
	return Sliced(len(rows), func(column, from, to int) (*vector.Vector, error) {
		own.Column(column).Gather(b.Columns[column], rows[from:to])
		return own.Columns[column], nil
	})
}
