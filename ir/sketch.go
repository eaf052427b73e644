package ir

// Family names a kind of mergeable summary.
type Family string

// The families that a measure may hold.
const (
	SortedValues Family = "values"      // every value: exact quantiles
	DDSketch     Family = "ddsketch"    // quantiles within a relative error
	KLL          Family = "kll"         // quantiles within a rank error
	DistinctSet  Family = "set"         // every distinct value: exact distinct counts
	HyperLogLog  Family = "hyperloglog" // distinct counts within a relative error
	Moments      Family = "moments"     // the count, means and spread of one or two numbers: the exact statistics
	FirstRow     Family = "first"       // the value that is first by the measure's order
	Frequencies  Family = "frequencies" // each value with its count: the mode, and exact percentiles of any type
	SpaceSaving  Family = "spacesaving" // the heaviest keys, each with bounds on its weight
)

// HoldsQuantiles reports whether the family summarizes doubles, for their quantiles.
func (f Family) HoldsQuantiles() bool { return f == SortedValues || f == DDSketch || f == KLL }

// CountsDistinct reports whether the family gives a distinct count.
func (f Family) CountsDistinct() bool { return f == DistinctSet || f == HyperLogLog }

// Sketch is a family with the bound that it is sized for. Exact families have none.
type Sketch struct {
	Family         Family
	Epsilon, Delta float64
}

// Summaries are values of kind [Summary], made and merged by measures and read by functions.
// Over no rows they are empty, never NULL.
var (
	// Summarize takes a double for a quantile family, and one or two for Moments. For SpaceSaving it
	// takes the keys and then their weight, a double. The other families take any type, and a distinct
	// family any number of arguments.
	Summarize      = &AggregateFunction{Name: "summarize", Counts: true, RollUp: MergeSummaries}
	MergeSummaries = &AggregateFunction{Name: "merge", Counts: true}

	// The quantile estimates take (summary, fraction) and interpolate as the aggregates of the same
	// name do. The SQL ones are NULL for an empty summary.
	EstimateCont     = define(Function{Name: "estimate_cont", Nulls: NullIfAnyIsOrNot, Accepts: signature(Float64, Summary, Float64)})
	EstimateDisc     = define(Function{Name: "estimate_disc", Nulls: NullIfAnyIsOrNot, Accepts: signature(Float64, Summary, Float64)})
	EstimateQuantile = define(Function{Name: "estimate_quantile", Accepts: signature(Float64, Summary, Float64)})
	EstimateDistinct = define(Function{Name: "estimate_distinct", Accepts: signature(Int64, Summary)})
	// These two rank the values from the greatest down.
	EstimateContDown = define(Function{Name: "estimate_cont_down", Nulls: NullIfAnyIsOrNot, Accepts: EstimateCont.Accepts})
	EstimateDiscDown = define(Function{Name: "estimate_disc_down", Nulls: NullIfAnyIsOrNot, Accepts: EstimateDisc.Accepts})

	// StatisticOf takes (moments, the name of one of the [Statistics]).
	StatisticOf = define(Function{Name: "statistic_of", Nulls: NullIfAnyIsOrNot, Traits: Overflows, Accepts: signature(Float64, Summary, Text)})
	// SpreadOf is StatisticOf for exact numbers. It takes (count, sum, sum of squares, name).
	SpreadOf = define(Function{Name: "spread_of", Nulls: NullIfAnyIsOrNot, Traits: Overflows, Accepts: signature(Numeric, Int64, Numeric, Numeric, Text)})

	// Square is x times x, with all its digits.
	Square = overloaded(Function{Name: "square", Visibility: InDefinitions, Traits: Overflows}, gives(Numeric, Int64), gives(Numeric, Numeric))

	// These give a value of the type that was summarized.
	FirstOf      = define(Function{Name: "first_of", Nulls: NullIfAnyIsOrNot})      // (first row)
	ModeOf       = define(Function{Name: "mode_of", Nulls: NullIfAnyIsOrNot})       // (frequencies, descending)
	PercentileOf = define(Function{Name: "percentile_of", Nulls: NullIfAnyIsOrNot}) // (frequencies, descending, fraction)

	// Leaders takes (heaviest keys, k, room, epsilon), and keeps the k heaviest and those tied with them. It
	// gives up if they are more than room, if their order is in doubt, or a weight by more than epsilon.
	Leaders = define(Function{Name: "leaders", Accepts: signature(Summary, Summary, Int64, Int64, Float64)})
	// These take (leaders, position), counted from 0, and are NULL past the last. Tied keys have one place.
	LeaderPlace  = define(Function{Name: "leader_place", Nulls: NullIfAnyIsOrNot, Accepts: signature(Int64, Summary, Int64)})
	LeaderWeight = define(Function{Name: "leader_weight", Nulls: NullIfAnyIsOrNot})
	LeaderKey    = define(Function{Name: "leader_key", Nulls: NullIfAnyIsOrNot}) // and then which of its keys
)

// Quantile summaries hold doubles. These take other types there and back.
var (
	// Microseconds is an interval's length. It gives up on months, which have no one length.
	Microseconds = overloaded(Function{Name: "microseconds", Visibility: InDefinitions, Traits: Overflows}, gives(Float64, Interval))
	// IntervalOf is the interval that is nearest to some microseconds.
	IntervalOf = define(Function{Name: "interval_of", Traits: Overflows, Accepts: signature(Interval, Float64)})
	// Nearest takes an estimate of a value of the call's type, and gives the nearest such value. The true one
	// is no nearer, so the error at most doubles.
	Nearest = define(Function{Name: "nearest", Traits: Overflows})
)

func init() { MergeSummaries.RollUp = MergeSummaries }
