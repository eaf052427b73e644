package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// largeInList is the length from which a list is worth a join, whose keys let a scan skip rows early.
const largeInList = 256

// joinLargeInLists turns a long list of constants into a relation.
//
//	Filter(k IN (1, 2, ...), in)  =>  Join semi(k = v, in, Values (1) (2) ...)
//
// Only a whole conjunct will do: under NOT, a NULL in the list is not the same as no partner.
func joinLargeInLists(o *optimizer, n ir.Node) ir.Node {
	var condition ir.Expr
	switch n := n.(type) {
	case *ir.Filter:
		condition = n.Predicate
	case *ir.Scan:
		condition = n.Where
	}
	conjuncts := ir.Conjuncts(condition)
	at := slices.IndexFunc(conjuncts, isLargeList)
	if at < 0 || onGrid(n) || isMetric(n) {
		return n
	}
	if !o.allFree(conjuncts...) || isOrdered(n) {
		o.decline("the list guards a predicate that can fail, or the rows' order must last", nil, n)
		return n
	}
	subject, values := listed(conjuncts[at])
	list, rest := ir.Values{Types: []ir.Type{subject.Type()}}, ir.AllOf(slices.Delete(conjuncts, at, at+1)...)
	for _, e := range values {
		v, _ := ir.ConstOf(e)
		list.Rows = append(list.Rows, []ir.Value{v})
	}
	var input ir.Node
	columns := n.Schema().Refs()
	if scan, ok := n.(*ir.Scan); ok {
		all := *ir.ScanAll(scan.Table)
		all.Where = rest
		input = all.Build()
		for i, c := range scan.Columns {
			columns[i] = input.Schema().Ref(c)
		}
	} else {
		input = ir.Where(n.Inputs()[0], rest)
	}
	on := ir.Predicate(ir.Eq, subject, ir.NewRef(len(input.Schema()), subject.Type()))
	return ir.Select(ir.Join{Kind: ir.SemiJoin, Left: input, Right: list.Build(), On: on}.Build(), columns...)
}

// isLargeList reports whether this rule takes e. No rule may infer such a predicate: once it is a join,
// nothing tells that it is there, and it would be inferred again without end.
func isLargeList(e ir.Expr) bool {
	_, values := listed(e)
	return len(values) >= largeInList
}

// isOrdered reports whether a node's rows are in an order that was asked for.
func isOrdered(n ir.Node) bool {
	switch n := n.(type) {
	case *ir.Sort, *ir.WithGrid:
		return true
	case *ir.Limit:
		return len(n.Order) > 0 || isOrdered(n.Input)
	case *ir.Filter, *ir.Project:
		return isOrdered(n.Inputs()[0])
	}
	return false
}
