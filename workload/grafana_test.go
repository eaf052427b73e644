package workload

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func textsOf(w *Workload) string {
	var texts []string
	for _, q := range w.Queries {
		texts = append(texts, q.Text)
	}
	return strings.Join(texts, " ")
}

func hasForm(q Query, text string) bool {
	return slices.ContainsFunc(q.Forms, func(f Form) bool { return f.Text == text })
}

// The values are worked out by hand from Grafana's promlib.
func TestIntervals(t *testing.T) {
	for _, c := range []struct{ span, panel, target, want string }{
		{"1h", ``, `"interval": "$__rate_interval",`, "1m0s 1m 1m"},
		{"24h", ``, `"interval": "${__rate_interval}", "intervalFactor": 2,`, "2m15s 2m 2m15s"},
		{"1h", ``, `"interval": "$__interval",`, "15s 15s 1m"},
		{"24h", ``, `"interval": "$__interval",`, "2m0s 2m 8m"},
		{"1h", ``, `"interval": "90s",`, "1m30s 1m 6m"},
		{"24h", ``, `"interval": "90s",`, "2m0s 2m 6m"},
		{"24h", ``, `"intervalFactor": 2,`, "4m0s 4m 2m15s"},
		{"1h", `"interval": "5m",`, `"interval": "30s",`, "30s 30s 5m30s"},
		{"1h", `"interval": ">75s",`, ``, "1m15s 1m 1m30s"},
		{"7d", `"maxDataPoints": 100000,`, ``, "1m0s 1m 1m"},
	} {
		const text = `{"time": {"from": "now-%s"}, "panels": [{%s "targets": [{%s "expr": "$__interval $__rate_interval"}]}]}`
		form := loadOne(t, fmt.Sprintf(text, c.span, c.panel, c.target)).Queries[0].Forms[0]
		if got := fmt.Sprint(form.Step, " ", form.Text); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWidthsInTheV2Layout(t *testing.T) {
	item := `{"spec": {"width": %d, "element": {"name": "p"}}}`
	for layout, want := range map[string]time.Duration{
		`{"kind": "GridLayout", "spec": {"items": [` + fmt.Sprintf(item, 24) + `]}}`:                        time.Minute,
		`{"spec": {"tabs": [{"spec": {"layout": {"spec": {"items": [` + fmt.Sprintf(item, 4) + `]}}}}]}}`:   5 * time.Minute,
		`{"kind": "AutoGridLayout", "spec": {"items": [{}, {}, {}, {"spec": {"element": {"name": "p"}}}]}}`: 2 * time.Minute,
	} {
		w := loadOne(t, `{"timeSettings": {"from": "now-24h"}, "layout": `+layout+`,
			"elements": {"p": {"spec": {"data": {"spec": {"queries": [{"spec": {"query": {"spec": {"expr": "x"}}}}]}}}}}}`)
		if got := w.Queries[0].Step; got != want {
			t.Errorf("%s: the step is %v, want %v", layout, got, want)
		}
	}
}

func TestATimeZoneShiftsTheGrid(t *testing.T) {
	for zone, want := range map[string]string{
		"Asia/Kolkata": "[30m0s]", "America/Bogota": "[1h0m0s]", "Europe/Berlin": "[0s 1h0m0s]", "browser": "[0s]", "utc": "[0s]",
	} {
		var phases []time.Duration
		for _, f := range loadOne(t, `{"timezone": "`+zone+`", "panels": [{"interval": "2h", "targets": [{"expr": "x"}]}]}`).Queries[0].Forms {
			phases = append(phases, f.Phase)
		}
		slices.Sort(phases)
		if got := fmt.Sprint(slices.Compact(phases)); got != want {
			t.Errorf("%s: got %s, want %s", zone, got, want)
		}
	}
}

func TestOptionsOutsideMatchersArePlanned(t *testing.T) {
	q := loadOne(t, `{"templating": {"list": [
		{"name": "f", "type": "custom", "query": "sum,max,no good"},
		{"name": "by", "type": "custom", "query": "pod,Both : pod\\,node"},
		{"name": "k", "type": "query", "current": {"value": "5"}, "options": [{"value": "5"}, {"value": "10"}]},
		{"name": "ago", "type": "custom", "query": "1d,7d"},
		{"name": "job", "type": "custom", "query": "a,b"}]},
		"panels": [{"targets": [{"expr": "topk($k, $f by ($by) (x{job=\"$job\"} offset $ago))"}]}]}`).Queries[0]
	for _, want := range []string{`topk(5, sum by (pod) (x{job="$job"} offset 7d))`, `topk(10, max by (pod,node) (x{job="$job"} offset 7d))`} {
		if !hasForm(q, want) {
			t.Errorf("no form is %s", want)
		}
	}
	if slices.ContainsFunc(q.Forms, func(f Form) bool { return !isValidPromQL(f.Text) }) {
		t.Errorf("a form is not valid: %+v", q.Forms)
	}
}

func TestAdHocFilters(t *testing.T) {
	w := loadOne(t, `{"templating": {"list": [{"name": "f", "type": "adhoc", "datasource": {"uid": "p"},
		"filters": [{"key": "zone", "operator": "=", "value": "a"}, {"key": "pod", "operator": "!~", "value": "x.*"}]}]},
		"panels": [{"datasource": {"uid": "p"}, "targets": [{"expr": "sum(a) / b"}]}, {"datasource": {"uid": "q"}, "targets": [{"expr": "c"}]}]}`)
	const want = `sum(a{pod!="$filter2",zone="$filter1"}) / b{pod!="$filter2",zone="$filter1"}`
	if w.Queries[0].Forms[0].Text != want || !hasForm(w.Queries[0], "sum(a) / b") || w.Queries[1].Forms[0].Text != "c" {
		t.Errorf("got %+v", w.Queries)
	}
}

func TestTheEndsOfTheRange(t *testing.T) {
	const start = "last_over_time(vector(time())[1s:1s] @ start())"
	for target, want := range map[string]string{
		`"expr": "x @ ${__to:date:seconds} - x @${__from:date:X}"`: "x @ end() - x @start()",
		`"expr": "x > $__from"`:                                              "x > scalar(1000 * " + start + ")",
		`"expr": "x > ${__from:date:seconds}"`:                               "x > scalar(" + start + ")",
		`"expr": "x == ${__from:date:YYYY}"`:                                 "x == scalar(year(" + start + "))",
		`"expr": "x{day=\"${__to:date:YYYY-MM-DD}\"}"`:                       `x{day="$__to"}`,
		`"expr": "rate(x[${__to:date:seconds} - ${__from:date:seconds}])"`:   "rate(x[2000000000 - 1999989200])",
		`"rawSql": "SELECT 1 WHERE t < '${__to:date:iso}' AND $__to > 0"`:    "SELECT 1 WHERE t < now() AND (extract(epoch from now()) * 1000) > 0",
		`"rawSql": "SELECT to_timestamp(${__to:date:seconds}), $__timeTo()"`: "SELECT to_timestamp(extract(epoch from now())), now()",
	} {
		w := loadOne(t, dashboardOf("{"+target+"}"))
		if len(w.Queries) != 1 || w.Queries[0].Forms[0].Text != want {
			t.Errorf("%s: got %+v, %+v", target, w.Queries, w.Skipped)
		}
	}
}

func TestLibraryPanelsInFiles(t *testing.T) {
	const links = `"panels": [{"gridPos": {"w": 24}, "libraryPanel": {"uid": "u", "name": "Errors"}}, {"libraryPanel": {"uid": "u", "name": "Errors"}}]`
	w := loadOne(t, `{"title": "D", `+links+`}`)
	if len(w.Skipped) != 2 || w.Skipped[0].Name != "D / Errors" || !strings.Contains(w.Skipped[0].Reason, `library panel "u"`) {
		t.Errorf("got %+v", w)
	}
	const element = `{"uid": "u", "model": {"targets": [{"expr": "x"}]}}`
	for _, elements := range []string{`{"u": ` + element + `}`, `[` + element + `]`} {
		w := loadOne(t, `{"time": {"from": "now-24h"}, "__elements": `+elements+`, `+links+`}`)
		if textsOf(w) != "x x" || len(w.Skipped) > 0 || w.Queries[0].Step != time.Minute || w.Queries[1].Step != 2*time.Minute {
			t.Errorf("got %+v", w)
		}
	}
}

func TestOnlyOneDataSourceIsKept(t *testing.T) {
	const text = `{"templating": {"list": [
		{"name": "any", "type": "datasource", "query": "prometheus"},
		{"name": "some", "type": "datasource", "query": "prometheus", "regex": "/^Stag/"}]},
	"panels": [
		{"datasource": {"uid": "p"}, "targets": [{"expr": "uid", "datasource": {"uid": "left over"}}]},
		{"datasource": "Prod", "targets": [{"expr": "name"}]},
		{"targets": [{"expr": "default"}]},
		{"datasource": "$any", "targets": [{"expr": "any"}]},
		{"datasource": {"uid": "${some}"}, "targets": [{"expr": "some"}]},
		{"datasource": {"uid": "-- Mixed --"}, "targets": [{"expr": "mixed", "datasource": {"uid": "p"}}, {"expr": "s", "datasource": {"uid": "s"}}]}]}`
	for chosen, want := range map[DataSource]string{
		{UID: "p", Name: "Prod", Type: "prometheus", IsDefault: true}: "uid name default any mixed",
		{UID: "s", Name: "Staging", Type: "prometheus"}:               "any some s",
		{UID: "p"}: "uid default any some mixed",
	} {
		w := loadOne(t, text)
		w.KeepDataSource(chosen)
		if textsOf(w) != want || len(w.Queries)+len(w.Skipped) != 7 {
			t.Errorf("%+v: got %s, and skipped %+v", chosen, textsOf(w), w.Skipped)
		}
	}
}

func TestKubernetesObjects(t *testing.T) {
	dashboard := func(expr string) string {
		return `{"panels": [{"datasource": "${DS}", "targets": [{"expr": "` + expr + `"}]}]}`
	}
	packed := func(text string) string {
		var out bytes.Buffer
		writer := gzip.NewWriter(&out)
		_, _ = writer.Write([]byte(text))
		_ = writer.Close()
		return base64.StdEncoding.EncodeToString(out.Bytes())
	}
	objects := []string{
		"kind: ConfigMap\ndata:\n  a.json: " + strconv.Quote(dashboard("a")) + "\n  b.json: |\n    " + dashboard("b"),
		"kind: ConfigMap\nbinaryData:\n  c.json.gz: " + packed(dashboard("c")),
		"kind: GrafanaDashboard\nspec:\n  datasources: [{inputName: DS, datasourceName: Staging}]\n  json: >\n    " + dashboard("d"),
		"kind: GrafanaDashboard\nspec:\n  gzipJson: " + packed(dashboard("e")),
		"kind: PrometheusRule\nspec: {groups: [{name: g, rules: [{record: r, expr: f}]}]}",
		"kind: GrafanaDashboard\nmetadata: {name: remote}\nspec: {grafanaCom: {id: 1860}}",
		"kind: GrafanaDashboard\nmetadata: {name: cut}\nspec: {gzipJson: " + packed(dashboard("g"))[:40] + "}",
	}
	w := loadOne(t, "---\n"+strings.Join(objects, "\n---\n"))
	if textsOf(w) != "a b c d e f" || len(w.Skipped) != 2 || w.Skipped[0].Name != "remote" || !strings.Contains(w.Skipped[1].Reason, "damaged gzip") {
		t.Errorf("got %s, and skipped %+v", textsOf(w), w.Skipped)
	}
	if w.KeepDataSource(DataSource{UID: "Prod"}); textsOf(w) != "a b c e f" {
		t.Errorf("kept %s", textsOf(w))
	}
	for _, object := range objects {
		if w := loadOne(t, object); len(w.Queries)+len(w.Skipped) == 0 {
			t.Errorf("alone, nothing is found in %s", object)
		}
	}
}
