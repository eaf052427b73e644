package grafanasim

import (
	"cmp"
	"strings"
)

type classicDashboard struct {
	Title      string
	Time       struct{ From string }
	Templating struct{ List []classicVariable }
	Panels     []classicPanel
	Rows       []struct { // before Grafana 5
		Collapse bool
		Repeat   string
		Panels   []classicPanel
	}
}

type classicPanel struct {
	Type, Title     string
	Collapsed       bool
	GridPos         struct{ W looseInt }
	Span            looseInt // the width in a legacy row, in twelfths
	Interval        string
	MaxDataPoints   looseInt
	TimeFrom        string
	Repeat          string
	RepeatDirection string
	MaxPerRow       looseInt
	Datasource      dataSource
	Targets         []targetFields
}

// targetFields are the same in both schemas.
type targetFields struct {
	Expr           string
	Hide           bool
	Interval       string
	IntervalFactor looseInt
	Instant, Range bool
	Datasource     dataSource
}

// variableFields are the same in both schemas.
type variableFields struct {
	Name       string
	Query      looseQuery
	Regex      string
	Sort       sortOrder
	Current    struct{ Value looseStrings }
	Multi      bool
	IncludeAll bool
	AllValue   string
	Auto       bool
	AutoCount  looseInt `json:"auto_count"`
	AutoMin    string   `json:"auto_min"`
}

type classicVariable struct {
	variableFields
	Type       string
	Refresh    looseInt
	Datasource dataSource
}

func (c classicDashboard) dashboard() *Dashboard {
	d := &Dashboard{Title: c.Title, Range: savedRange(c.Time.From)}
	for _, saved := range c.Templating.List {
		const onTimeRangeChange = 2
		v := saved.variable(saved.Type, saved.Datasource)
		v.followTime = saved.Refresh == onTimeRangeChange
		d.variables = append(d.variables, v)
	}
	for _, legacy := range c.Rows {
		if legacy.Collapse {
			continue
		}
		r := row{repeat: legacy.Repeat}
		for _, p := range legacy.Panels {
			r.panels = append(r.panels, p.panel())
		}
		d.rows = append(d.rows, r)
	}
	// An open row is only a heading: its panels follow it. A collapsed one holds its own, which are not read.
	var current row
	for _, p := range c.Panels {
		if p.Type != "row" {
			current.panels = append(current.panels, p.panel())
			continue
		}
		d.rows = append(d.rows, current)
		current = row{}
		if !p.Collapsed {
			current.repeat = p.Repeat
		}
	}
	d.rows = append(d.rows, current)
	return d
}

func (c classicPanel) panel() panel {
	p := panel{
		title:         c.Title,
		columns:       int(cmp.Or(c.GridPos.W, 2*c.Span, gridColumns/2)),
		minInterval:   c.Interval,
		maxDataPoints: int(c.MaxDataPoints),
		relativeTime:  c.TimeFrom,
		repeat:        c.Repeat,
		repeatsDown:   c.RepeatDirection == "v",
		maxPerRow:     int(c.MaxPerRow),
	}
	if c.Type == "text" { // it asks nothing, whatever targets are left in it
		return p
	}
	for _, t := range c.Targets {
		t.Datasource = cmp.Or(t.Datasource, c.Datasource)
		p.addTarget(t)
	}
	return p
}

func (p *panel) addTarget(t targetFields) {
	if t.Hide || strings.TrimSpace(t.Expr) == "" || !t.Datasource.mayBePrometheus() {
		return
	}
	p.targets = append(p.targets, target{
		expr:           t.Expr,
		minStep:        t.Interval,
		intervalFactor: max(int(t.IntervalFactor), 1),
		isRange:        t.Range || !t.Instant,
		isInstant:      t.Instant,
	})
}

func (f variableFields) variable(kind string, source dataSource) variable {
	v := variable{
		name:       f.Name,
		kind:       kind,
		query:      string(f.Query),
		regex:      f.Regex,
		order:      f.Sort,
		saved:      f.Current.Value,
		multi:      f.Multi,
		includeAll: f.IncludeAll,
		allValue:   f.AllValue,
		autoMin:    cmp.Or(f.AutoMin, "10s"),
	}
	if f.Auto {
		v.autoCount = int(cmp.Or(f.AutoCount, 30))
	}
	if kind == "query" && !source.mayBePrometheus() { // its options cannot be asked for, so it keeps its saved value
		v.kind = "textbox"
		v.query = ""
	}
	return v
}
