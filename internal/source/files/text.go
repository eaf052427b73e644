package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// inferBytes is how much of a table's text its types are taken from, beside the start of each file.
// Tests lower it.
var inferBytes int64 = 64 << 20

// layout is how a text file is cut into rows and cells.
type layout interface {
	whole(text string) int
	rows(c *chunk) rowReader
	columnNames() []string
}

type rowReader interface {
	// next returns a row, valid until the next call, and its line; line 0 after the last.
	next() (cells []cell, line int, err error)
}

// textFile is a CSV or JSON file.
type textFile struct {
	*input
	layout   layout
	readings []reading // for each of the file's columns
	rows     int64     // estimated from the size, if not all were seen
}

// inference gathers the evidence of all the text files of a table, by column name.
type inference struct {
	columns map[string]*evidence
	budget  int64
	notes   *notes
}

func (inf *inference) open(ctx context.Context, in *input) (*textFile, error) {
	f := &textFile{input: in}
	chunks, err := newChunker(in, wholeLines)
	if err != nil {
		return nil, err
	}
	defer chunks.stream.close()
	// Where a record ends depends on the layout, which is told from the first chunk's lines.
	var sniffErr error
	chunks.whole = func(text string) int {
		if f.layout == nil {
			head := chunk{text: text[:wholeLines(text)], line: 1}
			if head.text == "" && in.format == formatCSV {
				return 0
			}
			if sniffErr = chunks.repair(&head); sniffErr == nil {
				sniffErr = f.sniff(head.text, text, inf.notes)
			}
			if sniffErr != nil {
				return len(text)
			}
		}
		return f.layout.whole(text)
	}
	empty := 0
	for ctx.Err() == nil {
		c, err := chunks.next()
		if err == nil && sniffErr == nil && f.layout == nil {
			err = f.sniff(c.text, c.text, inf.notes)
		}
		if err = errors.Join(sniffErr, err); err != nil {
			return nil, err
		}
		if c.legacy {
			inf.notes.add(in.path, 0, "", "the file is not UTF-8, and is read as Windows-1252")
		}
		rows := f.layout.rows(c)
		if err := inf.observe(f, rows); err != nil {
			return nil, err
		}
		if csv, ok := rows.(*csvRows); ok {
			empty += csv.empty
		}
		if inf.budget -= int64(len(c.text)); c.last || inf.budget <= 0 {
			f.finish(chunks, empty, inf.notes)
			return f, nil
		}
	}
	return nil, ctx.Err()
}

func (f *textFile) sniff(lines, head string, notes *notes) error {
	if f.format == formatJSON {
		f.layout = sniffJSON(f.path, head)
		return nil
	}
	d, err := sniffCSV(f.path, lines, notes)
	if err == nil {
		f.layout = d
	}
	return err
}

func (f *textFile) finish(chunks *chunker, empty int, notes *notes) {
	if empty > 0 {
		notes.add(f.path, 0, "", fmt.Sprintf("empty rows are skipped (%d)", empty))
	}
	if l, ok := f.layout.(*jsonLayout); ok {
		l.settled = true
	}
	if at, err := chunks.stream.file.Seek(0, io.SeekCurrent); err == nil && at > 0 && !chunks.done {
		f.rows = int64(float64(f.rows) * float64(f.info.Size()) / float64(at))
	}
}

func (inf *inference) observe(f *textFile, rows rowReader) error {
	var columns []*evidence
	for {
		cells, line, err := rows.next()
		if err != nil {
			return err
		}
		for _, name := range f.layout.columnNames()[len(columns):] {
			columns = append(columns, inf.column(name, f.layout))
		}
		if line == 0 {
			return nil
		}
		f.rows++
		for i, c := range cells {
			columns[i].add(c, f.path, line)
		}
	}
}

func (inf *inference) column(name string, l layout) *evidence {
	e := inf.columns[name]
	if e == nil {
		e = &evidence{}
		inf.columns[name] = e
	}
	if d, ok := l.(*dialect); ok {
		e.commaSeparated, e.semicolons = e.commaSeparated || d.separator == ',', e.semicolons || d.separator == ';'
	}
	return e
}

// settle decides each column once, for all the files.
func (inf *inference) settle(files []*textFile) {
	var h habits
	for _, e := range inf.columns {
		h.learn(e)
	}
	decided := map[string]reading{}
	for _, f := range files {
		for _, name := range f.layout.columnNames() {
			if _, ok := decided[name]; !ok {
				decided[name] = inf.columns[name].decide(name, h, inf.notes)
			}
			f.readings = append(f.readings, decided[name])
		}
	}
}

func (f *textFile) rowCount() int64 { return f.rows }

func (f *textFile) columns() ir.Schema {
	var columns ir.Schema
	for i, name := range f.layout.columnNames() {
		columns = append(columns, ir.Column{Name: name, Type: f.readings[i].typ})
	}
	return columns
}

func (f *textFile) scan() (table.Scan, error) {
	chunks, err := newChunker(f.input, f.layout.whole)
	return &textScan{f, chunks}, err
}

type textScan struct {
	file   *textFile
	chunks *chunker
}

func (s *textScan) Close() { s.chunks.stream.close() }

func (s *textScan) Next() (table.Morsel, error) {
	c, err := s.chunks.next()
	if c == nil || err != nil {
		return nil, err
	}
	width := len(s.file.readings)
	return &textMorsel{file: s.file, rows: s.file.layout.rows(c), cells: make([][]cell, width), out: vector.NewBatch(width)}, nil
}

type textMorsel struct {
	file  *textFile
	rows  rowReader
	cells [][]cell // by column
	lines []int
	out   *vector.Batch
}

func (m *textMorsel) Bounds(int) *vector.Vector { return nil }
func (m *textMorsel) Close()                    {}

func (m *textMorsel) Next() (int, error) {
	const maxCells = 64 * vector.BatchRows
	m.lines = m.lines[:0]
	for i := range m.cells {
		m.cells[i] = m.cells[i][:0]
	}
	for len(m.lines) < vector.BatchRows && len(m.lines)*len(m.cells) < maxCells {
		cells, line, err := m.rows.next()
		if line == 0 || err != nil {
			return len(m.lines), err
		}
		m.lines = append(m.lines, line)
		for i, c := range cells {
			m.cells[i] = append(m.cells[i], c)
		}
	}
	return len(m.lines), nil
}

func (m *textMorsel) Read(column int, rows []int32) (*vector.Vector, error) {
	r, out := m.file.readings[column], m.out.Column(column)
	bad := r.convert(out, m.cells[column], rows)
	if bad < 0 {
		return out, nil
	}
	return nil, &Error{
		Path: m.file.path, Line: m.lines[bad], Column: strconv.Quote(m.file.layout.columnNames()[column]),
		Err: fmt.Errorf("%s is not a %s, as the column is in the table's first %d MiB: correct it, or move the row to the top",
			excerpt(m.cells[column][bad].content()), r.typ, inferBytes>>20),
	}
}
