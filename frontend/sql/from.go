package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// item is something in FROM.
type item struct {
	namespace
	plan *logical.Plan
}

// fromWhere lowers FROM and WHERE, and puts the names that they provide in s.
func (b *binder) fromWhere(stmt *pg.SelectStmt, s *scope) *logical.Plan {
	if len(stmt.FromClause) > maxFromItems {
		positionOf(stmt.FromClause[maxFromItems]).limit(len(stmt.FromClause), maxFromItems, "items in FROM")
	}
	var plans []*logical.Plan
	for _, n := range stmt.FromClause {
		it := b.fromItem(n, s)
		s.namespace, plans = s.plus(it.namespace, positionOf(n)), append(plans, it.plan)
	}
	var conditions []ir.Expr
	if stmt.WhereClause != nil {
		s.block.within("WHERE", "", func() { conditions = ir.Conjuncts(b.condition("WHERE", stmt.WhereClause, s)) })
	}
	s.block.where = conditions
	plan, rest := b.JoinAll(plans, conditions)
	return b.where(plan, rest, nil)
}

// fromItem lowers one item. before holds the names of those to its left, which only a lateral one sees.
func (b *binder) fromItem(n *pg.Node, before *scope) item {
	switch node := n.Node.(type) {
	case *pg.Node_RangeVar:
		it := b.table(node.RangeVar, before.parent).as(node.RangeVar.Relname, node.RangeVar.Alias, positionOf(n))
		if node.RangeVar.Alias == nil {
			it.relations[0].schema = node.RangeVar.Schemaname
		}
		return it
	case *pg.Node_RangeSubselect:
		s := before.parent
		if node.RangeSubselect.Lateral {
			s = before
		}
		return itemOf(b.query(node.RangeSubselect.Subquery.GetSelectStmt(), s)).as("", node.RangeSubselect.Alias, positionOf(n))
	case *pg.Node_RangeFunction:
		return b.tableFunction(node.RangeFunction, before)
	case *pg.Node_JoinExpr:
		it := b.join(node.JoinExpr, before)
		if node.JoinExpr.Alias != nil {
			return it.as("", node.JoinExpr.Alias, positionOf(n))
		}
		return it
	}
	positionOf(n).unsupported(constructName(n))
	return item{}
}

func itemOf(r result) item { return item{namespace{columns: r.columns()}, r.plan} }

// as gives the item one name, its alias if it has one.
func (it item) as(name string, alias *pg.Alias, at position) item {
	r := relation{name: name, columns: slices.Clone(it.columns)}
	if len(it.relations) == 1 {
		r.labels = it.relations[0].labels
		r.scalar = it.relations[0].scalar
	}
	if alias != nil {
		r.name = alias.Aliasname
		for i, name := range renamed(columnNames(r.columns), alias.Colnames, r.name, at) {
			r.columns[i].name = name
		}
	}
	return item{namespace{[]relation{r}, r.columns}, it.plan}
}

func (b *binder) join(j *pg.JoinExpr, before *scope) item {
	at := positionOf(j.Rarg)
	left := b.fromItem(j.Larg, before)
	lateral := *before
	lateral.namespace = before.plus(left.namespace, at)
	right := b.fromItem(j.Rarg, &lateral)
	out := item{namespace: left.plus(right.namespace, at)}
	var on, merged []ir.Expr
	using := names(j.UsingClause)
	if j.IsNatural {
		using = slices.DeleteFunc(columnNames(left.columns), func(name string) bool { return !slices.Contains(columnNames(right.columns), name) })
	}
	for i, name := range using {
		if slices.Contains(using[:i], name) {
			at.fail(sqlstate.AmbiguousColumn, "column name %q appears more than once in USING clause", name)
		}
		l, r := left.takeColumn(name, "left", at), right.takeColumn(name, "right", at)
		on = append(on, at.expr(typing.Operator("=", l, r)))
		merged = append(merged, mergedColumn(j.Jointype, at.exprs(typing.Common("JOIN/USING", l, r))))
	}
	if j.Quals != nil {
		s := &scope{namespace: out.namespace, parent: before.parent, block: before.block}
		s.block.within("JOIN conditions", "", func() { on = ir.Conjuncts(b.condition("JOIN/ON", j.Quals, s)) })
	}
	out.plan, out.columns = b.joinPlans(j.Jointype, left.plan, right.plan, on, at), nil
	for i, e := range merged {
		if _, plain := e.(*ir.Ref); !plain {
			out.plan, e = b.Extend(out.plan, e)
		}
		out.columns = append(out.columns, column{using[i], e})
	}
	if j.JoinUsingAlias != nil {
		out.relations = append(out.relations, relation{name: j.JoinUsingAlias.Aliasname, columns: out.columns})
	}
	out.columns = slices.Concat(out.columns, left.columns, right.columns)
	return out
}

// takeColumn removes a column of USING from those that * gives.
func (it *item) takeColumn(name, side string, at position) ir.Expr {
	for _, same := range spellings {
		if e := findColumn(it.columns, name, same, at); e != nil {
			it.columns = slices.DeleteFunc(slices.Clone(it.columns), func(c column) bool { return same(c.name, name) })
			return e
		}
	}
	at.fail(sqlstate.UndefinedColumn, "column %q specified in USING clause does not exist in %s table%s", name, side, suggestion(name, columnNames(it.columns)))
	return nil
}

func mergedColumn(kind pg.JoinType, sides []ir.Expr) ir.Expr {
	switch kind {
	case pg.JoinType_JOIN_RIGHT:
		return sides[1]
	case pg.JoinType_JOIN_FULL:
		return ir.NewCall(ir.Coalesce, sides[0].Type(), sides...)
	default:
		return sides[0]
	}
}

func (b *binder) joinPlans(kind pg.JoinType, left, right *logical.Plan, on []ir.Expr, at position) *logical.Plan {
	if kind == pg.JoinType_JOIN_INNER {
		// What follows a subquery stays behind it, since the subquery may be its guard.
		first := slices.IndexFunc(on, b.waitsForSubquery)
		if first < 0 {
			first = len(on)
		}
		return b.where(b.Apply(logical.Join{On: on[:first]}, left, right, nil), on[first:], nil)
	}
	if kind != pg.JoinType_JOIN_LEFT && logical.Overlap(right.Free(), left.Provides()) {
		at.fail(sqlstate.InvalidColumnReference, "the combining JOIN type must be INNER or LEFT for a LATERAL reference")
	}
	if kind == pg.JoinType_JOIN_RIGHT {
		left, right = right, left
	}
	if kind != pg.JoinType_JOIN_FULL {
		// A left join's condition is a filter on its right side, once that may read the left.
		if slices.ContainsFunc(on, b.waitsForSubquery) {
			right, on = b.where(right, on, nil), nil
		}
		return b.Apply(logical.Join{Kind: ir.LeftJoin, On: on}, left, right, nil)
	}
	for _, c := range ir.ColumnsOf(on...) {
		if b.subqueries[c] == nil {
			continue
		}
		result := []ir.Expr{ir.NewRef(c, ir.Bool.Type())}
		switch reads := b.reads(result[0]); {
		case !logical.Overlap(reads, right.Provides()):
			left = b.attach(left, result, nil)
		case !logical.Overlap(reads, left.Provides()):
			right = b.attach(right, result, nil)
		default:
			b.uses[c].at.unsupported("a subquery that reads both sides of a FULL JOIN")
		}
	}
	return logical.Join{Kind: ir.FullJoin, On: on}.Of(left, right)
}
