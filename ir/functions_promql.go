package ir

import "strings"

// Label sets. A label's name is always a text constant, and an empty value is a missing label.
// Build these calls with [Label], [MakeLabels], [DropLabels] and [WithLabel].
var (
	LabelOf    = define(Function{Name: "label", Accepts: signature(Text, Labels, Text)})
	LabelsOf   = define(Function{Name: "labels"}) // (name, value, name, value, ...), sorted by name
	LabelsDrop = define(Function{Name: "drop"})   // (set, names...), sorted
	LabelsWith = define(Function{Name: "with_label", Accepts: signature(Labels, Labels, Text, Text)})

	// Matches takes (text, pattern): RE2, anchored at both ends, with "." matching a newline.
	// Lowering has compiled the pattern, so it cannot fail.
	Matches = define(Function{Name: "matches", Infix: "=~", Accepts: signature(Bool, Text, Text)})
	// Relabel takes (source, pattern, replacement, otherwise), as label_replace does.
	Relabel = define(Function{Name: "relabel", Accepts: signature(Text, Text, Text, Text, Text)})
	// JoinLabels takes (separator, values...), as label_join does.
	JoinLabels = define(Function{Name: "join_labels", Accepts: allOfKind(Text)})
	// FormatValue spells a sample's value as count_values does.
	FormatValue = define(Function{Name: "format_value", Accepts: signature(Text, Float64)})
)

// PromQL's arithmetic is IEEE 754's: nothing fails, and NaN compares false with everything.
// The functions of one or more doubles are in [PromFunction].
var (
	PromEq = promComparison("eq", "==")
	PromNe = promComparison("ne", "!=")
	PromLt = promComparison("lt", "<")
	PromLe = promComparison("le", "<=")
	PromGt = promComparison("gt", ">")
	PromGe = promComparison("ge", ">=")

	// PromBool is 1 for true and 0 for false.
	PromBool = define(Function{Name: "prom_bool", Accepts: signature(Float64, Bool)})
	// PromTime is an instant in seconds since 1970.
	PromTime = define(Function{Name: "prom_time", Accepts: signature(Float64, TimestampTZ)})
	// IsHistogram reports whether a sample is a native histogram. One stands in the place of a double, and an
	// operator drops it unless PromQL defines the operator for it. So a plan that may meet one keeps its projections.
	IsHistogram = define(Function{Name: "is_histogram", Accepts: signature(Bool, Float64)})
	// TrimAbove and TrimBelow take (histogram, bound), and drop its observations beyond the bound.
	TrimAbove = define(Function{Name: "prom_trim_above", Infix: "</", Accepts: signature(Float64, Float64, Float64)})
	TrimBelow = define(Function{Name: "prom_trim_below", Infix: ">/", Accepts: signature(Float64, Float64, Float64)})
	// PromMean divides a sum by a count. Prometheus averages on where a sum overflows, so an
	// infinite sum fails here, and the original query has to answer.
	PromMean = define(Function{Name: "prom_mean", Traits: Overflows, Accepts: signature(Float64, Float64, Float64)})
)

func promComparison(name, infix string) *Function {
	return define(Function{Name: "prom_" + name, Infix: infix, ZeroBlind: true, Accepts: signature(Bool, Float64, Float64)})
}

var promFunctions = func() map[string]*Function {
	all := map[string]*Function{}
	for infix, name := range map[string]string{"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "^": "pow", "atan2": "atan2"} {
		all[infix] = define(Function{Name: "prom_" + name, Infix: infix, Accepts: allOfKind(Float64)})
	}
	for _, name := range []string{
		"neg", "abs", "ceil", "floor", "round", "sgn", "sqrt", "exp", "ln", "log2", "log10", "clamp", "clamp_min", "clamp_max",
		"sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "deg", "rad",
		"minute", "hour", "day_of_week", "day_of_month", "day_of_year", "days_in_month", "month", "year",
		"histogram_count", "histogram_sum", "histogram_avg", "histogram_stddev", "histogram_stdvar",
	} {
		all[name] = define(Function{Name: "prom_" + name, Accepts: allOfKind(Float64)})
	}
	return all
}()

// PromFunction returns the function from doubles to a double that PromQL spells so ("+", "abs",
// and "neg" for a minus sign), or nil.
func PromFunction(spelling string) *Function { return promFunctions[spelling] }

// TakesHistogram reports whether a function gives a number for a native histogram, and is not defined for a float.
func TakesHistogram(f *Function) bool { return strings.HasPrefix(f.Name, "prom_histogram_") }

// SampleFunction holds the facts about a way to turn a window of samples into one value.
type SampleFunction struct {
	Name      string // PromQL's name for it
	Instant   bool   // it looks back for the latest sample, and has no range
	KeepsName bool   // the result keeps the metric's name
	HasArg    bool   // it takes a scalar
	Mergeable bool   // the windows of adjacent panes combine into the whole
	// Modifier is Anchored or Smoothed if the function takes the values at a window's edges from
	// samples outside it, instead of extrapolating.
	Modifier string
}

// The modifiers.
const (
	Anchored = "anchored" // an edge has the value of the last sample up to it
	Smoothed = "smoothed" // an edge's value is interpolated between the samples on both sides
)

// With returns the function under a modifier, or nil if it does not take that one.
func (f *SampleFunction) With(modifier string) *SampleFunction {
	for _, other := range sampleFunctions {
		if other.Name == f.Name && other.Modifier == modifier {
			return other
		}
	}
	return nil
}

// Latest is the plain selector.
var Latest = &SampleFunction{Name: "latest", Instant: true, KeepsName: true}

var sampleFunctions = []*SampleFunction{
	Latest,
	{Name: "timestamp", Instant: true},
	{Name: "rate", Mergeable: true}, {Name: "increase", Mergeable: true}, {Name: "delta", Mergeable: true},
	{Name: "irate"}, {Name: "idelta"}, {Name: "deriv"}, {Name: "predict_linear", HasArg: true},
	{Name: "changes", Mergeable: true}, {Name: "resets", Mergeable: true},
	{Name: "sum_over_time", Mergeable: true}, {Name: "avg_over_time", Mergeable: true},
	{Name: "min_over_time", Mergeable: true}, {Name: "max_over_time", Mergeable: true},
	{Name: "count_over_time", Mergeable: true}, {Name: "present_over_time", Mergeable: true},
	{Name: "last_over_time", KeepsName: true, Mergeable: true}, {Name: "first_over_time", KeepsName: true, Mergeable: true},
	{Name: "stddev_over_time"}, {Name: "stdvar_over_time"}, {Name: "quantile_over_time", HasArg: true},

	{Name: "latest", Instant: true, KeepsName: true, Modifier: Smoothed},
	{Name: "rate", Modifier: Smoothed}, {Name: "increase", Modifier: Smoothed}, {Name: "delta", Modifier: Smoothed},
	{Name: "rate", Modifier: Anchored}, {Name: "increase", Modifier: Anchored}, {Name: "delta", Modifier: Anchored},
	{Name: "changes", Modifier: Anchored}, {Name: "resets", Modifier: Anchored},
}

// SampleFunctionNamed returns the sample function of that name, or nil.
func SampleFunctionNamed(name string) *SampleFunction {
	for _, f := range sampleFunctions {
		if f.Name == name {
			return f
		}
	}
	return nil
}
