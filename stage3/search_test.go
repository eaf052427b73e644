package stage3

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/asapd/asapd/coverage"
)

// randomProblem has a few feeds, states that need them, and demands that take one state or two.
func randomProblem(r *rand.Rand) *problem {
	b, feeds := &builder{}, 1+r.IntN(3)
	for range feeds {
		b.open(facility{upkeep: 3 * r.Float64(), bytes: 5 * r.Float64()}, nil)
	}
	states := 3 + r.IntN(7)
	for range states {
		b.open(facility{state: &coverage.State{}, upkeep: 3 * r.Float64(), bytes: 1 + 10*r.Float64()}, []int{r.IntN(feeds)})
	}
	through := func(most float64) *goal {
		g := &goal{}
		for range 1 + r.IntN(3) {
			f := feeds + r.IntN(states)
			g.alternatives = append(g.alternatives, alternative{cost: most * r.Float64(), facilities: b.facilities[f].closure, reads: []int{f}})
		}
		return g
	}
	for d := range 2 + r.IntN(8) {
		root := &goal{alternatives: []alternative{{cost: 2 + 6*r.Float64()}, {parts: []*goal{through(3)}}}}
		if r.IntN(3) == 0 {
			root.alternatives[1].parts = []*goal{through(1), through(1)}
		}
		b.demands = append(b.demands, demand{goal: root, frequency: 0.2 + r.Float64()})
		b.enrol(root, d, map[*goal]bool{})
	}
	b.budget = []float64{0, 10, 20, 30, 1000}[r.IntN(5)]
	return &b.problem
}

// totalOf costs a set of facilities from scratch, without the search's bookkeeping.
func totalOf(p *problem, open func(int) bool) (total, bytes float64) {
	var cost func(g *goal) float64
	cost = func(g *goal) float64 {
		least := math.Inf(1)
		for _, w := range g.alternatives {
			sum := w.cost
			for _, part := range w.parts {
				sum += cost(part)
			}
			if !slices.ContainsFunc(w.facilities, func(f int) bool { return !open(f) }) {
				least = min(least, sum)
			}
		}
		return least
	}
	for i, f := range p.facilities {
		if open(i) {
			total, bytes = total+f.upkeep, bytes+f.bytes
		}
	}
	for _, d := range p.demands {
		total += d.frequency * cost(d.goal)
	}
	return total, bytes
}

func TestAgainstExhaustiveSearch(t *testing.T) {
	for seed := range uint64(600) {
		p, best := randomProblem(rand.New(rand.NewPCG(seed, 1))), math.Inf(1)
		for set := range 1 << len(p.facilities) {
			if total, bytes := totalOf(p, func(f int) bool { return set>>f&1 == 1 }); bytes <= p.budget {
				best = min(best, total)
			}
		}
		s := p.solve()
		total, bytes := totalOf(p, func(f int) bool { return s.open[f] })
		if bytes > p.budget || math.Abs(total-s.total) > 1e-9 || total > 1.01*best {
			t.Errorf("seed %d: %v (it says %v) in %v of %v bytes; the best is %v", seed, total, s.total, bytes, p.budget, best)
		}
		if bound := p.lowerBound(); bound > best*(1+1e-6) {
			t.Errorf("seed %d: the lower bound is %v, and the best %v", seed, bound, best)
		}
	}
}

func TestFitFindsTheCostsBehindNoisyRuns(t *testing.T) {
	r, want := rand.New(rand.NewPCG(1, 2)), DefaultCosts
	want.Row, want.Cell = 5*want.Row, want.Cell/3
	var runs []Run
	for range 60 {
		rows, cells := math.Exp(10*r.Float64()), math.Exp(4+10*r.Float64())
		predict := func(c Costs) float64 { return rows*c.Row + cells*c.Cell }
		runs = append(runs, Run{predict(want) * math.Exp(r.NormFloat64()/10), predict})
	}
	got, err := Fit(DefaultCosts, runs)
	for i, cost := range got.all() {
		if err != nil || math.Abs(*cost / *want.all()[i] - 1) > 0.1 {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
