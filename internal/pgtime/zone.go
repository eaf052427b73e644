package pgtime

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // named zones must work in a container that has no zone files

	"github.com/asapd/asapd/internal/sqlstate"
)

// abbreviations are fixed offsets in minutes east, whatever the season.
var abbreviations = map[string]int{
	"z": 0, "zulu": 0, "utc": 0, "ut": 0, "gmt": 0, "wet": 0, "bst": 60, "cet": 60, "cest": 120,
	"eet": 120, "eest": 180, "msk": 180, "jst": 540, "kst": 540, "aest": 600, "aedt": 660,
	"est": -300, "edt": -240, "cst": -360, "cdt": -300, "mst": -420, "mdt": -360, "pst": -480, "pdt": -420,
}

var posixZone = regexp.MustCompile(`^(?i:utc|gmt)?([+-]?)(\d{1,2})(?::(\d\d))?$`)

// Zone finds a time zone by its IANA name, abbreviation, or POSIX offset (which counts west).
func Zone(name string) (*time.Location, error) {
	if minutes, ok := abbreviations[strings.ToLower(name)]; ok {
		return time.FixedZone(name, minutes*60), nil
	}
	if m := posixZone.FindStringSubmatch(name); m != nil {
		hours, _ := strconv.Atoi(m[2])
		minutes, _ := strconv.Atoi(m[3])
		west := hours*3600 + minutes*60
		if m[1] == "-" {
			west = -west
		}
		return time.FixedZone(name, -west), nil
	}
	if name != "" && name != "Local" {
		for _, spelling := range []string{name, capitalized(name)} {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, sqlstate.InvalidParameterValue.Errorf("time zone %q not recognized", name)
}

var zoneWord = regexp.MustCompile(`[a-z]+`)

func capitalized(name string) string {
	return zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(w string) string { return strings.ToUpper(w[:1]) + w[1:] })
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
