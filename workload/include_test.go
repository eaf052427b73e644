package workload

import (
	"maps"
	"strings"
	"testing"
)

func TestAnIncludeSetsTheAccuracyOfItsQueries(t *testing.T) {
	const own = "accuracy: 2%\ninclude:\n- all/\n- {path: all/latency.json, accuracy: 1%}\n- {path: billing.promql, accuracy: exact}\n- {path: rules.yaml, accuracy: 5%}\n"
	fsys := files("asap.yaml", own, "all/other.promql", "other", "billing.promql", "billed",
		"all/latency.json", `{"title": "Latency", "panels": [{"type": "timeseries", "title": "p", "targets": [{"expr": "latency"}]}]}`,
		"rules.yaml", "groups:\n- name: g\n  rules:\n  - {alert: A, expr: alerting}\n")
	w, err := Load(fsys, "asap.yaml")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, q := range w.Queries {
		got[q.Text] = w.AccuracyOf(q).String()
	}
	if want := map[string]string{"other": "2%", "latency": "1%", "billed": "exact", "alerting": "exact"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for item, want := range map[string]string{"{accuracy: 1%}": "needs a path", "{path: x, accuracy: some}": "accuracy", "{paths: x}": `"path"`} {
		_, err := Load(files("asap.yaml", "include:\n- "+item+"\n"), "asap.yaml")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "asap.yaml:2") {
			t.Errorf("%s: %v", item, err)
		}
	}
}
