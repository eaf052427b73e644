package logical

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Unnest is [ir.Unnest], with a column for each array and then one for the position.
type Unnest struct {
	Arrays  []ir.Expr
	Columns []*ir.Ref
	Outer   bool
}

// Unnest returns the operator for some arrays.
func (b *Builder) Unnest(arrays ...ir.Expr) Unnest {
	u := Unnest{Arrays: arrays}
	for _, a := range arrays {
		u.Columns = append(u.Columns, b.Column(a.Type().Element.Type()))
	}
	u.Columns = append(u.Columns, b.Column(ir.Int64.Type()))
	return u
}

// Over applies the operator.
func (u Unnest) Over(p *Plan) *Plan { return newPlan(u, slices.Concat(p.Columns, u.Columns), p) }

func (u Unnest) exprs() []ir.Expr { return u.Arrays }

func (u Unnest) build(in []ir.Node, place placer) ir.Node {
	return ir.Unnest{Input: in[0], Arrays: placeAll(u.Arrays, place), Outer: u.Outer}.Build()
}

// expansion is a function in FROM that unnests arrays.
type expansion struct {
	Unnest
	values []ir.Expr // of its columns
}

// Expansion returns the rows of such a function. Each value must be NULL where the operator's columns are.
func (b *Builder) Expansion(u Unnest, values ...ir.Expr) *Plan {
	rows := u.Over(Unit())
	p := *b.Select(rows, values...)
	p.expansion = &expansion{u, values}
	return &p
}

// expand joins left to an expansion that reads it, by unnesting each of its rows in place.
func expand(left, right *Plan, outer bool) *Plan {
	u := right.expansion.Unnest
	u.Outer = outer
	return Project(u.Over(left), slices.Concat(left.Columns, right.Columns), slices.Concat(left.Refs(), right.expansion.values))
}

// applyExpansion is an inner Apply for a right side that takes the rows of an expansion one by one.
// It returns nil for any other.
func (b *Builder) applyExpansion(left, right *Plan) *Plan {
	if right.expansion != nil {
		return expand(left, right, false)
	}
	var over func(in *Plan) *Plan
	switch op := right.op.(type) {
	case Unnest:
		over = op.Over
	case filter:
		over = func(in *Plan) *Plan { return Filter(in, op.conditions...) }
	case project:
		over = func(in *Plan) *Plan {
			return Project(in, slices.Concat(left.Columns, right.Columns), slices.Concat(left.Refs(), op.values))
		}
	case Join:
		if op.Kind == ir.FullJoin {
			return nil
		}
		over = func(in *Plan) *Plan { return b.Apply(op, in, right.inputs[1], nil) }
	default:
		return nil
	}
	in := b.applyExpansion(left, right.inputs[0])
	if in == nil {
		return nil
	}
	return over(in)
}

// filterEarly filters n, and tests what it can before any Unnest, as PostgreSQL does. Queries count on that:
//
//	FROM t, jsonb_array_elements(doc) WHERE jsonb_typeof(doc) = 'array'
//
// No rule may do it later, since it takes an error away.
func filterEarly(n ir.Node, conditions []ir.Expr) ir.Node {
	var late []ir.Expr
	for _, c := range conditions {
		var moved ir.Node
		if unnests(n) && !c.Traits().Has(ir.Volatile) && (len(late) == 0 || !c.Traits().Has(ir.Raises)) {
			moved = belowUnnest(n, c)
		}
		if moved == nil {
			late = append(late, c)
		} else {
			n = moved
		}
	}
	return ir.Where(n, late...)
}

// unnests reports whether n's first columns may come from an Unnest.
func unnests(n ir.Node) bool {
	switch n.(type) {
	case *ir.Unnest:
		return true
	case *ir.Project, *ir.Filter, *ir.Join:
		return unnests(n.Inputs()[0])
	}
	return false
}

// belowUnnest returns n filtered below an Unnest, or nil if the condition cannot get there.
func belowUnnest(n ir.Node, condition ir.Expr) ir.Node {
	if !unnests(n) || n.OwnTraits().Has(ir.Volatile) {
		return nil
	}
	inputs := slices.Clone(n.Inputs())
	switch n := n.(type) {
	case *ir.Project:
		condition = ir.Substitute(condition, n.Exprs)
	case *ir.Filter, *ir.Join:
		join, isJoin := n.(*ir.Join)
		if condition.Traits().Has(ir.Raises) || isJoin && join.Kind == ir.FullJoin {
			return nil
		}
	}
	if slices.ContainsFunc(condition.Columns(), func(c int) bool { return c >= len(inputs[0].Schema()) }) {
		return nil
	}
	filtered := belowUnnest(inputs[0], condition)
	if _, reached := n.(*ir.Unnest); filtered == nil && reached {
		filtered = ir.Where(inputs[0], condition)
	}
	if filtered == nil {
		return nil
	}
	inputs[0] = filtered
	return n.WithInputs(inputs...)
}
