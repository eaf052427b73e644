package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// maxGroups is the most groups of one metric that the upstream is asked for.
const maxGroups = 10_000

// tally is what the upstream counted of one metric, beside its groups. A group is the series that
// agree in every label that the workload names. It stands for them as one series, whose value
// is how many it has, so the work grows with the keys and not with the raw series.
type tally struct {
	listed int
	spread float64            // all groups for each one that is listed
	shares map[string]float64 // by the labels of a "without": its groups for each raw series
}

// question is what is to be counted of one metric.
type question struct {
	labels   map[string]bool
	withouts map[string]bool
}

func labelList(names []string) string {
	texts := slices.Clone(names)
	for i, name := range texts {
		if !model.LegacyValidation.IsValidLabelName(name) {
			texts[i] = strconv.Quote(name)
		}
	}
	return strings.Join(texts, ", ")
}

// without returns the labels that an aggregate drops, and whether it keeps all others.
func without(a *ir.Aggregate) (labels string, ok bool) {
	if drop := ir.CallOf(a.Keys[0], ir.LabelsDrop); drop != nil {
		return labelList(ir.LabelNames(drop)), true
	}
	return "", false
}

func questionsOf(roots []ir.Node) map[string]*question {
	all := map[string]*question{}
	for _, root := range roots {
		var scans []*ir.Scan
		labels, withouts := map[string]bool{}, map[string]bool{}
		ir.Walk(root, func(n ir.Node) {
			if scan, ok := n.(*ir.Scan); ok && scan.Table.Metric && promql.Selects(scan) {
				scans = append(scans, scan)
			}
			if a, ok := n.(*ir.Aggregate); ok && isPromQL(a) && len(a.Keys) > 0 && !keyed(a) {
				dropped, _ := without(a)
				withouts[dropped] = true
			}
			for _, e := range ir.ExprsOf(n) {
				ir.Contains(e, func(e ir.Expr) bool {
					if label := ir.CallOf(e, ir.LabelOf); label != nil {
						labels[ir.LabelNames(label)[0]] = true
					}
					return false
				})
			}
		})
		for _, scan := range scans {
			q := all[selectorOf(scan)]
			if q == nil {
				q = &question{map[string]bool{ir.MetricName: true}, map[string]bool{}}
				all[selectorOf(scan)] = q
			}
			maps.Copy(q.labels, labels)
			maps.Copy(q.withouts, withouts)
		}
	}
	return all
}

// countUpstream lists groups in place of series. A metric that the upstream refuses to count keeps the assumed sizes.
func (c *sizes) countUpstream(ctx context.Context, s *Planner, roots []ir.Node) error {
	c.tallies = map[string]tally{}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for selector, q := range questionsOf(roots) {
		group.Go(func() error {
			groups, t, err := q.count(ctx, s, selector)
			if errors.Is(err, ErrNotCounted) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("counting the series of %s: %w", selector, err)
			}
			mu.Lock()
			defer mu.Unlock()
			c.metrics[selector], c.tallies[selector] = groups, t
			return nil
		})
	}
	return group.Wait()
}

func (q *question) count(ctx context.Context, s *Planner, selector string) (groups []samples.Series, t tally, err error) {
	count := func(vector string) float64 {
		var v series.Vector
		if err == nil {
			v, err = s.Statistics.Evaluate(ctx, "count("+vector+")")
		}
		return max(1, sum(v))
	}
	grouped := fmt.Sprintf("count by (%s) (%s)", labelList(slices.Sorted(maps.Keys(q.labels))), selector)
	largest, err := s.Statistics.Evaluate(ctx, fmt.Sprintf("topk(%d, %s)", maxGroups, grouped))
	largest.SortByLabels()
	t = tally{listed: len(largest.Series), spread: 1, shares: map[string]float64{}}
	total, scale := max(1, sum(largest)), 1.0
	if t.listed >= maxGroups {
		t.spread, scale = count(grouped)/float64(t.listed), count(selector)/total
	}
	for dropped := range q.withouts {
		t.shares[dropped] = min(1, count(fmt.Sprintf("count without (%s) (%s)", dropped, selector))/(total*scale))
	}
	for _, one := range largest.Series {
		groups = append(groups, samples.Series{Labels: one.Labels, Tail: samples.Points{T: []int64{0}, V: []float64{one.Values[0] * scale}}})
	}
	return groups, t, err
}

func sum(v series.Vector) (total float64) {
	for _, s := range v.Series {
		total += s.Values[0]
	}
	return total
}

// keyed reports whether a vector's series are told apart only by labels that a query names.
func keyed(n ir.Node) bool {
	switch n := n.(type) {
	case *ir.Scan:
		return false
	case *ir.Aggregate:
		if _, keepsOthers := without(n); !keepsOthers {
			return true
		}
	case *ir.SetOp:
		return !slices.ContainsFunc(n.Branches, func(b ir.Node) bool { return !keyed(b) })
	}
	return len(n.Inputs()) == 0 || keyed(n.Inputs()[0])
}

// tallyUnder returns the tally of the metric that a vector has its labels from.
func (c *sizes) tallyUnder(n ir.Node) tally {
	for len(n.Inputs()) > 0 {
		n = n.Inputs()[0]
	}
	if scan, ok := n.(*ir.Scan); ok {
		return c.tallies[selectorOf(scan)]
	}
	return tally{}
}

// talliedRows is rows over groups.
func (c *sizes) talliedRows(n ir.Node) float64 {
	if keyed(n) {
		r, _ := c.evaluator.Relation(context.Background(), c.outline(n), series.Instant(0))
		if r == nil {
			return c.estimator.Rows(n)
		}
		if t := c.tallyUnder(n); t.listed > 0 && len(r.Rows) > t.listed/2 { // the groups that were cut off would add about as many
			return float64(len(r.Rows)) * t.spread
		}
		return float64(len(r.Rows))
	}
	switch n := n.(type) {
	case *ir.Scan:
		v, err := c.evaluator.Vector(context.Background(), c.outline(ir.Sample{Input: n, Fn: ir.Latest}.Build()), series.Instant(0))
		if err != nil {
			return c.estimator.Rows(n)
		}
		return sum(v)
	case *ir.Aggregate:
		dropped, _ := without(n)
		if share, ok := c.tallyUnder(n).shares[dropped]; ok {
			return c.rows(n.Input) * share
		}
	case *ir.SetOp:
		return c.rows(n.Branches[0]) + c.rows(n.Branches[1])
	}
	return c.rows(n.Inputs()[0])
}
