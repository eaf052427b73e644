package pgwire

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/ir"
)

// query is a statement that the service answers.
type query struct {
	*tables.Statement
	session *session
	text    string
	tokens  []token
	oids    []uint32 // of the parameters, as the client declared them
	zone    string   // in which it was lowered
	expansion
}

func (c *session) prepareQuery(ctx context.Context, text string, tokens []token, oids []uint32) (*query, error) {
	declared := make([]ir.Type, len(oids))
	for i, oid := range oids {
		declared[i] = pgcatalog.TypeWithOID(oid)
	}
	q := &query{session: c, text: text, tokens: tokens, oids: slices.Clone(oids)}
	return q, q.lower(ctx, declared)
}

func (q *query) lower(ctx context.Context, parameters []ir.Type) error {
	c := q.session
	expanded, err := c.expand(q.text, q.tokens)
	if err != nil {
		return err
	}
	source := expanded.source
	lowered, err := c.server.Service.PrepareFor(ctx, c.caller(), source, parameters)
	if placed := (*sql.Error)(nil); errors.As(err, &placed) && placed.Position > 0 {
		start := q.tokens[0].at
		placed.Position += utf8.RuneCountInString(q.text[:start])
		if !strings.HasPrefix(q.text[start:], source) {
			placed.Position = 0 // it is in a text that the client did not write
		}
	}
	if err != nil {
		return err
	}
	if q.Statement != nil && !ir.SameTypes(lowered.Root.Schema(), q.Root.Schema()) {
		return sqlstate.FeatureNotSupported.Errorf("cached plan must not change result type")
	}
	q.Statement = lowered
	q.expansion = expanded
	q.zone = c.settings["timezone"]
	return nil
}

// refresh lowers the query again if the session's zone, or a setting that it reads, has changed.
func (q *query) refresh(ctx context.Context) error {
	expanded, err := q.session.expand(q.text, q.tokens)
	if err != nil || expanded.source == q.source && q.zone == q.session.settings["timezone"] {
		return err
	}
	return q.lower(ctx, q.Parameters)
}

// selection returns the statement that gives the query's rows.
func (q *query) selection() *statement {
	return &statement{tag: "SELECT", names: append([]string{}, q.Names...), columns: q.Root.Schema(), run: q.answer}
}

// described gives a statement the query's parameters.
func (q *query) described(st *statement) *statement {
	for i := range max(len(q.oids), len(q.Parameters)) {
		t, oid := ir.Text.Type(), uint32(0)
		if i < len(q.Parameters) && q.Parameters[i].Kind != ir.Unknown {
			t = q.Parameters[i]
		}
		if i < len(q.oids) {
			oid = q.oids[i]
		}
		st.parameters = append(st.parameters, t)
		st.oids = append(st.oids, cmp.Or(oid, pgcatalog.TypeOf(t).OID))
	}
	return st
}

func (q *query) answer(ctx context.Context, values []ir.Value, rows yield) error {
	if err := q.refresh(ctx); err != nil {
		return err
	}
	for _, assignment := range q.assignments {
		if err := q.session.assign(assignment, values); err != nil {
			return err
		}
	}
	a, err := q.session.server.Service.Answer(ctx, q.For(q.session.caller()), values, rows)
	if n := q.session.noticeOf(a); err == nil && n != nil {
		q.session.wire.Send(n)
	}
	return err
}
