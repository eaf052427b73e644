package sqltest

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// addOptimized adds the normalized plan, each candidate without a summary, and the plan with a random
// half of the rules off. It runs the checker after every rule, and optimizes twice.
func addOptimized(plans map[string]ir.Node, root ir.Node) (err error) {
	opts := pass1.Options{Fold: kernel.Evaluate, Disabled: []string{pass1.SummarizeMeasures}, Observe: func(rule string, plan ir.Node) {
		if problem := ir.Check(plan); problem != nil || !ir.SameTypes(plan.Schema(), root.Schema()) {
			err = cmp.Or(err, fmt.Errorf("%s broke the plan (%w):\n%s", rule, problem, ir.Format(plan)))
		}
	}}
	x := pass1.Explore(root, ir.Guarantee{}, opts)
	for i, c := range x.Candidates {
		plans[fmt.Sprint("candidate ", i, c.Rules)] = c.Plan
	}
	if again := pass1.Normalize(x.Plan, opts); again.Plan.ID() != x.Plan.ID() || again.Cut != "" {
		err = cmp.Or(err, fmt.Errorf("optimizing twice changes the plan, by %v:\n%s\n%s", again.Applied, ir.Format(x.Plan), ir.Format(again.Plan)))
	}
	r := rand.New(rand.NewChaCha8([32]byte([]byte(root.ID().String()))))
	for _, rule := range pass1.Rules() {
		if r.IntN(2) == 0 {
			opts.Disabled = append(opts.Disabled, rule.Name)
		}
	}
	plans[fmt.Sprint("without ", opts.Disabled)] = pass1.Normalize(root, opts).Plan
	return err
}
