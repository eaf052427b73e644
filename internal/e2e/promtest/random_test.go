package promtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/ir"
)

// generator makes random PromQL over the fleet's metrics.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) selector() string {
	metric := g.pick("container_memory_bytes", "container_memory_bytes", "http_requests_total", "service_info")
	var matchers []string
	for range g.IntN(3) {
		matchers = append(matchers, g.pick(`service="svc-0"`, `service="svc-1"`, `service=~"svc-[12]"`, `service!="svc-0"`, `pod=~".*-[01]"`,
			`pod!~"svc-0-.|svc-1-1"`, `status=~"5..|"`, `container=~"c0|"`, `team=""`, `route!="/"`, `pod=~".+"`))
	}
	return metric + "{" + strings.Join(matchers, ",") + "}"
}

func (g generator) offset() string {
	return g.pick("", "", "", "", " offset 1m", " offset 100s", " offset -45s", " @ end()")
}

func (g generator) labels() string {
	return g.pick("()", "(service)", "(service)", "(pod)", "(service, pod)", "(container)", "(service, status)", "(pod, container)")
}

func (g generator) scalar(depth int) string {
	if depth > 0 && g.IntN(4) == 0 {
		return "scalar(" + g.aggregate(depth) + ")"
	}
	return g.pick("0", "1", "2.5", "-3", "2.1e8", "(time() % 7)", "pi()")
}

func (g generator) aggregate(depth int) string {
	by, input := g.pick("by ", "by ", "without ")+g.labels(), g.vector(depth-1)
	if g.IntN(4) == 0 {
		return fmt.Sprintf(g.pick("quantile %s (0.9, %s)", "quantile %s (0.5, %s)", "topk %s (2, %s)", "bottomk %s (1, %s)"), by, input)
	}
	return fmt.Sprintf("%s %s (%s)", g.pick("sum", "sum", "avg", "min", "max", "count", "group", "stddev"), by, input)
}

func (g generator) overTime(window string) string {
	if g.IntN(6) == 0 {
		return fmt.Sprintf(g.pick("quantile_over_time(0.75, %s)", "predict_linear(%s, 60)", "absent_over_time(%s)"), window)
	}
	return g.pick("rate", "rate", "increase", "delta", "irate", "idelta", "deriv", "changes", "resets", "sum_over_time", "avg_over_time", "min_over_time",
		"max_over_time", "count_over_time", "last_over_time", "present_over_time", "stddev_over_time") + "(" + window + ")"
}

func (g generator) vector(depth int) string {
	if depth <= 0 {
		if g.IntN(20) == 0 {
			return fmt.Sprintf(g.pick("rate(%s[1m] smoothed)", "delta(%s[2m] anchored)", "resets(%s[3m] anchored)", "(%s smoothed)"), g.selector())
		}
		if g.IntN(2) == 0 {
			return g.selector() + g.offset()
		}
		return g.overTime(g.selector() + g.pick("[15s]", "[1m]", "[75s]", "[5m]") + g.offset())
	}
	operator := g.pick("+", "-", "*", "/", "/", ">", "<=", "== bool", "> bool")
	switch a := g.vector(depth - 1); g.IntN(12) {
	case 0:
		return "(" + a + ") " + operator + " " + g.scalar(depth)
	case 1:
		return g.scalar(depth) + " " + operator + " (" + a + ")"
	case 2:
		return "(" + a + ") " + g.pick("and", "or", "unless") + g.pick("", " on "+g.labels(), " ignoring "+g.labels()) + " (" + g.vector(depth-1) + ")"
	case 3:
		by := g.labels()
		return fmt.Sprintf("sum by %s (%s) %s max by %[1]s (%[4]s)", by, a, operator, g.vector(depth-1))
	case 4:
		return fmt.Sprintf(g.pick("(%s) %s on (service) group_left (team) service_info", "service_info %[2]s on (service) group_right (%[1]s)", "(%s) %s ignoring (pod) max without (pod) (%[1]s)"), a, operator)
	case 5:
		return fmt.Sprintf(g.pick("abs(%s)", "-(%s)", "sqrt(%s)", "clamp_min(%s, 5)", "clamp(%s, 1, 1e8)", "timestamp(%s)", "absent(%s)", "sort(%s)", "round(%s, 10)",
			`label_replace(%s, "service", "x$1", "pod", "svc-(.)-.*")`, `label_replace(%s, "team", "$1", "service", "(.*1)")`, `label_join(%s, "key", "-", "pod", "service")`), a)
	case 6:
		return g.overTime("(" + a + ")" + g.pick("[3m:30s]", "[5m:1m]", "[4m:]") + g.offset())
	}
	return g.aggregate(depth)
}

// cancelling says how large the operands of a random query are, if they may cancel, down from a gauge's size.
func cancelling(query string) func(*equal.Rule) {
	return func(r *equal.Rule) {
		if strings.Contains(query, "stddev") || strings.Contains(query, " - ") || strings.Contains(query, " + ") {
			r.Operand = 1e5
		}
	}
}

// checkRandomWorkloads plans random queries together, and compares each with the upstream.
func checkRandomWorkloads(t *testing.T, u *upstream, workloads int) {
	t.Helper()
	const size = 40
	total, served, undecided := 0, 0, 0
	for seed := range workloads {
		g := generator{rand.New(rand.NewPCG(uint64(seed), 1))}
		queries := make([]string, size)
		for i := range queries {
			queries[i] = g.vector(1 + g.IntN(3))
		}
		w := asked(20*time.Minute, queries...)
		w.Queries = append(w.Queries, asked(0, queries...).Queries...)
		r := serving(t, u, w)
		for _, text := range queries {
			for _, q := range []timeseries.Request{u.last(text, 30*time.Minute), at(text, u.now().Add(-777*time.Millisecond))} {
				got := r.ask(q)
				total++
				if got.source() == "upstream" {
					continue
				}
				served++
				err := difference(q, got, send(t, u.transport, post(t, u.url, q)), cancelling(text))
				if errors.Is(err, errUndecided) {
					undecided++
				} else if err != nil {
					t.Errorf("seed %d, instant %v, from %s: %s\n%v", seed, q.Instant, got.source(), text, err)
				}
			}
		}
	}
	t.Logf("%d requests: %d answered here, of which %d may differ by rounding or ties", total, served, undecided)
	if u.feed == coverage.PushDown { // it leaves the instant queries to the upstream
		total /= 2
	}
	if served < total*2/3 || undecided > served/25 {
		t.Error("too few requests were answered here and compared")
	}
}

func TestRandomWorkloadsEqualTheEngine(t *testing.T) {
	checkRandomWorkloads(t, simulated(roughFleet, time.Hour), 25)
}

func TestRandomExpressionsAreSpelledBack(t *testing.T) {
	const expressions = 3000
	g := generator{rand.New(rand.NewPCG(1, 2))}
	spelled := 0
	for range expressions {
		text := g.vector(g.IntN(4))
		if _, err := promqlParser.ParseExpr(text); err != nil {
			continue
		}
		q, err := promql.Lower(text, promql.Options{})
		if err != nil {
			t.Fatalf("Prometheus accepts %s, but it is not lowered: %v", text, err)
		}
		if err := ir.Check(q.Root); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if _, err := promql.Spell(q.Root, promql.Options{}); err != nil {
			t.Fatalf("%s has no spelling: %v", text, err)
		}
		if _, opaque := q.Root.(*ir.Opaque); !opaque {
			spelled++
		}
	}
	t.Logf("%d of %d expressions were lowered and spelled back", spelled, expressions)
	if spelled < expressions*9/10 {
		t.Error("that is too few")
	}
}
