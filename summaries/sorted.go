package summaries

import "math"

// Sorting and merging values that are not NaN. Which of two comes first cannot be predicted, so it is
// chosen without a branch.

// mergeSorted fills out with the values of a and b, in order. It works from both ends at once, since
// each step has to wait for the last one at its own end.
func mergeSorted(out, a, b []float64) {
	for len(a) > 0 && len(b) > 0 {
		steps := min(len(a), len(b)) // in which neither end can use up a side
		i, j, k, l := 0, 0, len(a)-1, len(b)-1
		for range steps {
			least, other, fromA := math.Float64bits(b[j]), math.Float64bits(a[i]), 0
			if a[i] <= b[j] {
				least, fromA = other, 1
			}
			out[i+j], i, j = math.Float64frombits(least), i+fromA, j+1-fromA

			greatest, other, fromA := math.Float64bits(b[l]), math.Float64bits(a[k]), 0
			if a[k] > b[l] {
				greatest, fromA = other, 1
			}
			out[k+l+1], k, l = math.Float64frombits(greatest), k-fromA, l-1+fromA
		}
		out, a, b = out[steps:len(out)-steps], a[i:k+1], b[j:l+1]
	}
	copy(out[copy(out, a):], b)
}

func sortValues(values []float64) {
	var room [512]float64
	sortCopy(values, append(room[:0], values...))
}

// sortCopy sorts out, which starts as a copy of spare.
func sortCopy(out, spare []float64) {
	switch half := len(out) / 2; {
	case len(out) == 2:
		out[0], out[1] = min(out[0], out[1]), max(out[0], out[1])
	case len(out) > 2:
		sortCopy(spare[:half], out[:half])
		sortCopy(spare[half:], out[half:])
		mergeSorted(out, spare[:half], spare[half:])
	}
}
