package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// setItem lowers a function in FROM that gives a row for each item of some arrays.
func (b *binder) setItem(name string, call *pg.FuncCall, f *pg.RangeFunction, s *scope) item {
	at := position(call.Location)
	set, err := typing.SetCall(name, b.exprs(call.Args, s)...)
	at.check(err)
	rows := b.Unnest(set.Arrays...)
	var r result
	var values []ir.Expr
	for i, own := range set.Names {
		if len(set.Names) == 1 {
			own = cmp.Or(own, f.Alias.GetAliasname())
		}
		r.names = append(r.names, cmp.Or(own, name))
		values = append(values, set.Column(i, rows.Columns[i], rows.Columns[len(set.Arrays)]))
	}
	if f.Ordinality {
		r.names = append(r.names, "ordinality")
		values = append(values, rows.Columns[len(set.Arrays)])
	}
	if set.Places || slices.ContainsFunc(set.Arrays, b.waitsForSubquery) {
		r.plan = b.Select(rows.Over(b.attach(logical.Unit(), set.Arrays, nil)), values...)
	} else {
		r.plan = b.Expansion(rows, values...)
	}
	it := itemOf(r)
	if len(values) == 1 {
		it.relations = []relation{{scalar: r.plan.Columns[0]}}
	}
	return it.as(name, f.Alias, at)
}

// setCall is such a function among the targets.
type setCall struct {
	array    ir.Expr
	item     *ir.Ref
	position *ir.Ref // of the item, from 1
	at       position
}

func (c setCall) isReadBy(exprs []ir.Expr) bool {
	read := ir.ColumnsOf(exprs...)
	return read.Has(c.item.Index) || read.Has(c.position.Index)
}

func (b *binder) setAmongTargets(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at, k := position(call.Location), s.block
	if clause := cmp.Or(k.clause, k.noWindows); clause != "" && clause != "GROUP BY" {
		at.fail(sqlstate.FeatureNotSupported, "set-returning functions are not allowed in %s", clause)
	}
	set, err := typing.SetCall(name, b.exprs(call.Args, s)...)
	at.check(err)
	if len(set.Arrays) > 1 {
		at.unsupported(name + " outside FROM, where it gives several columns,")
	}
	array := set.Arrays[0]
	k.refuseSets(set.Arrays, "another")
	i := slices.IndexFunc(k.sets, func(known setCall) bool { return known.array.ID() == array.ID() })
	if i < 0 {
		i = len(k.sets)
		k.sets = append(k.sets, setCall{array, b.Column(array.Type().Element.Type()), b.Column(ir.Int64.Type()), at})
	}
	return set.Column(0, b.noteUse(k.sets[i].item, use{name, at, k}), b.noteUse(k.sets[i].position, use{name, at, k}))
}

// refuseSets fails if the expressions read a set that is not computed yet.
func (k *block) refuseSets(exprs []ir.Expr, inside string) {
	for _, set := range k.sets {
		if set.isReadBy(exprs) {
			set.at.unsupported("a set-returning function inside " + inside)
		}
	}
}

// expandSets computes the sets among the targets, side by side. g is the aggregate under plan, if any.
func (b *binder) expandSets(plan *logical.Plan, g *grouped, k *block) *logical.Plan {
	if len(k.sets) == 0 {
		return plan
	}
	var rows logical.Unnest
	for _, set := range k.sets {
		rows.Arrays = append(rows.Arrays, g.over(set.array))
		rows.Columns = append(rows.Columns, set.item)
	}
	position := k.sets[0].position
	rows.Columns = append(rows.Columns, position)
	plan = rows.Over(b.attach(plan, rows.Arrays, g))
	for _, set := range k.sets[1:] {
		plan = logical.Project(plan, append(slices.Clone(plan.Columns), set.position), append(plan.Refs(), position))
	}
	return plan
}

// expandKeySets computes the sets that GROUP BY reads, which come before the aggregate.
func (b *binder) expandKeySets(input *logical.Plan, keys []ir.Expr, k *block) *logical.Plan {
	var early block
	k.sets = slices.DeleteFunc(k.sets, func(set setCall) bool {
		isKey := set.isReadBy(keys)
		if isKey && (k.holdsMeasure(set.array) || k.holdsWindow(set.array) || k.holdsFill(set.array)) {
			set.at.fail(sqlstate.GroupingError, "aggregate and window functions are not allowed in GROUP BY")
		}
		if isKey {
			early.sets = append(early.sets, set)
		}
		return isKey
	})
	return b.expandSets(input, nil, &early)
}
