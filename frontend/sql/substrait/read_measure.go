package substrait

import (
	"cmp"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// aggregateCall is what the calls of aggregate and window functions have in common.
type aggregateCall interface {
	call
	GetPhase() pb.AggregationPhase
	GetInvocation() pb.AggregateFunction_AggregationInvocation
}

// measureReader turns one call of an aggregate or window function into an expression over SQL's.
type measureReader struct {
	function
	call aggregateCall
	// compute has a measure computed for each group or frame, and returns its column.
	compute func(ir.Measure) ir.Expr
}

func (r measureReader) read(args []ir.Expr) ir.Expr {
	phase := r.call.GetPhase()
	if phase != pb.AggregationPhase_AGGREGATION_PHASE_UNSPECIFIED && phase != pb.AggregationPhase_AGGREGATION_PHASE_INITIAL_TO_RESULT {
		unsupported("the phase %s", phase)
	}
	variant := option(r.call, r.name, "distribution")
	if len(args) == 2 && (r.name == "std_dev" || r.name == "variance" || r.name == "median") {
		variant, _ = enumOf(args[0])
		args = args[1:]
	}
	var kind ir.Kind // of the only argument of a standard function
	if r.standard && len(args) == 1 {
		kind = args[0].Type().Kind
	}
	sqlName := cmp.Or(sqlNames[r.name], r.name)
	switch {
	case variant == "POPULATION":
		sqlName = map[string]string{"stddev": "stddev_pop", "variance": "var_pop"}[sqlName]
	case r.name == "avg" && (kind.IsInteger() || kind == ir.Decimal):
		return r.exactAverage(args[0])
	case r.name == "median" && kind.IsInteger():
		return r.integerMedian(args[0])
	case sqlName == "sum" && kind == ir.Float32:
		args = []ir.Expr{asDouble(args[0])}
	}
	m := r.measure(sqlName, args...)
	if m.Fn == ir.Sum && m.Args[0].Type().Kind.IsInteger() && r.call.GetOutputType().GetDecimal() == nil {
		m.Type = bigint // and not PostgreSQL's numeric
	}
	if r.name == "sum0" {
		return sqlCall("coalesce", r.compute(m), typing.Literal("0"))
	}
	return r.compute(m)
}

func (r measureReader) measure(sqlName string, args ...ir.Expr) ir.Measure {
	if typing.AggregateNamed(sqlName) == nil {
		unsupported("the aggregate or window function %s", r.name)
	}
	m := must(typing.Measure(sqlName, args...))
	m.Distinct = r.call.GetInvocation() == pb.AggregateFunction_AGGREGATION_INVOCATION_DISTINCT || strings.HasSuffix(r.name, "_distinct")
	return m
}

// exactAverage truncates that of integers, and gives that of decimals their scale. A plan that declares
// a type with a fraction gets the fraction.
func (r measureReader) exactAverage(x ir.Expr) ir.Expr {
	sum := r.compute(r.measure("sum", x))
	count := r.compute(r.measure("count", x))
	average := longQuotient(sum, sqlCall("nullif", count, typing.Int(0)))
	switch {
	case r.declaresFraction():
		return average
	case x.Type().Kind == ir.Decimal:
		return castTo(ir.DecimalType(ir.MaxPrecision, int(x.Type().Scale)), average)
	}
	return castTo(x.Type(), sqlCall("trunc", average))
}

func (r measureReader) declaresFraction() bool {
	t := r.call.GetOutputType()
	return t.GetDecimal() != nil || t.GetFp32() != nil || t.GetFp64() != nil
}

// integerMedian is an integer too. It goes by the two middle values, since a double would round large ones.
func (r measureReader) integerMedian(x ir.Expr) ir.Expr {
	half := ir.NewConst(ir.FloatValue(0.5))
	descending := r.measure("percentile_disc", x, half)
	descending.Order = []ir.SortKey{{Expr: descending.Args[0], Descending: true, NullsFirst: true}}
	low := castTo(numeric, r.compute(r.measure("percentile_disc", x, half)))
	high := castTo(numeric, r.compute(descending))
	middle := longQuotient(operate(low, "+", high), typing.Int(2))
	if r.declaresFraction() {
		return middle
	}
	rounding := map[string]string{"TIE_AWAY_FROM_ZERO": "round", "TRUNCATE": "trunc", "CEILING": "ceil", "FLOOR": "floor"}[option(r.call, r.name, "rounding")]
	if rounding != "" {
		return castTo(x.Type(), sqlCall(rounding, middle))
	}
	below := sqlCall("floor", middle)
	isEven := operate(operate(below, "%", typing.Int(2)), "=", typing.Int(0))
	return castTo(x.Type(), choose(isEven, below, sqlCall("ceil", middle)))
}
