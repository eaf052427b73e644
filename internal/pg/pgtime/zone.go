package pgtime

import (
	_ "embed"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // named zones must work in a container that has no zone files

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

var (
	// zoneNames are those of the IANA database. Go finds one only in its own case, and cannot list them.
	//go:embed zone_names.txt
	zoneNames string
	// zoneAbbreviations are PostgreSQL's default set. Each is seconds east, or a zone if its meaning has changed.
	//go:embed zone_abbreviations.txt
	zoneAbbreviations string
)

var spellings = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for name := range strings.FieldsSeq(zoneNames) {
		all[strings.ToLower(name)] = name
	}
	return all
})

var abbreviations = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for entry := range strings.FieldsSeq(zoneAbbreviations) {
		name, meaning, _ := strings.Cut(entry, "=")
		all[name] = meaning
	}
	return all
})

// loadedZones spares a column of zone names a read of the database for each row.
var loadedZones sync.Map

// Zone finds the zone of AT TIME ZONE or of a literal. An abbreviation comes first, so MET has no summer time.
func Zone(name string) (*time.Location, error) {
	meaning, abbreviated := abbreviations()[strings.ToLower(name)]
	if !abbreviated {
		return SessionZone(name)
	}
	east, err := strconv.Atoi(meaning)
	if err != nil {
		return SessionZone(meaning)
	}
	return time.FixedZone(strings.ToUpper(name), east), nil
}

var posixZone = regexp.MustCompile(`^([A-Za-z]*|<[^<>]*>)([+-]?)(\d{1,2})(?::([0-5]?\d)(?::([0-5]?\d))?)?$`)

// SessionZone finds a zone by its IANA name in any case, or by a POSIX offset, which counts west.
func SessionZone(name string) (*time.Location, error) {
	spelling, listed := spellings()[strings.ToLower(strings.TrimPrefix(name, ":"))]
	if !listed {
		if m := posixZone.FindStringSubmatch(name); m != nil {
			return fixedZone(m), nil
		}
		spelling = name
	}
	if zone, ok := loadedZones.Load(spelling); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(spelling)
	if err != nil || !listed && !strings.Contains(name, "/") { // Go takes "" and "Local" too
		return nil, sqlstate.InvalidParameterValue.Errorf("time zone %.100q not recognized", name)
	}
	if listed {
		loadedZones.Store(spelling, zone)
	}
	return zone, nil
}

func fixedZone(posix []string) *time.Location {
	east := 0
	for _, digits := range posix[3:] {
		n, _ := strconv.Atoi(digits)
		east = east*60 + n
	}
	if posix[2] != "-" {
		east = -east
	}
	return time.FixedZone(strings.ToUpper(posix[0]), east)
}

// ZoneName returns the name by which [Zone] finds a session's zone. POSIX's colon tells it from an abbreviation.
func ZoneName(zone *time.Location) string {
	if abbreviations()[strings.ToLower(zone.String())] != "" {
		return ":" + zone.String()
	}
	return zone.String()
}

// Abbreviation returns the short name of t's zone at that time.
func Abbreviation(t time.Time) string {
	name, _ := t.Zone()
	if m := posixZone.FindStringSubmatch(name); m != nil && name == t.Location().String() {
		return strings.Trim(m[1], "<>")
	}
	return name
}

// IsUTC reports whether a zone's clocks have always shown UTC.
func IsUTC(zone *time.Location) bool {
	t := time.Unix(0, 0).In(zone)
	start, end := t.ZoneBounds()
	_, east := t.Zone()
	return east == 0 && start.IsZero() && end.IsZero()
}

func offsetAt(ts int64, zone *time.Location) int64 {
	_, east := time.UnixMicro(ts).In(zone).Zone()
	return int64(east) * Second
}

// ToLocal returns what a clock in zone shows at the instant ts.
func ToLocal(ts int64, zone *time.Location) int64 { return ts + offsetAt(ts, zone) }

// FromLocal returns the instant at which a clock in zone shows local. A time that is shown twice is
// the later instant, and one that is skipped takes the offset from before the change.
func FromLocal(local int64, zone *time.Location) int64 {
	after := offsetAt(local+Day, zone)
	if offsetAt(local-after, zone) == after {
		return local - after
	}
	return local - offsetAt(local-Day, zone)
}

// AddIn is [Add] with the months and days of a zone's calendar, where a day may have 23 or 25 hours.
func AddIn(ts int64, v Interval, zone *time.Location) (int64, error) {
	for _, part := range []Interval{{Months: v.Months}, {Days: v.Days}} {
		if part == (Interval{}) {
			continue
		}
		local, err := Add(ToLocal(ts, zone), part)
		if err != nil {
			return 0, err
		}
		ts = FromLocal(local, zone)
	}
	return Add(ts, Interval{Micros: v.Micros})
}

// BucketIn is [Bucket] by the clocks of a zone, with the buckets moved by an offset. A bucket never starts
// after ts: one that the clocks jump into starts at the jump, and an hour that they show twice is two.
func BucketIn(width Interval, ts, origin int64, offset Interval, zone *time.Location) (int64, error) {
	local, err := shiftedBucket(width, ToLocal(ts, zone), ToLocal(origin, zone), offset)
	if err != nil {
		return 0, err
	}
	wholeDays := width.Months > 0 || int64(width.Days)+width.Micros/Day > 0
	for {
		start := local - offsetAt(ts, zone)
		since, _ := time.UnixMicro(ts).In(zone).ZoneBounds()
		jump := since.UnixMicro()
		if since.IsZero() || start > jump || start == jump && !wholeDays {
			return start, nil
		}
		ts = min(ts, jump) - 1
		before, err := shiftedBucket(width, ToLocal(ts, zone), ToLocal(origin, zone), offset)
		if err != nil || before != local {
			return jump, err
		}
	}
}

func shiftedBucket(width Interval, ts, origin int64, offset Interval) (int64, error) {
	back, err := offset.Negated()
	if err != nil {
		return 0, err
	}
	ts, err = Add(ts, back)
	if err != nil {
		return 0, err
	}
	start, err := Bucket(width, ts, origin)
	if err != nil {
		return 0, err
	}
	return Add(start, offset)
}
