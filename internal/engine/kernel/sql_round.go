package kernel

import (
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

func init() {
	Register(ir.Floor, buildRounding(math.Floor, pgnumeric.Downward, func(sign int, _ bool) int { return min(sign, 0) }))
	Register(ir.Ceil, buildRounding(math.Ceil, pgnumeric.Upward, func(sign int, _ bool) int { return max(sign, 0) }))
	Register(ir.Trunc, buildRounding(math.Trunc, pgnumeric.TowardZero, func(int, bool) int { return 0 }))
	Register(ir.Round, buildRounding(math.RoundToEven, pgnumeric.HalfAway, func(sign int, half bool) int { return sign * vector.Bit(half) }))
}

// A roundingRule rounds digits that fit 64 bits. It says what to add to a quotient that was cut toward
// zero, given the remainder's sign and whether it is half of the divisor or more.
type roundingRule func(sign int, half bool) int

func placesAt(args []*vector.Vector, i int) int {
	return int(max(math.MinInt32, min(optionalAt(args, 1, i, int64(0)), math.MaxInt32)))
}

func buildRounding(ofDouble func(float64) float64, rounding pgnumeric.Rounding, rule roundingRule) Builder {
	return func(c *ir.Call) (Func, error) {
		switch {
		case c.Type().Kind == ir.Decimal:
			return roundDecimals(int(c.Args[0].Type().Scale), c.Type(), rounding, rule), nil
		case c.Type().Kind == ir.Numeric:
			return Rows(func(args []*vector.Vector, i int) (vector.Number, bool, error) {
				return At[vector.Number](args[0], i).Round(placesAt(args, i), rounding), true, nil
			}), nil
		case len(c.Args) == 1:
			return Map(ofDouble), nil
		}
		return Rows(func(args []*vector.Vector, i int) (float64, bool, error) {
			x, err := pgtext.ParseFloat(sureDigits(At[float64](args[0], i)).Round(placesAt(args, i), rounding).String(), 64)
			return x, true, err
		}), nil
	}
}

func roundDecimals(scale int, to ir.Type, rounding pgnumeric.Rounding, rule roundingRule) Func {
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
			return fixedDigits(pgnumeric.FromBig(values[i].BigInt(), scale).Round(places, rounding), to)
		}
	})
}

// sureDigits returns a double as PostgreSQL would cast it, but a whole number keeps all its digits,
// since it may be a counter that was never a float in PostgreSQL.
func sureDigits(x float64) vector.Number {
	if math.Abs(x) <= 1<<53 && x == math.Trunc(x) {
		return pgnumeric.FromScaled(int64(x), 0)
	}
	return pgnumeric.FromFloat(x, 64)
}
