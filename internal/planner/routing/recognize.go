package routing

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// A request is seldom spelled as the workload spells its query. What is recognized here is only
// shown to people, and never decides an answer.

// plannedQuery is one of the plan's PromQL queries.
type plannedQuery struct {
	*planfile.Query
	root      ir.Node
	variables []string // the labels that they choose
}

// known is the plan's queries, by their outlines.
type known struct {
	promQL map[queryKey][]plannedQuery
	sql    map[string][]*planfile.Query
}

func (r *Router) indexQueries() known {
	all := known{promQL: map[queryKey][]plannedQuery{}, sql: map[string][]*planfile.Query{}}
	for i := range r.plan.Queries {
		q := &r.plan.Queries[i]
		text := cmp.Or(q.Asked, q.Text)
		if q.Language != string(workload.PromQL) {
			all.sql[sqlOutline(text)] = append(all.sql[sqlOutline(text)], q)
			continue
		}
		root, err := r.LowerPromQL(text)
		if err == nil && !coverage.IsTooLarge(root) {
			outline := outlineOf(root)
			all.promQL[outline] = append(all.promQL[outline], plannedQuery{q, root, variableLabelsOf(root)})
		}
	}
	return all
}

var sqlValues = regexp.MustCompile(`('[^']*'|\$\d+|\b\d[\d.]*)(,('[^']*'|\d[\d.]*))*`)

func sqlOutline(text string) string {
	compact := strings.ReplaceAll(strings.Join(strings.Fields(strings.ToLower(text)), " "), ", ", ",")
	return sqlValues.ReplaceAllString(strings.TrimRight(compact, "; "), "?")
}

// narrowed returns those of a list that pass a test, or all of it if none does.
func narrowed[T any](list []T, test func(T) bool) []T {
	passed := slices.DeleteFunc(slices.Clone(list), func(one T) bool { return !test(one) })
	if len(passed) == 0 {
		return list
	}
	return passed
}

// Recognize returns the plan's queries that a request is a refresh of, at any zoom and with any values of
// their variables. There are several if several panels have the same query.
func (r *Router) Recognize(language workload.Language, text string) (queries []*planfile.Query) {
	if language != workload.PromQL {
		sameText := func(q *planfile.Query) bool { return Timeless(cmp.Or(q.Asked, q.Text)) == Timeless(text) }
		return narrowed(r.known().sql[sqlOutline(text)], sameText)
	}
	root, err := r.LowerPromQL(text)
	if err != nil || coverage.IsTooLarge(root) {
		return nil
	}
	for _, q := range r.closest(root) {
		if q.selectsAs(root) {
			queries = append(queries, q.Query)
		}
	}
	return queries
}

// closest returns the planned queries that have a request's outline, and as much else in common as any has.
func (r *Router) closest(root ir.Node) []plannedQuery {
	alike := r.known().promQL[outlineOf(root)]
	alike = narrowed(alike, func(q plannedQuery) bool { return q.selectsAs(root) })
	windows := windowsOf(root)
	return narrowed(alike, func(q plannedQuery) bool { return windowsOf(q.root) == windows })
}

// selectsAs reports whether a request has the query's matchers, apart from those that its variables set.
func (q plannedQuery) selectsAs(request ir.Node) bool {
	fixedMatchers := func(root ir.Node) ir.ID {
		isVariable := func(_ *ir.Scan, label string, _ ir.Expr) bool { return slices.Contains(q.variables, label) }
		return withoutWindows(coverage.WithoutMatchers(root, isVariable)).ID()
	}
	return fixedMatchers(q.root) == fixedMatchers(request)
}

// windowsOf spells a query's windows and offsets, like "[5m], [1h] offset 1d".
func windowsOf(root ir.Node) string {
	var all []string
	ir.Walk(root, func(n ir.Node) {
		sample, ok := n.(*ir.Sample)
		if !ok {
			return
		}
		window := ""
		if sample.Range > 0 {
			window = fmt.Sprintf("[%s]", model.Duration(sample.Range))
		}
		if sample.Offset != 0 {
			window = strings.TrimSpace(fmt.Sprintf("%s offset %s", window, model.Duration(sample.Offset)))
		}
		if window != "" && !slices.Contains(all, window) {
			all = append(all, window)
		}
	})
	return cmp.Or(strings.Join(all, ", "), "no offset")
}

// Explain says how a PromQL request that states do not wholly cover differs from what was planned.
func (r *Router) Explain(root ir.Node, g coverage.Grid) Why {
	closest := r.closest(root)
	if len(closest) == 0 {
		return Why{UnknownQuery, "it is not a query of the workload"}
	}
	q := narrowed(closest, func(q plannedQuery) bool { return time.Duration(q.Step) == g.Step })[0]
	differs := func(cause Cause, planned, asked string) Why {
		return Why{cause, fmt.Sprintf("planned %s, asked %s (%s)", planned, asked, q.Name)}
	}
	step := time.Duration(q.Step)
	if q.Range == 0 {
		step = 0
	}
	switch {
	case !q.selectsAs(root):
		return Why{OtherMatchers, "it selects other series than the planned query " + q.Name}
	case q.Source != planfile.FromState:
		return Why{NotPlanned, q.Reason}
	case windowsOf(q.root) != windowsOf(root):
		return differs(OtherWindow, windowsOf(q.root), windowsOf(root))
	case step != g.Step:
		return differs(OtherStep, spellStep(step), spellStep(g.Step))
	case !g.Instant && g.Phase != 0:
		return differs(OtherStep, "for multiples of the step", fmt.Sprint(model.Duration(g.Phase), " past them"))
	}
	return Why{OtherValues, "the states of " + q.Name + " do not hold it with these values, or at this accuracy"}
}

func spellStep(step time.Duration) string {
	if step == 0 {
		return "at one instant"
	}
	return "at a step of " + model.Duration(step).String()
}
