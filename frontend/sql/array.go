package sql

import (
	"cmp"
	"math"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// array lowers ARRAY[...].
func (b *binder) array(a *pg.A_ArrayExpr, s *scope) ir.Expr {
	at := position(a.Location)
	if len(a.Elements) == 0 {
		at.fail(sqlstate.IndeterminateDatatype, "cannot determine type of empty array: cast it, as in ARRAY[]::integer[]")
	}
	return at.expr(typing.Array(b.exprs(a.Elements, s)...))
}

// arrayCast lowers a cast to an array. The items of ARRAY[...] need no type in common before it.
func (b *binder) arrayCast(c *pg.TypeCast, s *scope) ir.Expr {
	at := position(c.TypeName.Location)
	element := &pg.TypeName{Names: c.TypeName.Names, Typmods: c.TypeName.Typmods, Location: c.TypeName.Location}
	t := ir.ArrayOf(cast(typing.Null, element).Type())
	var items []ir.Expr
	if written := c.Arg.GetAArrayExpr(); written != nil {
		items = b.exprs(written.Elements, s)
	} else {
		e := b.expr(c.Arg, s)
		var listed bool
		var err error
		items, listed, err = typing.ListedItems(e)
		at.check(err)
		if !listed && len(element.Typmods) > 0 {
			at.unsupported("a type modifier in a cast of an array that is not written out")
		}
		if !listed {
			return at.expr(typing.Cast(e, t))
		}
	}
	for i, e := range items {
		_, err := typing.ArrayOf(e.Type())
		at.check(err)
		items[i] = cast(e, element)
	}
	return typing.ArrayOfType(t, items...)
}

// arraySubquery makes ARRAY(SELECT ...) a subquery of one row. It returns that, and the array over its column.
func (b *binder) arraySubquery(r result, at position) (*logical.Plan, ir.Expr) {
	m, err := typing.Measure(ir.ArrayAgg.Name, r.plan.Columns[0])
	at.check(err)
	m.Order = r.order
	gathered := b.Column(m.Type)
	plan := logical.Aggregate{Measures: []ir.Measure{m}, Columns: []*ir.Ref{gathered}}.Over(cmp.Or(r.withOrder, r.plan))
	return plan, ir.NewCall(ir.Coalesce, m.Type, gathered, typing.ArrayOfType(m.Type))
}

// subscript lowers array[i] and array[i:j].
func (b *binder) subscript(n *pg.Node, s *scope) ir.Expr {
	at, subject, steps := positionOf(n), n.GetAIndirection().Arg, n.GetAIndirection().Indirection
	index := steps[0].GetAIndices()
	if field := steps[0].GetString_(); field != nil && len(steps) == 1 {
		return b.recordField(subject, field.Sval, s, at)
	}
	if len(steps) > 1 || index == nil {
		at.unsupported(constructName(n))
	}
	call, first := subject.GetFuncCall(), !index.IsSlice && index.Uidx.GetAConst().GetIval().GetIval() == 1
	if first && builtinName(call.GetFuncname()) == ir.ArrayAgg.Name && call.Over == nil { // which need not hold the rest
		return b.aggregateCall(typing.FirstOfArray, call, s)
	}
	array := b.expr(subject, s)
	if kind := array.Type().Kind; kind != ir.Array && kind != ir.Unknown {
		at.fail(sqlstate.DatatypeMismatch, "cannot subscript type %s because it is not an array", typing.Name(array.Type()))
	}
	bound := func(n *pg.Node, otherwise int64) ir.Expr {
		if n == nil {
			return typing.Int(otherwise)
		}
		return b.expr(n, s)
	}
	last := bound(index.Uidx, math.MaxInt64)
	array = at.expr(typing.AsArray("a subscript", array))
	if index.IsSlice {
		return at.expr(typing.Slice(array, bound(index.Lidx, 1), last))
	}
	return at.expr(typing.Subscript(array, last))
}

// overArray lowers x op ANY (array), or ALL of it.
func (b *binder) overArray(op string, all bool, x, array ir.Expr, s *scope, at position) ir.Expr {
	if kind := array.Type().Kind; kind != ir.Array && kind != ir.Unknown {
		at.fail(sqlstate.WrongObjectType, "op ANY/ALL (array) requires array on right side")
	}
	items, listed, err := typing.ListedItems(array)
	at.check(err)
	if listed {
		candidates := make([][]ir.Expr, len(items))
		for i := range items {
			candidates[i] = items[i : i+1]
		}
		return quantified(op, all, []ir.Expr{x}, candidates, at)
	}
	if array.Type().Kind == ir.Array { // for the error that PostgreSQL gives
		at.expr(typing.Operator(op, x, ir.NewRef(0, array.Type().Element.Type())))
	}
	array, x, err = typing.WithItem(array, x)
	at.check(err)
	switch {
	case op == "=" && !all:
		return ir.Predicate(ir.InArray, x, array)
	case op == "<>" && all:
		return negated(ir.Predicate(ir.InArray, x, array))
	}
	// Any other is a subquery over the items. One NULL item stands for a NULL array.
	orNull := ir.NewCall(ir.Coalesce, array.Type(), array, typing.ArrayOfType(array.Type(), typing.Null))
	rows := b.Unnest(orNull)
	plan := logical.Keep(rows.Over(b.attach(logical.Unit(), rows.Arrays, nil)), rows.Columns[:1])
	return b.quantifiedSubquery(op, all, []ir.Expr{x}, plan, s, at)
}

// fractionsOf returns the items of ARRAY[...], or of a literal that is cast to an array. It is nil for anything else.
func fractionsOf(n *pg.Node) (fractions []*pg.Node) {
	cast := n.GetTypeCast()
	if len(cast.GetTypeName().GetArrayBounds()) == 0 {
		return n.GetAArrayExpr().GetElements()
	}
	fractions = slices.Clone(cast.Arg.GetAArrayExpr().GetElements())
	items, _ := pgtext.ParseTextArray(cast.Arg.GetAConst().GetSval().GetSval()) // a bad literal fails where it is bound as a whole
	for _, item := range items {
		if item == nil {
			return nil
		}
		fractions = append(fractions, pg.MakeAConstStrNode(*item, cast.Location))
	}
	itemType := &pg.TypeName{Names: cast.TypeName.Names, Typmods: cast.TypeName.Typmods, Location: cast.TypeName.Location}
	for i, fraction := range fractions {
		fractions[i] = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: fraction, TypeName: itemType, Location: cast.Location}}}
	}
	return fractions
}

// percentiles lowers a percentile of an array to one for each fraction.
func (b *binder) percentiles(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at := position(call.Location)
	var each []ir.Expr
	for _, fraction := range fractionsOf(call.Args[0]) {
		one := &pg.FuncCall{Args: []*pg.Node{fraction}, AggOrder: call.AggOrder, AggFilter: call.AggFilter, AggWithinGroup: call.AggWithinGroup, Location: call.Location}
		each = append(each, b.aggregateCall(name, one, s))
	}
	// Over no rows there is no array.
	return at.expr(typing.Case([]ir.Expr{ir.Predicate(ir.IsNotNull, each[0])}, []ir.Expr{at.expr(typing.Array(each...)), typing.Null}))
}
