package planner

import (
	"cmp"
	"time"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

// Timing is how states follow the upstream.
type Timing struct {
	Staleness time.Duration // how old the newest points may be
	Lateness  time.Duration // how late a sample may arrive
}

// TimingOf returns a workload's timing in front of an upstream.
func TimingOf(w *workload.Workload, u Upstream) Timing {
	return Timing{orDefault(w.Staleness, DefaultStaleness), max(orDefault(w.Lateness, u.Lateness), u.LeastLateness)}
}

// Timing returns the timing that a plan is served with: the workload's, or else what the plan, which
// may be nil, was made with.
func (p *Plan) Timing(w workload.Workload, u Upstream) Timing {
	if p != nil {
		w.Staleness, w.Lateness = cmp.Or(w.Staleness, (*time.Duration)(p.Staleness)), cmp.Or(w.Lateness, (*time.Duration)(p.Lateness))
	}
	return TimingOf(&w, u)
}

// Cycle returns how often states are fed. What is left of the staleness is for the feeding itself.
func (t Timing) Cycle() time.Duration {
	return min(max(cmp.Or(t.Staleness, DefaultStaleness)*3/5, 250*time.Millisecond), time.Minute)
}

// Unsealed returns the stretch of time that each cycle reads and computes.
func (t Timing) Unsealed() time.Duration { return t.Cycle() + t.Lateness + t.Staleness }

// Reach returns how far back a state is kept: a little more than it promises, since a range's start
// is floored to its step and a page takes a moment to ask.
func (t Timing) Reach(s *planfile.State) time.Duration {
	return s.Spec.Retention + s.Spec.Step + t.Unsealed()
}
