package planner

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/ir"
)

// namedAsFloat matches the names that are not worth asking about. A mistake costs only a worse plan.
var namedAsFloat = regexp.MustCompile(`^$|_(total|bucket|count|sum|info)$`)

// findHistograms returns the plans' metrics that are native histograms now, each with about how many buckets it has.
func (s *Planner) findHistograms(ctx context.Context, roots []ir.Node) (map[string]float64, error) {
	if s.Upstream.Syntax.MetricsQL {
		return map[string]float64{}, nil
	}
	selectors := map[string]string{}
	for _, root := range roots {
		ir.Walk(root, func(n ir.Node) {
			if scan, ok := n.(*ir.Scan); ok && scan.Table.Metric && !namedAsFloat.MatchString(scan.Table.Name) {
				selectors[scan.Table.Name] = selectorOf(scan)
			}
		})
	}
	var mu sync.Mutex
	found := map[string]float64{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for metric, selector := range selectors {
		group.Go(func() error {
			buckets, err := s.countBuckets(ctx, selector)
			if err != nil && !errors.Is(err, ErrNotCounted) {
				return fmt.Errorf("looking for native histograms in %s: %w", selector, err)
			}
			mu.Lock()
			defer mu.Unlock()
			if buckets > 0 {
				found[metric] = buckets
			}
			return nil
		})
	}
	return found, group.Wait()
}

// countBuckets returns how many buckets a selector's histograms have between them, or 0 if it has none.
func (s *Planner) countBuckets(ctx context.Context, selector string) (buckets float64, _ error) {
	const usualBuckets = 30
	count, err := s.Statistics.Evaluate(ctx, "count(histogram_count("+selector+"))")
	if err != nil || len(count.Series) == 0 {
		return 0, err
	}
	total, err := s.Statistics.Evaluate(ctx, "sum("+selector+")")
	if err != nil || len(total.Series) == 0 || total.Series[0].Histogram(0) == nil { // they cannot be added
		return usualBuckets, err
	}
	for range native.Buckets(total.Series[0].Histogram(0)) {
		buckets++
	}
	return max(buckets, 1), nil
}
