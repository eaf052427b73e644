package promtest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/equal"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/sidecar"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/workload"
)

func loadCorpus(t *testing.T, path string) *workload.Workload {
	t.Helper()
	readShared(t, "corpus/counts.tsv")
	w, err := workload.Load(os.DirFS(shared+"/corpus"), path)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestEveryQueryOfTheCorpusIsAccountedFor(t *testing.T) {
	plan, err := (&planner.Setting{Profile: prom.DefaultProfile()}).Plan(t.Context(), loadCorpus(t, "."))
	if err != nil {
		t.Fatal(err)
	}
	found, invalid := map[string]int{}, 0
	for _, q := range plan.Queries {
		if found[q.File]++; len(q.Opaque) > 0 {
			t.Errorf("%s is opaque: %v", q.Text, q.Opaque)
		}
		if strings.HasPrefix(q.File, "rules/") && q.Guarantee != "exact" {
			t.Errorf("the rule %s is %s", q.Name, q.Guarantee)
		}
	}
	for _, s := range plan.Skipped {
		if s.Text != "" {
			found[s.File]++
		}
		if s.Text != "" && !strings.HasPrefix(s.File, "sql-") {
			if invalid++; !strings.Contains(s.Reason, "unknown function") {
				t.Errorf("%s is skipped: %s", s.Text, s.Reason)
			}
		}
	}
	for _, line := range strings.Split(strings.TrimSpace(readShared(t, "corpus/counts.tsv")), "\n")[1:] {
		fields := strings.Split(line, "\t")
		promql, _ := strconv.Atoi(fields[1])
		if sql, _ := strconv.Atoi(fields[2]); found[fields[0]] != promql+sql {
			t.Errorf("%s: found %d queries, want %d", fields[0], found[fields[0]], promql+sql)
		}
	}
	if metricsQL := 15; invalid != metricsQL {
		t.Errorf("%d PromQL queries were skipped, want %d", invalid, metricsQL)
	}
}

// example returns a text that a pattern matches.
func example(re *syntax.Regexp) string {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		return string(max(re.Rune[0], min('a', re.Rune[1])))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "0"
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return example(re.Sub[0])
	case syntax.OpRepeat:
		return strings.Repeat(example(re.Sub[0]), re.Min)
	case syntax.OpConcat:
		var all string
		for _, sub := range re.Sub {
			all += example(sub)
		}
		return all
	}
	return ""
}

var (
	promqlParser = parser.NewParser(parser.Options{})
	variables    = regexp.MustCompile(`"\$\w+"`)
)

// inventory is the series that a dashboard's selectors ask for.
type inventory map[string]labels.Labels

// valuesOfAVariable is how many values each label has that a variable or a grouping names.
const valuesOfAVariable = 3

// stock adds n series for each selector of a query. They differ in the labels that the query
// leaves open or groups by, and in a serial number.
func (inv inventory) stock(expr parser.Expr, n int) {
	var grouping []string
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		if a, ok := node.(*parser.AggregateExpr); ok {
			grouping = append(grouping, a.Grouping...)
		} else if b, ok := node.(*parser.BinaryExpr); ok && b.VectorMatching != nil {
			grouping = append(grouping, b.VectorMatching.MatchingLabels...)
		}
		return nil
	})
	for _, matchers := range parser.ExtractSelectors(expr) {
		fixed, open := map[string]string{"__name__": "metric"}, slices.Clone(grouping)
		for _, m := range matchers {
			if re, err := syntax.Parse(m.Value, syntax.Perl); strings.HasPrefix(m.Value, "$") || m.Matches("v0") && m.Name != "__name__" {
				open = append(open, m.Name)
			} else if m.Type == labels.MatchEqual {
				fixed[m.Name] = m.Value
			} else if m.Type == labels.MatchRegexp && err == nil {
				fixed[m.Name] = example(re)
			}
		}
		for i := range n {
			set := map[string]string{"serial": strconv.Itoa(i)}
			for _, name := range open {
				set[name] = fmt.Sprint("v", i%valuesOfAVariable)
			}
			if strings.HasSuffix(fixed["__name__"], "_bucket") {
				set["le"], set["serial"] = []string{"0.1", "1", "10", "+Inf"}[i/valuesOfAVariable%4], strconv.Itoa(i/valuesOfAVariable/4*valuesOfAVariable+i%valuesOfAVariable)
			}
			maps.Copy(set, fixed)
			l := labels.NewBuilder(labels.FromMap(set)).Labels()
			inv[l.String()] = l
		}
	}
}

// fill gives each series a counter with resets and gaps, scraped every half minute.
func (inv inventory) fill(u *upstream, history time.Duration) {
	random, names := rand.New(rand.NewPCG(1, 1)), slices.Sorted(maps.Keys(inv))
	all := make([]labels.Labels, len(names))
	for i, name := range names {
		all[i] = inv[name]
	}
	u.storage.Add(all...)
	for i, l := range all {
		bound, _ := strconv.ParseFloat(l.Get("le"), 64)
		v, pace := 0.0, 1+float64(i%7)+10*math.Min(bound, 20)
		for t := u.now().Add(-history).UnixMilli() + random.Int64N(30_000); t <= u.now().UnixMilli(); t += 30_000 {
			if roll := random.IntN(200); roll == 0 {
				v = 0
			} else if v += math.Floor(pace * (1 + random.Float64())); roll > 4 {
				u.storage.Append(i, t, v)
			}
		}
	}
}

// asGrafana returns the request for a form: its variables filled in, and its range floored to the
// step in a time zone.
func asGrafana(f workload.Form, now time.Time, zone time.Duration) sidecar.Request {
	text := variables.ReplaceAllStringFunc(f.Text, func(v string) string {
		if v == `"$__all"` {
			return `"(v0|v1|v2)"`
		}
		return `"v1"`
	})
	if f.Range == 0 {
		return at(text, now.Add(-417*time.Millisecond))
	}
	floor := func(t time.Time) time.Time { return t.Add(zone).Truncate(f.Step).Add(-zone) }
	return between(text, floor(now.Add(-f.Range)), floor(now), f.Step)
}

// replayed counts a dashboard's aggregating range panels, and those wholly from states.
type replayed struct {
	panels, fromStates, requests, undecided int
	ours, theirs                            time.Duration
}

var aggregating = regexp.MustCompile(`\b(sum|avg|min|max|count|group|stddev|quantile|topk|bottomk)\s*(by|without|\()`)

// replay plans a dashboard, and asks each panel at three zoom levels, with one value and with "All".
func replay(t *testing.T, queries []workload.Query, seriesEach int, history time.Duration) (sum replayed) {
	t.Helper()
	u, inv := emptyUpstream(), inventory{}
	queries = slices.DeleteFunc(queries, func(q workload.Query) bool {
		_, err := promqlParser.ParseExpr(q.Forms[0].Text)
		return err != nil
	})
	for _, q := range queries {
		expr, _ := promqlParser.ParseExpr(q.Forms[0].Text)
		inv.stock(expr, seriesEach)
	}
	inv.fill(u, history)
	r := serving(t, u, &workload.Workload{Queries: queries})
	for _, q := range queries {
		var steps []time.Duration
		for i, f := range q.Forms {
			if !slices.Contains(steps, f.Step) {
				steps = append(steps, f.Step)
			}
			const zoomLevels, india = 3, 330 * time.Minute
			if slices.Index(steps, f.Step) >= zoomLevels || f.Every > 30*q.Forms[0].Every {
				continue
			}
			request := asGrafana(f, u.now(), india)
			got := r.ask(request)
			if counted := i == 0 && f.Range > 0 && aggregating.MatchString(f.Text) && f.Every < time.Hour; counted {
				if sum.panels++; got.source() == "state" {
					sum.fromStates++
				}
			}
			want := got
			if got.source() != "upstream" {
				sum.requests++
				want = send(t, u.transport, post(t, u.url, request))
			}
			if i == 0 {
				sum.ours, sum.theirs = sum.ours+got.took, sum.theirs+want.took
			}
			if err := difference(request, got, want, func(r *equal.Rule) { r.Operand = map[bool]float64{true: 1e3}[r.Cancels] }); errors.Is(err, errUndecided) {
				sum.undecided++
			} else if err != nil {
				t.Errorf("%s, from %s: %s: %v", q.Name, got.source(), request.Query, err)
			}
		}
	}
	return sum
}

// replayCorpus replays every nth dashboard of the corpus.
func replayCorpus(t *testing.T, nth, seriesEach int, history time.Duration) (total replayed) {
	t.Helper()
	dashboards := map[string][]workload.Query{}
	for _, q := range loadCorpus(t, "dashboards").Queries {
		dashboards[q.Group] = append(dashboards[q.Group], q)
	}
	for i, title := range slices.Sorted(maps.Keys(dashboards)) {
		if i%nth != 0 {
			continue
		}
		one := replay(t, dashboards[title], seriesEach, history)
		t.Logf("%-62s %3d of %3d panels from states; loads in %v, and %v from Prometheus",
			title, one.fromStates, one.panels, one.ours.Round(time.Millisecond), one.theirs.Round(time.Millisecond))
		total.panels, total.fromStates = total.panels+one.panels, total.fromStates+one.fromStates
		total.requests, total.undecided = total.requests+one.requests, total.undecided+one.undecided
	}
	t.Logf("%d of %d aggregating range panels came wholly from states; %d answers were compared, of which %d may differ by rounding or ties",
		total.fromStates, total.panels, total.requests, total.undecided)
	if total.requests == 0 || total.undecided*50 > total.requests {
		t.Error("too little was compared")
	}
	return total
}

func TestSomeDashboardsOfTheCorpusReplay(t *testing.T) { replayCorpus(t, 11, 24, 20*time.Minute) }

func TestTheChoiceOfFeedsBeatsEitherAlone(t *testing.T) {
	w, totals := loadCorpus(t, "dashboards/kube-prometheus-configmaplist.yaml"), map[coverage.Feed]float64{}
	for _, feed := range []coverage.Feed{"", coverage.Pull, coverage.PushDown} {
		plan, err := (&planner.Setting{Profile: prom.DefaultProfile(), Feed: feed}).Plan(t.Context(), w)
		if err != nil {
			t.Fatal(err)
		}
		totals[feed] = plan.Cost.Total
	}
	if totals[""] >= min(totals[coverage.Pull], totals[coverage.PushDown]) {
		t.Errorf("the costs by feed are %v", totals)
	}
}
