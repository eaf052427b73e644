package stage3

import (
	"context"
	"fmt"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/cores"
)

// Choice is what Stage 3 decided. Totals are seconds of work each second.
type Choice struct {
	States  []*coverage.State // with those that they need
	Queries []Outcome         // one for each query

	Total      float64 // of answering and maintaining
	Baseline   float64 // the total without any state
	LowerBound float64 // no choice among the candidates has a lower total
}

// Outcome is what the choice means for one query. Costs are seconds.
type Outcome struct {
	Cost, Baseline float64
	Served         bool
	Candidates     []Verdict
	LeftOut        int // candidates that have no verdict
	// BestWay says why a reported query without states did not get those that suit it best. It may have no reason.
	BestWay Loss
	// Rewrites has the cost of each of the query's candidates of Pass 1, and Winner the place of the one to run.
	Rewrites []float64
	Winner   int
}

// Choose picks states for the queries from the candidates, within a budget of bytes. If the
// context ends, it returns the best choice so far.
func Choose(ctx context.Context, splitter *coverage.Splitter, model *Model, queries []Query, candidates []*coverage.State, budget int64) Choice {
	b, demands := build(ctx, splitter, model, queries, candidates, budget)
	var (
		s     *solution
		bound float64
	)
	tasks := []func(){func() { s = b.solve() }, func() { bound = b.lowerBound() }}
	cores.Each(len(tasks), func(i int) { tasks[i]() })
	c := Choice{Total: s.total, Baseline: newSolution(&b.problem).total, LowerBound: min(bound, s.total)}
	for i, f := range b.facilities {
		if s.open[i] && f.state != nil {
			c.States = append(c.States, f.state)
		}
	}
	c.States = coverage.Consolidate(c.States)
	verdicts, leftOut := s.verdicts()
	losses := s.losses(queries, demands)
	b.keepChosen(s)
	b.eachQuery(queries, unsearched, func(i int) {
		d := demands[i]
		o := Outcome{Cost: s.costs[d], Baseline: b.demands[d].goal.alternatives[0].cost, Served: len(s.uses[d]) > 0, Candidates: verdicts[d]}
		o.LeftOut = leftOut[d]
		o.BestWay = losses[d]
		if queries[i].Reported {
			o.Rewrites = b.priceCandidates(s, queries[i], o.Baseline)
			o.Winner = s.winner(queries[i], d, o.Rewrites)
		}
		c.Queries = append(c.Queries, o)
	})
	return c
}

// Curve returns the least total that is found for each of several budgets.
func Curve(ctx context.Context, splitter *coverage.Splitter, model *Model, queries []Query, candidates []*coverage.State, budgets []int64) []float64 {
	b, _ := build(ctx, splitter, model, queries, candidates, 0)
	totals := make([]float64, len(budgets))
	for i, budget := range budgets {
		b.budget = float64(budget)
		plain, pushed := b.bundles()
		totals[i] = b.greedyStart(plain, pushed, true).total
	}
	return totals
}

func build(ctx context.Context, splitter *coverage.Splitter, model *Model, queries []Query, candidates []*coverage.State, budget int64) (*builder, []int) {
	b := newBuilder(splitter, model, candidates, float64(budget))
	b.stop = ctx.Done()
	demands := make([]int, len(queries))
	b.eachQuery(queries, searched, func(i int) { demands[i] = b.demandOf(queries[i]) })
	return b, demands
}

// FormatBytes returns a size for people to read.
func FormatBytes(bytes float64) string {
	unit, units := 0, []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; bytes >= 1000 && unit < len(units)-1; unit++ {
		bytes /= 1024
	}
	return fmt.Sprintf("%.3g %s", bytes, units[unit])
}
