package spill

import (
	"context"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
)

// Table is the rows of some blocks of a file, in their order.
type Table struct {
	File   *File
	Blocks []Block
}

// Append writes a batch of any size at the end of the table.
func (t *Table) Append(b *vector.Batch) error {
	for from := 0; from < b.Rows; from += vector.BatchRows {
		block, err := t.File.Write(b.Slice(from, min(from+vector.BatchRows, b.Rows)))
		if err != nil {
			return err
		}
		t.Blocks = append(t.Blocks, block)
	}
	return nil
}

// Scan starts a pass over the rows.
func (t Table) Scan(context.Context) (table.Scan, error) { return &scan{rest: t}, nil }

type scan struct{ rest Table }

func (s *scan) Close() {}

func (s *scan) Next() (table.Morsel, error) {
	const blocksPerMorsel = 8
	n := min(len(s.rest.Blocks), blocksPerMorsel)
	if n == 0 {
		return nil, nil
	}
	m := &morsel{file: s.rest.File, blocks: s.rest.Blocks[:n]}
	s.rest.Blocks = s.rest.Blocks[n:]
	return m, nil
}

type morsel struct {
	file   *File
	blocks []Block // not yet read
	batch  *vector.Batch
	picked vector.Batch
}

func (m *morsel) Bounds(int) *vector.Vector { return nil }
func (m *morsel) Close()                    {}

func (m *morsel) Next() (int, error) {
	if len(m.blocks) == 0 {
		return 0, nil
	}
	batch, err := m.file.Read(m.blocks[0])
	if err != nil {
		return 0, err
	}
	m.batch = batch
	m.blocks = m.blocks[1:]
	return batch.Rows, nil
}

func (m *morsel) Read(column int, rows []int32) (*vector.Vector, error) {
	v := m.batch.Columns[column]
	if len(rows) == m.batch.Rows {
		return v, nil
	}
	m.picked.Columns = vector.Extended(m.picked.Columns, column+1)
	m.picked.Column(column).Gather(v, rows)
	return m.picked.Columns[column], nil
}
