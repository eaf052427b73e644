package summaries

import "math"

// Sum is a sum that carries its rounding error along, so that how its terms were grouped hardly
// shows in the result. The zero value is the sum of nothing.
type Sum struct{ Rounded, Lost float64 }

// Add returns the sum with one more term.
func (s Sum) Add(x float64) Sum {
	t := s.Rounded + x
	share := t - s.Rounded
	return Sum{t, s.Lost + ((s.Rounded - (t - share)) + (x - share))}
}

// Merge returns the sum of both sums' terms.
func (s Sum) Merge(other Sum) Sum {
	s = s.Add(other.Rounded)
	s.Lost += other.Lost
	return s
}

// Value returns the total.
func (s Sum) Value() float64 {
	if s.Lost != s.Lost { // the sum went through an infinity, and nothing finite was lost
		return s.Rounded
	}
	return s.Rounded + s.Lost
}

// Moments give a variance without the cancellation of a sum of squares. The zero value has no values.
type Moments struct{ Count, Mean, Squares float64 }

// MomentsOf returns the moments of one value. An infinity has no variance.
func MomentsOf(x float64) Moments { return Moments{Count: 1, Mean: x, Squares: x * 0} }

// Merge returns the moments of the values of both.
func (m Moments) Merge(other Moments) Moments {
	if m.Count == 0 {
		return other
	}
	if other.Count == 0 {
		return m
	}
	count, gap := m.Count+other.Count, other.Mean-m.Mean
	share := other.Count / count
	return Moments{count, m.Mean + gap*share, m.Squares + other.Squares + gap*gap*m.Count*share}
}

// Variance returns the variance of the values as a population.
func (m Moments) Variance() float64 { return math.Abs(m.Squares) / m.Count }

// Least is PromQL's minimum: NaN only if both are.
func Least(a, b float64) float64 {
	if b < a || a != a {
		return b
	}
	return a
}

// Greatest is PromQL's maximum: NaN only if both are.
func Greatest(a, b float64) float64 {
	if b > a || a != a {
		return b
	}
	return a
}

// Run summarizes consecutive samples of one series: enough for a counter's increase across its
// resets, and for the functions over time that merge. The zero value has no samples.
type Run struct {
	Count               float64
	FirstTime, LastTime int64
	First, Last         float64
	BeforeResets        float64 // the sum of the values from which the series fell
	Resets, Changes     float64
	Sum                 Sum
	Min, Max            float64
}

// RunOf returns the run of one sample.
func RunOf(t int64, v float64) Run {
	return Run{Count: 1, FirstTime: t, LastTime: t, First: v, Last: v, Sum: Sum{Rounded: v}, Min: v, Max: v}
}

// Add adds the next sample's value to a run that has one already. The caller sets LastTime.
func (r *Run) Add(v float64) {
	r.step(v)
	r.Count, r.Last = r.Count+1, v
	r.Sum, r.Min, r.Max = r.Sum.Add(v), Least(r.Min, v), Greatest(r.Max, v)
}

// step counts what happens between the last value and the next.
func (r *Run) step(next float64) {
	if next < r.Last {
		r.Resets++
		r.BeforeResets += r.Last
	}
	if Changed(r.Last, next) {
		r.Changes++
	}
}

// Extend adds the run that comes next in time. A reset between the two counts.
func (r *Run) Extend(next *Run) {
	if next.Count == 0 {
		return
	}
	if r.Count == 0 {
		*r = *next
		return
	}
	r.step(next.First)
	r.Count, r.LastTime, r.Last = r.Count+next.Count, next.LastTime, next.Last
	r.BeforeResets, r.Resets, r.Changes = r.BeforeResets+next.BeforeResets, r.Resets+next.Resets, r.Changes+next.Changes
	r.Sum, r.Min, r.Max = r.Sum.Merge(next.Sum), Least(r.Min, next.Min), Greatest(r.Max, next.Max)
}

// Changed reports whether a series changed between two values; NaN to NaN is no change.
func Changed(from, to float64) bool { return from != to && (from == from || to == to) }
