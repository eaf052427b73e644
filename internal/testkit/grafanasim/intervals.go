package grafanasim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

const day = 24 * time.Hour

// roundIntervals are the intervals that Grafana picks from.
var roundIntervals = []time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 20 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 20 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// roundInterval returns the round interval that is nearest to a length.
func roundInterval(length time.Duration) time.Duration {
	nearest := roundIntervals[0]
	for _, interval := range roundIntervals {
		if (interval - length).Abs() < (nearest - length).Abs() {
			nearest = interval
		}
	}
	return nearest
}

// parseInterval reads an interval like "1m", ">1m" or "60". An empty one is 0.
func parseInterval(text string) (time.Duration, error) {
	text = strings.Trim(text, "<> ")
	if text == "" {
		return 0, nil
	}
	if seconds, err := strconv.Atoi(text); err == nil {
		return time.Duration(seconds) * time.Second, nil
	}
	length, err := model.ParseDuration(text)
	return time.Duration(length), err
}

// inOneUnit writes an interval in the largest unit that fits, and drops the rest: 75 s is "1m".
func inOneUnit(interval time.Duration) string {
	switch {
	case interval >= day:
		return fmt.Sprintf("%dd", interval/day)
	case interval >= time.Hour:
		return fmt.Sprintf("%dh", interval/time.Hour)
	case interval >= time.Minute:
		return fmt.Sprintf("%dm", interval/time.Minute)
	}
	return fmt.Sprintf("%ds", interval/time.Second)
}

// floorInZone returns the last multiple of a step, counted in the time's own zone, that is not after it.
func floorInZone(t time.Time, step time.Duration) time.Time {
	_, offsetSeconds := t.Zone()
	local := t.UnixMilli() + int64(offsetSeconds)*1000
	return time.UnixMilli(t.UnixMilli() - local%step.Milliseconds())
}

// unixSeconds writes a time as Prometheus's API takes it.
func unixSeconds(t time.Time) string {
	return strconv.FormatFloat(float64(t.UnixMilli())/1000, 'f', -1, 64)
}
