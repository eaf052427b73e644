package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// shareCommonSubplans makes one node, evaluated once, of subplans that are spelled differently.
//
//	Filter(a = b AND c, in), Filter(c AND b = a, in)  =>  the first, twice
//
// Those that are spelled alike are one node already. The order of conjuncts that can fail is part of
// their meaning: x + 1 <> 0 AND 1/(x + 1) = 1 is not the reverse.
func shareCommonSubplans(o *optimizer, root ir.Node) ir.Node {
	first := map[ir.ID]ir.Node{}
	return eachNode(func(o *optimizer, n ir.Node) ir.Node {
		key := mapConditions(n, o.canonical).ID()
		if first[key] == nil {
			first[key] = n
		}
		return first[key]
	})(o, root)
}

func (o *optimizer) canonical(condition ir.Expr) ir.Expr {
	free, rest := partition(ir.Conjuncts(condition), o.free)
	for i, e := range free {
		if c, ok := e.(*ir.Call); ok && c.Fn.Flipped != nil && !isConst(c.Args[1]) && c.Args[0].ID().Compare(c.Args[1].ID()) > 0 {
			free[i] = ir.Predicate(c.Fn.Flipped, c.Args[1], c.Args[0])
		}
	}
	slices.SortFunc(free, func(a, b ir.Expr) int { return a.ID().Compare(b.ID()) })
	return ir.AllOf(append(free, rest...)...)
}
