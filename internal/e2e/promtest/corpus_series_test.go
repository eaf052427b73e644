package promtest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/internal/testkit/grafanasim"
)

var promqlParser = parser.NewParser(parser.Options{})

// labelValues are those of each label that a variable or a grouping names.
var labelValues = []string{"v0", "v1", "v2"}

// inventory is the made-up series that a dashboard's selectors ask for.
type inventory map[string]labels.Labels

// inventoryOf opens a dashboard in front of a server that offers labelValues for every label, and
// makes up n series for each selector that is sent.
func inventoryOf(t *testing.T, dashboard *grafanasim.Dashboard, n int) inventory {
	t.Helper()
	offerValues := roundTripper(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		if strings.HasSuffix(r.URL.Path, "/values") {
			fmt.Fprintf(w, `{"data": ["%s"]}`, strings.Join(labelValues, `","`))
		} else {
			fmt.Fprint(w, `{}`)
		}
		return w.Result(), nil
	})
	browser := grafanasim.Browser{URL: "http://upstream.invalid", Transport: offerValues}
	page, err := browser.Open(t.Context(), dashboard, grafanasim.View{From: noon.Add(-time.Hour), To: noon})
	if err != nil {
		t.Fatal(err)
	}
	inv := inventory{}
	for _, request := range page.Requests() {
		text := cmp.Or(request.Form.Get("query"), request.Form.Get("match[]"), "up")
		if strings.HasSuffix(request.Path, "/values") {
			label := path.Base(path.Dir(request.Path))
			text = fmt.Sprintf("count by (%s) (%s)", label, text)
		}
		expr, err := promqlParser.ParseExpr(text)
		if err == nil { // a few are MetricsQL
			inv.stock(expr, n)
		}
	}
	return inv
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

// groupingLabels returns the labels by which a query groups or joins.
func groupingLabels(expr parser.Expr) []string {
	var names []string
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		switch node := node.(type) {
		case *parser.AggregateExpr:
			names = append(names, node.Grouping...)
		case *parser.BinaryExpr:
			if node.VectorMatching != nil {
				names = append(names, node.VectorMatching.MatchingLabels...)
			}
		}
		return nil
	})
	return names
}

// stock adds n series for each selector of a query. They differ in the labels that the query
// leaves open or groups by, and in a serial number.
func (inv inventory) stock(expr parser.Expr, n int) {
	for _, matchers := range parser.ExtractSelectors(expr) {
		fixed := map[string]string{"__name__": "metric"}
		open := groupingLabels(expr)
		for _, m := range matchers {
			pattern, err := syntax.Parse(m.Value, syntax.Perl)
			switch {
			case m.Name != "__name__" && slices.ContainsFunc(labelValues, m.Matches):
				open = append(open, m.Name)
			case m.Type == labels.MatchEqual:
				fixed[m.Name] = m.Value
			case m.Type == labels.MatchRegexp && err == nil:
				fixed[m.Name] = example(pattern)
			}
		}
		for i := range n {
			inv.add(i, open, fixed)
		}
	}
}

func (inv inventory) add(serial int, open []string, fixed map[string]string) {
	value := serial % len(labelValues)
	set := map[string]string{"serial": strconv.Itoa(serial)}
	for _, name := range open {
		set[name] = labelValues[value]
	}
	if strings.HasSuffix(fixed["__name__"], "_bucket") { // the buckets of one histogram share a serial number
		bounds := []string{"0.1", "1", "10", "+Inf"}
		round := serial / len(labelValues)
		set["le"] = bounds[round%len(bounds)]
		set["serial"] = strconv.Itoa(round/len(bounds)*len(labelValues) + value)
	}
	maps.Copy(set, fixed)
	withoutEmpty := labels.NewBuilder(labels.FromMap(set)).Labels()
	inv[withoutEmpty.String()] = withoutEmpty
}

// fill gives each series a counter with resets and gaps, scraped every half minute.
func (inv inventory) fill(u *upstream, history time.Duration) {
	const scrapeMillis = 30_000
	random := rand.New(rand.NewPCG(1, 1))
	var all []labels.Labels
	for _, name := range slices.Sorted(maps.Keys(inv)) {
		all = append(all, inv[name])
	}
	u.storage.Add(all...)
	for i, l := range all {
		bound, _ := strconv.ParseFloat(l.Get("le"), 64)
		pace := 1 + float64(i%7) + 10*math.Min(bound, 20)
		count := 0.0
		first := u.now().Add(-history).UnixMilli() + random.Int64N(scrapeMillis)
		for t := first; t <= u.now().UnixMilli(); t += scrapeMillis {
			roll := random.IntN(200)
			if roll == 0 {
				count = 0
				continue
			}
			count += math.Floor(pace * (1 + random.Float64()))
			if roll > 4 {
				u.storage.Append(i, t, count)
			}
		}
	}
}
