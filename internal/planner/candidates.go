package planner

import (
	"iter"
	"slices"

	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// candidatesOf returns the equal plans among which Stage 3 chooses: Pass 1's candidates without some
// rules, and up to two more forms of the first. A PromQL query as it was lowered comes before them,
// since all of it can be spelled. A plan in which estimates decide a HAVING or a top-k comes last.
func (s *Planner) candidatesOf(lowered ir.Node, accuracy ir.Guarantee, without ...string) []ir.Candidate {
	all := []ir.Candidate{{ID: ir.OriginalCandidate, Plan: lowered}}
	switch {
	case !isPromQL(lowered):
		all = s.explore(lowered, accuracy, without...)
	case !s.Upstream.Syntax.MetricsQL: // whose operators are not the ones that the rules are proved for
		explored := s.explore(lowered, accuracy, without...)
		if !slices.Equal(selectorsOf(lowered), selectorsOf(explored[0].Plan)) {
			all = append(all, ir.Candidate{ID: ir.OriginalCandidate, Plan: explored[0].Plan, Rules: s.selectorRules(lowered)})
		}
		all = append(all, explored[1:]...)
	}
	if plan, ok := pass1.Certified(all[0].Plan, accuracy); ok {
		return append(slices.Clip(all), ir.Candidate{ID: ir.OriginalCandidate, Plan: plan})
	}
	return all
}

// selectorRules returns the rule by which normalization narrows a PromQL query's selectors, if it can have.
func (s *Planner) selectorRules(lowered ir.Node) []string {
	if len(selectorsOf(lowered)) < 2 || slices.Contains(s.Disabled, pass1.InferPredicates) {
		return nil
	}
	return []string{pass1.InferPredicates}
}

func selectorsOf(root ir.Node) (scans []ir.ID) {
	ir.Walk(root, func(n ir.Node) {
		if _, ok := n.(*ir.Scan); ok {
			scans = append(scans, n.ID())
		}
	})
	return scans
}

// rewritesToRoute implements routing.Options.Rewrites. A request waits for it, so it explores no more than it must.
func (s *Planner) rewritesToRoute(lowered ir.Node, accuracy ir.Guarantee, winner string) iter.Seq[ir.Candidate] {
	if winner != "" && winner != ir.OriginalCandidate {
		return winnerFirst(s.candidatesOf(lowered, accuracy), winner)
	}
	return func(yield func(ir.Candidate) bool) {
		tried := 0
		if isPromQL(lowered) {
			if !yield(ir.Candidate{ID: ir.OriginalCandidate, Plan: lowered}) {
				return
			}
			if len(selectorsOf(lowered)) < 2 { // one selector has no other to take matchers from
				return
			}
			tried = 1
		}
		for _, c := range s.candidatesOf(lowered, accuracy, rulesThatNeedStates...)[tried:] {
			if !yield(c) {
				return
			}
		}
	}
}

var rulesThatNeedStates = append(slices.Clip(wideningRules), pass1.SummarizeMeasures)

// winnerFirst returns the candidates with an id, and then those that can be run whichever states there are.
func winnerFirst(candidates []ir.Candidate, winner string) iter.Seq[ir.Candidate] {
	won := slices.DeleteFunc(slices.Clone(candidates), func(c ir.Candidate) bool { return c.ID != winner })
	others := slices.DeleteFunc(slices.Clone(candidates), func(c ir.Candidate) bool { return c.ID == winner || pass1.Widens(c) || pass1.Summarizes(c) })
	return slices.Values(append(won, others...))
}
