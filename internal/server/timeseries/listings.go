package timeseries

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// Prometheus lists labels by whole blocks, so which series count for a range depends on how it has
// cut them. But it lists at least what has a sample in the range, and at most what it lists for all
// time. Where the held samples show those two to be equal, that is the answer.

const (
	// listingEvery is how often a listing for all time is asked for again, and listingHolds how long it is used.
	listingEvery, listingHolds = 30 * time.Second, time.Minute
	mostListings               = 256
	mostListingBytes           = 256 << 10
	// variablesReach is how far back the samples are held that dashboards' variables are listed from.
	variablesReach = 25 * time.Hour
)

// listed is a listing's items over all time.
type listed struct {
	items []string
	at    time.Time
	// failed says that there are too many, or that the upstream refused.
	failed bool
}

// wantedListings are those that requests have asked for. It is safe for concurrent use.
type wantedListings struct {
	mu  sync.Mutex
	all map[prom.Listing]wantedListing
}

type wantedListing struct {
	metric string
	until  time.Time
}

func (w *wantedListings) add(l prom.Listing, metric string, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = map[prom.Listing]wantedListing{}
	}
	if _, known := w.all[l]; known || len(w.all) < mostListings {
		w.all[l] = wantedListing{metric, now.Add(wishLasts)}
	}
}

func (w *wantedListings) current(now time.Time) map[prom.Listing]wantedListing {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.all, func(_ prom.Listing, one wantedListing) bool { return !now.Before(one.until) })
	return maps.Clone(w.all)
}

// List returns a listing's items for some times, sorted, if it can prove that the upstream gives the same.
func (s *Maintainer) List(l prom.Listing, span history.Span) (items []string, asOf time.Time, ok bool) {
	v, now := s.view.Load(), s.Now()
	if v.plan == nil || !s.listsHere(v) {
		return nil, asOf, false
	}
	const entryBytes = 1024
	scan := v.routes.selectors.Get(l.Selector, func() (*ir.Scan, int64) {
		scan, _ := promql.LowerSelector(l.Selector, v.profile.Syntax) // one that is not valid is forwarded
		return scan, int64(entryBytes + len(l.Selector))
	})
	if scan == nil || scan.Table.Name == "" {
		return nil, asOf, false
	}
	s.noteUse(v, []string{scan.Table.Name}, now)
	whole := l
	whole.Selector = promql.Selector(ir.ScanAll(scan.Table))
	if v.fresh(now) {
		v.eachHead(scan, func(id string, h *store.Head) {
			for _, allTime := range []listed{v.listings[whole], v.listings[l]} {
				if !ok && !allTime.failed && now.Sub(allTime.at) <= listingHolds && h.To >= v.horizon() {
					items, ok = proveListing(l, allTime.items, h, scan, v.servable(id, true).Within(span))
				}
			}
		})
	}
	if _, asked := v.listings[l]; asked || !ok {
		s.listings.add(l, scan.Table.Name, now)
	}
	recent := span.Within(history.Span{From: now.Add(-variablesReach).UnixMilli(), To: now.UnixMilli()})
	if !recent.Empty() {
		s.wishFor(v, []need{{scan, recent}}, now)
	}
	return items, v.asOf, ok
}

func (s *Maintainer) listsHere(v *view) bool {
	return !s.Shadow && v.plan.Planner().Pulls() && !v.profile.Cluster && v.timing.Staleness > 0
}

// proveListing returns the items of a head's series that have a sample at some times, if those are
// all that the head has, and all that were listed for all time.
func proveListing(l prom.Listing, allTime []string, h *store.Head, scan *ir.Scan, times history.Spans) ([]string, bool) {
	chosen, err := h.Select(scan)
	if err != nil {
		return nil, false
	}
	proved := map[string]bool{} // false for an item that the upstream may have, and may not list
	for _, item := range allTime {
		proved[item] = false
	}
	var decoder samples.Decoder
	for i := range chosen {
		l.Items(chosen[i].Labels, func(item string) {
			proved[item] = proved[item] || slices.ContainsFunc(times, func(span history.Span) bool {
				points, err := decoder.Newest(&chosen[i], span.From, span.To)
				return err == nil && len(points.T) > 0
			})
		})
	}
	for _, ok := range proved {
		if !ok {
			return nil, false
		}
	}
	return slices.Sorted(maps.Keys(proved)), true
}

// wishForVariables leaves the wishes that the dashboards' variables are going to.
func (s *Maintainer) wishForVariables(v *view, now time.Time) {
	if !s.listsHere(v) {
		return
	}
	for _, variable := range s.Workload.Variables {
		scan := ir.ScanAll(ir.MetricTable(variable.Metric))
		s.listings.add(prom.Listing{Selector: promql.Selector(scan), Of: prom.ListedValues, Label: variable.Label}, variable.Metric, now)
		s.wishFor(v, []need{{scan, history.Span{From: now.Add(-variablesReach).UnixMilli(), To: now.UnixMilli()}}}, now)
	}
}

// renewListings asks again for the wanted listings of the metrics that a cycle feeds. It fails only in an outage.
func (s *Maintainer) renewListings(ctx context.Context, v *view) error {
	before := v.listings
	v.listings = map[prom.Listing]listed{}
	for l, wanted := range s.listings.current(v.asOf) {
		if v.restingMetrics[wanted.metric] || len(v.headsOf[wanted.metric]) == 0 {
			continue
		}
		known := before[l]
		if age := v.asOf.Sub(known.at); age < listingEvery || known.failed && age < refusalLasts {
			v.listings[l] = known
			continue
		}
		items, err := s.Upstream.ListAllTime(ctx, l, mostListingBytes)
		if prom.IsOutage(s.Upstream.Isolate(ctx, err)) {
			return err
		}
		v.listings[l] = listed{items: items, at: v.asOf, failed: err != nil}
	}
	return nil
}
