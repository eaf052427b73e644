package sql

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func (b *binder) operator(e *pg.A_Expr, s *scope) ir.Expr {
	at, op := position(e.Location), builtinName(e.Name)
	if e.Lexpr == nil {
		return at.expr(typing.Prefix(op, b.expr(e.Rexpr, s)))
	}
	switch e.Kind {
	case pg.A_Expr_Kind_AEXPR_NULLIF:
		return at.expr(typing.Call("nullif", b.expr(e.Lexpr, s), b.expr(e.Rexpr, s)))
	case pg.A_Expr_Kind_AEXPR_IN:
		var candidates [][]ir.Expr
		left := b.rowItems(e.Lexpr, s)
		for _, n := range e.Rexpr.GetList().Items {
			candidates = append(candidates, b.rowItems(n, s))
		}
		return quantified(op, op == "<>", left, candidates, at)
	case pg.A_Expr_Kind_AEXPR_OP_ANY, pg.A_Expr_Kind_AEXPR_OP_ALL:
		return b.overArray(op, e.Kind == pg.A_Expr_Kind_AEXPR_OP_ALL, b.expr(e.Lexpr, s), b.expr(e.Rexpr, s), s, at)
	case pg.A_Expr_Kind_AEXPR_BETWEEN, pg.A_Expr_Kind_AEXPR_NOT_BETWEEN, pg.A_Expr_Kind_AEXPR_BETWEEN_SYM, pg.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM:
		return b.between(e, s)
	case pg.A_Expr_Kind_AEXPR_DISTINCT:
		op = ir.Distinct.Infix
	case pg.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		op = ir.NotDistinct.Infix
	default:
	}
	if len(e.Lexpr.GetRowExpr().GetArgs()) > 1 && e.Rexpr.GetSubLink() != nil {
		at.unsupported("comparing a row with a subquery, other than by IN, ANY or ALL,")
	}
	return compareRows(op, b.rowItems(e.Lexpr, s), b.rowItems(e.Rexpr, s), at)
}

// rowItems binds (a, b) as its items, and anything else as a row of one.
func (b *binder) rowItems(n *pg.Node, s *scope) []ir.Expr {
	if row := n.GetRowExpr(); len(row.GetArgs()) > 0 {
		return b.exprs(row.Args, s)
	}
	return []ir.Expr{b.expr(n, s)}
}

// compareRows applies an operator to two values, or a comparison to two rows.
func compareRows(op string, left, right []ir.Expr, at position) ir.Expr {
	if len(left) != len(right) {
		at.fail(sqlstate.SyntaxError, "unequal number of entries in row expressions")
	}
	pair := func(op string, i int) ir.Expr { return at.expr(typing.Operator(op, left[i], right[i])) }
	if len(left) == 1 {
		return pair(op, 0)
	}
	pairs := make([]ir.Expr, len(left))
	for i := range pairs {
		pairs[i] = pair(op, i)
	}
	switch op {
	case "=", ir.NotDistinct.Infix:
		return ir.AllOf(pairs...)
	case "<>", ir.Distinct.Infix:
		return ir.AnyOf(pairs...)
	case "<", "<=", ">", ">=":
		e := pairs[len(pairs)-1]
		for i := len(pairs) - 2; i >= 0; i-- {
			// The first pair that is not equal decides, even if that makes the answer NULL.
			e = ir.NewCall(ir.Case, e.Type(), pair("=", i), e, pairs[i])
		}
		return e
	}
	at.unsupported("the operator " + op + " on rows")
	return nil
}

// quantified lowers left op ANY (candidates), or ALL of them.
func quantified(op string, all bool, left []ir.Expr, candidates [][]ir.Expr, at position) ir.Expr {
	isList := op == "=" && !all || op == "<>" && all
	if operands := slices.Concat(left, slices.Concat(candidates...)); isList && len(left) == 1 && len(operands) == len(candidates)+1 && len(operands) > 2 {
		if same, err := typing.Common("IN", operands...); err == nil && typing.EqualAsText(same[0].Type()) {
			if all {
				return ir.Predicate(ir.Not, ir.Predicate(ir.In, same...))
			}
			return ir.Predicate(ir.In, same...)
		}
	}
	tests := make([]ir.Expr, len(candidates))
	for i, candidate := range candidates {
		tests[i] = asCondition("ANY or ALL", compareRows(op, left, candidate, at), at)
	}
	if all {
		return ir.AllOf(tests...)
	}
	return ir.AnyOf(tests...)
}

func (b *binder) between(e *pg.A_Expr, s *scope) ir.Expr {
	at, words, bounds := position(e.Location), builtinName(e.Name), e.Rexpr.GetList().Items
	x, low, high := b.rowItems(e.Lexpr, s), b.rowItems(bounds[0], s), b.rowItems(bounds[1], s)
	within := func(low, high []ir.Expr) ir.Expr {
		return ir.Predicate(ir.And, compareRows(">=", x, low, at), compareRows("<=", x, high, at))
	}
	test := within(low, high)
	if strings.HasSuffix(words, "SYMMETRIC") {
		test = ir.Predicate(ir.Or, test, within(high, low))
	}
	if strings.HasPrefix(words, "NOT") {
		return ir.Predicate(ir.Not, test)
	}
	return test
}
