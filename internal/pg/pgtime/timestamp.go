package pgtime

import (
	"math"
	"time"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// Lengths in microseconds.
const (
	Second int64 = 1e6
	Minute       = 60 * Second
	Hour         = 60 * Minute
	Day          = 24 * Hour
)

// The range of dates, in days since 1970, starts where PostgreSQL's does, in 4714 BC. It ends
// early enough, in the year 200000, that the difference of two timestamps fits 64 bits.
const (
	MinDate = -2440588
	MaxDate = 72328972
)

var (
	errTimestampRange = sqlstate.DatetimeFieldOverflow.Errorf("timestamp out of range")
	errDateRange      = sqlstate.DatetimeFieldOverflow.Errorf("date out of range")
)

// Civil returns the calendar fields of a timestamp.
func Civil(ts int64) time.Time { return time.UnixMicro(ts).UTC() }

// FloorDiv divides by a positive b, rounding down.
func FloorDiv(a, b int64) int64 {
	if q := a / b; q*b > a {
		return q - 1
	}
	return a / b
}

// CheckDate returns days if it is within the range of dates.
func CheckDate(days int64) (int64, error) {
	if days < MinDate || days > MaxDate {
		return 0, errDateRange
	}
	return days, nil
}

// CheckTimestamp returns ts if it is within the range of timestamps.
func CheckTimestamp(ts int64) (int64, error) {
	if ts < MinDate*Day || ts >= (MaxDate+1)*Day {
		return 0, errTimestampRange
	}
	return ts, nil
}

// MakeDate returns the date with the given fields, where year 0 is 1 BC.
func MakeDate(year, month, day int64) (int64, error) {
	if year < -5000 || year > 300000 {
		return 0, errDateRange
	}
	if month < 1 || month > 12 || day < 1 || day > int64(daysIn(int(year), time.Month(month))) {
		return 0, sqlstate.DatetimeFieldOverflow.Errorf("date field value out of range: %d-%02d-%02d", year, month, day)
	}
	return CheckDate(midnight(int(year), time.Month(month), int(day)) / Day)
}

// FromEpoch converts seconds since 1970.
func FromEpoch(seconds float64) (int64, error) {
	if !(math.Abs(seconds) < 9e12) {
		return 0, errTimestampRange
	}
	// PostgreSQL counts from 2000, and rounds after it has shifted.
	const year2000 = 946684800
	return CheckTimestamp(int64(math.RoundToEven((seconds-year2000)*1e6)) + year2000*Second)
}

func midnight(year int, month time.Month, day int) int64 {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixMicro()
}

func daysIn(year int, month time.Month) int {
	return time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

// TimeOfDay returns the microseconds since midnight.
func TimeOfDay(ts int64) int64 { return ts - FloorDiv(ts, Day)*Day }

// Add adds the months, keeping the day within the new month, then the days and the time.
func Add(ts int64, v Interval) (int64, error) {
	const span = MaxDate - MinDate
	if v.Months > span/30 || v.Months < -span/30 || v.Days > span || v.Days < -span {
		return 0, errTimestampRange
	}
	if v.Months != 0 {
		year, month, day := Civil(ts).Date()
		month += time.Month(v.Months)
		date, err := CheckDate(time.Date(year, month, min(day, daysIn(year, month)), 0, 0, 0, 0, time.UTC).Unix() / 86400)
		if err != nil {
			return 0, errTimestampRange
		}
		ts = date*Day + TimeOfDay(ts)
	}
	// A sum that wraps around lands outside the range.
	ts, err := CheckTimestamp(ts + int64(v.Days)*Day)
	if err != nil {
		return 0, err
	}
	return CheckTimestamp(ts + v.Micros)
}

// Between returns a - b in days and time.
func Between(a, b int64) Interval {
	return Interval{Days: int32((a - b) / Day), Micros: (a - b) % Day}
}

// Age returns a - b in years, months, days and time.
func Age(a, b int64) Interval {
	if a < b {
		v := Age(b, a)
		return Interval{-v.Months, -v.Days, -v.Micros}
	}
	ay, am, ad := Civil(a).Date()
	by, bm, bd := Civil(b).Date()
	months, days, micros := (ay-by)*12+int(am-bm), ad-bd, TimeOfDay(a)-TimeOfDay(b)
	if micros < 0 {
		micros, days = micros+Day, days-1
	}
	if days < 0 {
		days, months = days+daysIn(by, bm), months-1
	}
	return Interval{int32(months), int32(days), micros}
}

// Bin returns the start of the bucket that holds ts, of those that are stride wide and meet at origin.
func Bin(stride Interval, ts, origin int64) (int64, error) {
	if stride.Months != 0 {
		return 0, sqlstate.FeatureNotSupported.Errorf("timestamps cannot be binned into intervals containing months or years")
	}
	if stride.Days > MaxDate || stride.Days < -MaxDate {
		return 0, errIntervalRange
	}
	width := int64(stride.Days)*Day + stride.Micros
	if width <= 0 {
		return 0, sqlstate.DatetimeFieldOverflow.Errorf("stride must be greater than zero")
	}
	return CheckTimestamp(origin + FloorDiv(ts-origin, width)*width)
}

// BucketOrigin is where TimescaleDB's buckets meet by default: 2000-01-03, a Monday.
const BucketOrigin = 10959 * Day

// Bucket is Bin, but also takes a width of whole months, counted from origin's month.
func Bucket(width Interval, ts, origin int64) (int64, error) {
	if width.Months == 0 {
		return Bin(width, ts, origin)
	}
	if width.Months < 0 || width.Days != 0 || width.Micros != 0 {
		return 0, sqlstate.InvalidParameterValue.Errorf("a bucket of months must be positive, without days or time")
	}
	monthOf := func(ts int64) int64 { t := Civil(ts); return int64(t.Year())*12 + int64(t.Month()) - 1 }
	first, n := monthOf(origin), int64(width.Months)
	month := first + FloorDiv(monthOf(ts)-first, n)*n
	year := FloorDiv(month, 12)
	date, err := MakeDate(year, month-year*12+1, 1)
	return date * Day, err
}
