package summaries

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

const (
	minRelativeError = 1e-4
	// fewValues are kept as they are, which is smaller than their buckets, and exact.
	fewValues = 128
	// maxBuckets bounds one sign's buckets. At 1% they span all doubles; at 0.01%, 10^21.
	maxBuckets     = 1 << 18
	smallestNormal = 0x1p-1022
	ddSketchBytes  = 176
)

// The values that have no bucket.
const (
	zeros = iota
	nans
	plusInfinities
	minusInfinities
	oddKinds
)

// ddSketch counts values in buckets whose ends differ by a bounded ratio. Its bound always holds.
type ddSketch struct {
	epsilon, scale     float64 // scale is the buckets for each doubling
	count              uint64
	few                values // all of them, until there are more than fewValues
	positive, negative buckets
	odd                [oddKinds]uint64
	least, greatest    float64 // of the values in buckets and the zeros
	lost               bool    // a value found no bucket, so no quantile is known
}

func newDDSketch(epsilon float64) *ddSketch {
	const leastSlope = 4.0 / 3 // of the parabola in bucket, against the natural logarithm
	epsilon, kept := epsilon*(1-1e-6), epsilon
	return &ddSketch{epsilon: kept, scale: 1 / (leastSlope * math.Log((1+epsilon)/(1-epsilon))), least: math.Inf(1), greatest: math.Inf(-1)}
}

// bucket numbers a positive, normal value. Between powers of two a parabola stands in for the
// logarithm, which takes 8% more buckets and a fraction of the time.
func (d *ddSketch) bucket(x float64) int {
	b := math.Float64bits(x)
	s := math.Float64frombits(b&(1<<52-1)|1023<<52) - 1
	return int((float64(int64(b>>52)) + float64(s*(4-s)*(1.0/3))) * d.scale)
}

// middle returns the value that is relatively nearest to both ends of a bucket.
func (d *ddSketch) middle(bucket int) float64 {
	end := func(bucket int) (float64, int) {
		exponent, part := math.Modf(float64(bucket) / d.scale)
		return 3 - math.Sqrt(4-3*part), int(exponent) - 1023
	}
	low, lowExponent := end(bucket)
	high, highExponent := end(bucket + 1)
	return math.Ldexp(2*low/(1+math.Ldexp(low/high, lowExponent-highExponent)), lowExponent)
}

func (d *ddSketch) Add(x float64) {
	if d.count++; d.count <= fewValues {
		d.few.Add(x)
		return
	}
	if d.few.all != nil {
		d.spill()
	}
	d.file(x)
}

func (d *ddSketch) spill() {
	for _, x := range d.few.all {
		d.file(x)
	}
	d.few.all = nil
}

func (d *ddSketch) file(x float64) {
	side, size := &d.positive, math.Abs(x)
	if x < 0 {
		side = &d.negative
	}
	if !(size >= smallestNormal && size <= math.MaxFloat64) {
		d.fileOdd(x)
		return
	}
	if x < d.least || x > d.greatest {
		d.least, d.greatest = min(d.least, x), max(d.greatest, x)
	}
	i := d.bucket(size)
	if uint(i-side.first) >= uint(len(side.counts)) && !side.reach(i, i+1) {
		d.lost = true
		return
	}
	if side.counts[i-side.first]++; side.counts[i-side.first] == 0 {
		d.lost = true
	}
}

func (d *ddSketch) fileOdd(x float64) {
	switch {
	case x == 0:
		d.odd[zeros]++
		d.least, d.greatest = min(d.least, 0), max(d.greatest, 0)
	case math.IsNaN(x):
		d.odd[nans]++
	case math.IsInf(x, 1):
		d.odd[plusInfinities]++
	case math.IsInf(x, -1):
		d.odd[minusInfinities]++
	default: // a subnormal has too few digits for a relative bound
		d.lost = true
	}
}

func (d *ddSketch) Count() float64 { return float64(d.count) }

func (d *ddSketch) Bytes() int {
	return ddSketchBytes + 8*cap(d.few.all) + 4*(cap(d.positive.counts)+cap(d.negative.counts))
}

func (d *ddSketch) Merge(other Summary) error {
	o, ok := other.(*ddSketch)
	if !ok || o.epsilon != d.epsilon {
		return errOtherSketch
	}
	if o.count <= fewValues {
		for _, x := range o.few.all {
			d.Add(x)
		}
		return nil
	}
	d.spill()
	d.count, d.least, d.greatest = d.count+o.count, min(d.least, o.least), max(d.greatest, o.greatest)
	for i, n := range o.odd {
		d.odd[i] += n
	}
	d.lost = d.lost || o.lost || !d.positive.merge(&o.positive) || !d.negative.merge(&o.negative)
	return nil
}

func (d *ddSketch) Quantile(fraction float64, rule Interpolation) (float64, error) {
	if d.count <= fewValues {
		return d.few.Quantile(fraction, rule)
	}
	if d.lost {
		return 0, ErrAssumption
	}
	return ranked{d.count - d.odd[nans], d.odd[nans], func(rank uint64, next bool) (below, above float64, err error) {
		if below = d.at(rank); !next {
			return below, below, nil
		}
		if above = d.at(rank + 1); below < 0 && above > 0 { // the two errors do not cancel as the values do
			err = ErrAssumption
		}
		return below, above, err
	}}.quantile(fraction, rule)
}

// at estimates the number of a rank.
func (d *ddSketch) at(rank uint64) float64 {
	var seen uint64
	reaches := func(n uint64) bool { seen += n; return seen > rank }
	if reaches(d.odd[minusInfinities]) {
		return math.Inf(-1)
	}
	for i, n := range slices.Backward(d.negative.counts) {
		if reaches(uint64(n)) {
			return min(max(-d.middle(d.negative.first+i), d.least), d.greatest)
		}
	}
	if reaches(d.odd[zeros]) {
		return 0
	}
	for i, n := range d.positive.counts {
		if reaches(uint64(n)) {
			return min(max(d.middle(d.positive.first+i), d.least), d.greatest)
		}
	}
	return math.Inf(1)
}

func (d *ddSketch) AppendBinary(b []byte) ([]byte, error) {
	b = binary.AppendUvarint(appendHeader(b, ir.Sketch{Family: ir.DDSketch, Epsilon: d.epsilon}), d.count)
	switch {
	case d.count <= fewValues:
		return appendFloats(b, d.few.all), nil
	case d.lost:
		return append(b, 1), nil
	}
	b = appendFloat(appendFloat(append(b, 0), d.least), d.greatest)
	for _, n := range d.odd {
		b = binary.AppendUvarint(b, n)
	}
	return d.negative.appendTo(d.positive.appendTo(b)), nil
}

func (d *ddSketch) decode(r *reader) {
	if d.count = r.count(); d.count <= fewValues {
		d.few.decode(r)
		r.require(uint64(len(d.few.all)) == d.count)
		return
	}
	if d.lost = r.count() != 0; d.lost {
		return
	}
	d.least, d.greatest = r.float(), r.float()
	var total uint64
	for i := range d.odd {
		d.odd[i] = r.count()
		total += d.odd[i]
	}
	r.require(total+d.positive.decode(r)+d.negative.decode(r) == d.count)
}

// buckets are the counts of consecutive buckets.
type buckets struct {
	first  int
	counts []uint32
}

// reach makes room for the buckets in [from, to), unless that takes too many.
func (s *buckets) reach(from, to int) bool {
	if len(s.counts) == 0 {
		s.first = from
	}
	end, spare := s.first+len(s.counts), 4+len(s.counts)/8
	if from >= s.first && to <= end {
		return true
	}
	if from = min(from, s.first); from < s.first {
		from = max(0, from-spare)
	}
	if to = max(to, end); to > end {
		to += spare
	}
	if to-from > maxBuckets {
		return false
	}
	counts := make([]uint32, to-from)
	copy(counts[s.first-from:], s.counts)
	s.first, s.counts = from, counts
	return true
}

// used returns the buckets without the empty ones at both ends.
func (s *buckets) used() (first int, counts []uint32) {
	first, counts = s.first, s.counts
	for len(counts) > 0 && counts[0] == 0 {
		first, counts = first+1, counts[1:]
	}
	for len(counts) > 0 && counts[len(counts)-1] == 0 {
		counts = counts[:len(counts)-1]
	}
	return first, counts
}

func (s *buckets) merge(other *buckets) bool {
	first, counts := other.used()
	if len(counts) == 0 || !s.reach(first, first+len(counts)) {
		return len(counts) == 0
	}
	var all uint64
	into := s.counts[first-s.first:][:len(counts)]
	for i, n := range counts {
		sum := uint64(into[i]) + uint64(n)
		into[i], all = uint32(sum), all|sum
	}
	return all <= math.MaxUint32
}

func (s *buckets) appendTo(b []byte) []byte {
	first, counts := s.used()
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(first)), uint64(len(counts)))
	for _, n := range counts {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func (s *buckets) decode(r *reader) (total uint64) {
	s.first = int(r.count())
	s.counts = make([]uint32, r.length(1))
	r.require(s.first <= math.MaxInt32)
	return r.addCounts(s.counts)
}
