package pgtime

import (
	"strings"
	"time"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// Unit is the one spelling of a field of a timestamp or interval, such as "minute" or "dow".
type Unit string

var units = func() map[string]Unit {
	all := map[string]Unit{}
	for _, spellings := range []string{
		"microsecond microseconds microsecon us usec usecs usecond useconds",
		"millisecond milliseconds millisecon ms msec msecs msecond mseconds",
		"second seconds s sec secs", "minute minutes m min mins", "hour hours h hr hrs", "day days d",
		"week weeks w", "month months mon mons", "quarter qtr", "year years y yr yrs",
		"decade decades dec decs", "century centuries c cent", "millennium millennia mil mils",
		"epoch", "dow", "isodow", "doy", "isoyear", "timezone", "timezone_hour", "timezone_minute",
	} {
		words := strings.Fields(spellings)
		for _, w := range words {
			all[w] = Unit(words[0])
		}
	}
	return all
}()

// ParseUnit accepts PostgreSQL's plurals and abbreviations.
func ParseUnit(s string) (Unit, error) {
	if u, ok := units[strings.ToLower(s)]; ok {
		return u, nil
	}
	return "", sqlstate.InvalidParameterValue.Errorf("unit %q not recognized", s)
}

// Length returns one of the unit, if it is a span of time.
func (u Unit) Length() (Interval, bool) {
	v, ok := lengths[u]
	return v, ok
}

var lengths = map[Unit]Interval{
	"microsecond": {Micros: 1}, "millisecond": {Micros: 1000}, "second": {Micros: Second},
	"minute": {Micros: Minute}, "hour": {Micros: Hour}, "day": {Days: 1}, "week": {Days: 7},
	"month": {Months: 1}, "quarter": {Months: 3}, "year": {Months: 12},
	"decade": {Months: 120}, "century": {Months: 1200}, "millennium": {Months: 12000},
}

func (u Unit) unsupported(kind string) error {
	return sqlstate.FeatureNotSupported.Errorf("unit %q not supported for type %s", string(u), kind)
}

// Truncater returns the function that rounds a timestamp down to the unit.
func (u Unit) Truncater() (func(int64) int64, error) {
	length, ok := lengths[u]
	if !ok {
		return nil, u.unsupported("timestamp")
	}
	if length.Months == 0 {
		width := int64(length.Days)*Day + length.Micros
		return func(ts int64) int64 { return BucketOrigin + FloorDiv(ts-BucketOrigin, width)*width }, nil
	}
	n, first := int64(length.Months), int64(0)
	if n >= 1200 {
		first = 12 // centuries and millennia start in year 1
	}
	return func(ts int64) int64 {
		year, month, _ := Civil(ts).Date()
		months := first + FloorDiv(int64(year)*12+int64(month)-1-first, n)*n
		return midnight(0, time.Month(months+1), 1)
	}, nil
}

// TruncateInterval drops what is finer than the unit.
func (u Unit) TruncateInterval(v Interval) (Interval, error) {
	length, ok := lengths[u]
	switch {
	case !ok || u == "week":
		return v, u.unsupported("interval")
	case length.Months != 0:
		return Interval{Months: v.Months - v.Months%length.Months}, nil
	case length.Days != 0:
		return Interval{Months: v.Months, Days: v.Days}, nil
	}
	v.Micros -= v.Micros % length.Micros
	return v, nil
}

// Scale is the number of decimal places of the unit's field. Extracted fields are multiplied by ten
// to this power, so that they stay exact.
func (u Unit) Scale() int {
	switch u {
	case "epoch", "second":
		return 6
	case "millisecond":
		return 3
	}
	return 0
}

// Extracter returns the function that reads the unit's field of a timestamp.
func (u Unit) Extracter() func(int64) int64 {
	switch u {
	case "epoch":
		return func(ts int64) int64 { return ts }
	case "second", "millisecond", "microsecond":
		return func(ts int64) int64 { return TimeOfDay(ts) % Minute }
	case "minute":
		return func(ts int64) int64 { return TimeOfDay(ts) / Minute % 60 }
	case "hour":
		return func(ts int64) int64 { return TimeOfDay(ts) / Hour }
	case "timezone", "timezone_hour", "timezone_minute":
		return func(int64) int64 { return 0 }
	}
	field := dateFields[u]
	return func(ts int64) int64 { return int64(field(Civil(ts))) }
}

var dateFields = map[Unit]func(time.Time) int{
	"day":        time.Time.Day,
	"doy":        time.Time.YearDay,
	"dow":        func(t time.Time) int { return int(t.Weekday()) },
	"isodow":     func(t time.Time) int { return int(t.Weekday()+6)%7 + 1 },
	"week":       func(t time.Time) int { _, week := t.ISOWeek(); return week },
	"isoyear":    func(t time.Time) int { year, _ := t.ISOWeek(); return era(year, 1) },
	"month":      func(t time.Time) int { return int(t.Month()) },
	"quarter":    func(t time.Time) int { return (int(t.Month()) + 2) / 3 },
	"year":       func(t time.Time) int { return era(t.Year(), 1) },
	"decade":     func(t time.Time) int { return int(FloorDiv(int64(t.Year()), 10)) },
	"century":    func(t time.Time) int { return era(t.Year(), 100) },
	"millennium": func(t time.Time) int { return era(t.Year(), 1000) },
}

// era numbers spans of years from 1 upward, and from -1 downward: there is no year zero.
func era(year, span int) int {
	if year > 0 {
		return (year + span - 1) / span
	}
	return -((span - year) / span)
}

// ExtractInterval reads the unit's field of an interval.
func (u Unit) ExtractInterval(v Interval) (int64, error) {
	months := int64(v.Months)
	switch u {
	case "epoch":
		days := months%12*30 + int64(v.Days)
		if float64(max(months, -months))*31+float64(max(days, -days)) > MaxDate {
			return 0, errIntervalRange
		}
		return months/12*(365*Day+Day/4) + days*Day + v.Micros, nil
	case "second", "millisecond", "microsecond":
		return v.Micros % Minute, nil
	case "minute":
		return v.Micros / Minute % 60, nil
	case "hour":
		return v.Micros / Hour, nil
	case "day", "week":
		return int64(v.Days / lengths[u].Days), nil
	case "month":
		return months % 12, nil
	case "quarter":
		if months < 0 {
			return months%12/3 - 1, nil
		}
		return months%12/3 + 1, nil
	case "year", "decade", "century", "millennium":
		return months / int64(lengths[u].Months), nil
	}
	return 0, u.unsupported("interval")
}
