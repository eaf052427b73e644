package sql

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// groupingCall is a GROUPING(...), which has a stand-in column until the keys are known.
type groupingCall struct {
	standIn *ir.Ref
	args    []ir.Expr
	at      position
}

// grouped says how expressions above an aggregate read it. A nil one means that there is no aggregate.
type grouped struct {
	*binder
	replacements map[ir.ID]ir.Expr
	lost         ir.Columns // the input's columns that are not keys
	keys         []*ir.Ref  // nil if there are grouping sets
}

// over rewrites an expression that was bound to the aggregate's input.
func (g *grouped) over(e ir.Expr) ir.Expr {
	if g == nil {
		return e
	}
	e = ir.Replace(e, func(e ir.Expr) ir.Expr {
		if _, constant := ir.ConstOf(e); constant {
			return e
		}
		return g.replacements[e.ID()]
	})
	g.mustKeep(ir.ColumnsOf(e))
	return e
}

// output is over for a whole target. Only there does a constant stand for a key, which a set may leave out.
func (g *grouped) output(e ir.Expr) ir.Expr {
	if g != nil && g.replacements[e.ID()] != nil {
		return g.replacements[e.ID()]
	}
	return g.over(e)
}

func (g *grouped) mustKeep(columns ir.Columns) {
	for _, c := range columns {
		if g != nil && g.lost.Has(c) {
			u := g.uses[c]
			u.at.fail(sqlstate.GroupingError, "column %q must appear in the GROUP BY clause or be used in an aggregate function", u.name)
		}
	}
}

func (b *binder) groupBy(input *logical.Plan, stmt *pg.SelectStmt, targets []column, s *scope) (*logical.Plan, *grouped) {
	k, keys := s.block, &keyBinder{binder: b, targets: targets, scope: s}
	var sets [][]int
	k.within("GROUP BY", "", func() { sets = keys.product(stmt.GroupClause) })
	if stmt.GroupDistinct {
		seen := map[string]bool{}
		sets = slices.DeleteFunc(sets, func(set []int) (repeated bool) {
			repeated, seen[fmt.Sprint(set)] = seen[fmt.Sprint(set)], true
			return repeated
		})
	}
	input = b.expandKeySets(input, keys.exprs, k)
	read := slices.Clone(keys.exprs)
	for _, m := range k.measures {
		read = append(read, m.Exprs()...)
	}
	input = b.attach(input, read, nil)
	a := logical.Aggregate{Keys: keys.exprs, Measures: k.measures, Columns: slices.Concat(b.ColumnsFor(input, keys.exprs), k.measured)}
	leftOut := typing.Int(0)
	if len(sets) > 1 {
		positionOf(stmt.GroupClause[0]).limit(len(a.Keys), maxSetKeys, "keys in grouping sets")
		bits := b.Column(ir.Int64.Type())
		a.Sets, a.Columns, leftOut = sets, append(a.Columns, bits), bits
	}
	plan := a.Over(input)
	g := &grouped{binder: b, replacements: map[ir.ID]ir.Expr{}, lost: slices.DeleteFunc(input.Provides(), plan.Provides().Has)}
	if len(a.Sets) == 0 {
		g.keys = a.Columns[:len(a.Keys)]
	}
	for i, key := range a.Keys {
		g.replacements[key.ID()] = a.Columns[i]
	}
	for _, call := range k.groupings {
		g.replacements[call.standIn.ID()] = call.lower(a.Keys, leftOut)
	}
	return plan, g
}

// lower gathers the bits of the call's keys, the first of them highest.
func (c groupingCall) lower(keys []ir.Expr, leftOut ir.Expr) ir.Expr {
	value := typing.Int(0)
	for _, arg := range c.args {
		i := slices.IndexFunc(keys, func(key ir.Expr) bool { return key.ID() == arg.ID() })
		if i < 0 {
			c.at.fail(sqlstate.GroupingError, "arguments to GROUPING must be grouping expressions of the associated query level")
		}
		bit := c.at.expr(typing.Operator("&", c.at.expr(typing.Operator(">>", leftOut, typing.Int(int64(i)))), typing.Int(1)))
		value = c.at.expr(typing.Operator("|", c.at.expr(typing.Operator("<<", value, typing.Int(1))), bit))
	}
	return ir.NewCast(value, c.standIn.Type())
}

func (b *binder) grouping(call *pg.GroupingFunc, s *scope) ir.Expr {
	c := groupingCall{b.Column(ir.Int32.Type()), b.exprs(call.Args, s), position(call.Location)}
	if s.block.clause != "" {
		c.at.fail(sqlstate.GroupingError, "grouping operations are not allowed in %s", s.block.clause)
	}
	s.block.groupings = append(s.block.groupings, c)
	return c.standIn
}

// keyBinder expands GROUP BY into sets of positions in exprs.
type keyBinder struct {
	*binder
	targets []column
	scope   *scope
	exprs   []ir.Expr
}

func (k *keyBinder) product(items []*pg.Node) [][]int {
	sets := [][]int{{}}
	for _, item := range items {
		sets = crossSets(sets, k.sets(item), item)
	}
	return sets
}

func crossSets(left, right [][]int, item *pg.Node) [][]int {
	checkSetCount(len(left)*len(right), item)
	var out [][]int
	for _, l := range left {
		for _, r := range right {
			out = append(out, ir.Columns(l).Union(r))
		}
	}
	return out
}

func checkSetCount(n int, item *pg.Node) {
	if n > maxGroupingSets {
		positionOf(item).fail(sqlstate.StatementTooComplex, "too many grouping sets present (maximum %d)", maxGroupingSets)
	}
}

func (k *keyBinder) sets(item *pg.Node) [][]int {
	if row := item.GetRowExpr(); row != nil {
		return k.product(row.Args)
	}
	set := item.GetGroupingSet()
	if set == nil {
		return [][]int{{k.key(item)}}
	}
	sets := [][]int{{}}
	if set.Kind == pg.GroupingSetKind_GROUPING_SET_SETS {
		sets = nil
	}
	for _, part := range set.Content {
		switch own := k.sets(part); set.Kind {
		case pg.GroupingSetKind_GROUPING_SET_ROLLUP:
			sets = append(crossSets(sets[:1], own, item), sets...)
		case pg.GroupingSetKind_GROUPING_SET_CUBE:
			sets = crossSets(sets, append(own, nil), item)
		default:
			sets = append(sets, own...)
		}
		checkSetCount(len(sets), item)
	}
	return sets
}

// key binds one key. Here, unlike in ORDER BY, an input's name hides an output's.
func (k *keyBinder) key(n *pg.Node) int {
	var e ir.Expr
	if slices.Contains(columnNames(k.scope.columns), bareName(n)) {
		e = k.expr(n, k.scope)
	} else {
		e = k.targetOrExpr("GROUP BY", n, k.targets, k.scope)
	}
	if k.scope.block.holdsMeasure(e) {
		positionOf(n).fail(sqlstate.GroupingError, "aggregate functions are not allowed in GROUP BY")
	}
	if k.scope.block.holdsWindow(e) {
		positionOf(n).fail(sqlstate.WindowingError, "window functions are not allowed in GROUP BY")
	}
	if k.scope.block.holdsFill(e) {
		positionOf(n).fail(sqlstate.GroupingError, "locf and interpolate are not allowed in GROUP BY")
	}
	if !hasExpr(k.exprs, e) {
		k.exprs = append(k.exprs, e)
		positionOf(n).limit(len(k.exprs), maxColumns, "keys in GROUP BY")
	}
	return slices.IndexFunc(k.exprs, func(key ir.Expr) bool { return key.ID() == e.ID() })
}

func readsAny(e ir.Expr, columns []*ir.Ref) bool {
	return slices.ContainsFunc(columns, func(c *ir.Ref) bool { return e.Columns().Has(c.Index) })
}

func (k *block) holdsMeasure(e ir.Expr) bool {
	return readsAny(e, k.measured) || slices.ContainsFunc(k.groupings, func(c groupingCall) bool { return e.Columns().Has(c.standIn.Index) })
}

func (k *block) holdsWindow(e ir.Expr) bool {
	return slices.ContainsFunc(k.windows, func(w logical.Window) bool { return readsAny(e, w.Results) })
}
