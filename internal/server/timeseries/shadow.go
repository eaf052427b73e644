package timeseries

import (
	"context"

	"github.com/asapd/asapd/internal/planner/routing"
)

// Rehearse makes the answer that a request would get outside shadow mode, if what is held suffices for it.
// Otherwise the answer's source is the upstream, which is not made to do a request's work twice.
func (s *Maintainer) Rehearse(ctx context.Context, r Request) Answer {
	r.rehearsal = true
	return s.Answer(ctx, r)
}

// fromWhatIsHeld is a rehearsal's way to answer a request that its planned states do not.
func (a *answering) fromWhatIsHeld(ctx context.Context, c *compiled, planned stretch) (Answer, error) {
	if c.overSamples != nil {
		if held := a.stretchOf(c.overSamples); held.isWhole() {
			return a.fromStates(ctx, c.overSamples, held)
		}
	}
	return forward(a.whyNotPlanned(c, planned)), nil
}

// inShadow is the answer to every request in shadow mode.
func (s *Maintainer) inShadow(r Request, c *compiled) Answer {
	if c.Plan == nil {
		return forward(c.why())
	}
	s.audits.offer(r)
	return forward(because(routing.Shadow, "asapd is in shadow mode; without it, the source would be "+c.Source))
}
