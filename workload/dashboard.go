package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// dashboard is what a Grafana dashboard's panels have in common.
type dashboard struct {
	*finder
	title         string
	span, refresh time.Duration
	variables     map[string]variable
	sources       map[string]string // the types of the data sources that variables and inputs stand for
	others        map[string]int    // by type, the targets of data sources that speak neither language
}

// target is one query of a panel, from any version of the schema.
type target struct {
	name, source string
	spec         tree // holds its text and its own options
	options      tree // the panel's
	share        float64
	hidden       bool
}

// unrefreshed is how often a dashboard that does not refresh itself is taken to be looked at.
const unrefreshed = time.Minute

func (f *finder) dashboard(t tree) {
	d := &dashboard{
		finder: f, title: cmp.Or(t.get("title").text(), f.stem()), variables: map[string]variable{}, sources: map[string]string{}, others: map[string]int{},
		span:    cmp.Or(ago(t.get("time", "from").text()), ago(t.get("timeSettings", "from").text()), 6*time.Hour),
		refresh: cmp.Or(duration(t.get("refresh").text()), duration(t.get("timeSettings", "autoRefresh").text()), unrefreshed),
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
	for _, key := range []string{"panels", "rows", "elements", "__elements"} {
		d.panels(t.get(key), 0)
	}
	if len(d.others) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(d.others)) {
			counts = append(counts, fmt.Sprint(d.others[kind], " of ", kind))
		}
		f.out.Skipped = append(f.out.Skipped, Skipped{File: f.file, Name: d.title, Reason: "targets of other data sources: " + strings.Join(counts, ", ")})
	}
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

// panels reads whatever holds panels: a list or map of them, a row, or a library panel.
func (d *dashboard) panels(t tree, depth int) {
	if t.node == nil || depth > 6 {
		return
	}
	spec := t.get("spec", "data", "spec")
	for _, q := range spec.get("queries").list() {
		query := q.get("spec", "query")
		source := cmp.Or(query.get("group").text(), strings.TrimPrefix(query.get("kind").text(), "DataQuery"), d.sourceOf(q.get("spec", "datasource")))
		d.target(target{
			name: d.name(t.get("spec", "title"), q.get("spec", "refId"), len(spec.get("queries").list())), source: source,
			spec: query.get("spec"), options: spec.get("queryOptions"), share: 0.5, hidden: q.get("spec", "hidden").isTrue(),
		})
	}
	targets := t.get("targets").list()
	for _, q := range targets {
		share := 0.5
		if w, err := strconv.ParseFloat(t.get("gridPos", "w").text(), 64); err == nil && w >= 1 {
			share = min(1, w/24)
		} else if span, err := strconv.ParseFloat(t.get("span").text(), 64); err == nil && span >= 1 {
			share = min(1, span/12)
		}
		d.target(target{
			name: d.name(t.get("title"), q.get("refId"), len(targets)), source: cmp.Or(d.sourceOf(q.get("datasource")), d.sourceOf(t.get("datasource"))),
			spec: q, options: t, share: share, hidden: q.get("hide").isTrue(),
		})
	}
	for _, item := range t.list() {
		d.panels(item, depth+1)
	}
	for key, value := range t.fields() {
		if depth == 0 || key == "panels" || key == "model" {
			d.panels(value, depth+1)
		}
	}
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
	q := Query{Name: t.name, File: d.file, Group: d.title, Language: language, Text: strings.TrimSpace(text.text())}
	if q.Text == "" {
		if foreignSource(t.source, PromQL) != "" && foreignSource(t.source, SQL) != "" && t.source != "grafana" && t.source != "__expr__" {
			d.others[t.source]++
		}
		return
	}
	why := foreignSource(t.source, language)
	if why == "" {
		q.panel = d.panelQuery(t, language)
		if err := q.expand(defaultScrapeInterval); err != nil {
			why = err.Error()
		}
	}
	if why != "" {
		d.out.Skipped = append(d.out.Skipped, Skipped{d.file, q.Name, q.Text, why})
		return
	}
	q.Line = d.lineOf(text)
	d.out.Queries = append(d.out.Queries, q)
}
