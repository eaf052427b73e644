package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// subquery is a query inside an expression. The expression reads a column that attach later provides.
type subquery struct {
	plan *logical.Plan
	join logical.Join
}

func (b *binder) subLink(link *pg.SubLink, s *scope) ir.Expr {
	at := position(link.Location)
	var operands []ir.Expr
	if link.Testexpr != nil {
		operands = b.rowItems(link.Testexpr, s)
	}
	b.sublinks++
	at.limit(b.sublinks, maxSubqueries, "subqueries in expressions")
	r := b.query(link.Subselect.GetSelectStmt(), s)
	switch kind := link.SubLinkType; {
	case kind == pg.SubLinkType_EXISTS_SUBLINK:
		mark := b.Column(ir.Bool.Type())
		return b.await(mark, &subquery{logical.Rows(r.plan), logical.Join{Kind: ir.MarkJoin, Mark: mark}}, s, at)
	case kind == pg.SubLinkType_ANY_SUBLINK || kind == pg.SubLinkType_ALL_SUBLINK:
		return b.quantifiedSubquery(cmp.Or(builtinName(link.OperName), "="), kind == pg.SubLinkType_ALL_SUBLINK, operands, r.plan, s, at)
	case len(r.plan.Columns) != 1:
		at.fail(sqlstate.SyntaxError, "subquery must return only one column")
	case kind == pg.SubLinkType_ARRAY_SUBLINK:
		plan, array := b.arraySubquery(r, at)
		r.plan = b.Select(plan, array)
	}
	return b.await(r.plan.Columns[0], &subquery{r.plan, logical.Join{Kind: ir.SingleJoin}}, s, at)
}

// quantifiedSubquery lowers operands op ANY (plan), or ALL of it.
func (b *binder) quantifiedSubquery(op string, all bool, operands []ir.Expr, plan *logical.Plan, s *scope, at position) ir.Expr {
	if len(plan.Columns) != len(operands) {
		at.fail(sqlstate.SyntaxError, "subquery has %d columns, but is compared with %d", len(plan.Columns), len(operands))
	}
	join := logical.Join{Kind: ir.MarkJoin, Mark: b.Column(ir.Bool.Type())}
	join.Test = asCondition("ANY or ALL", compareRows(op, operands, plan.Refs(), at), at)
	if !all {
		return b.await(join.Mark, &subquery{plan, join}, s, at)
	}
	join.Test = negated(join.Test)
	return negated(b.await(join.Mark, &subquery{plan, join}, s, at))
}

// await files a subquery under the column that holds its result, until attach joins it.
func (b *binder) await(result *ir.Ref, q *subquery, s *scope, at position) ir.Expr {
	b.subqueries[result.Index] = q
	return b.noteUse(result, use{"subquery", at, s.block})
}

// negated returns NOT e, spelled so that <> ALL becomes an equality that a join can hash.
func negated(e ir.Expr) ir.Expr {
	if c, ok := e.(*ir.Call); ok && c.Fn == ir.Not {
		return c.Args[0]
	} else if ok && c.Fn.Negated != nil {
		return ir.Predicate(c.Fn.Negated, c.Args...)
	}
	return ir.Predicate(ir.Not, e)
}

func (b *binder) waitsForSubquery(e ir.Expr) bool {
	return len(b.subqueries) > 0 && slices.ContainsFunc(ir.ColumnsOf(e), func(c int) bool { return b.subqueries[c] != nil })
}

// reads returns the columns that e needs, including those that its subqueries need.
func (b *binder) reads(e ir.Expr) ir.Columns {
	all := ir.ColumnsOf(e)
	for _, c := range all {
		if q := b.subqueries[c]; q != nil {
			all = all.Union(q.plan.Free()).Union(b.reads(q.join.Test))
		}
	}
	return all
}

// attach joins to plan the subqueries that the expressions read. g is the aggregate under plan, if any.
func (b *binder) attach(plan *logical.Plan, exprs []ir.Expr, g *grouped) *logical.Plan {
	for _, e := range exprs {
		plan = b.attachGuarded(plan, e, nil, g)
	}
	return plan
}

// attachGuarded is attach for an expression that is evaluated only for the rows that meet the guards.
func (b *binder) attachGuarded(plan *logical.Plan, e ir.Expr, guards []ir.Expr, g *grouped) *logical.Plan {
	if !b.waitsForSubquery(e) {
		return plan
	}
	c, ok := e.(*ir.Call)
	if !ok {
		plan, q := b.take(plan, e.(*ir.Ref), guards, g)
		var guard ir.Expr
		if len(guards) > 0 && !ir.TraitsOf(guards...).Has(ir.Volatile) {
			guard = ir.AllOf(guards...)
		}
		return b.Apply(q.join, plan, q.plan, guard)
	}
	guards = slices.Clip(guards)
	for i, arg := range c.Args {
		if c.Fn == ir.Case && i%2 == 1 {
			plan = b.attachGuarded(plan, arg, append(slices.Clip(guards[:len(guards)-1]), c.Args[i-1]), g)
			continue
		}
		plan = b.attachGuarded(plan, arg, guards, g)
		switch {
		case c.Fn == ir.Or, c.Fn == ir.Case && i < len(c.Args)-1:
			guards = append(guards, ir.Predicate(ir.Distinct, arg, ir.True))
		case c.Fn == ir.And:
			guards = append(guards, ir.Predicate(ir.Distinct, arg, ir.False))
		case c.Fn == ir.Coalesce:
			guards = append(guards, ir.Predicate(ir.IsNull, arg))
		}
	}
	return plan
}

// take claims the subquery behind a column, and attaches those that its own test reads.
func (b *binder) take(plan *logical.Plan, result *ir.Ref, guards []ir.Expr, g *grouped) (*logical.Plan, *subquery) {
	q := b.subqueries[result.Index]
	delete(b.subqueries, result.Index)
	g.mustKeep(q.plan.Free())
	q.join.Test = g.over(q.join.Test)
	return b.attachGuarded(plan, q.join.Test, guards, g), q
}

// where filters plan. Conditions without subqueries go first, unless they can fail and were written later.
func (b *binder) where(plan *logical.Plan, conditions []ir.Expr, g *grouped) *logical.Plan {
	var first, later []ir.Expr
	for _, c := range conditions {
		if b.waitsForSubquery(c) || len(later) > 0 && c.Traits().Has(ir.Raises) {
			later = append(later, c)
		} else {
			first = append(first, c)
		}
	}
	// A subquery's column stays to the end, since BETWEEN reads one from two conditions.
	wider := logical.Filter(plan, first...)
	for _, c := range later {
		wider = b.whereSubquery(wider, c, g)
	}
	return logical.Keep(wider, plan.Columns)
}

// whereSubquery makes a condition that is just an EXISTS or IN a semi join, and its negation an anti join.
func (b *binder) whereSubquery(plan *logical.Plan, condition ir.Expr, g *grouped) *logical.Plan {
	inner, kind := condition, ir.SemiJoin
	if not := ir.CallOf(condition, ir.Not); not != nil {
		inner, kind = not.Args[0], ir.AntiJoin
	}
	mark, ok := inner.(*ir.Ref)
	if !ok || b.subqueries[mark.Index] == nil || b.subqueries[mark.Index].join.Kind != ir.MarkJoin {
		return logical.Filter(b.attachGuarded(plan, condition, nil, g), condition)
	}
	wider, q := b.take(plan, mark, nil, g)
	// NOT IN rejects a row whose test is NULL, which an anti join would keep.
	if kind == ir.SemiJoin || q.join.Test == nil || logical.NotNull(q.join.Test, wider, q.plan) {
		q.join, condition = logical.Join{Kind: kind, On: []ir.Expr{q.join.Test}}, nil
	}
	return logical.Filter(b.Apply(q.join, wider, q.plan, nil), condition)
}
