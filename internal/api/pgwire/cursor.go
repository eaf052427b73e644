package pgwire

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// The options of DECLARE, as the parser gives them.
const (
	binaryCursor = 0x01
	noScroll     = 0x04
	withHold     = 0x20
)

// heldRows are the rows of a portal that is read in parts, as a cursor is.
type heldRows struct {
	vector.Batch
	bytes int64
	at    int // the row that was read last, from 1; 0 is before the first, and Rows+1 after the last
}

// hold runs a portal's statement to its end and keeps the rows.
func (c *session) hold(ctx context.Context, p *portal) error {
	room := int64(maxHeld)
	for _, other := range c.portals {
		if other.held != nil {
			room -= other.held.bytes
		}
	}
	held := &heldRows{}
	err := p.run(ctx, p.values, func(b *vector.Batch) error {
		held.bytes += held.Append(b)
		if held.bytes > room {
			return sqlstate.ProgramLimitExceeded.Errorf("rows that are fetched in parts may take %d MiB in a connection; fetch them at once", maxHeld>>20)
		}
		return nil
	})
	if err == nil {
		p.held = held
	}
	return err
}

// step moves by a number of rows, backward if it is negative, and returns those that it reaches.
func (h *heldRows) step(count int) []int32 {
	if count == 0 {
		return h.jump(h.at)
	}
	direction := min(max(count, -1), 1)
	var rows []int32
	for ; count != 0; count -= direction {
		reached := h.jump(h.at + direction)
		if reached == nil {
			break
		}
		rows = append(rows, reached...)
	}
	return rows
}

// jump moves to a row, and returns it if there is one.
func (h *heldRows) jump(to int) []int32 {
	h.at = min(max(to, 0), h.Rows+1)
	if h.at == 0 || h.at > h.Rows {
		return nil
	}
	return []int32{int32(h.at - 1)}
}

func (h *heldRows) fetch(f *pg.FetchStmt) []int32 {
	count := int(min(max(f.HowMany, -math.MaxInt32), math.MaxInt32))
	switch {
	case f.Direction == pg.FetchDirection_FETCH_FORWARD:
		return h.step(count)
	case f.Direction == pg.FetchDirection_FETCH_BACKWARD:
		return h.step(-count)
	case f.Direction == pg.FetchDirection_FETCH_RELATIVE:
		return h.jump(h.at + count)
	case count < 0:
		return h.jump(h.Rows + 1 + count)
	}
	return h.jump(count)
}

// send hands some of the rows on, a batch at a time.
func (h *heldRows) send(rows []int32, to yield) error {
	for part := range slices.Chunk(rows, vector.BatchRows) {
		b := &vector.Batch{}
		b.Gather(&h.Batch, part)
		if err := to(b); err != nil {
			return err
		}
	}
	return nil
}

func (c *session) prepareDeclare(ctx context.Context, text string, tokens []token, oids []uint32) (*statement, error) {
	start := indexOf(tokens, "for") + 1
	if start == 0 || start == len(tokens) {
		return nil, sqlstate.SyntaxError.Errorf("write DECLARE name CURSOR FOR query")
	}
	parsed, err := parseCommand(textOfTokens(text, tokens[:start]) + " SELECT")
	if err != nil {
		return nil, err
	}
	declared := parsed.GetDeclareCursorStmt()
	q, err := c.prepareQuery(ctx, text, tokens[start:], oids)
	if err != nil {
		return nil, err
	}
	return q.described(&statement{tag: "DECLARE CURSOR", run: func(ctx context.Context, values []ir.Value, _ yield) error {
		if c.status == idle && declared.Options&withHold == 0 {
			return noTransaction.Errorf("DECLARE CURSOR can only be used in transaction blocks")
		}
		if err := c.checkNewPortal(declared.Portalname); err != nil {
			return err
		}
		p := &portal{statement: q.selection(), values: values, options: declared.Options}
		if err := c.hold(ctx, p); err != nil {
			return err
		}
		c.portals[declared.Portalname] = p
		return nil
	}}), nil
}

// prepareFetch reads FETCH or MOVE.
func (c *session) prepareFetch(f *pg.FetchStmt) (*statement, error) {
	described, err := c.find('P', f.Portalname)
	if err != nil {
		return nil, err
	}
	st := &statement{tag: "MOVE"}
	if !f.Ismove {
		st = &statement{tag: "FETCH", names: described.names, columns: described.columns, binary: described.options&binaryCursor != 0}
	}
	st.run = func(ctx context.Context, _ []ir.Value, rows yield) error {
		p, err := c.cursor(ctx, f.Portalname)
		if err != nil {
			return err
		}
		if !f.Ismove && !ir.SameTypes(p.columns, st.columns) {
			return sqlstate.FeatureNotSupported.Errorf("cached plan must not change result type")
		}
		before := p.held.at
		reached := p.held.fetch(f)
		if p.options&noScroll != 0 && p.held.at < before {
			return objectNotReady.Errorf("cursor can only scan forward")
		}
		if f.Ismove {
			st.tag = fmt.Sprint("MOVE ", len(reached))
			return nil
		}
		return p.held.send(reached, rows)
	}
	return st, nil
}

// cursor returns a portal with its rows held. FETCH can also read one that Bind has made.
func (c *session) cursor(ctx context.Context, name string) (*portal, error) {
	p, err := c.find('P', name)
	switch {
	case err != nil:
		return nil, err
	case p.tag != "SELECT":
		return nil, objectNotReady.Errorf("portal %.100q is not that of a query", name)
	case p.held == nil:
		return p, c.hold(ctx, p)
	}
	return p, nil
}

// prepareClose reads CLOSE. The name is empty for ALL.
func (c *session) prepareClose(name string) *statement {
	if name == "" {
		return command("CLOSE CURSOR ALL", func() error {
			clear(c.portals)
			return nil
		})
	}
	return command("CLOSE CURSOR", func() error {
		_, err := c.find('P', name)
		delete(c.portals, name)
		return err
	})
}

// closePortals leaves, at the end of a transaction, only the cursors WITH HOLD that were committed.
func (c *session) closePortals(commits bool) {
	maps.DeleteFunc(c.portals, func(_ string, p *portal) bool {
		p.committed = p.committed || commits && p.options&withHold != 0
		return !p.committed
	})
}
