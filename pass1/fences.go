package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// The reasons that several rules give.
const (
	seesMoreRows reason = "it can fail, so it may not see rows that it did not see before"
	hasConsumers reason = "the operator below has other consumers"
	notOnLabels  reason = "only a test of stored labels moves within PromQL, not one of a value or of a label that is computed"
)

// fallible reports whether e can fail at all. Arithmetic on now() alone cannot, if it succeeds at
// both ends of the calendar: that is what lets a dashboard's time range move like any predicate.
func (o *optimizer) fallible(e ir.Expr) bool {
	c, ok := e.(*ir.Call)
	if !ok || !e.Traits().Has(ir.Raises|ir.Overflows) {
		return false
	}
	if e.Traits().Has(ir.Raises) || !e.Traits().Has(ir.Parametric) {
		return true
	}
	harmless, known := o.harmless[e.ID()]
	if !known {
		const year9999 = 253402300799e6
		if len(e.Columns()) == 0 {
			harmless = o.succeedsAt(e, 0) && o.succeedsAt(e, year9999)
		} else {
			harmless = !c.OwnTraits().Has(ir.Overflows) && !slices.ContainsFunc(c.Args, o.fallible)
		}
		o.harmless[e.ID()] = harmless
	}
	return !harmless
}

func (o *optimizer) succeedsAt(e ir.Expr, now int64) bool {
	_, ok := o.fold(ir.Replace(e, func(e ir.Expr) ir.Expr {
		if p, ok := e.(*ir.Param); ok && p.Name == ir.ParamNow {
			return ir.NewConst(ir.Value{Type: p.Type(), Int: now})
		}
		return nil
	}))
	return ok
}

// free reports whether e may be evaluated on any rows, any number of times.
func (o *optimizer) free(e ir.Expr) bool { return !e.Traits().Has(ir.Volatile) && !o.fallible(e) }

func (o *optimizer) allFree(exprs ...ir.Expr) bool {
	return !slices.ContainsFunc(exprs, func(e ir.Expr) bool { return e != nil && !o.free(e) })
}

func onGrid(n ir.Node) bool { return n.Traits().Has(ir.OnGrid) }

func isMetric(n ir.Node) bool {
	scan, ok := n.(*ir.Scan)
	return ok && scan.Table.Metric
}

// onLabels reports whether e is made of what a matcher can say: tests of a stored label against
// constants and variables.
func onLabels(e ir.Expr) bool {
	c, ok := e.(*ir.Call)
	if !ok || len(e.Columns()) == 0 {
		return false
	}
	switch c.Fn {
	case ir.And, ir.Or, ir.Not:
		return !slices.ContainsFunc(c.Args, func(a ir.Expr) bool { return !onLabels(a) })
	case ir.Eq, ir.Ne, ir.In, ir.Matches:
		subject := c.Args[0]
		if label := ir.CallOf(subject, ir.LabelOf); label != nil {
			subject = label.Args[0]
		}
		_, stored := subject.(*ir.Ref)
		return stored && c.Args[0].Type().Kind == ir.Text && !slices.ContainsFunc(c.Args[1:], func(a ir.Expr) bool {
			v, constant := ir.ConstOf(a)
			_, variable := a.(*ir.Param)
			return (!constant || v.Null) && (!variable || c.Fn != ir.Matches)
		})
	}
	return false
}
