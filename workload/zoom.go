package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a dashboard's zone must be known in a container that has no zone files
)

// defaultScrapeInterval is the least step of a Prometheus data source in Grafana, unless it is set otherwise.
const defaultScrapeInterval = 15 * time.Second

// zoom is a panel's time range, and what Grafana derives from it.
type zoom struct {
	span, step time.Duration
	rate       time.Duration // $__rate_interval
}

// roundings are Grafana's steps, each with the longest interval that rounds to it.
var roundings = [][2]time.Duration{
	{time.Second, 1500 * time.Millisecond}, {2 * time.Second, 3500 * time.Millisecond}, {5 * time.Second, 7500 * time.Millisecond},
	{10 * time.Second, 12500 * time.Millisecond}, {15 * time.Second, 17500 * time.Millisecond}, {20 * time.Second, 25 * time.Second},
	{30 * time.Second, 45 * time.Second}, {time.Minute, 90 * time.Second}, {2 * time.Minute, 210 * time.Second}, {5 * time.Minute, 450 * time.Second},
	{10 * time.Minute, 750 * time.Second}, {15 * time.Minute, 1050 * time.Second}, {20 * time.Minute, 25 * time.Minute},
	{30 * time.Minute, 45 * time.Minute}, {time.Hour, 90 * time.Minute}, {2 * time.Hour, 150 * time.Minute}, {3 * time.Hour, 270 * time.Minute},
	{6 * time.Hour, 9 * time.Hour}, {12 * time.Hour, day},
}

// GrafanaStep returns the step that Grafana picks for a range over so many points.
func GrafanaStep(span time.Duration, points int) time.Duration {
	for _, r := range roundings {
		if span/time.Duration(points) <= r[1] {
			return r[0]
		}
	}
	return day
}

// inOneUnit writes $__interval, which drops what is less than its largest unit: 90s is 1m.
func inOneUnit(d time.Duration) string {
	for i, unit := range []time.Duration{365 * day, day, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			return fmt.Sprintf("%d%c", d/unit, "ydhms"[i])
		}
	}
	return fmt.Sprintf("%dms", max(d.Milliseconds(), 1))
}

// stepSettings are what the Prometheus data source derives a step from, besides the range and the panel.
type stepSettings struct {
	minStep string // the target's own, with the dashboard's variables filled in
	factor  int
	scrape  time.Duration // the data source's
}

// zoom returns the step and the windows for a range. The interval is the one that the panel shows in its
// query options. A min step takes its place as the least step, but the rate's window still follows it.
func (s stepSettings) zoom(span time.Duration, points int, interval time.Duration) zoom {
	const mostPoints, mostFactor = 11000, 10
	minStep := duration(s.minStep)
	step := cmp.Or(minStep, interval)
	if span/time.Duration(points) >= step {
		step = GrafanaStep(span, points)
	}
	step = max(step, GrafanaStep(span, mostPoints))
	variable := strings.Trim(s.minStep, "${}")
	if variable == "__rate_interval" {
		rate := rateInterval(step, s.scrape)
		return zoom{span: span, step: rate, rate: rate}
	}
	step *= time.Duration(min(max(s.factor, 1), mostFactor))
	if variable == "__interval" {
		minStep = step
	}
	return zoom{span: span, step: step, rate: rateInterval(interval, cmp.Or(minStep, s.scrape))}
}

func rateInterval(interval, scrape time.Duration) time.Duration {
	return max(interval+scrape, 4*scrape)
}

// zoom returns what a target asks for a range on a screen, with some values chosen for variables.
func (p *panelQuery) zoom(language Language, chosen map[string]string, span time.Duration, screen float64, scrape time.Duration) zoom {
	s := &scope{variables: p.variables, chosen: chosen, zoom: zoom{span: span}}
	least := scrape
	if language == SQL {
		least = time.Minute
	}
	points := cmp.Or(p.points, max(int(p.share*screen), 1))
	interval := max(GrafanaStep(span, points), cmp.Or(duration(s.setting(p.minInterval)), least))
	if language == SQL {
		return zoom{span: span, step: interval, rate: rateInterval(interval, scrape)}
	}
	return stepSettings{minStep: s.setting(p.minStep), factor: p.factor, scrape: scrape}.zoom(span, points, interval)
}

// setting fills in the dashboard's variables in a panel's option. Those that follow the step stay.
func (s *scope) setting(text string) string {
	if strings.Contains(text, "__interval") || strings.Contains(text, "__rate_interval") {
		return strings.TrimSpace(text)
	}
	value, _ := s.substitute(text) // what is left is no duration, and so sets nothing
	return value
}

// The widths in pixels of a usual dashboard, and of one on a laptop and on a large screen.
const usualScreen, narrowScreen, wideScreen = 1800, 1300, 2400

// ranges are the choices of Grafana's time picker that are worth a rung of the ladder.
var ranges = []time.Duration{time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 30 * day}

// zooms returns a target's ladder: first its dashboard's own range, then, for each other step that
// zooming or another screen gives, the longest range that has it.
func (p *panelQuery) zooms(language Language, text string, scrape time.Duration) []zoom {
	span := p.span
	at := func(span time.Duration, screen float64) zoom { return p.zoom(language, nil, span, screen, scrape) }
	all := []zoom{at(span, usualScreen)}
	if language == SQL { // panes serve any range and bucket
		return all
	}
	followsRange := strings.Contains(text, "__range")
	for i, other := range append([]time.Duration{span}, ranges...) {
		if i > 0 && other > max(day, 2*span) {
			break
		}
		for _, screen := range []float64{narrowScreen, usualScreen, wideScreen} {
			z := at(other, screen)
			asksTheSame := func(known zoom) bool {
				return known.step == z.step && known.rate == z.rate && (known.span == z.span || !followsRange)
			}
			j := 1 + slices.IndexFunc(all[1:], asksTheSame)
			if j == 0 && (!asksTheSame(all[0]) || z.span > span) {
				all = append(all, z)
			} else if j > 0 {
				all[j].span = max(all[j].span, z.span)
			}
		}
	}
	return all
}

// offsetsOf returns the offsets from UTC that a dashboard's time zone has in a year, the present one first.
// The zone of a browser is not known, and is taken to be UTC.
func offsetsOf(name string) []time.Duration {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return []time.Duration{0}
	}
	now := time.Now().In(zone)
	var offsets []time.Duration
	for months := 0; months < 12; months += 3 {
		_, seconds := now.AddDate(0, months, 0).Zone()
		if offset := time.Duration(seconds) * time.Second; !slices.Contains(offsets, offset) {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

// phaseOf returns how far past the multiples of a step the instants lie that are multiples of it in a zone.
func phaseOf(step, offset time.Duration) time.Duration { return (step - offset%step) % step }
