package ir

import (
	"math"
	"slices"
)

// exprBounds finds the bounds of expressions over one input, each once.
type exprBounds struct {
	input []bound
	known map[ID]bound
}

func boundOf(e Expr, input []bound) bound { return exprBounds{input, map[ID]bound{}}.of(e) }

func (x exprBounds) of(e Expr) bound {
	b, ok := x.known[e.ID()]
	if !ok {
		b = x.find(e)
		x.known[e.ID()] = b
	}
	return b
}

func (x exprBounds) find(e Expr) bound {
	input := x.input
	c, isCall := e.(*Call)
	switch v, constant := ConstOf(e); {
	case constant:
		return bound{nonNegative: v.Int >= 0 && v.Float >= 0 && v.High >= 0}
	case !isCall && len(e.Columns()) == 1:
		return input[e.Columns()[0]]
	case !isCall:
		return bound{}
	case allExact(input, e):
		return bound{nonNegative: c.Fn == EstimateDistinct}
	}
	a, b := x.of(c.Args[0]), bound{nonNegative: true}
	if len(c.Args) > 1 {
		b = x.of(c.Args[1])
	}
	sameSign := a.nonNegative && b.nonNegative
	switch fn := c.Fn; {
	case slices.Contains(estimators, fn):
		return bound{a.Guarantee, fn == EstimateDistinct}
	case fn == Checked:
		epsilon, _ := ConstOf(c.Args[len(c.Args)-1])
		return bound{Guarantee: Guarantee{RelativeError, epsilon.Float, b.Delta}}
	case fn == LeaderPlace || fn == LeaderKey, (fn == IsNull || fn == IsNotNull) && a.Kind != NoGuarantee:
		return bound{}
	case fn == Case:
		return x.ofCase(c)
	case fn == MakeArray:
		return x.weakest(c.Args)
	case fn == Nearest && a.Kind == RankError, fn == ArrayItem && b.Kind == Exact:
		return a
	case fn == Extract && isEpochOfInterval(c):
		return b
	case fn == Cast && (c.typ.Kind == Float64 || c.typ.Kind == Numeric || c.typ.Kind.IsNumeric() && c.Args[0].Type().Kind.IsInteger()):
		return a
	case fn == Coalesce && len(c.Args) == 2:
		return bound{a.Weaker(b.Guarantee), sameSign}
	case a.Kind > RelativeError || b.Kind > RelativeError:
		return unbounded
	case fn == Neg || fn == PromFunction("neg"):
		return bound{Guarantee: a.Guarantee}
	case fn == Nearest:
		return bound{Guarantee{RelativeError, 2 * a.Epsilon, a.Delta}, a.nonNegative}
	case fn == Abs || fn == FunctionNamed("sqrt"): // a root only shrinks a relative error
		return bound{a.Guarantee, true}
	case fn == FunctionNamed("cbrt") || fn == Microseconds:
		return a
	case fn == FunctionNamed("power") && a.Epsilon < 1:
		return boundOfPower(a, c.Args[1])
	case fn == Least || fn == Greatest:
		return x.ofExtreme(c.Args)
	case fn == NullIf && b.Kind == Exact && isZeroConst(c.Args[1]) && a.Epsilon < 1:
		return a // an estimate within a relative error is 0 only if the value is
	case (fn == Add || fn == PromFunction("+")) && sameSign:
		return bound{Guarantee{RelativeError, max(a.Epsilon, b.Epsilon), a.Delta + b.Delta}, true}
	case fn == Mul || fn == PromFunction("*"):
		return bound{Guarantee{RelativeError, (1+a.Epsilon)*(1+b.Epsilon) - 1, a.Delta + b.Delta}, sameSign}
	case (fn == Div && !c.typ.Kind.IsInteger() || fn == PromFunction("/")) && b.Epsilon < 1:
		return bound{Guarantee{RelativeError, (1+a.Epsilon)/(1-b.Epsilon) - 1, a.Delta + b.Delta}, sameSign}
	}
	return unbounded
}

// estimators read a value from a summary, within the summary's own bound.
var estimators = []*Function{
	EstimateCont, EstimateDisc, EstimateContDown, EstimateDiscDown, EstimateQuantile, EstimateDistinct, Leaders, LeaderWeight,
}

// weakest returns the bound that each of some values keeps.
func (x exprBounds) weakest(exprs []Expr) bound {
	all := bound{nonNegative: true}
	for _, e := range exprs {
		one := x.of(e)
		all = bound{all.Weaker(one.Guarantee), all.nonNegative && one.nonNegative}
	}
	return all
}

func (x exprBounds) ofCase(c *Call) bound {
	results := []Expr{c.Args[len(c.Args)-1]}
	for i := 0; i+1 < len(c.Args); i += 2 {
		if x.of(c.Args[i]).Kind != Exact {
			return unbounded
		}
		results = append(results, c.Args[i+1])
	}
	return x.weakest(results)
}

// ofExtreme needs all the values to keep their bounds at once.
func (x exprBounds) ofExtreme(exprs []Expr) bound {
	all := bound{Guarantee{Kind: RelativeError}, true}
	for _, e := range exprs {
		one := x.of(e)
		if one.Kind > RelativeError {
			return unbounded
		}
		all = bound{Guarantee{RelativeError, max(all.Epsilon, one.Epsilon), all.Delta + one.Delta}, all.nonNegative && one.nonNegative}
	}
	return all
}

func boundOfPower(base bound, exponent Expr) bound {
	p, constant := ConstOf(exponent)
	if !constant || p.Null || p.Type.Kind != Float64 {
		return unbounded
	}
	epsilon := max(math.Abs(math.Pow(1+base.Epsilon, p.Float)-1), math.Abs(math.Pow(1-base.Epsilon, p.Float)-1))
	if !(epsilon < 1) {
		return unbounded
	}
	return bound{Guarantee{RelativeError, epsilon, base.Delta}, base.nonNegative}
}

func isEpochOfInterval(c *Call) bool {
	unit, _ := ConstOf(c.Args[0])
	return unit.Text == "epoch" && c.Args[1].Type().Kind == Interval
}

func isZeroConst(e Expr) bool {
	v, ok := ConstOf(withoutSafeCasts(e))
	return ok && isZero(v)
}
