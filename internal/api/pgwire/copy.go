package pgwire

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// prepareCopy reads COPY ... TO STDOUT, which is also what psql's \copy sends.
func (c *session) prepareCopy(ctx context.Context, text string, tokens []token) (*statement, error) {
	inner, rest := bracketed(tokens[1:])
	written := textOfTokens(text, tokens)
	if len(inner) > 0 {
		written = "COPY (SELECT) " + textOfTokens(text, rest)
	}
	parsed, err := parseCommand(written)
	if err != nil {
		return nil, err
	}
	stmt := parsed.GetCopyStmt()
	switch {
	case stmt.IsFrom:
		return nil, sqlstate.ReadOnlyTransaction.Errorf("COPY FROM is not supported: append rows over HTTP")
	case stmt.Filename != "":
		return nil, sqlstate.FeatureNotSupported.Errorf(`COPY writes only TO STDOUT: use psql's \copy for a file`)
	case stmt.Relation != nil:
		text = selectionOf(stmt)
		statements, err := split(text)
		if err != nil {
			return nil, err
		}
		inner = statements[0]
	}
	q, err := c.prepareQuery(ctx, text, inner, nil)
	if err != nil {
		return nil, err
	}
	if len(q.Parameters) > 0 {
		return nil, sqlstate.UndefinedParameter.Errorf("COPY takes no parameters")
	}
	format, err := copyFormatOf(stmt.Options, q.Names)
	if err != nil {
		return nil, err
	}
	st := &statement{}
	st.run = func(ctx context.Context, _ []ir.Value, _ yield) error {
		rows, err := c.copyOut(ctx, q, format)
		st.tag = fmt.Sprint("COPY ", rows)
		return err
	}
	return st, nil
}

// bracketed returns what is inside the parentheses that some tokens start with, if they do, and what follows.
func bracketed(tokens []token) (inner, rest []token) {
	depth := 0
	for i, t := range tokens {
		switch t.text {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth <= 0 {
			return tokens[min(1, i):i], tokens[i+1:]
		}
	}
	return nil, nil
}

func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// selectionOf returns the query that COPY of a table stands for.
func selectionOf(stmt *pg.CopyStmt) string {
	var columns []string
	for _, n := range stmt.Attlist {
		columns = append(columns, quoted(n.GetString_().GetSval()))
	}
	if columns == nil {
		columns = []string{"*"}
	}
	table := quoted(stmt.Relation.Relname)
	if stmt.Relation.Schemaname != "" {
		table = quoted(stmt.Relation.Schemaname) + "." + table
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM " + table
}

func (c *session) copyOut(ctx context.Context, q *query, format *copyFormat) (rows int, err error) {
	code := vector.Bit(format.binary)
	c.wire.Send(&pgproto3.CopyOutResponse{OverallFormat: byte(code), ColumnFormatCodes: slices.Repeat([]uint16{uint16(code)}, len(q.Names))})
	if format.header {
		c.wire.Send(&pgproto3.CopyData{Data: format.headerLine(q.Names)})
	}
	p := &portal{statement: q.selection(), formats: []int16{int16(code)}}
	zone := c.settings.zone()
	pending := format.signature() // which PostgreSQL sends with the first row
	err = q.answer(ctx, nil, func(b *vector.Batch) error {
		for row := range b.Rows {
			cells, err := c.encodeRow(p, b, row, zone)
			if err != nil {
				return err
			}
			c.wire.Send(&pgproto3.CopyData{Data: format.appendRow(pending, cells)})
			pending = nil
		}
		rows += b.Rows
		return c.flush()
	})
	if err != nil {
		return 0, err
	}
	if format.binary {
		c.wire.Send(&pgproto3.CopyData{Data: append(pending, 0xff, 0xff)})
	}
	c.wire.Send(&pgproto3.CopyDone{})
	return rows, nil
}
