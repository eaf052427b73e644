package substrait

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// call is what the calls of all kinds of function have in common.
type call interface {
	GetArguments() []*pb.FunctionArgument
	GetArgs() []*pb.Expression
	GetOptions() []*pb.FunctionOption
	GetOutputType() *pb.Type
}

// honoured lists the values that we can give each option. Failing is always among the ways to treat an
// overflow or a bad argument, since a refusal is never a wrong answer.
var honoured = map[string][]string{
	"overflow": nil, "on_domain_error": nil, "on_division_by_zero": nil, "on_log_zero": nil,
	"case_sensitivity": {"CASE_SENSITIVE", "CASE_INSENSITIVE_ASCII", "CASE_INSENSITIVE"},
	"null_handling":    {"IGNORE_NULLS", "ACCEPT_NULLS"}, "distribution": {"SAMPLE", "POPULATION"},
	"rounding": {"TIE_TO_EVEN", "TIE_AWAY_FROM_ZERO"}, "division_type": {"TRUNCATE"}, "unit": frameUnits, "exclude": exclusions,
}

// option returns the first preference of an option that we honour, or "" if it is not given.
func option(c call, name string) string {
	for _, o := range c.GetOptions() {
		for _, value := range o.Preference {
			if value = strings.ToUpper(value); strings.EqualFold(o.Name, name) && slices.Contains(honoured[name], value) {
				return value
			}
		}
	}
	return ""
}

func (r *reader) function(anchor uint32) function {
	f, ok := r.functions[anchor]
	if !ok {
		malformed("function %d is not declared", anchor)
	}
	return f
}

func (w *row) arguments(c call) []ir.Expr {
	for _, o := range c.GetOptions() {
		name := strings.ToLower(o.Name)
		if values, known := honoured[name]; !known || values != nil && option(c, name) == "" {
			unsupported("the option %s = %s", o.Name, strings.Join(o.Preference, " or "))
		}
	}
	args := w.exprs(c.GetArgs())
	for _, a := range c.GetArguments() {
		if enum, ok := a.ArgType.(*pb.FunctionArgument_Enum); ok {
			args = append(args, typing.Literal(enum.Enum))
		} else {
			args = append(args, w.expr(a.GetValue()))
		}
	}
	return args
}

func (w *row) scalar(c *pb.Expression_ScalarFunction) ir.Expr {
	f, args := w.function(c.GetFunctionReference()), w.arguments(c)
	var e ir.Expr
	for name, common := range commonNames {
		if f.own && f.name == common && w.knownType(c.OutputType).Kind != ir.Numeric { // the sum of numerics is no time_add
			f.name = name
		}
	}
	if fn := ir.FunctionNamed(f.name); f.own && fn != nil && fn.Accepts != nil {
		for i, a := range args {
			args[i] = typing.Resolve(a)
		}
		// ir.Check comes too late for this: a function's traits index its arguments.
		if probe := ir.NewCall(&ir.Function{}, w.typ(c.OutputType), args...); !fn.Accepts(probe) {
			malformed("%s does not take these arguments", f.name)
		}
		e = ir.NewCall(fn, w.typ(c.OutputType), args...)
	} else {
		e = foreignCall(f.name, args, c)
	}
	if made, ok := e.(*ir.Call); ok && made.OwnTraits().Has(ir.Volatile) {
		w.sites++
		e = ir.NewCallAt(w.sites, made.Fn, made.Type(), made.Args...)
	}
	return w.asDeclared(e, c.OutputType)
}

var truthTests = map[string]ir.Expr{"true": ir.True, "false": ir.False, "null": typing.Null, "unknown": typing.Null}

// foreignCall resolves a function of Substrait's extensions or of DataFusion.
func foreignCall(name string, args []ir.Expr, c call) ir.Expr {
	if name == "like" && strings.HasPrefix(option(c, "case_sensitivity"), "CASE_INSENSITIVE") {
		name = "ilike"
	} else if strings.HasPrefix(option(c, "case_sensitivity"), "CASE_INSENSITIVE") {
		unsupported("%s without regard to case", name)
	}
	if e := logicalCall(name, args); e != nil {
		return e
	}
	switch n := len(args); {
	case n == 3 && (name == "like" || name == "ilike"):
		if escape, constant := ir.ConstOf(args[2]); !constant || !escape.Null {
			args[1] = must(typing.Call("like_escape", args[1], args[2]))
		}
		fallthrough
	case n == 2 && operators[name] != "":
		return must(typing.Operator(operators[name], args[0], args[1]))
	case n == 1 && name == "negate":
		return must(typing.Prefix("-", args[0]))
	case n >= 1 && name == "concat" && option(c, "null_handling") == "ACCEPT_NULLS":
		for _, a := range args[1:] {
			args[0] = must(typing.Operator("||", args[0], a))
		}
		return args[0]
	case name == "round" && option(c, "rounding") == "TIE_TO_EVEN":
		unsupported("round with ties to even")
	case (n == 1 || n == 2) && name == "round" && args[0].Type().Kind.IsFloat():
		places := must(typing.Coerce(name, append(args, typing.Int(0))[1], ir.Int64.Type()))
		return ir.NewCall(ir.Round, ir.Float64.Type(), ir.NewCast(args[0], ir.Float64.Type()), places)
	case n == 2 && name == "date_bin":
		args = append(args, ir.NewConst(ir.Value{Type: ir.Timestamp.Type()}))
	}
	sqlName := cmp.Or(sqlNames[name], name)
	if !typing.IsScalar(sqlName) {
		unsupported("the function %s", name)
	}
	return must(typing.Call(sqlName, args...))
}

// logicalCall returns nil for a function that is no connective or test.
func logicalCall(name string, args []ir.Expr) ir.Expr {
	subject, negated := strings.CutPrefix(strings.TrimPrefix(name, "is_"), "not_")
	switch n := len(args); {
	case name == "and" || name == "or" || name == "not" && n == 1:
		for i, a := range args {
			args[i] = asCondition(a)
		}
		if n == 0 {
			return ir.NewConst(ir.BoolValue(name == "and"))
		}
		return ir.Predicate(ir.FunctionNamed(name), args...)
	case n == 1 && truthTests[subject] == typing.Null:
		return ir.Predicate(map[bool]*ir.Function{false: ir.IsNull, true: ir.IsNotNull}[negated], typing.Resolve(args[0]))
	case n == 1 && truthTests[subject] != nil:
		return ir.Predicate(map[bool]*ir.Function{false: ir.NotDistinct, true: ir.Distinct}[negated], asCondition(args[0]), truthTests[subject])
	case n == 3 && name == "between":
		return ir.Predicate(ir.And, must(typing.Operator(">=", args[0], args[1])), must(typing.Operator("<=", args[0], args[2])))
	}
	return nil
}
