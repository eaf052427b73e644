package pgnumeric

import (
	"github.com/cockroachdb/apd/v3"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// exact never rounds, and gives NaN for what has no result.
var exact = apd.Context{MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent}

var errDivideByZero = sqlstate.DivisionByZero.Errorf("division by zero")

// Add returns x + y.
func (x Number) Add(y Number) (Number, error) {
	var sum Number
	if _, err := exact.Add(&sum.d, &x.d, &y.d); err != nil {
		return Number{}, errOverflow
	}
	return sum.checked()
}

// Sub returns x - y.
func (x Number) Sub(y Number) (Number, error) { return x.Add(y.Neg()) }

// Mul returns x × y.
func (x Number) Mul(y Number) (Number, error) {
	var product Number
	if _, err := exact.Mul(&product.d, &x.d, &y.d); err != nil {
		return Number{}, errOverflow
	}
	return product.checked()
}

// Neg returns -x.
func (x Number) Neg() Number {
	x.d.Negative = x.Sign() > 0 && !x.IsNaN()
	return x
}

// Abs returns the size of x.
func (x Number) Abs() Number {
	x.d.Negative = false
	return x
}

// Div returns x ÷ y, rounded to at least 16 digits.
func (x Number) Div(y Number) (Number, error) {
	switch {
	case y.Sign() == 0 && !x.IsNaN():
		return Number{}, errDivideByZero
	case x.IsFinite() && !y.IsFinite() && !y.IsNaN():
		return Number{}, nil
	case !y.IsFinite():
		return nan, nil
	case !x.IsFinite():
		return x.Mul(y)
	}
	xWeight, xFirst := x.leadingGroup()
	yWeight, yFirst := y.leadingGroup()
	weight := xWeight - yWeight
	if xFirst <= yFirst {
		weight--
	}
	return x.over(y, scaleFor(groupDigits*weight, x, y), HalfAway).checked()
}

// Mod returns what is left of x after taking out y a whole number of times.
func (x Number) Mod(y Number) (Number, error) {
	switch {
	case y.Sign() == 0 && !x.IsNaN():
		return Number{}, errDivideByZero
	case !x.IsFinite() || y.IsNaN():
		return nan, nil
	case !y.IsFinite():
		return x, nil
	}
	taken, err := x.over(y, 0, TowardZero).Mul(y)
	if err != nil {
		return Number{}, err
	}
	return x.Sub(taken)
}

// groupDigits is how many digits PostgreSQL stores together. It judges a result's size by such groups.
const groupDigits = 4

// leadingGroup returns the place of x's first group, counted from the point, and that group's value.
func (x Number) leadingGroup() (weight int, first int64) {
	weight = int(pgtime.FloorDiv(int64(x.exponent()), groupDigits))
	var group apd.BigInt
	if below := groupDigits*weight + x.Scale(); below >= 0 {
		group.Quo(&x.d.Coeff, powerOfTen(below))
	} else {
		group.Mul(&x.d.Coeff, powerOfTen(-below))
	}
	return weight, group.Int64()
}

// scaleFor returns the decimal places of a result near 10^exponent, which has no fewer than its operands.
func scaleFor(exponent int, operands ...Number) int {
	scale := max(leastDigits-exponent, 0)
	for _, x := range operands {
		scale = max(scale, x.Scale())
	}
	return min(scale, maxScale)
}

// Rounding says where a number goes that lies between two results.
type Rounding = apd.Rounder

// The roundings of round, trunc, floor and ceil.
const (
	HalfAway   = apd.RoundHalfUp
	TowardZero = apd.RoundDown
	Downward   = apd.RoundFloor
	Upward     = apd.RoundCeiling
)

// Round returns x with that many decimal places, or a multiple of a power of ten if they are negative.
func (x Number) Round(places int, rounding Rounding) Number {
	if !x.IsFinite() {
		return x
	}
	return x.over(FromScaled(1, 0), max(-maxDigits, min(places, 2*maxScale)), rounding)
}

// over divides finite numbers to that many places.
func (x Number) over(y Number, places int, rounding Rounding) Number {
	var above, below, rest apd.BigInt
	shift := places + y.Scale() - x.Scale()
	above.Mul(&x.d.Coeff, powerOfTen(max(shift, 0)))
	below.Mul(&y.d.Coeff, powerOfTen(max(-shift, 0)))
	negative := x.d.Negative != y.d.Negative

	var q Number
	q.d.Coeff.QuoRem(&above, &below, &rest)
	if rest.Sign() != 0 && rounding.ShouldAddOne(&q.d.Coeff, negative, rest.Lsh(&rest, 1).Cmp(&below)) {
		q.d.Coeff.Add(&q.d.Coeff, powerOfTen(0))
	}
	if places < 0 {
		q.d.Coeff.Mul(&q.d.Coeff, powerOfTen(-places))
	}
	q.d.Exponent = int32(-max(places, 0))
	q.d.Negative = negative && q.d.Coeff.Sign() != 0
	return q
}

var smallPowers = func() (powers [64]*apd.BigInt) {
	for n := range powers {
		powers[n] = new(apd.BigInt).SetMathBigInt(pgtext.PowerOfTen(n))
	}
	return powers
}()

// powerOfTen returns 10^n, which the caller only reads.
func powerOfTen(n int) *apd.BigInt {
	if n < len(smallPowers) {
		return smallPowers[n]
	}
	return new(apd.BigInt).SetMathBigInt(pgtext.PowerOfTen(n))
}
