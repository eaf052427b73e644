package stage3

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// searched returns the candidates whose covers the search for states weighs. A state that answers a
// wider or a summarized candidate also covers the one that it was made from, so those are priced only
// once the states are chosen.
func searched(q Query) []ir.Candidate {
	return slices.DeleteFunc(slices.Clone(q.Candidates), coveredAnyway)
}

func coveredAnyway(c ir.Candidate) bool { return pass1.Widens(c) || pass1.Summarizes(c) }

// unsearched returns the other candidates, if they are to be priced.
func unsearched(q Query) []ir.Candidate {
	return slices.DeleteFunc(slices.Clone(q.Candidates), func(c ir.Candidate) bool { return !q.Reported || !coveredAnyway(c) })
}

// withoutStates returns the cost of forwarding a PromQL query, or of running one plan of a SQL query over its tables.
func (m *Model) withoutStates(q Query, plan ir.Node) float64 {
	if plan.Traits().Has(ir.OnGrid) {
		return m.Costs.Request + m.Upstream(q.Plan(), q.Grid)
	}
	return m.answer(q.Plan(), q.Grid) + m.Local(plan, q.Grid)
}

// keepChosen takes the states that are not built out of the builder's index.
func (b *builder) keepChosen(s *solution) {
	var states []*coverage.State
	for i, f := range b.facilities {
		if f.state != nil && !f.twin && (s.open[i] || f.pushed > 0 && s.open[f.pushed]) {
			states = append(states, f.state)
		}
	}
	b.index = coverage.NewIndex(states, b.model.Lookback)
}

// priceCandidates returns what a query takes by each of its candidates, with the chosen states.
func (b *builder) priceCandidates(s *solution, q Query, baseline float64) []float64 {
	costs := make([]float64, len(q.Candidates))
	answer := b.model.answer(q.Plan(), q.Grid)
	for i, c := range q.Candidates {
		costs[i] = baseline
		needsStates := pass1.NeedsStates(c)
		if needsStates && !ir.GuaranteeOf(ir.WithChecks(c.Plan, q.Accuracy)).Meets(q.Accuracy) {
			continue
		}
		if !needsStates && !c.Plan.Traits().Has(ir.OnGrid) && !ir.Estimates(c.Plan) {
			costs[i] = b.model.withoutStates(q, c.Plan)
		}
		g := b.goalOf(c.Plan, c.Plan, b.contextOf(q, c.Plan))
		cost := answer + s.cost(g, s.price)
		if len(used(g)) > 0 {
			costs[i] = min(costs[i], cost)
		}
	}
	return costs
}

// winner returns the place of the cheapest candidate. Of several that read the same state, it is the
// one that the state was made from.
func (s *solution) winner(q Query, demand int, costs []float64) int {
	const tie = 1e-9
	least := slices.Min(costs) * (1 + tie)
	best := slices.IndexFunc(costs, func(cost float64) bool { return cost <= least })
	for i, c := range q.Candidates {
		ledToState := slices.ContainsFunc(s.uses[demand], func(f int) bool {
			state := s.facilities[f].state
			return state != nil && len(c.Rules) > 0 && slices.Contains(state.Rules, c.Rules[0])
		})
		if costs[i] <= least && ledToState && !pass1.NeedsStates(c) && len(c.Rules) >= len(q.Candidates[best].Rules) {
			best = i
		}
	}
	return max(best, 0)
}
