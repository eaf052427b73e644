package typing

import (
	"slices"
	"time"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// aggregate says how to type the arguments of an aggregate or window function.
type aggregate struct {
	fn          *ir.AggregateFunction
	least, most int // arguments
	// resolve converts m's arguments and sets its type. It reports false if their types do not fit.
	resolve func(m *ir.Measure) (bool, error)
}

// FirstOfArray names the aggregate (array_agg(x ORDER BY y))[1].
const FirstOfArray = "array_agg(...)[1]"

var aggregates = func() map[string]aggregate {
	all := map[string]aggregate{
		"median": {ir.PercentileCont, 1, 1, median},
		"first":  {ir.First, 2, 2, firstBy(false)},
		"last":   {ir.First, 2, 2, firstBy(true)},

		"regr_count": {ir.Count, 2, 2, ofPairs(takes(bigint))},
		"regr_avgy":  {ir.Avg, 2, 2, ofPairs(average, 0)},
		"regr_avgx":  {ir.Avg, 2, 2, ofPairs(average, 1)},

		"approx_count_distinct": {ir.Count, 1, 1, approximateCount},

		FirstOfArray: {ir.First, 1, 1, valueAt},
	}
	add := func(least, most int, resolve func(*ir.Measure) (bool, error), fns ...*ir.AggregateFunction) {
		for _, fn := range fns {
			all[fn.Name] = aggregate{fn, least, most, resolve}
		}
	}
	add(0, many, takes(bigint), ir.Count)
	add(1, 1, sum, ir.Sum)
	add(1, 1, average, ir.Avg)
	add(1, 1, ordered, ir.Min, ir.Max, ir.Mode)
	add(1, 1, takes(boolean, boolean), ir.BoolAnd, ir.BoolOr)
	add(1, 1, spread, ir.VarSamp, ir.VarPop, ir.StddevSamp, ir.StddevPop)
	add(2, 2, takes(double, double, double), ir.CovarSamp, ir.CovarPop, ir.Corr, ir.RegrSlope, ir.RegrIntercept)
	add(2, 2, takes(double, double, double), ir.RegrR2, ir.RegrSXX, ir.RegrSYY, ir.RegrSXY)
	add(1, 1, bitwise, ir.BitAnd, ir.BitOr, ir.BitXor)
	add(2, 2, percentile, ir.PercentileCont, ir.PercentileDisc)
	add(2, 2, takes(text, text, text), ir.StringAgg)
	add(1, 1, gathered, ir.ArrayAgg)
	add(0, 0, takes(bigint), ir.RowNumber, ir.Rank, ir.DenseRank)
	add(0, 0, takes(double), ir.PercentRank, ir.CumeDist)
	add(1, 1, takes(ir.Int32.Type(), bigint), ir.Ntile)
	add(1, 3, neighbour, ir.Lag, ir.Lead)
	add(1, 1, valueAt, ir.FirstValue, ir.LastValue)
	add(2, 2, valueAt, ir.NthValue)
	return all
}()

// AggregateNamed returns the aggregate or window function that SQL calls name, or nil.
func AggregateNamed(name string) *ir.AggregateFunction { return aggregates[canonical(name)].fn }

// Measure resolves a call of an aggregate or window function. A percentile takes (x, fraction).
func Measure(name string, args ...ir.Expr) (ir.Measure, error) {
	a := aggregates[canonical(name)]
	m := ir.Measure{Fn: a.fn, Args: append([]ir.Expr(nil), args...)}
	if a.fn != nil && len(args) >= a.least && len(args) <= a.most {
		if ok, err := a.resolve(&m); sqlstate.Of(err, "") != sqlstate.DatatypeMismatch && (ok || err != nil) {
			return m, err
		}
	}
	return m, noSuchFunction(name, args)
}

// takes gives the result type, and converts the first arguments to the given types.
func takes(result ir.Type, types ...ir.Type) func(*ir.Measure) (bool, error) {
	return func(m *ir.Measure) (ok bool, err error) {
		m.Type = result
		for i, a := range m.Args {
			if i >= len(types) {
				m.Args[i] = Resolve(a)
			} else if m.Args[i], err = Coerce(m.Fn.Name, a, types[i]); err != nil {
				return false, err
			}
		}
		return true, nil
	}
}

func sum(m *ir.Measure) (bool, error) {
	if m.Args[0] == Null {
		return takes(double, double)(m)
	}
	switch m.Type = m.Args[0].Type(); m.Type.Kind {
	case ir.Int16, ir.Int32, ir.OID:
		m.Type = bigint
	case ir.Int64, ir.Decimal:
		m.Type = ir.DecimalType(ir.MaxPrecision, int(m.Type.Scale))
	}
	return m.Type.Kind.IsNumeric() || m.Type.Kind == ir.Interval, nil
}

func average(m *ir.Measure) (bool, error) {
	if m.Args[0] == Null {
		return takes(double, double)(m)
	}
	switch m.Type = m.Args[0].Type(); {
	case isExact(m.Type.Kind):
		m.Type = numeric
	case m.Type.Kind == ir.Float32:
		m.Type = double
	}
	return m.Type.Kind.IsNumeric() || m.Type.Kind == ir.Interval, nil
}

func spread(m *ir.Measure) (bool, error) {
	if t := m.Args[0].Type(); isExact(t.Kind) || t == numeric {
		return takes(numeric)(m)
	}
	return takes(double, double)(m)
}

// ofPairs lowers an aggregate of the pairs that have no NULL to a plain one of some of its arguments.
func ofPairs(resolve func(*ir.Measure) (bool, error), kept ...int) func(*ir.Measure) (bool, error) {
	return func(m *ir.Measure) (bool, error) {
		if ok, err := takes(double, double, double)(m); !ok {
			return false, err
		}
		pair := m.Args
		m.Filter = ir.AllOf(ir.Predicate(ir.IsNotNull, pair[0]), ir.Predicate(ir.IsNotNull, pair[1]))
		m.Args = nil
		for _, i := range kept {
			m.Args = append(m.Args, pair[i])
		}
		return resolve(m)
	}
}

func bitwise(m *ir.Measure) (bool, error) {
	m.Type = m.Args[0].Type()
	return m.Type.Kind.IsInteger(), nil
}

// Estimate returns the error that a function allows which asks for an estimate.
func Estimate(epsilon float64) ir.Guarantee {
	return ir.Guarantee{Kind: ir.RelativeError, Epsilon: epsilon, Delta: 0.01}
}

func approximateCount(m *ir.Measure) (bool, error) {
	m.Distinct = true
	m.Allows = Estimate(0.02)
	return takes(bigint)(m)
}

func ordered(m *ir.Measure) (bool, error) {
	m.Args[0] = Resolve(m.Args[0])
	m.Type = m.Args[0].Type()
	return true, Sortable(m.Type)
}

func gathered(m *ir.Measure) (_ bool, err error) {
	m.Args[0] = Resolve(m.Args[0])
	m.Type, err = ArrayOf(m.Args[0].Type())
	return true, err
}

func percentile(m *ir.Measure) (bool, error) {
	if m.Fn == ir.PercentileCont && m.Args[0].ID() == Resolve(Null).ID() { // as ORDER BY leaves a NULL of no type
		m.Args[0] = ir.NewConst(ir.NullValue(double))
	}
	t := Resolve(m.Args[0]).Type()
	if m.Fn == ir.PercentileCont && t.Kind != ir.Interval {
		t = double
	}
	if ok, err := takes(t, t, double)(m); !ok {
		return false, err
	}
	if x, ok := foldedFraction(m.Args[1], maxFractionDepth); ok {
		m.Args[1] = ir.NewConst(ir.FloatValue(x.Float()))
	}
	fraction, constant := ir.ConstOf(m.Args[1])
	switch {
	case !constant:
		return false, sqlstate.FeatureNotSupported.Errorf("a fraction that is not a constant is not supported in %s", m.Fn.Name)
	case fraction.Float >= 0 && fraction.Float <= 1:
		return true, Sortable(t)
	}
	return false, sqlstate.NumericValueOutOfRange.Errorf("percentile value %v is not between 0 and 1", fraction)
}

const maxFractionDepth = 6

var fractionArithmetic = map[*ir.Function]func(x, y pgnumeric.Number) (pgnumeric.Number, error){
	ir.Add: pgnumeric.Number.Add, ir.Sub: pgnumeric.Number.Sub, ir.Mul: pgnumeric.Number.Mul, ir.Div: pgnumeric.Number.Div,
	ir.Cast: func(x, _ pgnumeric.Number) (pgnumeric.Number, error) { return x, nil },
}

// foldedFraction computes such a fraction as 95 / 100.0, which is how a dashboard's variable arrives,
// since the IR wants a constant. It reports false if e is more than arithmetic on literals.
func foldedFraction(e ir.Expr, depth int) (x pgnumeric.Number, ok bool) {
	if v, constant := ir.ConstOf(e); constant && !v.Null && v.Type.Kind.IsNumeric() {
		x, err := pgnumeric.Parse(v.Format(time.UTC))
		return x, err == nil
	}
	c, ok := e.(*ir.Call)
	if !ok || depth == 0 || fractionArithmetic[c.Fn] == nil || !slices.Contains([]ir.Kind{ir.Float64, ir.Decimal, ir.Numeric}, c.Type().Kind) {
		return x, false
	}
	var operands [2]pgnumeric.Number
	for i, a := range c.Args {
		operands[i], ok = foldedFraction(a, depth-1)
		if !ok {
			return x, false
		}
	}
	x, err := fractionArithmetic[c.Fn](operands[0], operands[1])
	if c.Type().Kind == ir.Decimal {
		x = x.Round(int(c.Type().Scale), pgnumeric.HalfAway)
	}
	return x, err == nil
}

func median(m *ir.Measure) (bool, error) {
	m.Args = append(m.Args, ir.NewConst(ir.FloatValue(0.5)))
	return percentile(m)
}

// firstBy lowers TimescaleDB's first(value, time) and last(value, time).
func firstBy(descending bool) func(*ir.Measure) (bool, error) {
	return func(m *ir.Measure) (bool, error) {
		value, by := Resolve(m.Args[0]), Resolve(m.Args[1])
		m.Type, m.Args, m.Order = value.Type(), []ir.Expr{value}, []ir.SortKey{{Expr: by, Descending: descending}}
		m.Filter = ir.Predicate(ir.IsNotNull, by)
		return true, Sortable(by.Type())
	}
}

func neighbour(m *ir.Measure) (bool, error) {
	m.Args = append(m.Args, []ir.Expr{Int(1), Null}[len(m.Args)-1:]...)
	values, err := Common(m.Fn.Name, m.Args[0], m.Args[2])
	if err != nil {
		return false, err
	}
	m.Args[0], m.Args[2] = values[0], values[1]
	return valueAt(m)
}

func valueAt(m *ir.Measure) (bool, error) {
	t := Resolve(m.Args[0]).Type()
	return takes(t, t, bigint)(m)
}
