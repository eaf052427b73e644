package planner

import (
	"fmt"

	"github.com/asapd/asapd/ir"
)

// Disable switches rules of Pass 1 off.
func (s *Setting) Disable(rules []string) error {
	if len(rules) > 0 {
		return fmt.Errorf("there is no rule %q", rules[0])
	}
	return nil
}

// plansFor returns the equal plans among which Stage 3 chooses, the lowered one first.
func (s *Setting) plansFor(lowered ir.Node) []ir.Node { return []ir.Node{lowered} }

// Choose returns the plan to run for a query that is asked once: a candidate by its id, or without one the cheapest.
func (s *Setting) Choose(lowered ir.Node, _ ir.Guarantee, _ string) (ir.Node, error) {
	return lowered, nil
}

// explainPass1 fills in what normalization and the candidate rules make of a query.
func (s *Setting) explainPass1(*Explained, ir.Node, ir.Guarantee, Stage) {}
