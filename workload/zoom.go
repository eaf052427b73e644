package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// defaultScrapeInterval is the least step of a Prometheus data source in Grafana, unless it is set otherwise.
const defaultScrapeInterval = 15 * time.Second

// panelQuery is all that a target's forms depend on, but for the data source's scrape interval.
type panelQuery struct {
	variables  map[string]variable
	span       time.Duration
	every      time.Duration
	own, least time.Duration // the target's own minimum step, and else the panel's
	factor     int
	points     int
	share      float64
	instant    bool
	alsoRange  bool
}

func (d *dashboard) panelQuery(t target, language Language) *panelQuery {
	setting := func(t tree, key string) time.Duration {
		s := &scope{variables: d.variables, zoom: zoom{span: d.span}}
		value, _ := s.substitute(t.get(key).text())
		return duration(value)
	}
	p := &panelQuery{
		variables: d.variables, every: d.refresh, share: t.share,
		span: cmp.Or(ago(t.options.get("timeFrom").text()), setting(t.options, "timeFrom"), d.span),
		own:  setting(t.spec, "interval"), least: setting(t.options, "interval"),
		instant: t.spec.get("instant").isTrue() && language == PromQL, alsoRange: t.spec.get("range").isTrue(),
	}
	if t.hidden {
		p.every *= whenHidden
	}
	p.factor, _ = strconv.Atoi(t.spec.get("intervalFactor").text())
	p.points, _ = strconv.Atoi(t.options.get("maxDataPoints").text())
	return p
}

// AtScrapeInterval returns the workload as Grafana asks it of a data source with some scrape interval,
// unless the workload has its own.
func (w *Workload) AtScrapeInterval(interval time.Duration) *Workload {
	if w.ScrapeInterval != nil {
		interval = *w.ScrapeInterval
	}
	out := *w
	out.Queries = slices.Clone(w.Queries)
	for i := range out.Queries {
		if q := &out.Queries[i]; q.panel != nil && q.Language == PromQL && interval != defaultScrapeInterval && interval > 0 {
			_ = q.expand(interval) // whether it can be does not depend on the interval
		}
	}
	return &out
}

// IsPanel reports whether a query is from a dashboard, whose viewers may ask it with any range, step and values.
func (q *Query) IsPanel() bool { return q.panel != nil }

func (q *Query) expand(scrape time.Duration) error {
	forms, err := q.panel.forms(*q, scrape)
	if err != nil {
		return err
	}
	q.Forms = forms
	q.Every = forms[0].Every
	q.Range = forms[0].Range
	q.Step = forms[0].Step
	return nil
}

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
func (p *panelQuery) zooms(language Language, text string, scrape time.Duration) []zoom {
	span := p.span
	least := cmp.Or(p.own, p.least, map[Language]time.Duration{PromQL: scrape, SQL: time.Minute}[language])
	at := func(span time.Duration, screen float64) zoom {
		step := max(least, GrafanaStep(span, cmp.Or(max(p.points, 0), int(p.share*screen))))
		return zoom{span: span, step: step * time.Duration(min(max(p.factor, 1), 10)), scrape: cmp.Or(p.own, scrape)}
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
func (p *panelQuery) forms(q Query, scrape time.Duration) (forms []Form, err error) {
	var parts [][]int
	add := func(s scope, rarity int64) {
		f := Form{Every: p.every * time.Duration(rarity), Range: s.span, Step: s.step}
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
		if !p.instant {
			variants = variants[:1]
		} else if !p.alsoRange {
			variants = variants[1:]
		}
		for _, f := range variants {
			if failure == nil && !slices.ContainsFunc(forms, func(g Form) bool { return g.Text == f.Text && g.Step == f.Step && g.Range >= f.Range }) {
				forms = append(forms, f)
			}
		}
	}
	zooms := p.zooms(q.Language, q.Text, scrape)
	for i, z := range zooms {
		rarity := int64(1)
		if i > 0 {
			rarity = otherZoom
		}
		add(scope{variables: p.variables, zoom: z}, rarity)
		add(scope{variables: p.variables, zoom: z, choice: chooseSome}, rarity*otherChoice)
		add(scope{variables: p.variables, zoom: z, choice: chooseAll}, rarity*otherChoice)
	}
	for _, ref := range reference.FindAllStringSubmatch(q.Text, -1) {
		if name, _ := nameAndFormat(ref); p.variables[name].kind == "interval" {
			for _, option := range p.variables[name].options {
				add(scope{variables: p.variables, zoom: zooms[0], override: [2]string{name, option}}, otherOption)
			}
		}
	}
	return forms, err
}
