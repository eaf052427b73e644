package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// splitMeasure is a measure over a join chain, divided between the large table's groups and an aggregate above the joins.
type splitMeasure struct {
	below []ir.Measure // what each group holds for it
	above []ir.Expr    // what is evaluated after the joins, over the chain's columns
	// finish adds what the measure needs to the aggregate above the joins, and returns its result over that.
	finish func(r *regrouping) ir.Expr
}

var countOfRows = ir.Measure{Fn: ir.Count, Type: ir.Int64.Type()}

// split rolls a measure up from the groups if it can. If not, the measure reads the groups' keys and the small tables.
func (c joinChain) split(m ir.Measure, sketches []ir.Sketch) (splitMeasure, reason) {
	if split, ok := c.rolledUp(m, sketches); ok {
		return split, ""
	}
	if slices.ContainsFunc(c.keysIn(m.Args), variesInScale) {
		return splitMeasure{}, "a group would not keep the trailing zeros of each row's numeric"
	}
	if m.Distinct || m.Fn.IgnoresRepeats {
		finish := func(r *regrouping) ir.Expr { return r.add(m.Map(r.moved)) }
		return splitMeasure{above: m.Exprs(), finish: finish}, ""
	}
	if split, ok := weighted(m); ok {
		return split, ""
	}
	name := m.Fn.Name
	if len(m.Args) > 0 {
		name += " of " + m.Args[0].Type().String()
	}
	switch {
	case !c.ofScanAlone(m.Args...):
		return splitMeasure{}, reason(name + " reads a small table, and cannot be weighted by a count of the large table's rows")
	case c.padded && !c.skipsPadding(m):
		return splitMeasure{}, reason(name + " would have to take in the NULLs that an outer join pads with")
	}
	return splitMeasure{}, reason(name + " cannot be rolled up from the large table's groups")
}

// variesInScale reports whether e may be 1.0 in one row and 1.00 in another. A sum has the longer scale.
func variesInScale(e ir.Expr) bool { return e.Type().Kind == ir.Numeric }

// rolledUp splits a measure of the large table's columns into parts that the groups hold.
func (c joinChain) rolledUp(m ir.Measure, sketches []ir.Sketch) (split splitMeasure, ok bool) {
	var filterAbove ir.Expr
	if !c.ofScanAlone(m.Filter) {
		filterAbove = m.Filter
		split.above = []ir.Expr{filterAbove}
		m.Filter = nil
	}
	parts, ok := m.Mergeable(sketches)
	if !ok || !c.ofScanAlone(m.Exprs()...) {
		return split, false
	}
	split.below = slices.Clone(parts.Measures)
	ofPadding := make([]ir.Expr, len(parts.Measures))
	if c.padded && !c.skipsPadding(m) {
		split.below = append(split.below, countOfRows)
		for i, part := range parts.Measures {
			ofPadding[i] = overRowOfNulls(part)
		}
		if slices.Contains(ofPadding, nil) {
			return split, false
		}
	}
	split.finish = func(r *regrouping) ir.Expr {
		var results []ir.Expr
		for i, part := range parts.Measures {
			partial := r.column(part)
			if ofPadding[i] != nil {
				isPadding := ir.Predicate(ir.IsNull, r.column(countOfRows))
				partial = ir.NewCall(ir.Case, part.Type, isPadding, ofPadding[i], partial)
			}
			results = append(results, addRollUp(&r.coarse, part, partial, r.moved(filterAbove)))
		}
		return parts.Finish(results)
	}
	return split, true
}

// skipsPadding reports whether a measure is sure to ignore a row in which all the scan's columns are NULL.
func (c joinChain) skipsPadding(m ir.Measure) bool {
	width := len(c.scan.Columns)
	if m.Filter != nil && rejectsNulls(m.Filter, 0, width) {
		return true
	}
	keepsNulls := m.Fn.KeepsNulls || m.Fn == ir.Summarize // some families do
	return !keepsNulls && len(m.Args) > 0 && nullWith(m.Args[0], width)
}

// overRowOfNulls returns what a measure adds to its roll-up for one row of NULLs, or nil if no expression gives that.
func overRowOfNulls(m ir.Measure) ir.Expr {
	var result ir.Expr
	switch {
	case m.Fn == ir.Count:
		result = ir.NewCall(ir.Case, m.Type, isCounted(m), ir.NewConst(ir.IntValue(1)), ir.NewConst(ir.IntValue(0)))
	case m.Fn.RollUp == m.Fn: // over one row it is its argument
		result = ir.NewCall(ir.Case, m.Type, ir.AllOf(m.Filter), ir.NewCast(m.Args[0], m.Type), ir.NewConst(ir.NullValue(m.Type)))
	}
	return ir.Replace(result, func(e ir.Expr) ir.Expr {
		if _, isColumn := e.(*ir.Ref); isColumn {
			return ir.NewConst(ir.NullValue(e.Type()))
		}
		return nil
	})
}

// isCounted returns the condition on which a count takes a row.
func isCounted(count ir.Measure) ir.Expr {
	conditions := []ir.Expr{count.Filter}
	for _, arg := range count.Args {
		conditions = append(conditions, ir.Predicate(ir.IsNotNull, arg))
	}
	return ir.AllOf(conditions...)
}

// weighted splits a measure that follows from sums and counts, in which a group weighs as much as it has rows.
func weighted(m ir.Measure) (split splitMeasure, ok bool) {
	parts, ok := m.Sums()
	if !ok {
		parts = ir.Parts{Measures: []ir.Measure{m}, Finish: func(results []ir.Expr) ir.Expr { return results[0] }}
	}
	for _, part := range parts.Measures {
		// A sum of reals rounds at each row, and a product of an interval is rounded too.
		multiplies := part.Fn == ir.Sum && part.Type.Kind.IsNumeric() && part.Type.Kind != ir.Float32
		if part.Fn != ir.Count && !multiplies {
			return split, false
		}
	}
	finish := func(r *regrouping) ir.Expr {
		var results []ir.Expr
		for _, part := range parts.Measures {
			part = part.Map(r.moved)
			if part.Fn == ir.Count {
				results = append(results, addRollUp(&r.coarse, part, r.weight(), isCounted(part)))
			} else {
				results = append(results, addRollUp(&r.coarse, part, times(part.Args[0], r.weight(), part.Type), part.Filter))
			}
		}
		return parts.Finish(results)
	}
	return splitMeasure{below: []ir.Measure{countOfRows}, above: m.Exprs(), finish: finish}, true
}

// times returns the sum of count copies of a number, in the type of that sum.
func times(number, count ir.Expr, sum ir.Type) ir.Expr {
	factor := sum
	if sum.Kind == ir.Decimal { // the scales of a product's factors add up
		factor = ir.DecimalType(ir.MaxPrecision, 0)
	}
	return ir.NewCall(ir.Mul, sum, ir.NewCast(number, sum), ir.NewCast(count, factor))
}

// regrouping is the aggregate above a chain's joins, while it is given its measures.
type regrouping struct {
	chain  joinChain
	groups *ir.Aggregate // of the large table
	coarse ir.Aggregate
}

func (r *regrouping) moved(e ir.Expr) ir.Expr { return r.chain.overGroups(e, r.groups) }

// column reads a measure of the groups.
func (r *regrouping) column(m ir.Measure) ir.Expr {
	return r.groups.Schema().Ref(len(r.groups.Keys) + placeOf(r.groups.Measures, m))
}

// weight returns how many of the original's joined rows a row above the joins stands for.
func (r *regrouping) weight() ir.Expr {
	count := r.column(countOfRows)
	if !r.chain.padded {
		return count
	}
	return ir.NewCall(ir.Coalesce, count.Type(), count, ir.NewConst(ir.IntValue(1)))
}

func (r *regrouping) add(m ir.Measure) ir.Expr {
	r.coarse.Measures = append(r.coarse.Measures, m)
	return ir.NewRef(len(r.coarse.Keys)+len(r.coarse.Measures)-1, m.Type)
}

func placeOf(measures []ir.Measure, m ir.Measure) int {
	return slices.IndexFunc(measures, func(other ir.Measure) bool { return other.ID() == m.ID() })
}
