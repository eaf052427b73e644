package coverage

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Feed says how a PromQL state gets its contents.
type Feed string

// The feeds. Where one is asked for, the empty one leaves the choice to the costs.
const (
	Pull     Feed = "pull"     // it is computed here, from raw samples that are read from the upstream
	PushDown Feed = "pushdown" // the upstream computes its definition, and only the result comes back
)

// Pushable reports whether an answer to a PromQL query has all that a state holds. It has no raw
// samples, no summaries, and no values of labels that were aggregated away.
func (s *State) Pushable() bool {
	return s.Kind == Steps && len(s.Observed) == 0 && !holdsSummary(s.Def)
}

func holdsSummary(n ir.Node) bool {
	return slices.ContainsFunc(n.Schema(), func(c ir.Column) bool { return c.Type.Kind == ir.Summary })
}
