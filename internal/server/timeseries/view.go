package timeseries

import (
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// view is everything that a request reads. It does not change once it is published.
type view struct {
	dialect int          // counts those that the upstream has had; 0 until it has been probed
	profile prom.Profile // as last probed
	plan    *planner.Plan
	timing  planner.Timing
	lag     time.Duration // by which the upstream's clock is behind ours
	routes  *routes
	memo    *series.Memo
	scratch *store.Scratch // only in one request's own copy

	settledAt, replanAt time.Time // as in [Standing]

	// added are the states that requests have left, and states are those and then the plan's.
	// They are replaced together with the next two, and never changed.
	added, states []*planfile.State
	inputs        map[string][]input           // by state
	headsOf       map[string][]*planfile.State // by metric

	wishes  map[string][]wish    // by state
	refused map[string]time.Time // by metric or state: until when its wishes are turned down
	// refilled counts, by metric, how often sealed samples were read into a head.
	refilled map[string]int64
	reads    *reads // that requests share

	listings map[prom.Listing]listed // replaced, and never changed

	restingMetrics map[string]bool
	resting        map[string]int64 // by state: the newest instant that was guarded when it began to rest

	asOf       time.Time               // when the last feed cycle began
	guarded    int64                   // the newest time that had a digest then
	withheld   map[string]history.Span // by state: the instants that wait for their digests to be compared
	cells      map[string]*store.Cells
	heads      map[string]*store.Head
	faults     map[string]string // by state: why it could not be fed
	evicted    map[string]bool
	used       int64                // the bytes of cells and heads
	distrusted map[string]time.Time // by query: until when it is forwarded
	trouble    string               // why the upstream cannot be read
}

// newView returns a view without a plan.
func newView(dialect int, profile prom.Profile, memo *series.Memo) *view {
	return &view{
		dialect: dialect, profile: profile, memo: memo, routes: &routes{}, withheld: map[string]history.Span{},
		cells: map[string]*store.Cells{}, heads: map[string]*store.Head{}, faults: map[string]string{},
		wishes: map[string][]wish{}, refused: map[string]time.Time{}, refilled: map[string]int64{}, reads: newSharedReads(),
		evicted: map[string]bool{}, distrusted: map[string]time.Time{},
	}
}

func (v *view) clone() *view {
	c := *v
	c.withheld = maps.Clone(v.withheld)
	c.wishes = maps.Clone(v.wishes)
	c.refused = maps.Clone(v.refused)
	c.refilled = maps.Clone(v.refilled)
	c.cells = maps.Clone(v.cells)
	c.heads = maps.Clone(v.heads)
	c.faults = maps.Clone(v.faults)
	c.evicted = maps.Clone(v.evicted)
	c.distrusted = maps.Clone(v.distrusted)
	return &c
}

// state returns the planned or added state with an id, or nil.
func (v *view) state(id string) *planfile.State {
	if i := slices.IndexFunc(v.added, func(s *planfile.State) bool { return s.ID == id }); i >= 0 {
		return v.added[i]
	}
	return v.plan.Router().State(id)
}

// forgetAnswers drops all that was made from samples or cells that may have changed.
func (v *view) forgetAnswers() {
	v.routes = &routes{}
	v.forgetUnguarded()
}

// forgetUnguarded drops what no digest stands for.
func (v *view) forgetUnguarded() {
	v.reads = newSharedReads()
	v.listings = nil
}

func (v *view) withScratch() *view {
	own := *v
	own.scratch = new(store.Scratch)
	return &own
}

// fresh reports whether what is provisional may be served at a time.
func (v *view) fresh(now time.Time) bool {
	return v.timing.Staleness > 0 && now.Sub(v.asOf) <= v.timing.Staleness
}

// sealedUpTo returns the time up to which the samples that the last cycle saw are final.
func (v *view) sealedUpTo() int64 { return v.asOf.Add(-v.lag - v.timing.Lateness).UnixMilli() }

// horizon returns the newest instant that may be asked for before the last cycle goes stale.
func (v *view) horizon() int64 { return v.asOf.Add(v.timing.Staleness).UnixMilli() }

// oldest returns the first instant that a state is kept for.
func (v *view) oldest(s *planfile.State) int64 {
	oldest := v.asOf.Add(-v.timing.Reach(s)).UnixMilli()
	for _, w := range v.wishes[s.ID] {
		oldest = min(oldest, w.From)
	}
	return oldest
}

// Cells implements [series.States].
func (v *view) Cells(state string, grid series.Grid, keep series.Keep) (series.Vector, error) {
	if c := v.cells[state]; c != nil {
		return c.ReadIn(v.scratch, grid, keep)
	}
	return series.Vector{}, store.ErrGap
}

func (v *view) paneGrid(state string, from, to int64) (series.Grid, error) {
	if c := v.cells[state]; c != nil && !v.isWithheld(state, from, to) {
		return c.PaneGrid(from, to, 2*v.timing.Unsealed().Milliseconds()+history.SliceWidth)
	}
	return series.Grid{}, store.ErrGap
}

// Panes implements [series.States].
func (v *view) Panes(state string, from, to int64, keep series.Keep) (series.Panes, error) {
	grid, err := v.paneGrid(state, from, to)
	scan, ok := v.plan.Router().State(state).Spec.Def.(*ir.Scan)
	if err != nil || !ok {
		return series.Panes{}, store.ErrGap
	}
	return series.Panes{Table: scan.Table, Grid: grid, Series: v.cells[state].ReadPanes(grid, keep)}, nil
}

// usable implements [routing.Usable].
func (v *view) usable(s *planfile.State, assumes []coverage.Assumption) bool {
	c := v.cells[s.ID]
	if c == nil {
		return s.Kind == coverage.Head && !v.evicted[s.ID]
	}
	for _, a := range assumes {
		if keep, err := series.Keeper(a.Condition); err != nil || !c.AllObserved(a.Metric, a.Label, keep) {
			return false
		}
	}
	return true
}

func (v *view) bytes() (total int64) {
	for _, c := range v.cells {
		total += c.Bytes()
	}
	for _, h := range v.heads {
		total += h.Bytes
	}
	return total
}
