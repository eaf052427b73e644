package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// reuseAggregate offers to join the groups that the query computes anyway, instead of their rows.
//
//	Aggregate(by g, sum(x), Join(k, t, d))  =>  Aggregate(by g, sum(s), Join(k, Aggregate(by k, s: sum(x), t), d))
//
// All rows of a group have the same partners, if the joins and the keys read nothing else of t. That
// fails for a float key, which stands for both -0 and +0, and for a measure that does not roll up.
func reuseAggregate(o *optimizer, n ir.Node) (out []ir.Node) {
	a, ok := n.(*ir.Aggregate)
	if !ok || onGrid(n) || len(a.Keys) == 0 || len(a.Sets) > 0 || logic.AggregateFence(a) != "" || !o.reorderable(a.Input) || !o.alone(a.Input) {
		return nil
	}
	var g *joinGraph
	var all set
	var columns []int
	for _, other := range o.nodes {
		fine, ok := other.(*ir.Aggregate)
		if !ok || len(fine.Keys) == 0 || len(fine.Sets) > 0 || logic.Fence(fine) != "" {
			continue
		}
		if g == nil {
			g = &joinGraph{}
			all, columns = g.add(o, a.Input, maxRelations, func(n ir.Node) ir.Node { return n })
		}
		for i := range g.relations {
			if rewritten := g.overGroups(a, columns, all, i, fine); rewritten != nil {
				out = append(out, rewritten)
			}
		}
	}
	return out
}

// overGroups returns a, whose input has these of the graph's columns, with the groups of fine in place
// of one relation. It returns nil if they do not serve.
func (g *joinGraph) overGroups(a *ir.Aggregate, columns []int, all set, i int, fine *ir.Aggregate) ir.Node {
	r := g.relations[i]
	scan, isScan := r.node.(*ir.Scan)
	theirs, overScan := fine.Input.(*ir.Scan)
	if !isScan || !overScan || r.kind != ir.InnerJoin || scan.Traits().Has(ir.Volatile) || !(origin{scan: scan}).twinOf(origin{scan: theirs}) {
		return nil
	}
	inGraph := func(e ir.Expr) ir.Expr { return ir.Remap(e, func(c int) int { return columns[c] }) }
	// theirColumn moves a column of the graph to the other scan, or to where no column is.
	theirColumn := func(c int) int {
		if g.owners[c] != i {
			return -1
		}
		return slices.Index(theirs.Columns, scan.Columns[c-r.offset])
	}
	read := ir.ColumnsOf(g.conditions...)
	for _, other := range g.relations {
		read = read.Union(ir.ColumnsOf(other.on))
	}
	for _, k := range a.Keys {
		read = read.Union(inGraph(k).Columns())
	}
	// The relation keeps its columns, as NULLs where they are no key, and gains the measures.
	var exprs []ir.Expr
	for c, column := range scan.Schema() {
		key := ir.NewRef(theirColumn(r.offset+c), column.Type)
		at := slices.IndexFunc(fine.Keys, func(k ir.Expr) bool { return k.ID() == key.ID() })
		switch kind := column.Type.Kind; {
		case !read.Has(r.offset + c):
			exprs = append(exprs, ir.NewConst(ir.NullValue(column.Type)))
		case at < 0 || kind.IsFloat() || kind == ir.Interval:
			return nil
		default:
			exprs = append(exprs, fine.Schema().Ref(at))
		}
	}
	for _, m := range a.Measures {
		id := m.Map(func(e ir.Expr) ir.Expr { return ir.Remap(inGraph(e), theirColumn) }).ID()
		at := slices.IndexFunc(fine.Measures, func(m ir.Measure) bool { return m.ID() == id })
		if at < 0 || m.Fn.RollUp == nil || m.Distinct {
			return nil
		}
		exprs = append(exprs, fine.Schema().Ref(len(fine.Keys)+at))
	}
	grouped := *g
	grouped.relations = slices.Clone(g.relations)
	grouped.classify()
	grouped.relations[i].node, grouped.relations[i].extra = ir.Project{Input: fine, Exprs: exprs}.Build(), len(a.Measures)
	joined, at := grouped.build(g.written, all, all)
	coarse := ir.Aggregate{Input: joined}
	for _, k := range a.Keys {
		coarse.Keys = append(coarse.Keys, ir.Remap(inGraph(k), func(c int) int { return slices.Index(at, c) }))
	}
	for k, m := range a.Measures {
		partial := joined.Schema().Ref(slices.Index(at, noColumn) + k)
		coarse.Measures = append(coarse.Measures, ir.Measure{Fn: m.Fn.RollUp, Type: m.Type, Args: []ir.Expr{partial}, Sketch: m.Sketch})
	}
	return coarse.Build()
}
