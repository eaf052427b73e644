package sql

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// orderBy binds a query's ORDER BY, which may name its output columns.
func (b *binder) orderBy(items []*pg.Node, targets []column, s *scope) []ir.SortKey {
	return sortKeys(items, func(n *pg.Node) ir.Expr { return b.targetOrExpr("ORDER BY", n, targets, s) })
}

// innerOrder binds the ORDER BY of an aggregate or a window.
func (b *binder) innerOrder(items []*pg.Node, s *scope) []ir.SortKey {
	return sortKeys(items, func(n *pg.Node) ir.Expr { return typing.Resolve(b.expr(n, s)) })
}

func sortKeys(items []*pg.Node, bind func(*pg.Node) ir.Expr) []ir.SortKey {
	if len(items) > maxColumns {
		positionOf(items[maxColumns]).limit(len(items), maxColumns, "keys in ORDER BY")
	}
	var keys []ir.SortKey
	for _, n := range items {
		by := n.GetSortBy()
		key := ir.SortKey{Expr: bind(by.Node), Descending: by.SortbyDir == pg.SortByDir_SORTBY_DESC}
		switch builtinName(by.UseOp) {
		case "", "<":
		case ">":
			key.Descending = true
		default:
			positionOf(by).unsupported("ORDER BY USING an operator other than < and >")
		}
		if err := typing.Sortable(key.Expr.Type()); err != nil {
			positionOf(by.Node).check(err)
		}
		key.NullsFirst = by.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST || key.Descending && by.SortbyNulls != pg.SortByNulls_SORTBY_NULLS_LAST
		keys = append(keys, key)
	}
	return keys
}

// slice applies ORDER BY, OFFSET and LIMIT.
func (b *binder) slice(plan *logical.Plan, order []ir.SortKey, stmt *pg.SelectStmt, outer *scope) *logical.Plan {
	count, offset := b.rowCount("LIMIT", stmt.LimitCount, outer), b.rowCount("OFFSET", stmt.LimitOffset, outer)
	n, fixedCount := ir.ConstOf(count)
	skip, fixedOffset := ir.ConstOf(offset)
	ties := stmt.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES
	if n.Null {
		n.Int = ir.NoLimit
	}
	if fixedCount && fixedOffset && !ties {
		return logical.Limit{Count: n.Int, Offset: skip.Int, Order: order}.Over(plan)
	}
	// A limit in the IR is a plain number, so any other is a filter on the rows' ranks.
	number, rank := b.Column(ir.Int64.Type()), b.Column(ir.Int64.Type())
	ranking := map[bool]*ir.AggregateFunction{false: ir.RowNumber, true: ir.Rank}[ties]
	ranked := logical.Window{Order: order, Results: []*ir.Ref{number, rank}, Calls: []ir.WindowCall{
		{Measure: ir.Measure{Fn: ir.RowNumber, Type: number.Type()}}, {Measure: ir.Measure{Fn: ranking, Type: rank.Type()}},
	}}.Over(plan)
	offset = ir.NewCall(ir.Coalesce, offset.Type(), offset, typing.Int(0))
	beyond := ir.Predicate(ir.Gt, ir.NewCall(ir.Sub, rank.Type(), rank, offset), count)
	kept := b.where(ranked, []ir.Expr{ir.Predicate(ir.Gt, number, offset), ir.Predicate(ir.Distinct, beyond, ir.True)}, nil)
	return logical.Limit{Count: ir.NoLimit, Order: []ir.SortKey{{Expr: number}}}.Over(kept)
}

// rowCount binds a LIMIT or OFFSET, which is NULL where there is none.
func (b *binder) rowCount(clause string, n *pg.Node, outer *scope) ir.Expr {
	bigint := ir.Int64.Type()
	if n == nil {
		return ir.NewConst(ir.NullValue(bigint))
	}
	at, e := positionOf(n), b.expr(n, &scope{parent: outer, block: &block{clause: clause}})
	if e.Type().Kind.IsNumeric() {
		e = at.expr(typing.Cast(e, bigint))
	}
	e = at.expr(typing.Coerce(clause, e, bigint))
	v, constant := ir.ConstOf(e)
	if !constant {
		return ir.NewCall(ir.RowCount, bigint, e)
	}
	if v.Int < 0 {
		at.fail(sqlstate.InvalidRowCount, "%s must not be negative", clause)
	}
	return e
}
