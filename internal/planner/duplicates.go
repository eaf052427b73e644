package planner

import (
	"context"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// widenedIntoFailure reports whether a state has a match that finds duplicates among the upstream's
// series only because it is wider than its queries. It could never be fed, though they succeed.
func (j *job) widenedIntoFailure(state *coverage.State) (fails bool) {
	if state.Kind != coverage.Steps || !state.Def.Traits().Has(ir.Raises) {
		return false
	}
	if j.asked == nil {
		j.asked = j.askedMatches()
	}
	ir.Walk(state.Def, func(n ir.Node) {
		fails = fails || n.OwnTraits().Has(ir.Raises) && !j.asked[n.ID()] && j.sizes.findsDuplicates(n)
	})
	return fails
}

// askedMatches returns the operators that can fail, as the queries themselves have them.
func (j *job) askedMatches() map[ir.ID]bool {
	asked := map[ir.ID]bool{}
	for _, form := range j.forms {
		for _, c := range form.Candidates {
			if !c.Plan.Traits().Has(ir.Raises) {
				continue
			}
			ir.Walk(c.Plan, func(n ir.Node) {
				if n.OwnTraits().Has(ir.Raises) {
					asked[n.ID()] = true
				}
			})
		}
	}
	return asked
}

// findsDuplicates runs a vector match, or a check for equal label sets, on the series that were listed.
func (c *sizes) findsDuplicates(n ir.Node) bool {
	join, isJoin := n.(*ir.Join)
	_, isUnique := n.(*ir.Unique)
	if c.evaluator == nil || !isUnique && (!isJoin || join.Kind != ir.MatchJoin) {
		return false
	}
	fails := func(n ir.Node) bool {
		_, err := c.evaluator.Relation(context.Background(), n, series.Instant(0))
		return err != nil
	}
	outline := ir.MapInputs(n, c.outline)
	return !slices.ContainsFunc(outline.Inputs(), fails) && fails(outline) // an input fails if its series are not known
}
