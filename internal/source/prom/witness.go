package prom

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// Witness is a few samples that one server has. Replicas scrape at different moments, so no other
// has them all. A request that also asks for them shows which server answered it, even where a
// load balancer picks one for each request.
type Witness []WitnessSample

// WitnessSample is one sample of a [Witness].
type WitnessSample struct {
	Labels labelset.Set
	Time   int64
	Value  float64
	// IsCount says that the sample is a native histogram, and the value its count.
	IsCount bool `json:",omitempty"`
}

var (
	// ErrOtherServer says that the server with a witness no longer answers at the upstream's address.
	ErrOtherServer = errors.New("another server answers at the upstream's address")
	// ErrServerByQuery says that the server with a witness answers some queries, but never this one.
	ErrServerByQuery = errors.New("the upstream picks a replica by what is asked")

	errNotWitnessed = errors.New("the answer lacks the witness")
)

const (
	// balancerTries makes missing one of three replicas, picked at random, a chance in 400,000.
	balancerTries = 32
	// otherServerLabel marks the series that a server without the witness adds to an answer.
	otherServerLabel = "asapd_other_server"
	// scrapeDuration has other values in each replica, even if two scrape at the same moments.
	scrapeDuration = "scrape_duration_seconds"
)

func (s WitnessSample) matchers() (all []labels.Matcher) {
	for name, value := range s.Labels.All() {
		all = append(all, labels.Matcher{Type: labels.MatchEqual, Name: name, Value: value})
	}
	return all
}

// present returns PromQL that has a series only on a server with the sample.
func (s WitnessSample) present() string {
	var matchers []string
	for _, m := range s.matchers() {
		matchers = append(matchers, m.String())
	}
	at := strconv.FormatFloat(float64(s.Time)/1000, 'f', 3, 64)
	value := strconv.FormatFloat(s.Value, 'g', -1, 64)
	sample := fmt.Sprintf("last_over_time({%s}[1ms] @ %s)", strings.Join(matchers, ","), at)
	if s.IsCount {
		sample = "histogram_count(" + sample + ")"
	}
	return sample + " == " + value
}

// attach returns a query whose answer is unchanged on the server with the witness, and has one
// more series on any other. No operator binds more loosely than "or", so the query needs no parentheses.
func (w Witness) attach(query string) string {
	if len(w) == 0 {
		return query
	}
	if promql.IsScalar(query) {
		query = "vector(" + query + "\n)"
	}
	conditions := make([]string, len(w))
	for i, sample := range w {
		conditions[i] = sample.present()
	}
	return query + "\nor " + labelled("absent("+strings.Join(conditions, " and on () ")+")", otherServerLabel, "1")
}

func fromOtherServer(v series.Vector) bool {
	return slices.ContainsFunc(v.Series, func(s series.Series) bool { return s.Labels.Get(otherServerLabel) != "" })
}

// untilWitnessed repeats a request while another server than the witness's answers it, and once after a hiccup.
func (c *Client) untilWitnessed(ctx context.Context, w Witness, request func() error) error {
	const costlyTries = 4 // before each look at whether the server is there at all
	for try := 1; try <= balancerTries; try++ {
		err := request()
		if try == 1 && isHiccup(err) && ctx.Err() == nil {
			continue
		}
		if !errors.Is(err, errNotWitnessed) {
			return err
		}
		c.dropConnections()
		if try%costlyTries != 0 {
			continue
		}
		found, err := c.Finds(ctx, w)
		if err != nil {
			return err
		}
		if !found {
			return ErrOtherServer
		}
	}
	return ErrServerByQuery
}

// Finds reports whether a server that has all of a witness still answers at the upstream's address.
func (c *Client) Finds(ctx context.Context, w Witness) (bool, error) {
	for try := range int64(balancerTries) {
		const oddStep = 61_001 // for a balancer that goes by the time that is asked for
		r, err := c.Query(ctx, w.attach("vector(1)"), series.Instant(w[0].Time-try*oddStep))
		if err != nil {
			return false, err
		}
		if !fromOtherServer(r.Vector) {
			return true, nil
		}
		if err := r.whyPartial(); err != nil {
			return false, err
		}
		c.dropConnections()
	}
	return false, nil
}

// NewWitness picks samples from shortly before a time, on the server that has a known witness or,
// without one, on whichever answers. It is empty if none of the metrics has a sample then.
// It picks native histograms only if they are allowed, since older servers may fail to send them.
func (c *Client) NewWitness(ctx context.Context, known Witness, metrics []string, at int64, histograms bool) (Witness, error) {
	const enough, mostMetrics = 6, 16
	var w Witness
	for _, metric := range append([]string{scrapeDuration}, metrics[:min(len(metrics), mostMetrics)]...) {
		found, err := c.newestSamples(ctx, known, metric, at, false)
		if err == nil && len(found) == 0 && histograms && metric != scrapeDuration {
			found, err = c.newestSamples(ctx, known, metric, at, true)
		}
		if IsOutage(c.Isolate(ctx, err)) {
			return nil, err
		}
		w = append(w, found...) // a metric that cannot be asked for gives none
		if len(known) == 0 {
			known = w
		}
		if len(w) >= enough || metric == scrapeDuration && len(w) > 0 {
			break
		}
	}
	return w, nil
}

// newestSamples returns floats, or histograms, of two series of a metric. With two, deleting one series is not
// taken for a change of servers.
func (c *Client) newestSamples(ctx context.Context, known Witness, metric string, at int64, histograms bool) (w Witness, _ error) {
	const timeLabel = "asapd_time"
	selector := promql.Selector(ir.ScanAll(ir.MetricTable(metric)))
	values := selector
	if histograms {
		values = labelled("histogram_count("+selector+")", ir.MetricName, metric)
	}
	chosen := fmt.Sprintf("topk(2, %s > -Inf < +Inf)", values)
	times := labelled(fmt.Sprintf("timestamp(%s) and %s", selector, chosen), timeLabel, "1")
	r, err := c.witnessedQuery(ctx, known, Piece{Query: chosen + " or " + times, Grid: series.Instant(at)})
	if err != nil {
		return nil, err
	}
	timeOf := map[labelset.Set]int64{}
	for _, s := range r.Series {
		if s.Labels.Get(timeLabel) != "" {
			timeOf[s.Labels.Drop(timeLabel).With(ir.MetricName, metric)] = int64(math.Round(s.Values[0] * 1000))
		}
	}
	for _, s := range r.Series {
		if t, ok := timeOf[s.Labels]; ok {
			w = append(w, WitnessSample{Labels: s.Labels, Time: t, Value: s.Values[0], IsCount: histograms})
		}
	}
	return w, nil
}
