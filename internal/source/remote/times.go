package remote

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

// Add adds another set's values.
func (t *Times) Add(other Times) {
	t.All = t.All || other.All
	t.Null = t.Null || other.Null
	if len(other.Spans) == 0 {
		return
	}
	all := slices.Concat(t.Spans, other.Spans)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	for gap := int64(1); len(all) > mostSpans || gap == 1; gap *= 4 {
		joined := all[:1]
		for _, s := range all[1:] {
			if last := &joined[len(joined)-1]; s.First-gap <= last.Last {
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
	t.Add(Times{Spans: spans})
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

// Unbounded stands for the end of time, and its negation for the start. It is far from overflowing.
const Unbounded int64 = 1 << 62

// Between returns the set of the times from first to last, both included.
func Between(first, last int64) Times {
	if first > last {
		return Times{}
	}
	return Times{Spans: []Span{{first, last}}}
}

// Always returns the set of every time and NULL, as spans.
func Always() Times {
	all := Between(-Unbounded, Unbounded)
	all.Null = true
	return all
}

// Intersect returns the values that two sets of spans share.
func (t Times) Intersect(other Times) Times {
	shared := Times{Null: t.Null && other.Null}
	for _, a := range t.Spans {
		for _, b := range other.Spans {
			shared.Spans = append(shared.Spans, Between(max(a.First, b.First), min(a.Last, b.Last)).Spans...)
		}
	}
	return shared
}

// Holds reports whether a set of spans has a time.
func (t Times) Holds(micros int64) bool {
	return slices.ContainsFunc(t.Spans, func(s Span) bool { return s.First <= micros && micros <= s.Last })
}

// TimesOf returns, as spans, a set that has the time of every row for which a condition is true.
func TimesOf(condition, time ir.Expr) Times {
	call, isCall := condition.(*ir.Call)
	switch {
	case ir.IsFalse(condition):
		return Times{}
	case !isCall:
		return Always()
	case call.Fn == ir.And:
		all := Always()
		for _, operand := range call.Args {
			all = all.Intersect(TimesOf(operand, time))
		}
		return all
	case call.Fn == ir.Or:
		var some Times
		for _, operand := range call.Args {
			some.Add(TimesOf(operand, time))
		}
		return some
	case call.Fn == ir.IsNull && isTime(call.Args[0], time):
		return Times{Null: true}
	case len(call.Args) == 2 && isTime(call.Args[0], time):
		return compared(call.Fn, call.Args[1])
	case len(call.Args) == 2 && isTime(call.Args[1], time):
		return compared(call.Fn.Flipped, call.Args[0])
	}
	return Always()
}

// isTime reports whether e is the time. A plain cast between timestamps is in UTC, and changes nothing.
func isTime(e, time ir.Expr) bool {
	if cast := ir.CallOf(e, ir.Cast); cast != nil && cast.Type().Kind.IsTimestamp() {
		return isTime(cast.Args[0], time)
	}
	return e.ID() == time.ID()
}

// compared returns the times for which "time fn limit" may be true.
func compared(fn *ir.Function, limit ir.Expr) Times {
	v, constant := ir.ConstOf(limit)
	if !constant || v.Null || v.Int <= -Unbounded || v.Int >= Unbounded {
		return Always()
	}
	switch fn {
	case ir.Eq:
		return Between(v.Int, v.Int)
	case ir.Lt:
		return Between(-Unbounded, v.Int-1)
	case ir.Le:
		return Between(-Unbounded, v.Int)
	case ir.Gt:
		return Between(v.Int+1, Unbounded)
	case ir.Ge:
		return Between(v.Int, Unbounded)
	}
	return Always()
}
