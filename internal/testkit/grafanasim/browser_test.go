package grafanasim

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// server answers with fixed options, and no data.
type server struct{ delay time.Duration }

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(s.delay)
	reply := httptest.NewRecorder()
	switch {
	case strings.HasSuffix(r.URL.Path, "/values"):
		fmt.Fprint(reply, `{"data": ["a.1", "b.10", "c.2"]}`)
	case r.FormValue("query") == "up":
		fmt.Fprint(reply, `{"data": {"result": [{"metric": {"job": "api", "pod": "p"}, "value": [1.5, "1"]}]}}`)
	default:
		fmt.Fprint(reply, `{"data": {"result": []}}`)
	}
	return reply.Result(), nil
}

// now is 7.25 s past a multiple of every step.
var now = time.UnixMilli(864_007_250)

func last(length time.Duration) View { return View{From: now.Add(-length), To: now} }

func newBrowser() Browser { return Browser{URL: "http://prometheus.invalid", Transport: &server{}} }

func parse(t *testing.T, variables, panels string) *Dashboard {
	t.Helper()
	dashboard, err := Parse(fmt.Appendf(nil, `{"templating": {"list": [%s]}, "panels": [%s]}`, variables, panels))
	if err != nil {
		t.Fatal(err)
	}
	return dashboard
}

func open(t *testing.T, dashboard *Dashboard, view View) *Page {
	t.Helper()
	page, err := newBrowser().Open(t.Context(), dashboard, view)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// expectSent compares some fields of each request, joined by spaces.
func expectSent(t *testing.T, exchanges []Exchange, fields string, want ...string) {
	t.Helper()
	var got []string
	for _, exchange := range exchanges {
		var values []string
		for field := range strings.FieldsSeq(fields) {
			values = append(values, exchange.Form[field]...)
		}
		got = append(got, strings.Join(values, " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q", got, want)
	}
}

func TestVariablesAreFilledIn(t *testing.T) {
	const pods = `"type": "query", "query": "label_values(pod)"`
	for _, c := range []struct{ name, variable, want string }{
		{"the first", pods, `a.1`},
		{"the saved", pods + `, "current": {"value": "c.2"}`, `c.2`},
		{"the saved is gone", pods + `, "current": {"value": "z"}`, `a.1`},
		{"sorted by number", pods + `, "sort": 4`, `b.10`},
		{"several", pods + `, "multi": true, "current": {"value": ["a.1", "z", "c.2"]}`, `(a\\.1|c\\.2)`},
		{"one of several", pods + `, "multi": true`, `a\\.1`},
		{"all", pods + `, "includeAll": true`, `(a\\.1|b\\.10|c\\.2)`},
		{"a custom all", pods + `, "includeAll": true, "allValue": ".*"`, `.*`},
		{"captured", pods + `, "regex": "/b.(.*)/"`, `10`},
		{"filtered", pods + `, "regex": "c.*"`, `c.2`},
		{"a query's result", `"type": "query", "query": {"query": "query_result(up)"}, "regex": "/job=\"(\\w+)\", pod=\"p\"} 1 1500/"`, `api`},
		{"custom", `"type": "custom", "query": "Named : x\\,y, z"`, `x,y`},
		{"constant", `"type": "constant", "query": "k"`, `k`},
		{"interval", `"type": "interval", "query": "1m,5m", "current": {"value": "5m"}`, `5m`},
		{"auto", `"type": "interval", "query": "1m", "auto": true, "current": {"value": "$__auto_interval_v"}`, `2m`},
	} {
		t.Run(c.name, func(t *testing.T) {
			page := open(t, parse(t, `{"name": "v", `+c.variable+`}`, `{"targets": [{"expr": "$v ${v} [[v]] $1"}]}`), last(time.Hour))
			expectSent(t, page.Exchanges[len(page.Exchanges)-1:], "query", strings.Repeat(c.want+" ", 3)+"$1")
		})
	}
}

const chainedVariables = `
	{"name": "pod", "type": "query", "query": "label_values(up{a=\"b\", job=\"$job\"}, pod)"},
	{"name": "job", "type": "query", "query": "label_values(job)"}`

func TestAVariableWaitsForThoseItUses(t *testing.T) {
	page := open(t, parse(t, chainedVariables, ""), last(time.Hour))
	expectSent(t, page.Exchanges, "match[] start end", "860407 864007", `up{a="b", job="a.1"} 860407 864007`)
	if got := page.Exchanges[1].Path; got != "/api/v1/label/pod/values" {
		t.Errorf("the pods were asked for at %s", got)
	}
}

func TestAnUpdateAsksOnlyForVariablesThatMayHaveChanged(t *testing.T) {
	dashboard := parse(t, chainedVariables, "")
	view := last(time.Hour)
	opened := open(t, dashboard, view)
	refreshed, err := newBrowser().Update(t.Context(), dashboard, view, opened)
	if err != nil {
		t.Fatal(err)
	}
	expectSent(t, refreshed.Exchanges, "match[]")

	view.Values = map[string][]string{"job": {"c.2"}}
	changed, err := newBrowser().Update(t.Context(), dashboard, view, opened)
	if err != nil {
		t.Fatal(err)
	}
	expectSent(t, changed.Exchanges, "match[]", `up{a="b", job="c.2"}`)
}

func TestStepsAndWindowsFollowTheZoom(t *testing.T) {
	const whole = `"gridPos": {"w": 24}`
	for _, c := range []struct {
		name, panel, target string
		length, scrape      time.Duration
		want                string // the step, $__interval, $__rate_interval and $__range
	}{
		{"no finer than the scrapes", whole, ``, time.Hour, 0, "15 15s 1m0s 3600s"},
		{"slower scrapes", whole, ``, time.Hour, 30 * time.Second, "30 30s 2m0s 3600s"},
		{"a narrow panel", `"gridPos": {"w": 6}`, ``, 7 * time.Hour, 0, "60 1m 1m15s 25200s"},
		{"a week", whole, ``, 7 * day, 0, "300 5m 5m15s 604800s"},
		{"few points", `"maxDataPoints": 30`, ``, time.Hour, 0, "120 2m 2m15s 3600s"},
		{"the panel's minimum", `"interval": ">75s"`, ``, time.Hour, 0, "75 1m 1m30s 3600s"},
		{"the target's minimum", whole, `, "interval": "1m"`, time.Hour, 0, "60 1m 4m0s 3600s"},
		{"a factor", whole, `, "intervalFactor": 2`, time.Hour, 0, "30 30s 1m0s 3600s"},
		{"its own range", `"timeFrom": "10m"`, ``, 7 * day, 0, "15 15s 1m0s 600s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			panel := fmt.Sprintf(`{%s, "targets": [{"expr": "$__interval $__rate_interval $__range"%s}]}`, c.panel, c.target)
			view := last(c.length)
			view.ScrapeInterval = c.scrape
			expectSent(t, open(t, parse(t, "", panel), view).Exchanges, "step query", c.want)
		})
	}
}

func TestRangesAreAlignedInTheZoneAndInstantsAreNot(t *testing.T) {
	dashboard := parse(t, "", `{"interval": "1h", "targets": [{"expr": "m", "range": true, "instant": true}]}`)
	view := last(2 * time.Hour)
	expectSent(t, open(t, dashboard, view).Exchanges, "start end time", "856800 864000", "864007.25")
	view.Zone = time.FixedZone("India", 19800)
	expectSent(t, open(t, dashboard, view).Exchanges, "start end time", "855000 862200", "864007.25")
}

func TestOnlyVisiblePanelsAsk(t *testing.T) {
	dashboard := parse(t, `{"name": "v", "type": "custom", "query": "x,y", "includeAll": true, "allValue": ".*"}`, `
		{"targets": [{"expr": "top $v"}, {"expr": "hidden", "hide": true}, {"expr": "logs", "datasource": {"type": "loki"}}]},
		{"repeat": "v", "targets": [{"expr": "panel $v"}]},
		{"type": "row", "collapsed": true, "panels": [{"targets": [{"expr": "collapsed"}]}]},
		{"type": "row", "repeat": "v"},
		{"targets": [{"expr": "row $v"}]}`)
	expectSent(t, open(t, dashboard, last(time.Hour)).Exchanges, "query", "top .*", "panel x", "panel y", "row x", "row y")
}

func TestTheOtherSchemasAreRead(t *testing.T) {
	for name, text := range map[string]string{
		"legacy rows": `{"time": {"from": "now-1d"}, "rows": [
			{"panels": [{"span": 3, "targets": [{"expr": "shown"}]}]},
			{"collapse": true, "panels": [{"targets": [{"expr": "collapsed"}]}]}]}`,
		"v2": `{"spec": {"timeSettings": {"from": "now-1d"},
			"variables": [{"kind": "ConstantVariable", "spec": {"name": "v", "query": "shown"}}],
			"elements": {"p": {"spec": {"data": {"spec": {"queries": [{"spec": {"query": {"spec": {"expr": "$v"}}}}]}}}}},
			"layout": {"spec": {"rows": [
				{"spec": {"layout": {"spec": {"items": [{"spec": {"width": 6, "element": {"name": "p"}}}]}}}},
				{"spec": {"collapse": true, "layout": {"spec": {"items": [{"spec": {"element": {"name": "p"}}}]}}}}]}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			dashboard, err := Parse([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			expectSent(t, open(t, dashboard, last(dashboard.Range)).Exchanges, "query step", "shown 120")
		})
	}
}

func TestVariablesLoadInTurnAndPanelsSixAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		browser := Browser{URL: "http://prometheus.invalid", Transport: &server{delay: time.Second}}
		for panels, want := range map[int]time.Duration{6: 3 * time.Second, 7: 4 * time.Second} {
			list := slices.Repeat([]string{`{"targets": [{"expr": "m"}]}`}, panels)
			opened, err := browser.Open(t.Context(), parse(t, chainedVariables, strings.Join(list, ",")), last(time.Hour))
			if err != nil {
				t.Fatal(err)
			}
			replayed, err := browser.Replay(t.Context(), opened.Requests())
			if err != nil {
				t.Fatal(err)
			}
			if opened.Took != want || replayed.Took != want {
				t.Errorf("%d panels took %v, and %v when replayed; want %v", panels, opened.Took, replayed.Took, want)
			}
			if !reflect.DeepEqual(replayed.Exchanges, opened.Exchanges) {
				t.Errorf("the replay gave %v, want %v", replayed.Exchanges, opened.Exchanges)
			}
		}
	})
}
