package prom

import (
	"cmp"
	"context"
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
	"promql-duration-expr", "promql-extended-range-selectors", "promql-binop-fill-modifiers", "promql-unquoted-utf8-names",
}

func changesAnswers(feature string) bool {
	return feature == "use-start-timestamps" || feature == "type-and-unit-labels" ||
		strings.HasPrefix(feature, "promql-") && !slices.Contains(harmless, feature)
}

// configuration is what is read of Prometheus's.
type configuration struct {
	Global  section
	Jobs    []section  `yaml:"scrape_configs"`
	Others  []struct{} `yaml:"remote_read"`
	Storage struct {
		TSDB struct {
			OutOfOrder string `yaml:"out_of_order_time_window"`
		}
	}
}

func (c configuration) takesOutOfOrder() bool {
	return !slices.Contains([]string{"", "0", "0s"}, c.Storage.TSDB.OutOfOrder)
}

type section struct {
	Name               string            `yaml:"job_name"`
	ScrapeInterval     model.Duration    `yaml:"scrape_interval"`
	ScrapeTimeout      model.Duration    `yaml:"scrape_timeout"`
	EvaluationInterval model.Duration    `yaml:"evaluation_interval"`
	RuleQueryOffset    model.Duration    `yaml:"rule_query_offset"`
	ExternalLabels     map[string]string `yaml:"external_labels"`
}

func (p *prober) tryGet(ctx context.Context, path string, params url.Values) (gjson.Result, error) {
	var e envelope
	err := p.retry(func() (err error) {
		e, err = p.client.call(ctx, http.MethodGet, path, params)
		return err
	})
	return gjson.ParseBytes(e.Data), err
}

func (p *prober) get(path string, params url.Values) gjson.Result {
	data, err := p.tryGet(p.ctx, path, params)
	p.note(path, err)
	return data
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
	r, err := p.query("idelta(vector(time())[1h:])", series.Instant(p.at))
	if err != nil || len(r.Series) != 1 || !(r.Series[0].Values[0] >= 0.001) {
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
	p.profile.TenantHeader = cmp.Or(flags["query.tenant-header"].Str, flags["query-frontend.tenant-header"].Str)
	timeout, _ := model.ParseDuration(flags["query.timeout"].Str) // 0 if it does not tell
	p.profile.QueryTimeout = time.Duration(timeout)

	var config configuration
	text := p.get("/api/v1/status/config", nil).Get("yaml")
	if !text.Exists() || yaml.Unmarshal([]byte(text.Str), &config) != nil {
		p.pushOnly("the upstream does not show its configuration")
	}
	if len(config.Others) > 0 {
		p.pushOnly("the upstream reads others by remote_read, and only its queries warn when one is down")
	}
	if config.takesOutOfOrder() && p.profile.Semantics.ZeroBeforeCap {
		p.pushOnly("the upstream takes samples out of order, and is so old that its remote read may leave them out")
	}
	p.profile.Syntax.SubqueryStep = time.Duration(config.Global.EvaluationInterval)
	if p.profile.Pushable {
		p.subqueryStep()
		p.profile.Lateness = untoldLateness
	}
	if !text.Exists() {
		p.cluster(flags)
	}
	p.profile.External = slices.Sorted(maps.Keys(config.Global.ExternalLabels))
	if len(p.profile.External) > maxExternal {
		p.pushOnly(fmt.Sprintf("the upstream has more than %d external labels", maxExternal))
	}
	p.intervals(config)
}

// cluster tells Thanos and Mimir from a Prometheus whose configuration is hidden.
func (p *prober) cluster(flags map[string]gjson.Result) {
	thanos := flags["query.auto-downsampling"].Exists() || flags["query.replica-label"].Exists()
	if thanos || len(flags) == 0 {
		p.profile.ListsStores = p.get(storesPath, nil).IsObject()
	}
	p.profile.PicksReplicas = thanos || p.profile.ListsStores
	p.profile.Cluster = p.profile.PicksReplicas || p.get("/api/v1/status/buildinfo", nil).Get("application").Exists()
}
