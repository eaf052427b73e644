package sql

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func (b *binder) call(call *pg.FuncCall, s *scope) ir.Expr {
	at, name := position(call.Location), builtinName(call.Funcname)
	switch {
	case call.FuncVariadic:
		at.unsupported("VARIADIC")
	case typing.AggregateNamed(name) != nil && call.Over != nil:
		return b.windowCall(name, call, s)
	case typing.AggregateNamed(name) != nil:
		return b.aggregateCall(name, call, s)
	case accessorOf[name] != "":
		at.unsupported(name + " anywhere but directly inside " + accessorOf[name])
	case name == approxPercentile || name == distinctCount:
		return b.accessorCall(name, call, s)
	case call == s.block.series:
		return s.block.seriesColumn
	case tableFunctions[name] != nil:
		at.unsupported(name + " outside FROM, other than once in a SELECT that has no FROM,")
	case !b.isScalar(name) && !typing.IsSet(name) && typing.NamedParameters[name].Names == nil && pgcatalog.Functions[name] == nil:
		hint := ""
		if best, _ := nearest(name, typing.Names()); best != "" {
			hint = "; the nearest is " + best
		}
		at.fail(sqlstate.UndefinedFunction, "function %s does not exist or is not supported%s", name, hint)
	case call.Over != nil || call.AggStar || call.AggDistinct || call.AggFilter != nil || len(call.AggOrder) > 0:
		at.fail(sqlstate.WrongObjectType, "%s is not an aggregate or window function", name)
	case typing.IsSet(name):
		return b.setAmongTargets(name, call, s)
	case name == "time_bucket_gapfill":
		return b.gapfillCall(call, s)
	case name == "locf" || name == "interpolate":
		return b.fillCall(name, call, s)
	case !b.isScalar(name):
		return b.catalogCall(name, b.exprs(call.Args, s), s, at)
	}
	e := at.expr(typing.Call(name, b.arguments(name, typing.NamedParameters[name], call.Args, s)...))
	if c, ok := e.(*ir.Call); ok && c.OwnTraits().Has(ir.Volatile) {
		b.sites++
		return ir.NewCallAt(b.sites, c.Fn, c.Type(), c.Args...)
	}
	return e
}

func (b *binder) isScalar(name string) bool {
	return typing.IsScalar(name) || b.opts.Definition && typing.IsOnlyInDefinitions(name) || b.inlined != nil && name == ir.Raise.Name
}

// arguments binds a call's arguments. If any is named, the result has one for each parameter.
func (b *binder) arguments(function string, parameters typing.Parameters, nodes []*pg.Node, s *scope) []ir.Expr {
	positional := slices.IndexFunc(nodes, func(n *pg.Node) bool { return n.GetNamedArgExpr() != nil })
	if positional < 0 {
		return b.exprs(nodes, s)
	}
	args := make([]ir.Expr, max(len(parameters.Names), positional))
	copy(args, b.exprs(nodes[:positional], s))
	for _, n := range nodes[positional:] {
		named := n.GetNamedArgExpr()
		i := slices.Index(parameters.Names, named.GetName())
		switch at := positionOf(n); {
		case named == nil:
			at.fail(sqlstate.SyntaxError, "positional argument cannot follow named argument")
		case i < 0:
			at.fail(sqlstate.UndefinedFunction, "%s has no parameter named %q%s", function, named.Name, suggestion(named.Name, parameters.Names))
		case args[i] != nil:
			at.fail(sqlstate.SyntaxError, "the argument %q is given more than once", named.Name)
		}
		args[i] = b.expr(named.Arg, s)
	}
	for i, e := range args {
		if e == nil && i < parameters.Required {
			positionOf(nodes[0]).fail(sqlstate.UndefinedFunction, "%s needs the argument %q", function, parameters.Names[i])
		}
		args[i] = cmp.Or(e, parameters.Omitted)
	}
	return args
}

// measure binds the call of an aggregate or window function, without its OVER.
func (b *binder) measure(name string, call *pg.FuncCall, s *scope) ir.Measure {
	at, fn := position(call.Location), typing.AggregateNamed(name)
	args, order := b.measureArguments(name, call, s), b.innerOrder(call.AggOrder, s)
	orderedSet := strings.HasPrefix(name, "percentile_") || fn == ir.Mode
	switch {
	case call.AggWithinGroup && fn.WindowOnly:
		at.unsupported(name + " WITHIN GROUP")
	case call.AggWithinGroup && !orderedSet:
		at.fail(sqlstate.WrongObjectType, "%s is not an ordered-set aggregate, so it cannot have WITHIN GROUP", name)
	case orderedSet && !call.AggWithinGroup:
		at.fail(sqlstate.WrongObjectType, "WITHIN GROUP is required for ordered-set aggregate %s", name)
	case name == ir.Count.Name && len(args) == 0 && !call.AggStar:
		at.fail(sqlstate.WrongObjectType, "count(*) must be used to call a parameterless aggregate function")
	case orderedSet:
		args = append(logical.OrderExprs(order), args...)
	}
	m, err := typing.Measure(name, args...)
	at.check(err)
	if call.AggDistinct && strings.HasPrefix(name, "regr_") && len(m.Args) < len(args) {
		at.unsupported("DISTINCT in " + name)
	}
	m.Distinct = m.Distinct || call.AggDistinct
	switch {
	case orderedSet && order[0].Descending:
		m.Order = []ir.SortKey{{Expr: m.Args[0], Descending: true, NullsFirst: true}}
	case fn.Positional:
		m.Order = append(m.Order, order...)
	}
	if m.Distinct && slices.ContainsFunc(order, func(key ir.SortKey) bool { return !hasExpr(m.Args, key.Expr) && !hasExpr(args, key.Expr) }) {
		at.fail(sqlstate.InvalidColumnReference, "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list")
	}
	if m.Distinct && fn.Positional && len(m.Order) == 0 {
		m.Order = []ir.SortKey{{Expr: m.Args[0]}} // PostgreSQL finds the distinct values by sorting
	}
	if call.AggFilter != nil {
		m.Filter = ir.AllOf(b.condition("FILTER", call.AggFilter, s), m.Filter)
	}
	return m
}

// measureArguments also takes the row of count(DISTINCT (a, b)). A row with a NULL in it counts, where a
// NULL argument would not, so each item becomes two arguments that are never NULL.
func (b *binder) measureArguments(name string, call *pg.FuncCall, s *scope) []ir.Expr {
	if name == ir.Count.Name && len(call.Args) > 1 && !b.opts.Definition {
		position(call.Location).fail(sqlstate.UndefinedFunction, "count takes one argument: write count(DISTINCT (a, b))")
	}
	if name != ir.Count.Name || !call.AggDistinct || call.Args[0].GetRowExpr() == nil {
		return b.exprs(call.Args, s)
	}
	var args []ir.Expr
	for _, e := range b.rowItems(call.Args[0], s) {
		e = typing.Resolve(e)
		filler := ir.Value{Type: e.Type()}
		if filler.Type.Kind == ir.JSON {
			filler.Text = "null"
		}
		args = append(args, ir.Predicate(ir.IsNull, e), ir.NewCall(ir.Coalesce, e.Type(), e, ir.NewConst(filler)))
	}
	return args
}

func (b *binder) aggregateCall(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at := position(call.Location)
	if typing.AggregateNamed(name).WindowOnly && !call.AggWithinGroup {
		at.fail(sqlstate.WrongObjectType, "window function %s requires an OVER clause", name)
	}
	if strings.HasPrefix(name, "percentile_") && len(call.Args) == 1 && len(fractionsOf(call.Args[0])) > 0 {
		return b.percentiles(name, call, s)
	}
	return b.addMeasure(name, b.measure(name, call, s), s, at)
}

// addMeasure gives a measure to the SELECT that it belongs to, and returns its result.
func (b *binder) addMeasure(name string, m ir.Measure, s *scope, at position) ir.Expr {
	k := b.blockOf(ir.ColumnsOf(m.Exprs()...), s)
	switch {
	case k.clause != "":
		at.fail(sqlstate.GroupingError, "aggregate functions are not allowed in %s", k.clause)
	case slices.ContainsFunc(m.Exprs(), k.holdsMeasure):
		at.fail(sqlstate.GroupingError, "aggregate function calls cannot be nested")
	case slices.ContainsFunc(m.Exprs(), k.holdsWindow):
		at.fail(sqlstate.GroupingError, "aggregate function calls cannot contain window function calls")
	}
	k.refuseLateColumns(m.Exprs(), "an aggregate", at)
	id := m.ID()
	i := slices.IndexFunc(k.measures, func(other ir.Measure) bool { return other.Fn == m.Fn && other.ID() == id })
	if i < 0 {
		i, k.measures, k.measured = len(k.measures), append(k.measures, m), append(k.measured, b.Column(m.Type))
	}
	at.limit(len(k.measures), maxColumns, "aggregates")
	return b.noteUse(k.measured[i], use{name, at, k})
}

// blockOf returns the SELECT that an aggregate over the columns belongs to: the innermost that has one
// of them, which need not be the one in which the call is written.
func (b *binder) blockOf(columns ir.Columns, s *scope) *block {
	for level := range s.chain {
		if level.block != nil && slices.ContainsFunc(columns, func(c int) bool { return b.uses[c].block == level.block }) {
			return level.block
		}
	}
	return s.block
}
