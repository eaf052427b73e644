package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// liftFilterAboveAggregate offers an aggregate of all rows, which serves every value of the predicate.
//
//	Aggregate(by k, Scan t where k = 'a')  =>  Filter(k = 'a', Aggregate(by k, Scan t))
//	Aggregate(by j, Scan t where k = 'a')  =>  Aggregate(by j, Filter(k = 'a', Aggregate(by j k, Scan t)))
//
// All that it passes sees more rows, so none of that may fail: sum(1/x) WHERE x <> 0 stays.
func liftFilterAboveAggregate(o *optimizer, n ir.Node) (out []ir.Node) {
	a, ok := n.(*ir.Aggregate)
	if !ok {
		return nil
	}
	for _, l := range o.liftings(a.Input) {
		why, key := logic.AggregateFence(a), keyOf(l.predicate)
		switch {
		case why != "":
		case !o.allFree(ir.ExprsOf(a)...):
			why = "a key or a measure can overflow on the rows that it drops"
		case len(a.Sets) == 0 && logic.OnKeys(l.predicate, a.Keys, "no") == "":
			overKeys, _ := ir.InTermsOf(l.predicate, a.Keys)
			out = append(out, ir.Where(a.WithInputs(l.node), overKeys))
		case key == nil:
			why = "it picks no values of a key"
		default:
			var r rollUp
			if r, why = o.newRollUp(a); why == "" {
				overKey, _ := ir.InTermsOf(l.predicate, []ir.Expr{key})
				out = append(out, r.build(l.node, []ir.Expr{key}, ir.Shift(overKey, len(a.Keys)), nil))
			}
		}
		if why != "" {
			o.decline(why, l.predicate, l.node)
		}
	}
	return out
}

// lifting is a node without one of its scans' predicates, and perhaps with more columns at the end.
type lifting struct {
	node      ir.Node
	predicate ir.Expr // gives the original's rows
}

func (o *optimizer) liftings(n ir.Node) (all []lifting) {
	if !o.alone(n) {
		return nil
	}
	if scan, ok := n.(*ir.Scan); ok {
		return o.liftingsOfScan(scan)
	}
	var open []int // the inputs whose rows reach the result as they are, or not at all
	switch n := n.(type) {
	case *ir.Filter, *ir.Project, *ir.Sample, *ir.Sort, *ir.Unique:
		open = []int{0}
	case *ir.Join:
		if n.Kind == ir.InnerJoin {
			open = []int{left, right}
		} else if n.Kind != ir.FullJoin {
			open = []int{left}
		}
	}
	for _, i := range open {
		for _, l := range o.liftings(n.Inputs()[i]) {
			if logic.Fence(n) != "" || !o.allFree(ir.ExprsOf(n)...) {
				o.decline("an operator above it is volatile or can fail on the rows that it drops", l.predicate, l.node)
			} else if l, ok := liftThrough(n, i, l); ok && len(all) <= maxExact {
				all = append(all, l)
			}
		}
	}
	return all
}

func (o *optimizer) liftingsOfScan(n *ir.Scan) (all []lifting) {
	conjuncts := ir.Conjuncts(n.Where)
	if !o.allFree(conjuncts...) || n.Table.Metric && n.Table.Name == "" { // or it might select every metric
		return nil
	}
	for i, e := range conjuncts[:min(len(conjuncts), maxExact)] {
		if len(e.Columns()) != 1 {
			continue
		}
		scan := ir.Scan{Table: n.Table, Columns: n.Columns, Where: ir.AllOf(slices.Delete(slices.Clone(conjuncts), i, i+1)...)}
		if !slices.Contains(scan.Columns, e.Columns()[0]) {
			scan.Columns = append(slices.Clip(scan.Columns), e.Columns()[0])
		}
		all = append(all, lifting{scan.Build(), ir.Remap(e, func(c int) int { return slices.Index(scan.Columns, c) })})
	}
	return all
}

// liftThrough carries a lifting of one of n's inputs to above n.
func liftThrough(n ir.Node, input int, l lifting) (_ lifting, ok bool) {
	inputs := slices.Clone(n.Inputs())
	inputs[input] = l.node
	switch n := n.(type) {
	case *ir.Sample:
		l.predicate, ok = ir.InTermsOf(l.predicate, []ir.Expr{n.Labels()})
		return lifting{n.WithInputs(inputs...), l.predicate}, ok
	case *ir.Project:
		exprs := n.Exprs
		if _, ok := ir.InTermsOf(l.predicate, exprs); !ok && !onGrid(n) {
			exprs = append(slices.Clip(exprs), pick(l.node.Schema().Refs(), l.predicate.Columns())...)
		}
		l.predicate, ok = ir.InTermsOf(l.predicate, exprs)
		return lifting{ir.Project{Input: l.node, Exprs: exprs}.Build(), l.predicate}, ok
	case *ir.Join:
		width := len(n.Left.Schema())
		if input == right {
			return lifting{n.WithInputs(inputs...), ir.Shift(l.predicate, width)}, true
		}
		// The left side's new columns go behind all the others.
		extra := len(l.node.Schema()) - width
		joined := n.MapExprs(func(e ir.Expr) ir.Expr {
			return ir.Remap(e, func(c int) int {
				if c >= width {
					return c + extra
				}
				return c
			})
		}).WithInputs(inputs...)
		refs := joined.Schema().Refs()
		columns := slices.Concat(refs[:width], refs[width+extra:], refs[width:width+extra])
		l.predicate, ok = ir.InTermsOf(l.predicate, columns)
		return lifting{ir.Select(joined, columns...), l.predicate}, ok
	}
	return lifting{n.WithInputs(inputs...), l.predicate}, true
}
