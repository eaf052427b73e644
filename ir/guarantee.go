package ir

import (
	"fmt"
	"math"
)

// ErrorKind says what an answer promises about its values.
type ErrorKind uint8

// The kinds of promise, from the strongest to none.
const (
	Exact         ErrorKind = iota
	RelativeError           // each value is within Epsilon of the true one, relatively
	RankError               // each quantile's rank is within Epsilon of the one asked for
	NoGuarantee
)

// Guarantee is what an answer promises: each value keeps the bound with probability 1 - Delta.
// As a query's accuracy, it is the weakest promise that will do. The zero value is exact.
type Guarantee struct {
	Kind           ErrorKind
	Epsilon, Delta float64
}

// Meets reports whether g is at least as strong as the accuracy asked for.
func (g Guarantee) Meets(accuracy Guarantee) bool {
	const slack = 1 + 1e-9 // composing and splitting bounds rounds
	return g.Kind == Exact || accuracy.Kind == NoGuarantee ||
		g.Kind == accuracy.Kind && g.Epsilon <= accuracy.Epsilon*slack && g.Delta <= accuracy.Delta*slack
}

// String returns the guarantee as the X-Asap-Guarantee header has it.
func (g Guarantee) String() string {
	round := func(f float64) float64 { return math.Round(f*1e9) / 1e9 }
	bound := fmt.Sprintf("; epsilon=%v; confidence=%v", round(g.Epsilon), round(1-g.Delta))
	return [...]string{"exact", "relative" + bound, "rank" + bound, "none"}[g.Kind]
}
