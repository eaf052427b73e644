package sql

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// isRecursive reports whether a query of WITH is "start UNION ALL step", with a step that reads it.
func isRecursive(name string, stmt *pg.SelectStmt) bool {
	hasClauses := stmt.WithClause != nil || len(stmt.SortClause) > 0 || stmt.LimitCount != nil || stmt.LimitOffset != nil
	if stmt.Op != pg.SetOperation_SETOP_UNION || !stmt.All || hasClauses {
		return false
	}
	reads := false
	_ = protorange.Range(stmt.Rarg.ProtoReflect(), func(p protopath.Values) error {
		if field := p.Index(-1).Step.FieldDescriptor(); field != nil && field.Name() == "range_var" {
			table := p.Index(-1).Value.Message().Interface().(*pg.RangeVar)
			reads = reads || table.Relname == name && table.Schemaname == ""
		}
		return nil
	})
	return reads
}

// recursion writes a recursive query out for maxRounds, since the IR has no loop. It fails if one more round has rows.
func (b *binder) recursion(cte *pg.CommonTableExpr, stmt *pg.SelectStmt, s *scope) result {
	at := position(cte.Location)
	start := b.query(stmt.Larg, s)
	names := renamed(start.names, cte.Aliascolnames, cte.Ctename, at)
	rounds := []*logical.Plan{start.plan}
	for range maxRounds + 1 {
		b.rounds++
		at.limit(b.rounds, maxRoundsInAll, "rounds of recursive queries")
		last := result{plan: rounds[len(rounds)-1], names: names}
		step := b.query(stmt.Rarg, &scope{parent: s, ctes: map[string]*result{cte.Ctename: &last}})
		rounds = append(rounds, b.likeStart(step, start.plan, at))
	}
	rounds[maxRounds+1] = b.mustBeEmpty(rounds[maxRounds+1], cte.Ctename)
	union := logical.SetOp{Kind: ir.Union, All: true}
	for _, c := range start.plan.Columns {
		union.Columns = append(union.Columns, b.Column(c.Type()))
	}
	for i, round := range rounds {
		rounds[i] = b.Renamed(round)
	}
	return result{plan: union.Of(rounds...), names: names}
}

// likeStart gives a round the types of the first.
func (b *binder) likeStart(step result, start *logical.Plan, at position) *logical.Plan {
	if len(step.names) != len(start.Columns) {
		at.fail(sqlstate.SyntaxError, "each UNION query must have the same number of columns")
	}
	values := step.plan.Refs()
	for i, literal := range step.untyped {
		values[i] = literal
	}
	for i, c := range start.Columns {
		values[i] = at.exprs(typing.Common("UNION", c, values[i]))[1]
		if values[i].Type() != c.Type() {
			at.fail(sqlstate.DatatypeMismatch, "recursive query column %d has type %s in non-recursive term but type %s overall", i+1, c.Type(), values[i].Type())
		}
	}
	return b.Select(step.plan, values...)
}

// mustBeEmpty fails if a round has a row. The check lies under a limit, which no filter from above passes.
func (b *binder) mustBeEmpty(round *logical.Plan, name string) *logical.Plan {
	number := b.Column(ir.Int64.Type())
	numbering := ir.WindowCall{Measure: ir.Measure{Fn: ir.RowNumber, Type: number.Type()}}
	numbered := logical.Window{Calls: []ir.WindowCall{numbering}, Results: []*ir.Ref{number}}.Over(round)
	reason := typing.Text(fmt.Sprintf("the recursive query %q takes more than the limit of %d rounds", name, maxRounds))
	// The message depends on a row, so that nothing fails without one.
	message := ir.NewCall(ir.Case, reason.Type(), ir.Predicate(ir.Gt, number, typing.Int(0)), reason, typing.Resolve(typing.Null))
	failed := ir.Predicate(ir.Gt, typing.Raise(sqlstate.ProgramLimitExceeded, message), typing.Int(0))
	return logical.Keep(logical.Limit{Count: 1}.Over(logical.Filter(numbered, failed)), round.Columns)
}
