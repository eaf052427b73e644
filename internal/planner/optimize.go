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

// CheckRules fails for a name that no rule of Pass 1 has.
func CheckRules(rules []string) error {
	known := rulesWhere(func(pass1.Rule) bool { return true })
	for _, name := range rules {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no rule %q; the rules are %s", name, strings.Join(known, ", "))
		}
	}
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

func (s *Planner) pass1Options(lowered ir.Node, alsoOff ...string) pass1.Options {
	return pass1.Options{
		Fold: kernel.Evaluate, CheckSketch: summaries.Check, Disabled: slices.Concat(s.Disabled, alsoOff), Spellable: isPromQL(lowered),
	}
}

// Explored is Pass 1's candidates for the queries that have been asked.
type Explored = routing.Cache[exploration, []ir.Candidate]

type exploration struct {
	query    ir.ID
	accuracy ir.Guarantee
	without  string
	columns  string // of its tables, which may gain NULLs without the query's id changing
}

// explore returns Pass 1's candidates without some rules. They must not be changed.
func (s *Planner) explore(lowered ir.Node, accuracy ir.Guarantee, without ...string) []ir.Candidate {
	run := func() ([]ir.Candidate, int64) {
		const nodeBytes = 1024
		candidates := pass1.Explore(lowered, accuracy, s.pass1Options(lowered, without...)).Candidates
		return candidates, int64(nodeBytes * len(candidates) * size(lowered))
	}
	if s.Explored == nil || lowered.Traits().Has(ir.Volatile) {
		candidates, _ := run()
		return candidates
	}
	key := exploration{query: lowered.ID(), accuracy: accuracy, without: strings.Join(without, " ")}
	ir.Walk(lowered, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			key.columns += fmt.Sprint(scan.Table.Columns)
		}
	})
	return s.Explored.Get(key, run)
}

// Choose returns the plan to run for a query that is asked once: a candidate by its id, or without one
// the cheapest that meets the accuracy.
func (s *Planner) Choose(lowered ir.Node, accuracy ir.Guarantee, id string) (ir.Node, error) {
	if id != "" {
		candidates := s.explore(lowered, accuracy)
		for _, c := range candidates {
			if c.ID == id {
				return c.Plan, nil
			}
		}
		last := candidates[len(candidates)-1]
		return nil, fmt.Errorf("there is no candidate %q: this query's last is %s, and explain --stage pass1 lists them", id, last.ID)
	}
	if coverage.IsTooLarge(lowered) {
		return lowered, nil
	}
	candidates := s.explore(lowered, accuracy, slices.Concat(wideningRules, pass1.RegroupingRules)...)
	best := candidates[0].Plan
	model := stage3.Model{
		Costs: cmp.Or(s.Costs, stage3.DefaultCosts), Rows: ir.NewEstimator().Rows,
		ScrapeInterval: cmp.Or(s.Upstream.ScrapeInterval, time.Minute), Lookback: s.Upstream.Semantics.Lookback,
	}
	for _, c := range candidates[1:] {
		if ir.GuaranteeOf(c.Plan).Meets(accuracy) && model.Local(c.Plan, coverage.Grid{}) < model.Local(best, coverage.Grid{}) {
			best = c.Plan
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
	opts := s.pass1Options(lowered)
	opts.Explain = true
	x := pass1.Explore(lowered, accuracy, opts)
	if stage.shows(StageNormalized) {
		e.Normalized, e.Applied = Tree{x.Plan}, x.Applied
	}
	if !stage.shows(StagePass1) {
		return
	}
	e.Declined, e.Cut = []Refusal{}, x.Cut
	for _, c := range x.Candidates {
		e.Candidates = append(e.Candidates, Rewrite{c.ID, append([]string{}, c.Rules...), ir.GuaranteeOf(c.Plan).String(), Tree{c.Plan}})
	}
	for _, r := range x.Declined {
		e.Declined = append(e.Declined, Refusal(r))
	}
}
