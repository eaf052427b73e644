package grafanasim

import (
	"cmp"
	"strings"
)

type v2Dashboard struct {
	Title        string
	TimeSettings struct{ From string }
	Variables    []struct {
		Kind string // like QueryVariable
		Spec struct {
			variableFields
			Refresh string
		}
	}
	Elements map[string]struct{ Spec v2Panel }
	Layout   v2Layout
}

type v2Panel struct {
	Title string
	Data  struct {
		Spec struct {
			Queries      []struct{ Spec v2Query }
			QueryOptions struct {
				Interval, TimeFrom string
				MaxDataPoints      looseInt
			}
		}
	}
}

type v2Query struct {
	Hidden bool
	Query  struct {
		Group string // the data source's type
		Spec  targetFields
	}
}

// v2Layout holds panels, or rows or tabs that each have a layout of their own.
type v2Layout struct {
	Spec struct {
		Items      []struct{ Spec v2Item }
		Rows, Tabs []struct{ Spec v2Section }
	}
}

type v2Item struct {
	Width   int
	Element struct{ Name string }
	Repeat  v2Repeat
}

type v2Section struct {
	Collapse bool
	Repeat   v2Repeat
	Layout   v2Layout
}

type v2Repeat struct {
	Value, Direction string
	MaxPerRow        int
}

func (s *v2Dashboard) dashboard() *Dashboard {
	d := &Dashboard{Title: s.Title, Range: savedRange(s.TimeSettings.From)}
	for _, saved := range s.Variables {
		kind := strings.ToLower(strings.TrimSuffix(saved.Kind, "Variable"))
		if kind == "text" {
			kind = "textbox"
		}
		v := saved.Spec.variable(kind, dataSource{})
		v.followTime = saved.Spec.Refresh == "onTimeRangeChanged"
		d.variables = append(d.variables, v)
	}
	d.rows = s.rows(v2Section{Layout: s.Layout})
	return d
}

// rows returns the visible rows of a section. Of its tabs, the first is open.
func (s *v2Dashboard) rows(section v2Section) []row {
	if section.Collapse {
		return nil
	}
	layout := section.Layout.Spec
	own := row{repeat: section.Repeat.Value}
	for _, item := range layout.Items {
		own.panels = append(own.panels, s.panel(item.Spec))
	}
	all := []row{own}
	for _, inner := range layout.Rows {
		all = append(all, s.rows(inner.Spec)...)
	}
	if len(layout.Tabs) > 0 {
		all = append(all, s.rows(layout.Tabs[0].Spec)...)
	}
	return all
}

func (s *v2Dashboard) panel(item v2Item) panel {
	element := s.Elements[item.Element.Name].Spec
	options := element.Data.Spec.QueryOptions
	p := panel{
		title:         element.Title,
		columns:       cmp.Or(item.Width, gridColumns/3),
		minInterval:   options.Interval,
		maxDataPoints: int(options.MaxDataPoints),
		relativeTime:  options.TimeFrom,
		repeat:        item.Repeat.Value,
		repeatsDown:   item.Repeat.Direction == "v",
		maxPerRow:     item.Repeat.MaxPerRow,
	}
	for _, query := range element.Data.Spec.Queries {
		fields := query.Spec.Query.Spec
		fields.Hide = query.Spec.Hidden
		fields.Datasource = dataSource{kind: query.Spec.Query.Group}
		p.addTarget(fields)
	}
	return p
}
