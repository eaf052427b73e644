package substrait

import (
	"math"
	"slices"
	"strings"

	"github.com/asapd/asapd/ir"
)

// wideInteger holds every integer. DataFusion checks the arithmetic of decimals, but not that of integers.
var wideInteger = ir.DecimalType(19, 0)

func checkType(t ir.Type) {
	if variationAnchor(t) != 0 || t.Kind == ir.Interval || t.Kind == ir.Float32 {
		unlike("values of the type %s", t)
	}
}

// canonical makes a double's zeros alike, and its NaNs. DataFusion compares their bits.
func canonical(e ir.Expr) ir.Expr {
	if v, constant := ir.ConstOf(e); e.Type().Kind != ir.Float64 || constant && !math.IsNaN(v.Float) && !(v.Float == 0 && math.Signbit(v.Float)) {
		return e
	}
	if c, ok := e.(*ir.Call); ok && (c.Fn == ir.Cast && !c.Args[0].Type().Kind.IsFloat() || c.Fn == ir.Abs) {
		return e
	}
	size := ir.NewCall(ir.Abs, e.Type(), e)
	signless := ir.AnyOf(ir.Predicate(ir.Eq, size, double(0)), ir.Predicate(ir.Gt, size, double(math.Inf(1))))
	return ir.NewCall(ir.Case, e.Type(), signless, size, e)
}

// withTwoValues makes each condition of a CASE true or false. DataFusion may take a NULL there for either.
func withTwoValues(e ir.Expr) ir.Expr {
	return ir.Replace(e, func(e ir.Expr) ir.Expr {
		c := ir.CallOf(e, ir.Case)
		if c == nil {
			return nil
		}
		args := make([]ir.Expr, len(c.Args))
		for i, a := range c.Args {
			if args[i] = withTwoValues(a); i%2 == 0 && i < len(args)-1 {
				args[i] = ir.Predicate(ir.NotDistinct, args[i], ir.True)
			}
		}
		if v, _ := ir.ConstOf(args[len(args)-1]); v.Null && len(args) == 3 { // its short cut for this form fails on a constant condition
			if _, plain := args[1].(*ir.Ref); plain {
				args[1] = opaque(args[1])
			}
		}
		return c.WithArgs(args...)
	})
}

func portExpr(e ir.Expr) ir.Expr {
	done := map[ir.ID]ir.Expr{}
	var port func(e ir.Expr) ir.Expr
	port = func(e ir.Expr) ir.Expr {
		c, ok := e.(*ir.Call)
		if p, parametric := e.(*ir.Param); parametric && p.Name != ir.ParamNow {
			unlike("a query with parameters")
		} else if !ok {
			return e
		}
		if done[c.ID()] == nil {
			args := slices.Clone(c.Args)
			for i, a := range args {
				args[i] = port(a)
			}
			checkType(c.Type())
			done[c.ID()] = portCall(ir.NewCall(c.Fn, c.Type(), args...))
		}
		return done[c.ID()]
	}
	checkType(e.Type())
	return port(e)
}

// alike are the functions that DataFusion has with the same meaning, whatever their arguments.
var alike = strings.Fields("and or not is_null is_not_null case coalesce abs length octet_length textcat starts_with strpos left right")

func portCall(c *ir.Call) ir.Expr {
	t, args := c.Type(), slices.Clone(c.Args)
	constant := func(i int) (v ir.Value, known bool) {
		v, known = ir.ConstOf(args[i])
		return v, known && !v.Null
	}
	switch fn := c.Fn; {
	case slices.Contains(alike, fn.Name):
		return c
	case fn == ir.In:
		tests := make([]ir.Expr, len(args)-1)
		for i, candidate := range args[1:] {
			tests[i] = portCall(ir.NewCall(ir.Eq, t, args[0], candidate))
		}
		for i := range tests {
			if _, known := constant(i + 1); !known || args[0].Type().Kind.IsFloat() {
				return ir.AnyOf(tests...)
			}
		}
		return c
	case fn.Flipped != nil: // a comparison
		checkType(args[0].Type())
		return ir.NewCall(fn, t, canonical(args[0]), canonical(args[1]))
	case fn == ir.NullIf:
		return ir.NewCall(ir.Case, t, portCall(ir.NewCall(ir.Eq, ir.Bool.Type(), args...)), null(c), args[0])
	case fn == ir.Neg && t.Kind.IsFloat():
		return ir.NewCall(ir.Mul, t, args[0], double(-1))
	case fn == ir.Neg:
		return portCall(ir.NewCall(ir.Sub, t, ir.NewConst(ir.Value{Type: t}), args[0]))
	case (fn == ir.Add || fn == ir.Sub || fn == ir.Mul) && t.Kind.IsInteger():
		wide := ir.NewCall(fn, ir.DecimalType(ir.MaxPrecision, 0), ir.NewCast(args[0], wideInteger), ir.NewCast(args[1], wideInteger))
		return opaque(ir.NewCast(wide, t)) // a filter's estimate would fail on this arithmetic
	case fn == ir.Add, fn == ir.Sub, fn == ir.Mul, fn == ir.Div, fn == ir.Mod && !t.Kind.IsFloat(), (fn == ir.Floor || fn == ir.Ceil) && t.Kind.IsFloat():
		return c
	case fn == ir.Cast:
		return portCast(c)
	case fn == ir.Like:
		if pattern, known := constant(1); known && !strings.Contains(pattern.Text, `\`) {
			return c
		}
	case fn.Name == "substr":
		if from, known := constant(1); known && from.Int > 0 && c.OwnTraits() == 0 {
			return c
		}
	case fn == ir.DateTrunc && len(args) == 2:
		if unit, _ := constant(0); slices.Contains(strings.Fields("second minute hour day week month quarter year"), unit.Text) {
			return c
		}
	case fn == ir.DateBin, fn == ir.TimeBucket:
		if _, known := constant(2); known && !c.OwnTraits().Has(ir.Raises) {
			return ir.NewCall(ir.DateBin, t, args...)
		}
	case fn == ir.TimeAdd, fn == ir.TimeSub:
		if _, known := constant(1); known && t.Kind.IsTimestamp() {
			return c
		}
	case fn == ir.Extract:
		if unit, _ := constant(0); args[1].Type().Kind.IsTimestamp() && slices.Contains(wholeParts, unit.Text) {
			return c
		}
	}
	unlike("this call of %s", c.Fn.Name)
	return nil
}

func portCast(c *ir.Call) ir.Expr {
	from, to := c.Args[0].Type().Kind, c.Type().Kind
	isTime := func(k ir.Kind) bool { return k == ir.Date || k.IsTimestamp() }
	switch {
	case from == ir.Decimal && to.IsInteger(): // it would cut where PostgreSQL rounds
		return ir.NewCast(ir.NewCast(c.Args[0], ir.DecimalType(ir.MaxPrecision, 0)), c.Type())
	case from == ir.Decimal && to == ir.Decimal && c.Type().Scale == c.Args[0].Type().Scale && c.Type().Precision < ir.MaxPrecision:
		// To fewer digits of the same scale it adds one to the last, and it may count more digits than the IR does.
		return ir.NewCast(ir.NewCast(c.Args[0], ir.DecimalType(ir.MaxPrecision, int(c.Type().Scale)+1)), c.Type())
	case from == ir.Date && to == ir.TimestampTZ:
		return ir.NewCast(ir.NewCast(c.Args[0], ir.Timestamp.Type()), c.Type())
	case from.IsNumeric() && !from.IsFloat() && to.IsNumeric(), from.IsInteger() && to == ir.Text, from == ir.Bool && to.IsInteger(), isTime(from) && isTime(to):
		return c
	}
	unlike("a cast of %s to %s", c.Args[0].Type(), c.Type())
	return nil
}
