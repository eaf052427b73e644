package summaries

import "math"

// stride is how many values are prepared before any summary is touched. The loop that touches them
// is then short, so that its cache misses overlap.
const stride = 256

// AddNumbers adds values[i] to all[groups[i]], for each i. The summaries are of one sketch.
func AddNumbers(all []Quantiles, groups []int32, values []float64) {
	if len(groups) == 0 {
		return
	}
	mapping, ok := all[groups[0]].(*ddSketch)
	if !ok {
		for i, g := range groups {
			all[g].Add(values[i])
		}
		return
	}
	var buckets [stride]int
	for ; len(groups) > 0; groups, values = groups[min(stride, len(groups)):], values[min(stride, len(groups)):] {
		part := values[:min(stride, len(groups))]
		for i, x := range part {
			buckets[i] = mapping.bucket(x)
		}
		for i, x := range part {
			d := all[groups[i]].(*ddSketch)
			// A sketch with buckets is past its few values, and these limits leave only normal, positive numbers.
			if at := uint(buckets[i] - d.positive.first); at < uint(len(d.positive.counts)) &&
				x >= d.least && x <= d.greatest && x >= smallestNormal && d.count < math.MaxUint32 {
				d.positive.counts[at]++
				d.count++
			} else {
				d.Add(x)
			}
		}
	}
}

// AddWords adds words[i] to all[groups[i]], for each i.
func AddWords(all []Distinct, groups []int32, words []int64) {
	var (
		registers [stride]*byte
		ranks     [stride]byte
	)
	for ; len(groups) > 0; groups, words = groups[min(stride, len(groups)):], words[min(stride, len(groups)):] {
		n := 0
		for i, g := range groups[:min(stride, len(groups))] {
			if h, ok := all[g].(*hyperLogLog); ok && h.registers != nil {
				registers[n], ranks[n] = h.register(mix(uint64(words[i])))
				n++
			} else {
				all[g].AddWord(uint64(words[i]))
			}
		}
		for i, register := range registers[:n] {
			if ranks[i] > *register {
				*register = ranks[i]
			}
		}
	}
}
