package history

import (
	"cmp"
	"slices"
)

// Within returns the times that two spans share.
func (s Span) Within(other Span) Span { return Span{max(s.From, other.From), min(s.To, other.To)} }

// Has reports whether a span has all the times of another.
func (s Span) Has(other Span) bool { return s.From <= other.From && other.To <= s.To }

// Blocks returns the whole blocks that a span meets.
func (s Span) Blocks() Span { return Span{floor(s.From-1, BlockWidth) + 1, ceil(s.To, BlockWidth)} }

// Spans is a set of times: spans in order, of which no two touch. No method changes it.
type Spans []Span

// With returns the set with some more times.
func (all Spans) With(span Span) Spans {
	if span.Empty() {
		return all
	}
	var out Spans
	for _, s := range all {
		if s.Meets(Span{span.From - 1, span.To + 1}) {
			span = span.Hull(s)
		} else {
			out = append(out, s)
		}
	}
	out = append(out, span)
	slices.SortFunc(out, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	return out
}

// Without returns the set without the times of some spans.
func (all Spans) Without(spans ...Span) Spans {
	for _, span := range spans {
		if span.Empty() {
			continue
		}
		var out Spans
		for _, s := range all {
			for _, rest := range []Span{{s.From, min(s.To, span.From-1)}, {max(s.From, span.To+1), s.To}} {
				if !rest.Empty() {
					out = append(out, rest)
				}
			}
		}
		all = out
	}
	return all
}

// Within returns the set's times in a span.
func (all Spans) Within(span Span) (out Spans) {
	for _, s := range all {
		if s.Meets(span) {
			out = append(out, s.Within(span))
		}
	}
	return out
}

// Hull returns the shortest span that has all of the set.
func (all Spans) Hull() Span {
	if len(all) == 0 {
		return Never
	}
	return Span{all[0].From, all[len(all)-1].To}
}

// Width returns how many milliseconds the set has.
func (all Spans) Width() (width int64) {
	for _, s := range all {
		width += s.To - s.From + 1
	}
	return width
}
