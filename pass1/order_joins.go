package pass1

import (
	"cmp"
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

// exhaustive is the most relations whose every order is tried. More are joined greedily.
const exhaustive = 9

// orderJoins joins first what leaves the fewest rows.
//
//	Join(Join(facts, days), Scan shops where city = 'Oslo')  =>  Join(Join(facts, shops), days)
//
// Outer joins and conditions that can fail stay where they are. So does an order that is nearly as
// good as the best, which is what makes a second run change nothing.
func orderJoins(o *optimizer, root ir.Node) ir.Node {
	done, careful := map[ir.ID]ir.Node{}, o.stopsEarly()
	var visit func(n ir.Node) ir.Node
	visit = func(n ir.Node) ir.Node {
		if onGrid(n) || done[n.ID()] != nil {
			return cmp.Or(done[n.ID()], n)
		}
		var out ir.Node
		switch {
		case !o.reorderable(n):
		case careful && n.Traits().Has(ir.Raises):
			o.decline(mayReachError, nil, n)
		default:
			out = o.reorder(n, visit)
		}
		if out == nil {
			out = ir.MapInputs(n, visit)
		}
		done[n.ID()] = out
		return out
	}
	return visit(root)
}

func (o *optimizer) reorder(n ir.Node, input func(ir.Node) ir.Node) ir.Node {
	g := &joinGraph{}
	all, columns := g.add(o, n, maxRelations, input)
	if len(g.relations) > 2 {
		g.classify()
		best := g.greedy
		if len(g.relations) <= exhaustive {
			best = g.cheapest
		}
		const worthChanging = 0.98
		if order := best(); order != nil && g.cost(order, all) < worthChanging*g.cost(g.written, all) {
			joined, at := g.build(order, all, all)
			exprs := make([]ir.Expr, len(columns))
			for i, c := range columns {
				exprs[i] = joined.Schema().Ref(slices.Index(at, c))
			}
			return ir.Select(joined, exprs...)
		}
	}
	return g.asWritten(n, all)
}

// asWritten returns the joins of n over the graph's relations, whose own joins have been ordered.
func (g *joinGraph) asWritten(n ir.Node, s set) ir.Node {
	if s.single() {
		return g.relations[s.first()].node
	}
	sides := []set{g.written[s], s &^ g.written[s]}
	return ir.MapInputs(n, func(in ir.Node) ir.Node {
		out := g.asWritten(in, sides[0])
		sides = sides[1:]
		return out
	})
}

// testOf returns the relation if s is just the right side of a semi or anti join.
func (g *joinGraph) testOf(s set) *relation {
	if s.single() && g.relations[s.first()].kind != ir.InnerJoin {
		return &g.relations[s.first()]
	}
	return nil
}

// step returns the cost of one join, given the sizes of its sides and its result; infinite if it cannot be made.
func (g *joinGraph) step(l, r set, a, b, result size) float64 {
	// Relative to a row of the result. Most rows without a partner are dropped by the scan.
	const building, probing = 3, 0.2
	test := g.testOf(r)
	if g.testOf(l) != nil || test != nil && !l.holds(test.tests) {
		return math.Inf(1)
	}
	if a.rows < b.rows {
		a, b = b, a
	}
	cost := building*b.rows*b.weight + probing*a.rows + result.rows*result.weight
	if test != nil { // it meets the partners of each left row, and not only those that are left
		return cost + b.rows
	}
	if !slices.ContainsFunc(g.classes, func(c class) bool { return c.of&l != 0 && c.of&r != 0 }) {
		cost += a.rows * b.rows
	}
	return cost
}

func (g *joinGraph) cost(order map[set]set, s set) float64 {
	if s.single() {
		return 0
	}
	l, r := order[s], s&^order[s]
	return g.cost(order, l) + g.cost(order, r) + g.step(l, r, g.size(l), g.size(r), g.size(s))
}

// cheapest tries every tree, from the smallest sets up.
func (g *joinGraph) cheapest() map[set]set {
	all := set(1)<<len(g.relations) - 1
	sizes, costs, lefts := make([]size, all+1), make([]float64, all+1), make([]set, all+1)
	for s := set(1); s <= all; s++ {
		if sizes[s] = g.size(s); s.single() {
			continue
		}
		costs[s] = math.Inf(1)
		for l := (s - 1) & s; l > 0; l = (l - 1) & s {
			r := s &^ l
			if below := costs[l] + costs[r]; below+sizes[s].rows*sizes[s].weight < costs[s] && (sizes[l].rows >= sizes[r].rows || g.testOf(r) != nil) {
				if cost := below + g.step(l, r, sizes[l], sizes[r], sizes[s]); cost < costs[s] {
					costs[s], lefts[s] = cost, l
				}
			}
		}
	}
	if lefts[all] == 0 {
		return nil
	}
	order := map[set]set{}
	for open := []set{all}; len(open) > 0; open = open[1:] {
		if s := open[0]; !s.single() {
			order[s], open = lefts[s], append(open, lefts[s], s&^lefts[s])
		}
	}
	return order
}

// greedy always makes the cheapest join next.
func (g *joinGraph) greedy() map[set]set {
	order, known, trees := map[set]set{}, map[set]size{}, make([]set, len(g.relations))
	sized := func(s set) size {
		if known[s].rows == 0 {
			known[s] = g.size(s)
		}
		return known[s]
	}
	for i := range trees {
		trees[i] = 1 << i
	}
	for len(trees) > 1 {
		least, a, b := math.Inf(1), set(0), set(0)
		for _, l := range trees {
			for _, r := range trees {
				if l == r {
					continue
				}
				if cost := g.step(l, r, sized(l), sized(r), sized(l|r)); cost < least {
					least, a, b = cost, l, r
				}
			}
		}
		if a == 0 {
			return nil
		}
		order[a|b], trees = a, append(slices.DeleteFunc(trees, func(s set) bool { return s == a || s == b }), a|b)
	}
	return order
}

// build returns the join of some relations, and which of the graph's columns it has.
func (g *joinGraph) build(order map[set]set, s, all set) (ir.Node, []int) {
	if s.single() {
		r := g.relations[s.first()]
		columns := span(len(r.node.Schema()))
		for i := range columns {
			if columns[i] += r.offset; i >= len(columns)-r.extra {
				columns[i] = noColumn
			}
		}
		var own []ir.Expr
		for _, c := range g.residues {
			if c.of == s {
				own = append(own, ir.Shift(c.expr, -r.offset))
			}
		}
		return ir.Where(r.node, own...), columns
	}
	l, r := order[s], s&^order[s]
	var j ir.Join
	var columns, more []int
	j.Left, columns = g.build(order, l, all)
	j.Right, more = g.build(order, r, all)
	both, on, constant := slices.Concat(columns, more), g.joining(l, r), []ir.Expr(nil)
	if test := g.testOf(r); test != nil {
		j.Kind, on = test.kind, []ir.Expr{test.on}
	} else {
		columns = both
	}
	for _, c := range g.residues {
		if c.of == 0 && s == all {
			constant = append(constant, c.expr)
		}
	}
	j.On = ir.Remap(ir.AllOf(on...), func(c int) int { return slices.Index(both, c) })
	return ir.Where(j.Build(), constant...), columns
}

// joining returns the conditions that first apply when two sets are joined.
func (g *joinGraph) joining(l, r set) (on []ir.Expr) {
	for _, c := range g.classes {
		lefts, rights := g.unequated(c, l), g.unequated(c, r)
		for i, a := range lefts {
			for k, b := range rights {
				if i == 0 || k == 0 {
					on = append(on, ir.Predicate(ir.Eq, a.expr, b.expr))
				}
			}
		}
	}
	for _, c := range g.residues {
		if (l | r).holds(c.of) && !l.holds(c.of) && !r.holds(c.of) {
			on = append(on, c.expr)
		}
	}
	return on
}

// unequated returns the terms of a class within a set that are not yet known to be equal. Of those that
// are, it takes the largest relation's, whose scan gains most from the other side's keys.
func (g *joinGraph) unequated(c class, s set) []term {
	terms := slices.DeleteFunc(slices.Clone(c.terms), func(t term) bool { return t.of&s == 0 })
	if (c.of & s).single() {
		return terms
	}
	return []term{slices.MaxFunc(terms, func(a, b term) int {
		return cmp.Compare(g.relations[a.of.first()].rows, g.relations[b.of.first()].rows)
	})}
}
