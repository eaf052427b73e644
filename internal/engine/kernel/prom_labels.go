package kernel

import (
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/ir"
)

// Rows of a metric or of promql() show their labels through this one function. The others on label
// sets, and PromQL's arithmetic, run in the folded layout.
func init() {
	Register(ir.LabelOf, Fixed(Map2(func(set, name string) string { return labelset.Set(set).Get(name) })))
}
