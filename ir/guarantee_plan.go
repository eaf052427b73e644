package ir

import (
	"slices"
)

// Guarantee returns what an estimate read straight from the sketch promises.
func (s Sketch) Guarantee() Guarantee {
	switch {
	case s.Epsilon == 0:
		return Guarantee{}
	case s.Family == KLL:
		return Guarantee{RankError, s.Epsilon, s.Delta}
	}
	return Guarantee{RelativeError, s.Epsilon, s.Delta}
}

// Estimates reports whether a plan builds or merges a sketch that is not exact.
func Estimates(root Node) (does bool) {
	inexact := func(m Measure) bool { return m.Sketch.Epsilon != 0 }
	Walk(root, func(n Node) {
		switch n := n.(type) {
		case *Aggregate:
			does = does || slices.ContainsFunc(n.Measures, inexact)
		case *Sample:
			does = does || n.Sketch.Epsilon != 0
		case *Window:
			does = does || slices.ContainsFunc(n.Calls, func(c WindowCall) bool { return inexact(c.Measure) })
		}
	})
	return does
}

// GuaranteeOf returns what a plan promises about every value of its result. Bounds compose through
// products, ratios, and sums of values of one sign. Where an estimate decides which rows there are
// (a filter, a key, a top-k), or loses its digits to a difference, nothing is promised, short of a
// [Project.Margin].
func GuaranteeOf(root Node) Guarantee {
	if !Estimates(root) {
		return Guarantee{}
	}
	bounds := map[ID][]bound{}
	broken, risk := false, 0.0
	Walk(root, func(n Node) {
		input := inputBounds(n, bounds)
		columns, ok := boundsOf(n, input)
		if p, is := n.(*Project); is && p.Margin > 0 {
			risk += markVerdicts(p, input, columns)
		}
		bounds[n.ID()], broken = columns, broken || !ok
	})
	var all Guarantee
	for _, b := range bounds[root.ID()] {
		all = all.Weaker(b.Guarantee)
	}
	if broken {
		return Guarantee{Kind: NoGuarantee}
	}
	if risk > 0 {
		if all = all.Weaker(Guarantee{Kind: RelativeError}); all.Kind == RelativeError {
			all.Delta += risk
		}
	}
	return all
}

// markVerdicts marks the verdicts that keep their margin as exact. It returns the chance that any is wrong, by the
// union bound.
func markVerdicts(p *Project, input, columns []bound) (risk float64) {
	for i, e := range p.Exprs {
		if _, verdict := e.(*Call); !verdict || len(e.Columns()) != 1 {
			continue
		}
		if b := input[e.Columns()[0]]; b.Meets(Guarantee{RelativeError, p.Margin, 1}) {
			columns[i], risk = bound{}, max(risk, MaxVerdicts*b.Delta)
		}
	}
	return risk
}

// Weaker returns the strongest guarantee that values under either guarantee keep.
func (g Guarantee) Weaker(other Guarantee) Guarantee {
	switch {
	case g.Kind == Exact:
		return other
	case other.Kind == Exact:
		return g
	case g.Kind != other.Kind || g.Kind == NoGuarantee:
		return Guarantee{Kind: NoGuarantee}
	}
	return Guarantee{g.Kind, max(g.Epsilon, other.Epsilon), max(g.Delta, other.Delta)}
}

// bound is what is known of one column's values.
type bound struct {
	Guarantee
	nonNegative bool
}

var unbounded = bound{Guarantee: Guarantee{Kind: NoGuarantee}}

func allExact(input []bound, exprs ...Expr) bool {
	return !slices.ContainsFunc(ColumnsOf(exprs...), func(i int) bool { return i < len(input) && input[i].Kind != Exact })
}

// boundsOf returns the bounds of a node's columns, and whether its set of rows is the true one.
func boundsOf(n Node, input []bound) (columns []bound, ok bool) {
	columns = make([]bound, len(n.Schema()))
	switch n := n.(type) {
	case *Project:
		for i, e := range n.Exprs {
			columns[i] = boundOf(e, input)
		}
		return columns, true
	case *Aggregate:
		for i, m := range n.Measures {
			columns[len(n.Keys)+i] = measureBound(m, input)
		}
		return columns, allExact(input, n.Keys...)
	case *Window:
		copy(columns, input)
		for i, c := range n.Calls {
			columns[len(input)+i] = measureBound(c.Measure, input)
		}
		return columns, allExact(input, n.Partition...) && allExact(input, orderExprs(n.Order)...)
	case *SetOp:
		for i, b := range input {
			c := &columns[i%len(columns)]
			c.Guarantee, c.nonNegative = c.Weaker(b.Guarantee), b.nonNegative && (c.nonNegative || i < len(columns))
		}
		return columns, n.Kind == Union && n.All || allExact(columns, n.Schema().Refs()...)
	case *Sample:
		columns[len(columns)-1].Guarantee = n.Sketch.Guarantee()
		return columns, !slices.ContainsFunc(input, func(b bound) bool { return b.Kind != Exact })
	case *Unnest: // an array of estimates has its true length
		copy(columns, input)
		for i, array := range n.Arrays {
			columns[len(input)+i] = boundOf(array, input)
		}
		return columns, !slices.ContainsFunc(columns[len(input):], func(b bound) bool { return b.Kind == NoGuarantee })
	case *Sort:
		// The order follows the values shown. That matters only to a limit, which asks below.
		return input, true
	case *Limit:
		return input, allExact(input, ExprsOf(n)...) && (len(n.Order) > 0 || allExact(input, n.Schema().Refs()...))
	case *Join:
		if !n.Kind.GivesRight() {
			copy(columns, input[:len(n.Left.Schema())])
			return columns, allExact(input, n.On, n.Test)
		}
	}
	copy(columns, input)
	inexact := func(e Expr) bool { return !allExact(input, e) && boundOf(e, input).Kind != Exact }
	return columns, !slices.ContainsFunc(ExprsOf(n), inexact)
}

func orderExprs(keys []SortKey) (exprs []Expr) {
	mapOrder(keys, collect(&exprs))
	return exprs
}

func measureBound(m Measure, input []bound) bound {
	if m.Fn == MergeSummaries || m.Fn == Summarize && allExact(input, m.Exprs()...) {
		return bound{Guarantee: m.Sketch.Guarantee()}
	}
	if allExact(input, m.Exprs()...) {
		return bound{nonNegative: m.Fn.Counts || m.Fn == PromCount}
	}
	if m.Distinct || !allExact(input, slices.Concat(m.Args[min(1, len(m.Args)):], orderExprs(m.Order), []Expr{m.Filter})...) {
		return unbounded
	}
	arg := boundOf(m.Args[0], input)
	switch {
	case m.Fn == Count || m.Fn == PromCount || m.Fn == PromGroup:
		return bound{nonNegative: true}
	case m.Fn == Lag || m.Fn == Lead || m.Fn == FirstValue || m.Fn == LastValue || m.Fn == PromOnly:
		return arg
	case arg.Kind != RelativeError || arg.Delta > 0: // how many chances of failure add up is not known
		return unbounded
	case m.Fn == Min || m.Fn == Max || m.Fn == PromMin || m.Fn == PromMax:
		return arg
	case arg.nonNegative && (m.Fn == Sum || m.Fn == Avg || m.Fn == PromSum || m.Fn == PromAvg):
		return arg
	}
	return unbounded
}

// LostBound names the first place where a plan's estimates lose their bound, or is empty if they keep it.
func LostBound(root Node) (place string) {
	bounds, printer := map[ID][]bound{}, NewPrinter()
	Walk(root, func(n Node) {
		input := inputBounds(n, bounds)
		columns, ok := boundsOf(n, input)
		bounds[n.ID()] = columns
		lost := slices.IndexFunc(columns, func(b bound) bool { return b.Kind == NoGuarantee })
		if place != "" || ok && lost < 0 {
			return
		}
		place = printer.Line(n)
		if p, is := n.(*Project); is {
			place = FormatOver(p.Exprs[lost], p.Input)
		}
	})
	return place
}

// FormatOver spells an expression over a node, with what a projection has computed in place of its column,
// and a summary by what it summarizes.
func FormatOver(e Expr, input Node) string {
	if p, ok := input.(*Project); ok {
		e, input = Substitute(e, p.Exprs), p.Input
	}
	names := slices.Clone(NewPrinter().Names(input))
	if a, ok := input.(*Aggregate); ok {
		for i, m := range a.Measures {
			if m.Fn == Summarize {
				names[len(a.Keys)+i] = FormatOver(m.Args[0], a.Input)
			}
		}
	}
	return FormatExpr(e, names)
}
