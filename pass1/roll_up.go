package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// rollUp is an aggregate split in two: a finer one with more keys, and one that merges its groups.
type rollUp struct {
	original *ir.Aggregate
	parts    []ir.Parts // of each measure
}

func (o *optimizer) newRollUp(a *ir.Aggregate) (rollUp, reason) {
	r := rollUp{original: a}
	if len(a.Sets) > 0 {
		return r, "the aggregate has grouping sets"
	}
	for _, m := range a.Measures {
		parts, ok := m.SumAndCount()
		if !ok {
			parts = ir.Parts{Measures: []ir.Measure{m}, Finish: func(results []ir.Expr) ir.Expr { return results[0] }}
		}
		// Prometheus averages on where a sum overflows, so its avg is not quite a sum over a count.
		if fn := parts.Measures[0].Fn; fn.RollUp == nil || m.Distinct && !fn.IgnoresRepeats || ok && onGrid(a) {
			return r, reason(m.Fn.Name + " cannot be rolled up from finer groups")
		}
		r.parts = append(r.parts, parts)
	}
	return r, ""
}

// build groups input by the original keys and the extra ones. Of those groups it keeps the ones that
// meet where, and each measure takes the ones that meet its filter, if filters has one for it: that
// replaces its own. Both kinds of condition read the finer aggregate's keys.
func (r rollUp) build(input ir.Node, extra []ir.Expr, where ir.Expr, filters map[int]ir.Expr) ir.Node {
	a := r.original
	fine := ir.Aggregate{Input: input, Keys: slices.Concat(a.Keys, extra)}
	coarse := ir.Aggregate{Keys: a.Schema()[:len(a.Keys)].Refs()}
	columns := slices.Clone(coarse.Keys)
	for i, parts := range r.parts {
		var results []ir.Expr
		for _, m := range parts.Measures {
			if filters[i] != nil {
				m.Filter = nil
			}
			results = append(results, addRollUp(&coarse, m, ir.NewRef(len(fine.Keys)+len(fine.Measures), m.Type), filters[i]))
			fine.Measures = append(fine.Measures, m)
		}
		columns = append(columns, parts.Finish(results))
	}
	coarse.Input = ir.Where(fine.Build(), where)
	return ir.Select(coarse.Build(), columns...)
}

// addRollUp has coarse merge the results of m, which partial reads from its input, and returns the result over coarse.
func addRollUp(coarse *ir.Aggregate, m ir.Measure, partial, filter ir.Expr) ir.Expr {
	merged := ir.Measure{Fn: m.Fn.RollUp, Type: m.Type, Args: []ir.Expr{partial}, Filter: filter, Sketch: m.Sketch}
	result := ir.NewRef(len(coarse.Keys)+len(coarse.Measures), m.Type)
	coarse.Measures = append(coarse.Measures, merged)
	if m.Fn.Counts && !merged.Fn.Counts { // the sum of no counts is NULL
		return ir.NewCall(ir.Coalesce, m.Type, result, ir.NewConst(ir.IntValue(0)))
	}
	return result
}

// keyOf returns what a predicate picks values of: the x of x = 1, x IN (1, 2) or x =~ $v. Grouping by
// a float or by the subject of a range would hardly leave fewer rows, so those give nil.
func keyOf(e ir.Expr) ir.Expr {
	c, ok := e.(*ir.Call)
	switch {
	case !ok:
		return nil
	case c.Fn == ir.Not:
		return keyOf(c.Args[0])
	case c.Fn != ir.Eq && c.Fn != ir.Ne && c.Fn != ir.In && c.Fn != ir.Matches, len(ir.ColumnsOf(c.Args[1:]...)) > 0:
		return nil
	case len(c.Columns()) != 1 || c.Args[0].Type().Kind.IsFloat():
		return nil
	}
	return c.Args[0]
}
