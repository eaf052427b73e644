package synth

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/histogram"
)

// ClassicBounds are the upper bounds of a usual classic histogram of seconds, but for +Inf.
var ClassicBounds = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

// Latencies counts made-up durations of requests, as an instrumented program does.
type Latencies struct {
	// Schema is that of the exponential buckets. It may be lowered at any time, and raised after a Reset.
	Schema int32

	random *rand.Rand
	median float64
	sum    float64
	finest map[int]float64 // counts, by the index of their bucket in the finest schema
	counts []float64       // by ClassicBounds, and not cumulative
}

// NewLatencies returns a histogram without observations.
func NewLatencies(seed uint64, schema int32) *Latencies {
	l := &Latencies{Schema: schema, random: rand.New(rand.NewPCG(seed, 1))}
	l.median = 0.02 + 0.2*l.random.Float64()
	l.Reset()
	return l
}

// Reset forgets the observations, as a restart does.
func (l *Latencies) Reset() {
	l.sum = 0
	l.finest = map[int]float64{}
	l.counts = make([]float64, len(ClassicBounds)+1)
}

// Observe counts up to so many requests.
func (l *Latencies) Observe(most int) {
	const spread = 0.6
	for range l.random.IntN(most + 1) {
		seconds := l.median * math.Exp(spread*l.random.NormFloat64())
		l.sum += seconds
		l.finest[int(math.Ceil(math.Log2(seconds)*(1<<histogram.ExponentialSchemaMax)))]++
		l.counts[sort.SearchFloat64s(ClassicBounds, seconds)]++
	}
}

// Exponential returns the native histogram with exponential buckets, of which it has only those that are not empty.
func (l *Latencies) Exponential() *histogram.FloatHistogram {
	h := &histogram.FloatHistogram{Schema: l.Schema, Sum: l.sum, ZeroThreshold: 0x1p-128}
	counts := map[int]float64{}
	for index, count := range l.finest {
		counts[(index-1)>>(histogram.ExponentialSchemaMax-l.Schema)+1] += count
	}
	next := 0
	for _, index := range slices.Sorted(maps.Keys(counts)) {
		h.PositiveSpans = append(h.PositiveSpans, histogram.Span{Offset: int32(index - next), Length: 1})
		h.PositiveBuckets = append(h.PositiveBuckets, counts[index])
		h.Count += counts[index]
		next = index + 1
	}
	return h.Compact(0)
}

// Custom returns the native histogram whose buckets are the classic ones.
func (l *Latencies) Custom() *histogram.FloatHistogram {
	h := &histogram.FloatHistogram{
		Schema: histogram.CustomBucketsSchema, Sum: l.sum, CustomValues: ClassicBounds,
		PositiveSpans: []histogram.Span{{Length: uint32(len(l.counts))}}, PositiveBuckets: slices.Clone(l.counts),
	}
	for _, count := range l.counts {
		h.Count += count
	}
	return h
}
