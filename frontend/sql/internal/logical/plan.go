package logical

import (
	"slices"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// Builder numbers the columns of one query.
type Builder struct{ next int }

// Column returns a new column.
func (b *Builder) Column(t ir.Type) *ir.Ref {
	b.next++
	return ir.NewRef(b.next-1, t)
}

// Plan is a relation. Plans are immutable.
type Plan struct {
	Columns []*ir.Ref

	free   ir.Columns // the columns that it reads from outside
	raises bool       // whether any part of it may fail on a value
	one    bool       // whether it has exactly one row
	source *Plan      // what is under its topmost projections, if it ends in any
	node   ir.Node    // if it is closed
	op     operator   // if it is open
	inputs []*Plan

	expansion *expansion // if it is one
}

// operator is a step of a plan, without its inputs.
type operator interface {
	exprs() []ir.Expr
	// build returns the step as IR, given a function that places an expression over the inputs.
	build(inputs []ir.Node, place func(ir.Expr) ir.Expr) ir.Node
}

// Node returns a closed plan as IR, or nil if the plan is open.
func (p *Plan) Node() ir.Node { return p.node }

// Free returns the columns that p reads from outside.
func (p *Plan) Free() ir.Columns { return p.free }

// Refs returns p's columns as expressions.
func (p *Plan) Refs() []ir.Expr { return asExprs(p.Columns) }

// Provides returns the set of p's columns.
func (p *Plan) Provides() ir.Columns { return setOf(p.Columns) }

func asExprs(columns []*ir.Ref) []ir.Expr {
	out := make([]ir.Expr, len(columns))
	for i, c := range columns {
		out[i] = c
	}
	return out
}

func setOf(columns []*ir.Ref) ir.Columns {
	set := make(ir.Columns, len(columns))
	for i, c := range columns {
		set[i] = c.Index
	}
	slices.Sort(set)
	return set
}

// Overlap reports whether two sets share a column.
func Overlap(a, b ir.Columns) bool { return slices.ContainsFunc(a, b.Has) }

func subset(a, of ir.Columns) bool {
	return !slices.ContainsFunc(a, func(c int) bool { return !of.Has(c) })
}

func newPlan(op operator, columns []*ir.Ref, inputs ...*Plan) *Plan {
	p := &Plan{Columns: columns, raises: ir.TraitsOf(op.exprs()...).Has(ir.Raises)}
	positions, width := map[int]int{}, 0
	nodes := make([]ir.Node, len(inputs))
	for i, in := range inputs {
		for _, c := range in.Columns {
			positions[c.Index] = width
			width++
		}
		nodes[i], p.free, p.raises = in.node, p.free.Union(in.free), p.raises || in.raises
	}
	for _, e := range op.exprs() {
		for _, c := range ir.ColumnsOf(e) {
			if _, provided := positions[c]; !provided {
				p.free = p.free.Union(ir.Columns{c})
			}
		}
	}
	if len(p.free) > 0 {
		p.op, p.inputs = op, inputs
		return p
	}
	p.node = op.build(nodes, func(e ir.Expr) ir.Expr { return typing.Erase(e, func(c int) int { return positions[c] }) })
	return p
}

// Leaf returns an IR node as a plan.
func (b *Builder) Leaf(n ir.Node) *Plan {
	p := &Plan{node: n, raises: n.Traits().Has(ir.Raises)}
	for _, c := range n.Schema() {
		p.Columns = append(p.Columns, b.Column(c.Type))
	}
	return p
}

// Unit returns one row without columns.
func Unit() *Plan { return &Plan{node: ir.Values{Rows: [][]ir.Value{{}}}.Build(), one: true} }

// Values returns constant rows of the given types.
func (b *Builder) Values(types []ir.Type, rows [][]ir.Value) *Plan {
	p, erased := &Plan{one: len(rows) == 1}, make([]ir.Type, len(types))
	for i, t := range types {
		p.Columns, erased[i] = append(p.Columns, b.Column(t)), typing.Erased(t)
		for _, row := range rows {
			row[i].Type = erased[i]
		}
	}
	p.node = ir.Values{Types: erased, Rows: rows}.Build()
	return p
}

// Renamed returns p under new column numbers, so that it can be joined to itself.
func (b *Builder) Renamed(p *Plan) *Plan { return Project(p, b.like(p.Columns), p.Refs()) }

func (b *Builder) like(columns []*ir.Ref) []*ir.Ref {
	out := make([]*ir.Ref, len(columns))
	for i, c := range columns {
		out[i] = b.Column(c.Type())
	}
	return out
}

// ColumnsFor returns a column for each expression: the expression itself where it is a column of p
// that has not been used yet, and otherwise a new one.
func (b *Builder) ColumnsFor(p *Plan, exprs []ir.Expr) []*ir.Ref {
	out, provided, used := make([]*ir.Ref, len(exprs)), p.Provides(), map[int]bool{}
	for i, e := range exprs {
		if r, ok := e.(*ir.Ref); ok && provided.Has(r.Index) && !used[r.Index] {
			out[i], used[r.Index] = r, true
		} else {
			out[i] = b.Column(e.Type())
		}
	}
	return out
}

// Select returns the expressions over p.
func (b *Builder) Select(p *Plan, exprs ...ir.Expr) *Plan {
	return Project(p, b.ColumnsFor(p, exprs), exprs)
}

// Extend returns p with one more column, and that column.
func (b *Builder) Extend(p *Plan, e ir.Expr) (*Plan, *ir.Ref) {
	c := b.Column(e.Type())
	return Project(p, append(slices.Clone(p.Columns), c), append(p.Refs(), e)), c
}

// Keep returns only the given columns of p.
func Keep(p *Plan, columns []*ir.Ref) *Plan { return Project(p, columns, asExprs(columns)) }

// Distinct returns each row of p once.
func Distinct(p *Plan) *Plan {
	if len(p.Columns) == 0 {
		return Limit{Count: 1}.Over(p)
	}
	return Aggregate{Keys: p.Refs(), Columns: p.Columns}.Over(p)
}

// Rows returns a plan that has as many rows as p, without evaluating p's select list, as EXISTS does.
func Rows(p *Plan) *Plan {
	if p.source != nil {
		return p.source
	}
	return p
}

// NotNull reports whether e is proved never to be NULL over the plans' rows.
func NotNull(e ir.Expr, plans ...*Plan) bool {
	schema, positions := ir.Schema{{}}, map[int]int{} // any other column maps to the nullable first
	for _, p := range plans {
		for i, c := range p.Columns {
			if p.node != nil {
				schema, positions[c.Index] = append(schema, p.node.Schema()[i]), len(schema)
			}
		}
	}
	return ir.NotNull(ir.Remap(e, func(c int) int { return positions[c] }), schema)
}
