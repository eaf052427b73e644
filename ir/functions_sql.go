package ir

import (
	"maps"
	"slices"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
)

// Signature is one way to call a SQL function.
type Signature struct {
	Result  Kind
	Element Kind // of a result that is an array
	Args    []Kind
}

// Type returns the type of the result.
func (s Signature) Type() Type { return Type{Kind: s.Result, Element: s.Element} }

var signatures = map[string][]Signature{}

// Signatures returns the ways to call the function, in order of preference, if it has a fixed list.
func (f *Function) Signatures() []Signature { return signatures[f.Name] }

// OverloadedNames lists, sorted, the functions that have Signatures.
func OverloadedNames() []string { return slices.Sorted(maps.Keys(signatures)) }

func gives(result Kind, args ...Kind) Signature { return Signature{Result: result, Args: args} }

func overloaded(f Function, overloads ...Signature) *Function {
	signatures[f.Name] = overloads
	f.Accepts = func(c *Call) bool {
		return slices.ContainsFunc(overloads, func(s Signature) bool { return signature(s.Result, s.Args...)(c) && c.typ.Element == s.Element })
	}
	return define(f)
}

// family defines functions that differ only in name. Each means what PostgreSQL's of that name does.
func family(f Function, names []string, overloads ...Signature) {
	for _, f.Name = range names {
		overloaded(f, overloads...)
	}
}

// withOptional lists a signature with each number of arguments from required on.
func withOptional(required int, result Kind, args ...Kind) []Signature {
	var overloads []Signature
	for n := required; n <= len(args); n++ {
		overloads = append(overloads, gives(result, args[:n]...))
	}
	return overloads
}

// raisesUnless gives Raises, unless the arguments at those of the positions that the call has are
// constants that ok accepts; then it gives otherwise.
func raisesUnless(otherwise Traits, ok func(constants []Value) bool, positions ...int) func(*Call) Traits {
	return func(c *Call) Traits {
		constants := make([]Value, len(positions))
		for i, p := range positions {
			if p < len(c.Args) {
				var constant bool
				if constants[i], constant = ConstOf(c.Args[p]); !constant {
					return Raises
				}
			}
		}
		if ok(constants) {
			return otherwise
		}
		return Raises
	}
}

func validRegexp(v []Value) bool {
	_, err := pgtext.CompileRegexp(v[0].Text, v[1].Text)
	return err == nil
}

func validSpanUnit(v []Value) bool {
	unit, _ := pgtime.ParseUnit(v[0].Text)
	_, ok := unit.Length()
	return ok
}

func validStride(v []Value) bool {
	return v[0].Months == 0 && v[0].Days >= 0 && v[0].Int >= 0 && (v[0].Days > 0 || v[0].Int > 0)
}

func validZone(v []Value) bool {
	_, err := pgtime.Zone(v[0].Text)
	return err == nil
}

// zoneTraits gives Raises if the call has a zone at that position which is not known to be valid.
func zoneTraits(c *Call, position int) Traits {
	if position >= len(c.Args) {
		return 0
	}
	return raisesUnless(0, validZone, position)(c)
}

func truncTraits(c *Call) Traits {
	if c.typ.Kind == Interval {
		return Raises
	}
	return raisesUnless(0, validSpanUnit, 0)(c) | zoneTraits(c, 2)
}

func toCharTraits(c *Call) Traits {
	if c.Args[0].Type().Kind.IsTimestamp() {
		return zoneTraits(c, 2)
	}
	return Raises
}

// Dates, timestamps and intervals. They work in UTC unless they are given a zone.
var (
	TimeAdd = overloaded(Function{Name: "time_add", Visibility: Internal, Infix: "+", Traits: Overflows},
		gives(Date, Date, Int64), gives(Timestamp, Timestamp, Interval), gives(TimestampTZ, TimestampTZ, Interval), gives(Interval, Interval, Interval))
	TimeSub = overloaded(Function{Name: "time_sub", Visibility: Internal, Infix: "-", Traits: Overflows},
		gives(Int32, Date, Date), gives(Date, Date, Int64), gives(Interval, Timestamp, Timestamp), gives(Interval, TimestampTZ, TimestampTZ),
		gives(Timestamp, Timestamp, Interval), gives(TimestampTZ, TimestampTZ, Interval), gives(Interval, Interval, Interval))
	IntervalMul = overloaded(Function{Name: "interval_mul", Visibility: Internal, Infix: "*", Traits: Overflows, ZeroBlind: true}, gives(Interval, Interval, Float64))
	IntervalDiv = overloaded(Function{Name: "interval_div", Visibility: Internal, Infix: "/", TraitsFor: divisionTraits, ZeroBlind: true}, gives(Interval, Interval, Float64))

	// DateTrunc takes (unit, time), and a zone in which to truncate.
	DateTrunc = overloaded(Function{Name: "date_trunc", TraitsFor: truncTraits},
		gives(TimestampTZ, Text, TimestampTZ), gives(Timestamp, Text, Timestamp), gives(Interval, Text, Interval), gives(TimestampTZ, Text, TimestampTZ, Text))
	// DateBin and TimeBucket take (width, time, origin). Only TimeBucket takes a width in months.
	DateBin = overloaded(Function{Name: "date_bin", TraitsFor: raisesUnless(Overflows, validStride, 0)},
		gives(TimestampTZ, Interval, TimestampTZ, TimestampTZ), gives(Timestamp, Interval, Timestamp, Timestamp))
	TimeBucket = overloaded(Function{Name: "time_bucket", TraitsFor: raisesUnless(Overflows, validStride, 0)}, DateBin.Signatures()...)
	// TimeBucketInZone takes (width, time, zone, origin, offset).
	TimeBucketInZone = overloaded(Function{Name: "time_bucket_in_zone", Visibility: Internal, TraitsFor: func(c *Call) Traits {
		return TimeBucket.TraitsFor(c) | zoneTraits(c, 2)
	}}, gives(TimestampTZ, Interval, TimestampTZ, Text, TimestampTZ, Interval))
	// DateAdd and DateSubtract take (time, interval, zone).
	DateAdd      = overloaded(Function{Name: "date_add", TraitsFor: raisesUnless(Overflows, validZone, 2)}, gives(TimestampTZ, TimestampTZ, Interval, Text))
	DateSubtract = overloaded(Function{Name: "date_subtract", TraitsFor: DateAdd.TraitsFor}, DateAdd.Signatures()...)
	// AtTimeZone takes (zone, time). An interval is a zone that far east.
	AtTimeZone = overloaded(Function{Name: "timezone", TraitsFor: raisesUnless(0, validZone, 0)},
		gives(Timestamp, Text, TimestampTZ), gives(TimestampTZ, Text, Timestamp), gives(Timestamp, Interval, TimestampTZ), gives(TimestampTZ, Interval, Timestamp))
	// CastInZone takes (value, zone), and is Cast for a session in that zone.
	CastInZone = define(Function{Name: "cast_in_zone", TraitsFor: castTraits})

	Age = overloaded(Function{Name: "age"}, gives(Interval, TimestampTZ, TimestampTZ), gives(Interval, Timestamp, Timestamp))
	// ToTimestamp and ToChar may take a zone after their template.
	ToTimestamp = overloaded(Function{Name: "to_timestamp", Traits: Raises},
		gives(TimestampTZ, Float64), gives(TimestampTZ, Text, Text), gives(TimestampTZ, Text, Text, Text))
	ToChar = overloaded(Function{Name: "to_char", Nulls: NullIfAnyIsOrNot, TraitsFor: toCharTraits},
		gives(Text, TimestampTZ, Text), gives(Text, TimestampTZ, Text, Text), gives(Text, Timestamp, Text), gives(Text, Interval, Text),
		gives(Text, Numeric, Text), gives(Text, Float64, Text))
	// Extract takes (unit, time). The unit is a constant, in its one spelling, that suits the time's
	// type. The result has 18 digits: 6 after the point for epoch and second, 3 for millisecond.
	Extract = overloaded(Function{Name: "extract", Traits: Overflows},
		gives(Decimal, Text, TimestampTZ), gives(Decimal, Text, Timestamp), gives(Decimal, Text, Interval))
)

// Rounding. A decimal's result has any precision and scale that hold it.
var (
	Abs   = define(Function{Name: "abs", Traits: Overflows, ZeroBlind: true, Accepts: allOfResultType})
	Floor = overloaded(Function{Name: "floor", KeepsZeros: true}, gives(Float64, Float64), gives(Decimal, Decimal), gives(Numeric, Numeric))
	Ceil  = overloaded(Function{Name: "ceil", KeepsZeros: true}, Floor.Signatures()...)
	// Round of a lone double takes a half to the even side. With a number of places, a double counts
	// as its first 15 digits, and a half goes away from zero, as a decimal's does.
	Round = overloaded(Function{Name: "round", Traits: Overflows, KeepsZeros: true},
		gives(Float64, Float64), gives(Decimal, Decimal, Int64), gives(Numeric, Numeric, Int64), gives(Float64, Float64, Int64))
	Trunc = overloaded(Function{Name: "trunc", KeepsZeros: true}, Round.Signatures()...)
)

// Functions of any number of arguments, which skip those that are NULL, and one of none.
var (
	Greatest = define(Function{Name: "greatest", Nulls: NullOnlyIfSomeIs, KeepsZeros: true, Accepts: allOfResultType})
	Least    = define(Function{Name: "least", Nulls: NullOnlyIfSomeIs, KeepsZeros: true, Accepts: allOfResultType})
	// ConcatWS takes (separator, texts...), and is NULL only if the separator is.
	ConcatWS = define(Function{Name: "concat_ws", Nulls: NullOnlyIfSomeIs, Accepts: allOfKind(Text)})
	Random   = overloaded(Function{Name: "random", Nulls: NeverNull, Traits: Volatile}, gives(Float64))
)

// JSON. Each function also takes the document as text, and then fails if that is not JSON.
var (
	// JSONGet takes a member by its key, or an item by its index. JSONStep is one step of a path: its
	// text serves as either.
	JSONGet     = jsonFunction("json_get", "->", Internal, NullIfAnyIsOrNot, gives(JSON, Text), gives(JSON, Int64))
	JSONGetText = jsonFunction("json_get_text", "->>", Internal, NullIfAnyIsOrNot, gives(Text, Text), gives(Text, Int64))
	JSONStep    = jsonFunction("json_step", "", InDefinitions, NullIfAnyIsOrNot, gives(JSON, Text))
	JSONText    = jsonFunction("json_text", "", InDefinitions, NullIfAnyIsOrNot, gives(Text)) // a document as ->> would give it
	JSONHas     = jsonFunction("jsonb_exists", "?", Public, NullIfAnyIs, gives(Bool, Text))
	JSONHolds   = jsonFunction("jsonb_contains", "@>", Public, NullIfAnyIs, gives(Bool, JSON))
	_           = jsonFunction("jsonb_typeof", "", Public, NullIfAnyIs, gives(Text))
	_           = overloaded(Function{Name: "jsonb_array_length", Traits: Raises}, gives(Int32, JSON))
)

func jsonFunction(name, infix string, visibility Visibility, nulls Nulls, afterDocument ...Signature) *Function {
	var overloads []Signature
	for _, document := range []Kind{JSON, Text} {
		for _, s := range afterDocument {
			overloads = append(overloads, gives(s.Result, append([]Kind{document}, s.Args...)...))
		}
	}
	return overloaded(Function{Name: name, Infix: infix, Nulls: nulls, Visibility: visibility, TraitsFor: func(c *Call) Traits {
		if c.Args[0].Type().Kind == Text {
			return Raises
		}
		return 0
	}}, overloads...)
}

// Functions that lowering builds other things from.
var (
	Concat = overloaded(Function{Name: "textcat", Visibility: Internal, Infix: "||"}, gives(Text, Text, Text))
	// FitNumeric takes (x, precision, scale), and is the cast to such a numeric where no decimal is one.
	FitNumeric = overloaded(Function{Name: "fit_numeric", Visibility: Internal, Traits: Raises}, gives(Numeric, Numeric, Int64, Int64))
	// RowCount is its argument, a LIMIT or OFFSET, and fails if that is negative.
	RowCount = overloaded(Function{Name: "row_count", Visibility: Internal, Traits: Raises}, gives(Int64, Int64))
	// Raise takes (SQLSTATE, message), and fails with them unless one is NULL.
	Raise = overloaded(Function{Name: "raise", Visibility: Internal, Traits: Raises}, gives(Int64, Text, Text))
	// JSONString is a text as a JSON string.
	JSONString = overloaded(Function{Name: "json_string", Visibility: Internal}, gives(JSON, Text))
	// SeriesLength counts the rows of generate_series(start, stop, step), perhaps in a zone, and fails above 2^24.
	SeriesLength = overloaded(Function{Name: "series_length", Visibility: Internal, Traits: Raises}, gives(Int64, Int64, Int64, Int64),
		gives(Int64, TimestampTZ, TimestampTZ, Interval), gives(Int64, Timestamp, Timestamp, Interval), gives(Int64, TimestampTZ, TimestampTZ, Interval, Text))
)

func init() {
	type names = []string
	total, raises, overflows := Function{}, Function{Traits: Raises}, Function{Traits: Overflows}

	family(total, names{"lower", "upper", "initcap", "reverse", "md5", "quote_literal", "quote_ident"}, gives(Text, Text))
	family(total, names{"length", "octet_length", "ascii"}, gives(Int32, Text))
	family(total, names{"btrim", "ltrim", "rtrim"}, withOptional(1, Text, Text, Text)...)
	family(total, names{"left", "right"}, gives(Text, Text, Int64))
	family(total, names{"translate"}, gives(Text, Text, Text, Text))
	family(total, names{"strpos"}, gives(Int32, Text, Text))
	family(total, names{"starts_with"}, gives(Bool, Text, Text))
	family(total, names{"to_hex"}, gives(Text, Int32), gives(Text, Int64))
	family(overflows, names{"replace"}, gives(Text, Text, Text, Text))
	family(overflows, names{"repeat"}, gives(Text, Text, Int64))
	family(overflows, names{"lpad", "rpad"}, withOptional(2, Text, Text, Int64, Text)...)
	family(raises, names{"chr"}, gives(Text, Int64))
	family(Function{Traits: Raises, Visibility: Unlisted}, names{"like_escape"}, gives(Text, Text, Text))
	family(Function{Traits: Raises, Visibility: Unlisted}, names{"similar_to_escape"}, withOptional(1, Text, Text, Text)...)
	family(Function{TraitsFor: raisesUnless(0, func(v []Value) bool { return v[0].Int >= 0 }, 2)}, names{"substr"}, withOptional(2, Text, Text, Int64, Int64)...)
	family(Function{TraitsFor: raisesUnless(0, func(v []Value) bool { return v[0].Int != 0 }, 2)}, names{"split_part"}, gives(Text, Text, Text, Int64))

	family(Function{TraitsFor: raisesUnless(0, validRegexp, 1, 2)}, names{"regexp_like"}, withOptional(2, Bool, Text, Text, Text)...)
	family(Function{TraitsFor: raisesUnless(0, validRegexp, 1, 2)}, names{"regexp_count"}, gives(Int32, Text, Text))
	family(Function{TraitsFor: raisesUnless(Overflows, validRegexp, 1, 3)}, names{"regexp_replace"}, withOptional(3, Text, Text, Text, Text, Text)...)
	// regexp_substr gives the match; regexp_group the match's first group, if the pattern has one.
	matching := Function{TraitsFor: raisesUnless(0, validRegexp, 1, 2), Nulls: NullIfAnyIsOrNot}
	family(matching, names{"regexp_substr"}, gives(Text, Text, Text))
	matching.Visibility = Internal
	family(matching, names{"regexp_group"}, gives(Text, Text, Text))

	double := gives(Float64, Float64)
	numeric := gives(Numeric, Numeric)
	family(Function{ZeroBlind: true}, names{"sign"}, double, numeric)
	family(Function{KeepsZeros: true}, names{"cbrt", "atan", "tanh", "sinh", "cosh", "asinh"}, double)
	family(Function{KeepsZeros: true, Traits: Overflows}, names{"degrees", "radians"}, double)
	family(Function{KeepsZeros: true, Traits: Overflows}, names{"exp"}, double, numeric)
	family(Function{KeepsZeros: true, Traits: Raises}, names{"sqrt", "ln", "log10"}, double, numeric)
	family(Function{KeepsZeros: true, Traits: Raises}, names{"sin", "cos", "tan", "asin", "acos", "acosh", "atanh"}, double)
	family(raises, names{"cot"}, double)
	family(total, names{"atan2"}, gives(Float64, Float64, Float64))
	family(raises, names{"power", "log"}, gives(Float64, Float64, Float64), gives(Numeric, Numeric, Numeric))
	family(Function{ZeroBlind: true, Traits: Raises}, names{"width_bucket"},
		gives(Int32, Float64, Float64, Float64, Int64), gives(Int32, Numeric, Numeric, Numeric, Int64))
	integers := []Signature{gives(Int32, Int32, Int32), gives(Int64, Int64, Int64)}
	family(overflows, names{"gcd", "lcm"}, integers...)
	family(Function{Visibility: InDefinitions}, names{"bitand", "bitor", "bitxor"}, integers...)
	family(Function{Visibility: InDefinitions}, names{"shift_left", "shift_right"}, gives(Int32, Int32, Int64), gives(Int64, Int64, Int64))

	family(overflows, names{"justify_days", "justify_hours", "justify_interval"}, gives(Interval, Interval))
	family(raises, names{"make_date"}, gives(Date, Int64, Int64, Int64))
	family(raises, names{"make_timestamp"}, gives(Timestamp, Int64, Int64, Int64, Int64, Int64, Float64))
}
