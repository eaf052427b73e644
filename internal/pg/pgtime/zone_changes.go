package pgtime

import (
	"sync"
	"time"
)

// Change is a moment at which a zone's clocks move, with their offsets on both sides. All are in microseconds.
type Change struct{ At, Before, After int64 }

// zoneChanges holds the changes of each zone that has any, by its name.
var zoneChanges sync.Map

// Changes lists a zone's changes in order, up to the year 2100. Later ones follow the same yearly rule.
func Changes(zone *time.Location) []Change {
	first, last := time.Date(1800, 1, 1, 0, 0, 0, 0, zone), time.Date(2100, 1, 1, 0, 0, 0, 0, zone)
	if _, end := first.ZoneBounds(); end.IsZero() {
		return nil
	}
	if known, ok := zoneChanges.Load(zone.String()); ok {
		return known.([]Change)
	}
	var all []Change
	for t := first; t.Before(last); {
		_, end := t.ZoneBounds()
		if end.IsZero() {
			break
		}
		if !end.After(t) { // Go ends a leap year's last stretch a day early
			end = t.Add(24 * time.Hour)
		}
		change := Change{end.UnixMicro(), offsetAt(t.UnixMicro(), zone), offsetAt(end.UnixMicro(), zone)}
		if change.Before != change.After {
			all = append(all, change)
		}
		t = end
	}
	zoneChanges.Store(zone.String(), all)
	return all
}
