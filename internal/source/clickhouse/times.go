package clickhouse

import (
	"cmp"
	"slices"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// Times is a set of values of a table's time column. It may have more than it was given.
type Times struct {
	All   bool
	Null  bool
	Spans []Span // in order, and apart
}

// Span is the microseconds from First to Last, both included.
type Span struct{ First, Last int64 }

// mostSpans keeps the condition that selects a set short.
const mostSpans = 32

// IsEmpty reports whether the set has no value.
func (t Times) IsEmpty() bool { return !t.All && !t.Null && len(t.Spans) == 0 }

func (t *Times) add(other Times) {
	if t.All, t.Null = t.All || other.All, t.Null || other.Null; len(other.Spans) == 0 {
		return
	}
	all := slices.Concat(t.Spans, other.Spans)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	for gap := int64(1); len(all) > mostSpans || gap == 1; gap *= 4 {
		joined := all[:1]
		for _, s := range all[1:] {
			if last := &joined[len(joined)-1]; s.First-last.Last <= gap {
				last.Last = max(last.Last, s.Last)
			} else {
				joined = append(joined, s)
			}
		}
		all = joined
	}
	t.Spans = all
}

// Panes returns the set with all of each pane that it touches. Panes start at 1970.
func (t Times) Panes(width int64) Times {
	spans := make([]Span, len(t.Spans))
	for i, s := range t.Spans {
		spans[i] = Span{pgtime.FloorDiv(s.First, width) * width, (pgtime.FloorDiv(s.Last, width)+1)*width - 1}
	}
	t.Spans = nil
	t.add(Times{Spans: spans})
	return t
}

// Has returns the condition, which is never NULL, that a time is in the set.
func (t Times) Has(time ir.Expr) ir.Expr {
	if t.All {
		return ir.True
	}
	at := func(micros int64) ir.Expr { return ir.NewConst(ir.Value{Type: time.Type(), Int: micros}) }
	var within []ir.Expr
	for _, s := range t.Spans {
		within = append(within, ir.AllOf(ir.Predicate(ir.Ge, time, at(s.First)), ir.Predicate(ir.Le, time, at(s.Last))))
	}
	if t.Null {
		return ir.AnyOf(ir.Predicate(ir.IsNull, time), ir.AnyOf(within...))
	}
	return ir.AllOf(ir.Predicate(ir.IsNotNull, time), ir.AnyOf(within...))
}
