package rules

import (
	"regexp"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/workload"
)

// rule is one recording rule.
type rule struct {
	name, expr string
	definition string   // what it records, before its long windows were staged; empty for a stage
	differs    []string // from its definition
	group      *group
	position   int // it comes after the rules that it reads
}

// group is rules that are evaluated at the same times, in order.
type group struct {
	interval time.Duration
	rules    []*rule
}

// book is the rules so far.
type book struct {
	series.Semantics
	// longest is the interval of rules with long windows, and the width of their stages. It is below
	// the lookback, so that a recorded series has no gaps.
	longest time.Duration
	rules   []*rule
	known   map[identity]*rule
	taken   map[string]bool // names
}

// identity tells rules apart. A stage is never shared with a query, which could shorten its
// interval, so that its windows would overlap.
type identity struct {
	expr  string
	stage bool
}

var recordedName = regexp.MustCompile(`\w*:[\w:]*`)

func newBook(semantics series.Semantics, w *workload.Workload) *book {
	b := &book{Semantics: semantics, longest: 4 * time.Minute, known: map[identity]*rule{}, taken: map[string]bool{}}
	for b.longest > time.Second && b.longest > semantics.Lookback*4/5 {
		b.longest = (b.longest / 2).Truncate(time.Second)
	}
	for _, q := range w.Queries { // the user's own rules
		for _, name := range recordedName.FindAllString(q.Name+" "+q.Text, -1) {
			b.taken[name] = true
		}
	}
	return b
}

// record returns the rule for a definition that is read at a step, with its long windows staged.
func (b *book) record(d *definition, step time.Duration, estimates bool) *rule {
	e, _ := syntax.ParseExpr(d.text) // it was lowered from this text
	name, interval := nameOf(e, d.node), min(max(step, time.Second), b.longest)
	s := &staging{book: b, estimates: estimates}
	if hasLongWindow(d.node) {
		e, interval = s.replace(e, false), b.longest
	}
	name.plain = name.plain && !s.estimated
	r := b.add(name, identity{expr: e.String()}, interval)
	r.definition = d.text
	r.differs = s.differs
	b.keepTogether(append(s.stages, r))
	return r
}

func (b *book) add(n name, id identity, interval time.Duration) *rule {
	r := b.known[id]
	if r == nil {
		r = &rule{name: n.spell(id.expr, b.taken), expr: id.expr, position: len(b.rules)}
		r.group = &group{interval, []*rule{r}}
		b.rules, b.known[id], b.taken[r.name] = append(b.rules, r), r, true
	}
	r.group.interval = min(r.group.interval, interval)
	return r
}

// keepTogether merges the groups of some rules.
func (b *book) keepTogether(rules []*rule) {
	into := rules[0].group
	for _, r := range rules {
		if from := r.group; from != into {
			into.interval, into.rules = min(into.interval, from.interval), append(into.rules, from.rules...)
			for _, moved := range from.rules {
				moved.group = into
			}
		}
	}
	slices.SortFunc(into.rules, func(a, b *rule) int { return a.position - b.position })
}

func (b *book) groups() (all []*group) {
	for _, r := range b.rules {
		if r.group.rules[0] == r {
			all = append(all, r.group)
		}
	}
	return all
}
