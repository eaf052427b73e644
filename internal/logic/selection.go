package logic

import (
	"regexp"
	"slices"

	"github.com/asapd/asapd/ir"
)

// Selection is the rows that meet all of some conditions. Conditions that compare an expression
// with constants are read as boxes; any other is kept whole, and compared by equality.
type Selection []ir.Expr

// Contains reports whether every row of other is proved to be in s.
func (s Selection) Contains(other Selection) bool {
	return !slices.ContainsFunc(s, func(c ir.Expr) bool { return !other.implies(c, maxCaseSplits) })
}

// Residue returns the conditions of s that the rows of other are not proved to meet.
func (s Selection) Residue(other Selection) Selection {
	return slices.DeleteFunc(slices.Clone(s), func(c ir.Expr) bool { return other.implies(c, maxCaseSplits) })
}

// Union returns the selection of the rows that are in any of some selections: the conditions that
// all of them meet, and the disjunction of the rest if each has a rest. A condition that only
// some of them apply is never part of it.
func Union(selections ...Selection) Selection {
	var common Selection
	tried := map[ir.ID]bool{}
	for _, c := range slices.Concat(selections...) {
		if !tried[c.ID()] && !slices.ContainsFunc(selections, func(s Selection) bool { return !s.implies(c, 0) }) {
			common = append(common, c)
		}
		tried[c.ID()] = true
	}
	var arms []ir.Expr
	for _, s := range selections {
		rest := s.Residue(common)
		if len(rest) == 0 || ir.TraitsOf(rest...).Has(ir.Parametric|ir.Raises) {
			return common
		}
		arms = append(arms, ir.AllOf(rest...))
	}
	either := ir.AnyOf(arms...)
	if s, ok := sideOf(either); ok {
		if values, finite := s.yes.members(); finite && !s.yes.null && len(values) > 1 {
			args := []ir.Expr{s.subject}
			for _, v := range values {
				args = append(args, v)
			}
			either = ir.Predicate(ir.In, args...)
		}
	}
	return append(common, either)
}

// Implies reports whether a condition is proved true of every row of s, without taking a disjunction
// of s apart. That is quick, and the condition is then no easier to test than s.
func (s Selection) Implies(condition ir.Expr) bool { return s.implies(condition, 0) }

// Fixes reports whether s leaves an expression just one value.
func (s Selection) Fixes(subject ir.Expr) bool {
	allowed := s.allowed(subject)
	values, finite := allowed.members()
	return finite && len(values) == 1 && !allowed.null
}

// IsBox reports whether a condition compares one expression with constants, and does nothing else.
func IsBox(condition ir.Expr) bool {
	_, ok := sideOf(condition)
	return ok
}

// maxCaseSplits bounds how many disjunctions a proof takes apart, one inside another.
const maxCaseSplits = 2

// implies reports whether the condition is proved true of every row of s.
func (s Selection) implies(condition ir.Expr, splits int) bool {
	if ir.IsTrue(condition) || !condition.Traits().Has(ir.Volatile) && slices.ContainsFunc(s, func(c ir.Expr) bool { return c.ID() == condition.ID() }) {
		return true
	}
	if read := condition.Columns(); len(read) > 0 && !slices.ContainsFunc(s, func(c ir.Expr) bool { return slices.ContainsFunc(c.Columns(), read.Has) }) {
		return false // only a tautology would be true, which is not worth the search
	}
	if goal, ok := sideOf(condition); ok && s.confines(goal.subject, everything.minus(goal.yes)) {
		return true
	}
	if subject, test := patternOf(condition); test != nil {
		if allowed := s.allowed(subject); !allowed.null && allMembers(allowed, test) {
			return true
		}
	}
	if and := ir.CallOf(condition, ir.And); and != nil {
		return !slices.ContainsFunc(and.Args, func(c ir.Expr) bool { return !s.implies(c, splits) })
	}
	if or := ir.CallOf(condition, ir.Or); or != nil && slices.ContainsFunc(or.Args, func(c ir.Expr) bool { return s.implies(c, 0) }) {
		return true
	}
	return ir.IsFalse(condition) && s.IsEmpty() || splits > 0 && s.impliesByCases(condition, splits)
}

func (s Selection) impliesByCases(condition ir.Expr, splits int) bool {
	for i, c := range s {
		or := ir.CallOf(c, ir.Or)
		if or != nil && !slices.ContainsFunc(or.Args, func(arm ir.Expr) bool {
			return !slices.Concat(s[:i], s[i+1:], ir.Conjuncts(arm)).implies(condition, splits-1)
		}) {
			return true
		}
	}
	return false
}

// IsEmpty reports whether the boxes of s are proved to leave no row.
func (s Selection) IsEmpty() bool {
	return slices.ContainsFunc(s, func(c ir.Expr) bool {
		side, ok := sideOf(c)
		return ok && s.confines(side.subject, everything)
	})
}

// allowed returns the values that the boxes of s leave an expression.
func (s Selection) allowed(subject ir.Expr) valueSet {
	set := everything
	for _, c := range s {
		if !slices.Equal(c.Columns(), subject.Columns()) {
			continue
		}
		if side, ok := sideOf(c); ok && side.subject.ID() == subject.ID() {
			set = set.and(side.yes)
		}
	}
	return set
}

// confines reports whether s keeps an expression from taking any of the given values.
func (s Selection) confines(subject ir.Expr, forbidden valueSet) bool {
	left := s.allowed(subject).and(forbidden)
	return left.isEmpty() || slices.ContainsFunc(s, func(c ir.Expr) bool {
		on, test := patternOf(c)
		return test != nil && on.ID() == subject.ID() && allMembers(left, func(text string) bool { return !test(text) })
	})
}

func allMembers(set valueSet, test func(string) bool) bool {
	values, finite := set.members()
	return finite && !slices.ContainsFunc(values, func(v *ir.Const) bool { return !test(v.Value.Text) })
}

// patternOf reads a condition as a label's match, or mismatch, with a constant pattern.
func patternOf(condition ir.Expr) (subject ir.Expr, test func(string) bool) {
	not := ir.CallOf(condition, ir.Not)
	if not != nil {
		condition = not.Args[0]
	}
	c := ir.CallOf(condition, ir.Matches)
	if c == nil {
		return nil, nil
	}
	pattern, constant := ir.ConstOf(c.Args[1])
	if !constant {
		return nil, nil
	}
	var re *regexp.Regexp // compiled only if there is a value to try
	return c.Args[0], func(text string) bool {
		if re == nil {
			re = regexp.MustCompile("^(?s:" + pattern.Text + ")$") // lowering has compiled it
		}
		return re.MatchString(text) == (not == nil)
	}
}
