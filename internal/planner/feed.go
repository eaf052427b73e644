package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
)

const notVerbatim = "the upstream evaluates MetricsQL, so only a state that holds the whole query, on the same grid, can answer it"

// CountWith makes a setting take its statistics from an upstream.
func (s *Setting) CountWith(client *prom.Client, now func() time.Time) {
	const patience = 2 * time.Minute
	s.Series = func(ctx context.Context, selector string, past time.Duration) ([]labelset.Set, error) {
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		sets, err := client.Series(limited, selector, now().Add(-past).UnixMilli(), now().UnixMilli())
		return sets, client.Isolate(ctx, err)
	}
	s.Ask = func(ctx context.Context, query string) (series.Vector, error) {
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		result, err := client.Query(limited, query, series.Instant(now().Unix()*1000)) // older VictoriaMetrics rounds a fraction
		return result.Vector, client.Isolate(ctx, err)
	}
}

// whyNoPull says why nothing can be computed from this upstream's samples, if so.
func (s *Setting) whyNoPull() string {
	if !s.Profile.RemoteRead {
		return cmp.Or(s.Profile.Foreign, "the upstream has no remote read")
	}
	return s.Profile.Foreign
}

// only returns the one feed that PromQL states may have, or the empty one if they may have either.
func (s *Setting) only() coverage.Feed {
	if s.Feed == "" && s.whyNoPull() != "" {
		return coverage.PushDown
	}
	return s.Feed
}

// whyNoPromQLStates says why no PromQL state can be fed, if so.
func (s *Setting) whyNoPromQLStates() string {
	switch why := s.whyNoPull(); {
	case s.Profile.Foreign != "" && !s.Profile.Pushable:
		return why
	case why != "" && s.Feed == coverage.Pull:
		return why + ", which rules out --feed pull"
	}
	return ""
}

func (s *Setting) canFeed(state *coverage.State) bool {
	return state.Kind == coverage.Table || s.whyNoPromQLStates() == "" && (s.only() != coverage.PushDown || state.Pushable())
}

// fitFeeds gives a loaded plan's states the feeds that the setting allows, and drops those that can have none.
func (s *Setting) fitFeeds(p *Plan) error {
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
		case s.Profile.Syntax.MetricsQL && pushable:
			_, err := definition(&state, s.lowerText(textOf(&state)))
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
			q.Source, q.States, q.Reason = FromUpstream, []string{}, "its states are not built: "+why
			q.Seconds, q.SpeedUp = q.BaselineSeconds, 1
		}
	}
	return nil
}
