package prom

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// harmless are the PromQL features that change no answer of a query that works without them.
var harmless = []string{
	"promql-at-modifier", "promql-negative-offset", "promql-per-step-stats", "promql-experimental-functions",
	"promql-duration-expr", "promql-extended-range-selectors", "promql-binop-fill-modifiers",
}

func changesAnswers(feature string) bool {
	return feature == "use-start-timestamps" || feature == "type-and-unit-labels" ||
		strings.HasPrefix(feature, "promql-") && !slices.Contains(harmless, feature)
}

type intervals struct {
	ScrapeInterval     model.Duration    `yaml:"scrape_interval"`
	ScrapeTimeout      model.Duration    `yaml:"scrape_timeout"`
	EvaluationInterval model.Duration    `yaml:"evaluation_interval"`
	RuleQueryOffset    model.Duration    `yaml:"rule_query_offset"`
	ExternalLabels     map[string]string `yaml:"external_labels"`
}

func (p *prober) get(path string, params url.Values) gjson.Result {
	e, err := p.client.call(p.ctx, http.MethodGet, path, params)
	p.note(err)
	return gjson.ParseBytes(e.Data)
}

// clock returns the upstream's time, or zero if it does not tell.
func (p *prober) clock() time.Time {
	if now := p.get("/api/v1/query", url.Values{"query": {"time()"}}).Get("result.0"); now.Type == gjson.Number {
		return time.UnixMilli(int64(now.Num * 1000))
	}
	return time.Time{}
}

// hiddenFeatures looks for the feature that changes what is computed above a state, where the flags do not tell.
func (p *prober) hiddenFeatures() {
	p.profile.Syntax.NoRangeModifiers = true // how far they read ahead is the lookback
	negated := "-" + labelled("vector(1)", ir.MetricName, "a")
	if p.gives(`count(label_replace(`+negated+`, "b", "$1", "__name__", "(.+)") or vector(1))`, 1, 2) {
		p.foreign("the upstream runs with --enable-feature=promql-delayed-name-removal")
	}
}

// subqueryStep measures the step of a subquery that names none.
func (p *prober) subqueryStep() {
	r, err := p.client.Query(p.ctx, "idelta(vector(time())[1h:])", series.Instant(p.at))
	if p.note(err); err != nil || len(r.Series) != 1 || !(r.Series[0].Values[0] >= 0.001) {
		p.foreign("the upstream does not tell the step of its subqueries")
		return
	}
	p.profile.Syntax.SubqueryStep = time.Duration(math.Round(r.Series[0].Values[0]*1000)) * time.Millisecond
}

// settings reads the upstream's flags, configuration and clock.
func (p *prober) settings() {
	flags := p.get("/api/v1/status/flags", nil).Map()
	lookback, err := model.ParseDuration(flags["query.lookback-delta"].Str)
	if err != nil {
		p.pushOnly("the upstream does not tell its lookback")
		p.hiddenFeatures()
	}
	if flags["query.auto-downsampling"].Str == "true" { // Thanos
		p.foreign("the upstream runs with --query.auto-downsampling, so its values depend on the step")
	}
	p.profile.Semantics.Lookback = cmp.Or(time.Duration(lookback), p.profile.Semantics.Lookback)
	for feature := range strings.FieldsFuncSeq(flags["enable-feature"].Str, func(r rune) bool { return strings.ContainsRune(",[] ", r) }) {
		if feature == "promql-extended-range-selectors" { // their meaning changed while they were an experiment
			p.profile.Syntax.NoRangeModifiers = true
		}
		if changesAnswers(feature) {
			p.foreign("the upstream runs with --enable-feature=" + feature)
		}
	}
	p.profile.Clock = p.clock()

	var config struct {
		Global intervals
		Jobs   []intervals `yaml:"scrape_configs"`
		Others []struct{}  `yaml:"remote_read"`
	}
	text := p.get("/api/v1/status/config", nil).Get("yaml")
	if !text.Exists() || yaml.Unmarshal([]byte(text.Str), &config) != nil {
		p.pushOnly("the upstream does not show its configuration")
	}
	if len(config.Others) > 0 {
		p.pushOnly("the upstream reads others by remote_read, and only its queries warn when one is down")
	}
	if p.profile.Syntax.SubqueryStep = time.Duration(config.Global.EvaluationInterval); p.profile.Pushable {
		p.subqueryStep()
		p.profile.Lateness = untoldLateness
	}
	if mayBeThanos := flags["query.auto-downsampling"].Exists() || len(flags) == 0; mayBeThanos && !text.Exists() {
		p.profile.ListsStores = p.get(storesPath, nil).IsObject()
	}
	if p.profile.External = slices.Sorted(maps.Keys(config.Global.ExternalLabels)); len(p.profile.External) > maxExternal {
		p.pushOnly(fmt.Sprintf("the upstream has more than %d external labels", maxExternal))
	}
	var scrapes []time.Duration
	for _, job := range config.Jobs {
		interval := time.Duration(cmp.Or(job.ScrapeInterval, config.Global.ScrapeInterval))
		scrapes = append(scrapes, interval)
		p.profile.Lateness = max(p.profile.Lateness, 2*interval+time.Duration(cmp.Or(job.ScrapeTimeout, config.Global.ScrapeTimeout)))
	}
	if slices.Sort(scrapes); len(scrapes) > 0 && scrapes[0] > 0 {
		p.profile.ScrapeInterval = scrapes[(len(scrapes)-1)/2]
	}
	for _, interval := range p.get("/api/v1/rules", url.Values{"exclude_alerts": {"true"}}).Get("groups.#.interval").Array() {
		p.profile.Lateness = max(p.profile.Lateness, time.Duration(2*interval.Num*float64(time.Second))+time.Duration(config.Global.RuleQueryOffset))
	}
}
