package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// mostCollated is how many rows may be sorted by the server's collation.
const mostCollated = 200_000

// Collate returns a plan whose sorts and top-ks order texts as the database does, and the environment to run
// that in. The input of each is computed at once, and the server ranks the texts that occur in it.
func (s *Server) Collate(ctx context.Context, plan ir.Node, env engine.Env) (ir.Node, engine.Env, error) {
	c := &collator{server: s, env: env}
	c.env.Tables = maps.Clone(env.Tables)
	plan = ir.Transform(plan, func(node ir.Node) ir.Node {
		switch n := node.(type) {
		case *ir.Sort:
			sorted := *n
			sorted.Input, sorted.Keys = c.ranked(ctx, n.Input, n.Keys)
			return ir.Select(sorted.Build(), n.Schema().Refs()...)
		case *ir.Limit:
			limited := *n
			limited.Input, limited.Order = c.ranked(ctx, n.Input, n.Order)
			return ir.Select(limited.Build(), n.Schema().Refs()...)
		}
		return node
	})
	return plan, c.env, c.err
}

type collator struct {
	server *Server
	env    engine.Env
	err    error
}

// ranked returns an input with a further column for each key that is a text, and the keys that read those instead.
func (c *collator) ranked(ctx context.Context, input ir.Node, keys []ir.SortKey) (ir.Node, []ir.SortKey) {
	schema := slices.Clone(input.Schema())
	columns := schema.Refs()
	byRank := slices.Clone(keys)
	for i, key := range keys {
		if key.Expr.Type().Kind == ir.Text {
			columns = append(columns, key.Expr)
			schema = append(schema, ir.Column{Type: ir.Int64.Type()})
			byRank[i].Expr = schema.Ref(len(schema) - 1)
		}
	}
	if len(schema) == len(input.Schema()) || c.err != nil {
		return input, keys
	}
	var rows *vector.Batch
	rows, c.err = c.gather(ctx, ir.Select(input, columns...))
	for i := len(input.Schema()); i < len(schema) && c.err == nil && rows.Rows > 0; i++ {
		rows.Columns[i], c.err = c.server.ranks(ctx, rows.Columns[i])
	}
	t := &ir.Table{Name: fmt.Sprint("\x00collated ", len(c.env.Tables)), Columns: schema} // SQL cannot spell it
	c.env.Tables[t.Name] = table.FromBatches(rows)
	return ir.ScanAll(t), byRank
}

func (c *collator) gather(ctx context.Context, plan ir.Node) (*vector.Batch, error) {
	rows := &vector.Batch{}
	plan, env, err := remote.Push(ctx, plan, c.env)
	if err != nil {
		return rows, err
	}
	return rows, engine.RunBatches(ctx, plan, env, func(b *vector.Batch) error {
		if rows.Rows+b.Rows > mostCollated {
			return sqlstate.ProgramLimitExceeded.Errorf("it sorts more than %d rows by text", mostCollated)
		}
		rows.Append(b)
		return nil
	})
}

// ranks returns the place of each text in the database's order. No two different texts tie in it.
func (s *Server) ranks(ctx context.Context, texts *vector.Vector) (*vector.Vector, error) {
	places := map[string]int64{}
	for row, text := range vector.Values[string](texts) {
		if !texts.IsNull(row) {
			places[text] = 0
		}
	}
	var ordered []string
	err := s.with(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT array_agg(t ORDER BY t) FROM unnest($1::text[]) t", slices.Collect(maps.Keys(places))).Scan(&ordered)
	})
	for place, text := range ordered {
		places[text] = int64(place)
	}
	ranks := vector.New(vector.Ints)
	ranks.Resize(texts.Len())
	for row, text := range vector.Values[string](texts) {
		vector.Values[int64](ranks)[row] = places[text]
	}
	ranks.AddNulls(texts)
	return ranks, err
}
