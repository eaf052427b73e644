package stage3

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// solution is a set of open facilities, with what follows from it. Only facilities that some
// demand's best way uses are ever left open, so closing needs no move of its own.
type solution struct {
	*problem
	open  []bool
	costs []float64 // by demand
	uses  [][]int   // by demand
	count []int     // by facility: the demands that use it
	total float64
	bytes float64
	limit int      // the effort at which the local search gives up
	undo  []func() // takes the changes since the last mark back
}

func newSolution(p *problem) *solution {
	s := &solution{
		problem: p, limit: math.MaxInt, open: make([]bool, len(p.facilities)), count: make([]int, len(p.facilities)),
		costs: make([]float64, len(p.demands)), uses: make([][]int, len(p.demands)),
	}
	for d := range p.demands {
		s.costs[d] = p.cost(p.demands[d].goal, s.price)
		s.total += p.demands[d].frequency * s.costs[d]
	}
	return s
}

func (s *solution) price(facility int) float64 {
	if facility < len(s.open) && s.open[facility] { // pricing a candidate may meet a head that the search did not
		return 0
	}
	return never
}

func (s *solution) set(facility int, open bool) {
	if s.open[facility] == open {
		return
	}
	f, sign := &s.facilities[facility], 1.0
	if !open {
		sign = -1
	}
	s.open[facility], s.total, s.bytes = open, s.total+sign*f.upkeep, s.bytes+sign*f.bytes
	s.undo = append(s.undo, func() { s.open[facility] = !open })
}

// mark returns a function that takes back all that is changed from now on.
func (s *solution) mark() (restore func()) {
	n, total, bytes := len(s.undo), s.total, s.bytes
	return func() {
		for _, undo := range slices.Backward(s.undo[n:]) {
			undo()
		}
		s.undo, s.total, s.bytes = s.undo[:n], total, bytes
	}
}

func (s *solution) tally(facilities []int, by int) {
	for _, f := range facilities {
		s.count[f] += by
	}
}

// change opens or closes facilities, lets their users choose again, and closes what is left unused.
func (s *solution) change(facilities []int, open bool) {
	var demands []int
	touched := slices.Clone(facilities)
	for _, f := range facilities {
		switch {
		case s.open[f] == open:
		case open: // a state is open only with all that it needs, so a new way starts at a new state
			demands = append(demands, s.facilities[f].readers...)
		default:
			demands = append(demands, s.facilities[f].users...)
		}
		s.set(f, open)
	}
	slices.Sort(demands)
	for _, d := range slices.Compact(demands) {
		if !open && !slices.ContainsFunc(s.uses[d], func(f int) bool { return !s.open[f] }) {
			continue
		}
		before, beforeUses := s.costs[d], s.uses[d]
		cost := s.cost(s.demands[d].goal, s.price)
		if open && cost >= before {
			continue
		}
		uses := used(s.demands[d].goal)
		s.tally(beforeUses, -1)
		s.tally(uses, 1)
		s.costs[d], s.uses[d], s.total = cost, uses, s.total+s.demands[d].frequency*(cost-before)
		touched = append(touched, beforeUses...)
		s.undo = append(s.undo, func() {
			s.tally(uses, -1)
			s.tally(beforeUses, 1)
			s.costs[d], s.uses[d] = before, beforeUses
		})
	}
	for _, f := range touched {
		if s.count[f] == 0 {
			s.set(f, false)
		}
	}
}

// bundles returns the sets of facilities that are worth trying to open together: each state with
// its needs, and each demand's best ways at several prices, since a ratio's two halves may each be
// worthless alone. Those with a push-down twin are kept apart.
func (p *problem) bundles() (plain, pushed [][]int) {
	seen := map[string]bool{}
	add := func(bundle []int) {
		key := fmt.Sprint(bundle)
		if len(bundle) == 0 || seen[key] {
			return
		}
		if seen[key] = true; slices.ContainsFunc(bundle, func(f int) bool { return p.facilities[f].twin }) {
			pushed = append(pushed, bundle)
		} else {
			plain = append(plain, bundle)
		}
	}
	for _, f := range p.facilities {
		if f.state != nil && len(f.users) > 0 {
			add(f.closure)
		}
	}
	for _, d := range p.demands {
		for _, price := range []func(f *facility) float64{
			func(*facility) float64 { return 0 },
			func(f *facility) float64 { return f.upkeep / d.frequency },
			func(f *facility) float64 { return f.upkeep / d.frequency / float64(len(f.users)) },
			func(f *facility) float64 { return f.bytes / max(p.budget, 1) * d.goal.alternatives[0].cost },
		} {
			p.cost(d.goal, func(f int) float64 {
				if p.facilities[f].twin {
					return never
				}
				return price(&p.facilities[f])
			})
			add(used(d.goal))
		}
		p.cost(d.goal, func(f int) float64 { return p.facilities[f].upkeep / d.frequency })
		add(used(d.goal))
	}
	for i, f := range p.facilities {
		if f.state == nil && len(f.users) > 1 {
			add(p.fedBy(i))
		}
	}
	return plain, pushed
}

// fedBy returns what a feed's users would build if it were free. None of them may pay for it alone.
func (p *problem) fedBy(feed int) (bundle []int) {
	for _, user := range p.facilities[feed].users {
		d := p.demands[user]
		p.cost(d.goal, func(f int) float64 {
			if slices.Contains(p.facilities[feed].closure, f) {
				return 0
			} else if p.facilities[f].twin {
				return never
			}
			return p.facilities[f].upkeep / d.frequency
		})
		if uses := used(d.goal); slices.Contains(uses, feed) {
			bundle = append(bundle, uses...)
		}
	}
	slices.Sort(bundle)
	return slices.Compact(bundle)
}

type offer struct {
	bundle int
	worth  float64
}

func compareOffers(a, b offer) int {
	return cmp.Or(cmp.Compare(a.worth, b.worth), cmp.Compare(b.bundle, a.bundle))
}

// improves reports whether the solution is now within budget and better than a total.
func (s *solution) improves(total float64) bool {
	const noise = 1e-9
	return s.bytes <= s.budget && s.total < total*(1-noise)
}

// greedy opens the best bundle again and again. Gains seldom grow as more is opened, so a bundle
// is only looked at again when it comes to the top.
func (s *solution) greedy(bundles [][]int, perByte bool) {
	worth := func(bundle []int) float64 {
		if s.stopped() {
			return 0
		}
		total, bytes := s.total, s.bytes
		defer s.mark()()
		s.change(bundle, true)
		if !s.improves(total) {
			return 0
		}
		if perByte {
			return (total - s.total) / max(s.bytes-bytes, 1)
		}
		return total - s.total
	}
	var queue []offer // the best last
	for i, bundle := range bundles {
		if w := worth(bundle); w > 0 {
			queue = append(queue, offer{i, w})
		}
	}
	for slices.SortFunc(queue, compareOffers); len(queue) > 0; {
		top := queue[len(queue)-1]
		queue, top.worth = queue[:len(queue)-1], worth(bundles[top.bundle])
		switch at, _ := slices.BinarySearchFunc(queue, top, compareOffers); {
		case top.worth <= 0:
		case at == len(queue):
			s.change(bundles[top.bundle], true)
		default:
			queue = slices.Insert(queue, at, top)
		}
	}
}

// shed closes facilities other than the kept ones: all whose closing pays, and then, while the
// budget is passed, those that lose least for each byte.
func (s *solution) shed(among, kept []int) {
	for _, f := range among {
		if total := s.total; s.open[f] && !slices.Contains(kept, f) {
			restore := s.mark()
			if s.change([]int{f}, false); s.total >= total {
				restore()
			}
		}
	}
	for s.bytes > s.budget && s.effort <= s.limit {
		cheapest, least := -1, never
		s.effort += len(s.open) / 8
		for f, open := range s.open {
			if total, bytes := s.total, s.bytes; open && !slices.Contains(kept, f) {
				restore := s.mark()
				if s.change([]int{f}, false); s.bytes < bytes && (s.total-total)/min(bytes-s.bytes, bytes-s.budget) < least {
					cheapest, least = f, (s.total-total)/min(bytes-s.bytes, bytes-s.budget)
				}
				restore()
			}
		}
		if cheapest < 0 {
			return
		}
		s.change([]int{cheapest}, false)
	}
}

// rivals returns the facilities that a bundle's users use now.
func (s *solution) rivals(bundle []int) (all []int) {
	for _, f := range bundle {
		if !s.open[f] {
			for _, d := range s.facilities[f].users {
				all = append(all, s.uses[d]...)
			}
		}
	}
	s.effort += len(all)
	slices.Sort(all)
	return slices.Compact(all)
}

// maxEffort bounds the local search. It counts work rather than time, so the plan is always the same.
const maxEffort = 2_000_000

// improve tries, until neither helps, to open a bundle in place of its rivals, and to close a
// facility and spend its bytes on others.
func (s *solution) improve(bundles [][]int) {
	s.limit = s.effort + maxEffort
	attempt := func(move func()) bool {
		if s.effort > s.limit || s.stopped() {
			return false
		}
		total, restore := s.total, s.mark()
		if move(); !s.improves(total) {
			restore()
			return false
		}
		return true
	}
	for improved := true; improved; {
		improved = false
		for _, bundle := range bundles {
			rivals := s.rivals(bundle)
			improved = attempt(func() { s.replace(rivals, bundle) }) || improved
		}
		for f := range s.facilities {
			improved = s.open[f] && attempt(func() {
				s.change([]int{f}, false)
				s.greedy(slices.DeleteFunc(slices.Clone(bundles), func(b []int) bool { return slices.Contains(b, f) }), true)
			}) || improved
		}
	}
}

// replace opens a bundle and closes each rival that its users can do without. A wider state is
// slower to read than its rivals, so it gets users only once they are gone.
func (s *solution) replace(rivals, bundle []int) {
	for _, f := range bundle {
		s.count[f]++ // held open while it has no user
	}
	s.change(bundle, true)
	s.shed(rivals, bundle)
	for _, f := range bundle {
		if s.count[f]--; s.count[f] == 0 {
			s.set(f, false)
		}
	}
}

// pushDown replaces pulled states by their twins where that pays: each alone, and all that share a need.
func (s *solution) pushDown() {
	needing := make([][]int, len(s.facilities))
	for i, f := range s.facilities {
		if s.open[i] && f.pushed > 0 {
			for _, need := range f.closure {
				needing[need] = append(needing[need], i)
			}
		}
	}
	for _, pulled := range needing {
		var twins []int
		for _, f := range pulled {
			if s.open[f] {
				twins = append(twins, s.facilities[f].pushed)
			}
		}
		total, restore := s.total, s.mark()
		if s.replace(pulled, twins); !s.improves(total) {
			restore()
		}
	}
}

// greedyStart pulls first. The first state over a metric is nearly always cheaper pushed down, so with
// both on offer no read would ever come to be shared.
func (p *problem) greedyStart(plain, pushed [][]int, perByte bool) *solution {
	s := newSolution(p)
	s.greedy(plain, perByte)
	s.pushDown()
	s.greedy(pushed, perByte)
	return s
}

func (p *problem) solve() *solution {
	const small = 200
	plain, pushed := p.bundles()
	bundles, best, other := slices.Concat(plain, pushed), p.greedyStart(plain, pushed, false), newSolution(p)
	if len(plain) <= small || best.bytes > p.budget*0.9 { // bytes matter only where they run out
		other = p.greedyStart(plain, pushed, true)
	}
	if other.total < best.total {
		best, other = other, best
	}
	best.improve(bundles)
	if len(plain) <= small {
		if other.improve(bundles); other.total < best.total {
			best = other
		}
		return p.exact(best)
	}
	return best
}
