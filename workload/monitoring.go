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
	return (has("panels", "elements", "datasourceUid") && dashboardKey.MatchString(src.text) || has("expr", "groups") && rulesKey.MatchString(src.text)) &&
		(strings.HasPrefix(src.text, "{") && has(`"targets"`) || !ownKey.MatchString(src.text) && !isSQL(src))
}

// finder looks through a file for dashboards and rule groups, however they are wrapped: in an API's
// answer, a Kubernetes resource, a list of those, or as text in a ConfigMap.
type finder struct {
	*loader
	file  string
	line  int // of the text that holds the document, if it is inside another
	seen  map[*yaml.Node]bool
	found int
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
		f.embedded(key, t, depth)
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

func (f *finder) embedded(key string, t tree, depth int) {
	inner := &source{name: f.file, text: t.text()}
	structured := strings.HasPrefix(strings.TrimSpace(inner.text), "{") || strings.Contains(inner.text, "groups:")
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
	add := func(q Query, expr tree) {
		if q.Text = strings.TrimSpace(expr.text()); q.Text != "" {
			q.Line = f.lineOf(expr)
			f.out.Queries = append(f.out.Queries, q)
		}
	}
	expr := cmp.Or(t.get("expr"), t.get("query"))
	if isNamed := cmp.Or(t.get("record"), t.get("alert")).node != nil; isNamed && strings.TrimSpace(expr.text()) == "" {
		f.out.Skipped = append(f.out.Skipped, Skipped{File: f.file, Name: q.Name, Reason: fmt.Sprintf("line %d: the rule has no expr", f.lineOf(t))})
	}
	add(q, expr)
	for _, step := range t.get("data").list() {
		q, m := q, step.get("model")
		if !m.get("instant").isTrue() {
			q.Range, q.Step = duration(step.get("relativeTimeRange", "from").text()), defaultScrapeInterval
		}
		if why := foreignSource(m.get("datasource", "type").text(), PromQL); why != "" && m.get("expr").text() != "" || m.get("rawSql").text() != "" {
			text := cmp.Or(m.get("expr").text(), m.get("rawSql").text())
			f.out.Skipped = append(f.out.Skipped, Skipped{f.file, q.Name, text, cmp.Or(why, "SQL in an alert is not planned")})
			continue
		}
		if strings.Contains(m.get("expr").text(), "$__") {
			z := zoom{span: cmp.Or(duration(step.get("relativeTimeRange", "from").text()), DefaultRange), step: defaultScrapeInterval, scrape: defaultScrapeInterval}
			text, _ := (&scope{zoom: z}).promql(m.get("expr").text())
			q.Forms = []Form{{Text: text, Every: q.Every, Range: q.Range, Step: q.Step}}
		}
		add(q, m.get("expr"))
	}
}
