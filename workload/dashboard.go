package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// dashboard is what a Grafana dashboard's panels have in common.
type dashboard struct {
	*finder
	title         string
	panelTitles   map[string]int // how many panels have each
	span, refresh time.Duration
	offsets       []time.Duration // from UTC, that its time zone has in a year
	variables     map[string]variable
	filters       []adHocFilter
	library       map[string]tree     // library panels, by uid
	shares        map[string]float64  // of the screen's width, for each element of the v2 schema
	sources       map[string]string   // the types of the data sources that variables and inputs stand for
	others        map[string][]string // by type, the names of the targets of data sources that speak neither language
}

// target is one query of a panel, from any version of the schema.
type target struct {
	name, source string // the source is the data source's type
	panel        string
	ref          tree // the data source, as the panel names it
	spec         tree // holds its text and its own options
	options      tree // the panel's
	share        float64
	hidden       bool
}

// unrefreshed is how often a dashboard that does not refresh itself is taken to be looked at.
const unrefreshed = time.Minute

func (f *finder) dashboard(t tree) {
	if f.out.dashboardTitles == nil {
		f.out.dashboardTitles = map[string]int{}
	}
	d := &dashboard{
		finder:      f,
		title:       numbered(cmp.Or(t.get("title").text(), f.stem()), f.out.dashboardTitles),
		panelTitles: map[string]int{},
		span:        cmp.Or(ago(t.get("time", "from").text()), ago(t.get("timeSettings", "from").text()), 6*time.Hour),
		refresh:     cmp.Or(duration(t.get("refresh").text()), duration(t.get("timeSettings", "autoRefresh").text()), unrefreshed),
		offsets:     offsetsOf(cmp.Or(t.get("timezone").text(), t.get("timeSettings", "timezone").text())),
		variables:   map[string]variable{},
		library:     libraryOf(t.get("__elements")),
		shares:      map[string]float64{},
		sources:     map[string]string{},
		others:      map[string][]string{},
	}
	for _, input := range t.get("__inputs").list() {
		if name := input.get("name").text(); input.get("type").text() == "constant" {
			d.variables[name] = variable{kind: "constant", current: []string{input.get("value").text()}}
		} else {
			d.sources[name] = input.get("pluginId").text()
		}
	}
	for _, v := range slices.Concat(t.get("templating", "list").list(), t.get("variables").list()) {
		d.readVariable(v)
	}
	d.readLayout(t.get("layout"), 0)
	for _, panel := range slices.Concat(t.get("panels").list(), t.get("rows").list()) {
		d.classicPanel(panel, 0)
	}
	for name, element := range t.get("elements").fields() {
		d.element(element.get("spec"), cmp.Or(d.shares[name], usualShare))
	}
	if len(d.others) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(d.others)) {
			counts = append(counts, fmt.Sprintf("%d of %s (%s)", len(d.others[kind]), kind, strings.Join(d.others[kind], ", ")))
		}
		reason := "targets of other data sources: " + strings.Join(counts, ", ")
		f.out.Skipped = append(f.out.Skipped, Skipped{File: f.file, Name: d.title, Group: d.title, Reason: reason})
	}
}

// numbered returns a title, with a number after it if it has been counted before. Grafana lets
// dashboards share a title, and panels too.
func numbered(title string, counts map[string]int) string {
	counts[title]++
	if counts[title] == 1 {
		return title
	}
	return numbered(fmt.Sprintf("%s (%d)", title, counts[title]), counts)
}

// nextPanel returns a name for a panel that no other of the dashboard has.
func (d *dashboard) nextPanel(title tree) string {
	return numbered(d.name(title, tree{}, 1), d.panelTitles)
}

// ago reads how long ago a time such as now-6h or now/d is, at most; 0 if it is a fixed time.
func ago(text string) time.Duration {
	offset, unit, rounded := strings.Cut(strings.TrimPrefix(text, "now"), "/")
	d := duration(strings.TrimPrefix(offset, "-"))
	if rounded {
		d += duration("1" + unit)
	}
	return d
}

func (d *dashboard) name(title, ref tree, targets int) string {
	name := d.title + " / " + cmp.Or(strings.TrimSpace(title.text()), "untitled")
	if targets > 1 && ref.text() != "" {
		name += " / " + ref.text()
	}
	return name
}

// sourceOf returns the type of a data source, or nothing if the dashboard does not tell.
func (d *dashboard) sourceOf(t tree) string {
	if kind := t.get("type").text(); kind != "" && kind != "datasource" && !strings.Contains(kind, "$") {
		return kind
	}
	if t.is(yaml.MappingNode) {
		t = t.get("uid")
	}
	if ref := reference.FindStringSubmatch(t.text()); ref != nil {
		name, _ := nameAndFormat(ref)
		return d.sources[name]
	}
	if name := strings.ToLower(t.text()); strings.Contains(name, "clickhouse") || strings.Contains(name, "loki") {
		return name
	}
	return ""
}

// foreignSource says why a type of data source does not speak a language, if it does not.
func foreignSource(kind string, language Language) string {
	for _, word := range map[Language][]string{PromQL: {"prom", "victoriametrics-metrics", "victoriametrics-datasource", "mimir", "thanos"}, SQL: {"postgres"}}[language] {
		if kind == "" || strings.Contains(kind, word) {
			return ""
		}
	}
	if language == SQL {
		return fmt.Sprintf("it is for the data source %s, whose SQL is not PostgreSQL's", kind)
	}
	return fmt.Sprintf("it is for the data source %s, which is not Prometheus", kind)
}

func (d *dashboard) target(t target) {
	text, language := t.spec.get("expr"), PromQL
	for _, key := range []string{"rawSql", "rawSQL", "query"} {
		// A "query" is SQL only for a SQL data source; beside an "expr" it is left over from another.
		if strings.TrimSpace(text.text()) == "" && (key != "query" || strings.Contains(t.source, "clickhouse")) {
			text, language = t.spec.get(key), SQL
		}
	}
	q := Query{Name: t.name, File: d.file, Group: d.title, Panel: t.panel, Language: language, Text: strings.TrimSpace(text.text())}
	q.dataSource = d.referenceTo(t.ref)
	if q.Text == "" {
		if foreignSource(t.source, PromQL) != "" && foreignSource(t.source, SQL) != "" && t.source != "grafana" && t.source != "__expr__" {
			d.others[t.source] = append(d.others[t.source], strings.TrimPrefix(t.name, d.title+" / "))
		}
		return
	}
	why := foreignSource(t.source, language)
	if why != "" {
		d.out.Skipped = append(d.out.Skipped, q.skipForeign(why))
		return
	}
	q.panel = d.panelQuery(t, language)
	if err := q.expand(defaultScrapeInterval); err != nil {
		d.out.Skipped = append(d.out.Skipped, q.Skip(err.Error()))
		return
	}
	q.Line = d.lineOf(text)
	d.out.Queries = append(d.out.Queries, q)
}
