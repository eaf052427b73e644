package logical

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

type placer = func(ir.Expr) ir.Expr

func placeAll(exprs []ir.Expr, place placer) []ir.Expr {
	var out []ir.Expr
	for _, e := range exprs {
		out = append(out, place(e))
	}
	return out
}

// MapOrder returns the keys with f applied to each expression.
func MapOrder(keys []ir.SortKey, f func(ir.Expr) ir.Expr) []ir.SortKey {
	out := slices.Clone(keys)
	for i := range out {
		out[i].Expr = f(out[i].Expr)
	}
	return out
}

// OrderExprs returns the expressions of the keys.
func OrderExprs(keys []ir.SortKey) []ir.Expr {
	out := make([]ir.Expr, len(keys))
	for i, k := range keys {
		out[i] = k.Expr
	}
	return out
}

type filter struct{ conditions []ir.Expr }

// Filter keeps the rows that meet all the conditions.
func Filter(p *Plan, conditions ...ir.Expr) *Plan {
	if conditions = ir.Conjuncts(ir.AllOf(conditions...)); len(conditions) == 0 {
		return p
	}
	return newPlan(filter{conditions}, p.Columns, p)
}

func (f filter) exprs() []ir.Expr { return f.conditions }

func (f filter) build(in []ir.Node, place placer) ir.Node {
	return filterEarly(in[0], placeAll(f.conditions, place))
}

type project struct{ values []ir.Expr }

// Project gives each column the expression at its position.
func Project(p *Plan, columns []*ir.Ref, exprs []ir.Expr) *Plan {
	same := func(c *ir.Ref, e ir.Expr) bool { return c.ID() == e.ID() }
	if slices.EqualFunc(columns, exprs, same) && slices.EqualFunc(p.Columns, exprs, same) {
		return p
	}
	out := newPlan(project{exprs}, columns, p)
	out.one, out.source = p.one, Rows(p)
	return out
}

func (p project) exprs() []ir.Expr { return p.values }

func (p project) build(in []ir.Node, place placer) ir.Node {
	return ir.Select(in[0], placeAll(p.values, place)...)
}

// Aggregate is [ir.Aggregate], with the columns that it gives.
type Aggregate struct {
	Keys     []ir.Expr
	Measures []ir.Measure
	Sets     [][]int
	Columns  []*ir.Ref
}

// Over applies the operator.
func (a Aggregate) Over(p *Plan) *Plan {
	out := newPlan(a, a.Columns, p)
	out.one = len(a.Keys) == 0 && len(a.Sets) == 0
	return out
}

func (a Aggregate) exprs() []ir.Expr {
	all := slices.Clone(a.Keys)
	for _, m := range a.Measures {
		all = append(all, m.Exprs()...)
	}
	return all
}

func (a Aggregate) build(in []ir.Node, place placer) ir.Node {
	n := ir.Aggregate{Input: in[0], Keys: placeAll(a.Keys, place), Sets: a.Sets}
	for _, m := range a.Measures {
		n.Measures = append(n.Measures, m.Map(place))
	}
	return n.Build()
}

// Window is [ir.Window], with a column for each call.
type Window struct {
	Partition []ir.Expr
	Order     []ir.SortKey
	Calls     []ir.WindowCall
	Results   []*ir.Ref
}

// Over applies the operator.
func (w Window) Over(p *Plan) *Plan { return newPlan(w, slices.Concat(p.Columns, w.Results), p) }

// Exprs returns every expression that the window evaluates.
func (w Window) Exprs() []ir.Expr { return w.exprs() }

// Map returns the window with f applied to each of its expressions.
func (w Window) Map(f func(ir.Expr) ir.Expr) Window {
	w.Partition, w.Order, w.Calls = placeAll(w.Partition, f), MapOrder(w.Order, f), slices.Clone(w.Calls)
	for i := range w.Calls {
		w.Calls[i].Measure = w.Calls[i].Map(f)
	}
	return w
}

func (w Window) exprs() []ir.Expr {
	all := append(OrderExprs(w.Order), w.Partition...)
	for _, c := range w.Calls {
		all = append(all, c.Exprs()...)
	}
	return all
}

func (w Window) build(in []ir.Node, place placer) ir.Node {
	w = w.Map(place)
	return ir.Window{Input: in[0], Partition: w.Partition, Order: w.Order, Calls: w.Calls}.Build()
}

// Limit sorts, then skips and keeps rows, within each group if Per is set. With [ir.NoLimit] and no
// Offset it only sorts.
type Limit struct {
	Count, Offset int64
	Order         []ir.SortKey
	Per           []ir.Expr
}

// Over applies the operator.
func (l Limit) Over(p *Plan) *Plan {
	if l.keepsAll() && len(l.Order) == 0 {
		return p
	}
	return newPlan(l, p.Columns, p)
}

func (l Limit) keepsAll() bool   { return l.Count == ir.NoLimit && l.Offset == 0 }
func (l Limit) exprs() []ir.Expr { return append(OrderExprs(l.Order), l.Per...) }

func (l Limit) build(in []ir.Node, place placer) ir.Node {
	n := ir.Limit{Input: in[0], Count: l.Count, Offset: l.Offset, Order: MapOrder(l.Order, place), Per: placeAll(l.Per, place)}
	if len(l.Per) == 0 && len(l.Order) > 0 {
		n.Input, n.Order = ir.Sort{Input: n.Input, Keys: n.Order}.Build(), nil
	}
	if l.keepsAll() {
		return n.Input
	}
	return n.Build()
}

// Join is [ir.Join]. Mark is the column that a mark join adds.
type Join struct {
	Kind ir.JoinKind
	On   []ir.Expr
	Test ir.Expr
	Mark *ir.Ref
}

// Of joins two plans, neither of which reads the other's columns.
func (j Join) Of(left, right *Plan) *Plan {
	j.On = ir.Conjuncts(ir.AllOf(j.On...))
	p := newPlan(j, j.columns(left, right), left, right)
	p.raises = p.raises || j.Kind == ir.SingleJoin
	return p
}

func (j Join) columns(left, right *Plan) []*ir.Ref {
	switch {
	case j.Kind.GivesRight():
		return slices.Concat(left.Columns, right.Columns)
	case j.Kind == ir.MarkJoin:
		return append(slices.Clone(left.Columns), j.Mark)
	}
	return left.Columns
}

// also returns the join with more conditions, which run before its own.
func (j Join) also(conditions ...ir.Expr) Join {
	j.On = slices.Concat(conditions, j.On)
	return j
}

func (j Join) exprs() []ir.Expr { return append(slices.Clone(j.On), j.Test) }

func (j Join) build(in []ir.Node, place placer) ir.Node {
	return ir.Join{Kind: j.Kind, Left: in[0], Right: in[1], On: ir.AllOf(placeAll(j.On, place)...), Test: place(j.Test)}.Build()
}

// SetOp is [ir.SetOp], with the columns that it gives.
type SetOp struct {
	Kind    ir.SetKind
	All     bool
	Columns []*ir.Ref
}

// Of applies the operator.
func (s SetOp) Of(branches ...*Plan) *Plan { return newPlan(s, s.Columns, branches...) }

func (s SetOp) exprs() []ir.Expr { return nil }

func (s SetOp) build(in []ir.Node, _ placer) ir.Node {
	// A chain of unions is one union.
	if first, ok := in[0].(*ir.SetOp); ok && s.Kind == ir.Union && first.Kind == ir.Union && first.All == s.All && !first.Traits().Has(ir.Volatile) && len(first.Branches) < maxBranches {
		in = slices.Concat(first.Branches, in[1:])
	}
	return ir.SetOp{Kind: s.Kind, All: s.All, Branches: in}.Build()
}

const maxBranches = 1024
