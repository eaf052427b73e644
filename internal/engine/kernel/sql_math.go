package kernel

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var (
	errInputRange     = sqlstate.NumericValueOutOfRange.Errorf("input is out of range")
	errZeroToNegative = sqlstate.InvalidPowerArgument.Errorf("zero raised to a negative power is undefined")
	errComplexPower   = sqlstate.InvalidPowerArgument.Errorf("a negative number raised to a non-integer power yields a complex result")
	errWidthBucket    = sqlstate.InvalidParameterValue.Errorf("width_bucket needs a count above zero, two different finite bounds, and no NaN")
)

func init() {
	for name, f := range map[string]func(float64) float64{
		"cbrt": math.Cbrt, "atan": math.Atan, "tanh": math.Tanh, "sinh": math.Sinh, "cosh": math.Cosh, "asinh": math.Asinh,
		"sign": func(x float64) float64 { return float64(vector.Bit(x > 0) - vector.Bit(x < 0)) },
	} {
		registerSQL(name, orNumeric(name, Map(f)))
	}
	for name, f := range map[string]func(float64) (float64, error){
		"sin": defined(math.Sin), "cos": defined(math.Cos), "tan": defined(math.Tan), "asin": defined(math.Asin), "acos": defined(math.Acos),
		"acosh": defined(math.Acosh), "atanh": defined(math.Atanh), "cot": defined(func(x float64) float64 { return 1 / math.Tan(x) }),
		"sqrt": squareRoot, "ln": logarithm(math.Log), "log10": logarithm(log10),
		"exp":     func(x float64) (float64, error) { return withinRange(math.Exp(x), !math.IsInf(x, 0)) },
		"degrees": func(x float64) (float64, error) { return withinRange(x/(math.Pi/180), x != 0 && !math.IsInf(x, 0)) },
		"radians": func(x float64) (float64, error) { return withinRange(x*(math.Pi/180), x != 0 && !math.IsInf(x, 0)) },
	} {
		registerSQL(name, orNumeric(name, Unary(f)))
	}
	for name, f := range map[string]Func{
		"atan2": Map2(math.Atan2), "power": Binary(power), "log": Binary(logBase), "width_bucket": Rows(widthBucket),
		"bitand": Map2(func(a, b int64) int64 { return a & b }),
		"bitor":  Map2(func(a, b int64) int64 { return a | b }),
		"bitxor": Map2(func(a, b int64) int64 { return a ^ b }),
		"row_count": Unary(func(n int64) (int64, error) {
			if n < 0 {
				return 0, sqlstate.InvalidRowCount.Errorf("LIMIT and OFFSET must not be negative")
			}
			return n, nil
		}),
	} {
		registerSQL(name, orNumeric(name, f))
	}
	Register(ir.Raise, Fixed(Binary(func(code, message string) (int64, error) {
		return 0, cmp.Or(sqlstate.Code(code), sqlstate.InternalError).Errorf("%s", message)
	})))
	Register(ir.Random, Fixed(Rows(func([]*vector.Vector, int) (float64, bool, error) { return rand.Float64(), true, nil })))
	// The processor takes a shift's count modulo the width, and PostgreSQL leaves it so.
	registerSQL("shift_left", byArgument(0,
		map[ir.Kind]Builder{ir.Int32: Fixed(Map2(func(x, n int64) int64 { return int64(int32(x) << (n & 31)) }))},
		Fixed(Map2(func(x, n int64) int64 { return x << (n & 63) }))))
	registerSQL("shift_right", byArgument(0,
		map[ir.Kind]Builder{ir.Int32: Fixed(Map2(func(x, n int64) int64 { return x >> (n & 31) }))},
		Fixed(Map2(func(x, n int64) int64 { return x >> (n & 63) }))))
	registerSQL("gcd", ofIntegers(func(a, b *big.Int) *big.Int { return a.GCD(nil, nil, a, b) }))
	registerSQL("lcm", ofIntegers(func(a, b *big.Int) *big.Int {
		if a.Sign() == 0 {
			return a
		}
		divisor := new(big.Int).GCD(nil, nil, a, b)
		return a.Abs(a.Quo(a.Mul(a, b), divisor))
	}))
	Register(ir.Abs, buildAbs)
	Register(ir.Greatest, extreme(1))
	Register(ir.Least, extreme(-1))
}

// defined fails where f makes a NaN of a number.
func defined(f func(float64) float64) func(float64) (float64, error) {
	return func(x float64) (float64, error) {
		if y := f(x); !math.IsNaN(y) || math.IsNaN(x) {
			return y, nil
		}
		return 0, errInputRange
	}
}

// withinRange fails if a result that should be finite and not zero is either.
func withinRange(y float64, ordinary bool) (float64, error) {
	switch {
	case ordinary && math.IsInf(y, 0):
		return 0, errFloatTooLarge
	case ordinary && y == 0:
		return 0, errFloatTooSmall
	}
	return y, nil
}

func squareRoot(x float64) (float64, error) {
	if x < 0 {
		return 0, sqlstate.InvalidPowerArgument.Errorf("cannot take square root of a negative number")
	}
	return math.Sqrt(x), nil
}

// log10 is exact at the powers of ten, where math.Log10 is not, so that floor(log(1000)) is 3.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); math.Abs(whole) < 300 && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

func logarithm(f func(float64) float64) func(float64) (float64, error) {
	return func(x float64) (float64, error) {
		switch {
		case x == 0:
			return 0, sqlstate.InvalidLogarithmArgument.Errorf("cannot take logarithm of zero")
		case x < 0:
			return 0, sqlstate.InvalidLogarithmArgument.Errorf("cannot take logarithm of a negative number")
		}
		return f(x), nil
	}
}

func logBase(base, x float64) (float64, error) {
	if _, err := logarithm(math.Log)(min(base, x)); err != nil {
		return 0, err
	}
	if base == 1 {
		return 0, errDivideByZero
	}
	y := math.Log(x) / math.Log(base)
	if whole := math.Round(y); math.Pow(base, whole) == x {
		return whole, nil
	}
	return y, nil
}

func power(x, y float64) (float64, error) {
	switch {
	case x == 0 && y < 0:
		return 0, errZeroToNegative
	case x < 0 && math.Floor(y) != y && !math.IsNaN(y):
		return 0, errComplexPower
	}
	return withinRange(math.Pow(x, y), x != 0 && !math.IsInf(x, 0) && !math.IsInf(y, 0))
}

func widthBucket(args []*vector.Vector, i int) (int64, bool, error) {
	x, low, high, count := At[float64](args[0], i), At[float64](args[1], i), At[float64](args[2], i), At[int64](args[3], i)
	if count <= 0 || count >= math.MaxInt32 || math.IsNaN(x) || math.IsNaN(low-high) || math.IsInf(low-high, 0) || low == high {
		return 0, false, errWidthBucket
	}
	if low > high {
		x, low, high = -x, -low, -high
	}
	switch {
	case x < low:
		return 0, true, nil
	case x >= high:
		return count + 1, true, nil
	}
	return min(int64(float64(count)*(x-low)/(high-low)), count-1) + 1, true, nil
}

func ofIntegers(f func(a, b *big.Int) *big.Int) Builder {
	return func(c *ir.Call) (Func, error) {
		return exactRows(c.Type(), func(args []*vector.Vector) func(int) (vector.Wide, error) {
			return func(i int) (vector.Wide, error) {
				w, _ := fromBig(f(big.NewInt(At[int64](args[0], i)), big.NewInt(At[int64](args[1], i)))) // at most 126 bits
				return w, nil
			}
		}), nil
	}
}

func buildAbs(c *ir.Call) (Func, error) {
	if c.Type().Kind.IsFloat() {
		return Map(math.Abs), nil
	}
	if c.Type().Kind == ir.Numeric {
		return Map(vector.Number.Abs), nil
	}
	var scratch vector.Vector
	return exactRows(c.Type(), func(args []*vector.Vector) func(int) (vector.Wide, error) {
		values := asWides(args[0], &scratch)
		return func(i int) (vector.Wide, error) { return values[i].Abs(), nil }
	}), nil
}

// extreme builds greatest, or least with a negative direction.
func extreme(direction int) Builder {
	return func(*ir.Call) (Func, error) {
		var better []int32
		var chosen vector.Vector
		return func(out *vector.Vector, args []*vector.Vector, n int) error {
			out.Gather(args[0], vector.All(n))
			out.Const, out.Dict = false, nil
			for _, a := range args[1:] {
				compare := vector.Comparer(a, out)
				better = better[:0]
				for _, i := range vector.All(n) {
					if !a.IsNull(int(i)) && (out.IsNull(int(i)) || compare(i, i)*direction > 0) {
						better = append(better, i)
						if out.HasNulls() {
							out.Nulls[i] = false
						}
					}
				}
				chosen.Gather(a, better)
				out.Scatter(&chosen, better)
			}
			return nil
		}, nil
	}
}
