package kernel

import (
	"math"
	"math/big"
	"strconv"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/ir"
)

// A roundingRule says what to add to a quotient that was cut toward zero, given the remainder's sign
// and whether it is half of the divisor or more.
type roundingRule func(sign int, half bool) int

func init() {
	Register(ir.Floor, buildRounding(math.Floor, func(sign int, _ bool) int { return min(sign, 0) }))
	Register(ir.Ceil, buildRounding(math.Ceil, func(sign int, _ bool) int { return max(sign, 0) }))
	Register(ir.Trunc, buildRounding(math.Trunc, func(int, bool) int { return 0 }))
	Register(ir.Round, buildRounding(math.RoundToEven, func(sign int, half bool) int { return sign * vector.Bit(half) }))
}

// maxPlaces is past the digits of any double or decimal.
const maxPlaces = 400

func placesAt(args []*vector.Vector, i int) int {
	return int(max(-maxPlaces, min(optionalAt(args, 1, i, int64(0)), maxPlaces)))
}

func buildRounding(ofDouble func(float64) float64, rule roundingRule) Builder {
	return func(c *ir.Call) (Func, error) {
		switch {
		case c.Type().Kind == ir.Decimal:
			return roundDecimals(int(c.Args[0].Type().Scale), c.Type(), rule), nil
		case len(c.Args) == 1:
			return Map(ofDouble), nil
		}
		return Rows(func(args []*vector.Vector, i int) (float64, bool, error) {
			x, err := roundDouble(At[float64](args[0], i), placesAt(args, i), rule)
			return x, true, err
		}), nil
	}
}

// roundDigits rounds unscaled ÷ 10^scale to that many places, and keeps the scale.
func roundDigits(unscaled *big.Int, scale, places int, rule roundingRule) *big.Int {
	if places >= scale {
		return unscaled
	}
	unit := pgtext.PowerOfTen(scale - places)
	quotient, rest := new(big.Int).QuoRem(unscaled, unit, new(big.Int))
	quotient.Add(quotient, big.NewInt(int64(rule(rest.Sign(), rest.Lsh(rest, 1).CmpAbs(unit) >= 0))))
	return quotient.Mul(quotient, unit)
}

func roundDecimals(scale int, to ir.Type, rule roundingRule) Func {
	var scratch vector.Vector
	return exactRows(to, func(args []*vector.Vector) func(int) (vector.Wide, error) {
		values := asWides(args[0], &scratch)
		return func(i int) (vector.Wide, error) {
			places := placesAt(args, i)
			if x, ok := narrowed(values[i]); ok && places == int(to.Scale) && places <= scale && scale-places <= vector.NarrowDigits {
				unit := int64(tens[scale-places].LowBits())
				rest := x % unit
				return widened(x/unit + int64(rule(vector.Bit(rest > 0)-vector.Bit(rest < 0), 2*max(rest, -rest) >= unit))), nil
			}
			w, ok := fromBig(pgtext.Rescale(roundDigits(values[i].BigInt(), scale, places, rule), scale, int(to.Scale)))
			if !ok {
				return w, errNumericTooWide
			}
			return w, nil
		}
	})
}

// sureDigits returns a finite double as the decimal that PostgreSQL would cast it to. A whole number
// keeps all its digits, since it may be a counter that was never a float in PostgreSQL.
func sureDigits(x float64) (unscaled *big.Int, scale int, err error) {
	if math.Abs(x) <= 1<<53 && x == math.Trunc(x) {
		return big.NewInt(int64(x)), 0, nil
	}
	return pgtext.ParseDecimal(strconv.FormatFloat(x, 'g', 15, 64))
}

func roundDouble(x float64, places int, rule roundingRule) (float64, error) {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return x, nil
	}
	unscaled, scale, err := sureDigits(x)
	if err != nil {
		return 0, err
	}
	return pgtext.ParseFloat(pgtext.FormatDecimal(roundDigits(unscaled, scale, places, rule), scale), 64)
}
