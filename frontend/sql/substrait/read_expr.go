package substrait

import (
	"slices"
	"strconv"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// row reads the expressions of one relation.
type row struct {
	*reader
	fields []ir.Expr
	// pending adds to a plan the subqueries and windows that the expressions read, as the awaited columns.
	pending []func(*logical.Plan) *logical.Plan
	awaited ir.Columns
}

func (r *reader) over(fields []ir.Expr) *row { return &row{reader: r, fields: fields} }

func (w *row) await(column *ir.Ref, provide func(*logical.Plan) *logical.Plan) {
	w.pending, w.awaited = append(w.pending, provide), w.awaited.Union(column.Columns())
}

func (w *row) attach(p *logical.Plan) *logical.Plan {
	for _, provide := range w.pending {
		p = provide(p)
	}
	return p
}

// where applies first the conditions that wait for nothing and cannot fail.
func (w *row) where(p *logical.Plan, conditions []ir.Expr) *logical.Plan {
	if len(w.pending) == 0 {
		return logical.Filter(p, conditions...)
	}
	waits := func(e ir.Expr) bool { return logical.Overlap(e.Columns(), w.awaited) || e.Traits().Has(ir.Raises) }
	p = logical.Filter(p, slices.DeleteFunc(slices.Clone(conditions), waits)...)
	return logical.Filter(w.attach(p), slices.DeleteFunc(conditions, func(e ir.Expr) bool { return !waits(e) })...)
}

func (w *row) exprs(list []*pb.Expression) []ir.Expr {
	out := make([]ir.Expr, len(list))
	for i, e := range list {
		out[i] = w.expr(e)
	}
	return out
}

// typed is exprs for places in which a string literal is just a text.
func (w *row) typed(list []*pb.Expression) []ir.Expr {
	out := w.exprs(list)
	for i, e := range out {
		out[i] = typing.Resolve(e)
	}
	return out
}

func (w *row) condition(e *pb.Expression) ir.Expr { return asCondition(w.expr(e)) }

func asCondition(e ir.Expr) ir.Expr { return must(typing.Coerce("a condition", e, ir.Bool.Type())) }

var directions = map[pb.SortField_SortDirection]ir.SortKey{
	pb.SortField_SORT_DIRECTION_ASC_NULLS_FIRST:  {NullsFirst: true},
	pb.SortField_SORT_DIRECTION_ASC_NULLS_LAST:   {},
	pb.SortField_SORT_DIRECTION_DESC_NULLS_FIRST: {Descending: true, NullsFirst: true},
	pb.SortField_SORT_DIRECTION_DESC_NULLS_LAST:  {Descending: true},
}

func (w *row) order(sorts []*pb.SortField) []ir.SortKey {
	var keys []ir.SortKey
	for _, s := range sorts {
		key, ok := directions[s.GetDirection()]
		if !ok {
			unsupported("a sort without a direction")
		}
		key.Expr = typing.Resolve(w.expr(s.Expr))
		keys = append(keys, key)
	}
	return keys
}

func (w *row) expr(e *pb.Expression) ir.Expr {
	switch x := e.GetRexType().(type) {
	case *pb.Expression_Literal_:
		return w.literal(x.Literal)
	case *pb.Expression_Selection:
		return w.field(x.Selection)
	case *pb.Expression_ScalarFunction_:
		return w.scalar(x.ScalarFunction)
	case *pb.Expression_WindowFunction_:
		return w.window(x.WindowFunction)
	case *pb.Expression_IfThen_:
		return w.ifThen(x.IfThen)
	case *pb.Expression_SwitchExpression_:
		var conditions, results []ir.Expr
		subject := w.expr(x.SwitchExpression.GetMatch())
		for _, arm := range x.SwitchExpression.GetIfs() {
			conditions, results = append(conditions, must(typing.Operator("=", subject, w.literal(arm.If)))), append(results, w.expr(arm.Then))
		}
		return w.choice(conditions, results, x.SwitchExpression.GetElse())
	case *pb.Expression_SingularOrList_:
		if len(x.SingularOrList.GetOptions()) == 0 {
			return ir.False
		}
		return ir.Predicate(ir.In, must(typing.Common("IN", append([]ir.Expr{w.expr(x.SingularOrList.Value)}, w.exprs(x.SingularOrList.Options)...)...))...)
	case *pb.Expression_Cast_:
		return w.cast(x.Cast)
	case *pb.Expression_Subquery_:
		return w.subquery(x.Subquery)
	case *pb.Expression_DynamicParameter:
		if n := x.DynamicParameter.GetParameterReference(); n < maxColumns {
			return ir.NewParam(strconv.Itoa(int(n)+1), w.typ(x.DynamicParameter.GetType()))
		}
	}
	name, _ := chosen(e)
	unsupported("the expression %s", name)
	return nil
}

func (w *row) field(ref *pb.Expression_FieldReference) ir.Expr {
	segment, fields := ref.GetDirectReference().GetStructField(), w.fields
	if segment == nil || segment.Child != nil || ref.GetExpression() != nil {
		unsupported("a reference to a nested field")
	}
	if outer := ref.GetOuterReference(); outer != nil {
		fields = at(w.outer, uint32(len(w.outer))-outer.StepsOut, "enclosing query")
	}
	return at(fields, segment.Field, "field")
}

func (w *row) ifThen(x *pb.Expression_IfThen) ir.Expr {
	var subject ir.Expr
	var conditions, results []ir.Expr
	for i, arm := range x.GetIfs() {
		switch {
		case i == 0 && arm.Then == nil: // DataFusion's CASE x WHEN ...
			subject = w.expr(arm.If)
			continue
		case subject != nil:
			conditions = append(conditions, must(typing.Operator("=", subject, w.expr(arm.If))))
		default:
			conditions = append(conditions, w.condition(arm.If))
		}
		results = append(results, w.expr(arm.Then))
	}
	return w.choice(conditions, results, x.GetElse())
}

func (w *row) choice(conditions, results []ir.Expr, otherwise *pb.Expression) ir.Expr {
	if otherwise == nil {
		return must(typing.Case(conditions, append(results, typing.Null)))
	}
	return must(typing.Case(conditions, append(results, w.expr(otherwise))))
}

func (w *row) cast(c *pb.Expression_Cast) ir.Expr {
	in, t := w.expr(c.GetInput()), w.typ(c.GetType())
	if from := in.Type().Kind; w.dataFusion && t.Kind.IsInteger() && from.IsNumeric() && !from.IsInteger() {
		in = must(typing.Call("trunc", in)) // it cuts where PostgreSQL rounds
	}
	out := must(typing.Cast(in, t))
	if call := ir.CallOf(out, ir.Cast); c.GetFailureBehavior() == pb.Expression_Cast_FAILURE_BEHAVIOR_RETURN_NULL && call != nil && call.OwnTraits().Has(ir.Raises) {
		unsupported("a cast that gives NULL where it fails")
	}
	return out
}

// asDeclared casts a result to the type that the plan says it has, if it says.
func (r *reader) asDeclared(e ir.Expr, declared *pb.Type) ir.Expr {
	if declared.GetKind() == nil {
		return e
	}
	e = castTo(r.typ(declared), e)
	if declared.GetI8() != nil {
		return withinByte(e)
	}
	return e
}

func (w *row) subquery(s *pb.Expression_Subquery) ir.Expr {
	j := logical.Join{Kind: ir.MarkJoin, Mark: w.Column(ir.Bool.Type())}
	result := j.Mark
	var p *logical.Plan
	// read gives the subquery's plan, and a test of its columns against the operands.
	read := func(rel *pb.Rel, op string, operands []ir.Expr) ir.Expr {
		w.outer = append(w.outer, w.fields)
		p = w.rel(rel)
		w.outer = w.outer[:len(w.outer)-1]
		for i, e := range operands {
			operands[i] = must(typing.Operator(op, e, at(p.Columns, int32(i), "column of a subquery")))
		}
		return ir.AllOf(operands...)
	}
	all := s.GetSetComparison().GetReductionOp() == pb.Expression_Subquery_SetComparison_REDUCTION_OP_ALL
	switch {
	case s.GetScalar() != nil:
		read(s.GetScalar().Input, "", nil)
		j, result = logical.Join{Kind: ir.SingleJoin}, at(p.Columns, int32(0), "column of a subquery")
	case s.GetInPredicate() != nil:
		j.Test = read(s.GetInPredicate().Haystack, "=", w.exprs(s.GetInPredicate().Needles))
	case s.GetSetPredicate().GetPredicateOp() == pb.Expression_Subquery_SetPredicate_PREDICATE_OP_EXISTS:
		read(s.GetSetPredicate().Tuples, "", nil)
		p = logical.Rows(p)
	case s.GetSetComparison() != nil:
		c := s.GetSetComparison()
		name := strings.ToLower(strings.TrimPrefix(c.ComparisonOp.String(), "COMPARISON_OP_"))
		fn := ir.FunctionNamed(name)
		if fn == nil {
			malformed("a comparison with a set has the operator %s", name)
		}
		if all {
			fn = fn.Negated
		}
		j.Test = read(c.Right, fn.Infix, []ir.Expr{w.expr(c.Left)})
	default:
		unsupported("this kind of subquery")
	}
	w.await(result, func(outer *logical.Plan) *logical.Plan { return w.Apply(j, outer, p, nil) })
	if all {
		return ir.Predicate(ir.Not, result)
	}
	return result
}
