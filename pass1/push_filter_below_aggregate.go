package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// pushFilterBelowAggregate offers to drop a group's rows instead of the finished group.
//
//	Filter(k = 'a' AND n > 1, Aggregate(by k, in))  =>  Filter(n > 1, Aggregate(by k, Filter(k = 'a', in)))
//
// All rows of a group share its key, so both drop the same groups. That fails without keys:
// SELECT count(*) FROM t HAVING false has no row, but with the filter below it has one.
//
// avg, min and max are no fence. A group is kept or dropped whole, so each measure that is left sees
// the rows that it saw before, and one whose values are all NULL is NULL either way.
func pushFilterBelowAggregate(o *optimizer, n ir.Node) []ir.Node {
	f, ok := n.(*ir.Filter)
	if !ok {
		return nil
	}
	a, ok := f.Input.(*ir.Aggregate)
	if !ok {
		return nil
	}
	var above, below []ir.Expr
	for _, e := range ir.Conjuncts(f.Predicate) {
		if moved, why := o.belowAggregate(a, e); why == "" {
			below = append(below, moved)
		} else {
			above = append(above, e)
			o.decline(why, e, a)
		}
	}
	if len(below) == 0 {
		return nil
	}
	return []ir.Node{ir.Where(a.WithInputs(ir.Where(a.Input, below...)), above...)}
}

func (o *optimizer) belowAggregate(a *ir.Aggregate, e ir.Expr) (ir.Expr, reason) {
	lacksKey := func(set []int) bool {
		return len(set) == 0 || slices.ContainsFunc(e.Columns(), func(k int) bool { return !slices.Contains(set, k) })
	}
	switch {
	case !e.Columns().Within(0, len(a.Keys)):
		return nil, "it reads a measure"
	case len(a.Keys) == 0:
		return nil, "an aggregate without keys has a row even over no input"
	case slices.ContainsFunc(a.Sets, lacksKey):
		return nil, "a grouping set lacks the key"
	case logic.AggregateFence(a) != "":
		return nil, logic.AggregateFence(a)
	case !o.free(e):
		return nil, "it is volatile or can fail"
	case logic.TellsApart(e):
		return nil, logic.TellsEqualKeys
	}
	below := o.substitute(e, a.Keys)
	if onGrid(a) && !onLabels(below) {
		return nil, notOnLabels
	}
	return below, ""
}
