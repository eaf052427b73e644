package stage3

import (
	"context"
	"fmt"
	"slices"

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
}

// Verdict is the fate of a candidate that could answer some of a query.
type Verdict struct {
	State         *coverage.State
	Chosen        bool
	Cost          float64 // of the query, had this state been built too
	Upkeep, Bytes float64 // with what it needs
	Reason        string  // why it lost
	OverBudget    bool    // it would pay, but does not fit
}

// maxVerdicts bounds the candidates that are explained for one query, and maxVerdictEffort the
// work of explaining them all.
const (
	maxVerdicts      = 12
	maxVerdictEffort = 2_000_000
)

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
	verdicts := s.verdicts()
	for _, d := range demands {
		c.Queries = append(c.Queries, Outcome{
			Cost: s.costs[d], Baseline: b.demands[d].goal.alternatives[0].cost, Served: len(s.uses[d]) > 0, Candidates: verdicts[d],
		})
	}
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
	b.startPrefetch(queries)
	for i, q := range queries {
		b.built.Store(int64(i))
		demands[i] = b.demandOf(q)
	}
	b.working.Wait()
	b.found.Clear()
	return b, demands
}

// verdicts says, for each demand, why each state that it could have used is or is not built.
func (s *solution) verdicts() [][]Verdict {
	all, limit := make([][]Verdict, len(s.demands)), s.effort+maxVerdictEffort
	for _, chosen := range []bool{true, false} {
		for i, f := range s.facilities {
			if f.state == nil || s.open[i] != chosen || len(f.users) == 0 || !chosen && s.effort > limit {
				continue
			}
			v := s.verdict(i)
			for _, d := range f.users {
				if len(all[d]) < maxVerdicts && (f.state.Kind != coverage.Head || f.state.ForRanges || s.demands[d].instant) {
					all[d] = append(all[d], s.verdictFor(v, d, i))
				}
			}
		}
	}
	return all
}

// verdictFor completes a verdict with what the state means for one demand.
func (s *solution) verdictFor(v Verdict, demand, facility int) Verdict {
	closure := s.facilities[facility].closure
	v.Cost = s.cost(s.demands[demand].goal, func(f int) float64 {
		if slices.Contains(closure, f) {
			return 0
		}
		return s.price(f)
	})
	if v.Chosen && !slices.Contains(s.uses[demand], facility) {
		v.Chosen, v.Reason = false, "it is built for other queries, and this one is answered sooner without it"
	}
	return v
}

func (s *solution) verdict(facility int) Verdict {
	f := &s.facilities[facility]
	v := Verdict{State: f.state, Chosen: s.open[facility]}
	for _, need := range f.closure {
		v.Upkeep, v.Bytes = v.Upkeep+s.facilities[need].upkeep, v.Bytes+s.facilities[need].bytes
	}
	if v.Chosen {
		return v
	}
	total := s.total
	defer s.mark()()
	switch s.change(f.closure, true); {
	case !s.open[facility]:
		v.Reason = "no query would be answered sooner with it"
	case s.total < total && s.bytes > s.budget:
		v.OverBudget, v.Reason = true, fmt.Sprintf("it would take the states to %s, over the budget of %s", FormatBytes(s.bytes), FormatBytes(s.budget))
	case s.total < total:
		v.Reason = fmt.Sprintf("its upkeep would cost nearly what it saves: the gain is %.2g ms a second", 1000*(total-s.total))
	default:
		v.Reason = fmt.Sprintf("its upkeep would cost %.2g ms a second more than it saves", 1000*(s.total-total))
	}
	return v
}

// FormatBytes returns a size for people to read.
func FormatBytes(bytes float64) string {
	unit, units := 0, []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; bytes >= 1000 && unit < len(units)-1; unit++ {
		bytes /= 1024
	}
	return fmt.Sprintf("%.3g %s", bytes, units[unit])
}
