package kernel

import (
	"math"
	"math/big"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// numericFunctions are the kernels, for numerics, of the functions that doubles have too.
var numericFunctions = map[string]Func{
	"sqrt":  Unary(beside(squareRoot, vector.Number.Sqrt)),
	"ln":    Unary(beside(logarithm(math.Log), vector.Number.Ln)),
	"log10": Unary(func(x vector.Number) (vector.Number, error) { return numericLog(pgnumeric.FromScaled(10, 0), x) }),
	"log":   Binary(numericLog),
	"exp":   Unary(beside(func(x float64) (float64, error) { return math.Exp(x), nil }, vector.Number.Exp)),
	"power": Binary(numericPower),
	"sign":  Map(numericSign),

	"width_bucket": Rows(numericWidthBucket),
}

// orNumeric picks the function's kernel for numerics, if it is given one.
func orNumeric(name string, ofDoubles Func) Builder {
	return byArgument(0, map[ir.Kind]Builder{ir.Numeric: Fixed(numericFunctions[name])}, Fixed(ofDoubles))
}

// standIn returns a double that is as far inside or outside a function's domain as x: a finite x is only its sign.
func standIn(x vector.Number) float64 {
	if x.IsFinite() {
		return float64(x.Sign())
	}
	return x.Float()
}

// beside leaves it to the function of doubles to refuse an argument, and to answer for one that is not finite.
func beside(ofDouble func(float64) (float64, error), ofFinite func(vector.Number) (vector.Number, error)) func(vector.Number) (vector.Number, error) {
	return func(x vector.Number) (vector.Number, error) {
		y, err := ofDouble(standIn(x))
		if err != nil || !x.IsFinite() {
			return pgnumeric.FromFloat(y, 64), err
		}
		return ofFinite(x)
	}
}

func numericLog(base, x vector.Number) (vector.Number, error) {
	if base.IsFinite() && x.IsFinite() && base.Sign() > 0 && x.Sign() > 0 {
		return pgnumeric.Log(base, x)
	}
	y, err := logBase(base.Float(), x.Float())
	return pgnumeric.FromFloat(y, 64), err
}

func numericPower(x, y vector.Number) (vector.Number, error) {
	switch {
	case !x.IsFinite() || !y.IsFinite():
		z, err := power(x.Float(), y.Float())
		return pgnumeric.FromFloat(z, 64), err
	case x.Sign() == 0 && y.Sign() < 0:
		return x, errZeroToNegative
	case x.Sign() < 0 && !y.IsWhole():
		return x, errComplexPower
	}
	return x.Pow(y)
}

func numericSign(x vector.Number) vector.Number {
	if x.IsNaN() {
		return x
	}
	return pgnumeric.FromScaled(int64(x.Sign()), 0)
}

func numericWidthBucket(args []*vector.Vector, i int) (int64, bool, error) {
	x, low, high := At[vector.Number](args[0], i), At[vector.Number](args[1], i), At[vector.Number](args[2], i)
	count := At[int64](args[3], i)
	direction := high.Compare(low)
	switch {
	case count <= 0 || count >= math.MaxInt32 || x.IsNaN() || !low.IsFinite() || !high.IsFinite() || direction == 0:
		return 0, false, errWidthBucket
	case x.Compare(low) == -direction:
		return 0, true, nil
	case x.Compare(high) != -direction:
		return count + 1, true, nil
	}
	ratio := func(x vector.Number) *big.Rat {
		return new(big.Rat).SetFrac(x.Unscaled(), pgtext.PowerOfTen(x.Scale()))
	}
	passed, width := ratio(x), ratio(high)
	passed.Sub(passed, ratio(low)).Mul(passed, big.NewRat(count, 1)).Quo(passed, width.Sub(width, ratio(low)))
	return new(big.Int).Quo(passed.Num(), passed.Denom()).Int64() + 1, true, nil
}
