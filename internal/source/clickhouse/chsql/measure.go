package chsql

import (
	"math"

	"github.com/asapd/asapd/ir"
)

// Aggregator returns the text that stands for one of ClickHouse's aggregates over a group's rows.
type Aggregator func(fn string, args ...string) string

// Measure writes a measure over a row of terms. The error says why it cannot be written.
func (d Dialect) Measure(m ir.Measure, row []Term) (t Term, err error) {
	defer recoverInto(&err)
	return d.measure(m, row, d, call), nil
}

// StoredMeasure is Measure for aggregates whose states a table holds. The dialect applies to their
// arguments; what is computed from their results may also throw.
func (d Dialect) StoredMeasure(m ir.Measure, row []Term, of Aggregator) (t Term, err error) {
	defer recoverInto(&err)
	return d.measure(m, row, Dialect{Throws: true, Near: d.Near}, of), nil
}

// Argument returns a measure's first argument, as NULL for the rows that its filter drops.
func (d Dialect) Argument(m ir.Measure, row []Term) (t Term, err error) {
	defer recoverInto(&err)
	return d.argument(m, row), nil
}

func (d Dialect) argument(m ir.Measure, row []Term) Term {
	e := append(m.Args[:len(m.Args):len(m.Args)], ir.True)[0]
	if m.Filter != nil {
		e = ir.NewCall(ir.Case, e.Type(), m.Filter, e, ir.NewConst(ir.NullValue(e.Type())))
	}
	return d.expr(e, row)
}

var spreads = map[*ir.AggregateFunction]string{ir.VarPop: "varPop", ir.VarSamp: "varSamp", ir.StddevPop: "stddevPop", ir.StddevSamp: "stddevSamp"}

// measure writes the arguments in d, and the rest in finish.
func (d Dialect) measure(m ir.Measure, row []Term, finish Dialect, of Aggregator) (t Term) {
	if finish.Near {
		converted, near := m.InDoubles()
		if !near {
			refuse(noNumeric)
		}
		m = converted
	}
	if parts, ok := m.SumAndCount(); ok {
		sum, count := d.measure(parts.Measures[0], row, finish, of), d.measure(parts.Measures[1], row, finish, of)
		return finish.expr(parts.Finish([]ir.Expr{ir.NewRef(0, sum.Type), ir.NewRef(1, count.Type)}), []Term{sum, count})
	}
	if m.Type.Kind == ir.Numeric {
		held(m.Type)
	}
	defer func() { t.Type = m.Type }()
	x := d.argument(m, row)
	allFinite := func() string { return of("min", call("isFinite", x.SQL)) }
	switch fn := m.Fn; {
	case fn == ir.Count && len(m.Args) == 0 && m.Filter == nil:
		return Term{SQL: call("toInt64", of("count")), most: math.MaxInt64}
	case fn == ir.Count && len(m.Args) <= 1 && m.Distinct:
		return Term{SQL: call("toInt64", of("uniqExact", x.Key().SQL)), most: math.MaxInt64}
	case fn == ir.Count && len(m.Args) <= 1:
		return Term{SQL: call("toInt64", of("count", x.SQL)), most: math.MaxInt64}
	case fn.IgnoresRepeats:
		return extreme(x, fn == ir.Min || fn == ir.BoolAnd, of)
	case m.Distinct:
	case fn == ir.Sum && x.Type.Kind.IsFloat():
		sum := of("sumOrNull", x.SQL)
		if finish.Near {
			return Term{SQL: sum, most: math.MaxFloat64}
		}
		return finish.finite(sum, math.Inf(1), allFinite())
	case fn == ir.Sum:
		most := x.most * math.MaxInt64
		wide := wideEnough(most)
		return finish.fitted(of("sumOrNull", x.as(wide)), wide, most, m.Type)
	case spreads[fn] != "" && !finish.Near:
		fewest := map[bool]string{false: "1", true: "2"}[fn == ir.VarSamp || fn == ir.StddevSamp]
		spread := call("if", allFinite(), of(spreads[fn]+"Stable", x.SQL), "nan")
		return finish.finite(call("if", infix(of("count", x.SQL), ">=", fewest), spread, "NULL"), math.Inf(1), allFinite())
	case (fn == ir.PercentileCont || fn == ir.PercentileDisc) && (len(m.Order) == 0 || !m.Order[0].Descending):
		sorted := call("arraySort", of("groupArray", x.SQL)) // NaN comes last, as in PostgreSQL
		at := func(rank string) string { return call("arrayElement", sorted, infix(rank, "+", "1")) }
		return Term{SQL: finish.quantile(fn == ir.PercentileCont, m.Args[1], call("length", sorted), at, false), most: x.most}
	case m.IsPlainSummary():
		return summary(m, x, of)
	}
	refuse("ClickHouse is not known to compute this %s as PostgreSQL does", m.Fn.Name)
	return t
}

// extreme sets NaN aside, which ClickHouse skips or not, depending on the order of the rows.
func extreme(x Term, least bool, of Aggregator) Term {
	fn := map[bool]string{false: "maxOrNull", true: "minOrNull"}[least]
	if !x.Type.Kind.IsFloat() {
		return Term{SQL: of(fn, x.SQL), most: x.most}
	}
	isNaN := call("isNaN", x.SQL)
	number, nan := of(fn, call("if", isNaN, "NULL", x.SQL)), call("if", of("max", isNaN), "nan", "NULL")
	if least {
		return Term{SQL: call("coalesce", number, nan), most: x.most}
	}
	return Term{SQL: call("coalesce", nan, number), most: x.most}
}

// quantile picks among count values, of which at gives the one of a rank, counted from 0.
func (d Dialect) quantile(continuous bool, fraction ir.Expr, count string, at func(rank string) string, rounded bool) string {
	f, constant := ir.ConstOf(fraction)
	if !constant || f.Null || !(f.Float >= 0 && f.Float <= 1) {
		refuse("a percentile's fraction is no constant between 0 and 1")
	}
	value := at(call("greatest", infix(call("toInt64", call("ceil", infix(float(f.Float), "*", count))), "-", "1"), integer(0)))
	if continuous {
		position := infix(float(f.Float), "*", infix(count, "-", "1"))
		rank := call("toInt64", position)
		below, above, between := at(rank), at(infix(rank, "+", "1")), infix(position, ">", rank)
		value = call("if", between, infix(below, "+", infix(infix(position, "-", rank), "*", infix(above, "-", below))), below)
		if rounded { // the two errors do not cancel as the values do
			value = d.checked(value, call("and", between, infix(below, "<", "0"), infix(above, ">", "0")), "a quantile between a negative and a positive value has no relative bound")
		}
	}
	return call("if", infix(count, "=", "0"), "NULL", value)
}
