package workload

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
)

var (
	dashboardKey = regexp.MustCompile(`\b(panels|elements|datasourceUid)\\?["']?\s*:`)
	rulesKey     = regexp.MustCompile(`\brules\\?["']?\s*:`)
	packedKey    = regexp.MustCompile(`\bkind"?\s*:\s*["']?GrafanaDashboard\b|\bbinaryData"?\s*:`)
	ownKey       = regexp.MustCompile(`(?m)^(queries|tables|include|upstream):`)
)

func isMonitoring(src *source) bool {
	has := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(src.text, word) {
				return true
			}
		}
		return false
	}
	hasDashboard := has("panels", "elements", "datasourceUid") && dashboardKey.MatchString(src.text)
	hasRules := has("expr", "groups") && rulesKey.MatchString(src.text)
	mayBePacked := has("GrafanaDashboard", "binaryData") && packedKey.MatchString(src.text)
	if !hasDashboard && !hasRules && !mayBePacked {
		return false
	}
	return strings.HasPrefix(src.text, "{") && has(`"targets"`) || !ownKey.MatchString(src.text) && !isSQL(src)
}

// finder looks through a file for dashboards and rule groups, however they are wrapped: in an API's
// answer, a Kubernetes resource, a list of those, or as text in a ConfigMap.
type finder struct {
	*loader
	file  string
	line  int // of the text that holds the document, if it is inside another
	seen  map[*yaml.Node]bool
	found int
	// inputs has the data source that the GrafanaDashboard being read gives each input of its dashboard.
	inputs map[string]string
	// unpacked counts the bytes that were decompressed.
	unpacked int
}

func readMonitoring(l *loader, src *source) error {
	roots, err := src.trees()
	if err != nil {
		return err
	}
	f := &finder{loader: l, file: src.name, seen: map[*yaml.Node]bool{}}
	for _, root := range roots {
		f.visit("", root, 0)
	}
	if f.found == 0 {
		return errorAt(src.name, 0, "holds no dashboard and no rule group")
	}
	return nil
}

func (f *finder) visit(key string, t tree, depth int) {
	if t.node == nil || f.seen[t.node] || depth > maxTreeDepth {
		return
	}
	f.seen[t.node] = true // an alias may lead here again, any number of times
	switch {
	case t.get("kind").text() == "GrafanaDashboard":
		f.found++
		f.operatorDashboard(t, depth)
		return
	case t.get("kind").text() == "ConfigMap":
		f.binaryData(t, depth)
	case t.get("panels").is(yaml.SequenceNode) || t.get("rows").is(yaml.SequenceNode) || t.get("elements").is(yaml.MappingNode):
		f.found++
		f.dashboard(t)
	case t.get("rules").is(yaml.SequenceNode) && t.get("name").text() != "":
		f.found++
		for _, rule := range t.get("rules").list() {
			f.rule(rule, t.get("name").text(), duration(t.get("interval").text()))
		}
	case t.get("condition").text() != "" && t.get("data").is(yaml.SequenceNode): // from Grafana's provisioning API
		f.found++
		f.rule(t, t.get("ruleGroup").text(), 0)
	case t.is(yaml.ScalarNode):
		f.embedded(key, t.text(), t, depth)
	}
	if len(t.get("panels").list())+len(t.get("rules").list()) > 0 {
		return
	}
	for key, value := range t.fields() {
		if key != "annotations" && key != "elements" && key != "rows" && key != "__elements" { // kubectl keeps a copy of a resource in an annotation
			f.visit(key, value, depth+1)
		}
	}
	for _, item := range t.list() {
		f.visit(key, item, depth+1)
	}
}

// embedded reads a document that is the text of a node, or was unpacked from it.
func (f *finder) embedded(key, text string, t tree, depth int) {
	inner := &source{name: f.file, text: text}
	structured := strings.HasPrefix(strings.TrimSpace(text), "{") || strings.Contains(text, "groups:") || strings.Contains(text, "panels:")
	if !structured || !isMonitoring(inner) {
		return
	}
	roots, err := inner.trees()
	if err != nil {
		f.found++
		f.out.Skipped = append(f.out.Skipped, Skipped{File: f.file, Name: key, Reason: strings.TrimPrefix(err.Error(), f.file+":")})
	}
	outer := f.line
	f.line = f.lineOf(t)
	for _, root := range roots {
		f.visit("", root, depth+1)
	}
	f.line = outer
}

func (f *finder) lineOf(t tree) int { return cmp.Or(f.line, t.node.Line) }

func (f *finder) stem() string { return strings.TrimSuffix(path.Base(f.file), path.Ext(f.file)) }

// duration reads a positive duration, or a number of seconds, and gives 0 for anything else.
func duration(text string) time.Duration {
	text = strings.TrimSpace(strings.TrimPrefix(text, ">"))
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < 1e9 {
		return time.Duration(seconds * 1e9)
	}
	if months, err := strconv.Atoi(strings.TrimSuffix(text, "M")); err == nil && months > 0 && months < 1000 {
		return time.Duration(months) * 31 * day
	}
	d, _ := model.ParseDuration(text) // 0 if it is none
	return time.Duration(d)
}

const day = 24 * time.Hour

// rule reads one of Prometheus's rules, or an alert that Grafana manages.
func (f *finder) rule(t tree, group string, interval time.Duration) {
	if managed := t.get("grafana_alert"); managed.node != nil {
		t = managed
	}
	q := Query{
		Name: cmp.Or(t.get("record").text(), t.get("alert").text(), t.get("title").text(), t.get("name").text(), f.stem()),
		File: f.file, Group: group, Language: PromQL, Every: cmp.Or(interval, time.Minute), Exact: true,
	}
	expr := cmp.Or(t.get("expr"), t.get("query"))
	if isNamed := cmp.Or(t.get("record"), t.get("alert")).node != nil; isNamed && strings.TrimSpace(expr.text()) == "" {
		f.out.Skipped = append(f.out.Skipped, q.Skip(fmt.Sprintf("line %d: the rule has no expr", f.lineOf(t))))
	}
	q.Text = strings.TrimSpace(expr.text())
	if q.Text != "" {
		q.Line = f.lineOf(expr)
		f.out.Queries = append(f.out.Queries, q)
	}
	for _, step := range t.get("data").list() {
		f.alertQuery(q, step)
	}
}

// alertQuery reads one query of an alert that Grafana manages.
func (f *finder) alertQuery(q Query, step tree) {
	m := step.get("model")
	q.Text = strings.TrimSpace(cmp.Or(m.get("expr").text(), m.get("rawSql").text()))
	if q.Text == "" {
		return
	}
	why := foreignSource(m.get("datasource", "type").text(), PromQL)
	if why == "" && m.get("rawSql").text() != "" {
		why = "SQL in an alert is not planned"
	}
	if why != "" {
		f.out.Skipped = append(f.out.Skipped, q.Skip(why))
		return
	}
	const usualInterval, usualPoints = 1000, 43200
	span := cmp.Or(duration(step.get("relativeTimeRange", "from").text()), DefaultRange)
	interval := time.Duration(cmp.Or(m.get("intervalMs").count(), usualInterval)) * time.Millisecond
	settings := stepSettings{minStep: m.get("interval").text(), factor: m.get("intervalFactor").count(), scrape: defaultScrapeInterval}
	z := settings.zoom(span, cmp.Or(m.get("maxDataPoints").count(), usualPoints), interval)
	if !m.get("instant").isTrue() {
		q.Range, q.Step = span, z.step
	}
	if strings.Contains(q.Text, "$__") {
		text, _ := (&scope{zoom: z}).promql(q.Text)
		q.Forms = []Form{{Text: text, Every: q.Every, Range: q.Range, Step: q.Step}}
	}
	q.Line = f.lineOf(m.get("expr"))
	q.dataSource.name = cmp.Or(step.get("datasourceUid").text(), m.get("datasource", "uid").text())
	f.out.Queries = append(f.out.Queries, q)
}
