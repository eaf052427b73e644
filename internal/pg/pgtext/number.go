package pgtext

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

const spaces = " \t\n\r\f\v"

func trim(s string) string { return strings.Trim(s, spaces) }

func invalid(code sqlstate.Code, kind, s string) error {
	return code.Errorf("invalid input syntax for type %s: %.200q", kind, s)
}

// ParseBool reads true, yes, on, 1, their opposites, and unambiguous prefixes of them.
func ParseBool(s string) (bool, error) {
	switch word := strings.ToLower(trim(s)); {
	case word == "":
	case word == "1", word == "on", strings.HasPrefix("true", word), strings.HasPrefix("yes", word):
		return true, nil
	case word == "0", word == "of", word == "off", strings.HasPrefix("false", word), strings.HasPrefix("no", word):
		return false, nil
	}
	return false, invalid(sqlstate.InvalidTextRepresentation, "boolean", s)
}

// ParseInt reads an integer of 16, 32 or 64 bits.
func ParseInt(s string, bits int) (int64, error) {
	text := trim(s)
	n, err := strconv.ParseInt(text, 10, bits)
	if errors.Is(err, strconv.ErrSyntax) {
		// Go's prefixes and underscores are PostgreSQL's, but for a bare leading zero, which is octal in Go.
		if digits := strings.TrimLeft(text, "+-"); len(digits) > 1 && (digits[0] != '0' || digits[1]|0x20 >= 'b' && digits[1] != '_') {
			n, err = strconv.ParseInt(text, 0, bits)
		}
	}
	if err == nil {
		return n, nil
	}
	kind := map[int]string{16: "smallint", 32: "integer", 64: "bigint"}[bits]
	if errors.Is(err, strconv.ErrRange) {
		return 0, sqlstate.NumericValueOutOfRange.Errorf("value %.200q is out of range for type %s", s, kind)
	}
	return 0, invalid(sqlstate.InvalidTextRepresentation, kind, s)
}

// ParseFloat reads a float of 32 or 64 bits, NaN or an infinity.
func ParseFloat(s string, bits int) (float64, error) {
	text, kind := trim(s), "double precision"
	if bits == 32 {
		kind = "real"
	}
	f, err := strconv.ParseFloat(text, bits)
	if errors.Is(err, strconv.ErrSyntax) || strings.Contains(text, "_") {
		return 0, invalid(sqlstate.InvalidTextRepresentation, kind, s)
	}
	if f == 0 {
		if mantissa, _, _ := strings.Cut(strings.ToLower(text), "e"); strings.ContainsAny(mantissa, "123456789") {
			err = strconv.ErrRange
		}
	}
	if err != nil {
		return 0, sqlstate.NumericValueOutOfRange.Errorf("%.200q is out of range for type %s", s, kind)
	}
	return f, nil
}

// FormatFloat writes the shortest text that reads back as the same float of 32 or 64 bits.
func FormatFloat(f float64, bits int) string {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	scientific := strconv.FormatFloat(f, 'e', -1, bits)
	exponent, _ := strconv.Atoi(scientific[strings.IndexByte(scientific, 'e')+1:])
	if exponent < -4 || exponent >= 15 || bits == 32 && exponent >= 6 {
		return scientific
	}
	return strconv.FormatFloat(f, 'f', -1, bits)
}

var decimalSyntax = regexp.MustCompile(`^([+-]?)(\d+(?:_\d+)*)?(?:\.(\d+(?:_\d+)*)?)?(?:[eE]([+-]?\d+))?$`)

// maxDecimalText bounds digits and exponent, far past what a decimal can hold.
const maxDecimalText = 8192

// ParseDecimal reads a number exactly: its value is unscaled ÷ 10^scale, and scale is not negative.
func ParseDecimal(s string) (unscaled *big.Int, scale int, err error) {
	m := decimalSyntax.FindStringSubmatch(trim(s))
	if m == nil || m[2]+m[3] == "" {
		if f, err := strconv.ParseFloat(trim(s), 64); err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
			return nil, 0, sqlstate.FeatureNotSupported.Errorf("a numeric with a declared precision cannot be %s", trim(s))
		}
		return nil, 0, invalid(sqlstate.InvalidTextRepresentation, "numeric", s)
	}
	exponent, _ := strconv.Atoi(m[4])
	if len(s) > maxDecimalText || exponent > maxDecimalText || exponent < -maxDecimalText {
		return nil, 0, sqlstate.NumericValueOutOfRange.Errorf("value overflows numeric format: %.200q", s)
	}
	fraction := strings.ReplaceAll(m[3], "_", "")
	unscaled, _ = new(big.Int).SetString(m[1]+strings.ReplaceAll(m[2], "_", "")+fraction, 10)
	scale = len(fraction) - exponent
	return Rescale(unscaled, scale, max(scale, 0)), max(scale, 0), nil
}

// PowerOfTen returns 10^n.
func PowerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// Rescale changes the number of decimal places, rounding half away from zero.
func Rescale(unscaled *big.Int, from, to int) *big.Int {
	if to >= from {
		return new(big.Int).Mul(unscaled, PowerOfTen(to-from))
	}
	divisor := PowerOfTen(from - to)
	half := new(big.Int).Rsh(divisor, 1)
	half.Mul(half, big.NewInt(int64(unscaled.Sign()))).Add(half, unscaled)
	return half.Quo(half, divisor)
}

// FormatDecimal writes unscaled ÷ 10^scale with all of its decimal places.
func FormatDecimal(unscaled *big.Int, scale int) string {
	digits, negative := strings.CutPrefix(unscaled.String(), "-")
	if scale > 0 {
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		digits = digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// ParseFixed reads a number as a numeric(precision, scale), and returns its unscaled digits.
func ParseFixed(s string, precision, scale int) (*big.Int, error) {
	unscaled, written, err := ParseDecimal(s)
	if err != nil {
		return nil, err
	}
	if unscaled = Rescale(unscaled, written, scale); unscaled.CmpAbs(PowerOfTen(precision)) >= 0 {
		return nil, sqlstate.NumericValueOutOfRange.Errorf("numeric field overflow: %.200s does not fit numeric(%d,%d)", trim(s), precision, scale)
	}
	return unscaled, nil
}

// ParseOID reads an identifier of the catalog, which has 32 bits and no sign.
func ParseOID(s string) (int64, error) {
	n, err := ParseInt(s, 64)
	if err == nil && n != int64(uint32(n)) {
		return 0, sqlstate.NumericValueOutOfRange.Errorf("value %q is out of range for type oid", s)
	}
	return n, err
}
