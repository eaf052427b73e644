package promql

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"pgregory.net/rapid"

	"github.com/asapd/asapd/ir"
)

func mustLower(t *testing.T, text string, opts Options) ir.Node {
	t.Helper()
	q, err := Lower(text, opts)
	if err == nil {
		err = ir.Check(q.Root)
	}
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return q.Root
}

func TestPlanText(t *testing.T) {
	got := ir.Format(mustLower(t, `sum by (job) (rate(x{code=~"500|503"}[5m] offset 1m)) > 2`, Options{}))
	const want = `Filter value > 2
  Project [labels('job', label(labels, 'job')), t, prom_sum(value)]
    Aggregate by=[label(labels, 'job'), t] prom_sum(value)
      Sample rate[5m] offset 1m
        Scan x where label(labels, 'code') IN ('500', '503')
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestEqualMeaningsAreOneNode(t *testing.T) {
	for _, pair := range [][2]string{
		{`x{a="1",b="2"}`, `{b="2",__name__=~"x",a=~"(1)",c=~".*"}`}, {`rate(x[60s])`, `rate(x[1m0s])`}, {`x{a!=""}`, `x{a=~".+"}`},
		{`x{a=~"b|a"}`, `x{a=~"[ab]"}`}, {`sum(x) by (b, a, a)`, `sum by (a, b) ((x))`}, {`x * (60 * 60)`, `x * 3600`}, {`rate(x[2 * 30s])`, `rate(x[1m])`},
	} {
		if mustLower(t, pair[0], Options{}).ID() != mustLower(t, pair[1], Options{}).ID() {
			t.Errorf("%s and %s differ", pair[0], pair[1])
		}
	}
	old := Options{DotSkipsNewline: true}
	if mustLower(t, `x{a=~".*"}`, old).ID() == mustLower(t, `x`, old).ID() {
		t.Error(`where "." skips a newline, .* does not match every value`)
	}
}

func TestWhatIsNotLoweredKeepsItsText(t *testing.T) {
	classic := Options{ClassicSyntax: true, RangesDoNotMerge: true}
	for _, c := range []struct {
		query, opaque string
		opts          Options
	}{
		{`sum(histogram_count(rate(x[5m]))) / sum(y)`, `histogram_count(rate(x[5m]))`, Options{NoRangeModifiers: true}},
		{query: `limitk(2, x)`}, {query: `x[5m]`}, {query: `y + histogram_sum(x @ end())`, opts: Options{FloatsOnly: true}}, {query: `rate(x[step()])`},
		{query: `x * 1m`, opts: classic}, {query: `rate(x[300])`, opts: classic}, {query: `{"a.b"}`, opts: classic}, {query: `rate({a="b"}[5m])`, opts: classic},
	} {
		var texts []string
		ir.Walk(mustLower(t, c.query, c.opts), func(n ir.Node) {
			if o, ok := n.(*ir.Opaque); ok && o.Reason != "" {
				texts = append(texts, o.Text)
			}
		})
		if want := map[bool]string{true: c.query, false: c.opaque}[c.opaque == ""]; !slices.Equal(texts, []string{want}) {
			t.Errorf("%s has the opaque parts %q, want %q", c.query, texts, want)
		}
	}
}

func TestLiteralSetsMatchWhatThePatternDoes(t *testing.T) {
	atom := rapid.SampledFrom([]string{"a", "b", "|", "(a|b)", "[ab]", "?", "()", `\.`, ".", "(?i:a)", "a{2}", "*"})
	rapid.Check(t, func(t *rapid.T) {
		pattern, value := strings.Join(rapid.SliceOfN(atom, 0, 5).Draw(t, "pattern"), ""), rapid.StringMatching(`[abA.]{0,3}`).Draw(t, "value")
		reference, err := labels.NewMatcher(labels.MatchRegexp, "l", pattern)
		if err != nil {
			t.Skip()
		}
		c, ok := matches(ir.Label(ir.LabelsColumn, "l"), pattern).(*ir.Call)
		if ok && (c.Fn == ir.Eq || c.Fn == ir.In) &&
			slices.ContainsFunc(c.Args[1:], func(e ir.Expr) bool { return e.ID() == text(value).ID() }) != reference.Matches(value) {
			t.Fatalf("%q became %s, which is wrong about %q", pattern, c, value)
		}
	})
}

func TestAnyNameAndValueIsSpelledBack(t *testing.T) {
	word := rapid.OneOf(rapid.StringOfN(rapid.RuneFrom([]rune("a1_:. \"\\\n{}|$é")), 1, 4, -1), rapid.SampledFrom([]string{"sum", "by", "without", "on", "offset", "nan", "Inf", "bool", "start"}))
	rapid.Check(t, func(t *rapid.T) {
		quote := func(what string) string { return strconv.Quote(word.Draw(t, what)) }
		query := "sum by (" + quote("key") + ") ({" + quote("metric") + "," + quote("label") + "=" + quote("value") + "})"
		q, err := Lower(query, Options{})
		if err == nil {
			_, err = Spell(q.Root, Options{})
		}
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
	})
}

func TestPin(t *testing.T) {
	got, err := Pin(`x @ start() + rate(y[1m] @ end())`, time.Unix(10, 0), time.UnixMilli(20_500))
	if want := `x @ 10.000 + rate(y[1m] @ 20.500)`; got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzLower(f *testing.F) {
	f.Add(`sum by (a) (rate(x{b=~"c|d"}[5m] @ end())) / scalar(y) or absent(z)`)
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := Lower(text, Options{}); err == nil {
			if err := ir.Check(q.Root); err != nil {
				t.Fatal(err)
			}
			_, _ = Spell(q.Root, Options{}) // it may decline, but not panic
		}
	})
}
