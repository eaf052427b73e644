package ir

import (
	"slices"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
)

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

// Sums takes any measure apart that follows from plain sums and a count, and reports whether m is one.
func (m Measure) Sums() (Parts, bool) {
	if parts, ok := m.SumAndCount(); ok {
		return parts, true
	}
	count := Measure{Fn: Count, Type: Int64.Type(), Args: m.Args, Filter: m.Filter}
	sumOf := func(e Expr) Measure { return Measure{Fn: Sum, Type: e.Type(), Args: []Expr{e}, Filter: m.Filter} }
	switch {
	case m.Distinct:
	case m.Fn == Avg && m.Type.Kind == Interval:
		return Parts{[]Measure{sumOf(m.Args[0]), count}, func(r []Expr) Expr {
			double := Float64.Type()
			return NewCall(IntervalDiv, m.Type, r[0], NewCall(NullIf, double, NewCast(r[1], double), NewConst(FloatValue(0))))
		}}, true
	case slices.Contains(Statistics, m.Fn) && m.Type.Kind == Numeric: // exact sums lose nothing to their difference
		mean := m
		mean.Fn = Avg
		parts, _ := mean.SumAndCount()
		x := NewCast(m.Args[0], m.Type)
		if m.Args[0].Type().Kind.IsInteger() {
			x = NewCast(m.Args[0], Int64.Type())
		}
		return Parts{[]Measure{count, parts.Measures[0], sumOf(NewCall(Square, m.Type, x))}, func(r []Expr) Expr {
			return NewCall(SpreadOf, m.Type, r[0], NewCast(r[1], m.Type), r[2], NewConst(TextValue(m.Fn.Name)))
		}}, true
	}
	return Parts{}, false
}

// Mergeable returns measures that roll up, from which m follows, and reports whether there are any. Of
// the sketches it takes the last that serves m.
func (m Measure) Mergeable(sketches []Sketch) (Parts, bool) {
	if m.Fn.RollUp != nil && !m.Distinct && (m.Fn != Sum || m.Type.Kind != Float32) { // a real's sum rounds at each step
		return Parts{[]Measure{m}, func(r []Expr) Expr { return r[0] }}, true
	}
	if parts, ok := m.Sums(); ok {
		return parts, true
	}
	always := []Sketch{{Family: Moments}, {Family: FirstRow}, {Family: Frequencies}}
	for _, s := range slices.Backward(append(always, sketches...)) {
		if parts, ok := m.Summarized(s); ok {
			return parts, true
		}
	}
	return Parts{}, false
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
