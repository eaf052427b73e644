package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Widens reports whether a candidate aggregates rows that its query drops, or by more keys.
func Widens(c ir.Candidate) bool {
	return slices.ContainsFunc(offers, func(rule offer) bool { return rule.widens && slices.Contains(c.Rules, rule.name) })
}

// Summarizes reports whether a candidate computes a measure from a summary.
func Summarizes(c ir.Candidate) bool { return slices.Contains(c.Rules, SummarizeMeasures) }

// NeedsStates reports whether a workload's query may take a candidate only if states answer all of it.
// Over raw rows, a wider one may overflow where its query does not, and a summary may give up.
func NeedsStates(c ir.Candidate) bool { return Widens(c) || Summarizes(c) || Regroups(c) }

// RegroupingRules give a query an aggregate that it did not have, for a state to hold.
var RegroupingRules = []string{PushAggregateBelowJoin, RollUpGroupingSets, SummarizeTop}

// Regroups reports whether one of [RegroupingRules] made a candidate.
func Regroups(c ir.Candidate) bool {
	return slices.ContainsFunc(RegroupingRules, func(rule string) bool { return slices.Contains(c.Rules, rule) })
}

// Narrowest returns the place of the candidate whose filters went below the most aggregates, and
// that is changed in no other way.
func Narrowest(candidates []ir.Candidate) (place int) {
	for i, c := range candidates {
		other := slices.ContainsFunc(c.Rules, func(rule string) bool { return rule != PushFilterBelowAggregate && rule != InferPredicates })
		if !other && len(c.Rules) >= max(1, len(candidates[place].Rules)) {
			place = i
		}
	}
	return place
}

// Narrow moves a plan's filters as far down as they go, below aggregates too, and changes nothing else.
func Narrow(root ir.Node, opts Options) ir.Node {
	o := newOptimizer(opts)
	if !o.enabled(pushFiltersRule) || !o.enabled(PushFilterBelowAggregate) {
		return root
	}
	o.Disabled = append(slices.Clip(o.Disabled), InferPredicates)
	belowAggregates := eachNode(func(o *optimizer, n ir.Node) ir.Node {
		if offered := pushFilterBelowAggregate(o, n); len(offered) > 0 {
			return offered[0]
		}
		return n
	})
	plan := root
	for round := range maxRounds {
		o.begin(pushFiltersRule, plan)
		pushed := pushFilters(o, plan)
		o.begin(PushFilterBelowAggregate, pushed)
		plan = belowAggregates(o, pushed)
		if plan.ID() != pushed.ID() {
			continue
		}
		if round == 0 { // no filter crosses an aggregate, so the plan keeps its shape
			return root
		}
		break
	}
	return plan
}
