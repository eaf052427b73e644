package timeseries

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// retry is what is remembered of a state whose backfill has failed.
type retry struct {
	shrunk int       // how often its pieces were halved
	before int64     // for now, only instants before this are tried
	until  time.Time // when all of them are tried again
	rounds int
	skips  int // the single instants that the upstream has refused in this round
}

// progress is the state of a backfill.
type progress struct {
	began, logged time.Time
	ended         bool // once since the plan was adopted. Until then no state rests.
	waited        bool // a cycle has left a state out because its panes were missing
}

// piece is some missing instants of one state.
type piece struct {
	state *planfile.State
	grid  series.Grid
}

// missing returns a state's newest run of instants in [from, to] that ought to be guarded, and are not.
func (s *Maintainer) missing(v *view, state *planfile.State, from, to int64) series.Grid {
	cells := v.cells[state.ID]
	if cells == nil {
		return series.Grid{}
	}
	if r := s.retries[state.ID]; s.Now().Before(r.until) {
		to = min(to, r.before-1)
	}
	for _, span := range slices.Backward(v.wanted(state).Within(history.Span{From: from, To: min(to, v.fedUpTo(state))})) {
		if grid := newestUnguarded(cells, cells.Grid(span.From, span.To)); grid.Len > 0 {
			return grid
		}
	}
	return series.Grid{}
}

func newestUnguarded(cells *store.Cells, grid series.Grid) series.Grid {
	statuses := cells.Statuses(grid)
	j := len(statuses)
	for j > 0 && statuses[j-1] == store.Sealed {
		j--
	}
	i := j
	for i > 0 && statuses[i-1] != store.Sealed {
		i--
	}
	return grid.Slice(i, j)
}

// pieceSamples is about how many raw samples one piece of backfill reads. It bounds the memory of
// a piece, and how long a feed cycle may have to wait for one.
const pieceSamples = 2_500_000

// span returns how much time one piece of a state covers.
func (s *Maintainer) span(v *view, state *planfile.State) int64 {
	perSeries := max(1, pieceSamples/max(state.RawSeries, 1)) >> s.retries[state.ID].shrunk
	return perSeries * min(v.profile.ScrapeInterval, state.Spec.Step).Milliseconds()
}

func metricsOf(s *planfile.State) []string { return metricsIn(s.Spec.Def) }

func metricsIn(plan ir.Node) (names []string) {
	ir.Walk(plan, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			names = append(names, scan.Table.Name)
		}
	})
	return names
}

// nextPieces picks the newest times that any state lacks, since those are asked for most, and adds
// the states that can use the same read. Panes go first, as other states wait for them.
func (s *Maintainer) nextPieces(v *view) (pieces []piece) {
	var lead piece
	for _, state := range slices.Concat(v.states[len(v.added):], v.added) {
		p := piece{state, s.missing(v, state, 0, v.horizon())}
		if p.grid.Len > 0 &&
			(lead.state == nil || p.state.Kind == lead.state.Kind && p.grid.End() > lead.grid.End()) {
			lead = p
		}
	}
	if lead.state == nil {
		return nil
	}
	if lead.state.Feed == coverage.PushDown {
		n := min(lead.grid.Len, s.pieceSizeOf(v, lead.state).size(s.Now()))
		return []piece{{lead.state, lead.grid.Slice(lead.grid.Len-n, lead.grid.Len)}}
	}
	to, metrics := lead.grid.End(), metricsOf(lead.state)
	from := max(lead.grid.Start, to-s.span(v, lead.state))
	for i := range v.plan.States {
		p := piece{state: &v.plan.States[i]}
		if p.state.Kind == lead.state.Kind && p.state.Feed != coverage.PushDown &&
			slices.ContainsFunc(metricsOf(p.state), func(m string) bool { return slices.Contains(metrics, m) }) {
			if p.grid = s.missing(v, p.state, max(from, to-s.span(v, p.state)), to); p.grid.Len > 0 {
				pieces = append(pieces, p)
			}
		}
	}
	return pieces
}

// longestRest bounds the pause after a piece of backfill, or of comparing digests.
const longestRest = 2 * time.Second

// backfill fills one piece of what is missing: the past of a new state, or a gap.
func (s *Maintainer) backfill(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	began, forwarded := s.Now(), s.forwarded.Load()
	head, gap := s.nextGap(s.view.Load()) // heads go first, since cells can be computed from them
	var pieces []piece
	if head == nil {
		pieces = s.nextPieces(s.view.Load())
	}
	if head == nil && len(pieces) == 0 {
		if s.progress.waited && !s.progress.began.IsZero() {
			s.progress.waited, s.next.cycle = false, time.Time{}
		}
		s.logProgress(s.view.Load(), true)
		s.progress.ended = true
		s.next.backfill = s.next.cycle.Add(time.Nanosecond)
		return nil
	}
	var err error
	if head != nil {
		err = s.fillGap(ctx, head, gap)
	} else {
		err = s.fillPast(ctx, pieces)
	}
	if err != nil {
		return err
	}
	if !s.progress.ended {
		s.use.renew(s.Now())
	}
	s.logProgress(s.view.Load(), false)
	// Resting leaves the upstream room for its users, and more of it while they are asking.
	rest := s.Now().Sub(began)
	if s.forwarded.Load() == forwarded {
		rest /= 4
	}
	s.rested = s.Now().Add(min(rest, longestRest))
	s.next.backfill = s.rested
	return nil
}

// fillPast takes some of the digests that pieces lack or, if they lack none, computes them.
func (s *Maintainer) fillPast(ctx context.Context, pieces []piece) error {
	for _, p := range pieces {
		took, err := s.guard(ctx, p.state, history.Span{From: p.grid.Start, To: p.grid.End()})
		if prom.IsOutage(err) {
			return err
		}
		if err != nil {
			s.publish(func(v *view) {
				s.putOff(v, p, err)
				if !errors.Is(err, prom.ErrPartial) && v.cells[p.state.ID] != nil { // nothing would notice a change to them
					v.cells[p.state.ID] = v.cells[p.state.ID].Demote(p.grid.Start, p.grid.End(), store.Unguarded, store.Missing)
					v.routes = &routes{}
				}
			})
		}
		if took {
			return nil
		}
	}
	fill := s.pullPast
	if pieces[0].state.Feed == coverage.PushDown {
		fill = s.pushPast
	}
	f := s.newFeeding()
	if err := fill(ctx, f, pieces); err != nil {
		return err
	}
	s.commit(f.view)
	return nil
}

// pullPast computes pieces of pulled states from shared reads. It fails only in an outage.
func (s *Maintainer) pullPast(ctx context.Context, f *feeding, pieces []piece) error {
	for _, p := range pieces {
		f.eachRead(p.state, p.grid, func(n *ir.Sample, scan *ir.Scan, from, to int64) {
			if n.Range <= coverage.LongWindow || !n.Fn.Mergeable {
				f.raw.expect(need{scan, history.Span{From: from, To: to}})
			}
		})
	}
	for _, p := range pieces {
		err := f.fill(ctx, p.state, p.grid)
		if prom.IsOutage(s.Upstream.Isolate(ctx, err)) {
			return err
		}
		if (errors.Is(err, series.ErrTooLarge) || errors.Is(err, prom.ErrTooLarge)) && p.grid.Len > 1 {
			r := s.retries[p.state.ID]
			r.shrunk++
			s.retries[p.state.ID] = r
		} else if err != nil {
			s.putOff(f.view, p, err)
		}
	}
	return nil
}

// putOff leaves a gap for a while where a piece has failed. The upstream answers for a gap, with
// its own error if the query fails there.
func (s *Maintainer) putOff(v *view, p piece, err error) {
	const first, longest = 30 * time.Second, 30 * time.Minute
	if slices.Contains(v.added, p.state) {
		s.refuse(v, p.state)
		return
	}
	r := s.retries[p.state.ID]
	if r.before = p.grid.Start; !s.Now().Before(r.until) {
		r.until, r.rounds, r.skips = s.Now().Add(min(first<<min(r.rounds, 10), longest)), r.rounds+1, 0
	}
	if errors.Is(err, errTooHeavy) { // its neighbours are likely to be as well, and each may take long to fail
		r.before, r.skips = r.before-(1<<min(r.skips, 20)-1)*p.grid.Step, r.skips+1
	}
	s.retries[p.state.ID] = r
	s.note(v, p.state, err)
}

// filled returns how many of the instants that ought to be sealed are, and how many those are.
func (v *view) filled(s *planfile.State) (have, want int) {
	if v.heads[s.ID] != nil {
		want = int(v.samplesIn(v.wanted(s)))
		lacking := v.gaps(s)
		return want - int(v.samplesIn(lacking)) - len(lacking), want
	}
	cells := v.cells[s.ID]
	if cells == nil || v.asOf.IsZero() {
		return 0, 0
	}
	for _, span := range v.wanted(s).Within(history.Span{From: history.Always.From, To: cmp.Or(v.resting[s.ID], v.sealedFor(s))}) {
		for _, status := range cells.Statuses(cells.Grid(span.From, span.To)) {
			want++
			if status != store.Missing {
				have++
			}
		}
	}
	return have, want
}

func (s *Maintainer) logProgress(v *view, done bool) {
	const every = 2 * time.Second
	p, now := &s.progress, s.Now()
	if p.ended { // gaps come and go with use
		if done && !p.began.IsZero() {
			p.began = time.Time{}
			s.next.save = time.Time{}
		} else if !done {
			p.began = now
		}
		return
	}
	if !done && p.began.IsZero() {
		p.began = now
	}
	if done && p.began.IsZero() || !done && now.Sub(p.logged) < every {
		return
	}
	have, want := 0, 0
	for i := range v.plan.States {
		h, w := v.filled(&v.plan.States[i])
		have, want = have+h, want+w
	}
	p.logged = now
	if done {
		s.Log.Info("backfilled", "took", now.Sub(p.began).Round(time.Millisecond), "bytes", v.bytes(), "instants_missing", want-have)
		p.began, s.next.save = time.Time{}, time.Time{}
		return
	}
	s.Log.Info("backfilling", "percent", 100*have/max(want, 1))
}
