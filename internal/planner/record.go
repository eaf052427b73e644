package planner

import (
	"cmp"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
)

// record writes Stage 3's choice into the plan. Each query's source is found by routing it, as a
// request would be, so the plan cannot promise what serving does not do.
func (j *job) record(choice stage3.Choice) error {
	p := j.plan
	for _, spec := range choice.States {
		state := j.sized(spec)
		p.States, p.Bytes = append(p.States, state), p.Bytes+state.Bytes
		addUpkeep(&p.Load, state, spec)
	}
	if err := j.bindAll(p.States, j.texts); err != nil {
		return err
	}
	p.Cost = planfile.Cost{Total: choice.Total, Baseline: choice.Baseline, LowerBound: choice.LowerBound}
	if choice.Total > 0 {
		p.Cost.Gap = 1 - choice.LowerBound/choice.Total
	}
	if j.Fixed != nil {
		p.Add(*j.Fixed)
	}
	p.Settings = j.settings()
	j.connect(p)
	for _, a := range j.forms {
		p.router.Require(a.lowered, a.Accuracy)
	}
	for i, route := range j.routeAll(choice.Queries) {
		a := j.forms[i]
		q, outcome := &p.Queries[a.query], choice.Queries[i]
		for _, s := range route.States {
			if s.Saves += a.Frequency * (outcome.Baseline - outcome.Cost) / float64(len(route.States)); !slices.Contains(s.Consumers, q.Name) {
				s.Consumers = append(s.Consumers, q.Name)
			}
		}
		j.addLoad(a, route.Source, outcome)
		if a.Reported {
			j.recordQuery(q, a, route, outcome)
			j.recordMissing(q, a)
			p.router.Follow(a.lowered, q)
		}
	}
	if len(p.States) == 0 && slices.ContainsFunc(choice.Queries, func(o stage3.Outcome) bool {
		return slices.ContainsFunc(o.Candidates, func(v stage3.Verdict) bool { return v.OverBudget })
	}) {
		p.Notes = append(p.Notes, "No state that would pay fits the budget of "+stage3.FormatBytes(float64(p.Budget))+", so every query is forwarded.")
	}
	return nil
}

func (j *job) recordQuery(q *planfile.Query, a loweredForm, route *routing.Route, outcome stage3.Outcome) {
	q.Source, q.Guarantee = route.Source, route.Guarantee.String()
	q.Seconds, q.BaselineSeconds, q.SpeedUp = outcome.Cost, outcome.Baseline, outcome.Baseline/outcome.Cost
	if route.Source == planfile.FromUpstream { // it is forwarded, even where evaluating it here would be sooner
		q.Seconds, q.SpeedUp = outcome.Baseline, 1
	}
	if route.Guarantee.Kind == ir.Exact {
		q.WhyExact = a.whyExact
	}
	q.Candidate = route.Candidate
	q.Rewrites = rewritesOf(a.Candidates, outcome.Rewrites)
	for _, s := range route.States {
		q.States = append(q.States, s.ID)
	}
	q.CandidatesLeftOut = outcome.LeftOut
	for _, v := range asRouted(outcome, route.States) {
		record := j.described(v.State)
		guarantee := v.State.Sketch.Guarantee()
		if top := topAggregate(v.State.Def); top != nil {
			for _, m := range top.Measures {
				guarantee = guarantee.Weaker(m.Sketch.Guarantee())
			}
		}
		q.Candidates = append(q.Candidates, planfile.Candidate{
			Definition: record.Definition, Kind: string(record.Kind), Feed: string(record.Feed), Family: record.Family, Rule: record.Rule, Rules: record.Rules,
			Guarantee: guarantee.String(), Chosen: v.Chosen, Seconds: v.Cost, Upkeep: v.Upkeep, Bytes: int64(v.Bytes), Reason: v.Reason,
		})
	}
	if route.Source != planfile.FromState {
		q.Reason = j.whyNot(q, a, outcome)
	}
}

// rewritesOf lists a query's candidates. One that has several forms costs what its cheapest does.
func rewritesOf(candidates []ir.Candidate, costs []float64) (all []planfile.Rewrite) {
	for i, c := range candidates {
		if c.ID == ir.OriginalCandidate && i > 0 {
			all[0].Cost = min(all[0].Cost, costs[i])
			continue
		}
		all = append(all, planfile.Rewrite{ID: c.ID, Rules: append([]string{}, c.Rules...), Cost: costs[i]})
	}
	return all
}

// rulesBehind names each rule that led to a state once, Pass 2's last.
func rulesBehind(state *coverage.State) []string {
	rules := []string{}
	for _, rule := range append(slices.Clip(state.Rules), state.Origin) {
		if rule != "" && !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (j *job) whyNot(q *planfile.Query, a loweredForm, outcome stage3.Outcome) string {
	const notBuilt = "the best state for it was not built: "
	useful := slices.DeleteFunc(slices.Clone(outcome.Candidates), func(v stage3.Verdict) bool { return v.Chosen || v.Cost >= outcome.Cost })
	switch {
	case isPromQL(a.Plan()) && j.whyNoPromQLStates() != "":
		return j.whyNoPromQLStates()
	case len(q.Opaque) > 0:
		return q.Opaque[0]
	case j.interrupted:
		return "planning was interrupted before it had a state"
	case outcome.BestWay.OverBudget, len(outcome.Candidates) == 0 && outcome.BestWay.Reason != "":
		return notBuilt + outcome.BestWay.Reason
	case len(useful) > 0:
		best := slices.MinFunc(useful, func(a, b stage3.Verdict) int {
			if a.OverBudget != b.OverBudget {
				return map[bool]int{true: -1, false: 1}[a.OverBudget]
			}
			return cmp.Compare(a.Upkeep+a.Cost/time.Duration(q.Every).Seconds(), b.Upkeep+b.Cost/time.Duration(q.Every).Seconds())
		})
		return notBuilt + best.Reason
	case whyNotRegrouped(a.Candidates) != "":
		return whyNotRegrouped(a.Candidates)
	case len(outcome.Candidates) > 0:
		return "no state would answer it sooner"
	case outcome.LeftOut > 0:
		return "its candidates lost, and the workload is too large to explain each"
	case isPromQL(a.Plan()) && a.Grid.Instant && j.only() == coverage.PushDown:
		return "an instant query needs raw samples, and push-down holds none"
	case isPromQL(a.Plan()) && j.Upstream.Syntax.MetricsQL:
		return routing.NotVerbatim
	case !isPromQL(a.Plan()):
		return whyNoTableState(a.Plan())
	case j.model.RawSeries(a.Plan()) <= 1:
		return "it reads hardly any series, so a state would save nothing"
	case !coverage.Storable(withoutVariables(a.Plan())):
		return "its values depend on the range that is asked for, or on the order of series"
	case a.Plan().Traits().Has(ir.Parametric) && coverage.Reduces(a.Plan()):
		return "a variable chooses series by a label that it does not group by, and its result cannot be merged from parts"
	}
	return "it aggregates nothing, and its samples are not held ahead of the first request"
}

func withoutVariables(n ir.Node) ir.Node {
	return coverage.WithoutMatchers(n, func(_ *ir.Scan, _ string, c ir.Expr) bool { return c.Traits().Has(ir.Parametric) })
}
