package aggregate

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

type bitsSoFar struct {
	value int64
	seen  bool
}

// bitwise makes the aggregate that combines integers with an operator.
func bitwise(operator func(a, b int64) int64) func(ir.Measure) Folder {
	combine := func(into, from *bitsSoFar) {
		switch {
		case !into.seen:
			*into = *from
		case from.seen:
			into.value = operator(into.value, from.value)
		}
	}
	return func(ir.Measure) Folder {
		return &fold[bitsSoFar, int64]{
			update: func(states []bitsSoFar, groups []int32, args []*vector.Vector) {
				var one bitsSoFar
				for i, x := range vector.Values[int64](args[0])[:len(groups)] {
					one = bitsSoFar{x, true}
					combine(&states[groups[i]], &one)
				}
			},
			combine: combine,
			finish:  func(s *bitsSoFar) (int64, bool, error) { return s.value, s.seen, nil },
		}
	}
}
