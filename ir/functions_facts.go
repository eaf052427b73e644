package ir

import "strings"

// signature accepts calls with exactly these kinds.
func signature(result Kind, args ...Kind) func(*Call) bool {
	return func(c *Call) bool {
		if c.typ.Kind != result || len(c.Args) != len(args) {
			return false
		}
		for i, a := range c.Args {
			if a.Type().Kind != args[i] {
				return false
			}
		}
		return true
	}
}

func allOfType(exprs []Expr, t Type) bool {
	for _, e := range exprs {
		if e.Type() != t {
			return false
		}
	}
	return len(exprs) > 0
}

func allOfResultType(c *Call) bool { return allOfType(c.Args, c.typ) }

func allOfKind(k Kind) func(*Call) bool {
	return func(c *Call) bool { return c.typ.Kind == k && allOfResultType(c) }
}

func acceptsComparison(c *Call) bool {
	return c.typ.Kind == Bool && len(c.Args) >= 2 && allOfType(c.Args, c.Args[0].Type())
}

func acceptsCase(c *Call) bool {
	for i, a := range c.Args {
		if condition := i%2 == 0 && i < len(c.Args)-1; condition && a.Type().Kind != Bool || !condition && a.Type() != c.typ {
			return false
		}
	}
	return len(c.Args)%2 == 1
}

func acceptsArithmetic(c *Call) bool {
	if c.typ.Kind != Decimal {
		return c.typ.Kind.IsNumeric() && allOfResultType(c)
	}
	for _, a := range c.Args {
		if a.Type().Kind != Decimal {
			return false
		}
	}
	return true
}

func isZero(v Value) bool { return !v.Null && v.Int == 0 && v.High == 0 && v.Float == 0 }

// divisionTraits spares a division by a non-zero constant, or by nullif(x, 0), from Raises.
func divisionTraits(c *Call) Traits {
	divisor := c.Args[1]
	for {
		cast, ok := divisor.(*Call)
		if !ok || cast.Fn.Name != "cast" || cast.OwnTraits() != 0 || !keepsNonZero(cast.Args[0].Type(), cast.typ) {
			break
		}
		divisor = cast.Args[0]
	}
	if v, ok := ConstOf(divisor); ok && !isZero(v) {
		return Overflows
	}
	if guard, ok := divisor.(*Call); ok && guard.Fn.Name == "nullif" {
		if v, ok := ConstOf(withoutSafeCasts(guard.Args[1])); ok && isZero(v) {
			return Overflows
		}
	}
	return Raises
}

func withoutSafeCasts(e Expr) Expr {
	for {
		c, ok := e.(*Call)
		if !ok || c.Fn.Name != "cast" || c.OwnTraits() != 0 || !c.Args[0].Type().Kind.IsNumeric() {
			return e
		}
		e = c.Args[0]
	}
}

// keepsNonZero reports whether a cast that cannot fail also cannot round a number to zero.
func keepsNonZero(from, to Type) bool {
	return from.Kind.IsInteger() || from.Kind.IsNumeric() && (to.Kind == Float64 || to.Kind == Numeric) ||
		from.Kind == Decimal && to.Kind == Decimal && to.Scale >= from.Scale
}

// likeTraits knows that only a pattern that ends in a lone escape can fail.
func likeTraits(c *Call) Traits {
	if v, ok := ConstOf(c.Args[1]); ok && (len(v.Text)-len(strings.TrimRight(v.Text, `\`)))%2 == 0 {
		return 0
	}
	return Raises
}

var integerDigits = map[Kind]int{Int16: 5, Int32: 10, OID: 10, Int64: 19}

// castTraits gives Raises to every cast that narrows or parses.
func castTraits(c *Call) Traits {
	from, to := c.Args[0].Type(), c.typ
	if v, ok := ConstOf(c.Args[0]); ok && v.Null {
		return 0
	}
	switch {
	case from.Kind == Array && to.Kind == Array:
		return castTraits(&Call{exprFacts: exprFacts{typ: to.Element.Type()}, Args: []Expr{NewRef(0, from.Element.Type())}})
	case from.Kind == Time && to.Kind == Interval, to.Kind == Time && (from.Kind == Interval || from.Kind.IsTimestamp()):
		return 0
	case from.Kind == Numeric && to.Kind.IsFloat():
		return Overflows
	case to.Kind == Text, from.Kind.IsNumeric() && to.Kind == Numeric,
		from.Kind.IsInteger() && (to.Kind.HoldsEvery(from.Kind) || to.Kind == Bool),
		from.Kind == Bool && to.Kind.IsInteger(),
		from.Kind.IsNumeric() && to.Kind.IsFloat() && (from.Kind != Float64 || to.Kind == Float64),
		from.Kind.IsTimestamp() && (to.Kind.IsTimestamp() || to.Kind == Date):
		return 0
	case from.Kind == Date && to.Kind.IsTimestamp():
		return Overflows
	case to.Kind == Decimal && (from.Kind == Decimal || from.Kind.IsInteger()):
		whole := integerDigits[from.Kind] + int(from.Precision) - int(from.Scale)
		if to.Scale < from.Scale {
			whole++ // rounding may carry
		}
		if whole <= int(to.Precision)-int(to.Scale) {
			return 0
		}
		if to.Precision == MaxPrecision {
			return Overflows // PostgreSQL's numeric has no such limit, so it is ours
		}
	}
	return Raises
}
