package series_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// metrics holds the series of each metric.
type metrics map[string][]samples.Series

func (m metrics) Select(_ context.Context, scan *ir.Scan, _, _ int64) ([]samples.Series, error) {
	return m[scan.Table.Name], nil
}

// add adds a series with labels like "a=1 b=2", and samples at 10 s, 20 s and so on.
func (m metrics) add(name, pairs string, values ...float64) {
	labels := map[string]string{"__name__": name}
	for pair := range strings.FieldsSeq(pairs) {
		label, value, _ := strings.Cut(pair, "=")
		labels[label] = value
	}
	one := samples.Series{Labels: labelset.FromMap(labels)}
	for i, value := range values {
		one.Tail.Add(int64(i+1)*10_000, value)
	}
	m[name] = append(m[name], one)
}

// evaluate returns a line for each series, like "{a:1} 2 _ 3", where _ stands for no value.
func (m metrics) evaluate(text string, grid series.Grid) (string, error) {
	lowered, err := promql.Lower(text, promql.Options{})
	if err != nil {
		return "", err
	}
	env := series.Env{Semantics: series.Semantics{Lookback: 5 * time.Minute}, Raw: m}
	vector, err := series.NewEvaluator(env).Vector(context.Background(), lowered.Root, grid)
	var lines []string
	for _, one := range vector.Series {
		cells := slices.Repeat([]string{"_"}, grid.Len)
		for i, value := range one.Values {
			if !series.IsAbsent(value) {
				cells[one.From+i] = fmt.Sprintf("%.6g", value)
			}
		}
		lines = append(lines, strings.ReplaceAll(string(one.Labels), `"`, "")+" "+strings.Join(cells, " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; "), err
}

func (m metrics) expect(t *testing.T, grid series.Grid, wants map[string]string) {
	t.Helper()
	for text, want := range wants {
		got, err := m.evaluate(text, grid)
		if err != nil || got != want {
			t.Errorf("%s = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestWindowFunctions(t *testing.T) {
	m := metrics{}
	m.add("c", "", 100, 110, 130, 20, 20, 50) // it is reset once, and rises by 80 in 50 s
	m.expect(t, series.Instant(60_000), map[string]string{
		`increase(c[1m])`:                  "{} 96", // stretched from 50 s to 60 s
		`rate(c[1m])`:                      "{} 1.6",
		`delta(c[1m])`:                     "{} -60",
		`irate(c[1m])`:                     "{} 3",
		`idelta(c[1m])`:                    "{} 30",
		`resets(c[1m])`:                    "{} 1",
		`changes(c[1m])`:                   "{} 4",
		`sum_over_time(c[1m])`:             "{} 430",
		`avg_over_time(c[30s])`:            "{} 30",
		`min_over_time(c[1m])`:             "{} 20",
		`max_over_time(c[1m])`:             "{} 130",
		`quantile_over_time(0.5, c[1m])`:   "{} 75",
		`deriv(c[30s])`:                    "{} 1.5",
		`count_over_time(c[20s])`:          "{} 2", // without the sample on its left edge
		`sum_over_time(c[20s] offset 30s)`: "{} 240",
		`rate(c[10s])`:                     "", // one sample has no rate
	})
}

func TestWindowsSlide(t *testing.T) {
	m := metrics{}
	m.add("g", "", 5, 1, 3, 2)
	m.expect(t, series.NewGrid(0, 60_000, 10_000), map[string]string{
		`max_over_time(g[20s])`: "{} _ 5 5 3 3 2 _",
		`min_over_time(g[20s])`: "{} _ 5 1 1 2 2 _",
		`sum_over_time(g[20s])`: "{} _ 5 6 4 5 2 _",
		`sum(g > 2)`:            "{} _ 5 _ 3 _ _ _",
	})
	m.expect(t, series.NewGrid(339_999, 340_000, 1), map[string]string{`sum(g)`: "{} 2 _"}) // the lookback ends
}

func pods() metrics {
	m := metrics{}
	m.add("m", "job=a pod=1", 1)
	m.add("m", "job=a pod=2", 3)
	m.add("m", "job=b pod=3", 8)
	m.add("info", "job=a team=x", 10)
	return m
}

func TestAggregates(t *testing.T) {
	pods().expect(t, series.Instant(10_000), map[string]string{
		`sum by (job) (m)`:      "{job:a} 4; {job:b} 8",
		`avg without (pod) (m)`: "{job:a} 2; {job:b} 8",
		`count(m{job="a"})`:     "{} 2",
		`min(m)`:                "{} 1",
		`max(m)`:                "{} 8",
		`stddev by (job) (m)`:   "{job:a} 1; {job:b} 0",
		`quantile(0.75, m)`:     "{} 5.5",
		`topk(1, m)`:            "{__name__:m,job:b,pod:3} 8",
		`sum(m{job="c"})`:       "",
	})
}

func TestJoins(t *testing.T) {
	pods().expect(t, series.Instant(10_000), map[string]string{
		`m * on (job) group_left (team) info`:     "{job:a,pod:1,team:x} 10; {job:a,pod:2,team:x} 30",
		`info - on (job) group_right () m`:        "{job:a,pod:1} 9; {job:a,pod:2} 7",
		`sum by (job) (m) / ignoring (team) info`: "{job:a} 0.4",
		`sum(m and on (job) info)`:                "{} 4",
		`sum(m unless on (job) info)`:             "{} 8",
		`sum(info or on (job) m)`:                 "{} 18",
		`m + info`:                                "",
	})
}

func TestAJoinOfManyToOneNeedsAGroupModifier(t *testing.T) {
	got, err := pods().evaluate(`m * on (job) info`, series.Instant(10_000))
	if err == nil {
		t.Errorf("got %q, want an error", got)
	}
}
