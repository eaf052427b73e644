package timeseries

import (
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
	"github.com/asapd/asapd/ir"
)

// input is a scan that a state reads: for an instant t, its samples in [t-back, t+ahead].
type input struct {
	scan        *ir.Scan
	back, ahead int64
}

// samplesOf returns the times that some instants read.
func (in input) samplesOf(instants history.Span) history.Span {
	return history.Span{From: instants.From - in.back, To: instants.To + in.ahead}
}

// readers returns the instants that read some times.
func (in input) readers(samples history.Span) history.Span {
	return history.Span{From: samples.From - in.ahead, To: samples.To + in.back}
}

func (v *view) inputsOf(s *planfile.State) (inputs []input) {
	if scan, ok := s.Spec.Def.(*ir.Scan); ok { // a head, or panes
		return []input{{scan: scan, back: max(s.Spec.Step.Milliseconds()-1, 0)}}
	}
	var before int64
	if v.profile.Syntax.MetricsQL { // it also reads the sample before a window
		before = (v.profile.Semantics.Lookback + s.Spec.Step).Milliseconds()
	}
	v.eachRead(s, series.Instant(0), func(_ *ir.Sample, scan *ir.Scan, from, to int64) {
		inputs = append(inputs, input{scan: scan, back: before - from, ahead: to})
	})
	return inputs
}

// change is news that the upstream's samples are no longer those that were read.
type change struct {
	affects func(*ir.Scan) bool
	span    history.Span
	// unplaced says that only the digests can tell where the change is.
	unplaced bool
}

func anyScan(*ir.Scan) bool { return true }

// reported is the changes that callers have reported since the present piece of work began. That
// work may have read what they replaced, so they are applied again to whatever it publishes.
type reported struct {
	mu      sync.Mutex // also orders the publishing of views
	changes []change
}

// Invalidate forgets what is held of some metrics over a span. No answer after it returns uses any
// of that. Selectors without a metric's name are taken to read them all.
func (s *Maintainer) Invalidate(metrics func(name string) bool, span history.Span) {
	s.report(change{span: span, affects: func(scan *ir.Scan) bool { return scan.Table.Name == "" || metrics(scan.Table.Name) }})
}

// Recheck is [Maintainer.Invalidate] for a change whose place is not known. Nothing is served until
// its digests have been compared.
func (s *Maintainer) Recheck() {
	s.report(change{affects: anyScan, span: history.Always, unplaced: true})
}

func (s *Maintainer) report(c change) {
	const mostChanges = 1000
	if c.span.Empty() {
		return
	}
	s.reported.mu.Lock()
	defer s.reported.mu.Unlock()
	v := s.view.Load().clone()
	v.apply(c)
	s.view.Store(v)
	s.reported.changes = append(s.reported.changes, c)
	if len(s.reported.changes) > mostChanges {
		s.reported.changes = merge(s.reported.changes)
	}
	s.nudge()
}

// merge returns at most two changes that cover some.
func merge(changes []change) (merged []change) {
	for _, c := range changes {
		i := slices.IndexFunc(merged, func(m change) bool { return m.unplaced == c.unplaced })
		if i < 0 {
			merged = append(merged, change{affects: anyScan, span: c.span, unplaced: c.unplaced})
		} else {
			merged[i].span = merged[i].span.Hull(c.span)
		}
	}
	return merged
}

// takeReported hands the reported changes to the ledger, before a piece of work begins.
func (s *Maintainer) takeReported() {
	s.reported.mu.Lock()
	changes := s.reported.changes
	s.reported.changes = nil
	s.reported.mu.Unlock()
	for _, c := range changes {
		if c.unplaced {
			s.ledger.Withhold(c.span, s.Now())
		} else {
			s.ledger.Suspect(c.affects, c.span, s.Now())
		}
		if c.span.From <= s.view.Load().sealedUpTo() { // what is newer is left to the next cycle, or steady writes would never let it rest
			s.refill()
		}
	}
}

// refill makes the work due that reads what was dropped, and removes that from the disk.
func (s *Maintainer) refill() {
	const afterComparing = 200 * time.Millisecond // a cycle cannot use a head that is withheld
	s.next.cycle = earlier(s.next.cycle, s.Now().Add(afterComparing))
	s.next.check = time.Time{}
	s.next.backfill = s.rested
	s.next.save = time.Time{}
}

// drop forgets what was read from the blocks whose digests differ.
func (s *Maintainer) drop(changes []history.Change) {
	if len(changes) == 0 {
		return
	}
	first := changes[0]
	s.Log.Info("the upstream's history has changed; those times are read again", "selector", promql.Selector(first.Scan),
		"from", time.UnixMilli(first.From).UTC(), "to", time.UnixMilli(first.To).UTC(), "other_changes", len(changes)-1)
	s.counters.changes.Add(float64(len(changes)))
	s.publish(func(v *view) {
		for _, c := range changes {
			v.apply(change{span: c.Span, affects: func(scan *ir.Scan) bool { return s.ledger.Watches(c, scan) }})
		}
	})
	s.refill()
}

// dropAll empties every state.
func (s *Maintainer) dropAll() {
	s.ledger.Clear()
	s.publish(func(v *view) {
		clear(v.heads)
		for id := range v.cells {
			v.cells[id] = emptyCells(v.state(id))
		}
		v.forgetAnswers()
	})
	clear(s.retries)
	s.refill()
	s.disk.planSaved = false
	s.save() // or a restart would bring them back
}

// apply drops what a view has read from the changed samples.
func (v *view) apply(c change) {
	if v.plan == nil {
		return
	}
	v.forgetUnguarded()
	touched := false
	for id, inputs := range v.inputs {
		for _, in := range inputs {
			if !c.affects(in.scan) {
				continue
			}
			touched = true
			if c.unplaced {
				v.dropUnguarded(id)
				v.withheld[id] = history.Always
			} else {
				v.dropInstants(id, in.readers(c.span))
			}
		}
	}
	if touched {
		v.routes = &routes{}
	}
}

func (v *view) dropInstants(id string, span history.Span) {
	if cells := v.cells[id]; cells != nil {
		v.cells[id] = cells.Without(span.From, span.To)
	}
	if h := v.heads[id]; h != nil && span.Meets(history.Span{From: h.From, To: h.To}) {
		v.heads[id] = h.Without(span)
	}
}

// dropUnguarded drops what no digest can vouch for.
func (v *view) dropUnguarded(id string) {
	if cells := v.cells[id]; cells != nil {
		v.cells[id] = cells.Demote(history.Always.From, history.Always.To, store.Unguarded, store.Missing)
	}
	if h := v.heads[id]; h != nil {
		v.heads[id] = h.Before(h.Sealed + 1)
	}
}

// withhold marks the instants that read what the ledger has in doubt.
func (s *Maintainer) withhold(v *view) {
	clear(v.withheld)
	for id, inputs := range v.inputs {
		for _, in := range inputs {
			samples := s.ledger.Withheld(in.scan, s.Now())
			if samples.Empty() {
				continue
			}
			instants := in.readers(samples)
			if known, ok := v.withheld[id]; ok {
				instants = instants.Hull(known)
			}
			v.withheld[id] = instants
		}
	}
}

// isWithheld reports whether some of a state's instants in [from, to] wait for a comparison.
func (v *view) isWithheld(id string, from, to int64) bool {
	span, ok := v.withheld[id]
	return ok && span.Meets(history.Span{From: from, To: to})
}

// waitsForDigests reports whether a state that does not rest has instants withheld.
func (v *view) waitsForDigests() bool {
	for id := range v.withheld {
		if v.resting[id] == 0 {
			return true
		}
	}
	return false
}

// follow lists a view's states, and makes the ledger watch what they read.
func (s *Maintainer) follow(v *view) {
	var all []history.Input
	v.inputs = map[string][]input{}
	v.headsOf = map[string][]*planfile.State{}
	v.states = slices.Clone(v.added)
	for i := range v.plan.States {
		if v.plan.States[i].Kind != coverage.Table {
			v.states = append(v.states, &v.plan.States[i])
		}
	}
	var metrics []string
	for _, state := range v.states {
		if scan, ok := state.Spec.Def.(*ir.Scan); ok && state.Kind == coverage.Head {
			v.headsOf[scan.Table.Name] = append(v.headsOf[scan.Table.Name], state)
		}
		metrics = append(metrics, metricsOf(state)...)
		v.inputs[state.ID] = v.inputsOf(state)
		for _, in := range v.inputs[state.ID] {
			all = append(all, history.Input{Scan: in.scan, Samples: state.RawSeries * history.BlockWidth / max(v.profile.ScrapeInterval.Milliseconds(), 1)})
		}
	}
	s.ledger.Follow(all)
	s.use.follow(metrics, s.Now())
}
