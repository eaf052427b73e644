package pgtime

import (
	"math"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// Interval keeps months, days and time apart, since none is a fixed number of the next.
type Interval struct {
	Months, Days int32
	Micros       int64
}

// maxMicros, about 292 years, is the time part that Arrow's nanoseconds can hold.
const maxMicros = math.MaxInt64 / 1000

var errIntervalRange = sqlstate.DatetimeFieldOverflow.Errorf("interval out of range")

// MakeInterval checks that each part fits.
func MakeInterval(months, days, micros int64) (Interval, error) {
	v := Interval{int32(months), int32(days), micros}
	if int64(v.Months) != months || int64(v.Days) != days || micros > maxMicros || micros < -maxMicros {
		return Interval{}, errIntervalRange
	}
	return v, nil
}

// Plus returns v + w.
func (v Interval) Plus(w Interval) (Interval, error) {
	return MakeInterval(int64(v.Months)+int64(w.Months), int64(v.Days)+int64(w.Days), v.Micros+w.Micros)
}

// Negated returns -v.
func (v Interval) Negated() (Interval, error) {
	return MakeInterval(-int64(v.Months), -int64(v.Days), -v.Micros)
}

// Times returns v × factor.
func (v Interval) Times(factor float64) (Interval, error) {
	return spill(float64(v.Months)*factor, float64(v.Days)*factor, float64(v.Micros)*factor)
}

// Over returns v ÷ divisor.
func (v Interval) Over(divisor float64) (Interval, error) {
	if divisor == 0 {
		return Interval{}, sqlstate.DivisionByZero.Errorf("division by zero")
	}
	return spill(float64(v.Months)/divisor, float64(v.Days)/divisor, float64(v.Micros)/divisor)
}

// spill passes the fraction of a month down as 30 days, and that of a day as 24 hours.
func spill(months, days, micros float64) (Interval, error) {
	if !(math.Abs(months) <= math.MaxInt32 && math.Abs(days) <= math.MaxInt32 && math.Abs(micros) <= maxMicros) {
		return Interval{}, errIntervalRange
	}
	sixPlaces := func(x float64) float64 { return math.RoundToEven(x*1e6) / 1e6 }
	wholeMonths, monthPart := math.Modf(months)
	wholeDays, dayPart := math.Modf(days)
	extraDays, extraPart := math.Modf(sixPlaces(monthPart * 30))
	seconds := sixPlaces((dayPart + extraPart) * 86400)
	carried := math.Trunc(seconds / 86400)
	seconds -= carried * 86400
	return MakeInterval(int64(wholeMonths), int64(wholeDays+extraDays+carried), int64(math.RoundToEven(micros+seconds*1e6)))
}

// JustifyHours turns each 24 hours into a day, and gives days and time one sign.
func (v Interval) JustifyHours() (Interval, error) {
	days, micros := carry(int64(v.Days), v.Micros, Day)
	return MakeInterval(int64(v.Months), days, micros)
}

// JustifyDays turns each 30 days into a month, and gives months and days one sign.
func (v Interval) JustifyDays() (Interval, error) {
	months, days := carry(int64(v.Months), int64(v.Days), 30)
	return MakeInterval(months, days, v.Micros)
}

// Justify does both, and gives all parts one sign.
func (v Interval) Justify() (Interval, error) {
	days, micros := carry(int64(v.Months)*30+int64(v.Days), v.Micros, Day)
	return MakeInterval(days/30, days%30, micros)
}

func carry(high, low, base int64) (int64, int64) {
	high, low = high+low/base, low%base
	switch {
	case high > 0 && low < 0:
		return high - 1, low + base
	case high < 0 && low > 0:
		return high + 1, low - base
	}
	return high, low
}
