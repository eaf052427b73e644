package pass1

import "github.com/asapd/asapd/ir"

// rollUpGroupingSets offers to group a large table once, by all the keys, and to make each grouping set from those groups.
//
//	Aggregate(by rollup(a, b), count(*), t)  =>  Aggregate(by rollup(a, b), sum(n), Aggregate(by a b, n: count(*), t))
//
// The total is still a row over no input, since the upper aggregate keeps the sets. Over a join, pushAggregateBelowJoin does this.
func rollUpGroupingSets(o *optimizer, n ir.Node) []ir.Node {
	a, ok := n.(*ir.Aggregate)
	if !ok || len(a.Sets) == 0 || readsJoin(a) {
		return nil
	}
	return o.regroup(a)
}
