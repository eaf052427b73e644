package promtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/testkit/grafanasim"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/workload"
)

// share counts requests, and those of them that were answered wholly from states.
type share struct{ requests, fromStates int }

func (s *share) add(source string) {
	s.requests++
	if source == "state" {
		s.fromStates++
	}
}

func (s share) percent() int { return 100 * s.fromStates / max(s.requests, 1) }

func (s share) String() string {
	return fmt.Sprintf("%d of %d (%d%%)", s.fromStates, s.requests, s.percent())
}

// corpusReplay loads dashboards through a sidecar as Grafana does, and counts how they are answered.
type corpusReplay struct {
	t          *testing.T
	seriesEach int // for each selector
	history    time.Duration

	panels      share // all requests of panels
	whole       share // panels, which count only if all of their requests do
	aggregating share // the range requests that aggregate, when a dashboard is opened as it was saved
	byScene     map[string]*share
	reasons     map[string]int // why an answer was not from states
	compared    int
	undecided   int
}

const asSaved = "as saved"

// replayCorpus replays every nth dashboard of the corpus.
func replayCorpus(t *testing.T, nth, seriesEach int, history time.Duration) *corpusReplay {
	t.Helper()
	c := &corpusReplay{t: t, seriesEach: seriesEach, history: history, byScene: map[string]*share{}, reasons: map[string]int{}}
	for i, text := range corpusDashboards(t) {
		if i%nth == 0 {
			c.replayDashboard([]byte(text))
		}
	}
	c.report()
	if c.compared == 0 || c.undecided*50 > c.compared {
		t.Error("too little was compared")
	}
	return c
}

// replayDashboard plans for one dashboard, and then looks at it in several ways.
func (c *corpusReplay) replayDashboard(text []byte) {
	dashboard, err := grafanasim.Parse(text)
	if err != nil {
		c.t.Fatal(err)
	}
	queries, err := workload.Load(fstest.MapFS{"dashboard.json": {Data: text}}, "dashboard.json")
	if err != nil {
		c.t.Fatal(err)
	}
	u := emptyUpstream()
	inventoryOf(c.t, dashboard, c.seriesEach).fill(u, c.history)
	r := serving(c.t, u, queries)

	now := u.now().Add(-417 * time.Millisecond)
	india := time.FixedZone("India", 19800)
	saved := grafanasim.View{From: now.Add(-cmp.Or(dashboard.Range, time.Hour)), To: now, Zone: india}
	opened := c.load(r, dashboard, asSaved, saved)

	otherValues := saved
	otherValues.Values = lastOptions(opened)
	c.load(r, dashboard, "with other values", otherValues)

	zoomed := saved
	zoomed.From = now.Add(-6 * time.Hour)
	zoomed.Width = 1440
	c.load(r, dashboard, "over 6 h on a laptop", zoomed)

	slowScrapes := saved
	slowScrapes.ScrapeInterval = 30 * time.Second
	c.load(r, dashboard, "with a scrape interval of 30 s", slowScrapes)
}

// lastOptions chooses the last of labelValues for each variable that offers it.
func lastOptions(page *grafanasim.Page) map[string][]string {
	last := labelValues[len(labelValues)-1]
	values := map[string][]string{}
	for name, choice := range page.Variables {
		if slices.Contains(choice.Options, last) {
			values[name] = []string{last}
		}
	}
	return values
}

var (
	aggregation = regexp.MustCompile(`\b(sum|avg|min|max|count|group|stddev|quantile|topk|bottomk)\s*(by|without|\()`)
	particulars = regexp.MustCompile(`".*"|\w*\d[\w.]*`) // of a reason
)

func (c *corpusReplay) load(r *rig, dashboard *grafanasim.Dashboard, scene string, view grafanasim.View) *grafanasim.Page {
	browser := grafanasim.Browser{URL: "http://asapd.invalid", Transport: promsim.Transport(r.api)}
	page, err := browser.Open(c.t.Context(), dashboard, view)
	if err != nil {
		c.t.Fatal(err)
	}
	if c.byScene[scene] == nil {
		c.byScene[scene] = &share{}
	}
	sources := map[int]string{} // by panel, the worst
	for _, exchange := range page.Exchanges {
		if exchange.Panel == 0 {
			continue
		}
		source := exchange.Header.Get("X-Asap-Source")
		c.panels.add(source)
		if source != "state" || sources[exchange.Panel] == "" {
			sources[exchange.Panel] = source
		}
		c.byScene[scene].add(source)
		if scene == asSaved && exchange.Path == grafanasim.RangePath && aggregation.MatchString(exchange.Form.Get("query")) {
			c.aggregating.add(source)
		}
		if source != "state" {
			c.reasons[particulars.ReplaceAllString(exchange.Header.Get("X-Asap-Reason"), "…")]++
		}
		if source == "upstream" {
			continue
		}
		if err := c.compare(r.upstream, exchange); err != nil {
			c.t.Errorf("%s %s, panel %q, from %s: %v: %v", dashboard.Title, scene, exchange.Title, source, exchange.Form, err)
		}
	}
	for _, source := range sources {
		c.whole.add(source)
	}
	return page
}

// compare says how an answer differs from the upstream's to the same request.
func (c *corpusReplay) compare(u *upstream, ours grafanasim.Exchange) error {
	direct := grafanasim.Browser{URL: u.url.String(), Transport: u.transport}
	theirs, err := direct.Replay(c.t.Context(), []grafanasim.Request{ours.Request})
	if err != nil {
		return err
	}
	request, err := promapi.ParseRequest(ours.Form, ours.Path == grafanasim.InstantPath, u.now())
	if err != nil {
		return err
	}
	c.compared++
	err = difference(request, c.replyOf(ours), c.replyOf(theirs.Exchanges[0]), func(rule *equal.Rule) {
		rule.Operand = 0
		if rule.Cancels {
			rule.Operand = 1e3 // about the size of the made-up counters
		}
	})
	if errors.Is(err, errUndecided) {
		c.undecided++
		return nil
	}
	return err
}

func (c *corpusReplay) replyOf(exchange grafanasim.Exchange) reply {
	decoded := reply{status: exchange.Status, header: exchange.Header}
	if err := json.Unmarshal(exchange.Body, &decoded); err != nil {
		c.t.Fatalf("%v: %v: %s", exchange.Form, err, exchange.Body)
	}
	return decoded
}

func (c *corpusReplay) report() {
	c.t.Logf("wholly from states: %v requests of panels, and %v panels", c.panels, c.whole)
	for _, scene := range slices.Sorted(maps.Keys(c.byScene)) {
		c.t.Logf("  %s: %v", scene, c.byScene[scene])
	}
	c.t.Logf("  aggregating range requests, %s: %v", asSaved, c.aggregating)
	reasons := slices.Sorted(maps.Keys(c.reasons))
	slices.SortStableFunc(reasons, func(a, b string) int { return c.reasons[b] - c.reasons[a] })
	for _, reason := range reasons[:min(len(reasons), 8)] {
		c.t.Logf("%5d were not, because %s", c.reasons[reason], reason)
	}
	c.t.Logf("%d answers were compared, of which %d may differ by rounding or ties", c.compared, c.undecided)
}

// expectAtLeast fails if the percentages from states fall under floors, which lie just below what was last measured.
func (c *corpusReplay) expectAtLeast(ofAllPanels, ofAggregating int) {
	c.t.Helper()
	if c.panels.percent() < ofAllPanels {
		c.t.Errorf("%v requests of panels came from states, want at least %d%%", c.panels, ofAllPanels)
	}
	if c.whole.percent() < ofAllPanels {
		c.t.Errorf("%v panels came from states, want at least %d%%", c.whole, ofAllPanels)
	}
	if c.aggregating.percent() < ofAggregating {
		c.t.Errorf("%v aggregating range requests came from states, want at least %d%%", c.aggregating, ofAggregating)
	}
}

func TestSomeDashboardsOfTheCorpusReplay(t *testing.T) {
	replayCorpus(t, 11, 24, 20*time.Minute).expectAtLeast(90, 95)
}
