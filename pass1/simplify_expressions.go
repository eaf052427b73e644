package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// simplifyExpressions gives each expression its shortest form.
//
//	NOT (1 + 1 > a) AND (true AND b)  =>  a >= 2 AND b
//
// It drops no operand that can raise: 1/x = 1 OR true fails where x is 0.
func simplifyExpressions(o *optimizer, n ir.Node) ir.Node {
	return mapConditions(mapChecked(n, o.simplify), func(condition ir.Expr) ir.Expr {
		conjuncts := ir.Conjuncts(condition)
		for i, c := range conjuncts {
			if v, ok := ir.ConstOf(c); ok && v.Null {
				conjuncts[i] = ir.False
			}
		}
		// A selector stays as it is written, so that it can still be sent as matchers.
		if !onGrid(n) && !isMetric(n) {
			conjuncts = o.withoutImplied(conjuncts)
		}
		if has(conjuncts, ir.False) && !condition.Traits().Has(ir.Raises) {
			return ir.False
		}
		return ir.AllOf(conjuncts...)
	})
}

// mapChecked applies f to a node's expressions, unless that makes a join key of something that can
// fail: a key is computed for every row, and any other condition only for pairs.
func mapChecked(n ir.Node, f func(ir.Expr) ir.Expr) ir.Node {
	out := mapExprs(n, f)
	if fallibleKeys(out) > fallibleKeys(n) {
		return n
	}
	return out
}

func fallibleKeys(n ir.Node) (count int) {
	j, ok := n.(*ir.Join)
	if !ok || !j.OwnTraits().Has(ir.Raises|ir.Overflows) {
		return 0
	}
	for _, condition := range []ir.Expr{j.On, j.Test} {
		keys, _ := (&ir.Join{Left: j.Left, Right: j.Right, On: condition}).Keys()
		for _, k := range keys {
			if ir.TraitsOf(k.Left, k.Right).Has(ir.Raises | ir.Overflows) {
				count++
			}
		}
	}
	return count
}

// mapConditions applies f to the expression of a node for which NULL is as good as false.
func mapConditions(n ir.Node, f func(ir.Expr) ir.Expr) ir.Node {
	switch n := n.(type) {
	case *ir.Filter, *ir.Scan:
		return mapExprs(n, f)
	case *ir.Join:
		if n.Test == nil {
			return mapChecked(n, f)
		}
	}
	return n
}

func (o *optimizer) fold(e ir.Expr) (ir.Value, bool) {
	if o.Fold == nil || len(e.Columns()) > 0 || e.Traits().Has(ir.Volatile|ir.Parametric) {
		return ir.Value{}, false
	}
	v, err := o.Fold(e)
	return v, err == nil && v.Type == e.Type() && v.Type.Kind != ir.Labels
}

func (o *optimizer) simplify(e ir.Expr) ir.Expr {
	c, ok := e.(*ir.Call)
	if !ok {
		return e
	}
	if out, ok := o.simplified[e.ID()]; ok {
		return out
	}
	out := withArgs(c, o.simplify)
	if c, ok := out.(*ir.Call); !ok || out.ID() != e.ID() {
		out = o.simplify(out)
	} else if v, ok := o.fold(c); ok {
		out = ir.NewConst(v)
	} else if shorter := shorten(c); shorter != nil && shorter.ID() != c.ID() {
		out = o.simplify(shorter)
	}
	o.simplified[e.ID()] = out
	return out
}

func withArgs(c *ir.Call, f func(ir.Expr) ir.Expr) ir.Expr {
	var args []ir.Expr
	for i, a := range c.Args {
		if out := f(a); out.ID() != a.ID() {
			if args == nil {
				args = slices.Clone(c.Args)
			}
			args[i] = out
		}
	}
	if args == nil {
		return c
	}
	return c.WithArgs(args...)
}

// bottomUp rewrites each call in e, arguments first. f returns nil to leave one.
func bottomUp(e ir.Expr, f func(*ir.Call) ir.Expr) ir.Expr {
	var done map[ir.ID]ir.Expr
	var visit func(e ir.Expr) ir.Expr
	visit = func(e ir.Expr) ir.Expr {
		c, ok := e.(*ir.Call)
		if !ok {
			return e
		}
		if out, ok := done[e.ID()]; ok {
			return out
		}
		out := withArgs(c, visit)
		if c, ok := out.(*ir.Call); ok {
			if rewritten := f(c); rewritten != nil {
				out = rewritten
			}
		}
		if done == nil {
			done = map[ir.ID]ir.Expr{}
		}
		done[e.ID()] = out
		return out
	}
	return visit(e)
}

func isNull(e ir.Expr) bool {
	v, ok := ir.ConstOf(e)
	return ok && v.Null
}

func isConst(e ir.Expr) bool {
	_, ok := e.(*ir.Const)
	return ok
}

// shorten returns a simpler form of a call whose arguments are simple, or nil.
func shorten(c *ir.Call) ir.Expr {
	if c.Traits().Has(ir.Raises | ir.Volatile) {
		return nil
	}
	switch {
	case c.Fn.Strict() && slices.ContainsFunc(c.Args, isNull):
		return ir.NewConst(ir.NullValue(c.Type()))
	case c.Fn == ir.And:
		return connective(ir.AllOf(c.Args...), ir.Conjuncts(c), ir.False)
	case c.Fn == ir.Or:
		return connective(ir.AnyOf(asLists(ir.Disjuncts(c))...), ir.Disjuncts(c), ir.True)
	case c.Fn == ir.Not:
		return negation(c.Args[0])
	case c.Fn == ir.Case:
		return shortenCase(c)
	case c.Fn == ir.Coalesce && (len(c.Args) == 1 || isConst(c.Args[0]) && !isNull(c.Args[0])):
		return c.Args[0]
	case c.Fn == ir.Coalesce && isNull(c.Args[0]):
		return c.WithArgs(c.Args[1:]...)
	case c.Fn == ir.In && len(c.Args) == 2:
		return ir.Predicate(ir.Eq, c.Args...)
	case c.Fn.Flipped != nil && len(c.Args[0].Columns()) == 0 && len(c.Args[1].Columns()) > 0:
		return ir.Predicate(c.Fn.Flipped, c.Args[1], c.Args[0])
	case c.Fn == ir.Eq && ir.IsTrue(c.Args[1]), c.Fn == ir.Ne && ir.IsFalse(c.Args[1]):
		return c.Args[0]
	case c.Fn == ir.Eq && ir.IsFalse(c.Args[1]), c.Fn == ir.Ne && ir.IsTrue(c.Args[1]):
		return ir.Predicate(ir.Not, c.Args[0])
	}
	return nil
}

func connective(flat ir.Expr, operands []ir.Expr, deciding ir.Expr) ir.Expr {
	if has(operands, deciding) {
		return deciding
	}
	return flat
}

// asLists joins the arms that compare one expression with constants into an IN.
func asLists(arms []ir.Expr) []ir.Expr {
	var out []ir.Expr
	lists, at := map[int][]ir.Expr{}, map[ir.ID]int{}
	for _, arm := range arms {
		subject, values := listed(arm)
		if subject == nil {
			out = append(out, arm)
		} else if i, seen := at[subject.ID()]; seen {
			lists[i], out[i] = append(lists[i], values...), nil
		} else {
			at[subject.ID()], lists[len(out)] = len(out), append([]ir.Expr{subject}, values...)
			out = append(out, arm)
		}
	}
	for i := range out {
		if out[i] == nil {
			out[i] = ir.Predicate(ir.In, lists[i]...)
		}
	}
	return out
}

// listed takes apart x = constant and x IN (constants).
func listed(e ir.Expr) (subject ir.Expr, values []ir.Expr) {
	c, ok := e.(*ir.Call)
	if !ok || c.Fn != ir.Eq && c.Fn != ir.In || slices.ContainsFunc(c.Args[1:], func(a ir.Expr) bool { return !isConst(a) }) {
		return nil, nil
	}
	return c.Args[0], c.Args[1:]
}

func negation(e ir.Expr) ir.Expr {
	c, ok := e.(*ir.Call)
	switch {
	case !ok:
		return nil
	case c.Fn == ir.Not:
		return c.Args[0]
	case c.Fn.Negated != nil:
		return ir.Predicate(c.Fn.Negated, c.Args...)
	case c.Fn != ir.And && c.Fn != ir.Or:
		return nil
	}
	negated := make([]ir.Expr, len(c.Args))
	for i, a := range c.Args {
		negated[i] = ir.Predicate(ir.Not, a)
	}
	if c.Fn == ir.And {
		return ir.AnyOf(negated...)
	}
	return ir.AllOf(negated...)
}

func shortenCase(c *ir.Call) ir.Expr {
	var kept []ir.Expr
	otherwise := c.Args[len(c.Args)-1]
	for i := 0; i+1 < len(c.Args); i += 2 {
		if ir.IsTrue(c.Args[i]) {
			otherwise = c.Args[i+1]
			break
		}
		if !isConst(c.Args[i]) {
			kept = append(kept, c.Args[i], c.Args[i+1])
		}
	}
	if len(kept) == 0 {
		return otherwise
	}
	return c.WithArgs(append(kept, otherwise)...)
}
