package engine

import (
	"context"
	"slices"
	"sort"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
)

// sortedRuns is the part of a sort that is on disk. A row's position in the input is its last key, so
// no two rows tie, and the order is the same as in memory.
type sortedRuns struct {
	*sorter
	file      *spill.File
	runs      []spill.Table
	blockRows int // how many rows make about blockBytes
}

func (s *sortedRuns) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// addRun sorts some parts and writes them.
func (s *sortedRuns) addRun(ctx context.Context, parts []part) (err error) {
	if s.file == nil {
		s.file, err = spill.Create()
		if err != nil {
			return err
		}
	}
	for _, p := range parts {
		positions := make([]int64, p.batch.Rows)
		for i := range positions {
			positions[i] = p.position + int64(i)
		}
		p.batch.Columns = append(p.batch.Columns, vector.Of(positions...))
	}
	all := vector.Concat(len(parts[0].batch.Columns), batchesOf(parts))
	rows, err := s.rank(ctx, all, 0, s.workers)
	if err != nil {
		return err
	}
	rowBytes := s.held.held.Load()/int64(all.Rows) + 1
	s.blockRows = int(min(2*blockBytes/rowBytes+1, vector.BatchRows))
	run := spill.Table{File: s.file}
	err = s.write(&run, all, rows)
	s.runs = append(s.runs, run)
	return err
}

// write adds some rows of b to a run.
func (s *sortedRuns) write(run *spill.Table, b *vector.Batch, rows []int32) error {
	var block vector.Batch
	for some := range slices.Chunk(rows, s.blockRows) {
		block.Gather(b, some)
		if err := run.Append(&block); err != nil {
			return err
		}
	}
	return nil
}

// merged returns the rows that the limit wants, as a table that can be scanned once.
func (s *sortedRuns) merged(ctx context.Context) (table.Table, error) {
	// A run has a block in hand, and its rows are copied and sorted on their way out.
	const bytesPerRun, mostRuns = 6 * blockBytes, 128
	fanIn := int(min(max(s.held.room()/bytesPerRun, 2), mostRuns))
	s.held.force(int64(min(fanIn, len(s.runs))) * bytesPerRun)
	for len(s.runs) > fanIn {
		if err := s.mergePass(ctx, fanIn); err != nil {
			return nil, err
		}
	}
	return &mergedTable{merger: newMerger(s.sorter, s.runs), ranks: ranks{sorter: s.sorter, skip: s.Offset}}, nil
}

// mergePass replaces each fanIn runs by one, in a new file.
func (s *sortedRuns) mergePass(ctx context.Context, fanIn int) error {
	file, err := spill.Create()
	if err != nil {
		return err
	}
	defer s.file.Close()
	s.file = file
	var longer []spill.Table
	for some := range slices.Chunk(s.runs, fanIn) {
		run := spill.Table{File: file}
		if err := s.mergeInto(ctx, &run, newMerger(s.sorter, some)); err != nil {
			return err
		}
		longer = append(longer, run)
	}
	s.runs = longer
	return nil
}

func (s *sortedRuns) mergeInto(ctx context.Context, run *spill.Table, m *merger) error {
	for {
		b, rows, err := m.next(ctx)
		if b == nil || err != nil {
			return err
		}
		if err := s.write(run, b, rows); err != nil {
			return err
		}
	}
}

// cursor is how far a run has been merged.
type cursor struct {
	unread spill.Table
	batch  *vector.Batch // what is left of the block in hand
}

// merger merges sorted runs, about a block at a time.
type merger struct {
	*sorter
	cursors []*cursor
}

func newMerger(so *sorter, runs []spill.Table) *merger {
	m := &merger{sorter: so}
	for _, run := range runs {
		m.cursors = append(m.cursors, &cursor{unread: run, batch: &vector.Batch{}})
	}
	return m
}

// refill gives each run a block in hand, and drops those that have ended.
func (m *merger) refill() error {
	for _, c := range m.cursors {
		if c.batch.Rows > 0 || len(c.unread.Blocks) == 0 {
			continue
		}
		batch, err := c.unread.File.Read(c.unread.Blocks[0])
		if err != nil {
			return err
		}
		c.batch = batch
		c.unread.Blocks = c.unread.Blocks[1:]
	}
	m.cursors = slices.DeleteFunc(m.cursors, func(c *cursor) bool { return c.batch.Rows == 0 })
	return nil
}

// next returns the next rows and their order, or nil at the end. It takes all rows up to the end of
// the block that ends first: no unread row can come before those.
func (m *merger) next(ctx context.Context) (*vector.Batch, []int32, error) {
	if err := m.refill(); err != nil || len(m.cursors) == 0 {
		return nil, nil, err
	}
	bound := m.cursors[0].batch
	for _, c := range m.cursors[1:] {
		if m.compare(c.batch, bound)(int32(c.batch.Rows-1), int32(bound.Rows-1)) < 0 {
			bound = c.batch
		}
	}
	var taken []*vector.Batch
	for _, c := range m.cursors {
		compare := m.compare(c.batch, bound)
		n := sort.Search(c.batch.Rows, func(row int) bool { return compare(int32(row), int32(bound.Rows-1)) > 0 })
		if n > 0 {
			taken = append(taken, c.batch.Slice(0, n))
			c.batch = c.batch.Slice(n, c.batch.Rows)
		}
	}
	all := vector.Concat(len(bound.Columns), taken)
	rows, err := order.Sort(ctx, 1, m.keys, all.Columns[m.width:], all.Rows)
	if err == nil {
		err = ctx.Err()
	}
	return all, rows, err
}

// mergedTable is the end of a merge, as the source of a pipeline.
type mergedTable struct {
	ctx    context.Context
	merger *merger
	ranks  ranks
}

func (t *mergedTable) Scan(ctx context.Context) (table.Scan, error) {
	t.ctx = ctx
	return t, nil
}

func (t *mergedTable) Close() {}

func (t *mergedTable) Next() (table.Morsel, error) {
	for !t.ranks.done() {
		b, rows, err := t.merger.next(t.ctx)
		if b == nil || err != nil {
			return nil, err
		}
		rows = t.ranks.keep(b, rows)
		if len(rows) > 0 {
			return table.Picked(b, rows), nil
		}
	}
	return nil, nil
}
