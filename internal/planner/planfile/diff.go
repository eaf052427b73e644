package planfile

import (
	"fmt"
	"maps"
	"slices"

	"github.com/asapd/asapd/coverage"
)

// Diff is what changes from one plan to another.
type Diff struct {
	Version int    `json:"version"`
	Before  Totals `json:"before"`
	After   Totals `json:"after"`
	// Settings are those that differ. They may be the cause of all the rest.
	Settings []SettingChange `json:"settings"`
	Queries  []QueryChange   `json:"queries"`
	// Skipped is what only the later plan skips.
	Skipped       []Skip  `json:"skipped"`
	AddedStates   []State `json:"added_states"`
	RemovedStates []State `json:"removed_states"`
}

// Totals are a plan's.
type Totals struct {
	Queries int     `json:"queries"` // that have data
	Served  int     `json:"served"`
	States  int     `json:"states"`
	Bytes   int64   `json:"bytes"`
	Cost    float64 `json:"cost"`
	// Guessed says that there was no upstream to count series in.
	Guessed bool `json:"guessed"`
}

// SettingChange is a setting's two values.
type SettingChange struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// QueryChange is a query in both plans. One side is nil if it is only in the other.
type QueryChange struct {
	Name   string `json:"name"`
	Before *Query `json:"before"`
	After  *Query `json:"after"`
}

// Lost returns the names of the queries that came from states, and are now answered otherwise, skipped or without data.
func (d *Diff) Lost() (names []string) {
	for _, q := range d.Queries {
		if q.Before == nil || !q.Before.isServed() {
			continue
		}
		skipped := slices.ContainsFunc(d.Skipped, func(s Skip) bool { return s.Name == q.Name })
		if skipped || q.After != nil && !q.After.isServed() {
			names = append(names, q.Name)
		}
	}
	return names
}

func (q *Query) isServed() bool { return q.Source == FromState && !q.Empty }

// differs reports whether a query is asked or answered in another way than it was.
func (q *Query) differs(old *Query) bool {
	asked := old.Text != q.Text || old.Every != q.Every || old.Range != q.Range || old.Step != q.Step
	answered := old.Source != q.Source || old.Guarantee != q.Guarantee || old.Empty != q.Empty
	return asked || answered
}

// Compare returns what changes from one plan to another.
func Compare(before, after *Plan) *Diff {
	d := &Diff{
		Version: FormatVersion, Before: totalsOf(before), After: totalsOf(after), Settings: []SettingChange{}, Skipped: []Skip{},
		Queries: changedQueries(before.Queries, after.Queries), AddedStates: onlyIn(after.States, before.States), RemovedStates: onlyIn(before.States, after.States),
	}
	for _, name := range slices.Sorted(maps.Keys(after.Settings)) {
		if was, known := before.Settings[name]; known && was != after.Settings[name] {
			d.Settings = append(d.Settings, SettingChange{name, was, after.Settings[name]})
		}
	}
	for _, s := range after.Skipped {
		if !slices.ContainsFunc(before.Skipped, func(old Skip) bool { return old.Name == s.Name && old.Text == s.Text }) {
			d.Skipped = append(d.Skipped, s)
		}
	}
	return d
}

func totalsOf(p *Plan) Totals {
	served, _, withData := p.Served()
	return Totals{Queries: withData, Served: served, States: len(p.States), Bytes: p.Bytes, Cost: p.Cost.Total, Guessed: p.Settings["sizes"] == Guessed}
}

func changedQueries(before, after []Query) []QueryChange {
	brief := func(q Query) *Query {
		q.Candidates = nil
		q.Rewrites = nil
		return &q
	}
	was := map[string]*Query{}
	for _, q := range before {
		was[q.Name] = brief(q)
	}
	changes := []QueryChange{}
	for _, q := range after {
		old := was[q.Name]
		delete(was, q.Name)
		if old == nil || q.differs(old) {
			changes = append(changes, QueryChange{q.Name, old, brief(q)})
		}
	}
	for _, q := range before {
		if was[q.Name] != nil {
			changes = append(changes, QueryChange{Name: q.Name, Before: was[q.Name]})
		}
	}
	return changes
}

// onlyIn compares states by what they are, since their ids also depend on the upstream's address.
func onlyIn(states, others []State) []State {
	key := func(s State) string {
		return fmt.Sprint(s.Kind, s.Feed == coverage.PushDown, s.Family, s.Definition, s.Step, s.Phase, s.Delay, s.Observed)
	}
	known := map[string]bool{}
	for _, s := range others {
		known[key(s)] = true
	}
	return slices.DeleteFunc(append([]State{}, states...), func(s State) bool { return known[key(s)] })
}
