package promtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	reference "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/promql/promqltest"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// scriptEngine runs Prometheus's test scripts on our frontend and engine.
//
// The scripts expect two experimental flags. An evaluation that those change is Prometheus's to
// answer, as it is in the sidecar. Annotations and the
// wording of errors are always its own.
type scriptEngine struct {
	flagged, plain *reference.Engine

	mu            sync.Mutex
	stable, whole int // evaluations of stable features, and those without an opaque node
	opaque        map[string]int
}

type scriptQuery struct {
	reference.Query
	engine  *scriptEngine
	store   storage.Queryable
	opts    reference.QueryOpts
	grid    series.Grid
	end     int64
	instant bool
}

func (e *scriptEngine) NewInstantQuery(ctx context.Context, store storage.Queryable, opts reference.QueryOpts, text string, t time.Time) (reference.Query, error) {
	q, err := e.flagged.NewInstantQuery(ctx, store, opts, text, t)
	return &scriptQuery{q, e, store, opts, series.Instant(t.UnixMilli()), t.UnixMilli(), true}, err
}

func (e *scriptEngine) NewRangeQuery(ctx context.Context, store storage.Queryable, opts reference.QueryOpts, text string, start, end time.Time, step time.Duration) (reference.Query, error) {
	q, err := e.flagged.NewRangeQuery(ctx, store, opts, text, start, end, step)
	return &scriptQuery{q, e, store, opts, series.NewGrid(start.UnixMilli(), end.UnixMilli(), step.Milliseconds()), end.UnixMilli(), false}, err
}

func (q *scriptQuery) plain(ctx context.Context, text string, grid series.Grid, end int64, instant bool) *reference.Result {
	var query reference.Query
	var err error
	if start := time.UnixMilli(grid.Start); instant {
		query, err = q.engine.plain.NewInstantQuery(ctx, q.store, q.opts, text, start)
	} else {
		query, err = q.engine.plain.NewRangeQuery(ctx, q.store, q.opts, text, start, time.UnixMilli(end), time.Duration(grid.Step)*time.Millisecond)
	}
	if err != nil {
		return &reference.Result{Err: err}
	}
	return query.Exec(ctx)
}

func sameResult(a, b *reference.Result) bool {
	if a.Err != nil || b.Err != nil {
		return a.Err != nil && b.Err != nil
	}
	lines := func(r *reference.Result) (all []string) {
		if v, ok := r.Value.(reference.Vector); ok {
			for _, s := range v {
				all = append(all, s.String())
			}
			return slices.Sorted(slices.Values(all))
		}
		return []string{r.Value.String()}
	}
	return slices.Equal(lines(a), lines(b))
}

func (q *scriptQuery) Exec(ctx context.Context) *reference.Result {
	theirs := q.Query.Exec(ctx)
	if !sameResult(theirs, q.plain(ctx, q.String(), q.grid, q.end, q.instant)) {
		return theirs
	}
	if _, err := parser.NewParser(parser.Options{}).ParseExpr(q.String()); err != nil {
		return theirs
	}
	lowered, err := promql.Lower(q.String(), promql.Options{})
	if err != nil {
		return &reference.Result{Err: err}
	}
	var reasons []string
	ir.Walk(lowered.Root, func(n ir.Node) {
		if o, ok := n.(*ir.Opaque); ok {
			reasons = append(reasons, o.Reason)
		}
	})
	_, wholly := lowered.Root.(*ir.Opaque)
	var v series.Vector
	if !wholly {
		v, err = series.NewEvaluator(series.Env{
			Semantics: series.Semantics{Lookback: 5 * time.Minute}, Request: series.Request{Start: q.grid.Start, End: q.end}, Raw: q, Upstream: q.upstream,
		}).Vector(ctx, lowered.Root, q.grid)
	}
	if errors.Is(err, samples.ErrUnsupported) {
		return theirs
	}
	q.engine.count(reasons)
	switch {
	case errors.Is(err, series.ErrWarning) && len(theirs.Warnings) == 0:
		return &reference.Result{Err: fmt.Errorf("a warning that Prometheus does not give: %w", err)}
	case err == nil && !wholly && reasons == nil && len(lowered.Warnings.Range) == 0 && hasWarning(q.plain(ctx, q.String(), q.grid, q.end, q.instant)):
		return &reference.Result{Err: fmt.Errorf("no warning, where Prometheus has: %w", errors.Join(theirs.Warnings.AsErrors()...))}
	case wholly || err != nil && !errors.Is(err, series.ErrWarning) && theirs.Err != nil:
		return theirs
	case err != nil && !errors.Is(err, series.ErrWarning):
		return &reference.Result{Err: err}
	}
	return &reference.Result{Value: q.value(v, lowered.Scalar), Warnings: theirs.Warnings}
}

func (e *scriptEngine) count(reasons []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stable++; reasons == nil {
		e.whole++
	} else {
		e.opaque[reasons[0]]++
	}
}

func hasWarning(r *reference.Result) bool {
	warnings, _ := r.Warnings.CountWarningsAndInfo()
	return warnings > 0
}

func (q *scriptQuery) value(v series.Vector, scalar bool) parser.Value {
	if q.instant && scalar {
		return reference.Scalar{T: v.Grid.Start, V: v.Series[0].Values[0]}
	}
	if !q.instant {
		v.SortByLabels()
	}
	vector, matrix := reference.Vector{}, reference.Matrix{}
	for _, s := range v.Series {
		one := reference.Series{Metric: s.Labels.Labels()}
		for i, f := range s.Values {
			if h := s.Histogram(i); h != nil {
				one.Histograms = append(one.Histograms, reference.HPoint{T: v.Grid.At(s.From + i), H: withoutOwnHint(h)})
			} else if !series.IsAbsent(f) {
				one.Floats = append(one.Floats, reference.FPoint{T: v.Grid.At(s.From + i), F: f})
			}
		}
		sample := reference.Sample{Metric: one.Metric, T: v.Grid.Start, F: s.Values[0]}
		if len(one.Histograms) > 0 {
			sample.F, sample.H = 0, one.Histograms[0].H
		}
		vector, matrix = append(vector, sample), append(matrix, one)
	}
	if q.instant {
		return vector
	}
	return matrix
}

// withoutOwnHint returns a copy that a script can compare.
func withoutOwnHint(h *histogram.FloatHistogram) *histogram.FloatHistogram {
	if h.CounterResetHint > histogram.GaugeType {
		h = native.Detached(h)
	}
	return h.Copy()
}

func (q *scriptQuery) upstream(ctx context.Context, text string, grid series.Grid) (series.Vector, error) {
	matrix, err := q.plain(ctx, text, grid, grid.End(), false).Matrix()
	v := series.Vector{Grid: grid}
	for _, s := range matrix {
		if len(s.Histograms) > 0 {
			return v, samples.ErrUnsupported
		}
		values := slices.Repeat([]float64{series.Absent}, grid.Len)
		for _, p := range s.Floats {
			values[(p.T-grid.Start)/grid.Step] = p.F
		}
		v.Series = append(v.Series, series.Series{Labels: labelset.FromLabels(s.Metric), Values: values})
	}
	return v, err
}

// Select implements [samples.Source].
func (q *scriptQuery) Select(ctx context.Context, scan *ir.Scan, from, to int64) ([]samples.Series, error) {
	sendable, _ := promql.Matchers(scan)
	matchers := []*labels.Matcher{labels.MustNewMatcher(labels.MatchRegexp, ir.MetricName, ".*")}
	for _, m := range sendable {
		matchers = append(matchers, labels.MustNewMatcher(m.Type, m.Name, m.Value))
	}
	return q.read(ctx, matchers, min(from, 0), to) // a chunk's first sample loses its hint, which some scripts check
}

func (q *scriptQuery) read(ctx context.Context, matchers []*labels.Matcher, from, to int64) (all []samples.Series, err error) {
	querier, err := q.store.Querier(from, to)
	if err != nil {
		return nil, err
	}
	defer querier.Close()
	set := querier.Select(ctx, true, nil, matchers...)
	for set.Next() {
		s := samples.Series{Labels: labelset.FromLabels(set.At().Labels())}
		if s.Labels.Get("__type__")+s.Labels.Get("__unit__") != "" {
			return nil, samples.ErrUnsupported
		}
		s.Chunks, err = samples.AppendChunks(nil, samplesOf(set.At()))
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, set.Err()
}

func samplesOf(s storage.Series) (all samples.Mixed) {
	it := s.Iterator(nil)
	for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
		if kind == chunkenc.ValFloat {
			t, v := it.At()
			all.Add(t, v, nil)
		} else {
			t, h := it.AtFloatHistogram(nil)
			all.Add(t, 0, h)
		}
	}
	return all
}

func TestPrometheusScripts(t *testing.T) {
	e := &scriptEngine{
		flagged: promqltest.NewTestEngine(t, false, 0, promqltest.DefaultMaxSamplesPerQuery), opaque: map[string]int{},
		plain: promqltest.NewTestEngineWithOpts(t, reference.EngineOpts{
			MaxSamples: promqltest.DefaultMaxSamplesPerQuery, Timeout: time.Minute, EnableAtModifier: true, EnableNegativeOffset: true,
			NoStepSubqueryIntervalFn: func(int64) int64 { return time.Minute.Milliseconds() }, Parser: parser.NewParser(promqltest.TestParserOpts),
		}),
	}
	t.Run("scripts", func(t *testing.T) { promqltest.RunBuiltinTests(t, e) })
	t.Logf("%d of %d evaluations of stable features need no opaque node; the others: %v", e.whole, e.stable, e.opaque)
	if e.stable < 1000 || e.whole*100 < e.stable*95 {
		t.Error("too few evaluations ran on our engine")
	}
}
