package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// scrapeInterval is the least step of a Prometheus data source in Grafana, unless it is set otherwise.
const scrapeInterval = 15 * time.Second

// zoom is a panel's time range, and what Grafana derives from it.
type zoom struct {
	span, step, scrape time.Duration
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

// The widths in pixels of a usual dashboard, and of one on a laptop and on a large screen.
const usualScreen, narrowScreen, wideScreen = 1800, 1300, 2400

// ranges are the choices of Grafana's time picker that are worth a rung of the ladder.
var ranges = []time.Duration{time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 30 * day}

// zooms returns a target's ladder: first its dashboard's own range, then, for each other step that
// zooming or another screen gives, the longest range that has it.
func (d *dashboard) zooms(t target, language Language, text string) []zoom {
	setting := func(t tree, key string) time.Duration {
		s := &scope{variables: d.variables, zoom: zoom{span: d.span}}
		value, _ := s.substitute(t.get(key).text())
		return duration(value)
	}
	span := cmp.Or(ago(t.options.get("timeFrom").text()), setting(t.options, "timeFrom"), d.span)
	own := setting(t.spec, "interval")
	least := cmp.Or(own, setting(t.options, "interval"), map[Language]time.Duration{PromQL: scrapeInterval, SQL: time.Minute}[language])
	factor, _ := strconv.Atoi(t.spec.get("intervalFactor").text())
	points, _ := strconv.Atoi(t.options.get("maxDataPoints").text())
	at := func(span time.Duration, screen float64) zoom {
		step := max(least, GrafanaStep(span, cmp.Or(max(points, 0), int(t.share*screen))))
		return zoom{span: span, step: step * time.Duration(min(max(factor, 1), 10)), scrape: cmp.Or(own, scrapeInterval)}
	}
	all := []zoom{at(span, usualScreen)}
	if language == SQL { // panes serve any range and bucket
		return all
	}
	for i, other := range append([]time.Duration{span}, ranges...) {
		if i > 0 && other > max(day, 2*span) {
			break
		}
		for _, screen := range []float64{narrowScreen, usualScreen, wideScreen} {
			z := at(other, screen)
			j := 1 + slices.IndexFunc(all[1:], func(known zoom) bool {
				return known.step == z.step && (known.span == z.span || !strings.Contains(text, "__range"))
			})
			if j == 0 && (z.step != all[0].step || z.span > span || z.span < span && strings.Contains(text, "__range")) {
				all = append(all, z)
			} else if j > 0 {
				all[j].span = max(all[j].span, z.span)
			}
		}
	}
	return all
}

// How much less often than as it was saved a panel is taken to be looked at in another way.
const (
	otherChoice = 3  // with "All" instead of one value, or the reverse
	otherZoom   = 8  // at another step
	otherOption = 24 // with another value of an interval variable
	whenHidden  = 1000
)

// forms returns the ways in which a target reaches the server, the one that the dashboard opens with first.
func (d *dashboard) forms(t target, q Query) (forms []Form, err error) {
	every := d.refresh
	if t.hidden {
		every *= whenHidden
	}
	instant := t.spec.get("instant").isTrue() && q.Language == PromQL
	var parts [][]int
	add := func(s scope, rarity int64) {
		f := Form{Every: every * time.Duration(rarity), Range: s.span, Step: s.step}
		var failure error
		if q.Language == SQL {
			f.Text, failure = s.sql(q.Text)
		} else {
			s.parts = parts
			f.Text, failure = s.promql(q.Text)
			parts = s.parts
		}
		if len(forms) == 0 {
			err = cmp.Or(err, failure)
		}
		variants := []Form{f, {Text: f.Text, Every: f.Every}}
		if !instant {
			variants = variants[:1]
		} else if !t.spec.get("range").isTrue() {
			variants = variants[1:]
		}
		for _, f := range variants {
			if failure == nil && !slices.ContainsFunc(forms, func(g Form) bool { return g.Text == f.Text && g.Step == f.Step && g.Range >= f.Range }) {
				forms = append(forms, f)
			}
		}
	}
	zooms := d.zooms(t, q.Language, q.Text)
	for i, z := range zooms {
		rarity := int64(1)
		if i > 0 {
			rarity = otherZoom
		}
		add(scope{variables: d.variables, zoom: z}, rarity)
		add(scope{variables: d.variables, zoom: z, choice: chooseSome}, rarity*otherChoice)
		add(scope{variables: d.variables, zoom: z, choice: chooseAll}, rarity*otherChoice)
	}
	for _, ref := range reference.FindAllStringSubmatch(q.Text, -1) {
		if name, _ := nameAndFormat(ref); d.variables[name].kind == "interval" {
			for _, option := range d.variables[name].options {
				add(scope{variables: d.variables, zoom: zooms[0], override: [2]string{name, option}}, otherOption)
			}
		}
	}
	return forms, err
}
