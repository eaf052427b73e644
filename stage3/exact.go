package stage3

import "slices"

// maxExactEffort bounds the exact search. A small problem is solved within it; of a larger one, the
// best that was met is kept.
const maxExactEffort = 600_000

// brancher searches by branch and bound. A facility is open, barred, or not yet decided.
type brancher struct {
	*problem
	open, barred []bool
	limit        int
	least        float64
	best         []int // the facilities that cost least, if any beat the total that it started from
}

// exact returns the best solution that it finds, which is s unless another is better.
func (p *problem) exact(s *solution) *solution {
	b := &brancher{
		problem: p, open: make([]bool, len(p.facilities)), barred: make([]bool, len(p.facilities)),
		limit: p.effort + maxExactEffort, least: s.total * (1 - 1e-9),
	}
	if b.branch(0, 0); b.best == nil {
		return s
	}
	better := newSolution(p)
	if better.change(b.best, true); better.improves(s.total) {
		return better
	}
	return s
}

func (b *brancher) branch(upkeep, bytes float64) {
	if bytes > b.budget || b.effort > b.limit || b.stopped() {
		return
	}
	// No solution below here beats the one in which all that is not decided is free.
	bound, wanted := upkeep, []int{}
	for _, d := range b.demands {
		bound += d.frequency * b.cost(d.goal, func(f int) float64 {
			if b.barred[f] || !b.open[f] && bytes+b.facilities[f].bytes > b.budget {
				return never
			}
			return 0
		})
		if wanted = append(wanted, used(d.goal)...); bound >= b.least {
			return
		}
	}
	next := -1
	for _, f := range wanted {
		if !b.open[f] && (next < 0 || b.facilities[f].upkeep > b.facilities[next].upkeep) {
			next = f
		}
	}
	if next < 0 {
		slices.Sort(wanted)
		b.least, b.best = bound, slices.Compact(wanted)
		return
	}
	b.open[next] = true
	b.branch(upkeep+b.facilities[next].upkeep, bytes+b.facilities[next].bytes)
	b.open[next], b.barred[next] = false, true
	b.branch(upkeep, bytes)
	b.barred[next] = false
}
