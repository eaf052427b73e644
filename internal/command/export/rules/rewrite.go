package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// rewritten is a query that reads rules.
type rewritten struct {
	name, original, text string
	rules                []*rule
	differs              []string
}

// rewriting is the rewriting of one query.
type rewriting struct {
	*exporter
	template
	query     workload.Query
	grid      coverage.Grid
	step      time.Duration // between its instants, or its requests
	slow      bool          // it has a long window, and reads only the rules that have one
	estimates bool          // it asks for no bound on its error
	standsIn  bool          // its states include one that PromQL cannot hold
	out       rewritten
}

func (x *exporter) rewrite(q workload.Query, planned planfile.Query, router *routing.Router) (_ rewritten, whyNot string) {
	if q.Language != workload.PromQL {
		return rewritten{}, "it is not PromQL"
	}
	if planned.Empty {
		return rewritten{}, "none of its metrics exists"
	}
	t, ok := templateOf(q)
	if !ok {
		return rewritten{}, "a variable in it stands for whole matchers"
	}
	w := &rewriting{
		exporter: x, template: t, query: q, out: rewritten{name: q.Name, original: q.Text}, grid: coverage.Grid{Step: time.Duration(planned.Step)},
		step: time.Duration(cmp.Or(planned.Step, planned.Every)), estimates: planned.Accuracy.Guarantee().Kind == ir.NoGuarantee,
	}
	e, err := syntax.ParseExpr(t.text)
	if err != nil {
		return rewritten{}, "it uses experimental syntax"
	}
	lowered, err := x.Lower(q, t.text)
	if printed := w.lower(e); err != nil || printed == nil || printed.ID() != lowered.Root.ID() {
		return rewritten{}, "it is neither a vector nor a scalar, or cannot be written again unchanged"
	}
	w.slow = hasLongWindow(lowered.Root)
	w.standsIn = slices.ContainsFunc(planned.States, func(id string) bool {
		s := router.State(id)
		return s.Kind == coverage.Panes || s.Sketch != nil || s.Kind == coverage.Steps && w.slow
	})
	if w.out.text = t.restore(w.replace(e, true).String()); len(w.out.rules) == 0 {
		return rewritten{}, whyNoRewriting(planned, router)
	}
	if t.frozen {
		w.note("its variables outside matchers, and its constants, keep the values that the dashboard opens with")
	}
	if x.Upstream.Syntax.MetricsQL {
		w.note("it is equal by Prometheus's semantics, from which VictoriaMetrics's differ")
	}
	x.book.keepTogether(w.out.rules)
	return w.out, ""
}

func whyNoRewriting(planned planfile.Query, router *routing.Router) string {
	switch {
	case len(planned.States) == 0:
		return "the plan has no state for it: " + planned.Reason
	case !slices.ContainsFunc(planned.States, func(id string) bool { return router.State(id).Kind != coverage.Head }):
		return "it is planned on raw samples, which Prometheus has already"
	}
	return "no rule can answer a part of it: its states are not exported, lack a variable's label, or are read in a subquery"
}

// lower returns an expression's plan, or nil if it has none.
func (w *rewriting) lower(e parser.Expr) ir.Node {
	lowered, err := w.Lower(w.query, e.String())
	if err != nil {
		return nil
	}
	return lowered.Root
}

func (w *rewriting) note(differences ...string) {
	w.out.differs = appendNew(w.out.differs, differences...)
}

func appendNew[T comparable](all []T, more ...T) []T {
	for _, one := range more {
		if !slices.Contains(all, one) {
			all = append(all, one)
		}
	}
	return all
}

// replace puts rules in the place of the largest parts of an expression that they answer.
func (w *rewriting) replace(e parser.Expr, nameShows bool) parser.Expr {
	if _, enclosed := e.(*parser.ParenExpr); enclosed || e.Type() != parser.ValueTypeVector {
		return mapOperands(e, nameShows, w.replace)
	}
	if r := w.find(w.recorded, e); r != nil {
		return w.read(r, e, nameShows)
	}
	if a, ok := e.(*parser.AggregateExpr); ok && a.Op == parser.AVG {
		sum, count := *a, *a
		sum.Op, count.Op = parser.SUM, parser.COUNT
		if sums, counts := w.find(w.recorded, &sum), w.find(w.recorded, &count); sums != nil && counts != nil {
			w.note(reordered)
			return divide(w.read(sums, &sum, false), w.read(counts, &count, false))
		}
	}
	if w.standsIn {
		if r := w.own(e); r != nil {
			return w.read(r, e, nameShows)
		}
	}
	return mapOperands(e, nameShows, w.replace)
}

const reordered = "it adds in another order, so the last digits may differ"

// read records a reading's definition, and returns what stands for the expression.
func (w *rewriting) read(r *reading, e parser.Expr, nameShows bool) parser.Expr {
	rule := w.book.record(r.definition, w.step, w.estimates)
	for _, id := range r.states {
		delete(w.whyNot, id)
	}
	w.out.rules = appendNew(w.out.rules, rule)
	w.note(rule.differs...)
	recorded := selector(rule.name, r.matchers...)
	if a, ok := e.(*parser.AggregateExpr); ok && r.rollUp != 0 {
		if a.Op == parser.SUM {
			w.note(reordered)
		}
		return &parser.AggregateExpr{Op: r.rollUp, Expr: recorded, Grouping: groupingOf(a), Without: a.Without}
	}
	if nameShows { // arithmetic drops the rule's name
		return &parser.BinaryExpr{Op: parser.MUL, LHS: recorded, RHS: &parser.NumberLiteral{Val: 1}}
	}
	return recorded
}

// differences says where a query's answer differs from the original's. The groups must be final.
func (q *rewritten) differences() []string {
	interval := model.Duration(q.rules[0].group.interval)
	return append([]string{"between evaluations it repeats the last one, for up to " + interval.String()}, q.differs...)
}
