package substrait

import (
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

const (
	producer = "asapd"
	ownURN   = "extension:asapd:functions"
	// standardURN is followed by the name of an extension.
	standardURN = "extension:io.substrait:functions_"
	// framedPrefix marks a window function whose frame Substrait cannot express. Its last two arguments
	// are the frame's offsets, and its options give the unit and the exclusion.
	framedPrefix = "framed_"
)

// standard is a function of Substrait's own extensions.
type standard struct{ extension, name string }

var standardFunctions = map[*ir.Function]standard{
	ir.And: {"boolean", "and"}, ir.Or: {"boolean", "or"}, ir.Not: {"boolean", "not"},
	ir.Eq: {"comparison", "equal"}, ir.Ne: {"comparison", "not_equal"}, ir.Lt: {"comparison", "lt"}, ir.Le: {"comparison", "lte"},
	ir.Gt: {"comparison", "gt"}, ir.Ge: {"comparison", "gte"}, ir.IsNull: {"comparison", "is_null"}, ir.IsNotNull: {"comparison", "is_not_null"},
	ir.Distinct: {"comparison", "is_distinct_from"}, ir.NotDistinct: {"comparison", "is_not_distinct_from"},
	ir.Coalesce: {"comparison", "coalesce"}, ir.NullIf: {"comparison", "nullif"}, ir.Like: {"string", "like"},
	ir.Add: {"arithmetic", "add"}, ir.Sub: {"arithmetic", "subtract"}, ir.Mul: {"arithmetic", "multiply"}, ir.Div: {"arithmetic", "divide"},
	ir.Mod: {"arithmetic", "modulus"}, ir.Neg: {"arithmetic", "negate"}, ir.Abs: {"arithmetic", "abs"},
}

// commonNames are what other engines call some of the functions that the standard lacks.
var commonNames = map[string]string{"textcat": "str_concat", "length": "character_length", "time_add": "add", "time_sub": "subtract"}

// wholeParts are the units of extract that are written as date_part, whose double holds them exactly.
var wholeParts = []string{"year", "quarter", "month", "week", "day", "doy", "dow", "hour", "minute"}

// standardAggregates gives the extension of those that Substrait has under the same name.
var standardAggregates = map[*ir.AggregateFunction]string{
	ir.Count: "aggregate_generic", ir.BoolAnd: "boolean", ir.BoolOr: "boolean", ir.Sum: "arithmetic", ir.Min: "arithmetic", ir.Max: "arithmetic",
	ir.RowNumber: "arithmetic", ir.Rank: "arithmetic", ir.DenseRank: "arithmetic", ir.PercentRank: "arithmetic", ir.CumeDist: "arithmetic",
}

// operators are the functions of other producers that SQL spells as an operator.
var operators = func() map[string]string {
	all := map[string]string{
		"like": "~~", "ilike": "~~*", "like_match": "~~", "like_imatch": "~~*", "like_not_match": "!~~", "like_not_imatch": "!~~*",
		"regex_match": "~", "regex_imatch": "~*", "regex_not_match": "!~", "regex_not_imatch": "!~*", "str_concat": "||", "mod": "%",
		"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "#", "bitwise_shift_left": "<<", "bitwise_shift_right": ">>", "xor": "<>",
	}
	for fn, s := range standardFunctions {
		if fn.Infix != "" && all[s.name] == "" && !fn.Lazy {
			all[s.name] = fn.Infix
		}
	}
	return all
}()

// sqlNames are SQL's names for the functions that other producers call something else. An exact answer
// serves for an approximate one.
var sqlNames = map[string]string{
	"trim": "btrim", "signum": "sign", "var": "var_samp", "var_sample": "var_samp", "std_dev": "stddev", "mean": "avg",
	"approx_median": "median", "approx_percentile_cont": "percentile_cont", "approx_distinct": "count", "approx_count_distinct": "count",
	"sum0": "sum", "covar": "covar_samp",
}

// failure carries an error up the stack to Read or Write, which alone can act on it.
type failure struct{ err error }

func recoverInto(err *error) {
	switch f := recover().(type) {
	case nil:
	case failure:
		*err = f.err
	default:
		panic(f)
	}
}

func malformed(format string, args ...any) {
	panic(failure{sqlstate.InvalidParameterValue.Errorf("not a valid Substrait plan: "+format, args...)})
}

func unsupported(format string, args ...any) {
	panic(failure{sqlstate.FeatureNotSupported.Errorf(format+" is not supported with Substrait", args...)})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return v
}
