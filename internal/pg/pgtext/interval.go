package pgtext

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// FormatInterval writes an interval like 1 year 2 mons -3 days +04:05:06.5.
func FormatInterval(v pgtime.Interval) string {
	var parts []string
	plus := "" // a positive part that follows a negative one shows its sign
	add := func(negative bool, magnitude string) {
		sign := plus
		if plus = ""; negative {
			sign, plus = "-", "+"
		}
		parts = append(parts, sign+magnitude)
	}
	for i, n := range []int64{int64(v.Months / 12), int64(v.Months % 12), int64(v.Days)} {
		unit := []string{"year", "mon", "day"}[i]
		if n != 1 {
			unit += "s"
		}
		if n != 0 {
			add(n < 0, fmt.Sprintf("%d %s", max(n, -n), unit))
		}
	}
	if micros := max(v.Micros, -v.Micros); micros != 0 || len(parts) == 0 {
		add(v.Micros < 0, fmt.Sprintf("%02d", micros/pgtime.Hour)+pgtime.Civil(micros).Format(":04:05.999999"))
	}
	return strings.Join(parts, " ")
}

const amount = `([+-]?(?:\d+\.?\d*|\.\d+))`

var (
	clockPart     = regexp.MustCompile(`^([+-]?)(\d+):(\d\d?)(?::(\d\d?))?(\.\d*)?`)
	yearMonthPart = regexp.MustCompile(`^([+-]?)(\d+)-(\d\d?)(?:\s|$)`)
	amountPart    = regexp.MustCompile(`^` + amount + `\s*([a-z]*)`)
	detachedSign  = regexp.MustCompile(`([+-])\s+`)
	isoInterval   = regexp.MustCompile(strings.ReplaceAll(`^P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?$`, "#", amount))
	isoUnits      = []pgtime.Unit{"year", "month", "week", "day", "hour", "minute", "second"}
)

// intervalSum adds up the parts of an interval. Floats hold them exactly within its range.
type intervalSum struct {
	months, days, micros float64
	seen                 map[pgtime.Unit]bool
	malformed            bool
}

func (s *intervalSum) add(number string, unit pgtime.Unit) {
	length, ok := unit.Length()
	s.malformed = s.malformed || !ok || s.seen[unit] || unit == "quarter"
	s.seen[unit] = true
	digits, fractional, _ := strings.Cut(number, ".")
	whole, _ := strconv.ParseFloat(digits, 64)
	fraction, _ := strconv.ParseFloat("0."+fractional, 64)
	if strings.HasPrefix(number, "-") {
		fraction = -fraction
	}
	s.months += whole * float64(length.Months)
	s.days += whole * float64(length.Days)
	s.micros += whole*float64(length.Micros) + math.RoundToEven(fraction*float64(length.Micros))
	if length.Months > 1 {
		s.months += math.RoundToEven(fraction * float64(length.Months))
		return
	}
	days, rest := math.Modf(fraction * float64(30*length.Months+length.Days))
	s.days += days
	s.micros += math.RoundToEven(rest * float64(pgtime.Day))
}

// part reads the part that text starts with, and returns its length.
func (s *intervalSum) part(text string, bare pgtime.Unit) int {
	if m := clockPart.FindStringSubmatch(text); m != nil {
		hours, minutes, seconds := m[2], m[3], m[4]
		if seconds == "" && m[5] != "" {
			hours, minutes, seconds = "0", hours, minutes
		}
		s.malformed = s.malformed || number(minutes) > 59 || number(seconds) > 60
		s.add(m[1]+hours, "hour")
		s.add(m[1]+minutes, "minute")
		s.add(m[1]+"0"+seconds+m[5], "second")
		return len(m[0])
	}
	if m := yearMonthPart.FindStringSubmatch(text); m != nil {
		s.malformed = s.malformed || number(m[3]) > 11
		s.add(m[1]+m[2], "year")
		s.add(m[1]+m[3], "month")
		return len(m[0])
	}
	m := amountPart.FindStringSubmatch(text)
	if m == nil {
		s.malformed = true
		return len(text)
	}
	unit, _ := pgtime.ParseUnit(m[2])
	switch rest := text[len(m[0]):]; {
	case m[2] != "":
	case rest == "":
		unit = bare
	case clockPart.MatchString(rest):
		unit = "day"
	}
	s.add(m[1], unit)
	return len(m[0])
}

// ParseInterval reads 1 day 02:00:00, 5m, 3 weeks ago, P1DT2H and the like. A number without a unit
// counts in bare, which is "second" unless the type says otherwise.
func ParseInterval(s string, bare pgtime.Unit) (pgtime.Interval, error) {
	sum, sign := intervalSum{seen: map[pgtime.Unit]bool{}}, int64(1)
	if m := isoInterval.FindStringSubmatch(s); m != nil {
		for i, unit := range isoUnits {
			if m[i+1] != "" {
				sum.add(m[i+1], unit)
			}
		}
	} else {
		text, ago := strings.CutSuffix(detachedSign.ReplaceAllString(strings.ToLower(trim(s)), "$1"), " ago")
		if ago {
			sign = -1
		}
		for text = strings.TrimLeft(text, "@ "); text != "" && !sum.malformed; {
			text = strings.TrimLeft(text[sum.part(text, bare):], ", \t\n")
		}
	}
	if sum.malformed || len(sum.seen) == 0 {
		return pgtime.Interval{}, invalid(sqlstate.InvalidDatetimeFormat, "interval", s)
	}
	clamped := func(f float64) int64 { return sign * int64(max(-1e18, min(f, 1e18))) }
	return pgtime.MakeInterval(clamped(sum.months), clamped(sum.days), clamped(sum.micros))
}
