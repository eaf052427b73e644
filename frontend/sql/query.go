package sql

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// result is a lowered query or subquery.
type result struct {
	plan  *logical.Plan
	names []string
	// untyped holds, by position, the columns that are a bare literal or NULL. The plan has them as
	// text, but a set operation may give them the type of its other branch.
	untyped map[int]ir.Expr
	// withOrder is the plan with further columns, which order reads. Both are nil if nothing is known of the order.
	withOrder *logical.Plan
	order     []ir.SortKey
}

func (r result) columns() []column {
	out := make([]column, len(r.names))
	for i, name := range r.names {
		out[i] = column{name, r.plan.Columns[i]}
	}
	return out
}

func (b *binder) query(stmt *pg.SelectStmt, outer *scope) result {
	switch {
	case stmt.IntoClause != nil:
		positionOf(stmt.IntoClause).fail(sqlstate.ReadOnlyTransaction, "only queries can be run, not SELECT INTO")
	case len(stmt.LockingClause) > 0:
		positionOf(stmt).unsupported("locking with FOR UPDATE or FOR SHARE")
	}
	outer = b.with(stmt.WithClause, outer)
	var r result
	switch {
	case stmt.Larg != nil:
		r = b.setOperation(stmt, outer)
	case len(stmt.ValuesLists) > 0:
		r = b.values(stmt.ValuesLists, outer)
	default:
		return b.selection(stmt, outer)
	}
	columns := r.columns()
	s := &scope{namespace: namespace{columns: columns}, parent: outer, block: &block{clause: "ORDER BY"}}
	order := b.orderBy(stmt.SortClause, columns, s)
	r.withOrder = b.slice(b.attach(r.plan, logical.OrderExprs(order), nil), order, stmt, outer)
	r.order = order
	r.plan = logical.Keep(r.withOrder, r.plan.Columns)
	return r
}

func (b *binder) with(clause *pg.WithClause, outer *scope) *scope {
	if clause == nil {
		return outer
	}
	s := &scope{parent: outer, ctes: map[string]*result{}}
	for _, n := range clause.Ctes {
		if clause.Recursive {
			s.ctes[n.GetCommonTableExpr().Ctename] = nil
		}
	}
	for _, n := range clause.Ctes {
		cte := n.GetCommonTableExpr()
		at := position(cte.Location)
		if s.ctes[cte.Ctename] != nil {
			at.fail(sqlstate.DuplicateAlias, "WITH query name %q specified more than once", cte.Ctename)
		}
		if cte.SearchClause != nil || cte.CycleClause != nil {
			at.unsupported("SEARCH or CYCLE")
		}
		var r result
		if stmt := queryOf(cte.Ctequery, at); clause.Recursive && isRecursive(cte.Ctename, stmt) {
			r = b.recursion(cte, stmt, s)
		} else {
			r = b.query(stmt, s)
			r.names = renamed(r.names, cte.Aliascolnames, cte.Ctename, at)
		}
		s.ctes[cte.Ctename] = &r
	}
	return s
}

func renamed(own []string, aliases []*pg.Node, table string, at position) []string {
	if len(aliases) > len(own) {
		at.fail(sqlstate.InvalidColumnReference, "table %q has %d columns available but %d columns specified", table, len(own), len(aliases))
	}
	return slices.Concat(names(aliases), own[len(aliases):])
}

var setKinds = map[pg.SetOperation]ir.SetKind{
	pg.SetOperation_SETOP_UNION: ir.Union, pg.SetOperation_SETOP_INTERSECT: ir.Intersect, pg.SetOperation_SETOP_EXCEPT: ir.Except,
}

func (b *binder) setOperation(stmt *pg.SelectStmt, outer *scope) result {
	left, right := b.query(stmt.Larg, outer), b.query(stmt.Rarg, outer)
	at, word := positionOf(stmt.Rarg), stmt.Op.String()[len("SETOP_"):]
	if len(left.names) != len(right.names) {
		at.fail(sqlstate.SyntaxError, "each %s query must have the same number of columns", word)
	}
	rows := [][]ir.Expr{left.plan.Refs(), right.plan.Refs()}
	for side, r := range []result{left, right} {
		for i, literal := range r.untyped {
			rows[side][i] = literal
		}
	}
	op := logical.SetOp{Kind: setKinds[stmt.Op], All: stmt.All}
	for _, t := range unifyRows(word, rows, at) {
		op.Columns = append(op.Columns, b.Column(t))
	}
	return result{plan: op.Of(b.Select(left.plan, rows[0]...), b.Select(right.plan, rows[1]...)), names: left.names}
}

// unifyRows converts each column of rows to one type, in place.
func unifyRows(context string, rows [][]ir.Expr, at position) []ir.Type {
	types, cells := make([]ir.Type, len(rows[0])), make([]ir.Expr, len(rows))
	for c := range types {
		for r, row := range rows {
			cells[r] = row[c]
		}
		for r, e := range at.exprs(typing.Common(context, cells...)) {
			rows[r][c], types[c] = e, e.Type()
		}
	}
	return types
}

func (b *binder) values(lists []*pg.Node, outer *scope) result {
	s := &scope{parent: outer, block: &block{clause: "VALUES"}}
	rows := make([][]ir.Expr, len(lists))
	for i, list := range lists {
		if rows[i] = b.exprs(list.GetList().Items, s); len(rows[i]) != len(rows[0]) {
			positionOf(list).fail(sqlstate.SyntaxError, "VALUES lists must all be the same length")
		}
	}
	types := unifyRows("VALUES", rows, positionOf(lists[0]))
	var r result
	union := logical.SetOp{Kind: ir.Union, All: true}
	for i, t := range types {
		r.names, union.Columns = append(r.names, "column"+strconv.Itoa(i+1)), append(union.Columns, b.Column(t))
	}
	if constants, ok := b.constantRows(rows); ok {
		r.plan = b.Values(types, constants)
		return r
	}
	// The branches of a union come in any order, but people expect VALUES in theirs.
	ordinal := b.Column(ir.Int64.Type())
	branches := make([]*logical.Plan, len(rows))
	for i, row := range rows {
		branches[i] = b.Select(b.attach(logical.Unit(), row, nil), append(row, typing.Int(int64(i)))...)
	}
	if r.plan = branches[0]; len(branches) > 1 {
		union.Columns = append(union.Columns, ordinal)
		r.plan = logical.Limit{Count: ir.NoLimit, Order: []ir.SortKey{{Expr: ordinal}}}.Over(union.Of(branches...))
	}
	r.plan = logical.Keep(r.plan, r.plan.Columns[:len(types)])
	return r
}

func (b *binder) constantRows(rows [][]ir.Expr) ([][]ir.Value, bool) {
	out := make([][]ir.Value, len(rows))
	for i, row := range rows {
		for _, e := range row {
			v, ok := ir.ConstOf(b.inZone(e))
			if !ok {
				return nil, false
			}
			out[i] = append(out[i], v)
		}
	}
	return out, true
}
