package ir

import "slices"

// Checked takes (value, estimate, the value as a double, one end, other end, epsilon). The value was computed
// from the estimate, and its true counterpart lies between the ends. Checked is the value, and gives up
// unless that is within epsilon of all that lies between them.
var Checked = define(Function{Name: "checked", Nulls: NullAnyhow})

// Headroom is how many times tighter than its accuracy an estimate has to be for a check to pass as a rule.
const Headroom = 2

// WithChecks returns a plan in which what is rounded from an estimate keeps a relative accuracy, or gives up.
//
// No bound holds for all values: 20.49 and 20.51 are close, and 20 and 21 are not. But rounding keeps the order,
// so the true result lies between those for the ends of the estimate's own range, and each row can be checked.
func WithChecks(root Node, accuracy Guarantee) Node {
	if accuracy.Kind != RelativeError || !Estimates(root) {
		return root
	}
	bounds := map[ID][]bound{}
	return Transform(root, func(n Node) Node {
		input := inputBounds(n, bounds)
		if p, ok := n.(*Project); ok && p.Margin == 0 {
			n = p.MapExprs(func(e Expr) Expr { return withCheck(e, input, accuracy.Epsilon) })
		}
		bounds[n.ID()], _ = boundsOf(n, input)
		return n
	})
}

func inputBounds(n Node, known map[ID][]bound) (input []bound) {
	for _, in := range n.Inputs() {
		input = append(input, known[in.ID()]...)
	}
	return input
}

// withCheck checks the outermost parts of e that have no bound, but keep the order of an estimate that has one.
func withCheck(e Expr, input []bound, epsilon float64) Expr {
	bounds := exprBounds{input, map[ID]bound{}}
	return Replace(e, func(e Expr) Expr {
		if bounds.of(e).Kind != NoGuarantee {
			return e
		}
		estimate := e
		for estimate != nil && bounds.of(estimate).Kind == NoGuarantee {
			estimate = monotoneIn(estimate, input)
		}
		if estimate == nil || !estimate.Type().Kind.IsNumeric() {
			return nil
		}
		own := bounds.of(estimate)
		if own.Kind != RelativeError || own.Epsilon*Headroom > epsilon {
			return nil
		}
		at := func(factor float64) Expr { return asDouble(scaled(e, estimate, factor)) }
		const padding = 1 + 1e-9 // for the rounding of the ends themselves
		ends := []Expr{at(1 / (1 + own.Epsilon*padding)), at(1 / (1 - own.Epsilon*padding))}
		return NewCall(Checked, e.Type(), e, estimate, asDouble(e), ends[0], ends[1], NewConst(FloatValue(epsilon)))
	})
}

// scaled returns e as it would be if a part of it were so many times as large.
func scaled(e, part Expr, factor float64) Expr {
	double := Float64.Type()
	other := NewCast(NewCall(Mul, double, NewCast(part, double), NewConst(FloatValue(factor))), part.Type())
	return Replace(e, func(e Expr) Expr {
		if e.ID() == part.ID() {
			return other
		}
		return nil
	})
}

func asDouble(e Expr) Expr {
	if e.Type().Kind == Interval {
		return NewCall(Microseconds, Float64.Type(), e)
	}
	return NewCast(e, Float64.Type())
}

// monotoneIn returns the one argument of e that is not exact, if e only rises or only falls with it. Else it is nil.
func monotoneIn(e Expr, input []bound) Expr {
	c, ok := e.(*Call)
	if !ok || !c.typ.Kind.IsNumeric() && c.Fn != IntervalOf {
		return nil
	}
	inexact := func(a Expr) bool { return !allExact(input, a) }
	at := slices.IndexFunc(c.Args, inexact)
	if at < 0 || slices.ContainsFunc(c.Args[at+1:], inexact) {
		return nil
	}
	inAny := []*Function{Add, Mul, Least, Greatest}
	inFirst := []*Function{Cast, Round, Trunc, Floor, Ceil, Div, Neg, Coalesce, FitNumeric, IntervalOf, FunctionNamed("ln"), FunctionNamed("log10")}
	if slices.Contains(inAny, c.Fn) || at == 0 && slices.Contains(inFirst, c.Fn) {
		return c.Args[at]
	}
	return nil
}

// NotBefore takes (time, limit). It is the time, and gives up if that is before the limit.
var NotBefore = define(Function{Name: "not_before", Accepts: allOfResultType})
