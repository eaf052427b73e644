package pgwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/live"
	"github.com/asapd/asapd/internal/pgcatalog"
	"github.com/asapd/asapd/internal/sqlstate"
	"github.com/asapd/asapd/ir"
)

type yield = func(*vector.Batch) error

// statement is a query or a command.
type statement struct {
	tag        string
	names      []string // nil if it gives no rows
	columns    ir.Schema
	parameters []ir.Type
	oids       []uint32 // of the parameters
	ends       bool     // it ends a transaction, so it runs in a failed one too
	// run is nil for an empty statement.
	run func(ctx context.Context, values []ir.Value, rows yield) error
}

var errFailed = inFailedTransaction.Errorf("current transaction is aborted, commands ignored until end of transaction block")

func command(tag string, do func() error) *statement {
	return &statement{tag: tag, run: func(context.Context, []ir.Value, yield) error { return do() }}
}

// listing is a statement that gives columns of text.
func listing(tag string, names []string, cells func(context.Context, []ir.Value) ([]string, error)) *statement {
	columns := slices.Repeat(ir.Schema{{Type: ir.Text.Type()}}, len(names))
	return &statement{tag: tag, names: names, columns: columns, run: func(ctx context.Context, values []ir.Value, rows yield) error {
		texts, err := cells(ctx, values)
		if err != nil {
			return err
		}
		all := make([][]ir.Value, len(texts)/len(names))
		for i, text := range texts {
			all[i/len(names)] = append(all[i/len(names)], ir.TextValue(text))
		}
		return rows(vector.FromRows(columns, all))
	}}
}

// prepare reads one of a text's statements.
func (c *session) prepare(ctx context.Context, text string, tokens []token, oids []uint32) (*statement, error) {
	if len(tokens) == 0 {
		return &statement{}, nil
	}
	verb, rest := tokens[0].word(), tokens[1:]
	has := func(word string) bool {
		return slices.ContainsFunc(rest, func(t token) bool { return t.word() == word })
	}
	if tag := map[string]string{"commit": "COMMIT", "end": "COMMIT", "rollback": "ROLLBACK", "abort": "ROLLBACK"}[verb]; tag != "" && !has("to") {
		st := command(tag, func() error {
			maps.Copy(c.settings, c.outside)
			c.status, c.outside = idle, settings{}
			return nil
		})
		st.ends = true
		return st, nil
	}
	switch {
	case c.status == failed:
		return nil, errFailed
	case (verb == "begin" || verb == "start" || verb == "set" && has("isolation")) && (has("serializable") || has("repeatable")):
		return nil, sqlstate.FeatureNotSupported.Errorf("each statement reads the newest rows, so the isolation level is always read committed")
	case verb == "begin" || verb == "start" && has("transaction"):
		return command("BEGIN", func() error { c.status = open; return nil }), nil
	case verb == "set" && has("transaction"):
		return command("SET", func() error { return nil }), nil
	case verb == "set" || verb == "reset":
		return c.prepareSet(verb, rest)
	case verb == "show":
		return c.prepareShow(rest)
	case verb == "discard" && has("all"):
		return command("DISCARD ALL", func() error { c.settings = maps.Clone(c.initial); clear(c.statements); return nil }), nil
	case verb == "deallocate" && len(rest) > 0:
		return command("DEALLOCATE", func() error {
			maps.DeleteFunc(c.statements, func(name string, _ *statement) bool { return has("all") || name == rest[len(rest)-1].value() })
			return nil
		}), nil
	case verb == "explain" && len(rest) > 0:
		if first := rest[0].word(); first == "analyze" || first == "verbose" || first == "(" && len(rest) > 1 && rest[1].word() != "select" {
			return nil, sqlstate.FeatureNotSupported.Errorf("EXPLAIN takes no options")
		}
		return c.prepareQuery(ctx, text, rest, oids, true)
	}
	return c.prepareQuery(ctx, text, tokens, oids, false)
}

// settingName reads the name that some tokens start with.
func settingName(tokens []token) (name string, rest []token) {
	for len(tokens) > 0 && tokens[0].text != "=" && tokens[0].word() != "to" && name != "timezone" && name != "names" {
		name, tokens = name+strings.ToLower(tokens[0].value()), tokens[1:]
	}
	if len(tokens) > 0 && (tokens[0].text == "=" || tokens[0].word() == "to") {
		tokens = tokens[1:]
	}
	return cmp.Or(map[string]string{"names": "client_encoding", "transactionisolationlevel": "transaction_isolation"}[name], name), tokens
}

func (c *session) prepareSet(verb string, tokens []token) (*statement, error) {
	local := len(tokens) > 0 && tokens[0].word() == "local"
	if local || len(tokens) > 0 && tokens[0].word() == "session" {
		tokens = tokens[1:]
	}
	name, tokens := settingName(tokens)
	if name == "" || (verb == "set") != (len(tokens) > 0) {
		return nil, sqlstate.SyntaxError.Errorf("write SET name = value, or RESET name")
	}
	var value strings.Builder
	for _, t := range tokens {
		value.WriteString(t.value())
	}
	return command(strings.ToUpper(verb), func() error {
		if _, kept := c.outside[name]; local && c.status == idle {
			return nil
		} else if local && !kept && len(c.outside) < len(c.settings) {
			c.outside[name] = c.settings[name]
		}
		switch {
		case verb == "reset" && name == "all":
			c.settings = maps.Clone(c.initial)
			return nil
		case verb == "reset" || tokens[0].word() == "default":
			return c.settings.set(name, c.initial[name])
		}
		return c.settings.set(name, value.String())
	}), nil
}

func (c *session) prepareShow(tokens []token) (*statement, error) {
	name, _ := settingName(tokens)
	if name == "all" {
		return listing("SHOW", []string{"name", "setting"}, func(context.Context, []ir.Value) (cells []string, _ error) {
			for _, name := range slices.Sorted(maps.Keys(c.settings)) {
				cells = append(cells, name, c.settings[name])
			}
			return cells, nil
		}), nil
	}
	_, err := c.settings.get(name)
	return listing("SHOW", []string{name}, func(context.Context, []ir.Value) ([]string, error) { return []string{c.settings[name]}, nil }), err
}

func (c *session) prepareQuery(ctx context.Context, text string, tokens []token, oids []uint32, explain bool) (*statement, error) {
	declared := make([]ir.Type, len(oids))
	for i, oid := range oids {
		declared[i] = typeOf(oid)
	}
	source, err := c.expand(text, tokens)
	if err != nil {
		return nil, err
	}
	q, err := c.server.Service.Prepare(ctx, source, declared)
	if placed := (*sql.Error)(nil); errors.As(err, &placed) && placed.Position > 0 {
		if placed.Position += utf8.RuneCountInString(text[:tokens[0].at]); !strings.HasPrefix(text[tokens[0].at:], source) {
			placed.Position = 0 // it is in a text that the client did not write
		}
	}
	if err != nil {
		return nil, err
	}
	st := &statement{tag: "SELECT", names: append([]string{}, q.Names...), columns: q.Root.Schema(), run: func(ctx context.Context, values []ir.Value, rows yield) error {
		return c.answer(ctx, q, values, rows)
	}}
	if explain {
		st = listing("EXPLAIN", []string{"QUERY PLAN"}, func(ctx context.Context, _ []ir.Value) ([]string, error) { return c.server.Service.Explain(ctx, q) })
	}
	for i := range max(len(oids), len(q.Parameters)) {
		t, oid := ir.Text.Type(), uint32(0)
		if i < len(q.Parameters) && q.Parameters[i].Kind != ir.Unknown {
			t = q.Parameters[i]
		}
		if i < len(oids) {
			oid = oids[i]
		}
		st.parameters, st.oids = append(st.parameters, t), append(st.oids, cmp.Or(oid, pgcatalog.TypeOf(t.Kind).OID))
	}
	return st, nil
}

func (c *session) answer(ctx context.Context, q *live.Statement, values []ir.Value, rows yield) error {
	a, err := c.server.Service.Answer(ctx, q, values, rows)
	if err == nil && a.Guarantee.Kind != ir.Exact {
		c.wire.Send(&pgproto3.NoticeResponse{
			Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: "00000",
			Message: fmt.Sprintf("this answer is approximate (source: %s; guarantee: %s; as of %s)", a.Source, a.Guarantee, a.AsOf.UTC().Format(time.RFC3339)),
		})
	}
	return err
}
