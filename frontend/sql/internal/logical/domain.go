package logical

import (
	"slices"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// domain is the distinct values of the outer columns that a plan reads, under their own numbers.
type domain struct {
	*Builder
	plan   *Plan
	outer  ir.Columns
	pushed map[*Plan]*Plan // an open plan may be a DAG
}

func (b *Builder) newDomain(left *Plan, read ir.Columns) *domain {
	columns := slices.DeleteFunc(slices.Clone(left.Columns), func(c *ir.Ref) bool { return !read.Has(c.Index) })
	keys := identity(columns)
	distinct := Aggregate{Keys: keys, Columns: b.ColumnsFor(left, keys)}.Over(left)
	return &domain{b, Keep(distinct, columns), setOf(columns), map[*Plan]*Plan{}}
}

// identity returns expressions that are equal only for rows that no query can tell apart. The columns
// alone are not enough: -0 equals +0, 1.0 equals 1.00, and a day equals 24 hours.
func identity(columns []*ir.Ref) []ir.Expr {
	exprs := asExprs(columns)
	for _, c := range columns {
		if k := c.Type().Kind; k.IsFloat() || k == ir.Interval || k == ir.Numeric {
			exprs = append(exprs, ir.NewCast(c, ir.Text.Type()))
		}
	}
	return exprs
}

// apart gives the domain's columns in p new numbers, in place, and returns the conditions that join p
// to a plan that has them under the old.
func (d *domain) apart(p *Plan) (*Plan, []ir.Expr) {
	renamed, copies := d.copied(p)
	theirs := identity(copies)
	var same []ir.Expr
	for i, ours := range identity(d.plan.Columns) {
		same = append(same, ir.Predicate(ir.NotDistinct, ours, theirs[i]))
	}
	return renamed, same
}

// copied returns p with copies of the domain's columns first, in place of the originals.
func (d *domain) copied(p *Plan) (*Plan, []*ir.Ref) {
	copies, rest := d.like(d.plan.Columns), d.without(p.Columns)
	return Project(p, slices.Concat(copies, rest), asExprs(slices.Concat(d.plan.Columns, rest))), copies
}

func (d *domain) without(columns []*ir.Ref) []*ir.Ref {
	return slices.DeleteFunc(slices.Clone(columns), func(c *ir.Ref) bool { return d.outer.Has(c.Index) })
}

func (d *domain) reaches(p *Plan) bool { return Overlap(p.free, d.outer) }

// push returns the rows of p for each row of the domain, with the columns of both in any order.
func (d *domain) push(p *Plan) *Plan {
	if d.pushed[p] == nil {
		d.pushed[p] = d.pushOnce(p)
	}
	return d.pushed[p]
}

func (d *domain) pushOnce(p *Plan) *Plan {
	if !d.reaches(p) {
		return Join{}.Of(p, d.plan)
	}
	in, columns := p.inputs[0], d.plan.Columns
	switch op := p.op.(type) {
	case filter:
		if !d.reaches(in) {
			return Join{On: op.conditions}.Of(in, d.plan)
		}
		return Filter(d.push(in), op.conditions...)
	case project:
		return Project(d.push(in), slices.Concat(p.Columns, columns), slices.Concat(op.values, asExprs(columns)))
	case Limit:
		if op.keepsAll() {
			return d.push(in)
		}
		op.Per = slices.Concat(op.Per, identity(columns))
		return op.Over(d.push(in))
	case Window:
		op.Partition = slices.Concat(op.Partition, identity(columns))
		return op.Over(d.push(in))
	case Unnest:
		return op.Over(d.push(in))
	case Aggregate:
		return d.pushAggregate(op, in)
	case SetOp:
		keys := identity(columns)
		branches := make([]*Plan, len(p.inputs))
		for i, branch := range p.inputs {
			branches[i] = d.Select(d.push(branch), append(branch.Refs(), keys...)...)
		}
		op.Columns = slices.Concat(op.Columns, d.ColumnsFor(d.plan, keys))
		return Keep(op.Of(branches...), slices.Concat(p.Columns, columns))
	}
	return d.pushJoin(p.op.(Join), in, p.inputs[1])
}

func (d *domain) pushJoin(j Join, left, right *Plan) *Plan {
	switch {
	case j.Kind != ir.FullJoin && !d.reaches(right):
		return j.Of(d.push(left), right)
	case j.Kind == ir.InnerJoin && !d.reaches(left):
		return j.Of(left, d.push(right))
	}
	pushedRight, same := d.apart(d.push(right))
	if j.Kind != ir.FullJoin {
		return Keep(j.also(same...).Of(d.push(left), pushedRight), slices.Concat(j.columns(left, right), d.plan.Columns))
	}
	// A row without a partner has the domain's values on its own side only.
	columns := j.columns(left, right)
	values := asExprs(columns)
	for i, c := range d.plan.Columns {
		values = append(values, ir.NewCall(ir.Coalesce, c.Type(), c, pushedRight.Columns[i]))
	}
	return Project(j.also(same...).Of(d.push(left), pushedRight), slices.Concat(columns, d.plan.Columns), values)
}

func (d *domain) pushAggregate(a Aggregate, input *Plan) *Plan {
	wanted, own := slices.Concat(a.Columns, d.plan.Columns), len(a.Keys)
	in := d.push(input)
	var keep ir.Expr
	if own == 0 || slices.ContainsFunc(a.Sets, func(set []int) bool { return len(set) == 0 }) {
		// A total has its row even over no input, so such a value of the domain gets a stand-in row that
		// no measure counts.
		marked, real := d.Extend(in, ir.True)
		marked, same := d.apart(marked)
		in = Join{Kind: ir.LeftJoin, On: same}.Of(d.plan, marked)
		a.Measures = slices.Clone(a.Measures)
		for i := range a.Measures {
			a.Measures[i].Filter = ir.AllOf(ir.Predicate(ir.IsNotNull, real), a.Measures[i].Filter)
		}
		if len(a.Sets) > 0 {
			// The stand-in must not make groups in the other sets.
			rows, grouping := d.Column(ir.Int64.Type()), a.Columns[len(a.Columns)-1]
			a.Measures = append(a.Measures, ir.Measure{Fn: ir.Count, Type: rows.Type(), Args: []ir.Expr{real}})
			a.Columns = slices.Insert(slices.Clone(a.Columns), len(a.Columns)-1, rows)
			keep = ir.AnyOf(ir.Predicate(ir.Gt, rows, typing.Int(0)), ir.Predicate(ir.Eq, grouping, typing.Int(1<<own-1)))
		}
	}
	keys := identity(d.plan.Columns)
	a.Keys = slices.Concat(a.Keys, keys)
	a.Columns = slices.Concat(a.Columns[:own], d.ColumnsFor(d.plan, keys), a.Columns[own:])
	a.Sets = slices.Clone(a.Sets)
	for i := range a.Sets {
		for k := range keys {
			a.Sets[i] = append(slices.Clip(a.Sets[i]), own+k)
		}
	}
	return Keep(Filter(a.Over(in), keep), wanted)
}
