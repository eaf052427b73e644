package pass1

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// The reasons that several rules give.
const (
	mayRaise       reason = "the operator below can fail on a row, and that error must not vanish"
	isVolatile     reason = "the operator below is volatile"
	seesMoreRows   reason = "it can fail, so it may not see rows that it did not see before"
	tellsEqualKeys reason = "it can tell equal keys apart, such as -0 and +0"
	hasConsumers   reason = "the operator below has other consumers"
	notOnLabels    reason = "only a test of stored labels moves within PromQL, not one of a value or of a label that is computed"
)

// fence returns why no row may be kept from n, if there is a reason.
func fence(n ir.Node) reason {
	switch {
	case n.OwnTraits().Has(ir.Raises):
		return mayRaise
	case n.OwnTraits().Has(ir.Volatile):
		return isVolatile
	}
	return ""
}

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

// tellsApart reports whether e may differ between rows whose columns are equal as keys: -0 equals +0,
// and a day equals 24 hours.
func tellsApart(e ir.Expr) bool {
	return ir.Contains(e, func(x ir.Expr) bool {
		switch x := x.(type) {
		case *ir.Ref:
			return x.Type().Kind.IsFloat() && ir.TellsZeros(e, x.Index)
		case *ir.Call:
			compares := x.Fn.ZeroBlind && x.Type().Kind == ir.Bool
			return !compares && slices.ContainsFunc(x.Args, func(a ir.Expr) bool { return a.Type().Kind == ir.Interval && len(a.Columns()) > 0 })
		}
		return false
	})
}

// onKeys returns why a predicate may differ between rows with equal keys, if it may.
func onKeys(e ir.Expr, keys []ir.Expr, otherwise reason) reason {
	overKeys, ok := ir.InTermsOf(e, keys)
	switch {
	case !ok || len(keys) == 0:
		return otherwise
	case tellsApart(overKeys):
		return tellsEqualKeys
	}
	return ""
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
