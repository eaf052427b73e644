package sql

import (
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/sqlstate"
	"github.com/asapd/asapd/ir"
)

// No value is an array. This file lowers the expressions in which one is NULL, or is taken apart at once.

// isNullArray reports whether e is a NULL without a type, as the arrays of pg_catalog are.
func isNullArray(e ir.Expr) bool { return e.ID() == typing.Null.ID() }

// arrayReaders are the functions of an array and one more argument, with their results.
var arrayReaders = map[string]ir.Kind{"array_to_string": ir.Text, "array_length": ir.Int32, "array_lower": ir.Int32, "array_upper": ir.Int32}

func (b *binder) readArray(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at := position(call.Location)
	if len(call.Args) != 2 {
		at.unsupported(name + " with other than two arguments")
	}
	if link := call.Args[0].GetSubLink(); name == "array_to_string" && link.GetSubLinkType() == pg.SubLinkType_ARRAY_SUBLINK {
		return b.joinRows(link, call.Args[1], s)
	}
	if !isNullArray(b.exprs(call.Args, s)[0]) {
		at.unsupported(name + " of this array")
	}
	return ir.NewConst(ir.NullValue(arrayReaders[name].Type()))
}

// joinRows lowers array_to_string(ARRAY(SELECT x ... ORDER BY 1), ',') to string_agg.
func (b *binder) joinRows(link *pg.SubLink, separator *pg.Node, s *scope) ir.Expr {
	at, rows := position(link.Location), link.Subselect.GetSelectStmt()
	if len(rows.SortClause) != 1 || rows.SortClause[0].GetSortBy().Node.GetAConst().GetIval().GetIval() != 1 || separator.GetAConst().GetSval() == nil {
		at.unsupported("array_to_string of a subquery without ORDER BY 1, or without a literal separator,")
	}
	if len(rows.TargetList) != 1 || isStar(rows.TargetList[0].GetResTarget().Val.GetColumnRef()) {
		at.fail(sqlstate.SyntaxError, "subquery must name only one column")
	}
	joined := parse("SELECT (SELECT string_agg(concat(x), '' ORDER BY x) FILTER (WHERE x IS NOT NULL) FROM (SELECT) t(x))").TargetList[0].GetResTarget().Val
	outer := joined.GetSubLink().Subselect.GetSelectStmt()
	outer.FromClause[0].GetRangeSubselect().Subquery = link.Subselect
	aggregate := outer.TargetList[0].GetResTarget().Val.GetFuncCall()
	order := proto.Clone(rows.SortClause[0]).(*pg.Node)
	order.GetSortBy().Node = aggregate.AggOrder[0].GetSortBy().Node
	aggregate.Args[1], aggregate.AggOrder[0] = separator, order
	return at.expr(typing.Call("coalesce", b.expr(joined, s), typing.Text("")))
}

// subscript lowers an element of a NULL, and the first of array_agg or regexp_match.
func (b *binder) subscript(n *pg.Node, s *scope) ir.Expr {
	at, array, steps := positionOf(n), n.GetAIndirection().Arg, n.GetAIndirection().Indirection
	if index := steps[0].GetAIndices(); len(steps) == 1 && index != nil && !index.IsSlice {
		call, first := array.GetFuncCall(), index.Uidx.GetAConst().GetIval().GetIval() == 1
		switch name := builtinName(call.GetFuncname()); {
		case first && name == "array_agg" && call.Over == nil:
			return b.aggregateCall(typing.FirstOfArray, call, s)
		case first && name == "regexp_match" && len(call.Args) == 2:
			return at.expr(typing.Call("regexp_group", b.exprs(call.Args, s)...))
		case call == nil && isNullArray(b.expr(array, s)):
			b.expr(index.Uidx, s)
			return typing.Null
		}
	}
	at.unsupported(constructName(n))
	return nil
}
