package stage3

import (
	"math"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// Query is one query of the workload, on one grid.
type Query struct {
	Candidates []ir.Candidate // Pass 1's, of which the cheapest is taken
	Grid       coverage.Grid
	Frequency  float64 // requests each second
	Accuracy   ir.Guarantee
	// Reported asks for the cost of each candidate, and for the winner.
	Reported bool
}

// Plan returns the query's first candidate.
func (q Query) Plan() ir.Node { return q.Candidates[0].Plan }

// facility is something that can be opened at a price: a state, or a feed that heads or table states share.
type facility struct {
	state         *coverage.State // nil for a feed
	upkeep, bytes float64
	pushed        int   // the same state fed by push-down, or 0 if that is no alternative
	twin          bool  // it is such an alternative
	closure       []int // itself and all that it needs
	users         []int // the demands that have a way through it
	readers       []int // those of them that it can answer; for the others it only feeds a state
}

// alternative is one way to compute a goal. It needs its facilities to be open, and its parts computed.
type alternative struct {
	cost       float64
	facilities []int
	reads      []int // those of the facilities that are not there only to feed another
	parts      []*goal
}

// goal is a subplan on a grid.
type goal struct {
	alternatives []alternative
	// The result of the evaluation with this stamp.
	stamp int
	cost  float64
	best  int
}

// demand is a goal that is asked for.
type demand struct {
	goal      *goal
	frequency float64
	instant   bool // it may read a head itself; for the others, heads only feed their states
}

// problem is the choice with the plans taken out of it.
type problem struct {
	facilities []facility
	demands    []demand
	budget     float64
	stamp      int
	effort     int // the ways looked at so far
	// stop is closed when the search is to end with the best that it has.
	stop <-chan struct{}
}

func (p *problem) stopped() bool {
	select {
	case <-p.stop:
		return true
	default:
		return false
	}
}

var never = math.Inf(1)

// cost returns a goal's least cost when using a facility costs price, which may be infinite.
func (p *problem) cost(g *goal, price func(facility int) float64) float64 {
	p.stamp++
	return p.evaluate(g, price)
}

func (p *problem) evaluate(g *goal, price func(facility int) float64) float64 {
	if g.stamp == p.stamp {
		return g.cost
	}
	g.stamp, g.cost, g.best = p.stamp, never, -1
	p.effort += len(g.alternatives)
	for i := range g.alternatives {
		w := &g.alternatives[i]
		total := w.cost
		for j := len(w.facilities) - 1; j >= 0 && total < g.cost; j-- { // a state comes after its needs, and is less often open
			total += price(w.facilities[j])
		}
		for j := 0; j < len(w.parts) && total < g.cost; j++ {
			total += p.evaluate(w.parts[j], price)
		}
		if total < g.cost {
			g.cost, g.best = total, i
		}
	}
	return g.cost
}

// used returns the facilities of the best way to a goal that was just costed.
func used(root *goal) (facilities []int) {
	seen := map[*goal]bool{}
	var visit func(g *goal)
	visit = func(g *goal) {
		if seen[g] || g.best < 0 {
			return
		}
		seen[g] = true
		facilities = union(facilities, g.alternatives[g.best].facilities)
		for _, part := range g.alternatives[g.best].parts {
			visit(part)
		}
	}
	visit(root)
	return facilities
}

// union returns the members of two sorted sets. It may be one of them, so it must not be changed.
func union(a, b []int) []int { return ir.Columns(a).Union(b) }
