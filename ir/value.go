package ir

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
)

// Value is one constant. Only the fields that its type uses are set.
type Value struct {
	Type Type
	Null bool
	// Int holds an integer, a boolean (0 or 1), a date (days since 1970), a timestamp, a time or an
	// interval's time part (microseconds), or the low 64 bits of a decimal's unscaled digits.
	Int          int64
	High         int64   // the high 64 bits of a decimal's unscaled digits, in two's complement
	Float        float64 // a float, or the double nearest to a numeric
	Text         string  // text, JSON, labels, an array, a numeric's digits, or a summary's bytes
	Months, Days int32   // an interval's calendar parts
}

// NullValue returns the NULL of a type.
func NullValue(t Type) Value { return Value{Type: t, Null: true} }

// BoolValue returns a boolean.
func BoolValue(b bool) Value {
	if b {
		return Value{Type: Bool.Type(), Int: 1}
	}
	return Value{Type: Bool.Type()}
}

// IntValue returns a bigint.
func IntValue(i int64) Value { return Value{Type: Int64.Type(), Int: i} }

// FloatValue returns a double.
func FloatValue(f float64) Value { return Value{Type: Float64.Type(), Float: f} }

// TextValue returns a text.
func TextValue(s string) Value { return Value{Type: Text.Type(), Text: s} }

// TimeValue returns a timestamptz.
func TimeValue(t time.Time) Value { return Value{Type: TimestampTZ.Type(), Int: t.UnixMicro()} }

// DurationValue returns an interval without calendar parts.
func DurationValue(d time.Duration) Value { return Value{Type: Interval.Type(), Int: d.Microseconds()} }

// IntervalValue returns an interval.
func IntervalValue(span pgtime.Interval) Value {
	return Value{Type: Interval.Type(), Months: span.Months, Days: span.Days, Int: span.Micros}
}

// DecimalValue returns the decimal of type t whose digits are unscaled, which must fit in 128 bits.
func DecimalValue(t Type, unscaled *big.Int) Value {
	low := new(big.Int).And(unscaled, new(big.Int).SetUint64(math.MaxUint64))
	return Value{Type: t, Int: int64(low.Uint64()), High: new(big.Int).Rsh(unscaled, 64).Int64()}
}

// NumericValue returns a numeric.
func NumericValue(x pgnumeric.Number) Value {
	return Value{Type: Numeric.Type(), Text: x.String(), Float: x.Float()}
}

// Number returns an integer, a decimal or a numeric as a number.
func (v Value) Number() pgnumeric.Number {
	switch v.Type.Kind {
	case Numeric:
		x, _ := pgnumeric.Parse(v.Text) // it was written by NumericValue, or is the zero Value
		return x
	case Decimal:
		return pgnumeric.FromBig(v.Unscaled(), int(v.Type.Scale))
	}
	return pgnumeric.FromScaled(v.Int, 0)
}

// Unscaled returns a decimal's digits without the point.
func (v Value) Unscaled() *big.Int {
	n := big.NewInt(v.High)
	return n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(uint64(v.Int)))
}

// Compare orders two values of one type, neither NULL, as PostgreSQL does: -0 equals +0, NaN
// equals itself and is above every number, and a month is 30 days.
func (v Value) Compare(w Value) int {
	switch v.Type.Kind {
	case Float32, Float64:
		return cmp.Compare(-w.Float, -v.Float) // cmp puts NaN first; mirrored, it comes last
	case Decimal:
		return cmp.Or(cmp.Compare(v.High, w.High), cmp.Compare(uint64(v.Int), uint64(w.Int)))
	case Numeric:
		return v.Number().Compare(w.Number())
	case Text, JSON, Labels, Summary, Array:
		return strings.Compare(v.Text, w.Text)
	case Interval:
		return v.span().Cmp(w.span())
	default:
		return cmp.Compare(v.Int, w.Int)
	}
}

func (v Value) span() *big.Int {
	n := big.NewInt(int64(v.Months)*30 + int64(v.Days))
	return n.Mul(n, big.NewInt(86400e6)).Add(n, big.NewInt(v.Int))
}

// String returns the value as plans print it.
func (v Value) String() string {
	if v.Null {
		return "NULL"
	}
	switch v.Type.Kind {
	case Bool:
		return strconv.FormatBool(v.Int != 0)
	case Float32, Float64:
		return strconv.FormatFloat(v.Float, 'g', -1, 64)
	case Decimal, Numeric:
		return v.Number().String()
	case Time:
		return "time '" + pgtext.FormatTime(v.Int) + "'"
	case Text, JSON, Labels, Array:
		return "'" + strings.ReplaceAll(v.Text, "'", "''") + "'"
	case Summary:
		return fmt.Sprintf("summary(%d bytes)", len(v.Text))
	case Date:
		return time.Unix(v.Int*86400, 0).UTC().Format("date '2006-01-02'")
	case Timestamp, TimestampTZ:
		return time.UnixMicro(v.Int).UTC().Format("timestamp '2006-01-02 15:04:05.999999'")
	case Interval:
		return "interval '" + v.intervalText() + "'"
	default:
		return strconv.FormatInt(v.Int, 10)
	}
}

func (v Value) intervalText() string {
	var parts []string
	if v.Months != 0 {
		parts = append(parts, fmt.Sprint(v.Months, " months"))
	}
	if v.Days != 0 {
		parts = append(parts, fmt.Sprint(v.Days, " days"))
	}
	if v.Int != 0 || parts == nil {
		parts = append(parts, strconv.FormatFloat(float64(v.Int)/1e6, 'f', -1, 64)+" seconds")
	}
	return strings.Join(parts, " ")
}
