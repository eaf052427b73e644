package ir

import "slices"

// AggregateFunction holds the facts about a function over the rows of a group or a window.
// Aggregate functions compare by pointer.
type AggregateFunction struct {
	Name   string
	Traits Traits
	// KeepsNulls functions see rows whose argument is NULL. The others skip such rows.
	KeepsNulls bool
	// Counts functions give 0 over no rows, and are never NULL. The others give NULL.
	Counts bool
	// Positional functions depend on the order in which rows arrive, unless Measure.Order fixes it.
	Positional bool
	// WindowOnly functions need a window's order, and cannot be a measure.
	WindowOnly bool
	// IgnoresRepeats functions give the same result however often a value occurs.
	IgnoresRepeats bool
	// RollUp gives a group's result from this function's results over its parts, if any function does.
	RollUp *AggregateFunction
}

// SQL's aggregates, with PostgreSQL's meaning. The result has the measure's type.
var (
	Count = &AggregateFunction{Name: "count", Counts: true} // of rows if it has no argument; a bigint
	// Sum of smallints or integers is a bigint; of bigints, a bigint or a numeric(38,0), as the
	// measure says; of decimals, a numeric(38) of their scale; of any other, their type.
	Sum     = &AggregateFunction{Name: "sum", Traits: Overflows}
	Avg     = &AggregateFunction{Name: "avg", Traits: Overflows} // of floats, a double; of other numbers, a numeric; of intervals, one
	Min     = &AggregateFunction{Name: "min"}
	Max     = &AggregateFunction{Name: "max"}
	BoolAnd = &AggregateFunction{Name: "bool_and"}
	BoolOr  = &AggregateFunction{Name: "bool_or"}

	// The statistics take doubles, (y, x) where they take two, and give a double. The first
	// four also take other numbers, and then give a numeric.
	VarSamp       = &AggregateFunction{Name: "var_samp", Traits: Overflows}
	VarPop        = &AggregateFunction{Name: "var_pop", Traits: Overflows}
	StddevSamp    = &AggregateFunction{Name: "stddev_samp", Traits: Overflows}
	StddevPop     = &AggregateFunction{Name: "stddev_pop", Traits: Overflows}
	CovarSamp     = &AggregateFunction{Name: "covar_samp", Traits: Overflows}
	CovarPop      = &AggregateFunction{Name: "covar_pop", Traits: Overflows}
	Corr          = &AggregateFunction{Name: "corr", Traits: Overflows}
	RegrSlope     = &AggregateFunction{Name: "regr_slope", Traits: Overflows}
	RegrIntercept = &AggregateFunction{Name: "regr_intercept", Traits: Overflows}
	RegrR2        = &AggregateFunction{Name: "regr_r2", Traits: Overflows}
	RegrSXX       = &AggregateFunction{Name: "regr_sxx", Traits: Overflows}
	RegrSYY       = &AggregateFunction{Name: "regr_syy", Traits: Overflows}
	RegrSXY       = &AggregateFunction{Name: "regr_sxy", Traits: Overflows}

	// The bitwise aggregates take an integer, and give one of its type.
	BitAnd = &AggregateFunction{Name: "bit_and"}
	BitOr  = &AggregateFunction{Name: "bit_or"}
	BitXor = &AggregateFunction{Name: "bit_xor"}

	// The percentiles take (x, fraction), the fraction a constant double in [0, 1] or NULL, and
	// rank x upward, or downward if Measure.Order is x descending. PercentileCont takes doubles or
	// intervals. Mode takes x, and of equally frequent values gives the first in that order.
	PercentileCont = &AggregateFunction{Name: "percentile_cont"}
	PercentileDisc = &AggregateFunction{Name: "percentile_disc"}
	Mode           = &AggregateFunction{Name: "mode"}

	// StringAgg takes (text, separator), and skips only the rows whose text is NULL.
	StringAgg = &AggregateFunction{Name: "string_agg", Positional: true, KeepsNulls: true}
	// ArrayAgg holds its arguments, NULL or not.
	ArrayAgg = &AggregateFunction{Name: "array_agg", Positional: true, KeepsNulls: true}
	// First is its argument in the group's first row by Measure.Order, NULL or not.
	First = &AggregateFunction{Name: "first", Positional: true, KeepsNulls: true}
)

// Statistics are the aggregates that follow from the count, the means and the spread of their arguments.
var Statistics = []*AggregateFunction{
	VarSamp, VarPop, StddevSamp, StddevPop, CovarSamp, CovarPop, Corr, RegrSlope, RegrIntercept, RegrR2, RegrSXX, RegrSYY, RegrSXY,
}

// SQL's window functions. Every aggregate above is one too.
var (
	RowNumber   = windowFunction("row_number", true)
	Rank        = windowFunction("rank", false)
	DenseRank   = windowFunction("dense_rank", false)
	PercentRank = windowFunction("percent_rank", false)
	CumeDist    = windowFunction("cume_dist", false)
	Lag         = windowFunction("lag", true)  // (x, offset bigint, default)
	Lead        = windowFunction("lead", true) // likewise
	FirstValue  = windowFunction("first_value", true)
	LastValue   = windowFunction("last_value", true)
	Ntile       = &AggregateFunction{Name: "ntile", WindowOnly: true, Positional: true, KeepsNulls: true, Traits: Raises}     // (bigint)
	NthValue    = &AggregateFunction{Name: "nth_value", WindowOnly: true, Positional: true, KeepsNulls: true, Traits: Raises} // (x, bigint)
)

func windowFunction(name string, positional bool) *AggregateFunction {
	return &AggregateFunction{Name: name, WindowOnly: true, Positional: positional, KeepsNulls: true}
}

// PromQL's aggregates take doubles and give one, with Prometheus's treatment of NaN.
var (
	PromSum      = &AggregateFunction{Name: "prom_sum"}
	PromAvg      = &AggregateFunction{Name: "prom_avg"}
	PromMin      = &AggregateFunction{Name: "prom_min"}
	PromMax      = &AggregateFunction{Name: "prom_max"}
	PromCount    = &AggregateFunction{Name: "prom_count"}
	PromGroup    = &AggregateFunction{Name: "prom_group"}
	PromStddev   = &AggregateFunction{Name: "prom_stddev"}
	PromStdvar   = &AggregateFunction{Name: "prom_stdvar"}
	PromQuantile = &AggregateFunction{Name: "prom_quantile"} // (value, fraction)
	PromOnly     = &AggregateFunction{Name: "prom_only"}     // the value of a group of one, else NaN
	// HistogramQuantile takes (count, fraction, le as text).
	HistogramQuantile = &AggregateFunction{Name: "histogram_quantile"}
	// HistogramFraction takes (count, lower bound, le as text, upper bound), the last a constant.
	HistogramFraction = &AggregateFunction{Name: "histogram_fraction"}
)

func init() {
	for _, f := range []*AggregateFunction{Sum, Min, Max, BoolAnd, BoolOr, PromSum, PromMin, PromMax, PromGroup} {
		f.RollUp, f.IgnoresRepeats = f, f != Sum && f != PromSum
	}
	for _, f := range []*AggregateFunction{BitAnd, BitOr, BitXor} {
		f.RollUp = f
	}
	Count.RollUp, PromCount.RollUp = Sum, PromSum
}

// Measure is one result column of an aggregate.
type Measure struct {
	Fn       *AggregateFunction
	Type     Type
	Args     []Expr
	Filter   Expr      // only rows for which it is true count, and only their Args are evaluated; may be nil
	Distinct bool      // equal argument tuples count once, after Filter
	Order    []SortKey // the order in which rows reach Fn, where that matters
	Sketch   Sketch    // for Summarize and MergeSummaries
	// Allows is the error that the query asked for by naming an estimate, such as approx_count_distinct.
	// The measure itself is exact: see [AccuracyAsked].
	Allows Guarantee
}

// ID identifies the measure by its structure.
func (m Measure) ID() ID { return m.digest(newDigest("measure")).sum() }

func (m Measure) digest(d digest) digest {
	if m.Allows.Epsilon > 0 {
		d = d.float(m.Allows.Epsilon)
	}
	return d.text(m.Fn.Name).typ(m.Type).exprs(m.Args).expr(m.Filter).bool(m.Distinct).order(m.Order).
		text(string(m.Sketch.Family)).float(m.Sketch.Epsilon).float(m.Sketch.Delta)
}

// Exprs returns every expression that the measure evaluates. The list may be shared, so never change it.
func (m Measure) Exprs() []Expr {
	all := slices.Clip(m.Args)
	if m.Filter != nil {
		all = append(all, m.Filter)
	}
	return append(all, orderExprs(m.Order)...)
}

// Map returns the measure with f applied to each of its expressions.
func (m Measure) Map(f func(Expr) Expr) Measure {
	m.Args, m.Filter, m.Order = mapAll(m.Args, f), mapOptional(m.Filter, f), mapOrder(m.Order, f)
	return m
}
