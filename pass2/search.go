package pass2

import (
	"encoding/binary"
	"slices"
)

// roles says in which forms of the workload a candidate stands for its query. Sharing is searched for
// in each form: among all candidates at once, a query's unfiltered aggregate would keep its own
// predicate out of every shared state.
type roles struct {
	written   bool // with each filter where its query has it
	narrowest bool // with each filter below all the aggregates that it can cross
}

func (r roles) with(other roles) roles {
	return roles{written: r.written || other.written, narrowest: r.narrowest || other.narrowest}
}

// source is the candidate of Pass 1 in which a part was found.
type source struct {
	roles
	rules   []string
	widened bool
}

func (s *source) foundIn() *source { return s }

// merge notes that the same part is in another candidate too.
func (s *source) merge(other source) {
	s.roles = s.with(other.roles)
	if len(other.rules) < len(s.rules) {
		s.rules = other.rules
	}
}

// part is what a state may be shared among: aggregates of either language, or reads of samples.
type part interface {
	comparable
	foundIn() *source
}

// byRole returns the parts of each form of the workload that differs.
func byRole[P part](parts []P) (forms [][]P) {
	written := slices.DeleteFunc(slices.Clone(parts), func(p P) bool { return !p.foundIn().written })
	narrowest := slices.DeleteFunc(slices.Clone(parts), func(p P) bool { return !p.foundIn().narrowest })
	if len(written) > 0 {
		forms = append(forms, written)
	}
	if len(narrowest) > 0 && !slices.Equal(written, narrowest) {
		forms = append(forms, narrowest)
	}
	return forms
}

// searchSets is the search for sharing. It calls share once for each part alone, and for each set
// that alike offers among the parts of one form of the workload.
func searchSets[P part](parts []P, alike func(parts []P, offer func([]P)), share func([]P)) {
	places := make(map[P]uint64, len(parts))
	for i, p := range parts {
		places[p] = uint64(i)
		share([]P{p})
	}
	tried := map[string]bool{}
	offer := func(set []P) {
		var key []byte
		for _, p := range set {
			key = binary.AppendUvarint(key, places[p])
		}
		if len(set) > 1 && !tried[string(key)] {
			tried[string(key)] = true
			share(set)
		}
	}
	for _, form := range byRole(parts) {
		if len(form) > 1 {
			alike(form, offer)
		}
	}
}

// groupsBy splits parts by a likeness, in the order of their first members.
func groupsBy[P part, K comparable](parts []P, likeness func(P) K) (groups [][]P) {
	places := map[K]int{}
	for _, p := range parts {
		key := likeness(p)
		if _, ok := places[key]; !ok {
			places[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], p)
	}
	return groups
}

// pairsOf returns each pair of some items, or none if there are more items than a limit.
func pairsOf[T any](items []T, limit int) (pairs [][]T) {
	if len(items) > limit {
		return nil
	}
	for i, item := range items {
		for _, earlier := range items[:i] {
			pairs = append(pairs, []T{earlier, item})
		}
	}
	return pairs
}

// rulesOf returns the rules behind some parts: those of the first, then any that only others have.
func rulesOf[P part](parts []P) []string {
	rules := parts[0].foundIn().rules
	for _, p := range parts[1:] {
		for _, rule := range p.foundIn().rules {
			rules = withRule(rules, rule)
		}
	}
	return rules
}

func withRule(rules []string, rule string) []string {
	if slices.Contains(rules, rule) {
		return rules
	}
	return append(slices.Clip(rules), rule)
}
