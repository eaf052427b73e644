package aggregate

import (
	"strings"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

type extreme[T vector.Element] struct {
	value T
	seen  bool
}

// newExtreme makes min or max. With false before true, bool_and and bool_or are these too.
func newExtreme(m ir.Measure) Folder {
	greatest := m.Fn == ir.Max || m.Fn == ir.BoolOr
	switch vector.KindOfType(m.Type) {
	case vector.Bools:
		return extremeFold(greatest, func(a, b bool) int { return vector.Bit(a) - vector.Bit(b) }, nil)
	case vector.Ints:
		return numberExtreme(greatest, func(a, b int64) int { return vector.Bit(a > b) - vector.Bit(a < b) })
	case vector.Floats:
		return numberExtreme(greatest, vector.CompareFloats)
	case vector.Wides:
		return extremeFold(greatest, vector.CompareWides, nil)
	case vector.Numbers:
		return extremeFold(greatest, vector.Number.Compare, nil)
	case vector.Intervals:
		return extremeFold(greatest, vector.CompareIntervals, nil)
	}
	var held int64
	f := extremeFold(greatest, strings.Compare, func(old, text string) string {
		held += int64(len(text) - len(old))
		return strings.Clone(text) // or it would keep its whole page alive
	})
	f.held = &held
	return f
}

// extremeFold keeps the later of two equal values, as PostgreSQL does; -0 and 0 can tell.
func extremeFold[T vector.Element](greatest bool, compare func(a, b T) int, keep func(old, value T) T) *fold[extreme[T], T] {
	sign := 2*vector.Bit(greatest) - 1
	offer := func(s *extreme[T], x T) {
		if s.seen && (sign*compare(x, s.value) < 0 || keep != nil && x == s.value) {
			return
		}
		if keep != nil {
			x = keep(s.value, x)
		}
		*s = extreme[T]{x, true}
	}
	return &fold[extreme[T], T]{
		update: func(states []extreme[T], groups []int32, args []*vector.Vector) {
			for i, x := range vector.Values[T](args[0]) {
				offer(&states[groups[i]], x)
			}
		},
		combine: func(into, from *extreme[T]) {
			if from.seen {
				offer(into, from.value)
			}
		},
		finish: func(s *extreme[T]) (T, bool, error) { return s.value, s.seen, nil },
	}
}

// numberExtreme turns most rows away with one comparison and no call.
func numberExtreme[T int64 | float64](greatest bool, compare func(a, b T) int) Folder {
	f := extremeFold(greatest, compare, nil)
	f.update = func(states []extreme[T], groups []int32, args []*vector.Vector) {
		for i, x := range vector.Values[T](args[0])[:len(groups)] {
			switch s := &states[groups[i]]; {
			case s.seen && (greatest && x < s.value || !greatest && x > s.value):
			case !s.seen || x <= s.value || x > s.value || compare(x, s.value) > 0 == greatest: // Only NaN needs the call.
				*s = extreme[T]{x, true}
			}
		}
	}
	return f
}
