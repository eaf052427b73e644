package promql

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/ir"
)

// variable matches a whole value, so that a regular expression that ends in $ is none.
var variable = regexp.MustCompile(`^\$[A-Za-z_]\w*$`)

// scan returns the raw samples that a selector's matchers choose. Matchers that mean the same give
// the same scan, whatever their order and spelling.
func (l *lowering) scan(matchers []*labels.Matcher) *ir.Scan {
	var conditions []ir.Expr
	for _, m := range matchers {
		conditions = append(conditions, l.condition(m))
	}
	conditions = inOrder(conditions)
	name := ""
	for i, c := range conditions {
		if m, ok := matcherOf(c); ok && m.Name == ir.MetricName && m.Type == labels.MatchEqual && m.Value != "" {
			name, conditions = m.Value, slices.Delete(conditions, i, i+1)
			break
		}
	}
	scan := *ir.ScanAll(ir.MetricTable(name))
	scan.Where = ir.AllOf(conditions...)
	return scan.Build()
}

func inOrder(conditions []ir.Expr) []ir.Expr {
	slices.SortFunc(conditions, func(a, b ir.Expr) int { return cmp.Compare(a.String(), b.String()) })
	return conditions
}

func (l *lowering) condition(m *labels.Matcher) ir.Expr {
	label := ir.Label(ir.LabelsColumn, m.Name)
	var c ir.Expr
	switch {
	case l.Variables && variable.MatchString(m.Value):
		c = ir.Predicate(ir.Matches, label, ir.NewParam(strings.TrimPrefix(m.Value, "$"), ir.Text.Type()))
	case m.Type == labels.MatchEqual || m.Type == labels.MatchNotEqual:
		c = ir.Predicate(ir.Eq, label, text(m.Value))
	default:
		c = matches(label, l.pattern(m.Value))
	}
	if m.Type == labels.MatchEqual || m.Type == labels.MatchRegexp {
		return c
	}
	if call, ok := c.(*ir.Call); ok && call.Fn.Negated != nil {
		return ir.Predicate(call.Fn.Negated, call.Args...)
	}
	return ir.Predicate(ir.Not, c)
}

const noNewline = "(?-s:"

// pattern spells out an old upstream's reading of ".", so that the IR has one meaning for all.
func (l *lowering) pattern(p string) string {
	if !l.DotSkipsNewline || !strings.Contains(p, ".") {
		return p
	}
	with, err1 := syntax.Parse(p, syntax.Perl|syntax.DotNL)
	without, err2 := syntax.Parse(p, syntax.Perl)
	if err1 == nil && err2 == nil && with.Equal(without) {
		return p
	}
	return noNewline + p + ")"
}

func matches(label ir.Expr, pattern string) ir.Expr {
	re, err := syntax.Parse(pattern, syntax.Perl|syntax.DotNL)
	if err != nil {
		return ir.Predicate(ir.Matches, label, text(pattern))
	}
	for re.Op == syntax.OpCapture {
		re = re.Sub[0]
	}
	if (re.Op == syntax.OpStar || re.Op == syntax.OpPlus) && re.Sub[0].Op == syntax.OpAnyChar {
		if re.Op == syntax.OpStar {
			return ir.True
		}
		return ir.Predicate(ir.Ne, label, text(""))
	}
	values := literals(re)
	slices.Sort(values)
	args := []ir.Expr{label}
	for _, v := range slices.Compact(values) {
		args = append(args, text(v))
	}
	switch len(args) {
	case 1:
		return ir.Predicate(ir.Matches, label, text(pattern))
	case 2:
		return ir.Predicate(ir.Eq, args...)
	}
	return ir.Predicate(ir.In, args...)
}

// maxLiterals bounds the set that a pattern is turned into; a variable's "All" lists every value.
const maxLiterals = 4096

// literals returns every string that a pattern matches, or nil if those are not a short list.
func literals(re *syntax.Regexp) (all []string) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return []string{""}
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase == 0 {
			return []string{string(re.Rune)}
		}
	case syntax.OpCharClass:
		for i := 0; i < len(re.Rune) && len(all) <= 64; i += 2 {
			for r := re.Rune[i]; r <= re.Rune[i+1] && len(all) <= 64; r++ {
				all = append(all, string(r))
			}
		}
		if len(all) <= 64 {
			return all
		}
	case syntax.OpCapture:
		return literals(re.Sub[0])
	case syntax.OpQuest:
		if all = literals(re.Sub[0]); all != nil {
			return append(all, "")
		}
	case syntax.OpAlternate, syntax.OpConcat:
		for _, sub := range re.Sub {
			if all = combine(re.Op, all, literals(sub)); all == nil {
				break
			}
		}
		return all
	}
	return nil
}

func combine(op syntax.Op, sofar, next []string) (all []string) {
	switch {
	case sofar == nil || next == nil:
		return next
	case op == syntax.OpAlternate && len(sofar)+len(next) <= maxLiterals:
		return append(sofar, next...)
	case op == syntax.OpConcat && len(sofar)*len(next) <= maxLiterals:
		for _, a := range sofar {
			for _, b := range next {
				all = append(all, a+b)
			}
		}
	}
	return all
}

// Matchers returns label matchers that choose at least the series of a metric's scan, and whether
// they choose exactly those. A matcher's Matches method is not usable: they are for sending.
func Matchers(scan *ir.Scan) (matchers []labels.Matcher, exact bool) {
	if scan.Table.Name != "" {
		matchers = append(matchers, labels.Matcher{Type: labels.MatchEqual, Name: ir.MetricName, Value: scan.Table.Name})
	}
	exact = true
	for _, c := range ir.Conjuncts(scan.Where) {
		m, ok := matcherOf(c)
		if exact = exact && ok; ok {
			matchers = append(matchers, m)
		}
	}
	return matchers, exact
}

var negated = map[labels.MatchType]labels.MatchType{
	labels.MatchEqual: labels.MatchNotEqual, labels.MatchNotEqual: labels.MatchEqual,
	labels.MatchRegexp: labels.MatchNotRegexp, labels.MatchNotRegexp: labels.MatchRegexp,
}

func matcherOf(condition ir.Expr) (m labels.Matcher, ok bool) {
	c, ok := condition.(*ir.Call)
	if !ok || len(c.Args) == 0 {
		return m, false
	}
	switch c.Fn {
	case ir.Not:
		m, ok = matcherOf(c.Args[0])
		m.Type = negated[m.Type]
		return m, ok
	case ir.Or:
		return alternation(c.Args)
	}
	label := ir.CallOf(c.Args[0], ir.LabelOf)
	if label == nil || label.Args[0].ID() != ir.LabelsColumn.ID() {
		return m, false
	}
	var values []string
	for _, a := range c.Args[1:] {
		v, constant := ir.ConstOf(a)
		if !constant || v.Null {
			return m, false
		}
		if c.Fn == ir.In {
			v.Text = regexp.QuoteMeta(v.Text)
		}
		values = append(values, v.Text)
	}
	m.Name, m.Value = ir.LabelNames(label)[0], strings.Join(values, "|")
	m.Type, ok = map[*ir.Function]labels.MatchType{
		ir.Eq: labels.MatchEqual, ir.Ne: labels.MatchNotEqual, ir.In: labels.MatchRegexp, ir.Matches: labels.MatchRegexp,
	}[c.Fn]
	return m, ok
}

// alternation returns the one matcher for a choice among values and patterns of one label.
func alternation(arms []ir.Expr) (all labels.Matcher, ok bool) {
	var patterns []string
	for _, arm := range arms {
		m, ok := matcherOf(arm)
		if !ok || m.Type != labels.MatchEqual && m.Type != labels.MatchRegexp || all.Name != "" && m.Name != all.Name {
			return all, false
		}
		if all.Name = m.Name; m.Type == labels.MatchEqual {
			m.Value = regexp.QuoteMeta(m.Value)
		}
		patterns = append(patterns, "(?:"+m.Value+")")
	}
	all.Type, all.Value = labels.MatchRegexp, strings.Join(patterns, "|")
	return all, true
}

// Selects reports whether a scan's selector is one that Prometheus accepts: some matcher must
// reject the empty label. A scan whose only such matcher is a variable has none.
func Selects(scan *ir.Scan) bool {
	matchers, _ := Matchers(scan)
	return slices.ContainsFunc(matchers, func(m labels.Matcher) bool {
		compiled, err := labels.NewMatcher(m.Type, m.Name, m.Value)
		return err == nil && !compiled.Matches("")
	})
}
