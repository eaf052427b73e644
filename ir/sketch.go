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
)

// Sketch is a family with the bound that it is sized for. Exact families have none.
type Sketch struct {
	Family         Family
	Epsilon, Delta float64
}

// Summaries are values of kind [Summary], made and merged by measures and read by functions.
// Over no rows they are empty, never NULL.
var (
	// Summarize takes a double for a quantile family, and any type for a distinct family.
	Summarize      = &AggregateFunction{Name: "summarize", Counts: true, RollUp: MergeSummaries}
	MergeSummaries = &AggregateFunction{Name: "merge", Counts: true}

	// The quantile estimates take (summary, fraction) and interpolate as the aggregates of the same
	// name do. The SQL ones are NULL for an empty summary.
	EstimateCont     = define(Function{Name: "estimate_cont", Nulls: NullIfAnyIsOrNot, Accepts: signature(Float64, Summary, Float64)})
	EstimateDisc     = define(Function{Name: "estimate_disc", Nulls: NullIfAnyIsOrNot, Accepts: signature(Float64, Summary, Float64)})
	EstimateQuantile = define(Function{Name: "estimate_quantile", Accepts: signature(Float64, Summary, Float64)})
	EstimateDistinct = define(Function{Name: "estimate_distinct", Accepts: signature(Int64, Summary)})
)

func init() { MergeSummaries.RollUp = MergeSummaries }
