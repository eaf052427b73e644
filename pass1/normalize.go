package pass1

import (
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// Options are what a caller may set.
type Options struct {
	// Fold evaluates an expression that reads no column. One that it fails on is left as it is.
	Fold func(ir.Expr) (ir.Value, error)
	// CheckSketch, if set, says why a summary cannot be built.
	CheckSketch func(ir.Sketch) error
	Disabled    []string // names of rules
	// Spellable leaves out the passes after which a PromQL plan's parts could not be written as PromQL.
	Spellable bool
	// Explain records the refusals, whose reasons take time to spell.
	Explain bool
	// Observe, if set, sees the plan after each rule that changed it.
	Observe func(rule string, plan ir.Node)
}

// Refusal is a rule that did not apply, and why.
type Refusal struct{ Rule, Reason string }

// Normalized is a plan after normalization.
type Normalized struct {
	Plan     ir.Node
	Applied  []string // the rules that changed it, in the order in which they first did
	Declined []Refusal
	Cut      string // the bound that ended the work early, if one did
}

// maxRounds only guards against rules that undo each other. Plans settle in a few rounds.
const maxRounds = 32

// Normalize applies the rewrites that are always a gain.
func Normalize(root ir.Node, opts Options) Normalized { return newOptimizer(opts).normalize(root) }

// optimizer is the state of the work on one query.
type optimizer struct {
	Options
	accuracy   ir.Guarantee
	sizes      *ir.Estimator
	printer    *ir.Printer
	simplified map[ir.ID]ir.Expr
	harmless   map[ir.ID]bool

	rule     string // the one that is running
	declined []Refusal
	visits   int // of nodes, by all passes

	root      ir.Node
	nodes     []ir.Node // of root, inputs first
	consumers map[ir.ID]int
}

func newOptimizer(opts Options) *optimizer {
	return &optimizer{Options: opts, sizes: ir.NewEstimator(), printer: ir.NewPrinter(), simplified: map[ir.ID]ir.Expr{}, harmless: map[ir.ID]bool{}}
}

func (o *optimizer) enabled(rule string) bool { return !slices.Contains(o.Disabled, rule) }

func (o *optimizer) normalize(root ir.Node) Normalized {
	out := Normalized{Plan: root}
	for range maxRounds {
		before := out.Plan.ID()
		o.declined = nil // only those of the last round are about the final plan
		for _, p := range passes {
			if !o.enabled(p.name) || o.Spellable && !slices.Contains(keepPromQL, p.name) {
				continue
			}
			o.begin(p.name, out.Plan)
			if plan := p.apply(o, out.Plan); plan.ID() != out.Plan.ID() {
				if out.Plan = plan; !slices.Contains(out.Applied, p.name) {
					out.Applied = append(out.Applied, p.name)
				}
				o.observe(plan)
			}
		}
		if out.Declined = o.declined; out.Plan.ID() == before {
			return out
		}
	}
	out.Cut = fmt.Sprintf("normalization stopped after %d rounds", maxRounds)
	return out
}

func (o *optimizer) observe(plan ir.Node) {
	if o.Observe != nil {
		o.Observe(o.rule, plan)
	}
}

// begin readies the optimizer for one rule over one plan.
func (o *optimizer) begin(rule string, root ir.Node) {
	if o.rule = rule; o.root == nil || o.root.ID() != root.ID() {
		o.root, o.nodes, o.consumers = root, nil, make(map[ir.ID]int, len(o.nodes))
		o.count(root)
	}
	o.visits += len(o.nodes)
}

func (o *optimizer) count(n ir.Node) {
	if o.consumers[n.ID()]++; o.consumers[n.ID()] == 1 {
		for _, in := range n.Inputs() {
			o.count(in)
		}
		o.nodes = append(o.nodes, n)
	}
}

// reason says why a rule does not apply. It is empty where the rule does.
type reason = logic.Reason

// decline records a refusal. The subject, which may be nil, is over the columns of n.
func (o *optimizer) decline(why reason, subject ir.Expr, n ir.Node) {
	if !o.Explain {
		return
	}
	r := Refusal{o.rule, string(why)}
	if subject != nil {
		r.Reason = ir.FormatExpr(subject, o.printer.Names(n)) + ": " + r.Reason
	}
	if !slices.Contains(o.declined, r) {
		o.declined = append(o.declined, r)
	}
}

// eachNode makes a pass of a rule for one node, which sees its inputs already rewritten.
func eachNode(rule func(o *optimizer, n ir.Node) ir.Node) func(*optimizer, ir.Node) ir.Node {
	return func(o *optimizer, root ir.Node) ir.Node {
		var changed map[ir.ID]ir.Node
		for _, n := range o.nodes {
			out := n
			if changed != nil {
				out = ir.MapInputs(n, func(in ir.Node) ir.Node {
					if to, ok := changed[in.ID()]; ok {
						return to
					}
					return in
				})
			}
			if out = rule(o, out); out.ID() == n.ID() {
				continue
			}
			if changed == nil {
				changed = map[ir.ID]ir.Node{}
			}
			changed[n.ID()] = out
			o.consumers[out.ID()] = max(o.consumers[out.ID()], o.consumers[n.ID()])
			o.root = nil // the counts now cover two plans
		}
		if out, ok := changed[root.ID()]; ok {
			return out
		}
		return root
	}
}

// alone reports whether a consumer may rewrite n for itself, without other consumers losing their share.
func (o *optimizer) alone(n ir.Node) bool { return o.consumers[n.ID()] < 2 || rereadable(n) }

// rereadable reports whether n is a leaf under a few steps row by row. Reading that again, with each
// consumer's own columns and predicates, beats keeping its rows.
func rereadable(n ir.Node) bool {
	const steps = 4
	for range steps {
		switch n.(type) {
		case *ir.Scan, *ir.Values:
			return !n.Traits().Has(ir.Volatile)
		case *ir.Filter, *ir.Project:
			if n.Traits().Has(ir.Volatile) {
				return false
			}
			n = n.Inputs()[0]
		default:
			return false
		}
	}
	return false
}

// mapExprs is n.MapExprs(f), but builds nothing where f changes nothing.
func mapExprs(n ir.Node, f func(ir.Expr) ir.Expr) ir.Node {
	var own []ir.Expr
	switch n := n.(type) {
	case *ir.Scan:
		own = []ir.Expr{n.Where}
	case *ir.Project:
		own = n.Exprs
	case *ir.Join:
		own = []ir.Expr{n.On, n.Test}
	default:
		return n.MapExprs(f)
	}
	if slices.ContainsFunc(own, func(e ir.Expr) bool { return e != nil && f(e).ID() != e.ID() }) {
		return n.MapExprs(f)
	}
	return n
}

func has(list []ir.Expr, e ir.Expr) bool {
	return slices.ContainsFunc(list, func(other ir.Expr) bool { return other.ID() == e.ID() })
}

// partition returns the expressions for which f holds, and the others.
func partition(list []ir.Expr, f func(ir.Expr) bool) (yes, no []ir.Expr) {
	for _, e := range list {
		if f(e) {
			yes = append(yes, e)
		} else {
			no = append(no, e)
		}
	}
	return yes, no
}
