package pgnumeric

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// Number is a finite decimal, an infinity or NaN. The zero value is 0. A Number never changes, so it may be copied.
type Number struct {
	d apd.Decimal // its exponent is not positive, and neither zero nor NaN is negative
}

const (
	// maxDigits bounds the digits on either side of the point, and so the time that an operation takes.
	maxDigits = 4000
	// maxScale is the most decimal places of a result that has to be rounded.
	maxScale = 1000
	// leastDigits is how many digits such a result has at least.
	leastDigits = 16
)

var (
	nan         = Number{apd.Decimal{Form: apd.NaN}}
	errOverflow = sqlstate.NumericValueOutOfRange.Errorf("value overflows numeric format")
)

// FromScaled returns unscaled ÷ 10^scale.
func FromScaled(unscaled int64, scale int) Number {
	var x Number
	x.d.SetFinite(unscaled, int32(-scale))
	return x
}

// FromBig is FromScaled for any number of digits.
func FromBig(unscaled *big.Int, scale int) Number {
	x := Number{apd.Decimal{Negative: unscaled.Sign() < 0, Exponent: int32(-scale)}}
	x.d.Coeff.SetMathBigInt(unscaled)
	x.d.Coeff.Abs(&x.d.Coeff)
	return x
}

// FromFloat keeps the digits that a float of 32 or 64 bits is sure of.
func FromFloat(f float64, bits int) Number {
	sure := 15
	if bits == 32 {
		sure = 6
	}
	x, _ := Parse(strconv.FormatFloat(f, 'g', sure, 64)) // every float is a numeric
	return x
}

// Parse reads a number, NaN or an infinity.
func Parse(s string) (Number, error) {
	whole, fraction, _ := strings.Cut(s, ".")
	if unscaled, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil && whole != "" && len(fraction) < maxScale {
		return FromScaled(unscaled, len(fraction)), nil
	}
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "nan":
		return nan, nil
	case "inf", "+inf", "infinity", "+infinity":
		return Number{apd.Decimal{Form: apd.Infinite}}, nil
	case "-inf", "-infinity":
		return Number{apd.Decimal{Form: apd.Infinite, Negative: true}}, nil
	}
	unscaled, scale, err := pgtext.ParseDecimal(s)
	if err != nil {
		return Number{}, err
	}
	return FromBig(unscaled, scale).checked()
}

// checked restores what is promised of a Number after apd has computed it.
func (x Number) checked() (Number, error) {
	if x.IsNaN() {
		return nan, nil
	}
	x.d.Negative = x.Sign() < 0
	if x.IsFinite() && (x.Scale() > maxDigits || x.exponent() >= maxDigits) {
		return Number{}, errOverflow
	}
	return x, nil
}

// String writes the number with all of its decimal places.
func (x Number) String() string { return x.d.Text('f') }

// Key returns a text that equal numbers share.
func (x Number) Key() string {
	text := x.String()
	if x.Scale() == 0 {
		return text
	}
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

// Float returns the nearest double, which may be infinite.
func (x Number) Float() float64 {
	const exactDigits, exactPowers = 1 << 53, 22
	if x.IsFinite() && x.d.Coeff.IsInt64() && x.d.Coeff.Int64() < exactDigits && x.Scale() <= exactPowers {
		return float64(int64(x.Sign())*x.d.Coeff.Int64()) / math.Pow10(x.Scale())
	}
	f, _ := strconv.ParseFloat(x.String(), 64)
	return f
}

// Unscaled returns a finite number's digits without the point.
func (x Number) Unscaled() *big.Int {
	n := x.d.Coeff.MathBigInt()
	if x.d.Negative {
		n.Neg(n)
	}
	return n
}

// Scale returns the number of decimal places.
func (x Number) Scale() int { return int(-x.d.Exponent) }

// IsFinite reports whether x is neither infinite nor NaN.
func (x Number) IsFinite() bool { return x.d.Form == apd.Finite }

// IsBelowPower reports whether the size of x is less than 10^n.
func (x Number) IsBelowPower(n int) bool { return x.IsFinite() && (x.Sign() == 0 || x.exponent() < n) }

// IsNaN reports whether x is NaN.
func (x Number) IsNaN() bool { return x.d.Form == apd.NaN }

// Sign returns -1, 0 or 1. That of NaN is 1.
func (x Number) Sign() int { return x.d.Sign() }

// Compare orders numbers by value. NaN equals itself, and is above every other.
func (x Number) Compare(y Number) int {
	switch {
	case x.IsNaN() && y.IsNaN():
		return 0
	case x.IsNaN():
		return 1
	case y.IsNaN():
		return -1
	}
	return x.d.Cmp(&y.d)
}

// exponent returns the power of ten of the first digit, and 0 for zero.
func (x Number) exponent() int {
	if x.Sign() == 0 {
		return 0
	}
	return int(x.d.NumDigits()) - x.Scale() - 1
}
