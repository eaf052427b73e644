package pgwire

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// portal is a statement with its parameters.
type portal struct {
	*statement
	values  []ir.Value
	formats []int16

	held      *heldRows // nil until it has run
	options   int32     // of a cursor
	committed bool      // it is a cursor that has outlived its transaction
}

// binaryAt reads a list of formats, which is empty for all text and has one entry for all alike.
func binaryAt(formats []int16, i int) bool {
	return len(formats) > 0 && formats[min(i, len(formats)-1)] == pgproto3.BinaryFormat
}

func checkFormats(formats []int16, n int, what string) error {
	if len(formats) > 1 && len(formats) != n || slices.ContainsFunc(formats, func(f int16) bool { return f != 0 && f != 1 }) {
		return protocolViolation.Errorf("the bind message's formats do not fit its %d %s", n, what)
	}
	return nil
}

func (c *session) extended(ctx context.Context, message pgproto3.FrontendMessage) error {
	switch m := message.(type) {
	case *pgproto3.Parse:
		return c.parse(ctx, m)
	case *pgproto3.Bind:
		return c.bind(m)
	case *pgproto3.Describe:
		p, err := c.find(m.ObjectType, m.Name)
		if err != nil {
			return err
		}
		if m.ObjectType == 'S' {
			c.wire.Send(&pgproto3.ParameterDescription{ParameterOIDs: p.oids})
		}
		c.describe(p)
	case *pgproto3.Execute:
		p, err := c.find('P', m.Portal)
		if err != nil {
			return err
		}
		return c.execute(ctx, p, int(m.MaxRows))
	case *pgproto3.Close:
		if m.ObjectType == 'S' {
			delete(c.statements, m.Name)
		} else {
			c.closePortal(m.Name)
		}
		c.wire.Send(&pgproto3.CloseComplete{})
	}
	return nil
}

func (c *session) find(kind byte, name string) (*portal, error) {
	switch {
	case kind == 'S' && c.statements[name] != nil:
		return &portal{statement: c.statements[name]}, nil
	case kind == 'S':
		return nil, invalidStatementName.Errorf("prepared statement %.100q does not exist", name)
	case c.portals[name] == nil:
		return nil, invalidCursorName.Errorf("portal %.100q does not exist", name)
	}
	return c.portals[name], nil
}

func (c *session) parse(ctx context.Context, m *pgproto3.Parse) error {
	delete(c.statements, "")
	switch {
	case c.statements[m.Name] != nil:
		return duplicateStatement.Errorf("prepared statement %.100q already exists", m.Name)
	case len(c.statements) >= maxNamed:
		return sqlstate.ProgramLimitExceeded.Errorf("a connection may have %d prepared statements", maxNamed)
	}
	st, err := c.prepareText(ctx, m.Query, m.ParameterOIDs)
	if err == nil {
		c.statements[m.Name] = st
		c.wire.Send(&pgproto3.ParseComplete{})
	}
	return err
}

// prepareText reads a text of at most one statement.
func (c *session) prepareText(ctx context.Context, text string, oids []uint32) (*statement, error) {
	statements, err := split(text)
	switch {
	case err != nil:
		return nil, err
	case len(statements) > 1:
		return nil, sqlstate.SyntaxError.Errorf("cannot insert multiple commands into a prepared statement")
	case len(statements) == 0:
		return &statement{}, nil
	}
	return c.prepare(ctx, text, statements[0], oids)
}

func (c *session) checkNewPortal(name string) error {
	switch {
	case c.portals[name] != nil:
		return duplicateCursor.Errorf("portal %.100q already exists", name)
	case len(c.portals) >= maxNamed:
		return sqlstate.ProgramLimitExceeded.Errorf("a connection may have %d portals", maxNamed)
	}
	return nil
}

func (c *session) bind(m *pgproto3.Bind) error {
	c.closePortal("")
	p, err := c.find('S', m.PreparedStatement)
	if err != nil {
		return err
	}
	if err := c.checkNewPortal(m.DestinationPortal); err != nil {
		return err
	}
	if len(m.Parameters) != len(p.oids) {
		return protocolViolation.Errorf("bind message supplies %d parameters, but the prepared statement requires %d", len(m.Parameters), len(p.oids))
	}
	if err := checkFormats(m.ParameterFormatCodes, len(p.oids), "parameters"); err != nil {
		return err
	}
	if err := checkFormats(m.ResultFormatCodes, len(p.names), "columns"); err != nil {
		return err
	}
	for i, data := range m.Parameters {
		v, err := decode(c.types, data, binaryAt(m.ParameterFormatCodes, i), p.oids[i], p.parameters[i], c.settings.zone())
		if err != nil {
			return fmt.Errorf("parameter $%d: %w", i+1, err)
		}
		p.values = append(p.values, v)
	}
	p.formats = slices.Clone(m.ResultFormatCodes)
	c.portals[m.DestinationPortal] = p
	c.wire.Send(&pgproto3.BindComplete{})
	return nil
}

func (c *session) describe(p *portal) {
	if p.names == nil {
		c.wire.Send(&pgproto3.NoData{})
		return
	}
	fields := make([]pgproto3.FieldDescription, len(p.names))
	for i, name := range p.names {
		t := pgcatalog.TypeOf(p.columns[i].Type)
		fields[i] = pgproto3.FieldDescription{
			Name: []byte(name), DataTypeOID: t.OID, DataTypeSize: t.Size, TypeModifier: -1, Format: int16(vector.Bit(binaryAt(p.formats, i))),
		}
	}
	c.wire.Send(&pgproto3.RowDescription{Fields: fields})
}

// execute sends a portal's rows, or with a limit only so many.
func (c *session) execute(ctx context.Context, p *portal, limit int) error {
	if p.run == nil {
		c.wire.Send(&pgproto3.EmptyQueryResponse{})
		return nil
	}
	if c.status == failed && !p.ends {
		return errFailed
	}
	rollsBack := p.tag == "COMMIT" && c.status == failed
	sent := 0
	zone := c.settings.zone()
	suspended, err := c.runPortal(ctx, p, limit, func(b *vector.Batch) error {
		for row := range b.Rows {
			cells, err := c.encodeRow(p, b, row, zone)
			if err != nil {
				return err
			}
			c.wire.Send(&pgproto3.DataRow{Values: cells})
		}
		sent += b.Rows
		return c.flush()
	})
	tag := p.tag
	switch {
	case err != nil:
		return err
	case suspended:
		c.wire.Send(&pgproto3.PortalSuspended{})
		return nil
	case rollsBack:
		tag = "ROLLBACK"
	case tag == "SELECT" || tag == "FETCH":
		tag = fmt.Sprint(tag, " ", sent)
	}
	c.wire.Send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	return nil
}

// runPortal hands on a portal's next rows, and reports whether the limit has left some.
func (c *session) runPortal(ctx context.Context, p *portal, limit int, rows yield) (suspended bool, err error) {
	if p.held == nil && limit <= 0 {
		p.held = newHeldRows(c.server.Service.Pool())
		return false, p.run(ctx, p.values, rows)
	}
	if p.held == nil {
		if err := c.hold(ctx, p); err != nil {
			return false, err
		}
	}
	if limit <= 0 {
		limit = math.MaxInt
	}
	err = p.held.send(p.held.step(limit), rows)
	return p.held.at < p.held.rows, err
}

func (c *session) encodeRow(p *portal, b *vector.Batch, row int, zone *time.Location) ([][]byte, error) {
	cells := make([][]byte, len(p.columns))
	for i, column := range p.columns {
		cell, err := encode(c.types, b.Columns[i].Value(row, column.Type), binaryAt(p.formats, i), zone)
		if err != nil {
			return nil, err
		}
		cells[i] = cell
	}
	return cells, nil
}
