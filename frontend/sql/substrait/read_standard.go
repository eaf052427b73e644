package substrait

import (
	"math"
	"slices"
	"strings"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// meaning defines a standard function whose namesake in SQL is missing or means something else.
type meaning struct {
	least, most int // arguments
	// build returns nil where the two agree for these arguments.
	build func(args []ir.Expr, c call) ir.Expr
}

var (
	bigint  = ir.Int64.Type()
	fp64    = ir.Float64.Type()
	numeric = ir.Numeric.Type()
)

// meanings follow the functions_*.yaml of the specification.
var meanings = map[string]meaning{
	"least":              {1, math.MaxInt, nullIfAnyIs("least")},
	"greatest":           {1, math.MaxInt, nullIfAnyIs("greatest")},
	"least_skip_null":    {1, math.MaxInt, renamed("least")},
	"greatest_skip_null": {1, math.MaxInt, renamed("greatest")},
	"between":            {3, 3, between},

	"add":         {3, 3, renamed("date_add")}, // the third is a time zone
	"subtract":    {2, 3, subtract},
	"divide":      {2, 2, divide},
	"power":       {2, 2, power},
	"sign":        {1, 1, sign},
	"round":       {1, 2, round},
	"sqrt":        {1, 1, ofDouble("sqrt")},
	"exp":         {1, 1, ofDouble("exp")},
	"ln":          {1, 1, ofDouble("ln")},
	"log10":       {1, 1, ofDouble("log10")},
	"logb":        {2, 2, logb},
	"shift_left":  {2, 2, shift("<<")},
	"shift_right": {2, 2, shift(">>")},

	"char_length":    {1, 1, asBigint("length")},
	"octet_length":   {1, 1, asBigint("octet_length")},
	"strpos":         {2, 2, asBigint("strpos")},
	"substring":      {2, 3, substring},
	"regexp_replace": {3, 5, regexpReplace},

	"extract": {2, 4, extract},
}

// standardCall returns nil for a call that means what it does in SQL.
func standardCall(name string, args []ir.Expr, c call) ir.Expr {
	m, differs := meanings[name]
	if !differs || len(args) < m.least || len(args) > m.most {
		return nil
	}
	return m.build(args, c)
}

func sqlCall(name string, args ...ir.Expr) ir.Expr { return must(typing.Call(name, args...)) }

func operate(left ir.Expr, operator string, right ir.Expr) ir.Expr {
	return must(typing.Operator(operator, left, right))
}

func castTo(t ir.Type, e ir.Expr) ir.Expr { return must(typing.Cast(e, t)) }

func choose(condition, then, otherwise ir.Expr) ir.Expr {
	return must(typing.Case([]ir.Expr{condition}, []ir.Expr{then, otherwise}))
}

func renamed(name string) func([]ir.Expr, call) ir.Expr {
	return func(args []ir.Expr, _ call) ir.Expr { return sqlCall(name, args...) }
}

func ofDouble(name string) func([]ir.Expr, call) ir.Expr {
	return func(args []ir.Expr, _ call) ir.Expr { return sqlCall(name, asDouble(args[0])) }
}

func asDouble(e ir.Expr) ir.Expr { return must(typing.Coerce("a function of numbers", e, fp64)) }

func asBigint(name string) func([]ir.Expr, call) ir.Expr {
	return func(args []ir.Expr, _ call) ir.Expr { return castTo(bigint, sqlCall(name, args...)) }
}

func unlessAnyIsNull(args []ir.Expr, result ir.Expr) ir.Expr {
	var tests []ir.Expr
	for _, a := range args {
		tests = append(tests, ir.Predicate(ir.IsNull, typing.Resolve(a)))
	}
	return choose(ir.AnyOf(tests...), typing.Null, result)
}

func nullIfAnyIs(name string) func([]ir.Expr, call) ir.Expr {
	return func(args []ir.Expr, _ call) ir.Expr { return unlessAnyIsNull(args, sqlCall(name, args...)) }
}

// between is NULL if a bound is, even where the other bound alone makes SQL's false.
func between(args []ir.Expr, _ call) ir.Expr {
	mayBeNull := func(e ir.Expr) bool {
		v, constant := ir.ConstOf(e)
		return !constant || v.Null
	}
	within := logicalCall("between", args)
	if !slices.ContainsFunc(args[1:], mayBeNull) {
		return within
	}
	return unlessAnyIsNull(args[1:], within)
}

func subtract(args []ir.Expr, _ call) ir.Expr {
	switch {
	case len(args) == 3:
		return sqlCall("date_subtract", args...)
	case args[0].Type().Kind == ir.Date && args[1].Type().Kind == ir.Interval:
		return castTo(ir.Date.Type(), operate(args[0], "-", args[1]))
	}
	return nil
}

// longQuotient has more places than any decimal, where SQL's quotient may stop after 16 digits.
func longQuotient(dividend, divisor ir.Expr) ir.Expr {
	const places = 2*ir.MaxPrecision + 1
	return operate(sqlCall("round", dividend, typing.Int(places)), "/", divisor)
}

func divide(args []ir.Expr, c call) ir.Expr {
	left, right := args[0].Type(), args[1].Type()
	switch {
	case left.Kind == ir.Decimal && right.Kind == ir.Decimal:
		quotient := longQuotient(args[0], args[1])
		if c.GetOutputType().GetKind() != nil {
			return quotient
		}
		return castTo(decimalResult("divide", left, right), quotient)
	case left.Kind.IsFloat() && firstPreference(c, "on_domain_error") == "NULL":
		return sqlCall("nullif", operate(args[0], "/", args[1]), typing.Literal("NaN"))
	}
	return nil
}

func power(args []ir.Expr, _ call) ir.Expr {
	if args[0].Type().Kind.IsInteger() && args[1].Type().Kind.IsInteger() {
		exact := sqlCall("power", castTo(numeric, args[0]), castTo(numeric, args[1]))
		return castTo(bigint, sqlCall("trunc", exact))
	}
	return sqlCall("power", asDouble(args[0]), asDouble(args[1]))
}

// sign keeps its argument's type, and a float's NaN and -0.
func sign(args []ir.Expr, _ call) ir.Expr {
	x := typing.Resolve(args[0])
	signum := castTo(x.Type(), sqlCall("sign", x))
	if !x.Type().Kind.IsFloat() {
		return signum
	}
	return choose(operate(signum, "=", typing.Int(0)), x, signum)
}

// round keeps its argument's type, or for a decimal its scale.
func round(args []ir.Expr, c call) ir.Expr {
	x, places := typing.Resolve(args[0]), typing.Int(0)
	if len(args) == 2 {
		places = must(typing.Coerce("round", args[1], bigint))
	}
	fn := ir.Round
	if option(c, "round", "rounding") == "TRUNCATE" {
		fn = ir.Trunc
	}
	t := x.Type()
	switch {
	case t.Kind.IsFloat():
		return castTo(t, ir.NewCall(fn, fp64, asDouble(x), places))
	case t.Kind == ir.Decimal:
		t = ir.DecimalType(min(int(t.Precision)+1, ir.MaxPrecision), int(t.Scale))
	}
	return castTo(t, sqlCall(fn.Name, x, places))
}

// logb takes the base last, and SQL's log takes it first.
func logb(args []ir.Expr, _ call) ir.Expr {
	return sqlCall("log", asDouble(args[1]), asDouble(args[0]))
}

// shift moves every bit out when the count reaches the width, where SQL's operators start again from 0.
func shift(operator string) func([]ir.Expr, call) ir.Expr {
	return func(args []ir.Expr, _ call) ir.Expr {
		base, count := args[0], args[1]
		last := typing.Int(31)
		if base.Type().Kind == ir.Int64 {
			last = typing.Int(63)
		}
		emptied := operate(operate(base, operator, last), operator, typing.Int(1))
		return choose(operate(count, ">", last), emptied, operate(base, operator, count))
	}
}

func substring(args []ir.Expr, c call) ir.Expr {
	args = slices.Clone(args)
	if option(c, "substring", "negative_start") == "WRAP_FROM_END" {
		afterEnd := operate(sqlCall("length", args[0]), "+", typing.Int(1))
		args[1] = choose(operate(args[1], "<", typing.Int(0)), operate(afterEnd, "+", args[1]), args[1])
	}
	return sqlCall("substr", args...)
}

// enumOf returns an argument that chooses among a function's variants.
func enumOf(e ir.Expr) (string, bool) {
	v, constant := ir.ConstOf(e)
	return strings.ToUpper(v.Text), constant && !v.Null && (v.Type.Kind == ir.Unknown || v.Type.Kind == ir.Text)
}

// withinByte fails outside the range of an i8, which is held in 16 bits: 256 times it must fit those.
func withinByte(e ir.Expr) ir.Expr {
	factor := ir.NewConst(ir.Value{Type: ir.Int16.Type(), Int: 256})
	return operate(operate(e, "*", factor), "/", factor)
}
