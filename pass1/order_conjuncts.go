package pass1

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/asapd/asapd/ir"
)

// orderConjuncts lets a scan test first the columns that drop the most rows, so that it decodes the
// others for fewer. Conjuncts that can fail keep their place at the end, in written order.
func orderConjuncts(o *optimizer, n ir.Node) ir.Node {
	scan, ok := n.(*ir.Scan)
	if !ok || isMetric(n) || ir.CallOf(scan.Where, ir.And) == nil {
		return n
	}
	free, rest := partition(ir.Conjuncts(scan.Where), o.free)
	var groups [][]ir.Expr // those on the same columns stand together
	at := map[string]int{}
	for _, e := range free {
		key := fmt.Sprint(e.Columns())
		if _, ok := at[key]; !ok {
			at[key], groups = len(groups), append(groups, nil)
		}
		groups[at[key]] = append(groups[at[key]], e)
	}
	stats, left := o.sizes.Stats(ir.ScanAll(scan.Table)), map[ir.ID]float64{}
	for _, g := range groups {
		left[g[0].ID()] = stats.Filtered(ir.AllOf(g...)).Rows
	}
	slices.SortStableFunc(groups, func(a, b []ir.Expr) int { return cmp.Compare(left[a[0].ID()], left[b[0].ID()]) })
	return mapExprs(n, func(ir.Expr) ir.Expr { return ir.AllOf(append(slices.Concat(groups...), rest...)...) })
}
