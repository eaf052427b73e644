package stage3

import (
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
)

// Verdict is the fate of a candidate that could answer some of a query.
type Verdict struct {
	State         *coverage.State
	Chosen        bool
	Cost          float64 // of the query, if it is answered through this state
	Upkeep, Bytes float64 // with what it needs
	Loss
}

// Loss says why states were not built.
type Loss struct {
	Reason     string
	OverBudget bool // they would pay, but do not fit
}

// maxVerdicts bounds the candidates that are explained for one query, and maxVerdictEffort the
// work of explaining them all.
const (
	maxVerdicts      = 12
	maxVerdictEffort = 2_000_000
)

// verdicts says, for each demand, why each state that it could have used is or is not built.
// It also counts those that it leaves out.
func (s *solution) verdicts() (all [][]Verdict, leftOut []int) {
	all, leftOut = make([][]Verdict, len(s.demands)), make([]int, len(s.demands))
	limit := s.effort + maxVerdictEffort
	for _, chosen := range []bool{true, false} {
		for i, f := range s.facilities {
			if f.state == nil || s.open[i] != chosen || len(f.users) == 0 {
				continue
			}
			explained := chosen || s.effort <= limit
			var v Verdict
			if explained {
				v = s.verdict(i)
			}
			for _, d := range f.users {
				switch {
				case f.state.Kind == coverage.Head && !f.state.ForRanges && !s.demands[d].instant: // it only feeds other states
				case explained && len(all[d]) < maxVerdicts:
					all[d] = append(all[d], s.verdictFor(v, d, i))
				default:
					leftOut[d]++
				}
			}
		}
	}
	return all, leftOut
}

// verdictFor completes a verdict with what the state means for one demand.
func (s *solution) verdictFor(v Verdict, demand, facility int) Verdict {
	closure := s.facilities[facility].closure
	root := s.demands[demand].goal
	v.Cost = s.costThrough(root, facility, func(f int) float64 {
		if slices.Contains(closure, f) {
			return 0
		}
		return s.price(f)
	})
	if v.Chosen && slices.Contains(s.uses[demand], facility) {
		return v
	}
	planned := s.costs[demand]
	switch {
	case v.Cost == never:
		v.Cost = min(s.costThrough(root, facility, func(int) float64 { return 0 }), root.alternatives[0].cost)
		v.Reason = fmt.Sprintf("it answers only a part, and the other parts have no state; its own upkeep is %s a second", FormatSeconds(v.Upkeep))
	case v.Cost > planned && FormatSeconds(v.Cost) != FormatSeconds(planned):
		v.Reason = fmt.Sprintf("it would answer in %s, against %s", FormatSeconds(v.Cost), FormatSeconds(planned))
	case v.Reason == "":
		v.Reason = s.whyNoBetter(v, demand)
	}
	if v.Chosen {
		v.Chosen = false
		v.Reason = "it is built for other queries, ranges or steps; for this one, " + v.Reason
	}
	return v
}

// whyNoBetter names the figure on which a state lost that would answer a demand as soon as the plan does.
func (s *solution) whyNoBetter(v Verdict, demand int) string {
	upkeep, bytes := s.priceOf(s.uses[demand])
	same := "it would answer no sooner than " + FormatSeconds(s.costs[demand])
	switch {
	case v.Chosen:
		return same
	case v.Upkeep > upkeep && FormatSeconds(v.Upkeep) != FormatSeconds(upkeep):
		return fmt.Sprintf("%s, and its upkeep is %s a second, against %s", same, FormatSeconds(v.Upkeep), FormatSeconds(upkeep))
	case v.Bytes > bytes:
		return fmt.Sprintf("%s, and takes %s, against %s", same, FormatBytes(v.Bytes), FormatBytes(bytes))
	}
	return fmt.Sprintf("%s, and would add up to %s a second of upkeep to the states that are built", same, FormatSeconds(v.Upkeep))
}

func (p *problem) priceOf(facilities []int) (upkeep, bytes float64) {
	for _, f := range facilities {
		upkeep += p.facilities[f].upkeep
		bytes += p.facilities[f].bytes
	}
	return upkeep, bytes
}

// costThrough returns a goal's least cost by the ways that use one facility.
func (p *problem) costThrough(root *goal, facility int, price func(int) float64) float64 {
	p.stamp++
	known := map[*goal]float64{}
	var through func(g *goal) float64
	through = func(g *goal) float64 {
		least, ok := known[g]
		if ok {
			return least
		}
		least = never
		p.effort += len(g.alternatives)
		for i := range g.alternatives {
			w := &g.alternatives[i]
			detour := never // what using the facility adds to this way
			if slices.Contains(w.facilities, facility) {
				detour = 0
			} else if len(w.parts) == 0 {
				continue
			}
			total := w.cost
			for _, f := range w.facilities {
				total += price(f)
			}
			for _, part := range w.parts {
				cost := p.evaluate(part, price)
				total += cost
				if cost < never {
					detour = min(detour, through(part)-cost)
				}
			}
			least = min(least, total+detour)
		}
		known[g] = least
		return least
	}
	return through(root)
}

func (s *solution) verdict(facility int) Verdict {
	f := &s.facilities[facility]
	v := Verdict{State: f.state, Chosen: s.open[facility]}
	v.Upkeep, v.Bytes = s.priceOf(f.closure)
	if v.Chosen {
		return v
	}
	total := s.total
	defer s.mark()()
	s.change(f.closure, true)
	if s.open[facility] { // otherwise no query would use it, and each has its own reason
		v.Loss = s.lossSince(total)
	}
	return v
}

// lossSince says why the states that were just opened on trial are not in the plan, which has this total.
func (s *solution) lossSince(total float64) Loss {
	switch {
	case s.total < total && s.bytes > s.budget:
		reason := fmt.Sprintf("it would take the states to %s, over the budget of %s", FormatBytes(s.bytes), FormatBytes(s.budget))
		return Loss{Reason: reason, OverBudget: true}
	case s.total < total:
		return Loss{Reason: fmt.Sprintf("its upkeep would cost nearly what it saves: the gain is %s a second", FormatSeconds(total-s.total))}
	}
	return Loss{Reason: fmt.Sprintf("its upkeep would cost %s a second more than it saves", FormatSeconds(s.total-total))}
}

// losses says, for each reported query that has no state, why the states of its best way were not built.
// They are tried together, since a ratio's two halves may each be worthless alone.
func (s *solution) losses(queries []Query, demands []int) map[int]Loss {
	losses := map[int]Loss{}
	limit := s.effort + maxVerdictEffort
	for i, d := range demands {
		_, known := losses[d]
		if queries[i].Reported && !known && len(s.uses[d]) == 0 && s.effort <= limit {
			losses[d] = s.lossOfBestWay(d)
		}
	}
	return losses
}

func (s *solution) lossOfBestWay(demand int) Loss {
	d := &s.demands[demand]
	shareOfUpkeep := func(facility int) float64 {
		f := &s.facilities[facility]
		return f.upkeep / d.frequency / float64(len(f.users))
	}
	s.cost(d.goal, shareOfUpkeep)
	if len(used(d.goal)) == 0 {
		s.cost(d.goal, func(int) float64 { return 0 })
	}
	bundle := used(d.goal)
	total := s.total
	defer s.mark()()
	s.change(bundle, true)
	if len(s.uses[demand]) == 0 {
		return Loss{}
	}
	return s.lossSince(total)
}

// FormatSeconds returns a time with three digits.
func FormatSeconds(seconds float64) string {
	unit := time.Duration(1)
	d := time.Duration(seconds * 1e9)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
