package sql

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func (b *binder) table(v *pg.RangeVar, s *scope) item {
	at, name := position(v.Location), v.Relname
	var known []string
	for level := range s.chain {
		if cte, ok := level.ctes[name]; ok && v.Schemaname == "" {
			if cte == nil {
				at.unsupported("a recursive query that is not of the form start UNION ALL step")
			}
			return itemOf(result{plan: b.Renamed(cte.plan), names: cte.names})
		}
		known = slices.AppendSeq(known, maps.Keys(level.ctes))
	}
	if v.Schemaname != "" && v.Schemaname != "public" {
		name = v.Schemaname + "." + name
	}
	t := b.catalogTable(name, at)
	if t == nil && b.opts.Catalog != nil {
		declared := b.opts.Catalog.Names()
		if i := slices.IndexFunc(declared, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
			t = b.catalogTable(declared[i], at)
		}
		known = append(known, declared...)
	}
	if t == nil {
		slices.Sort(known)
		at.fail(sqlstate.UndefinedTable, "relation %q does not exist%s", name, suggestion(name, known))
	}
	if t.Metric {
		return b.seriesItem(ir.ScanAll(t), t.Labels)
	}
	r := result{plan: b.Leaf(ir.ScanAll(t))}
	for _, c := range t.Columns {
		r.names = append(r.names, c.Name)
	}
	it := itemOf(r)
	if t.Untyped {
		for i := range it.columns {
			it.columns[i].expr = typing.Null
		}
	}
	return it
}

func (b *binder) catalogTable(name string, at position) *ir.Table {
	if b.opts.Catalog == nil {
		return nil
	}
	t, err := b.opts.Catalog.Table(name)
	at.check(err)
	return t
}

// seriesItem shows (labels, t, value) as a column for each label, then labels, ts and value.
func (b *binder) seriesItem(vector ir.Node, labels []string) item {
	fixed := []string{"labels", "ts", "value"}
	labels = slices.DeleteFunc(slices.Clone(labels), func(name string) bool { return slices.Contains(fixed, name) })
	var exprs []ir.Expr
	for _, name := range labels {
		exprs = append(exprs, ir.Label(ir.LabelsColumn, name))
	}
	plan := b.Leaf(ir.Select(vector, append(exprs, ir.VectorSchema.Refs()...)...))
	it := itemOf(result{plan: plan, names: append(labels, fixed...)})
	it.relations = []relation{{labels: plan.Columns[len(labels)]}}
	return it
}

var tableFunctions = map[string]func(b *binder, args []ir.Expr, at position) item{
	"promql":          (*binder).promql,
	"pg_get_keywords": (*binder).keywords,
	"generate_series": (*binder).generateSeries,
}

func (b *binder) tableFunction(f *pg.RangeFunction, s *scope) item {
	at, call := positionOf(f), f.Functions[0].GetList().Items[0].GetFuncCall()
	name := builtinName(call.GetFuncname())
	switch {
	case f.IsRowsfrom || len(f.Coldeflist) > 0:
		at.unsupported("ROWS FROM or a column definition list")
	case typing.IsSet(name):
		return b.setItem(name, call, f, s)
	case f.Ordinality:
		at.unsupported("WITH ORDINALITY after " + name)
	case typing.IsScalar(name) || pgcatalog.Functions[name] != nil:
		value := typing.Resolve(b.call(call, s))
		plan := b.Select(b.attach(logical.Unit(), []ir.Expr{value}, nil), value)
		return itemOf(result{plan: plan, names: []string{cmp.Or(f.Alias.GetAliasname(), name)}}).as(name, f.Alias, at)
	case tableFunctions[name] == nil:
		at.fail(sqlstate.UndefinedFunction, "the function %s is not supported in FROM; a file must be declared as a table", name)
	}
	it := tableFunctions[name](b, b.exprs(call.Args, s), at)
	if len(it.columns) == 1 && f.Alias != nil {
		it.columns[0].name = f.Alias.Aliasname
	}
	return it.as(name, f.Alias, at)
}

func (b *binder) promql(args []ir.Expr, at position) item {
	if len(args) != 4 {
		at.fail(sqlstate.UndefinedFunction, "promql takes an expression, a start, an end and a step")
	}
	expr, constant := ir.ConstOf(typing.Resolve(args[0]))
	switch {
	case !constant || expr.Null || expr.Type.Kind != ir.Text:
		at.unsupported("an expression of promql that is not a quoted literal")
	case len(ir.ColumnsOf(args...)) > 0 || ir.TraitsOf(args...).Has(ir.Volatile):
		at.unsupported("a column, subquery or volatile function in the arguments of promql")
	case b.opts.PromQL == nil:
		at.fail(sqlstate.UndefinedFunction, "promql needs an upstream to read from")
	}
	vector, err := b.opts.PromQL(expr.Text)
	at.check(err)
	// A number counts seconds, as in Prometheus's HTTP API.
	argument := func(e ir.Expr, kind ir.Kind) ir.Expr {
		if e.Type().Kind.IsNumeric() && kind == ir.Interval {
			e = at.expr(typing.Operator("*", e, at.expr(typing.Cast(typing.Literal("1s"), kind.Type()))))
		} else if e.Type().Kind.IsNumeric() {
			e = at.expr(typing.Call("to_timestamp", e))
		}
		return typing.Erase(at.expr(typing.Coerce("promql", e, kind.Type())), nil)
	}
	grid := ir.WithGrid{Input: vector, Start: argument(args[1], ir.TimestampTZ), End: argument(args[2], ir.TimestampTZ), Step: argument(args[3], ir.Interval)}
	return b.seriesItem(grid.Build(), ir.PossibleLabels(vector, func(metric string) []string {
		if t := b.catalogTable(metric, at); t != nil && t.Metric {
			return t.Labels
		}
		return nil
	}))
}

// seriesAmongTargets finds the call in SELECT generate_series(...), perhaps under casts, if nothing else gives rows.
func seriesAmongTargets(stmt *pg.SelectStmt) *pg.FuncCall {
	if len(stmt.FromClause)+len(stmt.GroupClause) > 0 || stmt.WhereClause != nil || stmt.HavingClause != nil {
		return nil
	}
	for _, target := range stmt.TargetList {
		n := target.GetResTarget().Val
		for n.GetTypeCast() != nil {
			n = n.GetTypeCast().Arg
		}
		if call := n.GetFuncCall(); builtinName(call.GetFuncname()) == "generate_series" && call.Over == nil {
			return call
		}
	}
	return nil
}

// generateSeries counts with three digits of base 256, each a join that keeps only the numbers below
// the series' length, so that its bounds may be parameters or columns and the IR needs no operator for it.
func (b *binder) generateSeries(args []ir.Expr, at position) item {
	if len(args) == 2 {
		args = append(args, at.expr(typing.Number("1")))
	}
	length, err := typing.Call(ir.SeriesLength.Name, args...)
	if err != nil {
		at.fail(sqlstate.Of(err, sqlstate.UndefinedFunction), "%s", strings.Replace(err.Error(), ir.SeriesLength.Name, "generate_series", 1))
	}
	typed := length.(*ir.Call).Args
	t := typed[0].Type()
	if t.Kind.IsInteger() {
		t = at.exprs(typing.Common("generate_series", args...))[0].Type()
	}
	plan := b.Select(b.attach(logical.Unit(), typed, nil), typed[0], typed[2], length)
	start, step, count := plan.Columns[0], plan.Columns[1], plan.Columns[2]
	index := typing.Int(0)
	for shift := 16; shift >= 0; shift -= 8 {
		rows := make([][]ir.Value, 256)
		for i := range rows {
			rows[i] = []ir.Value{ir.IntValue(int64(i) << shift)}
		}
		digits := b.Values([]ir.Type{count.Type()}, rows)
		index = ir.NewCall(ir.Add, count.Type(), index, digits.Columns[0])
		plan = logical.Join{On: []ir.Expr{ir.Predicate(ir.Lt, index, count)}}.Of(plan, digits)
	}
	plan = logical.Limit{Count: ir.NoLimit, Order: []ir.SortKey{{Expr: index}}}.Over(plan)
	value := at.expr(typing.Operator("+", start, at.expr(typing.Operator("*", step, index))))
	return itemOf(result{plan: b.Select(plan, ir.NewCast(value, t)), names: []string{"generate_series"}})
}
