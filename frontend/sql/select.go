package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// block collects what the expressions of one SELECT ask to have computed below them.
type block struct {
	// clause names the part being bound if it may hold no aggregate, and noWindows if it may hold no
	// window function besides.
	clause, noWindows string

	measures  []ir.Measure
	measured  []*ir.Ref // the column of each measure
	groupings []groupingCall
	windows   []logical.Window
	// targetsBySyntax finds a target that holds a subquery, which binds to a new column each time.
	targetsBySyntax map[string]ir.Expr
	windowCalls     int
	namedWindows    map[string]*pg.WindowDef
	// series is the call among the targets that gives the rows, and seriesColumn its value.
	series       *pg.FuncCall
	seriesColumn ir.Expr
	// sets are the calls of other such functions that are not computed yet.
	sets []setCall

	where   []ir.Expr // the conditions of WHERE
	gapfill *gapfill
	fills   []fill
}

// within runs bind with the restrictions of a clause.
func (k *block) within(clause, noWindows string, bind func()) {
	defer func(c, w string) { k.clause, k.noWindows = c, w }(k.clause, k.noWindows)
	k.clause, k.noWindows = clause, noWindows
	bind()
}

// selection lowers a plain SELECT. It binds all clauses first, since an aggregate in any of them changes
// what the others may read, and then stacks the operators in SQL's order.
func (b *binder) selection(stmt *pg.SelectStmt, outer *scope) result {
	k := &block{targetsBySyntax: map[string]ir.Expr{}}
	s := &scope{parent: outer, block: k}
	var plan *logical.Plan
	k.within("FROM", "", func() { plan = b.fromWhere(stmt, s) })
	if k.series = seriesAmongTargets(stmt); k.series != nil {
		var series item
		k.within("the arguments of generate_series", "", func() { series = b.generateSeries(b.exprs(k.series.Args, s), position(k.series.Location)) })
		plan, k.seriesColumn = series.plan, series.columns[0].expr
	}
	k.defineWindows(stmt.WindowClause)

	targets, untyped := b.targets(stmt.TargetList, s)
	order := b.orderBy(stmt.SortClause, targets, s)
	distinctOn := b.distinctOn(stmt, targets, order, s)
	var having ir.Expr
	if stmt.HavingClause != nil {
		k.within("", "HAVING", func() { having = b.condition("HAVING", stmt.HavingClause, s) })
	}
	var exprs []ir.Expr
	for _, t := range targets {
		exprs = append(exprs, t.expr)
	}
	exprs = slices.Concat(exprs, logical.OrderExprs(order), distinctOn)

	if k.series != nil && len(k.measures)+len(k.windows) > 0 { // PostgreSQL computes those first
		position(k.series.Location).unsupported("generate_series beside an aggregate or window function")
	}
	var g *grouped
	if len(stmt.GroupClause)+len(k.measures)+len(k.groupings) > 0 || having != nil {
		plan, g = b.groupBy(plan, stmt, targets, s)
		plan = b.where(plan, ir.Conjuncts(g.over(having)), g)
	}
	plan = b.fillGaps(plan, g, k)
	for _, w := range k.windows {
		k.refuseSets(w.Exprs(), "a window function")
		w = w.Map(g.over)
		plan = w.Over(b.attach(plan, w.Exprs(), g))
	}

	plan = b.expandSets(plan, g, k)

	// Each expression is computed once, so that ORDER BY r sorts by the random() that is shown.
	outputs, computed := slices.Clone(exprs[:len(targets)]), map[ir.ID]int{}
	for i, e := range exprs {
		if _, ok := computed[e.ID()]; !ok {
			if computed[e.ID()] = i; i >= len(targets) {
				computed[e.ID()], outputs = len(outputs), append(outputs, e)
			}
		}
	}
	for i, e := range outputs {
		outputs[i] = g.output(e)
	}
	plan = b.Select(b.attach(plan, outputs, g), outputs...)
	columns := plan.Columns
	output := func(e ir.Expr) ir.Expr { return columns[computed[e.ID()]] }
	order = logical.MapOrder(order, output)
	if len(distinctOn) > 0 {
		first := logical.Limit{Count: 1, Order: order}
		for _, e := range distinctOn {
			first.Per = append(first.Per, output(e))
		}
		plan = first.Over(plan)
	} else if len(stmt.DistinctClause) > 0 {
		plan, untyped = logical.Distinct(plan), nil
	}
	plan = b.slice(plan, order, stmt, outer)
	return result{logical.Keep(plan, columns[:len(targets)]), columnNames(targets), untyped, plan, order}
}

func (b *binder) targets(list []*pg.Node, s *scope) (targets []column, untyped map[int]ir.Expr) {
	untyped = map[int]ir.Expr{}
	for _, n := range list {
		t := n.GetResTarget()
		if ref := t.Val.GetColumnRef(); isStar(ref) {
			targets = append(targets, b.expandStar(ref, s)...)
		} else if isRecordCall(t.Val) && t.Name != "" {
			targets = append(targets, b.recordColumns(t, s)...)
		} else {
			e, name := b.shown(t.Val, s), t.Name
			if name == "" {
				name, _ = outputName(t.Val)
			}
			if b.waitsForSubquery(e) {
				s.block.targetsBySyntax[syntaxOf(t.Val)] = e
			}
			if e.Type().Kind == ir.Unknown {
				untyped[len(targets)] = e
			}
			targets = append(targets, column{name, typing.Resolve(e)})
		}
		position(t.Location).limit(len(targets), maxColumns, "columns")
	}
	return targets, untyped
}

// targetNamed returns the output column that a number or a bare name in a clause stands for, or nil.
func targetNamed(clause string, n *pg.Node, targets []column) ir.Expr {
	if c := n.GetAConst(); c != nil {
		at, ordinal := position(c.Location), int(c.GetIval().GetIval())
		if c.GetIval() == nil {
			at.fail(sqlstate.SyntaxError, "non-integer constant in %s", clause)
		}
		if ordinal < 1 || ordinal > len(targets) {
			at.fail(sqlstate.InvalidColumnReference, "%s position %d is not in select list", clause, ordinal)
		}
		return targets[ordinal-1].expr
	}
	var found ir.Expr
	for _, t := range targets {
		if name := bareName(n); name != "" && t.name == name {
			if found != nil && found.ID() != t.expr.ID() {
				positionOf(n).fail(sqlstate.AmbiguousColumn, "%s %q is ambiguous", clause, name)
			}
			found = t.expr
		}
	}
	return found
}

func bareName(n *pg.Node) string {
	if fields := n.GetColumnRef().GetFields(); len(fields) == 1 {
		return fields[0].GetString_().GetSval()
	}
	return ""
}

// targetOrExpr binds an item of ORDER BY or DISTINCT ON, where an output name hides an input's.
func (b *binder) targetOrExpr(clause string, n *pg.Node, targets []column, s *scope) ir.Expr {
	if e := targetNamed(clause, n, targets); e != nil {
		return e
	}
	if len(s.block.targetsBySyntax) > 0 {
		if e := s.block.targetsBySyntax[syntaxOf(n)]; e != nil {
			return e
		}
	}
	name := bareName(n)
	if name != "" && !slices.Contains(columnNames(s.columns), name) {
		// The output's names are also candidates for another case or a suggestion.
		s = &scope{namespace: s.namespace, block: s.block, parent: &scope{namespace: namespace{columns: targets}, block: s.block, parent: s.parent}}
	}
	return typing.Resolve(b.expr(n, s))
}

func hasExpr(list []ir.Expr, e ir.Expr) bool {
	return slices.ContainsFunc(list, func(other ir.Expr) bool { return other.ID() == e.ID() })
}

// distinctOn returns the expressions of DISTINCT ON, and checks either kind of DISTINCT against the order.
func (b *binder) distinctOn(stmt *pg.SelectStmt, targets []column, order []ir.SortKey, s *scope) []ir.Expr {
	var on []ir.Expr
	for _, n := range stmt.DistinctClause {
		if n.Node == nil {
			for i, key := range order {
				if !slices.ContainsFunc(targets, func(t column) bool { return t.expr.ID() == key.Expr.ID() }) {
					positionOf(stmt.SortClause[i]).fail(sqlstate.InvalidColumnReference, "for SELECT DISTINCT, ORDER BY expressions must appear in select list")
				}
			}
			return nil
		}
		on = append(on, b.targetOrExpr("DISTINCT ON", n, targets, s))
		positionOf(n).limit(len(on), maxColumns, "keys in DISTINCT ON")
	}
	sorted := logical.OrderExprs(order)
	if other := slices.IndexFunc(sorted, func(e ir.Expr) bool { return !hasExpr(on, e) }); other >= 0 {
		if i := slices.IndexFunc(on, func(e ir.Expr) bool { return !hasExpr(sorted[:other], e) }); i >= 0 {
			positionOf(stmt.DistinctClause[i]).fail(sqlstate.InvalidColumnReference, "SELECT DISTINCT ON expressions must match initial ORDER BY expressions")
		}
	}
	return on
}

// outputName names a column as PostgreSQL does. A name that is not firm gives way to a cast's type.
func outputName(n *pg.Node) (name string, firm bool) {
	last := func(nodes []*pg.Node) string { return nodes[len(nodes)-1].GetString_().GetSval() }
	switch n := n.GetNode().(type) {
	case *pg.Node_ColumnRef:
		return last(n.ColumnRef.Fields), true
	case *pg.Node_FuncCall:
		return last(n.FuncCall.Funcname), true
	case *pg.Node_AExpr:
		if n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif", true
		}
	case *pg.Node_TypeCast:
		if name, firm = outputName(n.TypeCast.Arg); !firm {
			name = last(n.TypeCast.TypeName.Names)
		}
		return name, firm
	case *pg.Node_CaseExpr:
		if name, firm = outputName(n.CaseExpr.Defresult); !firm {
			name = "case"
		}
		return name, firm
	case *pg.Node_AIndirection:
		if field := last(n.AIndirection.Indirection); field != "" {
			return field, true
		}
		return outputName(n.AIndirection.Arg)
	case *pg.Node_CollateClause:
		return outputName(n.CollateClause.Arg)
	case *pg.Node_AArrayExpr:
		return "array", true
	case *pg.Node_CoalesceExpr:
		return "coalesce", true
	case *pg.Node_MinMaxExpr:
		return extremeName(n.MinMaxExpr), true
	case *pg.Node_GroupingFunc:
		return "grouping", true
	case *pg.Node_SqlvalueFunction:
		return valueFunctionName(n.SqlvalueFunction), true
	case *pg.Node_SubLink:
		return subqueryName(n.SubLink)
	}
	return "?column?", false
}

func subqueryName(link *pg.SubLink) (name string, firm bool) {
	stmt := link.Subselect.GetSelectStmt()
	for stmt.Larg != nil {
		stmt = stmt.Larg
	}
	switch {
	case link.SubLinkType == pg.SubLinkType_EXISTS_SUBLINK:
		return "exists", true
	case link.SubLinkType == pg.SubLinkType_ARRAY_SUBLINK:
		return "array", true
	case link.SubLinkType != pg.SubLinkType_EXPR_SUBLINK:
		return "?column?", false
	case len(stmt.TargetList) == 0:
		return "column1", true
	}
	t := stmt.TargetList[0].GetResTarget()
	if name = t.Name; name == "" {
		name, _ = outputName(t.Val)
	}
	if name == "" { // a star
		name = "?column?"
	}
	return name, true
}
