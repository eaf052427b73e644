package pgtext

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// Template is a compiled pattern of to_char, to_timestamp and to_date, such as YYYY-MM-DD HH24:MI.
type Template []templatePart

// templatePart is literal text, or a field with its modifiers.
type templatePart struct {
	text     string // the literal, or the field as it was spelled
	field    *templateField
	unpadded bool
	ordinal  string // "TH", "th" or empty
}

type templateField struct {
	name   string
	width  int
	number func(time.Time) int
	word   func(time.Time) string
}

func numberField(name string, width int, f func(time.Time) int) templateField {
	return templateField{name: name, width: width, number: f}
}

func wordField(name string, width int, f func(time.Time) string) templateField {
	return templateField{name: name, width: width, word: f}
}

func unitField(name string, width int, unit pgtime.Unit, modulus int) templateField {
	extract := unit.Extracter()
	return numberField(name, width, func(t time.Time) int {
		n := int(extract(pgtime.ToLocal(t.UnixMicro(), t.Location())))
		return max(n, -n) % modulus
	})
}

func layoutField(name string, width int, layout string) templateField {
	return wordField(name, width, func(t time.Time) string { return t.Format(layout) })
}

func fractionField(name string, digits int) templateField {
	divisor := int(PowerOfTen(9 - digits).Int64())
	return numberField(name, digits, func(t time.Time) int { return t.Nanosecond() / divisor })
}

func hour12(t time.Time) int      { return (t.Hour()+11)%12 + 1 }
func secondOfDay(t time.Time) int { return t.Hour()*3600 + t.Minute()*60 + t.Second() }
func dotted(s string) string      { return s[:1] + "." + s[1:] + "." }

func julianDay(t time.Time) int {
	const year1970 = 2440588
	return int(pgtime.FloorDiv(pgtime.ToLocal(t.UnixMicro(), t.Location()), pgtime.Day)) + year1970
}

func offsetMinutes(t time.Time) int {
	_, east := t.Zone()
	return max(east, -east) / 60 % 60
}

func eraName(t time.Time) string {
	if t.Year() <= 0 {
		return "BC"
	}
	return "AD"
}

// templateFields has a name before any that is a prefix of it.
var templateFields = func() []templateField {
	const whole = 1 << 30
	half := func(t time.Time) string { return dotted(t.Format("PM")) }
	return []templateField{
		numberField("HH24", 2, time.Time.Hour), numberField("HH12", 2, hour12), numberField("HH", 2, hour12),
		numberField("MI", 2, time.Time.Minute), numberField("SSSSS", 0, secondOfDay), numberField("SSSS", 0, secondOfDay),
		numberField("SS", 2, time.Time.Second), fractionField("MS", 3), fractionField("US", 6),
		fractionField("FF1", 1), fractionField("FF2", 2), fractionField("FF3", 3),
		fractionField("FF4", 4), fractionField("FF5", 5), fractionField("FF6", 6),
		layoutField("AM", 0, "PM"), layoutField("PM", 0, "PM"), wordField("A.M.", 0, half), wordField("P.M.", 0, half),
		wordField("AD", 0, eraName), wordField("BC", 0, eraName),
		unitField("YYYY", 4, "year", whole), unitField("YYY", 3, "year", 1000), unitField("YY", 2, "year", 100), unitField("Y", 1, "year", 10),
		unitField("IYYY", 4, "isoyear", whole), unitField("IYY", 3, "isoyear", 1000), unitField("IY", 2, "isoyear", 100),
		numberField("IDDD", 3, func(t time.Time) int { _, week := t.ISOWeek(); return (week-1)*7 + int(t.Weekday()+6)%7 + 1 }),
		unitField("IW", 2, "week", whole), unitField("ID", 1, "isodow", whole), unitField("I", 1, "isoyear", 10),
		layoutField("MONTH", 9, "January"), layoutField("MON", 0, "Jan"), unitField("MM", 2, "month", whole),
		layoutField("DAY", 9, "Monday"), layoutField("DY", 0, "Mon"),
		numberField("DDD", 3, time.Time.YearDay), numberField("DD", 2, time.Time.Day),
		numberField("D", 1, func(t time.Time) int { return int(t.Weekday()) + 1 }),
		numberField("WW", 2, func(t time.Time) int { return (t.YearDay() + 6) / 7 }),
		numberField("W", 1, func(t time.Time) int { return (t.Day() + 6) / 7 }),
		unitField("Q", 1, "quarter", whole), unitField("CC", 2, "century", whole),
		numberField("J", 0, julianDay),
		wordField("RM", 4, func(t time.Time) string { return strings.Fields("I II III IV V VI VII VIII IX X XI XII")[t.Month()-1] }),
		layoutField("TZH", 0, "-07"), numberField("TZM", 2, offsetMinutes), wordField("TZ", 0, pgtime.Abbreviation), wordField("OF", 0, FormatOffset),
	}
}()

// CompileTemplate splits a pattern into fields and literal text.
func CompileTemplate(pattern string) Template {
	var parts Template
	for pattern != "" {
		var part templatePart
		part, pattern = cutTemplatePart(pattern)
		parts = append(parts, part)
	}
	return parts
}

func cutTemplatePart(pattern string) (part templatePart, rest string) {
	if pattern[0] == '"' {
		part.text, rest, _ = strings.Cut(pattern[1:], `"`)
		return part, rest
	}
	if len(pattern) > 2 && (pattern[:2] == "FM" || pattern[:2] == "fm") {
		part.unpadded, pattern = true, pattern[2:]
	}
	for i, f := range templateFields {
		text := pattern[:min(len(pattern), len(f.name))]
		lower := strings.ToLower(f.name)
		isName := strings.HasPrefix(lower, "mon") || lower == "day" || lower == "dy"
		if text == f.name || text == lower || isName && text == f.name[:1]+lower[1:] {
			part.text, part.field, rest = text, &templateFields[i], pattern[len(text):]
			if strings.HasPrefix(rest, "TH") || strings.HasPrefix(rest, "th") {
				part.ordinal, rest = rest[:2], rest[2:]
			}
			return part, rest
		}
	}
	_, size := utf8.DecodeRuneInString(pattern)
	return templatePart{text: pattern[:size]}, pattern[size:]
}

// Format writes a timestamp as a zone's clocks show it.
func (tpl Template) Format(ts int64, zone *time.Location) string {
	t := time.UnixMicro(ts).In(zone)
	var b strings.Builder
	for _, p := range tpl {
		if p.field == nil {
			b.WriteString(p.text)
			continue
		}
		width := p.field.width
		if isFraction := strings.Contains("MS US FF1 FF2 FF3 FF4 FF5 FF6", p.field.name) && len(p.field.name) > 1; p.unpadded && !isFraction {
			width = 0
		}
		if p.field.number == nil {
			fmt.Fprintf(&b, "%-*s", width, likeCase(p.text, p.field.word(t)))
			continue
		}
		n := p.field.number(t)
		fmt.Fprintf(&b, "%0*d", width, n)
		if p.ordinal != "" {
			b.WriteString(likeCase(p.ordinal, ordinalSuffix(n)))
		}
	}
	return b.String()
}

// FormatInterval writes an interval that is not negative. Its hours do not wrap at a day.
func (tpl Template) FormatInterval(v pgtime.Interval) (string, error) {
	if v.Months < 0 || v.Days < 0 || v.Micros < 0 {
		return "", sqlstate.FeatureNotSupported.Errorf("to_char of a negative interval is not supported")
	}
	counts := map[string]int64{"YYYY": int64(v.Months / 12), "MM": int64(v.Months % 12), "DD": int64(v.Days), "HH24": v.Micros / pgtime.Hour}
	parts := slices.Clone(tpl)
	for i, p := range tpl {
		if p.field == nil || slices.Contains([]string{"HH", "HH12", "MI", "SS", "MS", "US"}, p.field.name) {
			continue
		}
		n, ok := counts[p.field.name]
		if !ok {
			return "", sqlstate.FeatureNotSupported.Errorf("the field %s is not supported for an interval", p.text)
		}
		parts[i].field = new(numberField(p.field.name, p.field.width, func(time.Time) int { return int(n) }))
	}
	return parts.Format(v.Micros, time.UTC), nil
}

func likeCase(model, word string) string {
	switch model {
	case strings.ToUpper(model):
		return strings.ToUpper(word)
	case strings.ToLower(model):
		return strings.ToLower(word)
	}
	return word
}

func ordinalSuffix(n int) string {
	if last := n % 10; last >= 1 && last <= 3 && n%100/10 != 1 {
		return []string{"st", "nd", "rd"}[last-1]
	}
	return "th"
}

// Parse reads a timestamp, in the zone unless it has TZH. A separator in the template matches any separator, or none.
func (tpl Template) Parse(s string, zone *time.Location) (int64, error) {
	found := map[string]string{"YYYY": "1", "MM": "1", "DD": "1"}
	rest := s
	for i, p := range tpl {
		if p.field == nil {
			beforeZone := i+1 < len(tpl) && strings.EqualFold(tpl[i+1].text, "TZH")
			for _, r := range p.text {
				if isSign := beforeZone && strings.HasPrefix(rest, "-"); rest != "" && !isSign && (isAlphanumeric(r) || !isAlphanumeric(rune(rest[0]))) {
					rest = rest[1:]
				}
			}
			continue
		}
		if rest = strings.TrimLeft(rest, " "); rest == "" {
			break
		}
		value := p.field.cut(rest, i+1 < len(tpl) && tpl[i+1].field != nil)
		if value == "" {
			return 0, sqlstate.InvalidDatetimeFormat.Errorf("invalid value %.20q for %q", rest, p.text)
		}
		if err := record(found, p.field.name, value); err != nil {
			return 0, err
		}
		rest = rest[min(len(rest), len(value)+len(p.ordinal)):]
	}
	text := fmt.Sprintf("%04d-%s-%s %d:%d:%d.%s%s", number(found["YYYY"]), found["MM"], found["DD"],
		number(found["HH24"]), number(found["MI"]), number(found["SS"]), found["US"]+"0", found["AM"])
	if found["TZH"] != "" {
		text += fmt.Sprintf(" %s:%02d", found["TZH"], number(found["TZM"]))
	}
	return ParseInstant(text, zone)
}

func isAlphanumeric(r rune) bool { return '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' }

// cut returns the field's text at the start of s. Digits run on unless another field follows at once.
func (f *templateField) cut(s string, fixed bool) string {
	characters := "0123456789"
	switch {
	case f.name == "TZH":
		return s[:min(3, len(s)-len(strings.TrimLeft(s, "+-"+characters)))]
	case f.word != nil:
		characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	}
	n := len(s) - len(strings.TrimLeft(s, characters))
	if fixed && f.number != nil {
		n = min(n, f.width)
	}
	return s[:n]
}

// record files a value under the one field of its kind that Parse reads.
func record(found map[string]string, field, value string) error {
	switch field {
	case "YYYY", "MM", "DD", "HH24", "MI", "SS", "US", "AM", "TZH", "TZM":
	case "YY":
		year := number(value)
		if year < 70 {
			year += 2000
		} else if year < 100 {
			year += 1900
		}
		field, value = "YYYY", strconv.FormatInt(year, 10)
	case "MON", "MONTH":
		field = "MM"
	case "HH", "HH12":
		if field = "HH24"; found["AM"] == "" {
			found["AM"] = "am"
		}
	case "PM":
		field = "AM"
	case "MS", "FF1", "FF2", "FF3", "FF4", "FF5", "FF6":
		field = "US"
	case "DAY", "DY", "D", "Q":
	default:
		return sqlstate.FeatureNotSupported.Errorf("the field %s is not supported for reading a time", field)
	}
	found[field] = value
	return nil
}
