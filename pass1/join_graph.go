package pass1

import (
	"math/bits"
	"slices"

	"github.com/asapd/asapd/ir"
)

// set is some of a graph's relations, a bit for each.
type set uint64

const (
	maxRelations = 64
	noColumn     = -1
)

func (s set) single() bool        { return s&(s-1) == 0 }
func (s set) first() int          { return bits.TrailingZeros64(uint64(s)) }
func (s set) holds(part set) bool { return s&part == part }

// relation is an input of a tree of joins.
type relation struct {
	node   ir.Node
	offset int // of its columns among those of all relations
	extra  int // how many columns at its end are not the graph's
	rows   float64
	bytes  float64 // of a row

	// The right side of a semi or anti join is only a test of the others' rows.
	kind  ir.JoinKind
	on    ir.Expr
	tests set     // those that on reads
	share float64 // of the rows that pass
}

// term is an expression over one relation.
type term struct {
	expr     ir.Expr
	of       set
	distinct float64
}

// class is terms that are all equal, so that any two of them can join their relations.
type class struct {
	terms []term
	of    set
}

// residue is a condition that is no such equality.
type residue struct {
	expr  ir.Expr
	of    set
	share float64
}

// joinGraph is a tree of inner, semi and anti joins without its order.
type joinGraph struct {
	relations  []relation
	owners     []int    // the relation of each column
	stats      ir.Stats // of each column
	conditions []ir.Expr
	classes    []class
	residues   []residue
	composites []residue   // corrections for keys of several columns, which are not independent
	written    map[set]set // the left side of each join as it stands
}

// reorderable reports whether n is a join whose condition may meet other pairs of rows.
func (o *optimizer) reorderable(n ir.Node) bool {
	j, ok := n.(*ir.Join)
	return ok && (j.Kind == ir.InnerJoin || j.Kind == ir.SemiJoin || j.Kind == ir.AntiJoin) && !onGrid(n) && o.allFree(j.On)
}

// add takes in the joins at the top of n. It returns their relations, and where n's columns are.
func (g *joinGraph) add(o *optimizer, n ir.Node, room int, input func(ir.Node) ir.Node) (set, []int) {
	j, ok := n.(*ir.Join)
	if !ok || room < 2 || !o.reorderable(n) || g.written != nil && !o.alone(n) {
		return g.addRelation(o, input(n))
	}
	if g.written == nil {
		g.written = map[set]set{}
	}
	l, columns := g.add(o, j.Left, room-1, input)
	if room -= bits.OnesCount64(uint64(l)); j.Kind != ir.InnerJoin {
		room = 1
	}
	r, more := g.add(o, j.Right, room, input)
	g.written[l|r] = l
	both := slices.Concat(columns, more)
	on := ir.Remap(ir.AllOf(j.On), func(c int) int { return both[c] })
	if j.Kind == ir.InnerJoin {
		g.conditions = append(g.conditions, ir.Conjuncts(on)...)
		return l | r, both
	}
	test := &g.relations[r.first()]
	test.kind, test.on, test.tests = j.Kind, on, g.reads(on)&^r
	test.share = g.passing(test, r)
	return l | r, columns
}

func (g *joinGraph) addRelation(o *optimizer, n ir.Node) (set, []int) {
	stats, columns := o.sizes.Stats(n), make([]int, len(n.Schema()))
	r := relation{node: n, offset: len(g.owners), rows: max(1, stats.Rows)}
	for i, c := range n.Schema() {
		if r.bytes += 8; c.Type.Kind == ir.Text {
			r.bytes += 8 + stats.Columns[i].Width
		}
	}
	g.relations = append(g.relations, r)
	for i := range columns {
		columns[i], g.owners = len(g.owners), append(g.owners, len(g.relations)-1)
	}
	g.stats.Rows, g.stats.Columns = max(g.stats.Rows, stats.Rows), append(g.stats.Columns, stats.Columns...)
	return 1 << (len(g.relations) - 1), columns
}

func (g *joinGraph) reads(e ir.Expr) (s set) {
	for _, c := range e.Columns() {
		s |= 1 << g.owners[c]
	}
	return s
}

// equated returns the sides of an equality between two relations.
func (g *joinGraph) equated(e ir.Expr) (terms [2]term, ok bool) {
	c := ir.CallOf(e, ir.Eq)
	if c == nil {
		return terms, false
	}
	for i, a := range c.Args {
		if terms[i] = (term{expr: a, of: g.reads(a)}); terms[i].of == 0 || !terms[i].of.single() {
			return terms, false
		}
		own := ir.Stats{Rows: g.relations[terms[i].of.first()].rows, Columns: g.stats.Columns}
		terms[i].distinct = max(1, own.Of(a).Distinct)
	}
	return terms, terms[0].of != terms[1].of
}

// passing estimates the share of rows that pass a semi or anti join, wherever it stands.
func (g *joinGraph) passing(test *relation, self set) float64 {
	matched := 1.0
	for _, e := range ir.Conjuncts(test.on) {
		if terms, ok := g.equated(e); !ok {
			matched *= 0.5
		} else if terms[0].of == self {
			matched *= min(1, terms[0].distinct/terms[1].distinct)
		} else {
			matched *= min(1, terms[1].distinct/terms[0].distinct)
		}
	}
	if test.kind == ir.AntiJoin {
		return max(0.1, 1-matched)
	}
	return matched
}

// classify sorts the conditions into classes and residues.
func (g *joinGraph) classify() {
	for _, e := range g.conditions {
		terms, ok := g.equated(e)
		if !ok {
			g.residues = append(g.residues, residue{e, g.reads(e), max(1e-6, g.stats.Selectivity(e))})
			continue
		}
		var merged class
		for _, t := range terms {
			same := func(other term) bool { return other.expr.ID() == t.expr.ID() }
			if at := slices.IndexFunc(g.classes, func(c class) bool { return slices.ContainsFunc(c.terms, same) }); at >= 0 {
				merged.terms, g.classes = append(merged.terms, g.classes[at].terms...), slices.Delete(g.classes, at, at+1)
			} else if !slices.ContainsFunc(merged.terms, same) {
				merged.terms = append(merged.terms, t)
			}
		}
		for _, t := range merged.terms {
			merged.of |= t.of
		}
		g.classes = append(g.classes, merged)
	}
	for a := range g.relations {
		for b := range a {
			pair, values, keys := set(1<<a|1<<b), 1.0, 0
			for _, c := range g.classes {
				if c.of.holds(pair) {
					values, keys = values*c.divisor(pair), keys+1
				}
			}
			if most := min(g.relations[a].tableRows(), g.relations[b].tableRows()); keys > 1 && values > most {
				g.composites = append(g.composites, residue{of: pair, share: values / most})
			}
		}
	}
}

// tableRows bounds the values that a key of the relation took before it was filtered.
func (r relation) tableRows() float64 {
	if scan, ok := r.node.(*ir.Scan); ok {
		return max(r.rows, scan.Table.Stats.Rows)
	}
	return r.rows
}

// divisor says how much the class cuts the product of some relations, if the fewest values are among all others.
func (c class) divisor(s set) float64 {
	product, least := 1.0, 0.0
	for _, t := range c.terms {
		if t.of&s != 0 {
			if product *= t.distinct; least == 0 || t.distinct < least {
				least = t.distinct
			}
		}
	}
	return product / max(1, least)
}

// size is the estimated result of joining some relations.
type size struct{ rows, weight float64 }

// size weighs a row by the bytes that a join copies for it.
func (g *joinGraph) size(s set) size {
	const bytesPerUnit = 64
	out := size{g.rows(s), 0.5}
	for rest := s; rest != 0; rest &= rest - 1 {
		if r := &g.relations[rest.first()]; r.kind == ir.InnerJoin {
			out.weight += r.bytes / bytesPerUnit
		}
	}
	return out
}

// rows estimates the join of some relations. The estimate does not depend on their order.
func (g *joinGraph) rows(s set) float64 {
	rows := 1.0
	for rest := s; rest != 0; rest &= rest - 1 {
		if r := &g.relations[rest.first()]; r.kind == ir.InnerJoin || s.single() {
			rows = min(rows*r.rows, 1e200)
		} else {
			rows *= r.share
		}
	}
	for _, c := range g.classes {
		if !(c.of & s).single() {
			rows /= c.divisor(s)
		}
	}
	for _, list := range [][]residue{g.residues, g.composites} {
		for _, r := range list {
			if s.holds(r.of) && !s.single() {
				rows *= r.share
			}
		}
	}
	return max(1, rows)
}
