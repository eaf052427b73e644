package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

const (
	span       = time.Hour // that is read
	maxSeries  = 5000      // of a metric that is used
	maxListed  = 12        // metrics whose series are counted
	maxRawSize = 1 << 30
)

// In these, M stands for a metric. Each reaches back less than the span.
var (
	metricQueries = []string{"M", "sum(M)", "sum(rate(M[5m]))", "max(avg_over_time(M[15m]))", "sum(abs(M) * 2 + 1)"}
	grids         = []coverage.Grid{{Instant: true}, {Step: 5 * time.Minute, Range: 40 * time.Minute}, {Step: 15 * time.Second, Range: 40 * time.Minute}}
)

func simulated() *prom.Client {
	fleet, storage := synth.NewFleet(synth.Shape{Services: 5, Pods: 10, Routes: 4, Containers: 2, Seed: 1}), &promsim.Storage{}
	storage.Add(fleet.Series...)
	for t := time.Now().Add(-span); t.Before(time.Now()); t = t.Add(synth.Interval) {
		fleet.Scrape(t.UnixMilli(), storage.Append)
	}
	return prom.NewClient(&url.URL{Scheme: "http", Host: "calibrate.invalid"}, promsim.Transport(promsim.NewServer(storage, time.Now)))
}

// metrics times the upstream. The folded layout is always timed on generated series, which it can run.
func (c *calibration) metrics(ctx context.Context, upstream *prom.Client) error {
	if err := c.source(ctx, simulated(), upstream == nil, true); err != nil || upstream == nil {
		return err
	}
	if err := c.source(ctx, upstream, true, false); err != nil {
		return fmt.Errorf("%s: %w", upstream.Address(), err)
	}
	return nil
}

// subject is one metric of a source.
type subject struct {
	profile prom.Profile
	client  *prom.Client
	stages  *planner.Planner
	scan    *ir.Scan
	end     time.Time
	raw     []samples.Series
}

// Select implements [samples.Source].
func (s *subject) Select(context.Context, *ir.Scan, int64, int64) ([]samples.Series, error) {
	return s.raw, nil
}

func (c *calibration) source(ctx context.Context, client *prom.Client, remote, local bool) error {
	profile, err := client.Probe(ctx)
	if err != nil {
		return err
	}
	end := time.Now()
	stages := &planner.Planner{Upstream: profile.ForPlanner("", ""), Statistics: prom.Statistics{Client: client, Now: func() time.Time { return end }}}
	scans, err := chooseMetrics(ctx, client, stages)
	for _, scan := range scans {
		s := &subject{client: client, profile: profile, stages: stages, scan: scan, end: end}
		if err := c.reads(ctx, s, remote); err != nil {
			return err
		}
		for _, text := range metricQueries {
			if err := c.queries(ctx, s, strings.Replace(text, "M", promql.Selector(scan), 1), remote, local); err != nil {
				return err
			}
		}
	}
	return err
}

// chooseMetrics returns a small metric and a large one, of a few that are spread over the list.
func chooseMetrics(ctx context.Context, client *prom.Client, stages *planner.Planner) ([]*ir.Scan, error) {
	names, err := client.MetricNames(ctx)
	if err != nil {
		return nil, err
	}
	var scans []*ir.Scan
	sizes := map[*ir.Scan]int{}
	for i := 0; i < len(names); i += 1 + len(names)/maxListed {
		scan := ir.ScanAll(ir.MetricTable(names[i]))
		sets, err := stages.Statistics.Series(ctx, promql.Selector(scan), span)
		if err != nil {
			return nil, err
		}
		if sizes[scan] = len(sets); len(sets) > 0 && len(sets) <= maxSeries {
			scans = append(scans, scan)
		}
	}
	if len(scans) == 0 {
		return nil, errors.New("it has no metric to time in the last hour; without --upstream, a built-in one is timed")
	}
	slices.SortStableFunc(scans, func(a, b *ir.Scan) int { return cmp.Compare(sizes[a], sizes[b]) })
	return slices.Compact([]*ir.Scan{scans[0], scans[len(scans)-1]}), nil
}

// reads times remote read, and leaves the whole span's samples in the subject.
func (c *calibration) reads(ctx context.Context, s *subject, timed bool) error {
	profile := s.profile
	model, err := s.stages.Model(ctx, []ir.Node{s.scan}, span)
	if err != nil || !profile.RemoteRead {
		return err
	}
	reader := prom.Reader{Client: s.client, External: profile.External, MaxBytes: maxRawSize}
	for _, past := range []time.Duration{time.Minute, span} {
		read := func() (err error) {
			s.raw, err = reader.Select(ctx, s.scan, s.end.Add(-past).UnixMilli(), s.end.UnixMilli())
			return err
		}
		if model.Cycle, model.Unsealed = time.Second, past; timed {
			err = c.measure(*model, func(m *stage3.Model) float64 { return m.Feed(&coverage.State{Def: s.scan}) }, read)
		} else {
			err = read()
		}
		if err != nil && !errors.Is(err, samples.ErrUnsupported) {
			return err
		}
	}
	return nil
}

func (c *calibration) queries(ctx context.Context, s *subject, text string, remote, local bool) error {
	lowered, err := s.stages.Lower(workload.Query{Language: workload.PromQL}, text)
	if err != nil {
		return err
	}
	model, err := s.stages.Model(ctx, []ir.Node{lowered.Root}, span)
	for _, g := range grids {
		grid := series.Instant(s.end.UnixMilli())
		if !g.Instant {
			grid = series.NewGrid(s.end.Add(-g.Range).UnixMilli(), s.end.UnixMilli(), g.Step.Milliseconds())
		}
		if err == nil && remote {
			err = c.measure(*model, func(m *stage3.Model) float64 { return m.Fetch(lowered.Root, g) }, func() error {
				_, err := s.client.Query(ctx, text, grid)
				return err
			})
		}
		if err == nil && local && !g.Instant { // an instant's time would be that of decoding the span
			env := series.Env{Semantics: s.profile.Semantics, Raw: s, Fold: kernel.Evaluate}
			err = c.measure(*model, func(m *stage3.Model) float64 { return m.Local(lowered.Root, g) }, func() error {
				_, err := series.NewEvaluator(env).Relation(ctx, lowered.Root, grid)
				return err
			})
		}
	}
	return err
}
