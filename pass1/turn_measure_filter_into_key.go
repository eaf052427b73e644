package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// turnMeasureFilterIntoKey offers a finer aggregate without filters, which serves any such filter.
//
//	Aggregate(by k, sum(x filter s = 5))  =>  Aggregate(by k, sum(y filter s = 5), Aggregate(by k s, y: sum(x)))
//
// The finer one computes the measure for every row, so its argument must not rely on the filter:
// sum(1/x) FILTER (WHERE x <> 0) stays.
func turnMeasureFilterIntoKey(o *optimizer, n ir.Node) []ir.Node {
	a, ok := n.(*ir.Aggregate)
	if !ok || onGrid(n) {
		return nil
	}
	keys, filters := slices.Clone(a.Keys), map[int]ir.Expr{}
	for i, m := range a.Measures {
		if m.Filter == nil || isOnKeysOf(a.Input, m.Filter) {
			continue
		}
		if !o.allFree(m.Exprs()...) {
			o.decline("the measure is volatile or can fail", m.Filter, a.Input)
			continue
		}
		var conjuncts []ir.Expr
		for _, e := range ir.Conjuncts(m.Filter) {
			if logic.OnKeys(e, keys, "no") != "" {
				if key := keyOf(e); key != nil {
					keys = append(keys, key)
				} else {
					keys = append(keys, e)
				}
			}
			overKeys, _ := ir.InTermsOf(e, keys)
			conjuncts = append(conjuncts, overKeys)
		}
		filters[i] = ir.AllOf(conjuncts...)
	}
	if len(filters) == 0 {
		return nil
	}
	r, why := o.newRollUp(a)
	if why == "" {
		why = logic.AggregateFence(a)
	}
	if why != "" {
		o.decline(why, nil, n)
		return nil
	}
	return []ir.Node{r.build(a.Input, keys[len(a.Keys):], nil, filters)}
}

// isOnKeysOf reports whether e reads only the keys of an aggregate, as it does after this rule.
func isOnKeysOf(n ir.Node, e ir.Expr) bool {
	switch n := n.(type) {
	case *ir.Aggregate:
		return e.Columns().Within(0, len(n.Keys))
	case *ir.Filter:
		return isOnKeysOf(n.Input, e)
	}
	return false
}
