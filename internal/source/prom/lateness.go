package prom

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// untoldLateness is for an upstream that does not tell its intervals. It is what Prometheus's
// default interval and timeout would give.
const untoldLateness = 2*time.Minute + 10*time.Second

// intervals finds how often the upstream scrapes, and how late that and its rules make samples.
func (p *prober) intervals(config configuration) {
	jobs := map[string]time.Duration{}
	scrapes := func(job string, interval, timeout model.Duration) {
		jobs[job] = time.Duration(interval)
		p.profile.Lateness = max(p.profile.Lateness, time.Duration(2*interval+timeout))
	}
	for _, job := range config.Jobs {
		scrapes(job.Name, cmp.Or(job.ScrapeInterval, config.Global.ScrapeInterval), cmp.Or(job.ScrapeTimeout, config.Global.ScrapeTimeout))
	}
	// The configuration leaves out the jobs of scrape_config_files, and intervals that relabeling sets.
	if !p.profile.Cluster {
		for _, target := range p.getInterval("/api/v1/targets", url.Values{"state": {"active"}}).Get("activeTargets").Array() {
			interval, err := model.ParseDuration(target.Get("scrapeInterval").Str)
			timeout, _ := model.ParseDuration(target.Get("scrapeTimeout").Str) // without one, the interval still counts
			if err == nil {
				scrapes(target.Get("scrapePool").Str, interval, timeout)
			}
		}
	}
	var intervals []time.Duration
	for _, interval := range jobs {
		intervals = append(intervals, interval)
	}
	if global := time.Duration(config.Global.ScrapeInterval); len(intervals) == 0 && global != time.Minute { // a minute is only its default
		intervals = append(intervals, global)
	}
	slices.Sort(intervals)
	if len(intervals) > 0 && intervals[0] > 0 {
		p.profile.ScrapeInterval = intervals[(len(intervals)-1)/2]
	}
	p.rules(time.Duration(config.Global.RuleQueryOffset))
}

func (p *prober) rules(queryOffset time.Duration) {
	p.profile.Recorded = map[string]time.Duration{}
	for _, group := range p.getInterval("/api/v1/rules", url.Values{"exclude_alerts": {"true"}}).Get("groups").Array() {
		interval := time.Duration(group.Get("interval").Num * float64(time.Second))
		p.profile.Lateness = max(p.profile.Lateness, 2*interval+queryOffset)
		for _, rule := range group.Get("rules").Array() {
			metrics := []string{rule.Get("name").Str}
			if rule.Get("type").Str == "alerting" {
				metrics = []string{"ALERTS", "ALERTS_FOR_STATE"}
			}
			for _, metric := range metrics {
				p.profile.Recorded[metric] = max(p.profile.Recorded[metric], interval)
			}
		}
	}
}

// getInterval reads a route that only tells intervals. If it fails, states can still be fed.
func (p *prober) getInterval(path string, params url.Values) gjson.Result {
	ctx, cancel := context.WithTimeout(p.ctx, probeTimeout/4)
	defer cancel()
	data, err := p.tryGet(ctx, path, params)
	if isPassing(err) {
		p.profile.Lateness = max(p.profile.Lateness, untoldLateness)
		p.profile.LatenessGuessed = true
	}
	return data
}

// RuleLateness measures how late the samples of a metric in [Profile.Recorded] arrive. A rule group
// with a query_offset of its own writes them that far in the past, and no route shows the offset.
// It gives 0 for a rule that is on time.
func (c *Client) RuleLateness(ctx context.Context, profile Profile, metric string, now time.Time) (_ time.Duration, found bool, _ error) {
	selector := promql.Selector(ir.ScanAll(ir.MetricTable(metric)))
	value := func(query string, at time.Time) (time.Time, bool, error) {
		r, err := c.Query(ctx, query, series.Instant(at.UnixMilli()))
		if err != nil || len(r.Series) == 0 {
			return time.Time{}, false, err
		}
		return time.UnixMilli(int64(r.Series[0].Values[0] * 1000)), true, nil
	}
	newest, found, err := value(fmt.Sprintf("min(timestamp(%s))", selector), now)
	if err == nil && !found { // the offset may be longer than the lookback
		newest, found, err = value(fmt.Sprintf("max(max_over_time(timestamp(%s)[3h:1m]))", selector), now)
		if found { // a rule that has stopped giving series marks them stale
			newest, found, err = value(fmt.Sprintf("max(timestamp(%s))", selector), newest.Add(profile.Semantics.Lookback-time.Second))
		}
	}
	if !found {
		return 0, false, err
	}
	const evaluation = 5 * time.Second
	age, interval := now.Sub(newest), profile.Recorded[metric]
	if age <= interval+evaluation {
		return 0, true, nil
	}
	return (age + 2*interval).Truncate(time.Second), true, nil
}
