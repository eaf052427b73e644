package pgwire

import (
	"context"
	"maps"
	"slices"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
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
	binary     bool     // the simple protocol sends its rows in binary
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
	verb, rest := tokens[0].word(), tokens[1:]
	has := func(word string) bool {
		return slices.ContainsFunc(rest, func(t token) bool { return t.word() == word })
	}
	if tag := map[string]string{"commit": "COMMIT", "end": "COMMIT", "rollback": "ROLLBACK", "abort": "ROLLBACK"}[verb]; tag != "" && !has("to") {
		st := command(tag, func() error {
			c.endTransaction(tag == "COMMIT" && c.status != failed)
			return nil
		})
		st.ends = true
		return st, nil
	}
	switch {
	case c.status == failed && verb != "rollback":
		return nil, errFailed
	case c.away != nil && !isQuery(tokens) && !slices.Contains([]string{"begin", "start", "set", "reset", "deallocate"}, verb):
		return nil, c.away
	case slices.Contains([]string{"savepoint", "release", "rollback", "fetch", "move", "close", "unlisten"}, verb):
		return c.prepareCommand(textOfTokens(text, tokens))
	case verb == "declare":
		return c.prepareDeclare(ctx, text, tokens, oids)
	case verb == "copy":
		return c.prepareCopy(ctx, text, tokens)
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
		return command("DISCARD ALL", func() error {
			c.resetSettings()
			clear(c.statements)
			c.closeAllPortals()
			return nil
		}), nil
	case verb == "deallocate" && len(rest) > 0:
		return command("DEALLOCATE", func() error {
			maps.DeleteFunc(c.statements, func(name string, _ *statement) bool { return has("all") || name == rest[len(rest)-1].value() })
			return nil
		}), nil
	case verb == "explain" && len(rest) > 0:
		return c.prepareExplain(ctx, text, rest, oids)
	}
	q, err := c.prepareQuery(ctx, text, tokens, oids)
	if err != nil {
		return nil, err
	}
	return q.described(q.selection()), nil
}

// prepareCommand reads a statement about cursors, savepoints or notifications.
func (c *session) prepareCommand(text string) (*statement, error) {
	parsed, err := parseCommand(text)
	switch {
	case err != nil:
		return nil, err
	case parsed.GetFetchStmt() != nil:
		return c.prepareFetch(parsed.GetFetchStmt())
	case parsed.GetClosePortalStmt() != nil:
		return c.prepareClose(parsed.GetClosePortalStmt().Portalname), nil
	case parsed.GetUnlistenStmt() != nil: // no session can listen
		return command("UNLISTEN", func() error { return nil }), nil
	}
	return c.prepareSavepoint(parsed.GetTransactionStmt())
}
