package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// holdFilterInMeasure offers to spell what a measure skips as the measure's own filter.
//
//	count(y), sum(CASE WHEN c THEN x END)  =>  count(* filter y IS NOT NULL), sum(x filter c)
//
// The filter never goes below the aggregate: a group in which no row passes must stay, with a count of 0.
func holdFilterInMeasure(o *optimizer, n ir.Node) []ir.Node {
	old, ok := n.(*ir.Aggregate)
	if !ok || onGrid(n) {
		return nil
	}
	a := *old
	a.Measures = slices.Clone(a.Measures)
	for i, m := range a.Measures {
		if len(m.Args) == 0 || m.Fn.KeepsNulls {
			continue
		}
		held, arg := m, m.Args[0]
		if c := ir.CallOf(arg, ir.Case); c != nil && len(c.Args) == 3 && isNull(c.Args[2]) {
			held = m.Map(func(e ir.Expr) ir.Expr {
				if e.ID() == arg.ID() {
					return c.Args[1]
				}
				return e
			})
			held.Filter = ir.AllOf(m.Filter, c.Args[0])
		} else if m.Fn == ir.Count && !m.Distinct && len(m.Args) == 1 && !ir.NotNull(arg, a.Input.Schema()) {
			held.Args, held.Filter = nil, ir.AllOf(m.Filter, ir.Predicate(ir.IsNotNull, arg))
		} else {
			continue
		}
		if !o.allFree(m.Exprs()...) {
			o.decline("it is volatile or can fail", arg, a.Input)
			continue
		}
		a.Measures[i] = held
	}
	if out := a.Build(); out.ID() != n.ID() {
		return []ir.Node{out}
	}
	return nil
}
