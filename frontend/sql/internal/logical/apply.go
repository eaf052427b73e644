package logical

import (
	"slices"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// Apply joins each row of left to the rows that right has for it; right may read left's columns.
// The result does not. Where a guard is given, a right side that can fail is only asked for the rows
// that meet it, and the others get arbitrary values: that is a subquery inside a CASE.
//
// Where the dependence is only in conditions that can be lifted out, they become the join's. Anything
// else is evaluated once for each distinct value of the columns that it reads, and joined back
// (Neumann and Kemper, "Unnesting Arbitrary Queries").
func (b *Builder) Apply(j Join, left, right *Plan, guard ir.Expr) *Plan {
	if j.Kind == ir.SingleJoin && right.one {
		j.Kind = ir.InnerJoin
	}
	if guard != nil && (right.raises || j.Kind == ir.SingleJoin || ir.TraitsOf(j.Test).Has(ir.Raises)) {
		if j = j.also(guard); j.Kind == ir.InnerJoin {
			j.Kind = ir.LeftJoin
		}
	} else {
		guard = nil
	}
	outer := left.Provides()
	if !Overlap(right.free, outer) {
		return j.Of(left, right)
	}
	if right.expansion != nil && j.Kind == ir.LeftJoin && ir.IsTrue(ir.AllOf(j.On...)) {
		return expand(left, right, true)
	}
	if j.Kind == ir.InnerJoin {
		if p := b.applyExpansion(left, right); p != nil {
			return Filter(p, j.On...)
		}
	}
	if j.Kind == ir.InnerJoin && right.one {
		if p := b.applyOneRow(left, right); p != nil {
			return Filter(p, j.On...)
		}
	}
	if lifted, conditions := b.lift(right, outer); lifted != nil {
		return Keep(j.also(conditions...).also(guard).Of(left, lifted), j.columns(left, right))
	}
	d := b.newDomain(Filter(left, guard), right.free)
	pushed, same := d.apart(d.push(right))
	return Keep(j.also(same...).Of(left, pushed), j.columns(left, right))
}

// applyOneRow handles a right side that is expressions over nothing, or over an aggregate without keys
// whose input is tied to left by equalities. It returns nil for any other.
func (b *Builder) applyOneRow(left, right *Plan) *Plan {
	outer := left.Provides()
	if !Overlap(right.free, outer) {
		if len(right.Columns) == 0 {
			return left
		}
		return Join{}.Of(left, right)
	}
	columns := slices.Concat(left.Columns, right.Columns)
	switch op := right.op.(type) {
	case project:
		if p := b.applyOneRow(left, right.inputs[0]); p != nil {
			return Project(p, columns, append(left.Refs(), op.values...))
		}
	case Aggregate:
		op.Columns = b.like(op.Columns)
		grouped, conditions := b.liftAggregate(op, right.inputs[0], outer)
		if grouped == nil {
			return nil
		}
		// A row without partners has no group, but its count is 0 and not NULL.
		values := left.Refs()
		for i, m := range op.Measures {
			var value ir.Expr = op.Columns[i]
			if m.Fn.Counts {
				value = ir.NewCall(ir.Coalesce, m.Type, value, typing.Int(0))
			}
			values = append(values, value)
		}
		return Project(Join{Kind: ir.LeftJoin, On: conditions}.Of(left, grouped), columns, values)
	}
	return nil
}

// lift returns a plan that reads no outer column, and conditions that make p of it. The plan may have
// more columns than p. It is nil if there is no such plan, or if something in it that can fail would
// see rows that the conditions had kept from it.
func (b *Builder) lift(p *Plan, outer ir.Columns) (*Plan, []ir.Expr) {
	if !Overlap(p.free, outer) {
		return p, nil
	}
	waits := func(e ir.Expr) bool {
		return e != nil && (Overlap(e.Columns(), outer) || e.Traits().Has(ir.Raises|ir.Volatile))
	}
	switch op := p.op.(type) {
	case Aggregate:
		if len(op.Keys) == 0 {
			return nil, nil
		}
		return b.liftAggregate(op, p.inputs[0], outer)
	case SetOp:
		return nil, nil
	case filter:
	default:
		if slices.ContainsFunc(op.exprs(), waits) {
			return nil, nil
		}
	}
	in, conditions := b.lift(p.inputs[0], outer)
	if in == nil {
		return nil, nil
	}
	switch op := p.op.(type) {
	case filter:
		// Conditions from below guard these, so must not be overtaken by one that runs first.
		if ir.TraitsOf(conditions...).Has(ir.Raises) {
			return nil, nil
		}
		staying := slices.DeleteFunc(slices.Clone(op.conditions), waits)
		leaving := slices.DeleteFunc(slices.Clone(op.conditions), func(e ir.Expr) bool { return !waits(e) })
		return Filter(in, staying...), slices.Concat(conditions, leaving)
	case project:
		needed, kept := ir.ColumnsOf(conditions...), p.Provides()
		extra := slices.DeleteFunc(slices.Clone(in.Columns), func(c *ir.Ref) bool { return !needed.Has(c.Index) || kept.Has(c.Index) })
		return Project(in, slices.Concat(p.Columns, extra), slices.Concat(op.values, asExprs(extra))), conditions
	case Join:
		if op.Kind != ir.FullJoin && op.Kind != ir.SingleJoin && !Overlap(p.inputs[1].free, outer) {
			return op.Of(in, p.inputs[1]), conditions
		}
	case Limit:
		if op.keepsAll() {
			return in, conditions
		}
		if keys, _, ok := equalities(conditions, outer); ok {
			op.Per = slices.Concat(op.Per, keys)
			return op.Over(in), conditions
		}
	case Window:
		if keys, _, ok := equalities(conditions, outer); ok {
			op.Partition = slices.Concat(op.Partition, keys)
			return op.Over(in), conditions
		}
	}
	return nil, nil
}

// liftAggregate groups by the inner side of each lifted equality as well.
func (b *Builder) liftAggregate(a Aggregate, input *Plan, outer ir.Columns) (*Plan, []ir.Expr) {
	if exprs := a.exprs(); len(a.Sets) > 0 || Overlap(ir.ColumnsOf(exprs...), outer) || ir.TraitsOf(exprs...).Has(ir.Raises) {
		return nil, nil
	}
	in, conditions := b.lift(input, outer)
	keys, values, ok := equalities(conditions, outer)
	if in == nil || !ok {
		return nil, nil
	}
	columns, restated := make([]*ir.Ref, len(keys)), make([]ir.Expr, len(keys))
	for i, key := range keys {
		columns[i] = b.Column(key.Type())
		restated[i] = ir.Predicate(conditions[i].(*ir.Call).Fn, values[i], columns[i])
	}
	a.Keys, a.Columns = slices.Concat(keys, a.Keys), slices.Concat(columns, a.Columns)
	return a.Over(in), restated
}

// equalities splits conditions that each equate an inner expression with an outer one. Such conditions
// choose one whole group of the rows that agree on the inner expressions.
func equalities(conditions []ir.Expr, outer ir.Columns) (inner, outers []ir.Expr, ok bool) {
	for _, e := range conditions {
		c, isCall := e.(*ir.Call)
		if !isCall || c.Fn != ir.Eq && c.Fn != ir.NotDistinct || c.Traits().Has(ir.Raises|ir.Volatile) {
			return nil, nil, false
		}
		key, value := c.Args[0], c.Args[1]
		if Overlap(key.Columns(), outer) {
			key, value = value, key
		}
		if Overlap(key.Columns(), outer) || !subset(value.Columns(), outer) {
			return nil, nil, false
		}
		inner, outers = append(inner, key), append(outers, value)
	}
	return inner, outers, true
}
