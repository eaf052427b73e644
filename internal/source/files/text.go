package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// layout is how a text file is cut into rows and cells.
type layout interface {
	whole(text string) int
	// rows reads a chunk. Where each row names its own columns, the known ones come first.
	rows(c *chunk, known []string) rowReader
}

type rowReader interface {
	// next returns a row, valid until the next call, and its line; line 0 after the last.
	next() (cells []cell, line int, err error)
	// columnNames returns the names of the cells of the rows so far.
	columnNames() []string
}

// ending says what to make of a last line without a line end.
type ending uint8

const (
	finished ending = iota // it is a row, and an error if it is cut short
	resting                // it is a row, unless it is cut short: the writer may go on
	writing                // it is not a row yet, unless nothing could be added to it
)

// textFile is a CSV or JSON file, or its later rows.
type textFile struct {
	*input
	layout      layout
	returnsOnly bool  // lines end with a carriage return alone
	resumable   bool  // its text is its bytes, so reading can start anywhere
	markBytes   int64 // of the byte-order mark
	layoutNotes notes

	from, to place
	survey   survey
	checksum uint32 // of the text up to to
	heldBack bool   // an unfinished row follows to
	openLine bool   // the last row could still be continued

	readings []reading // for each of the survey's columns, once a table has settled them
}

func openText(ctx context.Context, in *input, end ending) (*textFile, error) {
	f, err := sniffText(in, end)
	if err != nil {
		return nil, err
	}
	return f, f.surveyRest(ctx, end)
}

// sniffText works out a file's layout from its first lines.
func sniffText(in *input, end ending) (*textFile, error) {
	f := &textFile{input: in, from: startOfText, to: startOfText}
	if err := f.sniffBytes(); err != nil {
		return nil, err
	}
	firstLines := wholeLines
	if in.format == JSON { // which may be all on one line
		firstLines = func(text string) int { return len(text) }
	}
	chunks, err := f.chunks(startOfText, toTheEnd, firstLines)
	if err != nil {
		return nil, err
	}
	defer chunks.stream.close()
	head, err := chunks.next()
	if err != nil {
		return nil, err
	}
	if in.format == JSON {
		f.layout = sniffJSON(in.path, head.text)
		return f, nil
	}
	if err := in.checkText(&chunk{place: startOfText, text: head.text[:wholeLines(head.text)]}); err != nil {
		return nil, err
	}
	if end == writing {
		head.text = head.text[:wholeLines(head.text)]
	}
	f.layout, err = sniffCSV(in.path, head.text, &f.layoutNotes)
	return f, err
}

// sniffBytes finds how lines end, and how offsets in the text relate to those in the file.
func (f *textFile) sniffBytes() error {
	const mark = "\uFEFF"
	s, err := f.stream(0)
	if err != nil {
		return err
	}
	defer s.close()
	raw, _ := s.Peek(sniffBytes) // A read error comes again when the file is read in earnest.
	decoded, err := decodeText(bytes.NewReader(raw), f.encoding)
	if err != nil {
		return err
	}
	text, _ := io.ReadAll(decoded) // likewise
	returns, newlines := bytes.Count(text, []byte("\r")), bytes.Count(text, []byte("\n"))
	f.returnsOnly = returns > 1+2*newlines || returns == 1 && newlines == 0 && !bytes.HasSuffix(text, []byte("\r"))
	unmarked := bytes.TrimPrefix(raw, []byte(mark))
	f.markBytes = int64(len(raw) - len(unmarked))
	f.resumable = !f.compressed && f.encoding == "" && bytes.Equal(unmarked, text)
	return nil
}

func (f *textFile) rowCount() int64 { return f.survey.rows }

func (f *textFile) columns() ir.Schema {
	var columns ir.Schema
	for i, name := range f.survey.names {
		columns = append(columns, ir.Column{Name: name, Type: f.readings[i].typ})
	}
	return columns
}

func (f *textFile) scan() (table.Scan, error) {
	chunks, err := f.chunks(f.from, f.to.offset, f.layout.whole)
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
	if c.last && s.chunks.at != s.file.to { // it was cut or rewritten while it was read
		return nil, errChanged
	}
	width := len(s.file.readings)
	rows := s.file.layout.rows(c, slices.Clip(s.file.survey.names))
	return &textMorsel{file: s.file, rows: rows, cells: make([][]cell, width), out: vector.NewBatch(width)}, nil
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
		if len(cells) != len(m.cells) {
			return 0, &Error{Path: m.file.path, Line: line, Err: errChanged}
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
		Path: m.file.path, Line: m.lines[bad], Column: strconv.Quote(m.file.survey.names[column]),
		Err: fmt.Errorf("%s cannot be read as %s", excerpt(strings.TrimSpace(m.cells[column][bad].content())), r.typ),
	}
}
