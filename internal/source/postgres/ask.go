package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Question is a query for the server to answer with the DSN's role.
type Question struct {
	Text       string
	Parameters []ir.Value
	Zone       *time.Location // nil for UTC
	// Begin is told the columns of the answer, and what now() was for it, before its first row.
	Begin func(columns ir.Schema, now time.Time)
}

// Ask hands on the server's own answer. A value of a type that asapd lacks comes as a text. Each
// question has a connection to itself, so that nothing which it sets or locks outlasts it.
func (s *Server) Ask(ctx context.Context, q Question, yield func(*vector.Batch) error) error {
	select {
	case s.asking <- struct{}{}:
		defer func() { <-s.asking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	config := s.config.Copy()
	config.RuntimeParams["TimeZone"] = cmp.Or(q.Zone, time.UTC).String()
	config.RuntimeParams["DateStyle"] = "ISO, MDY"
	config.RuntimeParams["IntervalStyle"] = "postgres"
	config.RuntimeParams["extra_float_digits"] = "3"
	config.RuntimeParams["cursor_tuple_fraction"] = "1" // all rows will be fetched
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return s.explain(ctx, err)
	}
	defer conn.Close(context.WithoutCancel(ctx))
	// Once the transaction has run a query, it cannot be made to write.
	begun, err := conn.Exec(ctx, "BEGIN READ ONLY; SELECT pg_catalog.now()").ReadAll()
	if err != nil {
		return s.explain(ctx, err)
	}
	now, err := ir.ParseValue(string(begun[1].Rows[0][0]), ir.TimestampTZ.Type(), time.UTC)
	if err != nil {
		return err
	}
	// A cursor can only be a query, where a statement by itself could be one that a read-only transaction allows, such as COPY to a file.
	parameters, oids := encodeParameters(q.Parameters)
	if _, err := conn.ExecParams(ctx, "DECLARE answer NO SCROLL CURSOR FOR "+q.Text, parameters, oids, nil, nil).Close(); err != nil {
		return s.explain(ctx, err)
	}
	result := conn.ExecParams(ctx, "FETCH ALL FROM answer", nil, nil, nil, nil)
	if err := readAnswer(result, q, time.UnixMicro(now.Int), yield); err != nil {
		return err
	}
	_, err = result.Close()
	return s.explain(ctx, err)
}

func encodeParameters(values []ir.Value) (texts [][]byte, oids []uint32) {
	for _, v := range values {
		var text []byte
		if !v.Null {
			text = append([]byte{}, v.Output(time.UTC)...)
		}
		texts = append(texts, text)
		oids = append(oids, pgcatalog.TypeOf(v.Type).OID)
	}
	return texts, oids
}

func readAnswer(result *pgconn.ResultReader, q Question, now time.Time, yield func(*vector.Batch) error) error {
	var columns ir.Schema
	for _, field := range result.FieldDescriptions() {
		t := pgcatalog.TypeWithOID(field.DataTypeOID)
		if t.Kind == ir.Unknown || t.Kind == ir.Array {
			t = ir.Text.Type()
		}
		columns = append(columns, ir.Column{Name: field.Name, Type: t})
	}
	q.Begin(columns, now)
	var rows [][]ir.Value
	for result.NextRow() {
		row, err := parseRow(result.Values(), columns)
		if err != nil {
			return err
		}
		rows = append(rows, row)
		if len(rows) == vector.BatchRows {
			if err := yield(vector.FromRows(columns, rows)); err != nil {
				return err
			}
			rows = nil
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return yield(vector.FromRows(columns, rows))
}

func parseRow(cells [][]byte, columns ir.Schema) ([]ir.Value, error) {
	row := make([]ir.Value, len(cells))
	for i, cell := range cells {
		row[i] = ir.NullValue(columns[i].Type)
		if cell == nil {
			continue
		}
		value, err := ir.ParseValue(string(cell), columns[i].Type, time.UTC)
		if err != nil {
			return nil, sqlstate.FeatureNotSupported.Errorf("the column %s of PostgreSQL's answer cannot be read, so cast it to text: %v", columns[i].Name, err)
		}
		row[i] = value
	}
	return row, nil
}
