package grafanasim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// shownPanel is a panel on the screen. One that repeats is there several times, each with its own scope.
type shownPanel struct {
	panel
	pixels int
	scope  scope
}

// repeated returns a scope for each selected value of a variable, or the scope itself if nothing repeats.
func (s scope) repeated(name string) []scope {
	var all []scope
	for _, value := range s[name].values {
		all = append(all, s.with(name, value))
	}
	if len(all) == 0 {
		return []scope{s}
	}
	return all
}

func (d *Dashboard) shownPanels(variables scope, screenWidth int) []shownPanel {
	var shown []shownPanel
	for _, r := range d.rows {
		for _, rowScope := range variables.repeated(r.repeat) {
			for _, p := range r.panels {
				shown = append(shown, p.copies(rowScope, screenWidth)...)
			}
		}
	}
	return shown
}

func (p panel) copies(variables scope, screenWidth int) []shownPanel {
	const defaultMaxPerRow = 4
	scopes := variables.repeated(p.repeat)
	pixels := screenWidth * p.columns / gridColumns
	if p.repeat != "" && !p.repeatsDown { // side by side, they share the whole width
		pixels = screenWidth / min(len(scopes), cmp.Or(p.maxPerRow, defaultMaxPerRow))
	}
	var all []shownPanel
	for _, s := range scopes {
		all = append(all, shownPanel{panel: p, pixels: max(pixels, 1), scope: s})
	}
	return all
}

func (p shownPanel) requests(view View) ([]Request, error) {
	ownRange := savedRange(p.scope.interpolate(p.relativeTime))
	if ownRange > 0 {
		view.From = view.To.Add(-ownRange)
	}
	var all []Request
	for _, t := range p.targets {
		z, err := p.zoom(t, view)
		if err != nil {
			return nil, err
		}
		expr := p.scope.withRange(view.length()).withIntervals(z.step, z.rateInterval).interpolate(t.expr)
		if t.isRange {
			all = append(all, rangeRequest(expr, view, z.step))
		}
		if t.isInstant {
			all = append(all, instantRequest(expr, view.To))
		}
	}
	return all, nil
}

// zoom is what a target's request takes from the time range and the panel's width.
type zoom struct{ step, rateInterval time.Duration }

func (p shownPanel) zoom(t target, view View) (zoom, error) {
	const mostPoints = 11000 // that Prometheus answers
	panelMinimum, err := p.minimum(p.minInterval)
	if err != nil {
		return zoom{}, err
	}
	minStep, err := p.minimum(t.minStep)
	if err != nil {
		return zoom{}, err
	}
	perPoint := view.length() / time.Duration(cmp.Or(p.maxDataPoints, p.pixels))
	inBrowser := max(roundInterval(perPoint), cmp.Or(panelMinimum, view.ScrapeInterval))

	// The server works the step out again, and knows the panel's minimum only through the browser's interval.
	step := roundInterval(perPoint)
	if least := cmp.Or(minStep, inBrowser); perPoint < least {
		step = least
	}
	step = max(step, roundInterval(view.length()/mostPoints))
	window := func(interval, scrape time.Duration) time.Duration { return max(interval+scrape, 4*scrape) }
	factored := step * time.Duration(t.intervalFactor)
	switch t.minStep {
	case "$__rate_interval", "${__rate_interval}":
		return zoom{step: window(step, view.ScrapeInterval), rateInterval: window(step, view.ScrapeInterval)}, nil
	case "$__interval", "${__interval}":
		return zoom{step: factored, rateInterval: window(inBrowser, factored)}, nil
	}
	return zoom{step: factored, rateInterval: window(inBrowser, cmp.Or(minStep, view.ScrapeInterval))}, nil
}

// minimum reads a least interval. One that follows the zoom itself, like $__interval, sets no limit.
func (p shownPanel) minimum(text string) (time.Duration, error) {
	text = p.scope.interpolate(text)
	if strings.Contains(text, "__") {
		return 0, nil
	}
	return parseInterval(text)
}

func rangeRequest(expr string, view View, step time.Duration) Request {
	return Request{Method: http.MethodPost, Path: RangePath, Form: url.Values{
		"query": {expr},
		"start": {unixSeconds(floorInZone(view.From.In(view.Zone), step))},
		"end":   {unixSeconds(floorInZone(view.To.In(view.Zone), step))},
		"step":  {fmt.Sprint(step.Seconds())},
	}}
}

func instantRequest(expr string, at time.Time) Request {
	return Request{Method: http.MethodPost, Path: InstantPath, Form: url.Values{"query": {expr}, "time": {unixSeconds(at)}}}
}
