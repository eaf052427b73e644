package timeseries

import (
	"context"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
)

// measured is how late a rule's samples were found to arrive.
type measured struct {
	lateness time.Duration
	until    time.Time // when it is measured again
}

// timingOf returns the timing of a view's plan, with what has been measured of the upstream.
func (s *Maintainer) timingOf(v *view) planner.Timing {
	profile := v.profile
	for _, m := range s.ruleLateness {
		profile.Lateness = max(profile.Lateness, m.lateness)
	}
	timing := v.plan.Timing(*s.Workload, profile.ForPlanner("", ""))
	timing.Lateness = max(timing.Lateness, s.ledger.Lateness())
	return timing
}

// measureLateness finds how late the rules are whose metrics the states read.
func (s *Maintainer) measureLateness(ctx context.Context) error {
	const again, againIfAbsent = 10 * time.Minute, time.Minute
	v := s.view.Load()
	for _, inputs := range v.inputs {
		for _, in := range inputs {
			metric := in.scan.Table.Name
			before := s.ruleLateness[metric]
			if _, recorded := v.profile.Recorded[metric]; !recorded || s.Now().Before(before.until) {
				continue
			}
			lateness, found, err := s.Upstream.RuleLateness(ctx, v.profile, metric, s.Now().Add(-v.lag))
			if prom.IsOutage(s.Upstream.Isolate(ctx, err)) {
				return err
			}
			if !found {
				s.ruleLateness[metric] = measured{before.lateness, s.Now().Add(againIfAbsent)}
				continue
			}
			if lateness > before.lateness/2 { // it varies by an interval, and each rise reopens instants
				lateness = max(lateness, before.lateness)
			}
			s.ruleLateness[metric] = measured{lateness, s.Now().Add(again)}
		}
	}
	if timing := s.timingOf(v); timing != v.timing {
		s.Log.Info("samples arrive at another delay than was thought", "lateness", timing.Lateness)
		s.publish(func(v *view) { v.timing = timing })
	}
	return nil
}
