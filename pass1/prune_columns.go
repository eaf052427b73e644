package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// pruneColumns computes and reads only what the result needs.
//
//	Project([a], Join(a = c, Scan [a, b], Scan [c, d]))  =>  Project([a], Join(a = c, Scan [a], Scan [c]))
//
// What can raise stays although nothing reads it: SELECT a FROM (SELECT a, 1/b FROM t) s fails where
// b is 0. A shared node keeps what any consumer reads, and so stays one node.
func pruneColumns(o *optimizer, root ir.Node) ir.Node {
	if onGrid(root) {
		return root
	}
	p := pruner{o, map[ir.ID]ir.Columns{root.ID(): span(len(root.Schema()))}, map[ir.ID]narrowed{}}
	for _, n := range slices.Backward(o.nodes) {
		if wanted, reached := p.wanted[n.ID()]; reached && !keepsShape(n) {
			for i, columns := range needs(n, kept(n, wanted)) {
				in := n.Inputs()[i].ID()
				p.wanted[in] = p.wanted[in].Union(columns)
			}
		}
	}
	return p.narrow(root, p.wanted[root.ID()]).exactly(p.wanted[root.ID()])
}

// keepsShape reports whether n stays whole: a vector is always (labels, t, value).
func keepsShape(n ir.Node) bool {
	switch n.(type) {
	case *ir.Scan, *ir.Values, *ir.Filter, *ir.Project, *ir.Aggregate, *ir.Join, *ir.SetOp, *ir.Sort, *ir.Limit, *ir.Window, *ir.Unique, *ir.Unnest:
		return onGrid(n)
	}
	return true
}

func span(n int) ir.Columns {
	columns := make(ir.Columns, n)
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// within returns the columns in [from, to), counted from there.
func within(columns ir.Columns, from, to int) (part ir.Columns) {
	for _, c := range columns {
		if c >= from && c < to {
			part = append(part, c-from)
		}
	}
	return part
}

func measureRaises(m ir.Measure) bool {
	return (m.Fn.Traits | ir.TraitsOf(m.Exprs()...)).Has(ir.Raises)
}

// kept returns the wanted columns of n, and those that it must compute anyway.
func kept(n ir.Node, wanted ir.Columns) (all ir.Columns) {
	for i := range n.Schema() {
		must := wanted.Has(i)
		switch n := n.(type) {
		case *ir.Project:
			must = must || n.Exprs[i].Traits().Has(ir.Raises)
		case *ir.Aggregate:
			m := i - len(n.Keys)
			must = must || m < 0 || m == len(n.Measures) || measureRaises(n.Measures[m])
		case *ir.Window:
			call := i - len(n.Input.Schema())
			must = must || call >= 0 && n.OwnTraits().Has(ir.Raises)
		case *ir.SetOp:
			must = must || !keepsRows(n)
		}
		if must {
			all = append(all, i)
		}
	}
	return all
}

func pick[T any](list []T, positions ir.Columns) []T {
	out := make([]T, len(positions))
	for i, at := range positions {
		out[i] = list[at]
	}
	return out
}

// needs returns the columns of each input that the kept columns of n are made from.
func needs(n ir.Node, kept ir.Columns) []ir.Columns {
	var exprs []ir.Expr
	switch n := n.(type) {
	case *ir.Scan, *ir.Values:
		return nil
	case *ir.SetOp:
		return slices.Repeat([]ir.Columns{kept}, len(n.Branches))
	case *ir.Join:
		width := len(n.Left.Schema())
		if !n.Kind.GivesRight() {
			kept = within(kept, 0, width)
		}
		all := kept.Union(ir.ColumnsOf(n.On, n.Test))
		return []ir.Columns{within(all, 0, width), within(all, width, width+len(n.Right.Schema()))}
	case *ir.Project:
		exprs, kept = pick(n.Exprs, kept), nil
	case *ir.Aggregate:
		exprs = slices.Clone(n.Keys)
		for _, m := range pick(n.Measures, within(kept, len(n.Keys), len(n.Keys)+len(n.Measures))) {
			exprs = append(exprs, m.Exprs()...)
		}
		kept = nil
	case *ir.Window:
		w, width := *n, len(n.Input.Schema())
		if w.Calls = pick(n.Calls, within(kept, width, len(n.Schema()))); len(w.Calls) > 0 {
			exprs = ir.ExprsOf(&w)
		}
		kept = within(kept, 0, width)
	case *ir.Unnest:
		exprs = n.Arrays
		kept = within(kept, 0, len(n.Input.Schema()))
	default:
		exprs = ir.ExprsOf(n)
	}
	return []ir.Columns{kept.Union(ir.ColumnsOf(exprs...))}
}

// narrowed is a node with at least the wanted columns of another.
type narrowed struct {
	node ir.Node
	at   []int // where each of the other's columns is now, if it is wanted
}

func (r narrowed) move(e ir.Expr) ir.Expr {
	if !slices.ContainsFunc(e.Columns(), func(c int) bool { return r.at[c] != c }) {
		return e
	}
	return ir.Remap(e, func(c int) int { return r.at[c] })
}

// exactly returns just these of the other's columns.
func (r narrowed) exactly(columns ir.Columns) ir.Node {
	exprs := make([]ir.Expr, len(columns))
	for i, c := range columns {
		exprs[i] = r.node.Schema().Ref(r.at[c])
	}
	return ir.Select(r.node, exprs...)
}

// packed describes a node that has just the kept ones of width columns.
func packed(n ir.Node, kept ir.Columns, width int) narrowed {
	at := make([]int, width)
	for i, c := range kept {
		at[c] = i
	}
	return narrowed{n, at}
}

type pruner struct {
	*optimizer
	wanted map[ir.ID]ir.Columns // by all consumers together
	done   map[ir.ID]narrowed
}

func (p pruner) narrow(n ir.Node, wanted ir.Columns) narrowed {
	switch {
	case keepsShape(n):
		return narrowed{n, span(len(n.Schema()))}
	case rereadable(n):
		return p.rebuild(n, kept(n, wanted))
	}
	out, ok := p.done[n.ID()]
	if !ok {
		wanted = p.wanted[n.ID()]
		// A shared node's rows are kept in memory, so it carries nothing extra.
		if out = p.rebuild(n, kept(n, wanted)); !p.alone(n) && len(out.node.Schema()) > len(wanted) {
			out = packed(out.exactly(wanted), wanted, len(n.Schema()))
		}
		p.done[n.ID()] = out
	}
	return out
}

func (p pruner) rebuild(n ir.Node, kept ir.Columns) narrowed {
	width, needed := len(n.Schema()), needs(n, kept)
	inputs := make([]narrowed, len(needed))
	for i, columns := range needed {
		inputs[i] = p.narrow(n.Inputs()[i], columns)
	}
	switch n := n.(type) {
	case *ir.Scan:
		if len(kept) < width {
			n = ir.Scan{Table: n.Table, Columns: pick(n.Columns, kept), Where: n.Where}.Build()
		}
		return packed(n, kept, width)
	case *ir.Values:
		if len(kept) < width {
			v := ir.Values{Types: pick(n.Types, kept)}
			for _, row := range n.Rows {
				v.Rows = append(v.Rows, pick(row, kept))
			}
			n = v.Build()
		}
		return packed(n, kept, width)
	case *ir.SetOp:
		branches := make([]ir.Node, len(inputs))
		for i, in := range inputs {
			branches[i] = in.exactly(kept)
		}
		return packed(n.WithInputs(branches...), kept, width)
	case *ir.Join:
		return narrowJoin(n, kept, inputs[left], inputs[right])
	case *ir.Project:
		return narrowProject(n, kept, inputs[0])
	case *ir.Aggregate:
		a := *n
		a.Input, a.Measures = inputs[0].node, pick(n.Measures, within(kept, len(n.Keys), len(n.Keys)+len(n.Measures)))
		return packed(a.MapExprs(inputs[0].move), kept, width)
	case *ir.Window:
		w, in, calls := *n, inputs[0], within(kept, len(n.Input.Schema()), width)
		at := append(slices.Clone(in.at), make([]int, len(n.Calls))...)
		if len(calls) == 0 {
			return narrowed{in.node, at}
		}
		for i, c := range calls {
			at[len(in.at)+c] = len(in.node.Schema()) + i
		}
		w.Input, w.Calls = in.node, pick(n.Calls, calls)
		return narrowed{w.MapExprs(in.move), at}
	case *ir.Unnest:
		in := inputs[0]
		at := slices.Clone(in.at)
		for i := range len(n.Arrays) + 1 {
			at = append(at, len(in.node.Schema())+i)
		}
		return narrowed{n.WithInputs(in.node).MapExprs(in.move), at}
	}
	return narrowed{n.WithInputs(inputs[0].node).MapExprs(inputs[0].move), inputs[0].at}
}

// narrowProject dissolves a projection that only picks columns: its consumers read them where they are.
func narrowProject(n *ir.Project, kept ir.Columns, in narrowed) narrowed {
	exprs, at, computes := pick(n.Exprs, kept), make([]int, len(n.Exprs)), false
	for i, e := range exprs {
		if r, ok := e.(*ir.Ref); ok {
			at[kept[i]] = in.at[r.Index]
		} else {
			computes = true
		}
	}
	if !computes {
		return narrowed{in.node, at}
	}
	return packed((&ir.Project{Input: in.node, Exprs: exprs}).MapExprs(in.move), kept, len(n.Exprs))
}

func narrowJoin(n *ir.Join, kept ir.Columns, l, r narrowed) narrowed {
	width := len(l.node.Schema())
	both := narrowed{at: slices.Clone(l.at)}
	for _, c := range r.at {
		both.at = append(both.at, width+c)
	}
	j := *n
	j.Left, j.Right = l.node, r.node
	switch {
	case n.Kind.GivesRight():
		return narrowed{j.MapExprs(both.move), both.at}
	case n.Kind != ir.MarkJoin:
		return narrowed{j.MapExprs(both.move), l.at}
	case !kept.Has(len(l.at)) && !(n.OwnTraits() | n.Right.Traits()).Has(ir.Raises):
		return narrowed{l.node, append(slices.Clone(l.at), 0)}
	}
	return narrowed{j.MapExprs(both.move), append(slices.Clone(l.at), width)}
}
