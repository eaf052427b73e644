package promql

import (
	"cmp"
	"errors"
	"time"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

func (l *lowering) selector(e *parser.VectorSelector, s ir.Sample) (vector, error) {
	if e.Anchored || e.Smoothed {
		modifier := map[bool]string{true: ir.Anchored, false: ir.Smoothed}[e.Anchored]
		if s.Fn = s.Fn.With(modifier); s.Fn == nil || l.NoRangeModifiers {
			return vector{}, errors.New(modifier + " is not lowered for this function or this upstream")
		}
	}
	offset, err := duration(e.OriginalOffset, e.OriginalOffsetExpr)
	if err != nil {
		return vector{}, err
	}
	scan := l.scan(e.LabelMatchers)
	s.Offset = offset
	return l.sample(s, vector{node: scan, oneName: scan.Table.Name != "", name: scan.Table.Name}, e.Timestamp, e.StartOrEnd)
}

// window lowers a function of a range selector or a subquery.
func (l *lowering) window(arg parser.Expr, s ir.Sample) (vector, error) {
	var errs [3]error
	switch e := unparen(arg).(type) {
	case *parser.MatrixSelector:
		s.Range, errs[0] = duration(e.Range, e.RangeExpr)
		if selector, ok := e.VectorSelector.(*parser.VectorSelector); ok && errs[0] == nil && s.Range >= time.Millisecond {
			return l.selector(selector, s)
		}
	case *parser.SubqueryExpr:
		s.Range, errs[0] = duration(e.Range, e.RangeExpr)
		s.Step, errs[1] = duration(cmp.Or(e.Step, l.SubqueryStep, time.Minute), e.StepExpr)
		s.Offset, errs[2] = duration(e.OriginalOffset, e.OriginalOffsetExpr)
		if errors.Join(errs[:]...) == nil && min(s.Range, s.Step) >= time.Millisecond {
			l.subqueries++
			input := l.vector(e.Expr)
			l.subqueries--
			return l.sample(s, input, e.Timestamp, e.StartOrEnd)
		}
	}
	return vector{}, errDuration
}

func (l *lowering) sample(s ir.Sample, input vector, at *int64, startOrEnd parser.ItemType) (vector, error) {
	switch {
	case at != nil:
		s.Anchor, s.At = ir.AtTime, *at
	case startOrEnd == parser.START:
		s.Anchor = ir.AtStart
	case startOrEnd == parser.END:
		s.Anchor = ir.AtEnd
	}
	if s.Fn.Instant && !s.Fn.KeepsName && s.Anchor != ir.Unanchored && s.Offset != 0 {
		return vector{}, errors.New("versions of Prometheus disagree on timestamp() with both @ and offset")
	}
	s.Input = input.node
	if s.Fn.KeepsName {
		return input.withNode(s.Build()), nil
	}
	if l.RangesDoNotMerge && !input.oneName && !s.Fn.Instant {
		return vector{}, errNoMerge
	}
	return input.unnamed(s.Build()), nil
}
