package pass2

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// family is the PromQL aggregates of one measure over one input on one grid. Its members differ
// only in their matchers and their grouping, so any of them can share a state.
type family struct {
	measure ir.Measure
	grid    coverage.Grid
	members []*member
}

type familyKey struct {
	input, measure ir.ID
	step, phase    time.Duration
	without        bool
}

type member struct {
	source
	input    ir.Node
	matchers []matcher // those that can be applied to the input's series instead
	names    []string  // of its by or without
	without  bool
	reach    time.Duration
	sketch   ir.Sketch
}

// enlist adds an aggregate to the family of each measure that it can be rolled up from.
func (p *proposer) enlist(a *ir.Aggregate, g coverage.Grid, accuracy ir.Guarantee) {
	if len(a.Measures) != 1 || !ir.SameTypes(a.Input.Schema(), ir.VectorSchema) || !p.isSpelled(a.Input) {
		return
	}
	m := member{source: p.from, input: a.Input, matchers: p.lifted(a.Input), reach: g.Range}
	for _, k := range a.Keys {
		c, ok := k.(*ir.Call)
		switch {
		case !ok: // the instant
		case m.without: // a label that was lifted is no longer dropped
			m.names = slices.DeleteFunc(m.names, func(name string) bool { return name != ir.MetricName && slices.Contains(ir.LabelNames(c), name) })
		default:
			m.names = append(m.names, ir.LabelNames(c)...)
			m.without = c.Fn == ir.LabelsDrop
		}
	}
	own := a.Measures[0]
	if own.Fn.RollUp != nil {
		p.join(own, m, g)
	}
	if parts, ok := own.SumAndCount(); ok {
		p.join(parts.Measures[0], m, g)
		p.join(parts.Measures[1], m, g)
	}
	for _, s := range sketches(accuracy) {
		if parts, ok := own.Summarized(ir.Sketch{Family: s.Family}); ok {
			m.sketch = s
			p.join(parts.Measures[0], m, g)
		}
	}
}

func (p *proposer) join(measure ir.Measure, m member, g coverage.Grid) {
	key := familyKey{p.without(m.input, m.matchers).ID(), measure.ID(), g.Step, g.Phase, m.without}
	f := p.byFamily[key]
	if f == nil {
		f = &family{measure: measure, grid: g}
		p.byFamily[key], p.families = f, append(p.families, f)
	}
	f.members = append(f.members, &m)
}

// shareFamily proposes states for each set of a family's members that the search finds.
func (p *proposer) shareFamily(f *family) {
	searchSets(f.members, alikeMembers, func(members []*member) {
		p.proposeShared(f, members, nil)
		if len(members) > 1 || members[0].widened {
			return
		}
		all := labelsOf(choose(members[0].matchers, matcher.isAll))
		for _, label := range all {
			p.proposeShared(f, members, []string{label})
		}
		if len(all) > 1 {
			p.proposeShared(f, members, all)
		}
	})
}

// alikeMembers offers the members that are alike in each of several ways, all of them, and the pairs of a few.
func alikeMembers(members []*member, offer func([]*member)) {
	for _, likeness := range []func(*member) string{
		func(m *member) string { return m.input.ID().String() },
		func(m *member) string { return fmt.Sprint(m.names, labelsOf(m.matchers)) },
		func(m *member) string {
			return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.names, labelsOf(m.matchers))))))
		},
		func(m *member) string { return fmt.Sprint(labelsOf(m.matchers)) },
		func(m *member) string { return fmt.Sprint(m.names) },
		func(*member) string { return "" },
	} {
		for _, alike := range groupsBy(members, likeness) {
			offer(alike)
		}
	}
	const fewEnoughForPairs = 6
	for _, pair := range pairsOf(members, fewEnoughForPairs) {
		offer(pair)
	}
}

// proposeShared proposes the coarsest state from which each of the members can be rolled up. The
// labels on which their matchers differ become keys.
func (p *proposer) proposeShared(f *family, members []*member, observed []string) {
	first, measure, grid := members[0], f.measure, f.grid
	measure.Sketch, grid.Range = first.sketch, 0
	var differing []string
	names := slices.Clone(first.names)
	for _, m := range members {
		differing = withDiffering(differing, m.matchers, first.matchers)
		differing = withDiffering(differing, first.matchers, m.matchers)
		if m.without {
			names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(m.names, name) })
		} else {
			names = append(names, m.names...)
		}
		grid.Range = max(grid.Range, m.reach)
		if measure.Fn == ir.Summarize {
			measure.Sketch = strictest(measure.Sketch, m.sketch)
		}
	}
	slices.Sort(differing)
	input := p.without(first.input, choose(first.matchers, func(x matcher) bool { return slices.Contains(differing, x.label) }))
	sliced := slices.DeleteFunc(differing, func(label string) bool { return slices.Contains(observed, label) })
	keys := keysOf(names, sliced, first.without)

	origin := shareRollUp
	switch {
	case observed != nil:
		origin = observeAll
	case measure.Fn == ir.Summarize:
		origin = shareSummary
	case len(sliced) > 0:
		origin = widenSelection
	}
	rules := rulesOf(members)
	if len(sliced) > 0 {
		rules = withRule(rules, pass1.LiftFilterAboveAggregate)
	}
	if measure.Fn == ir.Summarize {
		rules = withRule(rules, pass1.SummarizeMeasures)
	}
	p.proposeSteps(ir.VectorAggregate(input, keys, measure), grid, observed, origin, rules)
	if narrow := narrowed(input, members); narrow != nil && observed == nil {
		p.proposeSteps(ir.VectorAggregate(narrow, keys, measure), grid, nil, origin, rules)
	}
}

// withDiffering adds the labels of those of a member's matchers that are variables, or that another member lacks.
func withDiffering(labels []string, own, other []matcher) []string {
	for _, m := range own {
		if !slices.Contains(labels, m.label) && (m.isVariable() || !hasCondition(other, m)) {
			labels = append(labels, m.label)
		}
	}
	return labels
}

func hasCondition(matchers []matcher, x matcher) bool {
	return slices.ContainsFunc(matchers, func(m matcher) bool { return m.condition.ID() == x.condition.ID() })
}

func keysOf(names, sliced []string, without bool) (keys []ir.Expr) {
	if without {
		names = slices.DeleteFunc(names, func(name string) bool { return name != ir.MetricName && slices.Contains(sliced, name) })
		return []ir.Expr{ir.DropLabels(ir.LabelsColumn, names...), ir.TimeColumn}
	}
	names = slices.Concat(names, sliced)
	slices.SortFunc(names, cmp.Compare)
	for _, name := range slices.Compact(names) {
		keys = append(keys, ir.Label(ir.LabelsColumn, name))
	}
	return append(keys, ir.TimeColumn)
}

// narrowed returns the input with only the series that some member selects, where one selector
// can say that, and otherwise nil.
func narrowed(input ir.Node, members []*member) ir.Node {
	const tooManyToList = 64
	if len(members) > tooManyToList {
		return nil
	}
	var selections []logic.Selection
	for _, m := range members {
		var s logic.Selection
		for _, x := range choose(m.matchers, func(x matcher) bool { return !x.isVariable() }) {
			s = append(s, x.condition)
		}
		selections = append(selections, s)
	}
	union := slices.DeleteFunc(logic.Union(selections...), func(c ir.Expr) bool {
		_, oneLabel := coverage.LabelOf(c)
		return !oneLabel || ir.CallOf(c, ir.Or) != nil
	})
	scans := 0
	narrow := ir.Transform(input, func(n ir.Node) ir.Node {
		scan, ok := n.(*ir.Scan)
		if !ok {
			return n
		}
		c, have := *scan, logic.Selection(ir.Conjuncts(scan.Where))
		c.Where = ir.AllOf(slices.Concat(have, union.Residue(have))...)
		scans++
		return c.Build()
	})
	if scans != 1 || narrow.ID() == input.ID() {
		return nil
	}
	return narrow
}
