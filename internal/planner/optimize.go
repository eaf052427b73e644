package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/summaries"
)

// Disable switches rules of Pass 1 off.
func (s *Setting) Disable(rules []string) error {
	known := rulesWhere(func(pass1.Rule) bool { return true })
	for _, name := range rules {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no rule %q; the rules are %s", name, strings.Join(known, ", "))
		}
	}
	s.disabled = append(s.disabled, rules...)
	return nil
}

func rulesWhere(f func(pass1.Rule) bool) (names []string) {
	for _, r := range pass1.Rules() {
		if f(r) {
			names = append(names, r.Name)
		}
	}
	return names
}

var wideningRules = rulesWhere(func(r pass1.Rule) bool { return r.Widens })

func (s *Setting) pass1Options(alsoOff ...string) pass1.Options {
	return pass1.Options{Fold: kernel.Evaluate, CheckSketch: summaries.Check, Disabled: slices.Concat(s.disabled, alsoOff)}
}

// plansFor returns the equal plans among which Stage 3 chooses. For PromQL the lowered one is first,
// since states are spelled from it, and the normalized one follows only if it selects fewer series.
// Summaries are left to coverage.
func (s *Setting) plansFor(lowered ir.Node) (plans []ir.Node) {
	if !isPromQL(lowered) {
		for _, c := range pass1.Explore(lowered, ir.Guarantee{}, s.pass1Options(pass1.SummarizeMeasures)).Candidates {
			plans = append(plans, c.Plan)
		}
		return plans
	}
	plans = []ir.Node{lowered}
	// One selector has no other to take matchers from.
	if before := selectorsOf(lowered); len(before) > 1 && !s.Profile.Syntax.MetricsQL {
		if normalized := pass1.Normalize(lowered, s.pass1Options()).Plan; !slices.Equal(before, selectorsOf(normalized)) {
			plans = append(plans, normalized)
		}
	}
	return plans
}

// withCertified adds, last, the plan in which estimates may decide a HAVING or a top-k.
func withCertified(plans []ir.Node, accuracy ir.Guarantee) []ir.Node {
	if plan, ok := pass1.Certified(plans[0], accuracy); ok {
		return append(slices.Clip(plans), plan)
	}
	return plans
}

func selectorsOf(root ir.Node) (scans []ir.ID) {
	ir.Walk(root, func(n ir.Node) {
		if _, ok := n.(*ir.Scan); ok {
			scans = append(scans, n.ID())
		}
	})
	return scans
}

func candidateID(i int) string { return fmt.Sprint("c", i) }

// Choose returns the plan to run for a query that is asked once: a candidate by its id, or without one
// the cheapest that meets the accuracy.
func (s *Setting) Choose(lowered ir.Node, accuracy ir.Guarantee, id string) (ir.Node, error) {
	if id != "" {
		candidates := pass1.Explore(lowered, accuracy, s.pass1Options()).Candidates
		for i, c := range candidates {
			if candidateID(i) == id {
				return c.Plan, nil
			}
		}
		return nil, fmt.Errorf("there is no candidate %q: this query's last is %s, and explain --stage pass1 lists them", id, candidateID(len(candidates)-1))
	}
	if coverage.IsTooLarge(lowered) {
		return lowered, nil
	}
	candidates := pass1.Explore(lowered, accuracy, s.pass1Options(wideningRules...)).Candidates
	best := candidates[0].Plan
	model := stage3.Model{
		Costs: cmp.Or(s.Costs, stage3.DefaultCosts), Rows: ir.NewEstimator().Rows,
		ScrapeInterval: cmp.Or(s.Profile.ScrapeInterval, time.Minute), Lookback: s.Profile.Semantics.Lookback,
	}
	for _, c := range candidates[1:] {
		if ir.GuaranteeOf(c.Plan).Meets(accuracy) && model.Local(c.Plan, coverage.Grid{}) < model.Local(best, coverage.Grid{}) {
			best = c.Plan
		}
	}
	return best, nil
}

// explainPass1 fills in what normalization and the candidate rules make of a query.
func (s *Setting) explainPass1(e *Explained, lowered ir.Node, accuracy ir.Guarantee, stage Stage) {
	if coverage.IsTooLarge(lowered) {
		e.Cut = coverage.TooLarge
		return
	}
	opts := s.pass1Options()
	opts.Explain = true
	x := pass1.Explore(lowered, accuracy, opts)
	if stage.shows(StageNormalized) {
		e.Normalized, e.Applied = Tree{x.Plan}, x.Applied
	}
	if !stage.shows(StagePass1) {
		return
	}
	e.Declined, e.Cut = []Refusal{}, x.Cut
	for i, c := range x.Candidates {
		e.Candidates = append(e.Candidates, Rewrite{candidateID(i), append([]string{}, c.Rules...), ir.GuaranteeOf(c.Plan).String(), Tree{c.Plan}})
	}
	for _, r := range x.Declined {
		e.Declined = append(e.Declined, Refusal(r))
	}
}
