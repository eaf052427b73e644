// Package equal is the one definition of when two PromQL answers are equal. The tests, the demo
// and the audit share it.
//
// Equal means an answer that the reference could have given: floats agree to 1e-9 of their
// operands, series tied at a top-k cut are interchangeable, and rounding may decide a threshold.
package equal

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// Rounding is the share of their operands by which floats may differ.
const Rounding = 1e-9

// Rule is what may differ between two answers to one query.
type Rule struct {
	Relative float64 // the error that each value may have, beyond rounding
	// Operand is the size of the numbers that a value may be a difference of, if that is known.
	Operand    float64
	Ties       bool      // a top-k may have chosen among equals
	Thresholds []float64 // a series may be there or not where its value is one of these
	// Cancels says that a value may be a difference of far larger numbers. Where those are not known,
	// the series' own largest value stands in for them.
	Cancels bool
	// Fragile says that rounding or a tie may decide something further down, which can change the
	// result in any way. A difference is then no proof of a fault.
	Fragile bool
}

// For returns the rule for a query's plan under a guarantee.
func For(root ir.Node, g ir.Guarantee) Rule {
	r := Rule{Relative: g.Epsilon, Fragile: g.Kind > ir.RelativeError || g.Delta > 0}
	top := root
	for len(top.Inputs()) == 1 && (isPlain(top) || top.ID() == root.ID() && isSort(top)) {
		top = top.Inputs()[0]
	}
	ir.Walk(root, func(n ir.Node) {
		_, ranks := n.(*ir.Limit)
		r.Ties = r.Ties || ranks
		r.Fragile = r.Fragile || ranks && n.ID() != top.ID()
		if s, ok := n.(*ir.Sample); ok && s.Step > 0 { // a subquery's rounding reaches changes(), resets() and rate()
			r.Cancels, r.Fragile = true, r.Fragile || rounds(s.Input)
		}
		for _, e := range ir.ExprsOf(n) {
			ir.Contains(e, func(e ir.Expr) bool { r.note(n, e, n.ID() == top.ID()); return false })
		}
	})
	return r
}

func isSort(n ir.Node) bool { _, ok := n.(*ir.Sort); return ok }

func isPlain(n ir.Node) bool {
	p, ok := n.(*ir.Project)
	return ok && !slices.ContainsFunc(p.Exprs, func(e ir.Expr) bool { _, ref := e.(*ir.Ref); return !ref })
}

// rounds reports whether a plan adds floats, whose order shows in their last bits.
func rounds(root ir.Node) (does bool) {
	ir.Walk(root, func(n ir.Node) {
		switch n := n.(type) {
		case *ir.Aggregate:
			does = does || slices.ContainsFunc(n.Measures, func(m ir.Measure) bool { return !m.Fn.IgnoresRepeats && m.Fn != ir.PromCount })
		case *ir.Sample:
			does = does || !n.Fn.Instant && !n.Fn.KeepsName
		}
	})
	return does
}

func (r *Rule) note(n ir.Node, e ir.Expr, atTop bool) {
	c, ok := e.(*ir.Call)
	if !ok || !rounds(n) {
		return
	}
	switch c.Fn {
	case ir.PromFunction("-"), ir.PromFunction("+"), ir.PromFunction("ln"), ir.PromFunction("log2"), ir.PromFunction("log10"):
		r.Cancels = true
	case ir.PromEq, ir.PromNe, ir.PromLt, ir.PromLe, ir.PromGt, ir.PromGe:
		limit, constant := ir.ConstOf(c.Args[1])
		if _, filters := n.(*ir.Filter); constant && filters && atTop {
			r.Thresholds = append(r.Thresholds, limit.Float)
		} else if !constant || limit.Float != 0 {
			r.Fragile = true
		}
	case ir.FormatValue, ir.PromFunction("%"), ir.PromFunction("floor"), ir.PromFunction("ceil"), ir.PromFunction("round"), ir.PromFunction("sgn"):
		r.Fragile = true
	}
}

func (r Rule) close(got, want, operand float64) bool {
	return got == want || got != got && want != want ||
		!math.IsInf(want, 0) && math.Abs(got-want) <= r.Relative*math.Abs(want)+Rounding*max(math.Abs(want), operand, r.Operand)
}

func valueAt(s *series.Series, i int) float64 {
	if s == nil || i < s.From || i >= s.From+len(s.Values) {
		return series.Absent
	}
	return s.Values[i-s.From]
}

// Difference is one that a rule does not allow.
type Difference struct {
	At   int64 // milliseconds since 1970
	What error
}

func (d *Difference) Error() string {
	return fmt.Sprintf("at %s, %v", time.UnixMilli(d.At).UTC().Format(time.RFC3339Nano), d.What)
}

// Compare returns the largest relative difference between two answers on one grid, and the first
// [Difference] if there is one.
func (r Rule) Compare(got, want series.Vector) (largest float64, err error) {
	type pair struct {
		labels    labelset.Set
		got, want *series.Series
		operand   float64
	}
	var pairs []pair
	index := map[labelset.Set]int{}
	for i := range want.Series {
		p := pair{labels: want.Series[i].Labels, want: &want.Series[i]}
		for _, v := range p.want.Values {
			if r.Cancels && v-v == 0 {
				p.operand = max(p.operand, math.Abs(v))
			}
		}
		index[p.labels], pairs = len(pairs), append(pairs, p)
	}
	for i := range got.Series {
		s := &got.Series[i]
		at, ok := index[s.Labels]
		if !ok {
			at, index[s.Labels], pairs = len(pairs), len(pairs), append(pairs, pair{labels: s.Labels})
		}
		if pairs[at].got != nil {
			return 0, &Difference{want.Grid.Start, fmt.Errorf("%s is there twice", s.Labels)}
		}
		pairs[at].got = s
	}
	for i := range want.Grid.Len {
		var extra, lacking []stray
		for _, p := range pairs {
			if err := r.compareHistograms(p.got, p.want, i); err != nil {
				return largest, &Difference{want.Grid.At(i), fmt.Errorf("%s %w", p.labels, err)}
			}
			switch g, w := valueAt(p.got, i), valueAt(p.want, i); {
			case series.IsAbsent(g) && series.IsAbsent(w):
			case series.IsAbsent(g):
				lacking = append(lacking, stray{p.labels, w})
			case series.IsAbsent(w):
				extra = append(extra, stray{p.labels, g})
			case !r.close(g, w, p.operand):
				return largest, &Difference{want.Grid.At(i), fmt.Errorf("%s is %v, and should be %v", p.labels, g, w)}
			case g != w && g == g:
				largest = max(largest, math.Abs(g-w)/max(math.Abs(w), p.operand, r.Operand))
			}
		}
		if err := r.excuse(extra, lacking); err != nil {
			return largest, &Difference{want.Grid.At(i), err}
		}
	}
	return largest, nil
}

// stray is a value that only one of the answers has.
type stray struct {
	labels labelset.Set
	value  float64
}

func (r Rule) excuse(extra, lacking []stray) error {
	onThreshold := func(s stray) bool {
		return slices.ContainsFunc(r.Thresholds, func(t float64) bool { return r.close(s.value, t, 0) })
	}
	lacking = slices.DeleteFunc(lacking, onThreshold)
	for _, s := range slices.DeleteFunc(extra, onThreshold) {
		i := slices.IndexFunc(lacking, func(other stray) bool { return r.Ties && r.close(s.value, other.value, 0) })
		if i < 0 {
			return fmt.Errorf("%s is %v, and should be absent", s.labels, s.value)
		}
		lacking = slices.Delete(lacking, i, i+1)
	}
	if len(lacking) > 0 {
		return fmt.Errorf("%s is absent, and should be %v", lacking[0].labels, lacking[0].value)
	}
	return nil
}
