package typing

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var synonyms = map[string]string{
	"char_length": "length", "character_length": "length", "ceiling": "ceil", "pow": "power", "position": "strpos",
	"transaction_timestamp": "now", "statement_timestamp": "now", "json_typeof": "jsonb_typeof", "json_array_length": "jsonb_array_length",
	"json_extract_path": "jsonb_extract_path", "json_extract_path_text": "jsonb_extract_path_text",
	"json_build_object": "jsonb_build_object",
	"every":             "bool_and", "variance": "var_samp", "stddev": "stddev_samp", "any_value": "min",
}

// form is a function that is lowered to others, or whose types no fixed list describes. Its build
// returns neither a result nor an error to leave a call to the signatures of the same name.
type form struct {
	least, most int // arguments
	build       func(args []ir.Expr) (ir.Expr, error)
}

const many = math.MaxInt

var forms map[string]form

func init() {
	forms = map[string]form{
		"pi":        {0, 0, func([]ir.Expr) (ir.Expr, error) { return ir.NewConst(ir.FloatValue(math.Pi)), nil }},
		"abs":       {1, 1, abs},
		"mod":       {2, 2, func(a []ir.Expr) (ir.Expr, error) { return numberArithmetic(ir.Mod, a[0], a[1]) }},
		"log":       {1, 2, logarithm},
		"floor":     {1, 1, rounding(ir.Floor)},
		"ceil":      {1, 1, rounding(ir.Ceil)},
		"round":     {1, 2, rounding(ir.Round)},
		"trunc":     {1, 2, rounding(ir.Trunc)},
		"coalesce":  {1, many, ofCommonType(ir.Coalesce)},
		"greatest":  {1, many, ofCommonType(ir.Greatest)},
		"least":     {1, many, ofCommonType(ir.Least)},
		"nullif":    {2, 2, nullIf},
		"concat":    {1, many, func(a []ir.Expr) (ir.Expr, error) { return concatWS(append([]ir.Expr{Text("")}, a...)) }},
		"concat_ws": {2, many, concatWS},
		"substring": {2, 3, substring},
		"overlay":   {3, 4, overlay},
		"to_char":   {2, 2, toChar},
		"format":    {1, many, format},

		"jsonb_build_object":      {0, many, buildObject},
		"jsonb_extract_path":      {2, many, func(a []ir.Expr) (ir.Expr, error) { return jsonPath(a[0], a[1:], false) }},
		"jsonb_extract_path_text": {2, many, func(a []ir.Expr) (ir.Expr, error) { return jsonPath(a[0], a[1:], true) }},

		"cardinality":     {1, 1, cardinality},
		"array_length":    {2, 2, arrayBound(false)},
		"array_upper":     {2, 2, arrayBound(false)},
		"array_lower":     {2, 2, arrayBound(true)},
		"array_cat":       {2, 2, func(a []ir.Expr) (ir.Expr, error) { return ofTwoArrays(ir.ArrayCat, ir.Array, a[0], a[1]) }},
		"array_append":    {2, 2, ofArrayAndItem(ir.ArrayCat, ir.Array)},
		"array_prepend":   {2, 2, arrayPrepend},
		"array_position":  {2, 2, ofArrayAndItem(ir.ArrayFind, ir.Int32)},
		"array_remove":    {2, 2, ofArrayAndItem(ir.ArrayWithout, ir.Array)},
		"array_to_string": {2, 3, arrayToString},

		"make_time":        {3, 3, makeTime},
		"now":              {0, 0, func([]ir.Expr) (ir.Expr, error) { return Now, nil }},
		"date":             {1, 1, func(a []ir.Expr) (ir.Expr, error) { return Cast(a[0], ir.Date.Type()) }},
		"age":              {1, 1, ageToday},
		"extract":          {2, 2, extract},
		"date_part":        {2, 2, castOf("extract", double)},
		"to_date":          {2, 2, castOf("to_timestamp", ir.Date.Type())},
		"make_timestamptz": {6, 6, castOf("make_timestamp", ir.TimestampTZ.Type())},
		"make_interval":    {0, len(intervalFields), makeInterval},
		"time_bucket":      {2, 5, timeBucket},
	}
}

// Names lists every function, for suggestions.
func Names() []string {
	all := slices.Concat(ir.OverloadedNames(), slices.Sorted(maps.Keys(forms)), slices.Sorted(maps.Keys(synonyms)), slices.Sorted(maps.Keys(aggregates)), setNames())
	return slices.DeleteFunc(all, func(name string) bool {
		fn := ir.FunctionNamed(name)
		return name == FirstOfArray || fn != nil && fn.Visibility != ir.Public
	})
}

// Parameters are the names by which a function's arguments can be given.
type Parameters struct {
	Names    []string
	Required int     // how many of the first must be given
	Omitted  ir.Expr // stands for any other that is not
}

// NamedParameters has the functions that take named arguments.
var NamedParameters = map[string]Parameters{
	"make_interval":       {Names: intervalFields, Omitted: Int(0)},
	"locf":                {Names: []string{"value", "prev", "treat_null_as_missing"}, Required: 1, Omitted: Null},
	"interpolate":         {Names: []string{"value", "prev", "next"}, Required: 1, Omitted: Null},
	"time_bucket_gapfill": {Names: []string{"bucket_width", "ts", "start", "finish"}, Required: 2, Omitted: Null},
	"time_bucket":         {Names: []string{"bucket_width", "ts", "timezone", "origin", "offset"}, Required: 2, Omitted: Null},
}

func canonical(name string) string {
	if other, ok := synonyms[name]; ok {
		return other
	}
	return name
}

// IsScalar reports whether a query can call a scalar function by that name.
func IsScalar(name string) bool {
	name = canonical(name)
	fn := ir.FunctionNamed(name)
	return forms[name].build != nil || fn != nil && fn.Signatures() != nil && (fn.Visibility == ir.Public || fn.Visibility == ir.Unlisted)
}

// IsOnlyInDefinitions reports whether a state's definition can call a function that a query cannot.
func IsOnlyInDefinitions(name string) bool {
	fn := ir.FunctionNamed(name)
	return fn != nil && fn.Visibility == ir.InDefinitions
}

// Call resolves a call of a scalar function.
func Call(name string, args ...ir.Expr) (ir.Expr, error) {
	if f, ok := forms[canonical(name)]; ok && len(args) >= f.least && len(args) <= f.most {
		if e, err := f.build(args); e != nil || err != nil {
			return e, err
		}
	}
	if fn := ir.FunctionNamed(canonical(name)); fn != nil && fn != ir.Extract {
		return call(fn, args...)
	}
	return nil, noSuchFunction(name, args)
}

func noSuchFunction(name string, args []ir.Expr) error {
	types := make([]string, len(args))
	for i, a := range args {
		types[i] = Name(a.Type())
	}
	return sqlstate.UndefinedFunction.Errorf("function %s(%s) does not exist", name, strings.Join(types, ", "))
}

func call(fn *ir.Function, args ...ir.Expr) (ir.Expr, error) {
	return apply(fn, fn.Signatures(), args...)
}

// apply calls fn in the first of the overloads that needs the least coercion.
func apply(fn *ir.Function, overloads []ir.Signature, args ...ir.Expr) (ir.Expr, error) {
	best, least := ir.Signature{}, math.MaxInt
	for _, overload := range overloads {
		if cost, ok := signatureCost(overload, args); ok && cost < least {
			best = overload
			least = cost
		}
	}
	if least == math.MaxInt {
		return nil, noSuchFunction(fn.Name, args)
	}
	converted := make([]ir.Expr, len(args))
	for i, kind := range best.Args {
		var err error
		converted[i], err = Coerce(fn.Name, args[i], kind.Type())
		if err != nil {
			return nil, err
		}
	}
	return ir.NewCall(fn, best.Type(), converted...), checkPattern(fn, converted)
}

func signatureCost(overload ir.Signature, args []ir.Expr) (total int, ok bool) {
	if len(overload.Args) != len(args) {
		return 0, false
	}
	for i, kind := range overload.Args {
		cost, ok := coercionCost(args[i].Type(), kind)
		if !ok {
			return 0, false
		}
		total += cost
	}
	return total, true
}

// checkPattern refuses a constant regular expression that we cannot run, while its position is known.
func checkPattern(fn *ir.Function, args []ir.Expr) error {
	if !strings.HasPrefix(fn.Name, "regexp_") {
		return nil
	}
	pattern, _ := ir.ConstOf(args[1])
	if _, err := pgtext.CompileRegexp(pattern.Text, ""); sqlstate.Of(err, "") == sqlstate.FeatureNotSupported {
		return err
	}
	return nil
}

func castOf(name string, t ir.Type) func([]ir.Expr) (ir.Expr, error) {
	return func(args []ir.Expr) (ir.Expr, error) {
		e, err := Call(name, args...)
		if err != nil {
			return nil, err
		}
		return Cast(e, t)
	}
}

func ofCommonType(fn *ir.Function) func([]ir.Expr) (ir.Expr, error) {
	return func(args []ir.Expr) (ir.Expr, error) {
		args, err := Common(strings.ToUpper(fn.Name), args...)
		if err == nil && fn != ir.Coalesce {
			err = Sortable(args[0].Type())
		}
		if err != nil {
			return nil, err
		}
		return ir.NewCall(fn, args[0].Type(), args...), nil
	}
}

// Case chooses the result of the first true condition, or else the last result, which has none.
func Case(conditions, results []ir.Expr) (ir.Expr, error) {
	results, err := Common("CASE", results...)
	if err != nil {
		return nil, err
	}
	var args []ir.Expr
	for i, condition := range conditions {
		args = append(args, condition, results[i])
	}
	return ir.NewCall(ir.Case, results[0].Type(), append(args, results[len(conditions)])...), nil
}

func nullIf(args []ir.Expr) (ir.Expr, error) {
	same, err := Comparable("NULLIF", args...)
	if err != nil {
		return nil, err
	}
	e, first := ir.NewCall(ir.NullIf, same[0].Type(), same...), args[0].Type()
	// Where PostgreSQL compares two types without converting either, the result has the first.
	if k := first.Kind; k.IsInteger() && e.Type().Kind.IsInteger() || k == ir.Float32 || k == ir.Decimal && e.Type().Kind == k || isMoment(k) {
		if e.Type() != first {
			return ir.NewCall(ir.Case, first, ir.Predicate(ir.Eq, same...), ir.NewConst(ir.NullValue(first)), args[0]), nil
		}
	}
	return e, nil
}

func abs(args []ir.Expr) (ir.Expr, error) {
	e := args[0]
	if !e.Type().Kind.IsNumeric() {
		return nil, nil
	}
	return ir.NewCall(ir.Abs, e.Type(), e), nil
}

// logarithm to a base is of numerics in PostgreSQL, even for integers.
func logarithm(args []ir.Expr) (ir.Expr, error) {
	if len(args) == 1 {
		return Call("log10", args...)
	}
	if args[0].Type().Kind.IsInteger() || isUnknown(args[0]) {
		base, err := Cast(args[0], numeric)
		if err != nil {
			return nil, err
		}
		return Call("log", base, args[1])
	}
	return nil, nil
}

func concatWS(args []ir.Expr) (ir.Expr, error) {
	texts := make([]ir.Expr, len(args))
	for i, a := range args {
		if texts[i] = convert(Resolve(a), text); a.Type() == boolean {
			// A boolean prints as t or f, though its cast to text is spelled out.
			texts[i] = ir.NewCall(ir.FunctionNamed("left"), text, texts[i], Int(1))
		}
	}
	return ir.NewCall(ir.ConcatWS, text, texts...), nil
}

func substring(args []ir.Expr) (ir.Expr, error) {
	if len(args) == 2 && Resolve(args[1]).Type() == text {
		return Call("regexp_group", args...)
	}
	return Call("substr", args...)
}

func overlay(args []ir.Expr) (ir.Expr, error) {
	s, part, start := Resolve(args[0]), Resolve(args[1]), args[2]
	count, err := Call("length", part)
	if err != nil {
		return nil, noSuchFunction("overlay", args)
	}
	before, err := chain(start, step{"-", Int(1)})
	if err == nil {
		before, err = Call("substr", s, Int(1), before)
	}
	if err != nil {
		return nil, err
	}
	after, err := chain(start, step{"+", append(args[3:], count)[0]})
	if err == nil {
		after, err = Call("substr", s, after)
	}
	if err != nil {
		return nil, err
	}
	return chain(before, step{"||", part}, step{"||", after})
}
