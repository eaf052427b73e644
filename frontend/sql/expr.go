package sql

import (
	"math"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// expr binds an expression. A literal, NULL or placeholder comes back without a type.
func (b *binder) expr(node *pg.Node, s *scope) ir.Expr {
	switch n := node.Node.(type) {
	case *pg.Node_AConst:
		return constant(n.AConst)
	case *pg.Node_ColumnRef:
		return b.columnRef(n.ColumnRef, s)
	case *pg.Node_ParamRef:
		return b.placeholder(n.ParamRef)
	case *pg.Node_AExpr:
		return b.operator(n.AExpr, s)
	case *pg.Node_BoolExpr:
		return b.logic(n.BoolExpr, s)
	case *pg.Node_NullTest:
		return b.nullTest(n.NullTest, s)
	case *pg.Node_BooleanTest:
		return b.booleanTest(n.BooleanTest, s)
	case *pg.Node_CaseExpr:
		return b.caseExpr(n.CaseExpr, s)
	case *pg.Node_CoalesceExpr:
		return position(n.CoalesceExpr.Location).expr(typing.Call("coalesce", b.exprs(n.CoalesceExpr.Args, s)...))
	case *pg.Node_MinMaxExpr:
		return position(n.MinMaxExpr.Location).expr(typing.Call(extremeName(n.MinMaxExpr), b.exprs(n.MinMaxExpr.Args, s)...))
	case *pg.Node_TypeCast:
		return b.typeCast(n.TypeCast, s)
	case *pg.Node_AArrayExpr:
		return b.array(n.AArrayExpr, s)
	case *pg.Node_AIndirection:
		return b.subscript(node, s)
	case *pg.Node_FuncCall:
		return b.call(n.FuncCall, s)
	case *pg.Node_GroupingFunc:
		return b.grouping(n.GroupingFunc, s)
	case *pg.Node_SubLink:
		return b.subLink(n.SubLink, s)
	case *pg.Node_SqlvalueFunction:
		return valueFunction(n.SqlvalueFunction)
	case *pg.Node_CollateClause:
		if name := builtinName(n.CollateClause.Collname); !slices.Contains([]string{"C", "POSIX", "default", "ucs_basic"}, name) {
			position(n.CollateClause.Location).unsupported("the collation " + name)
		}
		return b.expr(n.CollateClause.Arg, s)
	}
	positionOf(node).unsupported(constructName(node))
	return nil
}

func (b *binder) exprs(nodes []*pg.Node, s *scope) []ir.Expr {
	out := make([]ir.Expr, len(nodes))
	for i, n := range nodes {
		out[i] = b.expr(n, s)
	}
	return out
}

func (b *binder) condition(context string, n *pg.Node, s *scope) ir.Expr {
	e := b.expr(n, s)
	if e.Type().Kind == ir.Bool {
		return e
	}
	return asCondition(context, e, positionOf(n))
}

func asCondition(context string, e ir.Expr, at position) ir.Expr {
	return at.expr(typing.Coerce(context, e, ir.Bool.Type()))
}

func constant(c *pg.A_Const) ir.Expr {
	switch v := c.Val.(type) {
	case *pg.A_Const_Ival:
		return ir.NewConst(ir.Value{Type: ir.Int32.Type(), Int: int64(v.Ival.GetIval())})
	case *pg.A_Const_Fval:
		return position(c.Location).expr(typing.Number(v.Fval.GetFval()))
	case *pg.A_Const_Sval:
		return typing.Literal(v.Sval.GetSval())
	case *pg.A_Const_Boolval:
		return ir.NewConst(ir.BoolValue(v.Boolval.GetBoolval()))
	case *pg.A_Const_Bsval:
		position(c.Location).unsupported("a bit string")
	}
	return typing.Null
}

func (b *binder) placeholder(p *pg.ParamRef) ir.Expr {
	n := int(p.Number)
	if b.inlined != nil {
		return b.inlined[n-1]
	}
	if n < 1 || n > math.MaxUint16 {
		position(p.Location).fail(sqlstate.UndefinedParameter, "there is no parameter $%d", n)
	}
	var t ir.Type
	if n <= len(b.opts.Parameters) {
		t = b.opts.Parameters[n-1]
	}
	return ir.NewParam(strconv.Itoa(n), t)
}

func (b *binder) logic(e *pg.BoolExpr, s *scope) ir.Expr {
	word := strings.TrimSuffix(e.Boolop.String(), "_EXPR")
	args := make([]ir.Expr, len(e.Args))
	for i, n := range e.Args {
		args[i] = b.condition(word, n, s)
	}
	return ir.Predicate(ir.FunctionNamed(strings.ToLower(word)), args...)
}

// nullTest of a row holds if it holds of every item, so IS NOT NULL is not the negation of IS NULL.
func (b *binder) nullTest(test *pg.NullTest, s *scope) ir.Expr {
	fn := ir.IsNull
	if test.Nulltesttype == pg.NullTestType_IS_NOT_NULL {
		fn = ir.IsNotNull
	}
	items := b.rowItems(test.Arg, s)
	for i, e := range items {
		items[i] = ir.Predicate(fn, typing.Resolve(e))
	}
	return ir.AllOf(items...)
}

func (b *binder) booleanTest(test *pg.BooleanTest, s *scope) ir.Expr {
	name := test.Booltesttype.String()
	e := b.condition(strings.ReplaceAll(name, "_", " "), test.Arg, s)
	if strings.HasSuffix(name, "UNKNOWN") {
		e = ir.Predicate(ir.IsNull, e)
	} else {
		e = ir.Predicate(ir.NotDistinct, e, ir.NewConst(ir.BoolValue(strings.HasSuffix(name, "TRUE"))))
	}
	if strings.HasPrefix(name, "IS_NOT") {
		return negated(e)
	}
	return e
}

func (b *binder) caseExpr(c *pg.CaseExpr, s *scope) ir.Expr {
	var subject ir.Expr
	if c.Arg != nil {
		subject = typing.Resolve(b.expr(c.Arg, s))
	}
	var conditions, results []ir.Expr
	for _, n := range c.Args {
		when := n.GetCaseWhen()
		if subject == nil {
			conditions = append(conditions, b.condition("CASE/WHEN", when.Expr, s))
		} else {
			conditions = append(conditions, position(when.Location).expr(typing.Operator("=", subject, b.expr(when.Expr, s))))
		}
		results = append(results, b.expr(when.Result, s))
	}
	if results = append(results, typing.Null); c.Defresult != nil {
		results[len(conditions)] = b.expr(c.Defresult, s)
	}
	return position(c.Location).expr(typing.Case(conditions, results))
}

func extremeName(e *pg.MinMaxExpr) string {
	return strings.ToLower(strings.TrimPrefix(e.Op.String(), "IS_"))
}

func valueFunctionName(f *pg.SQLValueFunction) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(f.Op.String(), "SVFOP_"), "_N"))
}

func valueFunction(f *pg.SQLValueFunction) ir.Expr {
	at, name := position(f.Location), valueFunctionName(f)
	kind, ok := map[string]ir.Kind{"current_date": ir.Date, "current_timestamp": ir.TimestampTZ, "localtimestamp": ir.Timestamp, "localtime": ir.Time}[name]
	if !ok {
		at.unsupported(strings.ToUpper(name))
	}
	e := ir.NewCast(typing.Now, kind.Type())
	if strings.HasSuffix(f.Op.String(), "_N") {
		return roundedTime(e, int(f.Typmod), at)
	}
	return e
}
