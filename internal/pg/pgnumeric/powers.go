package pgnumeric

import (
	"math"

	"github.com/cockroachdb/apd/v3"
)

// The functions of this file take finite numbers within their domains. Each estimates the size of its
// result as PostgreSQL does, since that decides the result's scale.

// Sqrt returns the square root of x.
func (x Number) Sqrt() (Number, error) {
	weight, _ := x.leadingGroup()
	return x.SqrtTo(scaleFor((weight+1)*groupDigits/2-1, x)), nil
}

// SqrtTo returns the square root of x with that many decimal places.
func (x Number) SqrtTo(scale int) Number {
	square := x.over(FromScaled(1, 0), 2*(scale+1), TowardZero)
	root := Number{apd.Decimal{Exponent: int32(-scale - 1)}}
	root.d.Coeff.Sqrt(&square.d.Coeff)
	return root.Round(scale, HalfAway)
}

// Exp returns e to the power of x.
func (x Number) Exp() (Number, error) {
	size := x.Float() * math.Log10E
	return approximate(size, scaleFor(wholePart(size), x), func(c *apd.Context, out *apd.Decimal) (apd.Condition, error) {
		return c.Exp(out, &x.d)
	})
}

// Ln returns the natural logarithm of x.
func (x Number) Ln() (Number, error) {
	size := x.lnExponent()
	return approximate(float64(size), scaleFor(size, x), func(c *apd.Context, out *apd.Decimal) (apd.Condition, error) {
		return c.Ln(out, &x.d)
	})
}

// Log returns the logarithm of x to a base.
func Log(base, x Number) (Number, error) {
	if base.Compare(FromScaled(1, 0)) == 0 {
		return Number{}, errDivideByZero
	}
	size := x.lnExponent() - base.lnExponent()
	return approximate(float64(size), scaleFor(size, base, x), func(c *apd.Context, out *apd.Decimal) (apd.Condition, error) {
		var above, below apd.Decimal
		steps := apd.MakeErrDecimal(c)
		steps.Quo(out, steps.Ln(&above, &x.d), steps.Ln(&below, &base.d))
		return steps.Flags, steps.Err()
	})
}

// Pow returns x to the power of y.
func (x Number) Pow(y Number) (Number, error) {
	switch {
	case y.Sign() == 0:
		return FromScaled(1, 0).Round(scaleFor(0, x), HalfAway), nil
	case x.Sign() == 0:
		return x.Round(leastDigits, HalfAway), nil
	}
	unit := math.Pow10(min(8-x.Abs().lnExponent(), 300)) // the estimate has eight digits, which decide at a power of ten
	size := math.Round(math.Round(x.Abs().roughLn()*unit)*y.Float()) / unit * math.Log10E
	scale := scaleFor(wholePart(size), x, y)
	if y.IsWhole() && math.Abs(y.Float()) <= math.MaxInt32 {
		scale = scaleFor(0, x)
	}
	return approximate(size, scale, func(c *apd.Context, out *apd.Decimal) (apd.Condition, error) { return c.Pow(out, &x.d, &y.d) })
}

// IsWhole reports whether x has no fraction.
func (x Number) IsWhole() bool { return x.Round(0, TowardZero).Compare(x) == 0 }

func wholePart(f float64) int { return int(max(-maxDigits, min(f, maxDigits))) }

func (x Number) roughLn() float64 {
	if f := x.Float(); f > 0 && f <= math.MaxFloat64 {
		return math.Log(f)
	}
	return float64(x.exponent()) * math.Ln10
}

// lnExponent estimates the power of ten of ln(x)'s first digit.
func (x Number) lnExponent() int {
	if x.Compare(FromScaled(9, 1)) >= 0 && x.Compare(FromScaled(11, 1)) <= 0 {
		nearly, _ := x.Sub(FromScaled(1, 0)) // which is too small to overflow
		return nearly.exponent()
	}
	return int(math.Log10(math.Abs(x.roughLn())))
}

// approximate has apd compute a result near 10^size with digits to spare, and rounds it to the scale.
func approximate(size float64, scale int, compute func(c *apd.Context, out *apd.Decimal) (apd.Condition, error)) (Number, error) {
	const spare = 12
	switch {
	case !(size < maxScale): // more digits would take seconds
		return Number{}, errOverflow
	case size < float64(-scale-spare):
		return FromScaled(0, scale), nil
	}
	var result Number
	if _, err := compute(apd.BaseContext.WithPrecision(uint32(int(size)+scale+spare+1)), &result.d); err != nil {
		return Number{}, errOverflow
	}
	return result.Round(scale, HalfAway).checked()
}
