package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func loadOne(t *testing.T, text string) *Workload {
	t.Helper()
	w, err := Load(fstest.MapFS{"f": {Data: []byte(text)}}, "f")
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func dashboardOf(target string) string {
	return `{"title": "D", "refresh": "10s", "time": {"from": "now-3h"}, "templating": {"list": [
		{"name": "job", "type": "query", "includeAll": true, "current": {"value": "api"}},
		{"name": "pod", "type": "query", "includeAll": true, "allValue": ".+", "current": {"value": ["$__all"]}},
		{"name": "w", "type": "interval", "query": "1m,10m", "current": {"value": "10m"}},
		{"name": "by", "type": "custom", "query": "Pods : pod, node"},
		{"name": "env", "type": "constant", "query": "prod"},
		{"name": "logs", "type": "datasource", "query": "loki"}]},
	"panels": [{"type": "row", "panels": [{"title": "P", "gridPos": {"w": 12},
		"targets": [` + target + `]}]}]}`
}

func TestVariablesInEverySpelling(t *testing.T) {
	for expr, want := range map[string]string{
		`x{job="$job"}`: `x{job="$job"}`, `x{job=~'${job:regex}'}`: `x{job=~"$job"}`, `x{job=~"[[job]]-.*"}`: `x{job=~"$job"}`,
		`x{pod=~"$pod", env="$env", a="b$"}`: `x{pod=~".+", env="prod", a="b$"}`, `x{a="$undeclared"}`: `x{a="$undeclared"}`,
		`sum by ($by) (rate(x[$w]))`: `sum by (pod) (rate(x[10m]))`, `rate(x[[[w]]]) # $gone`: `rate(x[10m]) `,
		`rate(x[$__rate_interval]) / ${__interval_ms} + increase(x[$__range])`: `rate(x[1m]) / 15000 + increase(x[10800s])`,
		`label_replace(x, "a", "$1", "b", "(.*)$")`:                            `label_replace(x, "a", "$1", "b", "(.*)$")`,
	} {
		w := loadOne(t, dashboardOf(`{"expr": `+strconv.Quote(expr)+`}`))
		if len(w.Queries) != 1 || w.Queries[0].Forms[0].Text != want || w.Queries[0].Text != expr {
			t.Errorf("%s: got %+v, %+v; want %s", expr, w.Queries, w.Skipped, want)
		}
	}
}

func TestTheLadder(t *testing.T) {
	q := loadOne(t, dashboardOf(`{"expr": "sum(rate(x{job=~\"$job\"}[$__rate_interval]))"}`)).Queries[0]
	if q.Name != "D / P" || q.Line != 9 || q.Every != 10*time.Second || q.Range != 3*time.Hour || q.Step != 15*time.Second {
		t.Errorf("got %+v", q)
	}
	for step, window := range map[time.Duration]string{15 * time.Second: "1m", 30 * time.Second: "1m", time.Minute: "1m15s", 2 * time.Minute: "2m15s"} {
		for _, value := range []string{"$job", "$__all"} {
			want := fmt.Sprintf(`sum(rate(x{job=~%q}[%s]))`, value, window)
			if !slices.ContainsFunc(q.Forms, func(f Form) bool { return f.Step == step && f.Text == want }) {
				t.Errorf("no form is %s at step %v", want, step)
			}
		}
	}
	if q := loadOne(t, dashboardOf(`{"expr": "x", "instant": true}`)).Queries[0]; len(q.Forms) != 1 || q.Range != 0 {
		t.Errorf("an instant panel has the forms %+v", q.Forms)
	}
}

func TestWhatIsNotForUsIsSkippedWithAReason(t *testing.T) {
	for target, says := range map[string]string{
		`{"expr": "{app=\"a\"} |= \"x\"", "datasource": {"uid": "${logs}"}}`:              "loki",
		`{"rawSql": "SELECT 1", "datasource": {"type": "grafana-clickhouse-datasource"}}`: "not PostgreSQL's",
		`{"expr": "topk($n, x)"}`:             "variable n",
		`{"rawSql": "SELECT $__timeWarp(t)"}`: "$__timeWarp",
	} {
		if w := loadOne(t, dashboardOf(target)); len(w.Queries) != 0 || len(w.Skipped) != 1 || !strings.Contains(w.Skipped[0].Reason, says) {
			t.Errorf("%s: got %+v", target, w)
		}
	}
}

func TestSQLMacros(t *testing.T) {
	sql := `SELECT $__timeGroupAlias(ts, '$w', 0), count(*) FROM t WHERE $__timeFilter(coalesce(ts, u)) AND job IN ($job) AND env = '$env' AND pod = '$pod'`
	want := `SELECT floor(extract(epoch from ts)/600)*600 AS "time", count(*) FROM t WHERE coalesce(ts, u) BETWEEN (now() - interval '10800 seconds') AND now()` +
		` AND job IN ($1) AND env = 'prod' AND pod = $2`
	if got := loadOne(t, dashboardOf(`{"rawSql": `+strconv.Quote(sql)+`}`)).Queries[0].Forms[0].Text; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTimeGroupIsNamedBeforeAComma(t *testing.T) {
	sql := `SELECT $__timeGroup(ts, 1m), max(x) OVER (ORDER BY $__timeGroup(ts, 5m)) FROM t`
	want := `SELECT floor(extract(epoch from ts)/60)*60 AS "time", max(x) OVER (ORDER BY floor(extract(epoch from ts)/300)*300) FROM t`
	if got := loadOne(t, dashboardOf(`{"rawSql": `+strconv.Quote(sql)+`}`)).Queries[0].Forms[0].Text; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

const rules = "groups:\n- name: g\n  interval: 15s\n  rules:\n  - {record: r, expr: sum(x)}\n"

func TestWrappers(t *testing.T) {
	dashboard := dashboardOf(`{"expr": "sum(x)"}`)
	indented := func(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }
	for name, text := range map[string]string{
		"an API export":       `{"meta": {}, "dashboard": ` + dashboard + `}`,
		"a list":              "[" + dashboard + "]",
		"tabs and a BOM":      "\ufeff" + strings.ReplaceAll(dashboard, "\n", "\r\n\t"),
		"legacy rows":         `{"rows": [{"panels": [{"span": 6, "targets": [{"expr": "sum(x)", "query": "SELECT 1"}]}]}]}`,
		"the v2 schema":       `{"spec": {"elements": {"p": {"spec": {"data": {"spec": {"queries": [{"spec": {"query": {"group": "prometheus", "spec": {"expr": "sum(x)"}}}}]}}}}}}}`,
		"a ConfigMap":         "kind: Service\n---\nkind: ConfigMap\ndata:\n  d.json: " + strconv.Quote(dashboard),
		"rules":               rules,
		"a PrometheusRule":    "kind: PrometheusRule\nspec:\n" + indented(rules),
		"rules in a list":     "items:\n- data:\n   rules.yml: |\n" + indented(rules),
		"an alert of Grafana": "groups:\n- name: g\n  rules:\n  - title: r\n    data:\n    - model: {expr: sum(x), instant: true}\n    - model: {expression: A}\n",
	} {
		w := loadOne(t, text)
		if isRule := strings.Contains(text, "rules:"); len(w.Queries) != 1 || w.Queries[0].Text != "sum(x)" || w.Queries[0].Exact != isRule || len(w.Skipped) > 0 {
			t.Errorf("%s: got %+v", name, w)
		}
	}
}

func TestABadFileInAFolderDoesNotStopTheRest(t *testing.T) {
	w, err := Load(fstest.MapFS{"d/a.json": {Data: []byte("{\"panels\": [\n{\"targets\": [}")}, "d/b.yml": {Data: []byte(rules)}}, "d")
	if err != nil || len(w.Queries) != 1 || w.Queries[0].Every != 15*time.Second || len(w.Skipped) != 1 || !strings.Contains(w.Skipped[0].Reason, "line 2: not valid JSON") {
		t.Errorf("got %+v, %v", w, err)
	}
}

func TestQueryLog(t *testing.T) {
	log := `"cut off"}` + "\n"
	for minute := range 11 {
		at := fmt.Sprintf("2026-03-01T12:%02d:00Z", minute)
		log += fmt.Sprintf(`{"time":%q,"params":{"query":"sum(x)","start":"2026-03-01T10:%02d:00Z","end":%[1]q,"step":30}}`+"\n", at, minute)
		if minute%5 == 0 {
			log += fmt.Sprintf(`{"ts":%q,"params":{"query":"y","start":%[1]q,"end":%[1]q,"step":0},"ruleGroup":{"name":"g"}}`+"\n", at)
		}
	}
	w := loadOne(t, log)
	if len(w.Queries) != 2 || len(w.Skipped) != 1 {
		t.Fatalf("got %+v", w)
	}
	if q := w.Queries[0]; q.Every != 10*time.Minute/11 || q.Range != 2*time.Hour || q.Step != 30*time.Second || q.Exact {
		t.Errorf("got %+v", q)
	}
	if q := w.Queries[1]; q.Every != 10*time.Minute/3 || q.Range != 0 || !q.Exact {
		t.Errorf("got %+v", q)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(dashboardOf(`{"expr": "x{a=\"$job\"}[$w]", "interval": "$w"}, {"rawSql": "SELECT $__timeGroup(t, 1m) WHERE a = '$job'"}`))
	f.Add(rules)
	f.Add(`{"params":{"query":"x","start":"2026-03-01T10:00:00Z","end":"2026-03-01T11:00:00Z","step":1}}`)
	f.Add("queries:\n- {promql: x, every: 1s}\n")
	f.Fuzz(func(t *testing.T, text string) {
		w, err := Load(fstest.MapFS{"f": {Data: []byte(text)}}, "f")
		if err == nil && slices.ContainsFunc(w.Queries, func(q Query) bool { return q.Text == "" || q.Every <= 0 || q.Range < 0 || q.Step < 0 }) {
			t.Errorf("got %+v", w.Queries)
		}
	})
}

func TestARuleWithoutItsExpressionIsListed(t *testing.T) {
	w, err := Load(files("r", "groups:\n- name: g\n  rules:\n  - alert: Down\n    exp: up == 0\n"), "r")
	if err != nil || len(w.Skipped) != 1 || w.Skipped[0] != (Skipped{File: "r", Name: "Down", Reason: "line 4: the rule has no expr", Group: "g"}) {
		t.Errorf("got %+v, %v", w, err)
	}
}
