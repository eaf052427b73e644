package growing

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/ir"
)

// maxDecoded bounds a batch in memory, where a column that it leaves out takes room too.
const maxDecoded = 4 * MaxAppend

// decode reads a batch as a file is read, and gives its rows some columns. Without any, the batch decides them.
func decode(ctx context.Context, b files.Batch, columns ir.Schema, room int64) (s *segment, notes []string, err error) {
	defer func() {
		if p := recover(); p != nil { // Arrow's way to report damage
			err = fmt.Errorf("the batch is damaged: %v", p)
		}
	}()
	if b.Format == files.ArrowStream {
		if err := checkArrow(ctx, b.Body); err != nil {
			return nil, nil, err
		}
	}
	source, err := files.OpenBatch(ctx, b, columns)
	if err != nil {
		return nil, nil, err
	}
	given := source.Columns()
	if len(columns) == 0 {
		columns = given
	}
	for _, c := range given {
		if files.Position(columns, c.Name) < 0 {
			return nil, nil, errors.New(strings.Join(append([]string{fmt.Sprintf("column %.100q: the table has no such column", c.Name)}, source.Notes()...), "; "))
		}
	}
	s = &segment{Columns: columns}
	err = part{rows: source, columns: given}.each(ctx, func(rows *vector.Batch) error {
		if room > 0 && s.bytes > room {
			return ErrNoRoom
		}
		return s.take(rows, given)
	})
	return s, source.Notes(), err
}

// take adds rows whose columns are some of the segment's, in any order and of any type.
func (s *segment) take(rows *vector.Batch, given ir.Schema) error {
	out := &vector.Batch{Rows: rows.Rows}
	for _, c := range s.Columns {
		at := files.Position(given, c.Name)
		if at < 0 {
			out.Columns = append(out.Columns, files.Nulls(c.Type, rows.Rows))
			continue
		}
		v, row, err := convert(rows.Columns[at], given[at].Type, c.Type)
		if err != nil {
			return fmt.Errorf("row %d, column %.100q: %.300s", s.Rows+row+1, c.Name, err.Error())
		}
		out.Columns = append(out.Columns, v)
	}
	s.add(out)
	if s.bytes > maxDecoded {
		return ErrTooLarge
	}
	return nil
}

// convert goes through text unless the type only widens, so that 1.5 is refused as an integer
// where a cast would round it. With an error it returns the row.
func convert(v *vector.Vector, from, to ir.Type) (*vector.Vector, int, error) {
	if v.Kind() == vector.Texts {
		for row, text := range vector.Values[string](v) {
			if !v.IsNull(row) && (!utf8.ValidString(text) || strings.Contains(text, "\x00")) {
				return nil, row, errors.New("it is not UTF-8 text, or has a NUL in it")
			}
		}
	}
	if from == to || from.Kind.IsTimestamp() && to.Kind.IsTimestamp() {
		return v, 0, nil
	}
	values := make([]ir.Value, v.Len())
	for row := range values {
		value := v.Value(row, from)
		if value.Null {
			values[row] = ir.NullValue(to)
			continue
		}
		if from.Kind.IsTimestamp() && to.Kind == ir.Date && value.Int%pgtime.Day != 0 {
			return nil, row, fmt.Errorf("%s has a time of day, and the column holds dates", engine.Text(value))
		}
		var err error
		values[row], err = sql.ParseValue(engine.Text(value), to)
		if err != nil {
			return nil, row, err
		}
	}
	return vector.FromValues(to, values...), 0, nil
}
