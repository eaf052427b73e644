package postgres

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// stream is a request's rows as they arrive. It starts when the first are asked for, so that a scan
// which waits for its turn holds no connection.
type stream struct {
	start   func()
	stop    context.CancelFunc
	batches chan *vector.Batch
	err     error // set before batches is closed
}

// Scan implements [table.Table].
func (r *request) Scan(ctx context.Context) (table.Scan, error) {
	if r.err != nil {
		return nil, r.err
	}
	ctx, stop := context.WithCancel(ctx)
	const ahead = 4
	s := &stream{stop: stop, batches: make(chan *vector.Batch, ahead)}
	s.start = func() {
		defer close(s.batches)
		s.err = r.read(ctx, func(b *vector.Batch) error {
			select {
			case s.batches <- b:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
	return s, nil
}

func (s *stream) Next() (table.Morsel, error) {
	if s.start != nil {
		go s.start()
		s.start = nil
	}
	b, more := <-s.batches
	if !more {
		return nil, s.err
	}
	return remote.MorselOf(b), nil
}

func (s *stream) Close() { s.stop() }

// read sends the request. For a state it goes piece by piece, each with the digests of the very rows that it gave.
func (r *request) read(ctx context.Context, yield func(*vector.Batch) error) error {
	t := r.table
	if r.times.IsEmpty() {
		return nil
	}
	if !t.pinned || t.ledger == nil {
		return t.server.with(ctx, func(conn *pgx.Conn) error { return copyRows(ctx, conn, r.String(), r.schema, yield) })
	}
	for _, piece := range t.pieces(r.times) {
		err := t.server.with(ctx, func(conn *pgx.Conn) error {
			return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(pgx.Tx) error {
				return r.readPiece(ctx, conn, piece, yield)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readPiece runs within one snapshot. Without the digests, a row that came and went between two inspections would stay in a state.
func (r *request) readPiece(ctx context.Context, conn *pgx.Conn, piece remote.Times, yield func(*vector.Batch) error) error {
	pulse, err := readPulse(ctx, conn)
	if err != nil {
		return err
	}
	if !r.table.ledger.isSettledAt(pulse) {
		if err := r.table.compare(ctx, conn, piece); err != nil {
			return err
		}
	}
	return copyRows(ctx, conn, r.within(piece.Intersect(r.times)), r.schema, yield)
}

func copyRows(ctx context.Context, conn *pgx.Conn, query string, schema ir.Schema, yield func(*vector.Batch) error) error {
	rows := &copyDecoder{schema: schema, yield: yield}
	_, err := conn.PgConn().CopyTo(ctx, rows, "COPY ("+query+") TO STDOUT (FORMAT binary)")
	if err := cmp.Or(rows.err, err); err != nil {
		return err
	}
	return rows.flush()
}

// copyDecoder turns binary COPY into batches. The server sends each row as one message, and so as one write.
type copyDecoder struct {
	schema ir.Schema
	yield  func(*vector.Batch) error
	begun  bool
	batch  *vector.Batch
	err    error
}

// copyHeader is the length of the signature, the flags and the empty extension that come before the first row.
const copyHeader = 19

var errMalformed = sqlstate.InternalError.Errorf("a row of COPY is not what was asked for")

// Write takes the rest without a word after a failure. To refuse it would cost the connection.
func (d *copyDecoder) Write(message []byte) (int, error) {
	if d.err == nil {
		d.err = d.addMessage(message)
	}
	return len(message), nil
}

func (d *copyDecoder) addMessage(message []byte) (err error) {
	defer func() {
		if recover() != nil { // a field is shorter than it says
			err = errMalformed
		}
	}()
	row := message
	if !d.begun {
		row = row[copyHeader:]
		d.begun = true
	}
	switch fields := int(int16(binary.BigEndian.Uint16(row))); fields {
	case -1: // the end
		return nil
	case len(d.schema):
		return d.addRow(row[2:])
	}
	return errMalformed
}

func (d *copyDecoder) addRow(fields []byte) error {
	if d.batch == nil {
		d.batch = &vector.Batch{}
		for _, c := range d.schema {
			column := vector.New(vector.KindOfType(c.Type))
			column.Resize(vector.BatchRows)
			d.batch.Columns = append(d.batch.Columns, column)
		}
	}
	for i, column := range d.batch.Columns {
		length := int32(binary.BigEndian.Uint32(fields))
		fields = fields[4:]
		if length < 0 {
			column.SetNull(d.batch.Rows)
			continue
		}
		if err := decode(column, d.batch.Rows, d.schema[i].Type, fields[:length:length]); err != nil {
			return sqlstate.FeatureNotSupported.Errorf("a value cannot be read: %v", err)
		}
		fields = fields[length:]
	}
	d.batch.Rows++
	if d.batch.Rows == vector.BatchRows {
		return d.flush()
	}
	return nil
}

func (d *copyDecoder) flush() error {
	if d.batch == nil {
		return nil
	}
	full := d.batch.Slice(0, d.batch.Rows)
	d.batch = nil
	return d.yield(full)
}
