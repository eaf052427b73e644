package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// shareFilteredScan offers to read a table once where both sides of a join filter it, and one keeps all
// that the other does. That is the shape of rows compared with an aggregate of some of them.
//
//	Join(Scan(t, p), Aggregate(Scan(t, p AND q)))  =>  Join(s, Aggregate(Filter(q, s))), with s = Scan(t, p)
//
// The shared rows are held in memory, so p must leave few. A conjunct that can fail would see other rows.
func shareFilteredScan(o *optimizer, n ir.Node) (out []ir.Node) {
	j, ok := n.(*ir.Join)
	if !ok || onGrid(n) {
		return nil
	}
	a, b := o.filteredScanBelow(j.Left), o.filteredScanBelow(j.Right)
	if a == nil || b == nil || a.Table.Name != b.Table.Name {
		return nil
	}
	wide, narrow := a, b
	if len(conjunctsBeyond(wide, narrow)) > 0 {
		wide, narrow = b, a
	}
	const worthHolding = 100_000 // rows
	if len(conjunctsBeyond(wide, narrow)) > 0 || o.sizes.Rows(wide) > worthHolding {
		return nil
	}
	columns := ir.ColumnsOf(conjunctsBeyond(narrow, wide)...)
	for _, s := range []*ir.Scan{a, b} {
		columns = columns.Union(slices.Sorted(slices.Values(s.Columns)))
	}
	scan := ir.Scan{Table: wide.Table, Columns: columns, Where: wide.Where}.Build()
	all := make([]ir.Expr, len(columns))
	for i := range all {
		all[i] = scan.Schema().Ref(i)
	}
	shared := ir.Project{Input: scan, Exprs: all}.Build() // a bare scan would be read once for each consumer
	position := func(c int) int { return slices.Index(columns, c) }
	var fromShared func(n ir.Node) ir.Node
	fromShared = func(n ir.Node) ir.Node {
		s, ok := n.(*ir.Scan)
		if !ok {
			return ir.MapInputs(n, fromShared)
		}
		var rows ir.Node = shared
		if rest := conjunctsBeyond(s, wide); len(rest) > 0 {
			rows = ir.Filter{Input: rows, Predicate: ir.Remap(ir.AllOf(rest...), position)}.Build()
		}
		var exprs []ir.Expr
		for _, c := range s.Columns {
			exprs = append(exprs, rows.Schema().Ref(position(c)))
		}
		return ir.Select(rows, exprs...)
	}
	return []ir.Node{ir.MapInputs(j, fromShared)}
}

// filteredScanBelow returns the scan that n alone reads, if it has a predicate that cannot fail.
func (o *optimizer) filteredScanBelow(n ir.Node) *ir.Scan {
	if isMetric(n) || o.consumers[n.ID()] > 1 {
		return nil
	}
	switch n := n.(type) {
	case *ir.Scan:
		if n.Where != nil && o.free(n.Where) && logic.Fence(n) == "" {
			return n
		}
	case *ir.Filter, *ir.Project, *ir.Aggregate:
		return o.filteredScanBelow(n.Inputs()[0])
	}
	return nil
}

// conjunctsBeyond returns what a tests and b does not.
func conjunctsBeyond(a, b *ir.Scan) []ir.Expr {
	theirs := ir.Conjuncts(b.Where)
	return slices.DeleteFunc(slices.Clone(ir.Conjuncts(a.Where)), func(e ir.Expr) bool {
		return slices.ContainsFunc(theirs, func(t ir.Expr) bool { return t.ID() == e.ID() })
	})
}
