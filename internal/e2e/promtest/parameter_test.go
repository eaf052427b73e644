package promtest

import (
	"testing"
	"time"
)

func TestAParameterIsJudgedWhereThereAreNoSeries(t *testing.T) {
	u := simulated(steadyFleet, history)
	const sometimes = `(sum by (service) (container_memory_bytes) and on () minute() % 2 == 0)`
	for _, q := range []string{
		`topk(scalar(count(` + sometimes + `)), ` + sometimes + `)`,
		`quantile(1 / scalar(count(` + sometimes + `)), ` + sometimes + `)`,
		`quantile(95, missing)`,
		`histogram_quantile(95, sum by (le) (rate(missing_bucket[5m])))`,
		`sum(quantile_over_time(95, missing[5m]))`,
	} {
		r, request := serving(t, u, asked(time.Hour, q, `sum(container_memory_bytes)`)), u.last(q, time.Hour)
		if err := difference(request, r.ask(request), send(t, u, post(t, u.url, request)), nil); err != nil {
			t.Errorf("%s: %v", q, err)
		}
	}
}
