package planner

import (
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/stage3"
)

// asRouted returns a query's verdicts with just those states chosen that its route reads, and those first.
// Stage 3 prices states before the narrow ones are folded into wider ones, and a route takes the
// smallest state that is built, so the two may differ.
func asRouted(outcome stage3.Outcome, read []*planfile.State) []stage3.Verdict {
	others := slices.Clone(outcome.Candidates)
	var chosen []stage3.Verdict
	for _, state := range read {
		v := stage3.Verdict{Upkeep: state.Upkeep, Bytes: float64(state.Bytes)}
		isSame := func(other stage3.Verdict) bool {
			return other.State.Key() == state.Spec.Key() && other.State.Feed == state.Spec.Feed
		}
		at := slices.IndexFunc(others, func(other stage3.Verdict) bool { return other.Chosen && isSame(other) })
		if at < 0 {
			at = slices.IndexFunc(others, isSame)
		}
		if at >= 0 {
			v = others[at]
			others = slices.Delete(others, at, at+1)
		}
		chosen = append(chosen, stage3.Verdict{State: state.Spec, Chosen: true, Cost: outcome.Cost, Upkeep: v.Upkeep, Bytes: v.Bytes})
	}
	instead := "a state that is built anyway holds what this query needs of it"
	if len(read) == 0 {
		instead = "no route of this query reads it"
	}
	for i, v := range others {
		if v.Chosen {
			others[i].Chosen = false
			others[i].Reason = fmt.Sprintf("it would answer in %s, but %s", stage3.FormatSeconds(v.Cost), instead)
		}
	}
	return append(chosen, others...)
}
