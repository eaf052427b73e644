package summaries

import (
	"errors"
	"fmt"
	"math"

	"github.com/asapd/asapd/ir"
)

// ErrAssumption says that the data breaks what a family assumes, so that it cannot keep its bound.
// The exact plan has to answer instead.
var ErrAssumption = errors.New("the summary cannot keep its bound on this data")

// Summary is what every family can do.
type Summary interface {
	// Merge adds the values of another summary of the same sketch, which it leaves unchanged.
	Merge(other Summary) error
	// Bytes is the memory that it holds.
	Bytes() int
	// AppendBinary appends an encoding that starts with a version.
	AppendBinary(b []byte) ([]byte, error)
}

// Interpolation names a language's rule for a quantile that falls between two values.
type Interpolation uint8

// The rules.
const (
	PromQL         Interpolation = iota // linear, with NaN below every number; NaN over no values
	Continuous                          // percentile_cont: linear, with NaN above every number
	Discrete                            // percentile_disc: the first value that reaches the fraction
	ContinuousDown                      // Continuous, counting from the greatest value
	DiscreteDown                        // Discrete, likewise
)

// Quantiles is a summary of numbers that estimates any quantile. Reading one from several
// goroutines is safe.
type Quantiles interface {
	Summary
	Add(x float64)
	Count() float64
	Quantile(fraction float64, rule Interpolation) (float64, error)
}

// Distinct is a summary that counts different values. A value is given as a word or as a text, and
// equal values must be given alike.
type Distinct interface {
	Summary
	AddWord(w uint64)
	AddText(s string)
	Estimate() int64
}

// Check returns an error unless a summary of reasonable size keeps the sketch's bound.
func Check(s ir.Sketch) error {
	bounded, confident := s.Epsilon > 0 && s.Epsilon < 1, s.Delta > 0 && s.Delta < 1
	var ok bool
	switch s.Family {
	case ir.SortedValues, ir.DistinctSet, ir.Moments, ir.FirstRow, ir.Frequencies:
		ok = s.Epsilon == 0 && s.Delta == 0
	case ir.SpaceSaving:
		ok = s.Epsilon >= 0 && s.Epsilon < 1 && s.Delta == 0
	case ir.DDSketch:
		ok = bounded && s.Epsilon >= minRelativeError && s.Delta == 0
	case ir.KLL:
		ok = bounded && confident && kllWidth(s) <= maxKLLWidth
	case ir.HyperLogLog:
		ok = bounded && confident && hllPrecision(s) <= maxPrecision
	}
	if !ok {
		return fmt.Errorf("no summary of the family %q keeps epsilon %v with delta %v", s.Family, s.Epsilon, s.Delta)
	}
	return nil
}

// New returns an empty summary: a [Quantiles], a [Distinct], a [*Covariance], a [*First], a [*Frequencies] or a [*TopK].
func New(s ir.Sketch) (Summary, error) {
	if err := Check(s); err != nil {
		return nil, err
	}
	return newSummary(s), nil
}

func newSummary(s ir.Sketch) decodable {
	switch s.Family {
	case ir.DDSketch:
		return newDDSketch(s.Epsilon)
	case ir.KLL:
		return &kll{sketch: s, width: int(kllWidth(s)), levels: make([][]float64, 1)}
	case ir.DistinctSet:
		return &exactSet{}
	case ir.HyperLogLog:
		return &hyperLogLog{sketch: s, precision: uint8(hllPrecision(s))}
	case ir.Moments:
		return &Covariance{}
	case ir.FirstRow:
		return &First{}
	case ir.Frequencies:
		return &Frequencies{}
	case ir.SpaceSaving: // the sketch's bound is checked when the leaders are read, and sizes nothing
		return &TopK{epsilon: LeastShare}
	default:
		return &values{}
	}
}

// NewQuantiles returns an empty summary of a quantile family.
func NewQuantiles(s ir.Sketch) (Quantiles, error) {
	summary, err := New(s)
	if q, ok := summary.(Quantiles); ok || err != nil {
		return q, err
	}
	return nil, fmt.Errorf("%q is no quantile family", s.Family)
}

var errOtherSketch = errors.New("summaries of different sketches do not merge")

// ExpectedBytes estimates the memory of a summary that has seen so many values, or for a distinct
// family so many different ones.
func ExpectedBytes(s ir.Sketch, values float64) float64 {
	switch s.Family {
	case ir.DDSketch:
		if values > fewValues {
			return ddSketchBytes + 4*usualSpread/(2*s.Epsilon)*1.25
		}
		return ddSketchBytes + slack*8*values
	case ir.KLL:
		return 2*headerBytes + slack*8*min(values, 3*kllWidth(s))
	case ir.DistinctSet:
		return headerBytes + 8*wordSlots(values)
	case ir.HyperLogLog:
		return 2*headerBytes + min(8*wordSlots(values), math.Exp2(hllPrecision(s)))
	default:
		return headerBytes + slack*8*values
	}
}

// ExpectedEncoding is [ExpectedBytes] for the summary's encoding.
func ExpectedEncoding(s ir.Sketch, values float64) float64 {
	const header = 20
	switch {
	case s.Family == ir.Moments:
		return header + 8*8
	case s.Family == ir.FirstRow:
		return 2 * header
	case s.Family == ir.Frequencies:
		return header + 21*values
	case s.Family == ir.SpaceSaving:
		return 2*header + 28*min(values, StoredKeys)
	case s.Family == ir.DDSketch && values > fewValues:
		buckets := usualSpread / (2 * s.Epsilon) * 1.08
		return 2*header + buckets*max(1, math.Ceil(math.Log2(values/buckets)/7))
	case s.Family == ir.KLL:
		return 2*header + 8*min(values, 3*kllWidth(s))
	case s.Family == ir.HyperLogLog && values > math.Exp2(hllPrecision(s))/16:
		return header + math.Exp2(hllPrecision(s))
	}
	return header + 8*values
}

const (
	usualSpread = 8 // the natural logarithm of the largest value over the smallest
	headerBytes = 48
	slack       = 1.25 // the room that a growing slice has on average
)
