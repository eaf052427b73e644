package prom

import (
	"cmp"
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
	// Witness, which no probe sets either, names the server that the caller's states were fed from.
	Witness Witness `json:",omitempty"`

	// Cluster says that the upstream is no single Prometheus, and merges its replicas itself.
	Cluster bool `json:",omitempty"`
	// PicksReplicas says that it may answer from another replica when a range starts elsewhere, as Thanos does.
	PicksReplicas bool `json:",omitempty"`
	// AlignsRanges says that it moves a range's start to a multiple of its step, as a query frontend does.
	AlignsRanges bool `json:",omitempty"`
	// TenantHeader is a header that the upstream's flags say names the tenant.
	TenantHeader string `json:",omitempty"`
	// QueryTimeout is how long the upstream works on a query; 0 if it does not tell.
	QueryTimeout time.Duration `json:",omitempty"`

	// Recorded holds the metrics that the upstream's rules write, with the longest interval of each.
	Recorded map[string]time.Duration `json:"-"`
	// LatenessGuessed says that a route that tells intervals failed.
	LatenessGuessed bool `json:"-"`
	// Failing is a request that kept failing while others were answered, and was taken for a refusal.
	// If that is a passing fault, the rest of the profile may be wrong.
	Failing string `json:",omitempty"`
}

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
	var one Result
	err := p.retry(func() (err error) {
		one, err = c.Query(ctx, "1", series.Instant(p.at))
		return err
	})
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
		p.alignment()
	}
	err = p.retry(func() error {
		_, err := Reader{Client: c}.read(ctx, ir.ScanAll(ir.MetricTable("asapd_probe")), p.at, p.at)
		return err
	})
	p.profile.RemoteRead = err == nil
	p.note("/api/v1/read", err)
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

// isPassing reports whether an error may be a fault of the moment, which says nothing of what the upstream supports.
func isPassing(err error) bool {
	var refusal *Error
	if !errors.As(err, &refusal) {
		return errors.Is(err, ErrUnreachable) || errors.Is(err, errNotPrometheus)
	}
	switch refusal.Status {
	case http.StatusTooManyRequests, http.StatusRequestTimeout:
		return true
	case http.StatusNotImplemented:
		return false
	}
	return refusal.Status >= http.StatusInternalServerError
}

func (p *prober) retry(request func() error) (err error) {
	const tries = 3
	if p.err != nil {
		return p.err
	}
	for range tries {
		err = request()
		if !isPassing(err) || p.ctx.Err() != nil {
			break
		}
	}
	return err
}

// note keeps what a request's error says of the probe as a whole.
func (p *prober) note(request string, err error) {
	switch {
	case p.err != nil || !isPassing(err):
	case errors.Is(err, ErrUnreachable):
		p.err = err
	default:
		p.err = p.client.Ping(p.ctx)
		p.profile.Failing = cmp.Or(p.profile.Failing, request)
	}
}

func (p *prober) query(query string, grid series.Grid) (r Result, err error) {
	err = p.retry(func() error {
		r, err = p.client.Query(p.ctx, query, grid)
		return err
	})
	if IsOutage(err) && p.err == nil { // a gateway may hide a route, but not one query of several
		p.err = err
	}
	p.note(query, err)
	return r, err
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
	_, err := p.query(query, grid)
	return err == nil
}

// gives reports whether a query's value is the older one. Any third answer makes the upstream foreign.
func (p *prober) gives(query string, current, older float64) bool {
	r, err := p.query(query, series.Instant(p.at))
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
	sorted, _ := p.query("sort(vector(time()))", two) // a refusal has no warnings
	p.profile.WarnsOfSort = len(sorted.Warnings) > 0
}

// alignment asks for a range that starts between two multiples of its step.
func (p *prober) alignment() {
	const step = 60_000
	_, err := p.query("vector(time())", series.Grid{Start: p.at - 2*step + 1000, Step: step, Len: 2})
	p.profile.AlignsRanges = errors.Is(err, errOffGrid)
}
