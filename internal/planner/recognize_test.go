package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/asapd/asapd/workload"
)

func TestARequestIsRecognizedAtAnyZoomAndWithAnyValues(t *testing.T) {
	w := &workload.Workload{}
	add := func(name string, language workload.Language, text string) {
		form := workload.Form{Text: text, Every: time.Second, Range: time.Hour, Step: time.Minute}
		w.Queries = append(w.Queries, workload.Query{Name: name, Language: language, Text: text, Forms: []workload.Form{form}})
	}
	add("idle", workload.PromQL, `sum(rate(cpu{mode="idle", node="$node"}[1m]))`)
	add("user", workload.PromQL, `sum(rate(cpu{mode="user", node="$node"}[1m]))`)
	add("user, hourly", workload.PromQL, `sum(rate(cpu{mode="user", node="$node"}[1h]))`)
	add("rows", workload.SQL, `SELECT count(*), 'a' FROM t`)
	router := mustPlan(t, w).Router()
	for _, c := range []struct {
		language workload.Language
		text     string
		want     []string
	}{
		{workload.PromQL, `sum(rate(cpu{node=~"a|b",mode="idle"}[4m]))`, []string{"idle"}},
		{workload.PromQL, `sum(rate(cpu{mode="user",node="a"}[1h]))`, []string{"user, hourly"}},
		{workload.PromQL, `sum(rate(cpu{mode="steal",node="a"}[1m]))`, nil},
		{workload.PromQL, `max(rate(cpu{mode="idle",node="a"}[1m]))`, nil},
		{workload.PromQL, `sum(`, nil},
		{workload.SQL, "select count(*),'b'\nfrom t;", []string{"rows"}},
		{workload.SQL, "SELECT count(*) FROM t", nil},
	} {
		var got []string
		for _, q := range router.Recognize(c.language, c.text) {
			got = append(got, q.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s is taken for %q", c.text, got)
		}
	}
}

func TestTheChosenCandidatesAreTheStatesThatAQueryReads(t *testing.T) {
	w := asking(time.Second, `sum(rate(x{a="1"}[5m]))`, `sum by (a) (rate(x[5m]))`, `rate(x{a="2"}[5m])`, `x`, `max_over_time(x{a="1"}[1d])`)
	for _, q := range slices.Clone(w.Queries) {
		q.Name += " now"
		q.Range = 0
		w.Queries = append(w.Queries, q)
	}
	p := mustPlan(t, w)
	for _, q := range p.Queries {
		var chosen, read []string
		for _, c := range q.Candidates {
			if c.Chosen {
				chosen = append(chosen, c.Kind+" "+c.Definition)
			}
		}
		for _, id := range q.States {
			state := p.Router().State(id)
			read = append(read, string(state.Kind)+" "+state.Definition)
		}
		if !slices.Equal(chosen, read) {
			t.Errorf("%s reads %q, and has chosen %q", q.Text, read, chosen)
		}
	}
}
