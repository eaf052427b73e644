package pages

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// Reader reads one column chunk, front to back.
type Reader interface {
	// Read returns the given rows, counted from row from, of the n rows that start there. The vector
	// is valid until the next call.
	Read(from, n int, rows []int32) (*vector.Vector, error)
	Close()
}

// Properties returns those to open a file with, so that it is read a page at a time into reused buffers.
func Properties() *parquet.ReaderProperties {
	properties := parquet.NewReaderProperties(&buffers)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 4096
	return properties
}

// Open returns a reader for a chunk of a supported column, or nil if it has another encoding.
func Open(group *file.RowGroupReader, leaf int, t ir.Type) (Reader, error) {
	chunk, err := group.MetaData().ColumnChunk(leaf)
	if err != nil {
		return nil, err
	}
	known := []parquet.Encoding{parquet.Encodings.Plain, parquet.Encodings.PlainDict, parquet.Encodings.RLEDict, parquet.Encodings.RLE, parquet.Encodings.BitPacked}
	if slices.ContainsFunc(chunk.Encodings(), func(e parquet.Encoding) bool { return !slices.Contains(known, e) }) {
		return nil, nil
	}
	pages, err := group.GetColumnPageReader(leaf)
	if err != nil {
		return nil, err
	}
	column := group.MetaData().Schema.Column(leaf)
	return codecFor(column, t).reader(pageSource{pages: pages, optional: column.MaxDefinitionLevel() > 0}), nil
}

// pageSource is the part of a reader that does not depend on the type of the values.
type pageSource struct {
	pages    file.PageReader
	optional bool

	left    int // rows of the current page
	present runs
	coded   bool
	codes   runs
	values  []byte
}

func (p *pageSource) Close() { _ = p.pages.Close() } // It only returns buffers.

func (p *pageSource) start(page file.Page) error {
	data, levels := page.Data(), []byte(nil)
	switch page := page.(type) {
	case *file.DataPageV2:
		data = data[page.RepetitionLevelByteLen():]
		levels, data = data[:page.DefinitionLevelByteLen()], data[page.DefinitionLevelByteLen():]
	case *file.DataPageV1:
		if p.optional && page.DefinitionLevelEncoding() != parquet.Encodings.RLE {
			return errors.New("the NULL flags are in the long obsolete BIT_PACKED encoding")
		}
		if p.optional {
			end := 4 + int(binary.LittleEndian.Uint32(data))
			levels, data = data[4:end], data[end:]
		}
	}
	p.left, p.present, p.values, p.codes = int(page.NumValues()), runs{data: levels, width: 1}, data, runs{}
	encoding := parquet.Encoding(page.Encoding())
	if p.coded = encoding == parquet.Encodings.RLEDict || encoding == parquet.Encodings.PlainDict; p.coded && len(data) > 0 {
		p.codes = runs{data: data[1:], width: uint(data[0])}
	}
	if !p.coded && encoding != parquet.Encodings.Plain || p.codes.width > 32 {
		return fmt.Errorf("a page is not in the encoding that the file declares (%s)", encoding)
	}
	return nil
}

type reader[T vector.Element] struct {
	pageSource
	decode plain[T]
	dict   *vector.Vector
	at     int // the next row

	// The rows last decoded: all as codes, unless some page was plain.
	asCodes  bool
	rowCodes []int32
	all      vector.Vector
	nulls    []bool

	flags []int32
	out   vector.Vector
}

func (decode plain[T]) reader(p pageSource) Reader { return &reader[T]{pageSource: p, decode: decode} }

func (r *reader[T]) nextPage() (err error) {
	for r.left == 0 && err == nil {
		if !r.pages.Next() {
			return cmp.Or(r.pages.Err(), errors.New("the column has fewer values than the row group has rows"))
		}
		if page := r.pages.Page(); page.Type() == file.PageTypeDictionaryPage {
			r.dict, err = r.decode.all(page.Data(), int(page.NumValues()))
		} else {
			err = r.start(page)
		}
	}
	return err
}

func (r *reader[T]) Read(from, n int, rows []int32) (*vector.Vector, error) {
	for r.at < from {
		if err := r.nextPage(); err != nil {
			return nil, err
		}
		if r.left <= from-r.at {
			r.at, r.left = r.at+r.left, 0
		} else if err := r.advance(min(from-r.at, vector.BatchRows)); err != nil {
			return nil, err
		}
	}
	if err := r.advance(n); err != nil {
		return nil, err
	}
	if !r.asCodes {
		if r.all.Nulls = r.nulls; len(rows) == n {
			return &r.all, nil
		}
		r.out.Gather(&r.all, rows)
		return &r.out, nil
	}
	codes := r.rowCodes[:len(rows)]
	if len(rows) < n {
		vector.Take(codes, r.rowCodes, rows)
	}
	out := vector.Reset[T](&r.out, len(rows))
	if len(r.nulls) > 0 {
		vector.Take(r.out.Mask(), r.nulls, rows)
	}
	vector.Take(out, vector.Values[T](r.dict), codes)
	if r.out.Kind() == vector.Texts {
		r.out.Dict, r.out.Codes = r.dict, codes
	}
	return &r.out, nil
}

// advance decodes the next n rows.
func (r *reader[T]) advance(n int) error {
	r.at, r.asCodes, r.rowCodes, r.nulls = r.at+n, true, vector.Sized(r.rowCodes, n), r.nulls[:0]
	var values []T
	for done := 0; done < n; {
		if err := r.nextPage(); err != nil {
			return err
		}
		end := min(done+r.left, n)
		present, err := r.readNulls(done, end, n)
		if err != nil {
			return err
		}
		if r.asCodes && (!r.coded || r.dict == nil || r.dict.Len() == 0) {
			if r.asCodes, values = false, vector.Reset[T](&r.all, n); done > 0 {
				vector.Take(values, vector.Values[T](r.dict), r.rowCodes[:done])
			}
		}
		if err := r.readValues(values, done, end, present); err != nil {
			return err
		}
		r.left, done = r.left-(end-done), end
	}
	return nil
}

// readNulls reads the flags of rows [from, to) of n, and returns how many are not NULL.
func (r *reader[T]) readNulls(from, to, n int) (present int, err error) {
	if !r.optional || r.present.skipOnes(to-from) {
		return to - from, nil
	}
	r.flags, r.nulls = vector.Sized(r.flags, to-from), vector.Extended(r.nulls, n)
	err = r.present.read(r.flags)
	for i, flag := range r.flags {
		r.nulls[from+i] = flag == 0
		present += vector.Bit(flag != 0)
	}
	return present, err
}

func (r *reader[T]) readValues(values []T, from, to, present int) (err error) {
	codes := r.rowCodes[from:to]
	switch {
	case !r.coded:
		r.values, err = r.decode(values[from:from+present], r.values)
	case r.asCodes:
		if err = r.codes.read(codes[:present]); present < len(codes) {
			spread(codes, r.nulls[from:to], present)
		}
		return err
	case present > 0:
		err = r.codes.read(codes[:present])
		vector.Take(values[from:], vector.Values[T](r.dict), codes[:present])
	}
	if present < to-from {
		spread(values[from:to], r.nulls[from:to], present)
	}
	return err
}

// spread moves the first present values to the rows that are not NULL, and clears the others.
func spread[T any](values []T, nulls []bool, present int) {
	var zero T
	for i := len(values) - 1; i >= present; i-- {
		if nulls[i] {
			values[i] = zero
		} else {
			present--
			values[i] = values[present]
		}
	}
}
