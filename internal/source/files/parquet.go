package files

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/files/pages"
	"github.com/asapd/asapd/ir"
)

// parquetFile is a Parquet file. Its morsels are its row groups.
type parquetFile struct {
	*input
	meta   *metadata.FileMetaData
	schema ir.Schema
	leaves []int // of each column that is stored as its vector holds it; -1 for the others
	// bounds gives each row group's, for a column. The ends of each time range ask for them all.
	bounds []func() []*vector.Vector
}

func openParquet(in *input) (*parquetFile, error) {
	handle, err := in.seekable()
	if err != nil {
		return nil, err
	}
	defer func() { _ = handle.Close() }()
	r, err := file.NewParquetReader(handle)
	if err != nil {
		return nil, fmt.Errorf("the Parquet file is truncated, damaged or still being written: %w", err)
	}
	converter, err := pqarrow.NewFileReader(r, pqarrow.ArrowReadProperties{}, memory.NewGoAllocator())
	if err != nil {
		return nil, err
	}
	arrowSchema, err := converter.Schema()
	if err != nil {
		return nil, err
	}
	f := &parquetFile{input: in, meta: r.MetaData(), schema: columnsOf(arrowSchema)}
	for i, field := range converter.Manifest.Fields {
		leaf := -1
		if field.IsLeaf() {
			column := f.meta.Schema.Column(field.ColIndex)
			switch column.LogicalType().(type) { // The Arrow library takes these for bytes.
			case schema.IntervalLogicalType:
				f.schema[i].Type = ir.Interval.Type()
			case schema.JSONLogicalType:
				f.schema[i].Type = ir.JSON.Type()
			}
			if pages.Supports(column, f.schema[i].Type) {
				leaf = field.ColIndex
			}
		}
		f.leaves = append(f.leaves, leaf)
		f.bounds = append(f.bounds, sync.OnceValue(func() []*vector.Vector { return f.boundsOf(i) }))
	}
	return f, nil
}

func (f *parquetFile) columns() ir.Schema { return f.schema }
func (f *parquetFile) rowCount() int64    { return f.meta.NumRows }

// parquetScan shares one open file with its morsels. The first that is read opens it, and the last closes it.
type parquetScan struct {
	*parquetFile
	opening sync.Once
	handle  *os.File
	err     error
	users   atomic.Int32
	next    int
}

func (f *parquetFile) scan() (table.Scan, error) {
	s := &parquetScan{parquetFile: f}
	s.users.Store(1)
	return s, nil
}

// reader returns one with a position of its own, since workers cannot share one.
func (s *parquetScan) reader(properties *parquet.ReaderProperties) (*file.Reader, error) {
	section := io.NewSectionReader(s.handle, 0, s.meta.GetSourceFileSize())
	return file.NewParquetReader(section, file.WithMetadata(s.meta), file.WithReadProps(properties))
}

func (s *parquetScan) Close() {
	if s.users.Add(-1) == 0 && s.handle != nil {
		_ = s.handle.Close()
	}
}

func (s *parquetScan) Next() (table.Morsel, error) {
	if s.next == len(s.meta.RowGroups) {
		return nil, nil
	}
	s.users.Add(1)
	s.next++
	return &rowGroup{scan: s, number: s.next - 1, rows: int(s.meta.RowGroups[s.next-1].NumRows), readers: make([]columnReader, len(s.schema))}, nil
}

// columnReader reads one column of a row group, front to back.
type columnReader interface {
	// Read returns the given rows, counted from row from, of the n rows that start there.
	Read(from, n int, rows []int32) (*vector.Vector, error)
	Close()
}

type rowGroup struct {
	scan           *parquetScan
	number         int
	rows, from, to int
	readers        []columnReader // each opened when first read
}

func (g *rowGroup) Next() (int, error) {
	s := g.scan
	s.opening.Do(func() { s.handle, s.err = s.seekable() })
	if s.err != nil {
		return 0, inFile(s.path, s.err)
	}
	g.from, g.to = g.to, max(min(g.to+vector.BatchRows, g.rows), g.to)
	return g.to - g.from, nil
}

func (g *rowGroup) Close() {
	for _, r := range g.readers {
		if r != nil {
			r.Close()
		}
	}
	g.scan.Close()
}

func (g *rowGroup) Read(column int, rows []int32) (v *vector.Vector, err error) {
	if g.readers[column] == nil {
		g.readers[column], err = g.open(column)
	}
	if err == nil {
		v, err = g.readers[column].Read(g.from, g.to-g.from, rows)
	}
	if err != nil {
		return nil, fmt.Errorf("row group %d, near its row %d: %w", g.number+1, g.from+1, err)
	}
	return v, nil
}

func (g *rowGroup) open(column int) (columnReader, error) {
	f := g.scan
	if leaf := f.leaves[column]; leaf >= 0 {
		whole, err := f.reader(pages.Properties())
		if err != nil {
			return nil, err
		}
		if r, err := pages.Open(whole.RowGroup(g.number), leaf, f.schema[column].Type); r != nil || err != nil {
			return r, err
		}
	}
	if f.leaves[column] >= 0 && f.schema[column].Type.Kind == ir.Interval {
		return nil, errors.New("intervals are read only in the plain and dictionary encodings")
	}
	return g.openGeneral(column)
}

// generalReader leaves the rarer types and encodings to the Arrow library.
type generalReader struct {
	column *pqarrow.ColumnReader
	at     int
	json   bool   // the column is JSON in SQL
	leaves []bool // which of its leaves hold JSON text, which may come as bytes
	picked vector.Vector
}

func (g *rowGroup) openGeneral(column int) (columnReader, error) {
	heap := memory.NewGoAllocator() // Vectors point into the buffers.
	properties := parquet.NewReaderProperties(heap)
	properties.BufferedStreamEnabled = true
	r, err := g.scan.reader(properties)
	if err != nil {
		return nil, err
	}
	converter, err := pqarrow.NewFileReader(r, pqarrow.ArrowReadProperties{BatchSize: vector.BatchRows}, heap)
	if err != nil {
		return nil, err
	}
	leaves := appendLeaves(nil, converter.Manifest.Fields[column])
	readers, _, err := converter.GetFieldReaders(context.Background(), leaves, []int{g.number})
	if err != nil {
		return nil, err
	}
	general := &generalReader{column: readers[0], json: g.scan.schema[column].Type.Kind == ir.JSON}
	for _, leaf := range leaves {
		_, isJSON := g.scan.meta.Schema.Column(leaf).LogicalType().(schema.JSONLogicalType)
		general.leaves = append(general.leaves, isJSON)
	}
	return general, nil
}

func appendLeaves(leaves []int, field pqarrow.SchemaField) []int {
	if field.IsLeaf() {
		return append(leaves, field.ColIndex)
	}
	for _, child := range field.Children {
		leaves = appendLeaves(leaves, child)
	}
	return leaves
}

func (r *generalReader) Close() { r.column.Release() }

func (r *generalReader) convert(a arrow.Array) (*vector.Vector, error) {
	if r.json {
		return asJSON(a, r.leaves)
	}
	return fromArrow(a)
}

func (r *generalReader) Read(from, n int, rows []int32) (*vector.Vector, error) {
	for ; r.at < from; r.at += vector.BatchRows {
		if _, err := r.column.NextBatch(vector.BatchRows); err != nil {
			return nil, err
		}
	}
	chunks, err := r.column.NextBatch(int64(n))
	if err != nil {
		return nil, err
	}
	all := &vector.Vector{}
	for _, a := range chunks.Chunks() {
		part, err := r.convert(a)
		if err != nil {
			return nil, err
		}
		all.Append(part)
	}
	if r.at += n; all.Len() != n {
		return nil, errors.New("the column has fewer values than the row group has rows")
	}
	r.picked.Gather(all, rows)
	return &r.picked, nil
}

func (g *rowGroup) Bounds(column int) *vector.Vector { return g.scan.bounds[column]()[g.number] }

func (f *parquetFile) boundsOf(column int) []*vector.Vector {
	all := make([]*vector.Vector, len(f.meta.RowGroups))
	for group := range all {
		all[group], _ = f.statistics(group, column)
		if bounds := all[group]; bounds != nil && bounds.Kind() == vector.Floats {
			vector.Values[float64](bounds)[1] = math.NaN() // Writers leave NaN, the greatest value, out.
		}
	}
	return all
}

// statistics returns what the writer says of a column chunk: two bounds or nil, and how many NULLs.
func (f *parquetFile) statistics(group, column int) (bounds *vector.Vector, nulls int64) {
	if f.leaves[column] < 0 {
		return nil, 0
	}
	stats := f.meta.RowGroups[group].Columns[f.leaves[column]].GetMetaData().GetStatistics()
	if stats == nil {
		return nil, 0
	}
	// The older fields, min and max, are not used: writers disagreed on their order.
	ends := [][]byte{stats.MinValue, stats.MaxValue}
	if ends[0] == nil || ends[1] == nil {
		return nil, stats.GetNullCount()
	}
	descriptor := f.meta.Schema.Column(f.leaves[column])
	var plain []byte
	for _, end := range ends {
		if descriptor.PhysicalType() == parquet.Types.ByteArray {
			plain = binary.LittleEndian.AppendUint32(plain, uint32(len(end)))
		}
		plain = append(plain, end...)
	}
	bounds, err := pages.Plain(descriptor, f.schema[column].Type, plain, len(ends))
	if err != nil || bounds.Kind() == vector.Intervals || vector.Comparer(bounds, bounds)(0, 1) > 0 ||
		bounds.Kind() == vector.Floats && math.IsNaN(vector.Values[float64](bounds)[0]) {
		bounds = nil
	}
	return bounds, stats.GetNullCount()
}
