package pass1

import "github.com/asapd/asapd/ir"

// fuseTopN keeps only the leading rows while sorting.
//
//	Limit(3, Sort(x, in))  =>  Limit(3 order x, in)
//
// A sort that has other consumers is done anyway, so its first rows are free.
func fuseTopN(o *optimizer, n ir.Node) ir.Node {
	limit, ok := n.(*ir.Limit)
	if !ok || !isSlice(limit) {
		return n
	}
	sort, ok := limit.Input.(*ir.Sort)
	if !ok {
		return n
	}
	if !o.alone(sort) {
		o.decline("the sort has other consumers", nil, n)
		return n
	}
	top := *limit
	top.Input, top.Order = sort.Input, sort.Keys
	return top.Build()
}
