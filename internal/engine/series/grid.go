package series

import (
	"time"

	"github.com/asapd/asapd/ir"
)

// Grid is evenly spaced instants, in milliseconds since 1970. Its step is positive.
type Grid struct {
	Start, Step int64
	Len         int
}

// NewGrid returns the instants from start up to end.
func NewGrid(start, end, step int64) Grid {
	return Grid{Start: start, Step: step, Len: int(max(0, FloorDiv(end-start, step)+1))}
}

// Instant returns the grid of one instant.
func Instant(t int64) Grid { return Grid{Start: t, Step: 1, Len: 1} }

// At returns the instant at a position.
func (g Grid) At(i int) int64 { return g.Start + int64(i)*g.Step }

// End returns the last instant.
func (g Grid) End() int64 { return g.At(g.Len - 1) }

// Slice returns the instants at positions [i, j).
func (g Grid) Slice(i, j int) Grid { return Grid{Start: g.At(i), Step: g.Step, Len: j - i} }

// Between returns the positions [i, j) of the instants in [from, to].
func (g Grid) Between(from, to int64) (i, j int) {
	from, to = max(from, g.Start), min(to, g.End())
	if from > to {
		return 0, 0
	}
	return int((from - g.Start + g.Step - 1) / g.Step), int((to-g.Start)/g.Step) + 1
}

// FloorDiv divides, rounding down, by a positive number.
func FloorDiv(a, b int64) int64 {
	if a < 0 {
		a -= b - 1
	}
	return a / b
}

// Semantics are the ways in which versions of Prometheus differ over the same samples. The zero
// value, with a lookback, is the current one.
type Semantics struct {
	Lookback time.Duration

	ClosedWindows    bool // a window holds the sample on its left edge
	ZeroBeforeCap    bool // rate clamps to a counter's zero before it caps the gap at the start
	LoneValueIsFlat  bool // stddev of a lone NaN or infinity is 0
	AlwaysBlends     bool // a quantile that falls on a value still mixes in its neighbour, with weight 0
	TinyBucketsCount bool // histogram_quantile sees differences between buckets as small as rounding
}

// Reach returns how many milliseconds before its end a sample's window starts, inclusively.
func (s Semantics) Reach(n *ir.Sample) int64 {
	before, after := n.Extent(s.Lookback)
	reach := (before + after).Milliseconds()
	if s.ClosedWindows {
		return reach
	}
	return reach - 1
}

// Lag returns how long before its instant a sample's window ends.
func (s Semantics) Lag(n *ir.Sample) time.Duration {
	_, after := n.Extent(s.Lookback)
	return n.Offset - after
}

// Request is the range that @ start() and @ end() refer to.
type Request struct{ Start, End int64 }

// WindowEnds returns where a sample's windows end for the instants of a grid. For a pinned
// sample that is one time, however many instants there are.
func (s Semantics) WindowEnds(n *ir.Sample, g Grid, r Request) Grid {
	if n.Anchor != ir.Unanchored {
		g = Instant([...]int64{ir.AtTime: n.At, ir.AtStart: r.Start, ir.AtEnd: r.End}[n.Anchor])
	}
	g.Start -= s.Lag(n).Milliseconds()
	return g
}

// Multiples returns the multiples of step in [from, to]: a subquery's grid.
func Multiples(from, to, step int64) Grid { return NewGrid(-FloorDiv(-from, step)*step, to, step) }
