package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// request is a query to the server, as a table of the engine's. Each scan sends it again.
type request struct {
	chsql.Select
	table  *Table
	schema ir.Schema
	fields []field
}

// field is one column of a request's rows, which may be sent as several.
type field struct {
	typ  ir.Type
	sent []string
	// reader returns where one scan puts what is sent for a row, and what makes the value of that.
	reader func() (into []any, value func(context.Context) (ir.Value, error))
}

func (t *Table) request(where []string) *request {
	return &request{Select: chsql.Select{From: t.From, Where: slices.Concat(t.guard, where)}, table: t}
}

// Columns implements [remote.Request].
func (r *request) Columns() ir.Schema { return r.schema }

func (r *request) add(f field) ir.Expr {
	r.Select.Columns = append(r.Select.Columns, f.sent...)
	r.fields = append(r.fields, f)
	r.schema = append(r.schema, ir.Column{Type: f.typ})
	return r.schema.Ref(len(r.schema) - 1)
}

// wire is the types in which values are sent.
type wire interface{ int64 | float64 | string }

// sentAs returns the ClickHouse type that a value is sent in. Wide numbers travel as their digits.
func sentAs(t ir.Type) string {
	if t.Kind == ir.Numeric {
		return "String"
	}
	held := chsql.Held(t)
	if other := map[string]string{"UInt8": "Int64", "Int128": "String"}[held]; other != "" {
		return other
	}
	return held
}

func valueOf[T wire](sent T, t ir.Type) (ir.Value, error) {
	v := ir.Value{Type: t}
	switch sent := any(sent).(type) {
	case int64:
		if v.Int = sent; t.Kind == ir.Decimal {
			v.High = sent >> 63
		}
	case float64:
		v.Float = sent
	case string:
		if t.Kind == ir.Numeric {
			return ir.ParseValue(sent, t, time.UTC)
		}
		if t.Kind == ir.Decimal {
			digits, err := pgtext.ParseFixed(sent, int(t.Precision), 0)
			if err != nil {
				return v, err
			}
			return ir.DecimalValue(t, digits), nil
		}
		if v.Text = sent; !utf8.ValidString(sent) {
			return v, sqlstate.CharacterNotInRepertoire.Errorf("the text %.60q is not UTF-8", sent)
		}
	}
	return v, nil
}

func scalar(t chsql.Term) field {
	as := sentAs(t.Type)
	f := map[string]func(ir.Type) field{"Int64": nullable[int64], "Float64": nullable[float64], "String": nullable[string]}[as](t.Type)
	f.sent = []string{"CAST(" + t.SQL + " AS Nullable(" + as + "))"}
	return f
}

func nullable[T wire](t ir.Type) field {
	return field{typ: t, reader: func() ([]any, func(context.Context) (ir.Value, error)) {
		var sent *T
		return []any{&sent}, func(context.Context) (ir.Value, error) {
			if sent == nil {
				return ir.NullValue(t), nil
			}
			value := *sent
			sent = nil
			return valueOf(value, t)
		}
	}}
}

// Scan implements [table.Table].
func (r *request) Scan(ctx context.Context) (table.Scan, error) {
	c, err := r.table.source.query(ctx, r.String())
	if err != nil {
		return nil, err
	}
	s := &stream{cursor: c, schema: r.schema}
	for _, f := range r.fields {
		into, value := f.reader()
		s.into, s.values = append(s.into, into...), append(s.values, value)
	}
	if len(s.into) == 0 {
		s.into = []any{new(uint8)} // a SELECT has at least one column
	}
	return s, nil
}

// stream turns a request's rows into batches as they arrive.
type stream struct {
	*cursor
	schema ir.Schema
	into   []any
	values []func(context.Context) (ir.Value, error)
	ended  bool
}

func (s *stream) Close() { s.close() }

func (s *stream) Next() (table.Morsel, error) {
	b, err := s.batch()
	if b.Rows == 0 || err != nil {
		return nil, err
	}
	return remote.MorselOf(b), nil
}

// batch returns no rows only at the end.
func (s *stream) batch() (*vector.Batch, error) {
	b := &vector.Batch{}
	for _, c := range s.schema {
		b.Columns = append(b.Columns, vector.New(vector.KindOfType(c.Type)))
		b.Columns[len(b.Columns)-1].Resize(vector.BatchRows)
	}
	for ; !s.ended && b.Rows < vector.BatchRows; b.Rows++ {
		more, err := s.next(s.into...)
		if s.ended = !more; err != nil {
			return b, err
		} else if s.ended {
			break
		}
		for i, value := range s.values {
			v, err := value(s.ctx)
			if err != nil {
				return b, fmt.Errorf("table %s: %w", s.source.Declared.Name, err)
			}
			b.Columns[i].Set(b.Rows, v)
		}
	}
	return b.Slice(0, b.Rows), nil
}
