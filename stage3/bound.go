package stage3

import (
	"maps"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
)

// option is a whole way to a goal.
type option struct {
	cost       float64
	facilities []int
}

// The dense simplex factorizes its basis at each step, so its work is the fourth power of the rows.
// So it gets only small parts of the problem, and only so many.
const (
	maxOptions  = 48
	maxLPRows   = 64
	maxLPEffort = 2 * maxLPRows * maxLPRows * maxLPRows
)

// options lists the ways to a goal that no other beats with fewer facilities, unless there are too many.
func options(g *goal, known map[*goal][]option) (all []option, ok bool) {
	if all, seen := known[g]; seen {
		return all, len(all) <= maxOptions
	}
	defer func() {
		if known[g] = all; !ok {
			known[g] = make([]option, maxOptions+1)
		}
	}()
	for _, w := range g.alternatives {
		sofar := []option{{w.cost, w.facilities}}
		for _, part := range w.parts {
			more, ok := options(part, known)
			if !ok || len(sofar)*len(more) > 4*maxOptions {
				return nil, false
			}
			var both []option
			for _, a := range sofar {
				for _, b := range more {
					both = append(both, option{a.cost + b.cost, union(a.facilities, b.facilities)})
				}
			}
			sofar = both
		}
		for _, o := range sofar {
			if !slices.ContainsFunc(all, func(other option) bool { return other.beats(o) }) {
				all = append(slices.DeleteFunc(all, o.beats), o)
			}
			if len(all) > maxOptions {
				return nil, false
			}
		}
	}
	return all, true
}

func (o option) beats(other option) bool {
	return o.cost <= other.cost && len(o.facilities) <= len(other.facilities) &&
		!slices.ContainsFunc(o.facilities, func(f int) bool { return !slices.Contains(other.facilities, f) })
}

// parts groups the demands that are connected through facilities.
func (p *problem) parts() [][]int {
	parent := make([]int, len(p.demands))
	for i := range parent {
		parent[i] = i
	}
	find := func(i int) int {
		for ; parent[i] != i; i = parent[i] {
			parent[i] = parent[parent[i]]
		}
		return i
	}
	for _, f := range p.facilities {
		for _, d := range f.users {
			parent[find(d)] = find(f.users[0])
		}
	}
	byRoot := map[int][]int{}
	for d := range p.demands {
		byRoot[find(d)] = append(byRoot[find(d)], d)
	}
	var parts [][]int
	for _, root := range slices.Sorted(maps.Keys(byRoot)) {
		parts = append(parts, byRoot[root])
	}
	return parts
}

// lowerBound returns a total that no solution can beat. Each part may use the whole budget.
// It changes nothing, so it can run beside the search.
func (p *problem) lowerBound() (bound float64) {
	known, effort := map[*goal][]option{}, 0
	for _, part := range p.parts() {
		weak := 0.0
		for _, d := range part {
			weak += p.fairShare(p.demands[d], known)
		}
		if effort < maxLPEffort {
			relaxed, rows := p.relaxation(part, known)
			weak, effort = max(weak, relaxed), effort+rows*rows*rows
		}
		bound += weak
	}
	return bound
}

// fairShare is the least that a demand costs if every facility's upkeep is split among all who might use it.
func (p *problem) fairShare(d demand, known map[*goal][]option) float64 {
	all, ok := options(d.goal, known)
	if !ok {
		return d.frequency * ifAllWereFree(d.goal, map[*goal]float64{})
	}
	least := never
	for _, o := range all {
		cost, bytes := d.frequency*o.cost, 0.0
		for _, i := range o.facilities {
			f := &p.facilities[i]
			cost, bytes = cost+f.upkeep/float64(len(f.users)), bytes+f.bytes
		}
		if bytes <= p.budget {
			least = min(least, cost)
		}
	}
	return least
}

// ifAllWereFree returns a goal's least cost. Unlike [problem.cost], it leaves no mark on the goals.
func ifAllWereFree(g *goal, known map[*goal]float64) float64 {
	least, ok := known[g]
	if ok {
		return least
	}
	least = never
	for _, w := range g.alternatives {
		for _, part := range w.parts {
			w.cost += ifAllWereFree(part, known)
		}
		least = min(least, w.cost)
	}
	known[g] = least
	return least
}

// relaxation solves a part with facilities that may be partly open. It gives 0 if the part is too large.
//
// Each demand's options sum to 1; those of its options that use a facility sum to no more than the
// facility is open; and the bytes fit. The options without facilities and the slacks are a feasible basis.
func (p *problem) relaxation(part []int, known map[*goal][]option) (bound float64, rows int) {
	type entry struct {
		row, column int
		value       float64
	}
	var (
		entries []entry
		costs   []float64
		limits  = []float64{1} // row 0 is the budget, scaled to 1
		basis   []int
		opened  = map[int]int{} // a facility's column
	)
	column := func(cost float64) int { costs = append(costs, cost); return len(costs) - 1 }
	slack := func(row int) {
		basis = append(basis, column(0))
		entries = append(entries, entry{row, len(costs) - 1, 1})
	}
	slack(0)
	for _, d := range part {
		all, ok := options(p.demands[d].goal, known)
		if !ok {
			return 0, 0
		}
		own, links := len(limits), map[int]int{}
		limits = append(limits, 1)
		for _, o := range all {
			x := column(p.demands[d].frequency * o.cost)
			if entries = append(entries, entry{own, x, 1}); len(o.facilities) == 0 {
				basis = append(basis, x)
			}
			for _, f := range o.facilities {
				if opened[f] == 0 {
					opened[f] = column(p.facilities[f].upkeep)
					entries = append(entries, entry{0, opened[f], p.facilities[f].bytes / max(p.budget, 1)})
				}
				if links[f] == 0 {
					links[f], limits = len(limits), append(limits, 0)
					entries = append(entries, entry{links[f], opened[f], -1})
					slack(links[f])
				}
				entries = append(entries, entry{links[f], x, 1})
			}
		}
		if len(limits) > maxLPRows {
			return 0, 0
		}
	}
	scale := slices.Max(costs)
	if len(opened) == 0 || scale <= 0 {
		return 0, 0
	}
	a := mat.NewDense(len(limits), len(costs), nil)
	for _, e := range entries {
		a.Set(e.row, e.column, e.value)
	}
	for i := range costs {
		costs[i] /= scale
	}
	for i := range limits { // loosening each row by a different hair keeps the simplex from stalling
		if limits[i] == 0 {
			limits[i] = 1e-7 * (1 + float64(i)/maxLPRows)
		}
	}
	optimum, _, err := lp.Simplex(costs, a, limits, 1e-10, basis)
	if err != nil {
		return 0, len(limits)
	}
	return optimum * scale, len(limits)
}
