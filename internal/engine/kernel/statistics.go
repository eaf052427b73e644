package kernel

import (
	"cmp"
	"math/big"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

func init() {
	Register(ir.StatisticOf, Fixed(Rows(func(args []*vector.Vector, i int) (float64, bool, error) {
		moments, err := decodeSummary[*summaries.Covariance](At[string](args[0], i))
		if err != nil {
			return 0, false, err
		}
		return Statistic(At[string](args[1], i), moments)
	})))
	Register(ir.Square, buildSquare)
	Register(ir.SpreadOf, Fixed(Rows(func(args []*vector.Vector, i int) (vector.Number, bool, error) {
		return Spread(At[string](args[3], i), At[int64](args[0], i), At[vector.Number](args[1], i), At[vector.Number](args[2], i))
	})))
}

func buildSquare(c *ir.Call) (Func, error) {
	var scratch vector.Vector
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		numbers := AsNumbers(args[0], c.Args[0].Type(), &scratch)
		return Rows(func(_ []*vector.Vector, i int) (vector.Number, bool, error) {
			square, err := numbers[i].Mul(numbers[i])
			return square, true, err
		})(out, args, n)
	}, nil
}

// Statistic computes the one of [ir.Statistics] that has a name. It reports false for NULL.
func Statistic(name string, moments *summaries.Covariance) (float64, bool, error) {
	if moments.Overflowed() {
		return 0, false, OutOfRange(ir.Float64.Type())
	}
	result, ok := moments.Statistic(name)
	return result, ok, nil
}

// Spread computes (n × Σx² - (Σx)²) ÷ n ÷ its degrees of freedom, or the root of that.
func Spread(name string, n int64, sum, squares vector.Number) (result vector.Number, ok bool, err error) {
	freedom := n
	if name == ir.VarSamp.Name || name == ir.StddevSamp.Name {
		freedom--
	}
	if freedom <= 0 {
		return result, false, nil
	}
	scaled, scaledErr := squares.Mul(pgnumeric.FromScaled(n, 0))
	squared, squaredErr := sum.Mul(sum)
	above, err := scaled.Sub(squared)
	if err = cmp.Or(scaledErr, squaredErr, err); err != nil || above.Sign() == 0 {
		return result, true, err
	}
	result, err = above.Div(pgnumeric.FromBig(new(big.Int).Mul(big.NewInt(n), big.NewInt(freedom)), 0))
	if (name == ir.StddevSamp.Name || name == ir.StddevPop.Name) && result.IsFinite() {
		result = result.SqrtTo(result.Scale())
	}
	return result, true, err
}
