package promtest

import (
	"fmt"
	"strconv"
	"testing"
	"testing/fstest"
	"time"

	"github.com/asapd/asapd/workload"
)

// The requests are written by hand, as Grafana sends them.
func TestPanelsAreAnsweredFromTheirOwnStates(t *testing.T) {
	const variables = `{"name": "f", "type": "custom", "query": "sum,max"}, {"name": "by", "type": "custom", "query": "service,route"}`
	const filter = `{"name": "f", "type": "adhoc", "filters": [{"key": "route", "operator": "=", "value": "/"}]}`
	from := noon.Add(-2 * time.Hour).Unix()
	for _, c := range []struct {
		name, zone, variables, options, expr string
		sent                                 string
		step, phase                          time.Duration
	}{
		{"options", "", variables, ``, `$f by ($by) (rate(http_requests_total[5m]))`, `max by (route) (rate(http_requests_total[5m]))`, 15 * time.Second, 0},
		{"a filter", "", filter, ``, `sum(rate(http_requests_total[5m]))`, `sum(rate(http_requests_total{route!=""}[5m]))`, 15 * time.Second, 0},
		{"the start", "", ``, ``, `sum(http_requests_total) < ${__from}`, fmt.Sprint(`sum(http_requests_total) < `, from*1000), 15 * time.Second, 0},
		{"a factor", "", ``, `"interval": "90s", "intervalFactor": 2,`, `sum(rate(http_requests_total[$__rate_interval]))`, `sum(rate(http_requests_total[6m0s]))`, 3 * time.Minute, 0},
		{"a zone", "Asia/Kolkata", ``, `"interval": "20m",`, `sum(rate(http_requests_total[20m]))`, `sum(rate(http_requests_total[20m]))`, 20 * time.Minute, 10 * time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			text := fmt.Sprintf(`{"timezone": %q, "refresh": "10ms", "time": {"from": "now-1h"}, "templating": {"list": [%s]},
				"panels": [{"targets": [{%s "expr": %s}]}]}`, c.zone, c.variables, c.options, strconv.Quote(c.expr))
			w, err := workload.Load(fstest.MapFS{"d.json": {Data: []byte(text)}}, "d.json")
			if err != nil || len(w.Queries) != 1 {
				t.Fatal(w, err)
			}
			r := serving(t, simulated(roughFleet, 90*time.Minute), w)
			end := r.now().Add(-c.phase).Truncate(c.step).Add(c.phase)
			r.expect("state", between(c.sent, end.Add(-(40*time.Minute).Truncate(c.step)), end, c.step))
			if r.metric("asapd_answers_from_samples_total") > 0 {
				t.Error("it was computed from samples, and not from a planned state")
			}
		})
	}
}
