package ir

import "github.com/asapd/asapd/internal/pg/pgnumeric"

// Parts is a measure taken apart into measures that roll up.
type Parts struct {
	Measures []Measure
	// Finish computes the original from the results of Measures. Any expression that it takes
	// from the original reads no column.
	Finish func(results []Expr) Expr
}

// SumAndCount takes an average of numbers apart, and reports whether m is one.
func (m Measure) SumAndCount() (Parts, bool) {
	sum, count := m, m
	switch {
	case m.Fn == PromAvg:
		sum.Fn, count.Fn = PromSum, PromCount
		return Parts{[]Measure{sum, count}, func(r []Expr) Expr { return NewCall(PromMean, m.Type, r...) }}, true
	case m.Fn != Avg || m.Distinct || !m.Type.Kind.IsNumeric():
		return Parts{}, false
	}
	sum.Fn, count.Fn, count.Type = Sum, Count, Int64.Type()
	switch arg := m.Args[0].Type(); arg.Kind {
	case Int16, Int32, OID:
		sum.Type = Int64.Type()
	case Int64, Decimal:
		sum.Type = DecimalType(MaxPrecision, int(arg.Scale))
	default:
		sum.Args = []Expr{NewCast(m.Args[0], m.Type)}
	}
	zero := FloatValue(0)
	if m.Type.Kind == Numeric {
		zero = NumericValue(pgnumeric.Number{})
	}
	return Parts{[]Measure{sum, count}, func(r []Expr) Expr {
		return NewCall(Div, m.Type, NewCast(r[0], m.Type), NewCall(NullIf, m.Type, NewCast(r[1], m.Type), NewConst(zero)))
	}}, true
}

var estimates = map[*AggregateFunction]*Function{PercentileCont: EstimateCont, PercentileDisc: EstimateDisc, PromQuantile: EstimateQuantile}

// Summarized takes a quantile or a distinct count apart into a summary and its estimate, and
// reports whether the sketch's family serves m.
func (m Measure) Summarized(s Sketch) (Parts, bool) {
	if len(m.Args) == 0 {
		return Parts{}, false
	}
	summary := Measure{Fn: Summarize, Type: Summary.Type(), Args: m.Args[:1], Filter: m.Filter, Sketch: s}
	if s.Family == DistinctSet || s.Family == HyperLogLog {
		finish := func(r []Expr) Expr { return NewCall(EstimateDistinct, m.Type, r[0]) }
		return Parts{[]Measure{summary}, finish}, m.Fn == Count && m.Distinct && len(m.Args) == 1
	}
	estimate := estimates[m.Fn]
	if estimate == nil || m.Distinct || m.Type.Kind != Float64 || len(m.Order) > 0 && m.Order[0].Descending {
		return Parts{}, false
	}
	fraction, ok := ConstOf(m.Args[1])
	finish := func(r []Expr) Expr { return NewCall(estimate, m.Type, r[0], m.Args[1]) }
	return Parts{[]Measure{summary}, finish}, ok && !fraction.Null && fraction.Float >= 0 && fraction.Float <= 1
}

// Sketches returns, for each family that might meet an accuracy, the sketch sized for it.
func Sketches(accuracy Guarantee) []Sketch {
	const byDefault = 0.01 // for a query that takes any answer
	all := []Sketch{{Family: SortedValues}, {Family: DistinctSet}}
	epsilon, delta := accuracy.Epsilon, accuracy.Delta
	if accuracy.Kind == NoGuarantee {
		epsilon, delta = byDefault, byDefault
	}
	switch accuracy.Kind {
	case RelativeError, NoGuarantee:
		all = append(all, Sketch{DDSketch, epsilon, 0}, Sketch{HyperLogLog, epsilon, delta})
	case RankError:
		all = append(all, Sketch{KLL, epsilon, delta})
	case Exact:
	}
	return all
}
