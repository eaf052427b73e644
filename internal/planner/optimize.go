package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/summaries"
)

// Disable switches rules of Pass 1 off.
func (s *Planner) Disable(rules []string) error {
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

func (s *Planner) pass1Options(alsoOff ...string) pass1.Options {
	return pass1.Options{Fold: kernel.Evaluate, CheckSketch: summaries.Check, Disabled: slices.Concat(s.disabled, alsoOff)}
}

// plansFor returns the equal plans among which Stage 3 chooses. For PromQL the lowered one is first,
// since states are spelled from it, and the normalized one follows only if it selects fewer series.
// Summaries are left to coverage.
func (s *Planner) plansFor(lowered ir.Node) (plans []ir.Node) {
	if !isPromQL(lowered) {
		return s.explore(lowered, ir.Guarantee{}, pass1.SummarizeMeasures)
	}
	plans = []ir.Node{lowered}
	// One selector has no other to take matchers from.
	if before := selectorsOf(lowered); len(before) > 1 && !s.Upstream.Syntax.MetricsQL {
		if normalized := pass1.Normalize(lowered, s.pass1Options()).Plan; !slices.Equal(before, selectorsOf(normalized)) {
			plans = append(plans, normalized)
		}
	}
	return plans
}

// Explored is Pass 1's candidates for the queries that have been asked.
type Explored = routing.Cache[exploration, []ir.Node]

type exploration struct {
	query    ir.ID
	accuracy ir.Guarantee
	without  string
	columns  string // of its tables, which may gain NULLs without the query's id changing
}

// explore returns the plans of Pass 1's candidates without some rules. They must not be changed.
func (s *Planner) explore(lowered ir.Node, accuracy ir.Guarantee, without ...string) []ir.Node {
	run := func() (plans []ir.Node, bytes int64) {
		const nodeBytes = 1024
		for _, c := range pass1.Explore(lowered, accuracy, s.pass1Options(without...)).Candidates {
			plans = append(plans, c.Plan)
		}
		return plans, int64(nodeBytes * len(plans) * size(lowered))
	}
	if s.Explored == nil || lowered.Traits().Has(ir.Volatile) {
		plans, _ := run()
		return plans
	}
	key := exploration{query: lowered.ID(), accuracy: accuracy, without: strings.Join(without, " ")}
	ir.Walk(lowered, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			key.columns += fmt.Sprint(scan.Table.Columns)
		}
	})
	return s.Explored.Get(key, run)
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
func (s *Planner) Choose(lowered ir.Node, accuracy ir.Guarantee, id string) (ir.Node, error) {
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
	plans := s.explore(lowered, accuracy, wideningRules...)
	best := plans[0]
	model := stage3.Model{
		Costs: cmp.Or(s.Costs, stage3.DefaultCosts), Rows: ir.NewEstimator().Rows,
		ScrapeInterval: cmp.Or(s.Upstream.ScrapeInterval, time.Minute), Lookback: s.Upstream.Semantics.Lookback,
	}
	for _, plan := range plans[1:] {
		if ir.GuaranteeOf(plan).Meets(accuracy) && model.Local(plan, coverage.Grid{}) < model.Local(best, coverage.Grid{}) {
			best = plan
		}
	}
	return best, nil
}

// explainPass1 fills in what normalization and the candidate rules make of a query.
func (s *Planner) explainPass1(e *Explained, lowered ir.Node, accuracy ir.Guarantee, stage Stage) {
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
