package growing

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/ir"
)

// Format is how a batch is written. Its value is the extension of such a file.
type Format string

// The formats.
const (
	NDJSON Format = ".ndjson"
	CSV    Format = ".csv"
	Arrow  Format = ".arrows"
)

// maxDecoded bounds a batch in memory, where a column that it leaves out takes room too.
const maxDecoded = 4 * MaxAppend

// decode reads a batch as rows of some columns. Without any, the batch decides them as a file would.
func decode(ctx context.Context, b Batch, columns ir.Schema) (s *segment, err error) {
	defer func() {
		if p := recover(); p != nil { // Arrow's way to report damage
			err = fmt.Errorf("the batch is damaged: %v", p)
		}
	}()
	s = &segment{Columns: columns}
	if b.Format == Arrow {
		return s, s.readArrow(ctx, b.Body)
	}
	if columns == nil {
		if err := asFile(ctx, b.Body, b.Format, func(p part) error { s.Columns = p.columns; return nil }); err != nil {
			return nil, err
		}
	}
	rows := &textRows{segment: s}
	read := rows.readCSV
	if b.Format == NDJSON {
		read = rows.readJSON
	}
	if err := read(bytes.TrimPrefix(b.Body, []byte("\xef\xbb\xbf"))); err != nil {
		return nil, err
	}
	return s, rows.flush()
}

// asFile lends a body to the readers of files.
func asFile(ctx context.Context, body []byte, format Format, use func(part) error) error {
	f, err := os.CreateTemp("", "asapd-*"+string(format))
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if _, err = f.Write(body); errors.Join(err, f.Close()) != nil {
		return errors.New("the batch cannot be written to the folder for temporary files")
	}
	p, err := openPart(ctx, f.Name())
	if err == nil {
		err = use(p)
	}
	if err != nil && !errors.Is(err, ErrTooLarge) {
		return errors.New(strings.ReplaceAll(err.Error(), f.Name(), "the batch"))
	}
	return err
}

func cellError(row int, column string, err error) error {
	return fmt.Errorf("row %d, column %.100q: %.300s", row, column, err.Error())
}

var (
	errNoColumn = errors.New("the table has no such column")
	errTwice    = errors.New("it is given twice")
	errNotText  = errors.New("it is not UTF-8 text, or has a NUL in it")
)

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// place finds a named column that is not among those given already.
func (s *segment) place(row int, name string, given []int) (int, error) {
	switch at := position(s.Columns, name); {
	case at < 0:
		return 0, cellError(row, name, errNoColumn)
	case slices.Contains(given, at):
		return 0, cellError(row, name, errTwice)
	default:
		return at, nil
	}
}

// textRows gathers the rows of a text format into batches.
type textRows struct {
	*segment
	pending [][]ir.Value
}

func (t *textRows) number() int { return t.Rows + len(t.pending) }

// start begins a row of NULLs.
func (t *textRows) start() (err error) {
	if len(t.pending) == vector.BatchRows {
		err = t.flush()
	}
	row := make([]ir.Value, len(t.Columns))
	for i, c := range t.Columns {
		row[i] = ir.NullValue(c.Type)
	}
	t.pending = append(t.pending, row)
	return err
}

func (t *textRows) set(column int, text string) (err error) {
	if !isText(text) {
		err = errNotText
	} else {
		t.pending[len(t.pending)-1][column], err = sql.ParseValue(text, t.Columns[column].Type)
	}
	if err != nil {
		return cellError(t.number(), t.Columns[column].Name, err)
	}
	return nil
}

func (t *textRows) flush() error {
	if len(t.pending) > 0 {
		t.add(vector.FromRows(t.Columns, t.pending))
	}
	if t.pending = t.pending[:0]; t.bytes > maxDecoded {
		return ErrTooLarge
	}
	return nil
}

func (t *textRows) readCSV(body []byte) error {
	r := csv.NewReader(bytes.NewReader(body))
	r.ReuseRecord, r.FieldsPerRecord = true, -1
	header, err := r.Read()
	if err != nil {
		return fmt.Errorf("the header: %w", err)
	}
	var places []int
	for _, name := range header {
		at, err := t.place(1, name, places)
		if err != nil {
			return err
		}
		places = append(places, at)
	}
	rest, line := body, 1
	quoted := func(field int) bool {
		at, column := r.FieldPos(field)
		for ; line < at; line++ {
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		}
		return column <= len(rest) && rest[column-1] == '"'
	}
	for {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err = errors.Join(err, t.start()); err != nil {
			return fmt.Errorf("row %d: %w", t.number(), err)
		}
		if len(record) != len(places) {
			name := t.Columns[places[min(len(record), len(places)-1)]].Name
			return cellError(t.number(), name, fmt.Errorf("the row has %d fields, and the header %d", len(record), len(places)))
		}
		for i, text := range record {
			if text == "" && (t.Columns[places[i]].Type.Kind != ir.Text || !quoted(i)) {
				continue
			}
			if err := t.set(places[i], text); err != nil {
				return err
			}
		}
	}
}

func (t *textRows) readJSON(body []byte) (err error) {
	var given []int
	for line := range strings.Lines(string(body)) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if err := t.start(); err != nil {
			return err
		}
		if line[0] != '{' || pgtext.CheckJSON(line) != nil {
			return fmt.Errorf("row %d is not a JSON object", t.number())
		}
		given = given[:0]
		gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
			var at int
			if at, err = t.place(t.number(), key.Str, given); err != nil {
				return false
			}
			if given = append(given, at); value.Type == gjson.String && t.Columns[at].Type.Kind != ir.JSON {
				err = t.set(at, value.Str)
			} else if value.Type != gjson.Null {
				err = t.set(at, value.Raw)
			}
			return err == nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
