package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// DataSource is one of Grafana's data sources.
type DataSource struct {
	UID, Name, Type string
	IsDefault       bool
}

// SpeaksPromQL reports whether the data source is Prometheus or one of its kind.
func (s DataSource) SpeaksPromQL() bool { return s.Type != "" && foreignSource(s.Type, PromQL) == "" }

// Is reports whether a text is the data source's uid or name.
func (s DataSource) Is(name string) bool { return name != "" && (name == s.UID || name == s.Name) }

// mixedSources is the data source of a panel whose targets each have their own.
const mixedSources = "-- Mixed --"

// sourceReference says which data source a query goes to. Its zero value is Grafana's default one.
type sourceReference struct {
	name string // a uid or a name
	// chosenLater is set for a variable, and for an input that is filled in on import.
	chosenLater bool
	kind        string // the type that is offered then, if the dashboard says
	regex       string // and what the names must match
}

// nameOfSource returns the uid, name or variable by which a dashboard names a data source.
func nameOfSource(t tree) string {
	name := cmp.Or(t.text(), t.get("uid").text(), t.get("name").text())
	if name == "default" {
		return ""
	}
	return name
}

func (d *dashboard) referenceTo(t tree) sourceReference {
	match := reference.FindStringSubmatch(nameOfSource(t))
	if match == nil {
		return sourceReference{name: nameOfSource(t)}
	}
	name, _ := nameAndFormat(match)
	if given := d.inputs[name]; given != "" {
		return sourceReference{name: given}
	}
	v := d.variables[name]
	if v.kind == "constant" && len(v.options) > 0 && !mayHaveVariables(v.options[0]) {
		return sourceReference{name: v.options[0]}
	}
	return sourceReference{chosenLater: true, kind: d.sources[name], regex: v.regex}
}

// mayBe reports whether a query may go to a data source. If its type is empty, only one name of it is known.
func (r sourceReference) mayBe(s DataSource) bool {
	switch {
	case r.name != "":
		return s.Is(r.name)
	case s.Type == "":
		return true
	case !r.chosenLater:
		return s.IsDefault
	case r.kind != "" && r.kind != s.Type:
		return false
	}
	pattern := r.regex
	if end := strings.LastIndex(pattern, "/"); strings.HasPrefix(pattern, "/") && end > 0 {
		pattern = pattern[1:end]
	}
	offered, err := regexp.Compile("(?i)" + pattern) // a doubt keeps the panel
	return err != nil || mayHaveVariables(strings.TrimSuffix(pattern, "$")) || offered.MatchString(s.Name)
}

// NamesDataSource reports whether some panel or alert names a data source by this text.
func (w *Workload) NamesDataSource(name string) bool {
	return slices.ContainsFunc(w.Queries, func(q Query) bool { return q.dataSource.name == name })
}

// KeepDataSource moves to Skipped the panels and Grafana's alerts that go to another data source.
// Where only a uid or a name is known of the chosen one, give it as the UID. Panels that leave the
// choice to a variable or to the default are then kept.
func (w *Workload) KeepDataSource(chosen DataSource) {
	w.Queries = slices.DeleteFunc(w.Queries, func(q Query) bool {
		if q.panel == nil && q.dataSource.name == "" || q.dataSource.mayBe(chosen) {
			return false
		}
		other := fmt.Sprintf("the data source %q", q.dataSource.name)
		if q.dataSource.chosenLater {
			other = "other data sources"
		} else if q.dataSource.name == "" {
			other = "the default data source"
		}
		reason := fmt.Sprintf("it is for %s, not %q", other, cmp.Or(chosen.Name, chosen.UID))
		w.Skipped = append(w.Skipped, q.skipForeign(reason))
		return true
	})
}
