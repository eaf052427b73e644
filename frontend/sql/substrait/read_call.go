package substrait

import (
	"cmp"
	"strings"
	"unicode/utf8"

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

func (r *reader) function(anchor uint32) function {
	f, ok := r.functions[anchor]
	if !ok {
		malformed("function %d is not declared", anchor)
	}
	return f
}

func (w *row) arguments(c call, function string) []ir.Expr {
	checkOptions(c, function)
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
	f := w.function(c.GetFunctionReference())
	args := w.arguments(c, f.name)
	var e ir.Expr
	result := w.knownType(c.OutputType).Kind
	for name, common := range commonNames {
		if f.own && f.name == common && result != ir.Numeric && result != ir.Decimal { // the sum of numerics is no time_add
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
	} else if f.standard {
		e = standardCall(f.name, args, c)
	}
	if e == nil {
		e = foreignCall(f.name, args, c)
	}
	if made, ok := e.(*ir.Call); ok && made.OwnTraits().Has(ir.Volatile) {
		w.sites++
		e = ir.NewCallAt(w.sites, made.Fn, made.Type(), made.Args...)
	}
	return w.asDeclared(e, c.OutputType)
}

var truthTests = map[string]ir.Expr{"true": ir.True, "false": ir.False, "null": typing.Null, "unknown": typing.Null}

// foreignCall resolves a function of DataFusion, or a standard one that means what it does in SQL.
func foreignCall(name string, args []ir.Expr, c call) ir.Expr {
	if name == "like" && ignoresCase(args, c) {
		name = "ilike"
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
	case n >= 1 && name == "concat" && option(c, name, "null_handling") == "ACCEPT_NULLS":
		for _, a := range args[1:] {
			args[0] = must(typing.Operator("||", args[0], a))
		}
		return args[0]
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

// ignoresCase reads the option of like. Our ILIKE knows the cases of ASCII only.
func ignoresCase(args []ir.Expr, c call) bool {
	sensitivity := option(c, "like", "case_sensitivity")
	if sensitivity == "CASE_INSENSITIVE" && len(args) > 1 {
		pattern, constant := ir.ConstOf(args[1])
		if !constant || utf8.RuneCountInString(pattern.Text) < len(pattern.Text) {
			unsupported("like without regard to case, unless its pattern is a constant in ASCII,")
		}
	}
	return strings.HasPrefix(sensitivity, "CASE_INSENSITIVE")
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
