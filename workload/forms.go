package workload

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// panelQuery is all that a target's forms depend on, but for the data source's scrape interval.
type panelQuery struct {
	variables   map[string]variable
	filters     []adHocFilter
	offsets     []time.Duration
	span        time.Duration
	every       time.Duration
	minStep     string // the target's
	minInterval string // the panel's
	factor      int
	points      int
	share       float64
	instant     bool
	alsoRange   bool
	once        bool // it is asked only as it stands, with its variables' values in it
}

func (d *dashboard) panelQuery(t target, language Language) *panelQuery {
	s := &scope{variables: d.variables, zoom: zoom{span: d.span}}
	ownRange := s.setting(t.options.get("timeFrom").text())
	p := &panelQuery{
		variables:   d.variables,
		offsets:     []time.Duration{0},
		span:        cmp.Or(ago(ownRange), d.span),
		every:       d.refresh,
		minStep:     t.spec.get("interval").text(),
		minInterval: t.options.get("interval").text(),
		factor:      t.spec.get("intervalFactor").count(),
		points:      t.options.get("maxDataPoints").count(),
		share:       t.share,
		alsoRange:   t.spec.get("range").isTrue(),
	}
	if language == PromQL {
		p.filters = d.filtersFor(t.ref)
		p.offsets = d.offsets
		p.instant = t.spec.get("instant").isTrue()
	}
	if t.hidden {
		p.every *= whenHidden
	}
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

// How much less often than as it was saved a panel is taken to be looked at in another way.
const (
	otherChoice = 3  // with "All" instead of one value, or the reverse
	otherZoom   = 8  // at another step
	otherOption = 24 // with another option of a variable that is not in a matcher
	whenHidden  = 1000
)

// formList collects the forms of one target.
type formList struct {
	*panelQuery
	query Query
	forms []Form
	parts [][]int // see scope
}

// forms returns the ways in which a target reaches the server, the one that the dashboard opens with first.
func (p *panelQuery) forms(q Query, scrape time.Duration) ([]Form, error) {
	list := &formList{panelQuery: p, query: q}
	zooms := p.zooms(q.Language, q.Text, scrape)
	saved := &scope{variables: p.variables, zoom: zooms[0], concrete: p.once}
	if _, err := list.spell(saved); err != nil {
		return nil, err
	}
	if p.once {
		list.add(saved, 1)
		return list.forms[:1], nil
	}
	for i, z := range zooms {
		rarity := int64(1)
		if i > 0 {
			rarity = otherZoom
		}
		list.add(&scope{variables: p.variables, zoom: z}, rarity)
		list.add(&scope{variables: p.variables, zoom: z, choice: chooseSome}, rarity*otherChoice)
		list.add(&scope{variables: p.variables, zoom: z, choice: chooseAll}, rarity*otherChoice)
	}
	saved.setting(p.minStep)
	saved.setting(p.minInterval)
	for _, chosen := range p.combinations(saved.spelled) {
		z := p.zoom(q.Language, chosen, p.span, usualScreen, scrape)
		list.add(&scope{variables: p.variables, zoom: z, chosen: chosen}, otherOption)
	}
	return list.forms, nil
}

// mostCombinations bounds the choices of options that are planned together, and the options of one variable.
const mostCombinations = 32

// combinations returns the choices of some variables' options: all of them if they are few, and
// otherwise those that change one variable.
func (p *panelQuery) combinations(names []string) []map[string]string {
	var single []map[string]string
	together := []map[string]string{{}}
	for _, name := range names {
		options := p.variables[name].options
		options = options[:min(len(options), mostCombinations)]
		if len(options) < 2 {
			continue
		}
		var extended []map[string]string
		for _, option := range options {
			single = append(single, map[string]string{name: option})
			for _, others := range together {
				chosen := maps.Clone(others)
				chosen[name] = option
				extended = append(extended, chosen)
			}
		}
		together = extended
		if len(together) > mostCombinations {
			together = nil
		}
	}
	if len(single) == 0 {
		return nil
	}
	return append(single, together...)
}

func (l *formList) spell(s *scope) (string, error) {
	if l.query.Language == SQL {
		return s.sql(l.query.Text)
	}
	s.parts = l.parts
	text, err := s.promql(l.query.Text)
	l.parts = s.parts
	return text, err
}

// add adds the forms for one way of looking at the panel, unless its variables then give no query.
func (l *formList) add(s *scope, rarity int64) {
	text, err := l.spell(s)
	if err != nil {
		return
	}
	if s.chosen != nil && l.query.Language == PromQL && isValidPromQL(l.forms[0].Text) && !isValidPromQL(text) {
		return
	}
	every := l.every * time.Duration(rarity)
	filtered := withFilters(text, l.filters)
	l.addText(filtered, s.zoom, every)
	if filtered != text { // a viewer may remove the filters
		l.addText(text, s.zoom, every*otherChoice)
	}
}

func (l *formList) addText(text string, z zoom, every time.Duration) {
	if !l.instant || l.alsoRange {
		for _, offset := range l.offsets {
			l.addNew(Form{Text: text, Every: every, Range: z.span, Step: z.step, Phase: phaseOf(z.step, offset)})
		}
	}
	if l.instant {
		l.addNew(Form{Text: text, Every: every})
	}
}

func (l *formList) addNew(f Form) {
	covers := func(g Form) bool {
		return g.Text == f.Text && g.Step == f.Step && g.Phase == f.Phase && g.Range >= f.Range
	}
	if !slices.ContainsFunc(l.forms, covers) {
		l.forms = append(l.forms, f)
	}
}
