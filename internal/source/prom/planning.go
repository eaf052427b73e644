package prom

import (
	"context"
	"fmt"
	"time"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
)

// ForPlanner returns what planning needs to know of an upstream.
func (p Profile) ForPlanner(address, tenant string) planner.Upstream {
	u := planner.Upstream{
		Address: address, Tenant: tenant, Syntax: p.Syntax, Semantics: p.Semantics, ScrapeInterval: p.ScrapeInterval,
		Lateness: p.Lateness, LeastLateness: p.LatencyOffset, NoPull: p.Foreign,
	}
	if !p.RemoteRead && p.Foreign == "" {
		u.NoPull = "the upstream has no remote read"
	}
	if !p.Pushable {
		u.NoStates = p.Foreign
	}
	return u
}

// Statistics implements [planner.Statistics].
type Statistics struct {
	Client *Client
	Now    func() time.Time
}

const statisticsTimeout = 2 * time.Minute

// Series implements [planner.Statistics].
func (s Statistics) Series(ctx context.Context, selector string, past time.Duration) ([]labelset.Set, error) {
	limited, cancel := context.WithTimeout(ctx, statisticsTimeout)
	defer cancel()
	sets, err := s.Client.Series(limited, selector, s.Now().Add(-past).UnixMilli(), s.Now().UnixMilli())
	return sets, s.blame(ctx, err)
}

// Evaluate implements [planner.Statistics].
func (s Statistics) Evaluate(ctx context.Context, query string) (series.Vector, error) {
	limited, cancel := context.WithTimeout(ctx, statisticsTimeout)
	defer cancel()
	result, err := s.Client.Query(limited, query, series.Instant(s.Now().Unix()*1000)) // older VictoriaMetrics rounds a fraction
	return result.Vector, s.blame(ctx, err)
}

// blame lets one selector's failure cost no more than its own count.
func (s Statistics) blame(ctx context.Context, err error) error {
	if err == nil || IsOutage(s.Client.Isolate(ctx, err)) {
		return err
	}
	return fmt.Errorf("%w: %w", planner.ErrNotCounted, err)
}
