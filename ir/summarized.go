package ir

import "slices"

// Summarized takes a measure apart into a summary and what is read from it, and reports whether the
// sketch's family serves m.
func (m Measure) Summarized(s Sketch) (Parts, bool) {
	if len(m.Args) == 0 || m.Distinct != s.Family.CountsDistinct() {
		return Parts{}, false
	}
	summary := Measure{Fn: Summarize, Type: Summary.Type(), Args: m.Args, Filter: m.Filter, Sketch: s}
	readBy := func(fn *Function, more ...Expr) Parts {
		return Parts{[]Measure{summary}, func(r []Expr) Expr { return NewCall(fn, m.Type, append([]Expr{r[0]}, more...)...) }}
	}
	switch s.Family {
	case DistinctSet, HyperLogLog:
		return readBy(EstimateDistinct), m.Fn == Count
	case SortedValues, DDSketch, KLL:
		return m.asQuantile(summary)
	case Moments:
		return readBy(StatisticOf, NewConst(TextValue(m.Fn.Name))), slices.Contains(Statistics, m.Fn) && m.Type.Kind == Float64
	case FirstRow:
		summary.Order = m.Order
		return readBy(FirstOf), m.Fn == First && len(m.Order) > 0 && haveSortKeys(orderExprs(m.Order))
	case Frequencies:
		summary.Args = m.Args[:1]
		down := NewConst(BoolValue(m.descends()))
		if m.Fn == PercentileDisc && m.hasFraction() {
			return readBy(PercentileOf, down, m.Args[1]), haveSortKeys(summary.Args)
		}
		return readBy(ModeOf, down), m.Fn == Mode && haveSortKeys(summary.Args)
	case SpaceSaving: // it answers a whole top-k, and no one measure
	}
	return Parts{}, false
}

// haveSortKeys reports whether the values can be written as bytes that sort as they do.
func haveSortKeys(exprs []Expr) bool {
	return !slices.ContainsFunc(exprs, func(e Expr) bool { return e.Type().Kind == Numeric })
}

func (m Measure) descends() bool { return len(m.Order) > 0 && m.Order[0].Descending }

func (m Measure) hasFraction() bool {
	fraction, ok := ConstOf(m.Args[1])
	return ok && !fraction.Null && fraction.Float >= 0 && fraction.Float <= 1
}

var (
	estimatesUp   = map[*AggregateFunction]*Function{PercentileCont: EstimateCont, PercentileDisc: EstimateDisc, PromQuantile: EstimateQuantile}
	estimatesDown = map[*AggregateFunction]*Function{PercentileCont: EstimateContDown, PercentileDisc: EstimateDiscDown}
)

// asQuantile summarizes any number or interval as a double. That may lose digits, so only a sketch does it.
func (m Measure) asQuantile(summary Measure) (Parts, bool) {
	estimate := estimatesUp[m.Fn]
	if m.descends() {
		estimate = estimatesDown[m.Fn]
	}
	if estimate == nil || !m.hasFraction() {
		return Parts{}, false
	}
	double := Float64.Type()
	x, back := m.Args[0], Nearest
	switch kind := m.Type.Kind; {
	case kind == Float64:
		back = nil
	case summary.Sketch.Epsilon == 0:
		return Parts{}, false
	case kind == Interval:
		x = NewCall(Microseconds, double, x)
	case kind.IsInteger(), kind.IsNumeric() && summary.Sketch.Family == DDSketch:
		x = NewCast(x, double)
	default:
		return Parts{}, false
	}
	if back != nil && m.Fn == PercentileCont {
		back = IntervalOf
	}
	summary.Args = []Expr{x}
	return Parts{[]Measure{summary}, func(r []Expr) Expr {
		value := NewCall(estimate, double, r[0], m.Args[1])
		if back == nil {
			return value
		}
		return NewCall(back, m.Type, value)
	}}, true
}

// StandIn returns a measure of SQL that is written in place of a summary, since SQL has none. With the
// sketch beside it, [Measure.AsSummary] gives the summary back.
func (m Measure) StandIn() Measure {
	plain := Measure{Type: m.Args[0].Type(), Args: m.Args, Filter: m.Filter, Order: m.Order}
	switch family := m.Sketch.Family; {
	case family.HoldsQuantiles():
		plain.Fn = PercentileCont
		plain.Args = []Expr{m.Args[0], NewConst(FloatValue(0.5))}
	case family == Moments && len(m.Args) == 1:
		plain.Fn = VarPop
	case family == Moments:
		plain.Fn = CovarPop
	case family == FirstRow:
		plain.Fn = First
	case family == Frequencies:
		plain.Fn = Mode
	default:
		plain.Fn = Count
		plain.Type = Int64.Type()
		plain.Distinct = true
	}
	return plain
}

// AsSummary returns the summary that m is the [Measure.StandIn] of, and reports whether the sketch suits it.
func (m Measure) AsSummary(s Sketch) (Measure, bool) {
	if s.Family == SpaceSaving {
		weighed := m.Fn == Count && len(m.Args) > 1 && m.Args[len(m.Args)-1].Type().Kind == Float64
		return Measure{Fn: Summarize, Type: Summary.Type(), Args: m.Args, Filter: m.Filter, Sketch: s}, weighed
	}
	parts, ok := m.Summarized(s)
	if !ok {
		return m, false
	}
	return parts.Measures[0], true
}

// estimable reports whether a sketch could stand for the measure.
func (m Measure) estimable() bool {
	return slices.ContainsFunc(Sketches(Guarantee{Kind: NoGuarantee}), func(s Sketch) bool {
		_, ok := m.Summarized(s)
		return ok && s.Epsilon > 0
	})
}

// AccuracyAsked returns the accuracy of a query in a workload of some accuracy. Where the workload allows no
// relative error, it is the error that the query's own functions name, if each of its quantiles and distinct counts does.
func AccuracyAsked(root Node, workload Guarantee) Guarantee {
	if workload.Kind == RelativeError || workload.Kind == NoGuarantee {
		return workload
	}
	var all []Guarantee
	Walk(root, func(n Node) {
		if a, ok := n.(*Aggregate); ok {
			for _, m := range a.Measures {
				if m.estimable() {
					all = append(all, m.Allows)
				}
			}
		}
	})
	if len(all) == 0 || slices.Contains(all, Guarantee{}) {
		return workload
	}
	strictest := all[0]
	for _, allowed := range all {
		strictest.Epsilon = min(strictest.Epsilon, allowed.Epsilon)
	}
	return strictest
}

// IsPlainSummary reports whether m is a summary of one value's quantiles or distinct count. Only those can other engines make.
func (m Measure) IsPlainSummary() bool {
	return len(m.Args) == 1 && (m.Sketch.Family.HoldsQuantiles() || m.Sketch.Family.CountsDistinct())
}
