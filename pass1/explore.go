package pass1

import (
	"fmt"
	"slices"

	"github.com/asapd/asapd/ir"
)

// The bounds of the search.
const (
	maxExact      = 24 // candidates without summaries
	maxCandidates = 64
	maxVisits     = 200_000 // of nodes: a very large plan gets fewer candidates
)

// Exploration is all that Pass 1 makes of a query.
type Exploration struct {
	Normalized
	// Candidates start with the normalized plan. Those without a summary come before those with one.
	Candidates []ir.Candidate
}

// Explore normalizes a plan and adds its candidates, nearest first. The accuracy sizes the summaries;
// those that turn out not to meet it are listed too.
func Explore(root ir.Node, accuracy ir.Guarantee, opts Options) Exploration {
	o := newOptimizer(opts)
	x := Exploration{Normalized: o.normalize(root)}
	o.accuracy = accuracy
	exact := ir.NewMemo(x.Plan, maxExact)
	o.expand(exact, offers)
	all := ir.NewMemo(x.Plan, maxCandidates)
	for _, c := range exact.Candidates() {
		all.Add(c)
	}
	o.expand(all, []offer{summarize})
	if o.visits > maxVisits {
		x.Cut = fmt.Sprintf("the search stopped after %d candidates, because the plan is large", len(all.Candidates()))
	} else if exact.Cut() {
		x.Cut = fmt.Sprintf("the search stopped at %d candidates without summaries", maxExact)
	} else if all.Cut() {
		x.Cut = fmt.Sprintf("the search stopped at %d candidates", maxCandidates)
	}
	x.Candidates, x.Declined = all.Candidates(), o.declined
	return x
}

func (o *optimizer) expand(memo *ir.Memo, rules []offer) {
	for i := 0; i < len(memo.Candidates()); i++ {
		from := memo.Candidates()[i]
		for _, rule := range rules {
			if !o.enabled(rule.name) || undoes(rule, from.Rules) {
				continue
			}
			applied := append(slices.Clip(from.Rules), rule.name)
			for _, plan := range o.rewrites(rule, from.Plan) {
				if o.visits > maxVisits {
					return
				}
				if memo.Add(ir.Candidate{Plan: o.settle(plan, applied), Rules: applied}); memo.Cut() {
					return
				}
			}
		}
	}
}

// rewrites returns the plan with each of a rule's offers, the topmost first.
func (o *optimizer) rewrites(rule offer, root ir.Node) (plans []ir.Node) {
	o.begin(rule.name, root)
	for _, n := range slices.Backward(o.nodes) {
		if len(plans) > maxCandidates {
			break
		}
		for _, rewrite := range rule.apply(o, n) {
			plans = append(plans, replaced(root, n, rewrite))
			o.observe(plans[len(plans)-1])
		}
	}
	return plans
}

// undoes reports whether a rule would work against those that made a candidate.
func undoes(rule offer, applied []string) bool {
	return slices.ContainsFunc(offers, func(earlier offer) bool {
		return earlier.widens != rule.widens && slices.Contains(applied, earlier.name)
	}) &&
		rule.name != summarize.name
}

// settle normalizes a candidate. A lifted predicate must not be inferred again from a copy of itself.
// A scan that was just shared is left as it is, since normalization gives each consumer its own.
func (o *optimizer) settle(plan ir.Node, applied []string) ir.Node {
	if applied[len(applied)-1] == shareFilteredRule {
		return plan
	}
	opts, declined := o.Options, o.declined
	defer func() { o.Options, o.declined = opts, declined }()
	if o.Explain = false; slices.Contains(applied, LiftFilterAboveAggregate) {
		o.Disabled = append(slices.Clip(o.Disabled), InferPredicates)
	}
	return o.normalize(plan).Plan
}

// replaced returns root with another node in place of old.
func replaced(root, old, with ir.Node) ir.Node {
	done := map[ir.ID]ir.Node{old.ID(): with}
	var visit func(n ir.Node) ir.Node
	visit = func(n ir.Node) ir.Node {
		if done[n.ID()] == nil {
			done[n.ID()] = ir.MapInputs(n, visit)
		}
		return done[n.ID()]
	}
	return visit(root)
}
