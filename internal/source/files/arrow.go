package files

import (
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// arrowFile is an Arrow IPC file or stream.
type arrowFile struct {
	*input
	schema ir.Schema
	rows   int64
}

func openArrow(in *input) (*arrowFile, error) {
	f, check := &arrowFile{input: in}, checkFileSchema
	if in.format == ArrowStream {
		check = checkStreamSchema
	}
	if err := check(in); err != nil {
		return nil, err
	}
	s, err := f.records()
	if err != nil {
		return nil, err
	}
	defer s.Close()
	f.schema = columnsOf(s.schema)
	first, err := s.read()
	if first != nil {
		var bytes uint64
		for _, column := range first.Columns() {
			bytes += column.Data().SizeInBytes()
		}
		f.rows = first.NumRows() * max(in.size()/int64(bytes+1), 1)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return f, err
}

func (f *arrowFile) columns() ir.Schema        { return f.schema }
func (f *arrowFile) rowCount() int64           { return f.rows }
func (f *arrowFile) scan() (table.Scan, error) { return f.records() }

type arrowScan struct {
	file   *arrowFile
	schema *arrow.Schema
	read   func() (arrow.RecordBatch, error)
	close  func()

	columns []arrow.Array
	at, end int
}

func (f *arrowFile) records() (*arrowScan, error) {
	heap := ipc.WithAllocator(memory.NewGoAllocator()) // Vectors point into the buffers.
	if f.format == ArrowStream {
		s, err := f.stream(0)
		if err != nil {
			return nil, err
		}
		r, err := ipc.NewReader(s.Reader, heap)
		if err != nil {
			s.close()
			return nil, err
		}
		return &arrowScan{file: f, schema: r.Schema(), read: r.Read, close: s.close}, nil
	}
	file, err := f.seekable()
	if err != nil {
		return nil, err
	}
	r, err := ipc.NewFileReader(file, heap)
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("the Arrow file is truncated or damaged: %w", err)
	}
	return &arrowScan{file: f, schema: r.Schema(), read: r.Read, close: func() { _ = file.Close() }}, nil
}

func (s *arrowScan) Close() { s.close() }

func (s *arrowScan) Next() (table.Morsel, error) {
	const morselRows = 32 * vector.BatchRows
	for s.at == s.end {
		record, err := s.read()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a message cut short.
			return nil, nil
		}
		if errors.Is(err, io.EOF) {
			err = errTruncated
		}
		if err != nil {
			return nil, err
		}
		record.Retain()
		s.columns, s.at, s.end = record.Columns(), 0, int(record.NumRows())
	}
	columns, start := s.columns, s.at
	s.at = min(start+morselRows, s.end)
	return table.Sliced(s.at-start, func(column, from, to int) (*vector.Vector, error) {
		return fromArrow(array.NewSlice(columns[column], int64(start+from), int64(start+to)))
	}), nil
}
