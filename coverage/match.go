package coverage

import (
	"slices"
	"time"

	"github.com/asapd/asapd/ir"
)

// definition is a state's definition, split once for all the subplans that it is compared with.
type definition struct {
	node   ir.Node
	size   int // if it is over MaxDefinition
	form   *Form
	states []*State  // that differ only in time
	leaves []ir.Node // that read each of them

	// For an aggregate, perhaps projected: its input, and what each stored column holds.
	grouping *Grouping
	keys     []ir.Expr     // over the input's base; a constant for a column that is no key
	measures []*ir.Measure // nil for a column that is no measure
	ids      []ir.ID       // of the measures
	pane     ir.Expr       // the key that is a pane of this width, if there is one
	width    time.Duration
	reads    ir.Columns // of the input's base, by its keys and measures
	allKeys  bool       // no key was projected away, so a row is a group
}

var nothing = ir.NewConst(ir.NullValue(ir.Bool.Type()))

// define completes a definition that has its node and its states.
func (s *Splitter) define(d *definition) {
	def := d.node
	if !s.Fits(def, MaxDefinition) {
		d.size = sizeUpTo(def, MaxQuery)
	}
	d.form, d.leaves = s.Split(def), make([]ir.Node, len(d.states))
	for i, state := range d.states {
		d.leaves[i] = state.Read()
	}
	top, columns := def, def.Schema().Refs()
	for p, ok := top.(*ir.Project); ok; p, ok = top.(*ir.Project) {
		top, columns = p.Input, ir.SubstituteAll(columns, p.Exprs)
	}
	aggregate, ok := top.(*ir.Aggregate)
	if !ok || top.Traits() != def.Traits() {
		return
	}
	g, ok := s.Grouping(aggregate)
	if !ok {
		return
	}
	d.grouping, d.keys, d.measures = &g, make([]ir.Expr, len(columns)), make([]*ir.Measure, len(columns))
	d.ids = make([]ir.ID, len(columns))
	d.width, d.pane = g.PaneWidth()
	for i, c := range columns {
		if d.keys[i] = nothing; c.Columns().Within(0, len(g.Keys)) {
			d.keys[i] = ir.Substitute(c, g.Keys)
		} else if ref, ok := c.(*ir.Ref); ok {
			d.measures[i] = &g.Measures[ref.Index-len(g.Keys)]
			d.ids[i] = d.measures[i].ID()
		}
	}
	d.reads = ir.ColumnsOf(g.Keys...)
	for _, m := range g.Measures {
		d.reads = d.reads.Union(ir.ColumnsOf(m.Args...))
	}
	d.allKeys = allInTermsOf(g.Keys, d.keys) != nil || len(g.Keys) == 0
}

func allInTermsOf(exprs, provided []ir.Expr) []ir.Expr {
	var out []ir.Expr
	for _, e := range exprs {
		over, ok := ir.InTermsOf(e, provided)
		if !ok {
			return nil
		}
		out = append(out, over)
	}
	return out
}

// residue returns what a query's form has to apply to the stored columns of a state's.
func residue(query, state *Form, stored []ir.Expr) (conditions []ir.Expr, ok bool) {
	asked := slices.Concat(query.Where, query.After)
	if !state.Where.Contains(query.Where) || !state.After.Contains(asked) {
		return nil, false
	}
	for _, c := range asked.Residue(slices.Concat(state.Where, state.After)) {
		over, ok := query.overKeys(c, stored)
		if !ok || c.Traits().Has(ir.Raises) {
			return nil, false
		}
		conditions = append(conditions, over)
	}
	return conditions, true
}

// slice answers a subplan that has the state's base, by filtering and projecting.
func (d *definition) slice(f *Form, read ir.Node) ir.Node {
	// A stored summary is read through a merge, which is what names its guarantee in a plan.
	if holdsSummary(read) {
		return nil
	}
	conditions, ok := residue(f, d.form, d.form.Columns)
	columns := allInTermsOf(f.Columns, d.form.Columns)
	if !ok || len(columns) != len(f.Columns) {
		return nil
	}
	return ir.Select(ir.Where(read, conditions...), columns...)
}

// rollUp answers an aggregate over the same input from the state's groups.
func (d *definition) rollUp(g *Grouping, read ir.Node) ir.Node {
	if ir.TraitsOf(g.Keys...).Has(ir.Raises) && allInTermsOf(g.Keys, d.grouping.Keys) == nil {
		return nil
	}
	conditions, ok := residue(&g.Input, &d.grouping.Input, d.keys)
	// A state without keys has a row even if it saw none, so that row stands for no group.
	if !ok || len(d.grouping.Keys) == 0 && len(g.Keys)+len(conditions) > 0 {
		return nil
	}
	r := roller{definition: d, query: g, schema: read.Schema()}
	for _, k := range g.Keys {
		over, ok := d.key(&g.Input, k)
		if !ok {
			return nil
		}
		r.keys = append(r.keys, over)
	}
	input := ir.Where(read, conditions...)
	if columns := r.stored(); columns != nil {
		return ir.Select(input, columns...)
	}
	var results []ir.Expr
	for _, m := range g.Measures {
		result := r.derive(m)
		if result == nil {
			return nil
		}
		results = append(results, result)
	}
	groups := ir.Aggregate{Input: input, Keys: r.keys, Measures: r.rolled}.Build()
	return ir.Select(groups, slices.Concat(groups.Schema().Refs()[:len(r.keys)], results)...)
}

// mayHold is a quick test that most states fail: whether it reads every column that a query groups
// by or measures. Over a join, one column may stand for another.
func (d *definition) mayHold(g *Grouping) bool {
	has := func(exprs []ir.Expr) bool {
		return !slices.ContainsFunc(exprs, func(e ir.Expr) bool {
			return slices.ContainsFunc(e.Columns(), func(c int) bool { return !d.reads.Has(c) })
		})
	}
	return len(g.Input.equal) > 0 || has(g.Keys) && !slices.ContainsFunc(g.Measures, func(m ir.Measure) bool { return !has(m.Args) })
}

// key rewrites a query's key over the stored ones.
func (d *definition) key(f *Form, k ir.Expr) (ir.Expr, bool) {
	if i := slices.IndexFunc(d.keys, func(s ir.Expr) bool { return s.ID() == k.ID() }); i >= 0 {
		return ir.NewRef(i, k.Type()), true
	}
	return f.overKeys(k, d.keys)
}

// roller derives a query's measures from a state's.
type roller struct {
	*definition
	query  *Grouping
	schema ir.Schema
	keys   []ir.Expr    // the query's, over the state
	rolled []ir.Measure // over the state
}

func (r *roller) find(m ir.Measure) int { return slices.Index(r.ids, m.ID()) }

// stored returns the query's columns if each of its groups is one row of the state, as it is.
func (r *roller) stored() []ir.Expr {
	// Without keys the query has a row even where the state has none, which takes an aggregate.
	if !r.allKeys || len(r.keys) == 0 && len(r.grouping.Keys) > 0 {
		return nil
	}
	for _, k := range r.grouping.Keys {
		if _, kept := ir.InTermsOf(k, r.query.Keys); !kept && !r.query.Input.Where.Fixes(k) {
			return nil
		}
	}
	columns := slices.Clone(r.keys)
	for _, m := range r.query.Measures {
		i := r.find(m)
		if i < 0 || m.Fn == ir.Summarize {
			return nil
		}
		columns = append(columns, r.schema.Ref(i))
	}
	return columns
}

func (r *roller) add(m ir.Measure) ir.Expr {
	id := m.ID()
	i := slices.IndexFunc(r.rolled, func(known ir.Measure) bool { return known.ID() == id })
	if i < 0 {
		i, r.rolled = len(r.rolled), append(r.rolled, m)
	}
	return ir.NewRef(len(r.keys)+i, m.Type)
}

// derive returns a measure's result over the rolled-up aggregate, or nil.
func (r *roller) derive(m ir.Measure) ir.Expr {
	if result := r.merged(m); result != nil {
		return result
	}
	if (m.Distinct || m.Fn.IgnoresRepeats) && len(r.grouping.Keys) > 0 { // of keys alone: repeats do not matter
		ok := true
		over := m.Map(func(e ir.Expr) ir.Expr {
			out, found := r.key(&r.query.Input, e)
			ok = ok && found && !e.Traits().Has(ir.Raises)
			return out
		})
		if ok {
			return r.add(over)
		}
	}
	decompositions := make([]ir.Parts, 0, 2)
	if parts, ok := m.Sums(); ok {
		decompositions = append(decompositions, parts)
	}
	for _, s := range r.measures {
		if s != nil && s.Fn == ir.Summarize {
			if parts, ok := m.Summarized(s.Sketch); ok {
				decompositions = append(decompositions, parts)
			}
		}
	}
	for _, parts := range decompositions {
		before, results := len(r.rolled), []ir.Expr(nil)
		for _, part := range parts.Measures {
			results = append(results, r.merged(part))
		}
		if !slices.Contains(results, nil) {
			return parts.Finish(results)
		}
		r.rolled = r.rolled[:before]
	}
	return nil
}

// merged rolls a stored measure up. The query's own filter may be a condition on the keys.
func (r *roller) merged(m ir.Measure) ir.Expr {
	if m.Fn.RollUp == nil || m.Distinct {
		return nil
	}
	var filter ir.Expr
	i := r.find(m)
	if i < 0 && m.Filter != nil && !m.Filter.Traits().Has(ir.Raises) {
		var ok bool
		if filter, ok = r.query.Input.overKeys(m.Filter, r.definition.keys); ok {
			m.Filter = nil
			i = r.find(m)
		}
	}
	if i < 0 {
		return nil
	}
	result := r.add(ir.Measure{Fn: m.Fn.RollUp, Type: m.Type, Args: []ir.Expr{r.schema.Ref(i)}, Filter: filter, Sketch: m.Sketch})
	if m.Fn == ir.Count { // a sum of no counts is NULL
		return ir.NewCall(ir.Coalesce, m.Type, result, ir.NewConst(ir.IntValue(0)))
	}
	return result
}
