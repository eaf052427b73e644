package aggregate

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// inHalves aggregates one group in two accumulators, and merges them.
func inHalves(t *testing.T, m ir.Measure, inputs ...*vector.Vector) (ir.Value, error) {
	all := &vector.Batch{Rows: inputs[0].Len(), Columns: inputs}
	a, b := New(m), New(m)
	for acc, half := range map[Accumulator]*vector.Batch{a: all.Slice(0, all.Rows/2), b: all.Slice(all.Rows/2, all.Rows)} {
		acc.Grow(1)
		acc.Add(vector.Zeros(half.Rows), half.Columns)
	}
	a.Merge(b, []int32{0})
	out, err := a.Result(t.Context())
	if err != nil {
		return ir.Value{}, err
	}
	return out.Value(0, m.Type), nil
}

func TestStatisticsAgreeWithGonum(t *testing.T) {
	double, r := ir.Float64.Type(), rand.New(rand.NewPCG(1, 1))
	for range 200 {
		n := 3 + r.IntN(60)
		xs, ys := make([]float64, n), make([]float64, n)
		for i := range xs {
			xs[i] = 1e5 + r.NormFloat64() // Sums of squares would lose this spread.
			ys[i] = 2*xs[i] + r.NormFloat64()
		}
		intercept, slope := stat.LinearRegression(xs, ys, nil, false)
		sorted := slices.Sorted(slices.Values(ys))
		for fn, want := range map[*ir.AggregateFunction]float64{
			ir.VarSamp: stat.Variance(ys, nil), ir.VarPop: stat.PopVariance(ys, nil), ir.StddevSamp: stat.StdDev(ys, nil),
			ir.StddevPop: stat.PopStdDev(ys, nil), ir.Avg: stat.Mean(ys, nil), ir.PercentileCont: (sorted[(n-1)/2] + sorted[n/2]) / 2,
			ir.PercentileDisc: stat.Quantile(0.5, stat.Empirical, sorted, nil), ir.CovarSamp: stat.Covariance(xs, ys, nil),
			ir.Corr: stat.Correlation(xs, ys, nil), ir.RegrSlope: slope, ir.RegrIntercept: intercept,
		} {
			inputs := []*vector.Vector{vector.Of(ys...)}
			if fn == ir.CovarSamp || fn == ir.Corr || fn == ir.RegrSlope || fn == ir.RegrIntercept {
				inputs = append(inputs, vector.Of(xs...))
			}
			m := ir.Measure{Fn: fn, Type: double, Args: []ir.Expr{ir.NewRef(0, double), ir.NewConst(ir.FloatValue(0.5))}}
			if got, err := inHalves(t, m, inputs...); err != nil || !(math.Abs(got.Float-want) <= 1e-6*max(math.Abs(want), 1)) {
				t.Fatalf("%s: got %v, %v; want %v", fn.Name, got, err, want)
			}
		}
	}
}

func TestEdges(t *testing.T) {
	bigint, double, numeric := ir.Int64.Type(), ir.Float64.Type(), ir.DecimalType(38, 0)
	nines, _ := new(big.Int).SetString("99999999999999999999999999999999999999", 10)
	most := ir.DecimalValue(numeric, nines)
	for _, c := range []struct {
		fn       *ir.AggregateFunction
		from, to ir.Type
		input    *vector.Vector
		want     string
	}{
		{ir.Sum, bigint, bigint, vector.Of[int64](math.MaxInt64, 1), "22003"},
		{ir.Sum, bigint, bigint, vector.Of[int64](math.MaxInt64, 1, -2, 0), "9223372036854775806"},
		{ir.Sum, bigint, numeric, vector.Of[int64](math.MinInt64, math.MinInt64), "-18446744073709551616"},
		{ir.Sum, numeric, numeric, vector.FromValues(numeric, most, most, most, most), "22003"}, // 128 bits would wrap into range
		{ir.Sum, double, double, vector.Of(1e308, 1e308), "22003"},
		{ir.Sum, double, double, vector.Of(math.Inf(1), 1), "+Inf"},
		{ir.Sum, double, double, vector.Of(math.Copysign(0, -1)), "-0"},
		{ir.VarPop, double, double, vector.Of(math.Inf(1)), "NaN"},
		{ir.VarSamp, double, double, vector.Of(1.0), "NULL"},
		{ir.Mode, bigint, bigint, vector.Of[int64](3, 3, 1, 2, 2), "2"},
		{ir.BoolAnd, ir.Bool.Type(), ir.Bool.Type(), vector.Of(true, false, true), "false"},
	} {
		v, err := inHalves(t, ir.Measure{Fn: c.fn, Type: c.to, Args: []ir.Expr{ir.NewRef(0, c.from)}}, c.input)
		if got := string(sqlstate.Of(err, sqlstate.Code(v.String()))); got != c.want {
			t.Errorf("%s of %s: got %s, want %s", c.fn.Name, c.from, got, c.want)
		}
	}
}
