package series

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// extended is a function under anchored or smoothed. Its samples reach a lookback beyond its range.
func extended(s *slider, p samples.Points, i int) float64 {
	fn := s.node.Fn
	_, after := s.node.Extent(s.env.Lookback)
	end := s.end(i) - after.Milliseconds()
	start, smooth := end-s.node.Range.Milliseconds(), fn.Modifier == ir.Smoothed
	if p.T[0] > end || !fn.Instant && p.T[len(p.T)-1] <= start {
		return Absent
	}
	counter := fn.Name == "rate" || fn.Name == "increase"
	last := valueAt(p, end, smooth, counter)
	if fn.Instant {
		return last
	}
	first := valueAt(p, start, smooth, counter)
	inside := p.Between(start+1, end-1).V
	run := summaries.RunOf(start, first)
	for _, v := range inside {
		run.Add(v)
	}
	run.Add(last)
	switch fn.Name {
	case "changes":
		return run.Changes
	case "resets":
		return run.Resets
	case "delta":
		return last - first
	case "increase":
		return last - first + run.BeforeResets
	}
	return (last - first + run.BeforeResets) / s.node.Range.Seconds()
}

// valueAt returns a series' value at a time: that of the last sample up to it, or with smooth a
// point on the line to the next one. Before the first sample it is that one's.
func valueAt(p samples.Points, t int64, smooth, counter bool) float64 {
	i, exact := slices.BinarySearch(p.T, t)
	if exact || i == 0 {
		return p.V[i]
	}
	from := p.V[i-1]
	if !smooth || i == len(p.T) {
		return from
	}
	if counter && p.V[i] < from { // it was reset, and is taken to have started over at once
		from = 0
	}
	return from + (p.V[i]-from)*float64(t-p.T[i-1])/float64(p.T[i]-p.T[i-1])
}
