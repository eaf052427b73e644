package pgtext

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// FormatDate writes days since 1970 as 2026-03-01.
func FormatDate(days int64) string {
	date, era := formatDate(pgtime.Civil(days * pgtime.Day))
	return date + era
}

func formatDate(t time.Time) (date, era string) {
	year, month, day := t.Date()
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	return fmt.Sprintf("%04d-%02d-%02d", year, month, day), era
}

// FormatTimestamp writes microseconds since 1970 as 2026-03-01 12:00:00.5.
func FormatTimestamp(ts int64) string { return formatMoment(pgtime.Civil(ts), "") }

// FormatInstant writes a timestamptz as a zone's clocks show it, followed by their offset.
func FormatInstant(ts int64, zone *time.Location) string {
	t := time.UnixMicro(ts).In(zone)
	return formatMoment(t, FormatOffset(t))
}

func formatMoment(t time.Time, offset string) string {
	date, era := formatDate(t)
	return date + t.Format(" 15:04:05.999999") + offset + era
}

// FormatOffset writes +01, +05:30 or +00:09:21.
func FormatOffset(t time.Time) string {
	return strings.TrimSuffix(strings.TrimSuffix(t.Format("-07:00:00"), ":00"), ":00")
}

var (
	// dateSpellings name their groups y, m and d.
	dateSpellings = []*regexp.Regexp{
		regexp.MustCompile(`^(?P<y>\d{3,6})[-/.](?P<m>\d\d?|[a-z]{3,9})[-/.](?P<d>\d\d?)`),
		regexp.MustCompile(`^(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)`),
		regexp.MustCompile(`^(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.](?P<y>\d{4})`),
		regexp.MustCompile(`^(?P<m>[a-z]{3,9})[- ]+(?P<d>\d\d?)[-, ]+(?P<y>\d{4})`),
		regexp.MustCompile(`^(?P<d>\d\d?)[- ]+(?P<m>[a-z]{3,9})[-, ]+(?P<y>\d{4})`),
	}
	weekdayPrefix = regexp.MustCompile(`^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+`)
	clockSyntax   = regexp.MustCompile(`^(?:t|,?\s+)(?:(\d\d?):(\d\d?)(?::(\d\d?)(\.\d*)?)?|(\d\d)(\d\d)(\d\d)(\.\d*)?)\s*(am\b|pm\b)?`)
	offsetSyntax  = regexp.MustCompile(`^([+-])(\d\d?)(?::?(\d\d))?(?::(\d\d))?$`)
)

// ParseDate reads a date, ignoring a time and zone after it.
func ParseDate(s string) (int64, error) {
	m, err := parseMoment(s, "date")
	return m.days, err
}

// ParseTimestamp reads a date with an optional time, ignoring a zone after them.
func ParseTimestamp(s string) (int64, error) {
	m, err := parseMoment(s, "timestamp")
	if err != nil {
		return 0, err
	}
	return pgtime.CheckTimestamp(m.days*pgtime.Day + m.micros)
}

// ParseInstant reads a timestamptz, which is in the given zone unless it names its own.
func ParseInstant(s string, zone *time.Location) (int64, error) {
	// Most text is RFC 3339, which the standard library reads without a regular expression.
	if t, err := time.Parse(time.RFC3339Nano, s); err == nil && t.Nanosecond()%1000 == 0 && t.Year() > 0 && !strings.Contains(s, ",") {
		return t.UnixMicro(), nil
	}
	m, err := parseMoment(s, "timestamp")
	if err != nil {
		return 0, err
	}
	return pgtime.CheckTimestamp(pgtime.FromLocal(m.days*pgtime.Day+m.micros, cmp.Or(m.zone, zone)))
}

// FormatTime writes microseconds since midnight as 12:00:00.5.
func FormatTime(micros int64) string { return FormatInterval(pgtime.Interval{Micros: micros}) }

// ParseTime reads a time of day, ignoring a date before it and a zone after it.
func ParseTime(s string) (int64, error) {
	text := trim(s)
	if clockSyntax.MatchString(" " + text) {
		text = "2000-01-01 " + text
	}
	m, err := parseMoment(text, "time")
	switch {
	case sqlstate.Of(err, "") == sqlstate.DatetimeFieldOverflow:
		return 0, sqlstate.DatetimeFieldOverflow.Errorf("date/time field value out of range: %.200q", s)
	case err != nil || !m.hasClock:
		return 0, invalid(sqlstate.InvalidDatetimeFormat, "time", s)
	}
	return m.micros, nil
}

// IsLocalTime reports whether s is a timestamp that names no zone.
func IsLocalTime(s string) bool {
	m, err := parseMoment(s, "timestamp")
	return err == nil && m.zone == nil
}

type moment struct {
	days, micros int64
	hasClock     bool
	zone         *time.Location // nil if none is named
}

func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func parseMoment(s, kind string) (m moment, err error) {
	text := strings.ToLower(trim(s))
	switch text {
	case "epoch":
		return moment{zone: time.UTC}, nil
	case "infinity", "+infinity", "-infinity", "now", "today", "yesterday", "tomorrow":
		return m, sqlstate.FeatureNotSupported.Errorf("the %s %q is not supported: use now() or a fixed time", kind, text)
	}
	text, bc := strings.CutSuffix(strings.TrimSuffix(text, " ad"), " bc")
	year, month, day, rest := cutDate(weekdayPrefix.ReplaceAllString(text, ""))
	if month < 0 {
		return m, invalid(sqlstate.InvalidDatetimeFormat, kind, s)
	}
	valid := year != 0
	if bc {
		year = 1 - year
	}
	if c := clockSyntax.FindStringSubmatch(rest); c != nil {
		m.hasClock = true
		var ok bool
		m.micros, ok = clockMicros(number(c[1]+c[5]), number(c[2]+c[6]), number(c[3]+c[7]), c[4]+c[8], c[9])
		valid, rest = valid && ok, rest[len(c[0]):]
	}
	if m.zone, err = parseZone(trim(rest)); err != nil {
		return m, invalid(sqlstate.InvalidDatetimeFormat, kind, s)
	}
	if m.days, err = pgtime.MakeDate(year, month, day); err != nil || !valid {
		return m, sqlstate.DatetimeFieldOverflow.Errorf("date/time field value out of range: %.200q", s)
	}
	return m, nil
}

// cutDate gives a negative month where text starts with no date.
func cutDate(text string) (year, month, day int64, rest string) {
	for _, spelling := range dateSpellings {
		if m := spelling.FindStringSubmatch(text); m != nil {
			group := func(name string) string { return m[spelling.SubexpIndex(name)] }
			return number(group("y")), monthNumber(group("m")), number(group("d")), text[len(m[0]):]
		}
	}
	return 0, -1, 0, ""
}

func monthNumber(word string) int64 {
	if word[0] <= '9' {
		return number(word)
	}
	for m := time.January; m <= time.December; m++ {
		if name := strings.ToLower(m.String()); word == name || word == name[:3] || word == "sept" && m == time.September {
			return int64(m)
		}
	}
	return -1
}

func fractionMicros(fraction string) int64 {
	f, _ := strconv.ParseFloat("0"+fraction, 64)
	return int64(math.RoundToEven(f * 1e6))
}

func clockMicros(hour, minute, second int64, fraction, half string) (int64, bool) {
	if half != "" {
		if hour > 12 {
			return 0, false
		}
		if hour %= 12; half == "pm" {
			hour += 12
		}
	}
	micros := hour*pgtime.Hour + minute*pgtime.Minute + second*pgtime.Second + fractionMicros(fraction)
	return micros, minute < 60 && second <= 60 && micros <= pgtime.Day
}

func parseZone(text string) (*time.Location, error) {
	m := offsetSyntax.FindStringSubmatch(text)
	switch {
	case text == "":
		return nil, nil
	case m != nil && number(m[2]) <= 15 && number(m[3]) < 60:
		east := number(m[1]+"1") * (number(m[2])*3600 + number(m[3])*60 + number(m[4]))
		return time.FixedZone(text, int(east)), nil
	case text[0] < 'a':
		return nil, strconv.ErrSyntax
	}
	return pgtime.Zone(text)
}
