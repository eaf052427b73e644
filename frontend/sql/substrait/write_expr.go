package substrait

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/ir"
)

// maxExprs bounds a plan's size: the IR shares equal subexpressions, and Substrait spells each out.
const maxExprs = 1 << 20

func (w *writer) exprList(list []ir.Expr) []*pb.Expression {
	out := make([]*pb.Expression, len(list))
	for i, e := range list {
		out[i] = w.expr(e)
	}
	return out
}

func (w *writer) arguments(list []ir.Expr) []*pb.FunctionArgument {
	var out []*pb.FunctionArgument
	for _, e := range w.exprList(list) {
		out = append(out, &pb.FunctionArgument{ArgType: &pb.FunctionArgument_Value{Value: e}})
	}
	return out
}

func (w *writer) order(keys []ir.SortKey) []*pb.SortField {
	var out []*pb.SortField
	for _, key := range keys {
		for direction, like := range directions {
			if like.Descending == key.Descending && like.NullsFirst == key.NullsFirst {
				out = append(out, &pb.SortField{Expr: w.expr(key.Expr), SortKind: &pb.SortField_Direction{Direction: direction}})
			}
		}
	}
	return out
}

func (w *writer) expr(expr ir.Expr) *pb.Expression {
	if w.exprs++; w.exprs > maxExprs {
		unsupported("a plan of more than %d expressions", maxExprs)
	}
	switch e := expr.(type) {
	case *ir.Const:
		return writeLiteral(e.Value)
	case *ir.Ref:
		segment := &pb.Expression_ReferenceSegment{ReferenceType: &pb.Expression_ReferenceSegment_StructField_{
			StructField: &pb.Expression_ReferenceSegment_StructField{Field: int32(e.Index)},
		}}
		return &pb.Expression{RexType: &pb.Expression_Selection{Selection: &pb.Expression_FieldReference{
			ReferenceType: &pb.Expression_FieldReference_DirectReference{DirectReference: segment},
			RootType:      &pb.Expression_FieldReference_RootReference_{RootReference: &pb.Expression_FieldReference_RootReference{}},
		}}}
	case *ir.Param:
		if e.Name == ir.ParamNow {
			return w.scalar(w.anchor(ownURN, "now"), e.Type(), nil)
		}
		n, err := strconv.ParseUint(e.Name, 10, 16)
		if err != nil || n == 0 {
			unsupported("the variable %s", e.Name)
		}
		return &pb.Expression{RexType: &pb.Expression_DynamicParameter{DynamicParameter: &pb.DynamicParameter{Type: writeType(e.Type()), ParameterReference: uint32(n - 1)}}}
	case *ir.Call:
		return w.call(e)
	}
	return nil
}

func (w *writer) call(c *ir.Call) *pb.Expression {
	switch c.Fn {
	case ir.Cast:
		return writeCast(w.expr(c.Args[0]), c.Type())
	case ir.Extract:
		if unit, _ := ir.ConstOf(c.Args[0]); slices.Contains(wholeParts, unit.Text) {
			return writeCast(w.scalar(w.anchor(ownURN, "date_part"), ir.Float64.Type(), c.Args), c.Type())
		}
	case ir.In:
		return &pb.Expression{RexType: &pb.Expression_SingularOrList_{SingularOrList: &pb.Expression_SingularOrList{Value: w.expr(c.Args[0]), Options: w.exprList(c.Args[1:])}}}
	case ir.Case:
		choice := &pb.Expression_IfThen{Else: w.expr(c.Args[len(c.Args)-1])}
		for arm := range slices.Chunk(c.Args[:len(c.Args)-1], 2) {
			choice.Ifs = append(choice.Ifs, &pb.Expression_IfThen_IfClause{If: w.expr(arm[0]), Then: w.expr(arm[1])})
		}
		return &pb.Expression{RexType: &pb.Expression_IfThen_{IfThen: choice}}
	}
	s := standardFunctions[c.Fn]
	if standardRounds(s, c) || c.Fn == ir.Like && mayEscape(c.Args[1]) {
		return w.scalar(w.anchor(ownURN, s.name), c.Type(), c.Args)
	}
	out := w.scalar(w.functionAnchor(s, cmp.Or(commonNames[c.Fn.Name], c.Fn.Name), c.Args), c.Type(), c.Args)
	if isStandard(s, c.Args) {
		out.GetScalarFunction().Options = writeOptions(s.name, c.Type())
	}
	return out
}

// standardRounds reports whether the standard's operator gives up places that ours keeps.
func standardRounds(s standard, c *ir.Call) bool {
	if s.extension != "arithmetic" || c.Type().Kind != ir.Decimal || len(c.Args) != 2 {
		return false
	}
	return decimalResult(s.name, c.Args[0].Type(), c.Args[1].Type()).Scale < c.Type().Scale
}

// mayEscape reports whether a pattern may have a backslash, which the standard's like does not know.
func mayEscape(pattern ir.Expr) bool {
	v, constant := ir.ConstOf(pattern)
	return !constant || strings.Contains(v.Text, `\`)
}

func (w *writer) scalar(anchor uint32, t ir.Type, args []ir.Expr) *pb.Expression {
	return &pb.Expression{RexType: &pb.Expression_ScalarFunction_{ScalarFunction: &pb.Expression_ScalarFunction{
		FunctionReference: anchor, Arguments: w.arguments(args), OutputType: writeType(t),
	}}}
}

var shortTypes = map[ir.Kind]string{
	ir.Bool: "bool", ir.Int16: "i16", ir.Int32: "i32", ir.Int64: "i64", ir.Float32: "fp32", ir.Float64: "fp64", ir.Decimal: "dec", ir.Text: "str",
}

// isStandard reports whether the standard has a function for these arguments.
func isStandard(s standard, args []ir.Expr) bool {
	if s.extension != "arithmetic" || len(args) == 0 {
		return s.extension != ""
	}
	switch kind := args[len(args)-1].Type().Kind; {
	case s.name == "modulus" && kind.IsFloat(), s.name == "negate" && kind == ir.Decimal, s.name == "sum" && kind == ir.Float32:
		return false
	default:
		return kind.IsNumeric() && kind != ir.Numeric
	}
}

// functionAnchor declares a standard function by its compound name, or else one of ours.
func (w *writer) functionAnchor(s standard, ownName string, args []ir.Expr) uint32 {
	if !isStandard(s, args) {
		return w.anchor(ownURN, ownName)
	}
	var types []string
	for _, a := range args {
		if s.extension == "comparison" || s.extension == "aggregate_generic" {
			types = append(types, "any")
		} else {
			types = append(types, shortTypes[a.Type().Kind])
		}
	}
	switch {
	case s.extension == "arithmetic" && slices.Contains(types, "dec"):
		s.extension += "_decimal"
	case s.name == "and" || s.name == "or" || s.name == "coalesce":
		types = types[:1] // a variadic argument is named once
	}
	return w.anchor(standardURN+s.extension, s.name+":"+strings.Join(types, "_"))
}

func (w *writer) measureAnchor(m ir.Measure, prefix string) uint32 {
	name := m.Fn.Name
	switch {
	case m.Fn == ir.First:
		name = ir.FirstValue.Name
	case prefix != "", m.Fn == ir.Count && len(m.Args) > 1, m.Fn == ir.Sum && m.Type.Kind != m.Args[0].Type().Kind && m.Type.Kind == ir.Decimal:
	default:
		return w.functionAnchor(standard{standardAggregates[m.Fn], name}, name, m.Args)
	}
	return w.anchor(ownURN, prefix+name)
}

func (w *writer) measure(m ir.Measure) *pb.AggregateFunction {
	invocation := pb.AggregateFunction_AGGREGATION_INVOCATION_ALL
	if m.Distinct {
		invocation = pb.AggregateFunction_AGGREGATION_INVOCATION_DISTINCT
	}
	return &pb.AggregateFunction{
		FunctionReference: w.measureAnchor(m, ""), Arguments: w.arguments(m.Args), OutputType: writeType(m.Type), Sorts: w.order(m.Order),
		Phase: pb.AggregationPhase_AGGREGATION_PHASE_INITIAL_TO_RESULT, Invocation: invocation, Options: writeOptions(m.Fn.Name, m.Type),
	}
}

func (w *writer) window(n *ir.Window, c ir.WindowCall) *pb.Expression {
	if len(c.Order) > 0 || c.Distinct {
		unsupported("a window function with an order of its own")
	}
	if c.Filter != nil {
		// A window function has no filter in Substrait, but an aggregate skips a NULL.
		if c.Args = slices.Clone(c.Args); len(c.Args) == 0 {
			c.Args = []ir.Expr{ir.True}
		}
		for i, a := range c.Args {
			c.Args[i] = ir.NewCall(ir.Case, a.Type(), c.Filter, a, ir.NewConst(ir.NullValue(a.Type())))
		}
	}
	f := c.Frame
	out := &pb.Expression_WindowFunction{
		Options: writeOptions(c.Fn.Name, c.Type), OutputType: writeType(c.Type), Partitions: w.exprList(n.Partition), Sorts: w.order(n.Order),
		Phase: pb.AggregationPhase_AGGREGATION_PHASE_INITIAL_TO_RESULT, Invocation: pb.AggregateFunction_AGGREGATION_INVOCATION_ALL,
		BoundsType: pb.Expression_WindowFunction_BOUNDS_TYPE_RANGE, LowerBound: writeBound(f.Start, false), UpperBound: writeBound(f.End, true),
	}
	if f.Unit == ir.Rows {
		out.BoundsType = pb.Expression_WindowFunction_BOUNDS_TYPE_ROWS
	}
	prefix, expressible := "", f.Unit != ir.Groups && f.Exclude == ir.ExcludeNothing
	var offsets []ir.Expr
	for _, b := range []ir.Bound{f.Start, f.End} {
		if b.Kind != ir.Preceding && b.Kind != ir.Following {
			b.Offset = ir.NullValue(ir.Int64.Type())
		}
		offsets, expressible = append(offsets, ir.NewConst(b.Offset)), expressible && b.Offset.Type.Kind.IsInteger()
	}
	if !expressible {
		prefix, c.Args = framedPrefix, slices.Concat(c.Args, offsets)
		out.Options = []*pb.FunctionOption{{Name: "unit", Preference: []string{frameUnits[f.Unit]}}, {Name: "exclude", Preference: []string{exclusions[f.Exclude]}}}
	}
	out.FunctionReference, out.Arguments = w.measureAnchor(c.Measure, prefix), w.arguments(c.Args)
	return &pb.Expression{RexType: &pb.Expression_WindowFunction_{WindowFunction: out}}
}

func writeBound(b ir.Bound, end bool) *pb.Expression_WindowFunction_Bound {
	out := &pb.Expression_WindowFunction_Bound{}
	switch {
	case b.Kind == ir.Preceding:
		out.Kind = &pb.Expression_WindowFunction_Bound_Preceding_{Preceding: &pb.Expression_WindowFunction_Bound_Preceding{Offset: b.Offset.Int}}
	case b.Kind == ir.Following:
		out.Kind = &pb.Expression_WindowFunction_Bound_Following_{Following: &pb.Expression_WindowFunction_Bound_Following{Offset: b.Offset.Int}}
	case b.Kind == ir.CurrentRow, b.Kind == ir.DefaultBound && end:
		out.Kind = &pb.Expression_WindowFunction_Bound_CurrentRow_{CurrentRow: &pb.Expression_WindowFunction_Bound_CurrentRow{}}
	default:
		out.Kind = &pb.Expression_WindowFunction_Bound_Unbounded_{Unbounded: &pb.Expression_WindowFunction_Bound_Unbounded{}}
	}
	return out
}
