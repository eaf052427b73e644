package timeseries

import (
	"context"
	"time"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/ir"
)

// A cell is guarded if all its samples had a digest before they were read. This file takes those
// digests, and has them compared.

func (s *Maintainer) digestSource() history.Upstream {
	return history.Upstream{Client: s.Upstream, Profile: s.view.Load().profile, Now: s.Now()}
}

// guardedFor returns a state's newest instant that can be guarded.
func (v *view) guardedFor(s *planfile.State) int64 { return v.guarded - v.lookahead(s).Milliseconds() }

// isGuarded reports whether the samples of some instants of a state have digests.
func (s *Maintainer) isGuarded(v *view, state *planfile.State, instants history.Span) bool {
	for _, in := range v.inputs[state.ID] {
		if !s.ledger.Covers(in.scan, in.samplesOf(instants)) {
			return false
		}
	}
	return true
}

// guard makes one request for digests that some instants of a state lack, and reports whether any did.
func (s *Maintainer) guard(ctx context.Context, state *planfile.State, instants history.Span) (took bool, _ error) {
	for _, in := range s.view.Load().inputs[state.ID] {
		changes, took, err := s.ledger.Take(ctx, s.digestSource(), in.scan, in.samplesOf(instants))
		s.drop(changes)
		if took {
			return true, err
		}
	}
	return false, nil
}

// guardNewest takes the digests of what has been sealed since the last cycle. If the lateness was
// raised, it reopens what was sealed too early.
func (s *Maintainer) guardNewest(ctx context.Context, sealed int64) error {
	const clockJitter = 1000
	if sealed < s.ledger.UpTo()-clockJitter {
		span := s.ledger.Reopen(sealed)
		s.publish(func(v *view) {
			v.apply(change{affects: anyScan, span: span})
			v.guarded = s.ledger.UpTo()
		})
	}
	before := s.ledger.UpTo()
	changes, err := s.ledger.CatchUp(ctx, s.digestSource())
	s.drop(changes)
	if err != nil {
		return err
	}
	changes, err = s.ledger.Advance(ctx, s.digestSource(), sealed)
	s.drop(changes)
	s.publish(func(*view) {}) // with what is withheld now
	if s.ledger.UpTo() != before {
		s.trimLedger()
	}
	return err
}

// trimLedger forgets the digests of times that no state holds, or is to hold.
func (s *Maintainer) trimLedger() {
	v := s.view.Load()
	if v.asOf.IsZero() {
		return
	}
	oldest := map[ir.ID]int64{}
	for id, inputs := range v.inputs {
		state := v.state(id)
		first := v.oldest(state) - state.Spec.Delay.Milliseconds()
		if h := v.heads[id]; h != nil {
			first = min(first, h.From, v.wanted(state)[0].From)
		}
		if cells := v.cells[id]; cells != nil {
			first = min(first, cells.First())
		}
		for _, in := range inputs {
			if known, ok := oldest[in.scan.ID()]; !ok || first-in.back < known {
				oldest[in.scan.ID()] = first - in.back
			}
		}
	}
	s.ledger.Trim(oldest)
}

// check compares some digests with the upstream's.
func (s *Maintainer) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	began := s.Now()
	doubted := s.ledger.Doubts()
	changes, err := s.ledger.Check(ctx, s.digestSource(), s.Now)
	s.drop(changes)
	rest := s.Now().Sub(began)
	if s.view.Load().waitsForDigests() { // requests are being forwarded for it
		rest /= 8
	}
	if doubted || s.ledger.Doubts() {
		s.publish(func(*view) {}) // with what is withheld now
	}
	s.next.check = later(s.ledger.Due(), s.Now().Add(min(rest, longestRest)))
	if err != nil && !prom.IsOutage(err) {
		s.Log.Warn("cannot compare the upstream's history with what was read of it", "error", err)
		return nil
	}
	return err
}

// readSigns looks for signs that the upstream's history or configuration has changed.
func (s *Maintainer) readSigns(ctx context.Context) error {
	const withoutSigns = time.Minute
	news := s.ledger.ReadSigns(ctx, s.digestSource())
	s.next.signs = s.Now().Add(history.SignsEvery)
	if !news.Signs && s.failures == 0 {
		s.next.signs = s.Now().Add(withoutSigns)
	}
	if news.Reloaded {
		s.next.probe = time.Time{}
		clear(s.ruleLateness)
	}
	if news.Rewritten {
		s.Recheck()
	}
	s.next.check = earlier(s.next.check, s.ledger.Due())
	return nil
}
