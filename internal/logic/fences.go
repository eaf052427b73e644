package logic

import (
	"slices"

	"github.com/asapd/asapd/ir"
)

// Reason says why a predicate may not move. It is empty where it may.
type Reason string

// TellsEqualKeys is the reason for a predicate of which [TellsApart] is true.
const TellsEqualKeys Reason = "it can tell equal keys apart, such as -0 and +0"

// Fence returns why no row may be kept from n, if there is a reason.
func Fence(n ir.Node) Reason {
	switch {
	case n.OwnTraits().Has(ir.Raises):
		return "the operator below can fail on a row, and that error must not vanish"
	case n.OwnTraits().Has(ir.Volatile):
		return "the operator below is volatile"
	}
	return ""
}

// AggregateFence returns why an aggregate must see just the rows that it does, if it must.
func AggregateFence(a *ir.Aggregate) Reason {
	switch {
	case a.OwnTraits().Has(ir.Raises):
		return "a key or a measure can fail on a row"
	case a.OwnTraits().Has(ir.Volatile):
		return "a key or a measure is volatile"
	case slices.ContainsFunc(a.Measures, func(m ir.Measure) bool { return m.Fn.Positional && len(m.Order) == 0 }):
		return "a measure depends on the order in which rows arrive"
	}
	return ""
}

// HasEqualValues reports whether two values of a type can be one key and yet differ: -0 and +0, a day
// and 24 hours, or the JSON numbers 1.0 and 1.00.
func HasEqualValues(t ir.Type) bool {
	return t.Kind.IsFloat() || t.Kind == ir.Interval || t.Kind == ir.JSON
}

// TellsApart reports whether e may differ between rows whose columns are equal as keys.
func TellsApart(e ir.Expr) bool {
	return ir.Contains(e, func(x ir.Expr) bool {
		switch x := x.(type) {
		case *ir.Ref:
			return ir.TellsZeros(e, x.Index)
		case *ir.Call:
			compares := x.Fn.ZeroBlind && x.Type().Kind == ir.Bool
			return !compares && slices.ContainsFunc(x.Args, func(a ir.Expr) bool {
				return HasEqualValues(a.Type()) && !a.Type().Kind.IsFloat() && ir.Contains(a, isAmbiguousColumn)
			})
		}
		return false
	})
}

// isAmbiguousColumn reports whether e is a column whose equal values may differ. What is computed from
// other columns, such as an interval from a count of minutes, is the same for equal keys.
func isAmbiguousColumn(e ir.Expr) bool {
	_, isColumn := e.(*ir.Ref)
	return isColumn && (HasEqualValues(e.Type()) || e.Type().Kind == ir.Numeric || e.Type().Kind == ir.Array)
}

// OnKeys returns why a predicate may differ between rows with equal keys, if it may. Only one that
// cannot keeps or drops whole groups. The caller words the reason for one that reads more than the keys.
func OnKeys(e ir.Expr, keys []ir.Expr, otherwise Reason) Reason {
	overKeys, ok := ir.InTermsOf(e, keys)
	switch {
	case !ok || len(keys) == 0:
		return otherwise
	case TellsApart(overKeys):
		return TellsEqualKeys
	}
	return ""
}
