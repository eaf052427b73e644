package prom

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// Dialect is everything about an upstream that decides what a query's answer is. States that were
// built under one dialect are worthless under another.
type Dialect struct {
	Semantics series.Semantics
	Syntax    promql.Options
	// External holds the names of the upstream's external labels.
	External []string
	// WarnsOfSort says that a range query that sorts gets a warning.
	WarnsOfSort bool
	// Foreign says why the upstream's evaluation cannot be reproduced here; empty if it can.
	Foreign string
	// Pushable says that an upstream is foreign only in ways that its own answers make up for, so
	// that states can be fed by push-down.
	Pushable bool `json:",omitempty"`
}

// Profile is what is known of an upstream.
type Profile struct {
	Dialect
	RemoteRead     bool
	ScrapeInterval time.Duration
	Lateness       time.Duration // how late a sample may arrive, by the upstream's intervals
	Clock          time.Time     // the upstream's, when it was asked; zero if it does not tell
	// LatencyOffset is for how long before the present VictoriaMetrics repeats an older value.
	LatencyOffset time.Duration `json:",omitempty"`
	// ListsStores says that [Client.Stores] works. A piece is then refused unless the upstream has
	// just the Stores, which no probe sets: they are those that the caller's states were fed from.
	ListsStores bool     `json:",omitempty"`
	Stores      []string `json:",omitempty"`
}

// untoldLateness is for an upstream that does not tell its intervals. It is what Prometheus's
// default interval and timeout would give.
const untoldLateness = 2*time.Minute + 10*time.Second

// DefaultProfile is a current Prometheus with its default settings, for when there is none to ask.
func DefaultProfile() Profile {
	return Profile{
		Dialect:    Dialect{Semantics: series.Semantics{Lookback: 5 * time.Minute}, WarnsOfSort: true},
		RemoteRead: true, ScrapeInterval: 15 * time.Second, Lateness: time.Minute,
	}
}

// Probe learns an upstream's semantics from how it answers queries that need no data. Versions
// cannot be trusted for that: some builds report none, and other systems report Prometheus's.
func (c *Client) Probe(ctx context.Context) (Profile, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	p := prober{ctx: ctx, client: c, profile: DefaultProfile(), at: probeTime}
	one, err := c.Query(ctx, "1", series.Instant(p.at))
	if err != nil {
		return Profile{}, err
	}
	if len(one.Series) == 0 { // Mimir evaluates nothing before its retention
		p.at = max(p.at, p.clock().Truncate(time.Hour).Add(-time.Hour).UnixMilli())
	}
	if p.accepts(`vector(1) default 2`, series.Instant(p.at)) {
		p.metricsQL()
	} else {
		p.semantics()
		p.syntax()
		p.settings()
	}
	reader := Reader{Client: c}
	_, err = reader.Select(ctx, ir.ScanAll(ir.MetricTable("asapd_probe")), p.at, p.at)
	p.profile.RemoteRead = err == nil
	p.note(err)
	return p.profile, p.err
}

// probeTime has more than four digits in seconds, which VictoriaMetrics would read as a year.
const probeTime = 60_000_000

type prober struct {
	ctx     context.Context //nolint:containedctx // it lives for one call of Probe
	client  *Client
	profile Profile
	at      int64 // the whole minute that queries are asked at
	err     error // a failure that says nothing about the upstream's semantics
}

// note keeps an error unless it is a plain refusal.
func (p *prober) note(err error) {
	var refusal *Error
	passing := errors.As(err, &refusal) && (refusal.Status == http.StatusTooManyRequests || refusal.Status > http.StatusNotImplemented)
	if p.err == nil && (passing || errors.Is(err, ErrUnreachable)) {
		p.err = err
	}
}

// foreign rules out all states.
func (p *prober) foreign(why string) {
	if p.profile.Foreign == "" || p.profile.Pushable {
		p.profile.Foreign, p.profile.Pushable = why, false
	}
}

// pushOnly rules out the states that are computed from raw samples.
func (p *prober) pushOnly(why string) {
	if p.profile.Foreign == "" {
		p.profile.Foreign, p.profile.Pushable = why, true
	}
}

func (p *prober) accepts(query string, grid series.Grid) bool {
	_, err := p.client.Query(p.ctx, query, grid)
	p.note(err)
	return err == nil
}

// gives reports whether a query's value is the older one. Any third answer makes the upstream foreign.
func (p *prober) gives(query string, current, older float64) bool {
	r, err := p.client.Query(p.ctx, query, series.Instant(p.at))
	p.note(err)
	is := func(want float64) bool {
		got := r.Series[0].Values[0]
		return got == want || math.Abs(got-want) < 1e-9 || math.IsNaN(got) && math.IsNaN(want)
	}
	if err != nil || len(r.Series) != 1 || !is(current) && !is(older) {
		p.foreign("the upstream's answer to " + query + " is like no known Prometheus's")
		return false
	}
	return is(older)
}

func labelled(vector, name, value string) string {
	return fmt.Sprintf(`label_replace(%s, %q, %q, "", "")`, vector, name, value)
}

func (p *prober) semantics() {
	s := &p.profile.Semantics
	s.ClosedWindows = p.gives(`count_over_time(vector(1)[1m:1m])`, 1, 2)
	s.ZeroBeforeCap = p.gives(fmt.Sprintf(`increase((vector(time()-%d) >= 8)[150s:10s])`, p.at/1000-58), 55, 58)
	s.LoneValueIsFlat = p.gives(`stddev(vector(NaN))`, math.NaN(), 0)
	s.AlwaysBlends = p.gives(`quantile(1, vector(1) or `+labelled("vector(Inf)", "a", "b")+`)`, math.Inf(1), math.NaN())
	s.TinyBucketsCount = p.gives(`histogram_quantile(1, `+labelled("vector(1)", "le", "1")+` or `+
		labelled("vector(1+1e-14)", "le", "2")+` or `+labelled("vector(1+1e-14)", "le", "+Inf")+`)`, 1, 2)
}

func (p *prober) syntax() {
	s, two := &p.profile.Syntax, series.Grid{Start: p.at - 60_000, Step: 60_000, Len: 2}
	s.DotSkipsNewline = p.gives(`count(label_replace(`+labelled("vector(1)", "a", "x\ny")+`, "a", "", "a", "x.y") or vector(1))`, 1, 2)
	s.ClassicSyntax = !p.accepts(`first_over_time(vector(1m)[60+60:1m]) + on ("a.b") vector(1_0)`, two)
	s.NoRangeModifiers = !p.accepts(`rate(asapd_probe[1m] anchored)`, two)
	// Two series that differ in one label, and never exist at the same instant.
	apart := func(label string) string {
		return "(" + labelled(fmt.Sprint("vector(time()) < ", p.at/1000), label, "x") + " or on (" + label + ") " +
			labelled(fmt.Sprint("vector(time()) >= ", p.at/1000), label, "y") + ")"
	}
	s.RelabelDoesNotMix = !p.accepts(labelled(apart("a"), "a", ""), two)
	s.RangesDoNotMerge = !p.accepts("max_over_time("+apart(ir.MetricName)+"[30s:1m]) + -"+apart(ir.MetricName), two)
	sorted, err := p.client.Query(p.ctx, "sort(vector(time()))", two)
	p.note(err)
	p.profile.WarnsOfSort = len(sorted.Warnings) > 0
}
