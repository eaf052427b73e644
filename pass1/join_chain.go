package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// joinChain is a large table's scan, and what happens to its rows afterwards.
type joinChain struct {
	scan    *ir.Scan
	links   []link
	width   int       // the scan's columns, and those that the links add
	columns []ir.Expr // the original's, over those
	// padded says that an outer join adds a row for each small row without a partner, with NULL in all the scan's columns.
	padded bool
}

// link is a join with a small relation, or without one a filter.
type link struct {
	kind      ir.JoinKind
	small     ir.Node
	smallLeft bool    // the small relation is the left side of a left join
	on        ir.Expr // over the chain's columns so far, and then the small relation's
}

const (
	noLargeTable   reason = "it reads no rows of a large table"
	twoLargeTables reason = "neither side of a join is known to be small"
	notRowByRow    reason = "the large table's rows pass through more than filters and joins"
	mayFail        reason = "something in it is volatile, can fail, or depends on the order of rows"
)

func chainOf(n ir.Node) (joinChain, reason) {
	if isSmall(n) {
		return joinChain{}, noLargeTable
	}
	if n.OwnTraits().Has(ir.Raises) {
		return joinChain{}, mayFail
	}
	switch n := n.(type) {
	case *ir.Aggregate:
		return joinChain{}, noLargeTable
	case *ir.Scan:
		if n.Table.Metric {
			return joinChain{}, noLargeTable
		}
		return joinChain{scan: n, width: len(n.Columns), columns: n.Schema().Refs()}, ""
	case *ir.Project:
		c, why := chainOf(n.Input)
		if why == "" {
			c.columns = ir.SubstituteAll(n.Exprs, c.columns)
		}
		return c, why
	case *ir.Filter:
		c, why := chainOf(n.Input)
		if why == "" {
			c.links = append(c.links, link{on: ir.Substitute(n.Predicate, c.columns)})
		}
		return c, why
	case *ir.Join:
		return chainThrough(n)
	}
	return joinChain{}, notRowByRow
}

// isSmall reports whether a relation reads small tables or, like generate_series, none, or is the top few of some groups.
func isSmall(root ir.Node) bool {
	if isTopGroups(root) {
		return true
	}
	scans := false
	ir.Walk(root, func(n ir.Node) {
		_, isScan := n.(*ir.Scan)
		scans = scans || isScan
	})
	return !root.Traits().Has(ir.OnGrid) && !scans || ir.IsLookup(root)
}

// isTopGroups reports whether n is a few of an aggregate's groups, which may have a state of their own.
func isTopGroups(n ir.Node) bool {
	const few = 1000
	limit, ok := belowProjections(n).(*ir.Limit)
	if !ok || limit.Count == ir.NoLimit || limit.Count > few || len(limit.Per) > 0 || limit.CountFrom != nil {
		return false
	}
	_, grouped := belowProjections(limit.Input).(*ir.Aggregate)
	return grouped
}

func belowProjections(n ir.Node) ir.Node {
	if p, ok := n.(*ir.Project); ok {
		return belowProjections(p.Input)
	}
	return n
}

func chainThrough(n *ir.Join) (joinChain, reason) {
	large, small := n.Left, n.Right
	swapped := isSmall(large)
	if swapped {
		large, small = small, large
	}
	switch {
	case !isSmall(small):
		return joinChain{}, twoLargeTables
	case n.Kind == ir.InnerJoin, n.Kind == ir.LeftJoin, n.Kind == ir.FullJoin:
	case swapped:
		return joinChain{}, "the large table is read in a subquery, for each row of a small one"
	case n.Kind != ir.SemiJoin && n.Kind != ir.AntiJoin:
		return joinChain{}, "a subquery gives a value for each row of the large table"
	}
	c, why := chainOf(large)
	if why != "" {
		return c, why
	}
	smallLeft := swapped && n.Kind == ir.LeftJoin
	if smallLeft || n.Kind == ir.FullJoin {
		// The chain computes its columns last, so they must turn NULL with what they read.
		if slices.ContainsFunc(c.columns, func(e ir.Expr) bool { return !nullWith(e, c.width) }) {
			return c, "a subquery on the padded side of an outer join computes a column that is not NULL for NULLs"
		}
		c.padded = true
	}
	var added []ir.Expr
	for i, column := range small.Schema() {
		added = append(added, ir.NewRef(c.width+i, column.Type))
	}
	both := slices.Concat(c.columns, added)
	if swapped {
		both = slices.Concat(added, c.columns)
	}
	c.links = append(c.links, link{n.Kind, small, smallLeft, ir.Substitute(ir.AllOf(n.On), both)})
	if n.Kind.GivesRight() {
		c.columns = both
		c.width += len(added)
	}
	return c, ""
}

// nullWith reports whether e is sure to be NULL where that many first columns all are.
func nullWith(e ir.Expr, columns int) bool {
	return rejectsNulls(ir.Predicate(ir.IsNotNull, e), 0, columns)
}

func (c joinChain) ofScanAlone(exprs ...ir.Expr) bool {
	return ir.ColumnsOf(exprs...).Within(0, len(c.scan.Columns))
}

// keysIn returns the largest parts of some expressions that read only the scan, each once. Padding
// makes a key NULL, so of coalesce(k, 'none') in a padded chain the key is k.
func (c joinChain) keysIn(exprs []ir.Expr) (keys []ir.Expr) {
	for _, e := range exprs {
		ir.Replace(e, func(e ir.Expr) ir.Expr {
			if !c.ofScanAlone(e) || widensToNumeric(e) || c.padded && !nullWith(e, len(c.scan.Columns)) {
				return nil
			}
			if len(e.Columns()) > 0 && !has(keys, e) {
				keys = append(keys, e)
			}
			return e
		})
	}
	return keys
}

// widensToNumeric reports whether e casts an integer or a decimal to a numeric. That has as many values, so the key is what it casts.
func widensToNumeric(e ir.Expr) bool {
	cast := ir.CallOf(e, ir.Cast)
	if cast == nil || e.Type().Kind != ir.Numeric {
		return false
	}
	from := cast.Args[0].Type().Kind
	return from.IsInteger() || from == ir.Decimal
}

// overGroups rewrites an expression to read the groups' keys in place of the scan's columns.
func (c joinChain) overGroups(e ir.Expr, groups *ir.Aggregate) ir.Expr {
	return ir.Replace(e, func(e ir.Expr) ir.Expr {
		if i := slices.IndexFunc(groups.Keys, func(k ir.Expr) bool { return k.ID() == e.ID() }); i >= 0 {
			return groups.Schema().Ref(i)
		}
		if _, ofSmall := e.(*ir.Ref); ofSmall {
			return ir.Shift(e, len(groups.Schema())-len(c.scan.Columns))
		}
		return nil
	})
}

// over returns the chain with the groups in place of the scan. Their columns come first.
func (c joinChain) over(groups *ir.Aggregate) ir.Node {
	var n ir.Node = groups
	for _, l := range c.links {
		on := c.overGroups(l.on, groups)
		switch {
		case l.small == nil:
			n = ir.Where(n, on)
		case l.smallLeft:
			n = rightJoin(n, l.small, on)
		default:
			n = ir.Join{Kind: l.kind, Left: n, Right: l.small, On: on}.Build()
		}
	}
	return n
}

// rightJoin keeps each row of its second input. The condition and the result have the first input's columns first.
func rightJoin(padded, kept ir.Node, on ir.Expr) ir.Node {
	join := ir.Join{Kind: ir.LeftJoin, Left: kept, Right: padded}
	refs, width := join.Build().Schema().Refs(), len(kept.Schema())
	columns := slices.Concat(refs[width:], refs[:width])
	join.On = ir.Substitute(on, columns)
	return ir.Select(join.Build(), columns...)
}
