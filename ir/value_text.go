package ir

import (
	"cmp"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
)

// ParseValue reads a value of type t from PostgreSQL's text form. A timestamptz is in the given zone unless it names its own.
func ParseValue(s string, t Type, zone *time.Location) (v Value, err error) {
	v.Type = t
	switch t.Kind {
	case Bool:
		b, err := pgtext.ParseBool(s)
		return BoolValue(b), err
	case OID:
		v.Int, err = pgtext.ParseOID(s)
	case Int16, Int32, Int64:
		v.Int, err = pgtext.ParseInt(s, 16<<(t.Kind-Int16))
	case Float32, Float64:
		v.Float, err = pgtext.ParseFloat(s, 32<<(t.Kind-Float32))
	case Decimal:
		unscaled, err := pgtext.ParseFixed(s, int(t.Precision), int(t.Scale))
		if err != nil {
			return v, err
		}
		return DecimalValue(t, unscaled), nil
	case Numeric:
		x, err := pgnumeric.Parse(s)
		return NumericValue(x), err
	case JSON:
		v.Text, err = pgtext.NormalJSON(s)
	case Time:
		v.Int, err = pgtext.ParseTime(s)
	case Array:
		items, err := parseItems(s, t.Element.Type(), zone)
		return ArrayValue(t, items), err
	case Date:
		v.Int, err = pgtext.ParseDate(s)
	case Timestamp:
		v.Int, err = pgtext.ParseTimestamp(s)
	case TimestampTZ:
		v.Int, err = pgtext.ParseInstant(s, zone)
	case Interval:
		span, err := pgtext.ParseInterval(s, "second")
		return IntervalValue(span), err
	default:
		v.Text = s
	}
	return v, err
}

// Format returns the value as a cast to text does in a session of that zone. NULL gives nothing.
func (v Value) Format(zone *time.Location) string {
	if v.Null {
		return ""
	}
	switch v.Type.Kind {
	case Bool:
		return strconv.FormatBool(v.Int != 0)
	case Float32:
		return pgtext.FormatFloat(v.Float, 32)
	case Float64:
		return pgtext.FormatFloat(v.Float, 64)
	case Decimal:
		return pgtext.FormatDecimal(v.Unscaled(), int(v.Type.Scale))
	case Numeric:
		return cmp.Or(v.Text, "0")
	case Text, JSON, Labels:
		return v.Text
	case Summary:
		return `\x` + hex.EncodeToString([]byte(v.Text))
	case Time:
		return pgtext.FormatTime(v.Int)
	case Array:
		if v.Type.Element == TimestampTZ {
			return formatItems(v.Items(), zone)
		}
		return cmp.Or(v.Text, "{}")
	case Date:
		return pgtext.FormatDate(v.Int)
	case Timestamp:
		return pgtext.FormatTimestamp(v.Int)
	case TimestampTZ:
		return pgtext.FormatInstant(v.Int, zone)
	case Interval:
		return pgtext.FormatInterval(pgtime.Interval{Months: v.Months, Days: v.Days, Micros: v.Int})
	}
	return strconv.FormatInt(v.Int, 10)
}

// Output is Format for a client or an array, where a boolean is t or f.
func (v Value) Output(zone *time.Location) string {
	if v.Type.Kind == Bool && !v.Null {
		return v.Format(zone)[:1]
	}
	return v.Format(zone)
}
