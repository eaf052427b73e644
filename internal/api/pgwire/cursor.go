package pgwire

import (
	"context"
	"fmt"
	"math"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// The options of DECLARE, as the parser gives them.
const (
	binaryCursor = 0x01
	noScroll     = 0x04
	withHold     = 0x20
)

// hold runs a portal's statement to its end and keeps the rows.
func (c *session) hold(ctx context.Context, p *portal) error {
	held := newHeldRows(c.server.Service.Pool())
	if err := p.run(ctx, p.values, held.add); err != nil {
		held.close()
		return err
	}
	p.held = held
	return nil
}

// closePortal forgets a portal, if there is one of that name, and frees its rows.
func (c *session) closePortal(name string) {
	if p := c.portals[name]; p != nil && p.held != nil {
		p.held.close()
	}
	delete(c.portals, name)
}

func (c *session) closeAllPortals() {
	for name := range c.portals {
		c.closePortal(name)
	}
}

func (h *heldRows) fetch(f *pg.FetchStmt) rowRange {
	count := int(min(max(f.HowMany, -math.MaxInt32), math.MaxInt32))
	switch {
	case f.Direction == pg.FetchDirection_FETCH_FORWARD:
		return h.step(count)
	case f.Direction == pg.FetchDirection_FETCH_BACKWARD:
		return h.step(-count)
	case f.Direction == pg.FetchDirection_FETCH_RELATIVE:
		return h.jump(h.at + count)
	case count < 0:
		return h.jump(h.rows + 1 + count)
	}
	return h.jump(count)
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
			st.tag = fmt.Sprint("MOVE ", reached.count)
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
			c.closeAllPortals()
			return nil
		})
	}
	return command("CLOSE CURSOR", func() error {
		_, err := c.find('P', name)
		c.closePortal(name)
		return err
	})
}

// closePortals leaves, at the end of a transaction, only the cursors WITH HOLD that were committed.
func (c *session) closePortals(commits bool) {
	for name, p := range c.portals {
		p.committed = p.committed || commits && p.options&withHold != 0
		if !p.committed {
			c.closePortal(name)
		}
	}
}
