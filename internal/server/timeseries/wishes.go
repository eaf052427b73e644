package timeseries

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/ir"
)

// A request leaves a wish for the samples that it read, or would have. A head is then filled with
// them, as with those that were planned, and a state is added if the plan has no head for them.

const (
	// wishLasts is how long samples that nobody planned for are held after their last use.
	wishLasts = 2 * time.Hour
	// refusalLasts is how long a metric's wishes are turned down after its samples could not be held.
	refusalLasts = 10 * time.Minute
	// mostWishes bounds those that wait, and mostAdded the states that wishes add.
	mostWishes, mostAdded = 4096, 512
	// wholeMetric is the most series of a metric that are all held when some of them are asked for.
	wholeMetric = 10_000
	// longestWish bounds the time that one wish covers. Each block needs a digest, even if it has no samples.
	longestWish = 35 * 24 * time.Hour
)

type wish struct {
	history.Span
	until time.Time
}

// asking is a wish for a scan's samples or, if it has a state, for that state's cells.
type asking struct {
	need
	state *planfile.State
}

// subject returns the metric or the state that it is for.
func (a asking) subject() string {
	if a.state != nil {
		return a.state.ID
	}
	return a.scan.Table.Name
}

type wishKey struct {
	scan    ir.ID
	subject string
	span    history.Span
}

// wishedSpan returns the times to wish for when some are asked for.
func wishedSpan(asked history.Span, now time.Time) history.Span {
	span := asked.Blocks()
	if span.To >= now.UnixMilli()-history.BlockWidth { // it will be asked again with a later end
		span.To = history.Always.To
	}
	return span
}

func isTooLongToWish(asked history.Span) bool {
	return asked.To-asked.From > longestWish.Milliseconds()
}

// inbox is the wishes that wait for the next cycle. It is safe for concurrent use.
type inbox struct {
	mu      sync.Mutex
	waiting map[wishKey]asking
}

func (b *inbox) add(n asking) {
	key := wishKey{subject: n.subject(), span: n.Span}
	if n.scan != nil {
		key.scan = n.scan.ID()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = map[wishKey]asking{}
	}
	if len(b.waiting) < mostWishes {
		b.waiting[key] = n
	}
}

func (b *inbox) take() []asking {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := slices.Collect(maps.Values(b.waiting))
	b.waiting = nil
	return all
}

// wishFor leaves the wishes of a request.
func (s *Maintainer) wishFor(v *view, needs []need, now time.Time) {
	for _, n := range needs {
		if n.scan.Table.Name == "" || isTooLongToWish(n.Span) || v.isPlanned(n) {
			continue
		}
		held := v.head(n.scan, n.From, n.To, true) != nil
		n.Span = wishedSpan(n.Span, now)
		s.inbox.add(asking{need: n})
		if !held && !v.isWished(n) && !v.refused[n.scan.Table.Name].After(now) {
			s.callCycle()
		}
	}
}

// isPlanned reports whether a head is to hold some samples without any wish.
func (v *view) isPlanned(n need) bool {
	return slices.ContainsFunc(v.headsOf[n.scan.Table.Name], func(state *planfile.State) bool {
		return state.Retention > 0 && !v.evicted[state.ID] && v.headSpan(state).Has(n.Span) && v.contains(state, n.scan)
	})
}

func (v *view) isWished(n need) bool {
	return slices.ContainsFunc(v.headsOf[n.scan.Table.Name], func(state *planfile.State) bool {
		return v.contains(state, n.scan) && slices.ContainsFunc(v.wishes[state.ID], func(w wish) bool { return w.Has(n.Span) })
	})
}

// wanted returns the times that a state is to hold.
func (v *view) wanted(state *planfile.State) (all history.Spans) {
	planned := history.Span{From: v.oldest(state), To: v.horizon()}
	if state.Kind == coverage.Head {
		planned = v.headSpan(state)
	}
	if state.Kind == coverage.Head || len(v.wishes[state.ID]) == 0 {
		all = history.Spans{planned}
	}
	for _, w := range v.wishes[state.ID] {
		all = all.With(history.Span{From: w.From, To: min(w.To, planned.To)})
	}
	return all
}

// grantWishes takes the waiting wishes into the view as far as there is room, and ends those that have run out.
func (s *Maintainer) grantWishes(ctx context.Context) error {
	now := s.Now()
	v := s.view.Load().clone()
	maps.DeleteFunc(v.refused, func(_ string, until time.Time) bool { return !now.Before(until) })
	room := s.Pool.Room() / 2
	for _, state := range v.states {
		room -= v.bytesLacking(state, v.wanted(state))
	}
	for _, n := range s.inbox.take() {
		if _, refused := v.refused[n.subject()]; refused || v.asOf.IsZero() {
			continue
		}
		n.From = min(n.From, v.guarded)
		state, err := s.stateFor(ctx, v, n, room)
		if prom.IsOutage(err) {
			return err
		}
		if state == nil {
			v.refused[n.subject()] = now.Add(refusalLasts)
			continue
		}
		room -= v.bytesToAdd(state, n.Span)
		others := slices.DeleteFunc(slices.Clone(v.wishes[state.ID]), func(w wish) bool { return n.Has(w.Span) })
		v.wishes[state.ID] = append(others, wish{n.Span, now.Add(wishLasts)})
	}
	for id, wishes := range v.wishes {
		v.wishes[id] = slices.DeleteFunc(slices.Clone(wishes), func(w wish) bool { return !now.Before(w.until) })
	}
	s.dropUnwished(v)
	s.commit(v)
	return nil
}

func (s *Maintainer) stateFor(ctx context.Context, v *view, a asking, room int64) (*planfile.State, error) {
	if a.state == nil {
		return s.headFor(ctx, v, a.need, room)
	}
	if v.plan.Router().State(a.state.ID) != nil { // its retention is the plan's to say
		return nil, nil //nolint:nilnil // a refusal is no failure
	}
	return s.addCells(ctx, v, a, room)
}

// dropUnwished removes the added states that have no wish left.
func (s *Maintainer) dropUnwished(v *view) {
	maps.DeleteFunc(v.wishes, func(_ string, wishes []wish) bool { return len(wishes) == 0 })
	var kept []*planfile.State
	for _, state := range v.added {
		if len(v.wishes[state.ID]) > 0 {
			kept = append(kept, state)
			continue
		}
		delete(v.heads, state.ID)
		delete(v.cells, state.ID)
		delete(s.pieceSizes, state.ID)
		delete(v.faults, state.ID)
		delete(s.retries, state.ID)
	}
	if len(kept) < len(v.added) {
		v.added = kept
		s.follow(v)
	}
}

// bytesLacking estimates what the samples of some times take that a head does not have yet.
func (v *view) bytesLacking(state *planfile.State, spans history.Spans) int64 {
	if state.Kind != coverage.Head || v.evicted[state.ID] {
		return 0
	}
	count := state.RawSeries
	if h := v.heads[state.ID]; h != nil {
		spans = spans.Without(h.Held()...)
		count = max(count, int64(len(h.Series)))
	}
	return count * v.samplesIn(spans.Within(history.Span{From: history.Always.From, To: v.guarded})) * sampleBytes
}

func (v *view) bytesToAdd(state *planfile.State, span history.Span) int64 {
	return v.bytesLacking(state, history.Spans{span}.Without(v.wanted(state)...))
}

// headFor returns the state that is to hold a wish, or nil if none has room. It adds one if need be:
// for the whole metric, which other values of a variable will want too, or else for the selector.
func (s *Maintainer) headFor(ctx context.Context, v *view, n need, room int64) (*planfile.State, error) {
	var best *planfile.State
	for _, state := range v.headsOf[n.scan.Table.Name] {
		if state.Delay > 0 || v.evicted[state.ID] || !v.contains(state, n.scan) || v.bytesToAdd(state, n.Span) > max(room, 0) {
			continue
		}
		if best == nil || v.bytesToAdd(state, n.Span) < v.bytesToAdd(best, n.Span) {
			best = state
		}
	}
	if best != nil || len(v.added) >= mostAdded || room <= 0 {
		return best, nil
	}
	for _, scan := range []*ir.Scan{ir.ScanAll(n.scan.Table), n.scan} {
		state, err := v.plan.Planner().HeadOf(scan)
		if err != nil || v.state(state.ID) != nil {
			continue
		}
		state.RawSeries, err = s.count(ctx, scan, min(n.To, v.sealedUpTo()))
		if err != nil {
			return nil, s.Upstream.Isolate(ctx, err)
		}
		const seriesBytes = 512
		bytes := state.RawSeries*seriesBytes + v.bytesToAdd(state, n.Span)
		if bytes > room || scan.ID() != n.scan.ID() && (state.RawSeries > wholeMetric || bytes > room/4) {
			continue
		}
		state.Bytes = bytes
		v.added = append(slices.Clone(v.added), state)
		s.follow(v)
		return state, nil
	}
	return nil, nil //nolint:nilnil // there is no room, which is no failure
}

// count returns how many series a scan has at a time.
func (s *Maintainer) count(ctx context.Context, scan *ir.Scan, at int64) (int64, error) {
	result, err := s.Upstream.Query(ctx, "count("+promql.Selector(scan)+")", series.Instant(at))
	if err != nil || len(result.Series) == 0 {
		return 0, err
	}
	return int64(result.Series[0].Values[0]), nil
}

// refuse drops what wishes have added to a state, and turns down those for its metric for a while.
func (s *Maintainer) refuse(v *view, state *planfile.State) {
	subject := state.ID
	if state.Kind == coverage.Head {
		subject = metricsOf(state)[0]
	}
	v.refused[subject] = s.Now().Add(refusalLasts)
	delete(v.wishes, state.ID)
	if h := v.heads[state.ID]; h != nil {
		v.heads[state.ID] = h.Without(history.Span{From: history.Always.From, To: v.headSpan(state).From - 1})
	}
	s.dropUnwished(v)
}
