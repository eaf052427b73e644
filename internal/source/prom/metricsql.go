package prom

import (
	"math"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/frontend/promql"
)

// metricsQL learns VictoriaMetrics' clock and its latency offset. The rest of its semantics does
// not matter, since nothing is computed here from its answers.
func (p *prober) metricsQL() {
	p.pushOnly("the upstream evaluates MetricsQL")
	p.profile.Cluster = true
	p.profile.Syntax, p.profile.WarnsOfSort = promql.Options{MetricsQL: true, ClassicSyntax: true, NoRangeModifiers: true}, false
	// It evaluates a query for the present at the offset before it, and stamps that with the present's whole second.
	point := p.get("/api/v1/query", url.Values{"query": {"time()"}}).Get("result.0.value")
	now, evaluated := point.Get("0"), point.Get("1")
	if now.Type != gjson.Number || evaluated.Type != gjson.String {
		p.foreign("the upstream evaluates MetricsQL, and does not show its latency offset")
		return
	}
	p.profile.Clock = time.UnixMilli(int64(now.Num * 1000))
	p.profile.LatencyOffset = time.Duration(max(0, math.Ceil(now.Num-evaluated.Float()))) * time.Second
	p.profile.Lateness = max(untoldLateness, 2*p.profile.LatencyOffset)
}

// Horizon returns the newest instant up to which a range that is asked at the upstream's time now
// may reach without changing its newest points. VictoriaMetrics repeats an older value in those,
// unless the step is a minute or more, or the range ends over a step ahead.
func (p Profile) Horizon(now, step int64) int64 {
	if p.Syntax.MetricsQL && step < time.Minute.Milliseconds() {
		return now + step
	}
	return math.MaxInt64
}
