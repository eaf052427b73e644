package vector

import (
	"cmp"
	"strings"
)

// CompareFloats orders floats as PostgreSQL does: -0 equals 0, and NaN equals itself and is greatest.
func CompareFloats(a, b float64) int {
	switch {
	case a < b:
		return -1
	case a > b:
		return 1
	case a == b:
		return 0
	}
	return Bit(a != a) - Bit(b != b)
}

// CompareWides orders two decimals of one scale.
func CompareWides(a, b Wide) int {
	if a.HighBits() != b.HighBits() {
		return cmp.Compare(a.HighBits(), b.HighBits())
	}
	return cmp.Compare(a.LowBits(), b.LowBits())
}

// Span reduces an interval to what it is compared by, with months of 30 days and days of 24 hours.
// The microseconds are less than a day and not negative.
func Span(v Interval) (days, micros int64) {
	const day = 24 * 3600 * 1e6
	days, micros = int64(v.Months)*30+int64(v.Days)+v.Micros/day, v.Micros%day
	if micros < 0 {
		return days - 1, micros + day
	}
	return days, micros
}

// CompareIntervals orders intervals by Span.
func CompareIntervals(a, b Interval) int {
	aDays, aMicros := Span(a)
	bDays, bMicros := Span(b)
	return cmp.Or(cmp.Compare(aDays, bDays), cmp.Compare(aMicros, bMicros))
}

// Comparer returns a function that orders a row of a against a row of b. It ignores NULLs, and is
// valid until either vector changes.
func Comparer(a, b *Vector) func(i, j int32) int {
	switch a.Kind() {
	case Bools:
		return comparer(a, b, func(x, y bool) int { return Bit(x) - Bit(y) })
	case Ints:
		x, y := Values[int64](a), Values[int64](b)
		return func(i, j int32) int { return Bit(x[i] > y[j]) - Bit(x[i] < y[j]) }
	case Floats:
		x, y := Values[float64](a), Values[float64](b)
		return func(i, j int32) int { return CompareFloats(x[i], y[j]) }
	case Wides:
		return comparer(a, b, CompareWides)
	case Numbers:
		return comparer(a, b, Number.Compare)
	case Texts:
		return comparer(a, b, strings.Compare)
	default:
		return comparer(a, b, CompareIntervals)
	}
}

func comparer[T Element](a, b *Vector, compare func(T, T) int) func(i, j int32) int {
	x, y := Values[T](a), Values[T](b)
	return func(i, j int32) int { return compare(x[i], y[j]) }
}
