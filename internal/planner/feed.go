package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
)

// only returns the one feed that PromQL states may have, or the empty one if they may have either.
func (s *Planner) only() coverage.Feed {
	if s.Feed == "" && s.Upstream.NoPull != "" {
		return coverage.PushDown
	}
	return s.Feed
}

// whyNoPromQLStates says why no PromQL state can be fed, if so.
func (s *Planner) whyNoPromQLStates() string {
	if s.Upstream.NoStates == "" && s.Upstream.NoPull != "" && s.Feed == coverage.Pull {
		return s.Upstream.NoPull + ", which rules out --feed pull"
	}
	return s.Upstream.NoStates
}

func (s *Planner) canFeed(state *coverage.State) bool {
	return state.Kind == coverage.Table || s.whyNoPromQLStates() == "" && (s.only() != coverage.PushDown || state.Pushable())
}

// fitFeeds gives a loaded plan's states the feeds that the setting allows, and drops those that can have none.
func (s *Planner) fitFeeds(p *Plan) error {
	why, kept := s.whyNoPromQLStates(), p.States[:0]
	var dropped []string
	for _, state := range p.States {
		if state.Kind == coverage.Table {
			kept = append(kept, state)
			continue
		}
		pushable := state.Kind == coverage.Steps && state.Sketch == nil && len(state.Observed) == 0
		switch state.Feed = cmp.Or(state.Feed, coverage.Pull); {
		case state.Feed != coverage.Pull && (state.Feed != coverage.PushDown || !pushable):
			return fmt.Errorf("the state %q cannot have the feed %q", state.Definition, state.Feed)
		case why == "" && s.Feed == coverage.Pull && state.Feed == coverage.PushDown:
			return errors.New("it has push-down states, and lacks the heads that --feed pull needs for them; plan again with --feed pull")
		case s.Upstream.Syntax.MetricsQL && pushable:
			_, err := s.definition(&state, s.lowerText(textOf(&state)))
			pushable = err == nil
		}
		if why != "" || s.only() == coverage.PushDown && !pushable {
			dropped, p.Bytes = append(dropped, state.ID), p.Bytes-state.Bytes
			continue
		}
		state.Feed = cmp.Or(s.only(), state.Feed)
		kept = append(kept, state)
	}
	if p.States = kept; len(dropped) == 0 {
		return nil
	}
	why = cmp.Or(why, "push-down cannot feed them")
	p.Notes = append(p.Notes, fmt.Sprintf("%d of its PromQL states are not built: %s.", len(dropped), why))
	for i := range p.Queries {
		if q := &p.Queries[i]; slices.ContainsFunc(q.States, func(id string) bool { return slices.Contains(dropped, id) }) {
			q.Source, q.States, q.Reason = planfile.FromUpstream, []string{}, "its states are not built: "+why
			q.Seconds, q.SpeedUp = q.BaselineSeconds, 1
		}
	}
	return nil
}

// Pulls reports whether samples may be read from the upstream, and computed on here.
func (s *Planner) Pulls() bool { return s.only() != coverage.PushDown && s.Upstream.NoPull == "" }

// OnlyPushes reports whether states can be fed, but only by push-down.
func (s *Planner) OnlyPushes() bool {
	return s.only() == coverage.PushDown && s.whyNoPromQLStates() == ""
}
