package summaries

import (
	"errors"
	"fmt"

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
	PromQL     Interpolation = iota // linear, with NaN below every number; NaN over no values
	Continuous                      // percentile_cont: linear, with NaN above every number
	Discrete                        // percentile_disc: the first value that reaches the fraction
)

// Quantiles is a summary of numbers that estimates any quantile. Reading one from several
// goroutines is safe.
type Quantiles interface {
	Summary
	Add(x float64)
	Count() float64
	Quantile(fraction float64, rule Interpolation) (float64, error)
}

// NewQuantiles returns an empty summary of a quantile family.
func NewQuantiles(s ir.Sketch) (Quantiles, error) {
	return nil, fmt.Errorf("%q is no quantile family", s.Family)
}

// ExpectedBytes estimates the memory of a summary that has seen so many values.
func ExpectedBytes(_ ir.Sketch, values float64) float64 { return 64 + 8*values }
