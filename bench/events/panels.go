package events

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// A panel's text has DURING in place of its time range. Its rows are ordered, and end in a number.
type panel struct {
	name, text string
	duckDB     string  // the same for DuckDB, where that needs another text
	sketched   string  // DuckDB's own estimate, if it has one
	epsilon    float64 // that the panel is given in the workload
}

const hour = "date_trunc('hour', ts)"

func by(keys, measures string) string {
	return fmt.Sprintf("SELECT %[1]s, %[2]s FROM events WHERE DURING GROUP BY %[1]s ORDER BY %[1]s", keys, measures)
}

func overall(measures string) string { return "SELECT " + measures + " FROM events WHERE DURING" }

func top(key, measure string) string {
	return fmt.Sprintf("SELECT %s, %s FROM events WHERE DURING GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10", key, measure)
}

const (
	p99         = "percentile_cont(0.99) WITHIN GROUP (ORDER BY ms)"
	shiftedDay  = "date_trunc('day', ts + interval '330 minutes')"
	shiftedHour = "date_trunc('hour', ts + interval '330 minutes')"
)

var panels = []panel{
	{name: "p99 by route", text: by("route", p99), sketched: by("route", "approx_quantile(ms, 0.99)"), epsilon: 0.01},
	{name: "rounded p99 by hour", text: by(hour, "round("+p99+")"), epsilon: 0.01},
	{name: "p90 of integers, descending", text: by("route", "percentile_disc(0.1) WITHIN GROUP (ORDER BY bytes DESC)"), epsilon: 0.01},
	{name: "approx_percentile", text: overall("approx_percentile(0.95, percentile_agg(ms))"), duckDB: overall("quantile_cont(ms, 0.95)")},
	{name: "distinct users", text: overall("count(DISTINCT user_id)"), sketched: overall("approx_count_distinct(user_id)"), epsilon: 0.02},
	{name: "distinct pairs", text: overall("count(DISTINCT (route, user_id)) FILTER (WHERE ms > 100)"), epsilon: 0.02},
	{name: "mean and deviation by hour", text: by(hour, "avg(ms), stddev(ms)")},
	{name: "regression by route", text: by("route", "corr(ms, bytes), regr_intercept(ms, bytes)")},
	{name: "first and last by hour", text: by(hour, "bool_and(ms < 2900), first(ms, ts), last(ms, ts)"), duckDB: by(hour, "bool_and(ms < 2900), arg_min(ms, ts), arg_max(ms, ts)")},
	{name: "count by hour and team", text: strings.Replace(by(hour+", team", "count(*)"), "events", "events JOIN teams USING (route)", 1)},
	{name: "days in Kolkata", text: by("date_trunc('day', ts, 'Asia/Kolkata')", "count(*)"), duckDB: by(shiftedDay, "count(*)")},
	{name: "shifted hours", text: by(shiftedHour, "count(*)")},
	{name: "heat map", text: by(hour+", least(floor(ms / 5), 20)", "count(*)")},
	{name: "top 10 routes", text: top("route", "count(*)")},
	{name: "top 10 customers by count", text: top("customer", "count(*)"), epsilon: 0.01},
	{name: "top 10 customers by bytes", text: top("customer", "sum(bytes)"), epsilon: 0.01},
}

func (p panel) exactForDuckDB() string { return cmp.Or(p.duckDB, p.text) }

// during gives a text about four weeks, between times that are on no pane's edge.
func during(text string, try int) string {
	from := start.Add(time.Duration(try+1) * (7*time.Hour + 13*time.Minute + 17*time.Second))
	to := from.Add(28*24*time.Hour + 19*time.Minute)
	return strings.Replace(text, "DURING", fmt.Sprintf("ts BETWEEN '%s' AND '%s'", from.Format(time.DateTime), to.Format(time.DateTime)), 1)
}
